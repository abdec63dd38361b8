"""What the attacker is allowed to do: a norm, a budget and a domain."""

from claimforge.threat.declared import Threat

__all__ = ["Threat"]
