"""How bundle format 2 derives its counts, verdict and claim. It takes from format 1 what has not changed."""

from claimforge.claims.format1 import (
    REQUIRED_RUNGS,
    domain_text,
    effort_text,
    scope,
    sentence,
    tally,
    verdict,
)

__all__ = ["REQUIRED_RUNGS", "domain_text", "effort_text", "scope", "sentence", "tally", "verdict"]
