"""The norms, by name."""

from claimforge.threat.norms.base import Norm
from claimforge.threat.norms.lp import L1, L2, Linf
from claimforge.threat.norms.sparse import L0, Patch

NORMS: dict[str, Norm] = {norm.name: norm for norm in (Linf(), L2(), L1(), L0(), Patch())}

__all__ = ["NORMS", "Norm"]
