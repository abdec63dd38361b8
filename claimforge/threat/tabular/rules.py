"""Checks records against their features' types and limits and against the constraints, with a reason for each."""

from collections.abc import Iterator, Sequence

import numpy as np

from claimforge.evidence.schema import Feature
from claimforge.threat.tabular.conditions import Condition
from claimforge.threat.tabular.expressions import parse

# Attacks compute in float32 whatever the data's type, and often scale and unscale on the way.
ROUNDING = 4 * float(np.finfo(np.float32).eps)
MOST_OFF_WHOLE = 1e-2

NOT_WHOLE = "not a whole number"
OUTSIDE_LIMITS = "outside a feature's limits"
FROZEN = "a frozen feature changed"
WRONG_WAY = "a one-way feature moved the other way"


class Rules:
    """Records are arrays of (rows, features). Checks allow for float32 rounding, and no more.

    NaN is a missing value. A rule that needs one cannot be judged, and counts as met.
    """

    def __init__(self, features: Sequence[Feature], constraints: Sequence[str] = ()) -> None:
        self.features = list(features)
        self.low, self.high = (np.array([f[end] for f in features]) for end in ("min", "max"))
        self.scale = np.where(self.high > self.low, self.high - self.low, 1.0)
        self.whole = np.array([f.type != "real" for f in features])
        self.nominal = np.array([f.type == "cat" and f.categories is not None for f in features])
        """Named categories have no order, so any change counts as the feature's whole range."""
        self.may_fall, self.may_rise = (
            np.array([f.mutable in ("yes", way) and f.max > f.min for f in features])
            for way in ("down", "up")
        )
        names = dict.fromkeys(f.group for f in features if f.group is not None)
        self.groups = {name: np.flatnonzero([f.group == name for f in features]) for name in names}
        self.conditions: dict[str, Condition] = {text: parse(text, features) for text in constraints}
        self.rounding = np.where(self.whole, 0.0, ROUNDING)

    def sizes(self, origin: np.ndarray, points: np.ndarray) -> np.ndarray:
        """How far each feature moved, as a share of its range."""
        sizes = np.abs(np.subtract(points, origin, dtype=np.float64)) / self.scale
        sizes[..., self.nominal] = np.ceil(sizes[..., self.nominal].clip(max=1))
        return sizes

    def invalid(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """For each reason, the rows that are no valid record."""
        points = points.astype(np.float64)
        with np.errstate(all="ignore"):
            slack = self._slack(points)
            reasons = {
                OUTSIDE_LIMITS: ((points < self.low - slack) | (points > self.high + slack)).any(1),
                NOT_WHOLE: ((np.abs(points - points.round()) > slack) & self.whole).any(1),
            }
            points = np.where(self.whole & (np.abs(points - points.round()) <= slack), points.round(), points)
            for reason, holds in self._relations(points):
                reason = " ".join(reason.replace(";", ",").split())  # the row table joins reasons with ";"
                reasons[reason] = reasons.get(reason, False) | ~holds
        return reasons

    def forbidden(self, origin: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        """For each reason, the points that may not stand in for their origin at any budget."""
        change, slack = np.subtract(points, origin, dtype=np.float64), self._slack(origin)
        barred = ((change > slack) & ~self.may_rise) | ((change < -slack) & ~self.may_fall)
        frozen = ~(self.may_rise | self.may_fall)
        return self.invalid(points) | {FROZEN: barred[:, frozen].any(1), WRONG_WAY: barred[:, ~frozen].any(1)}

    def _slack(self, points: np.ndarray) -> np.ndarray:
        slack = ROUNDING * np.maximum(np.abs(points), self.scale)
        return np.where(self.whole, slack.clip(max=MOST_OFF_WHOLE), slack)

    def _relations(self, points: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        for name, columns in self.groups.items():
            members = points[:, columns]
            one_hot = (members.max(1) == 1) & (np.count_nonzero(members, 1) == 1)
            yield f"{name} is not one-hot", one_hot | np.isnan(members).any(1)
        for text, condition in self.conditions.items():
            unknown = np.isnan(points[:, sorted(condition.columns)]).any(1)
            yield text, condition(points, self.rounding, lenient=True) | unknown
