"""How numbers and names are written, everywhere."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from claimforge.threat import norms

if TYPE_CHECKING:  # the linter starts without pydantic
    from claimforge.evidence.schema import Evidence

NORMS: dict[str, str] = {name: norm.label for name, norm in norms.NORMS.items()}


def number(value: float | None) -> str:
    """Six significant figures at most. An undefined value is never written as a number."""
    return "undefined" if value is None else f"{value:.6g}"


def eps_text(eps: float) -> str:
    """8/255 where that is what was meant, else a decimal."""
    levels = round(eps * 255, 1)
    in_levels = 0 < levels < 255 and math.isclose(eps * 255, levels, rel_tol=1e-6)
    return f"{levels:g}/255" if in_levels and not math.isclose(eps, round(eps, 4)) else number(eps)


def bound_text(norm: str, eps: float) -> str:
    return f"{NORMS[norm]} ε = {eps_text(eps)}"


def points(share: float) -> str:
    """A difference between two shares."""
    return f"{signed(share)} points"


def signed(share: float) -> str:
    """In points, with a true minus sign, and none before a zero."""
    return f"{100 * share:z.1f}".replace("-", "−")


def percent(share: float | None) -> str:
    """One decimal, or more where one would turn some into none or all."""
    if share is None:
        return "undefined"
    digits = 1
    while 0 < share < 1 and round(100 * share, digits) in (0, 100):
        digits += 1
    return f"{100 * share:.{digits}f}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def too_small(evidence: "Evidence") -> bool:
    """Whether the evaluation stands only because its sample is too small to call the gap material."""
    return evidence.verdict == "stands" and any(
        finding.code == "sample-too-small" for finding in evidence.findings
    )


def listed(items: Sequence[str]) -> str:
    return " and ".join([", ".join(items[:-1]), items[-1]] if len(items) > 1 else items)
