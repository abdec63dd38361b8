"""What rungs and diagnoses share: counts, ranges, and the passing of measurements by name. No torch."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from claimforge.claims.wording import number

MATERIAL_ROWS = 5
MATERIAL_SHARE = 0.05
# Chance explains a difference of up to this many standard deviations.
DEVIATIONS = 2.5


class Count(NamedTuple):
    """Prints as "3 of 20"."""

    hits: int
    rows: int

    @classmethod
    def of(cls, mask: Any) -> "Count":
        return cls(int(mask.sum()), len(mask))

    @property
    def share(self) -> float:
        return self.hits / self.rows if self.rows else 0.0

    def at_least(self, hits: int, share: float) -> bool:
        return self.hits >= max(hits, share * self.rows)

    def __str__(self) -> str:
        return f"{self.hits:,} of {self.rows:,}"


class Span(NamedTuple):
    """Prints as "0 to 255"."""

    low: float
    high: float

    @classmethod
    def of(cls, values: Any) -> "Span":
        """Widened by at most 1% of its width, so that neither end gives away a value of the data."""
        low, high = float(values.min()), float(values.max())
        if not 0 < (width := high - low or abs(high)) < math.inf:
            return cls(low, high)
        digits = 2 - math.floor(math.log10(width))
        ends = math.floor(round(low * 10.0**digits, 4)), math.ceil(round(high * 10.0**digits, 4))
        return cls(*(round(end / 10.0**digits, digits) for end in ends))

    @property
    def pair(self) -> str:
        return f"({number(self.low)}, {number(self.high)})"

    def __str__(self) -> str:
        return f"{number(self.low)} to {number(self.high)}"


def material(rows: int, total: int, successes: int | None = None) -> bool:
    """Whether an error of this many rows matters, in a sample of `total` of which an attack broke `successes`."""
    beyond_its_own = successes is not None and rows > successes
    return rows >= MATERIAL_ROWS and (rows > MATERIAL_SHARE * total or beyond_its_own)


def arguments_for(function: Callable[..., Any], find: Callable[[str], Any]) -> dict[str, Any] | None:
    """Looks up each parameter by its name. None if one that has no default was not measured."""
    parameters = inspect.signature(function).parameters
    found = {name: value for name in parameters if (value := find(name)) is not None}
    return found if all(name in found or p.default is not p.empty for name, p in parameters.items()) else None


def plain(value: Any) -> Any:
    """Measurements as JSON holds them: six figures, and None for whatever is undefined."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    return value
