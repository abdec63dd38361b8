"""What is done with a finished bundle: verifying, packing, signing and comparing. No torch."""

from claimforge.archive.checking import verify
from claimforge.archive.comparison import Comparison
from claimforge.archive.diffing import diff
from claimforge.archive.packing import Packed, pack
from claimforge.archive.problems import Problem, Verification
from claimforge.archive.signing import keygen

__all__ = ["Comparison", "Packed", "Problem", "Verification", "diff", "keygen", "pack", "verify"]
