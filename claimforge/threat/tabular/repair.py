"""Turns any proposal into a valid record within a budget, changing it as little as it can."""

import numpy as np

from claimforge.threat.norms import Norm
from claimforge.threat.tabular.conditions import Condition, Predicate, conjuncts
from claimforge.threat.tabular.rules import Rules
from claimforge.threat.tabular.structure import derived_fields, one_hot_groups

ATTEMPTS = 4
# Whole steps that add up to exactly eps can measure just over it.
SLACK = 1e-12
# How far a real feature is taken past a strict inequality, as a share of its range.
NUDGE = 1e-4


class Repair:
    """Arrays are float64, holding values that `dtype` can represent. `eps` is a column."""

    def __init__(self, rules: Rules, norm: Norm, dtype: type[np.floating]) -> None:
        self.rules, self.norm, self.dtype = rules, norm, dtype
        self.parts = [part for condition in rules.conditions.values() for part in conjuncts(condition)]
        self.columns = [sorted(part.columns) for part in self.parts]
        self.groups = one_hot_groups(rules, self.parts)
        self.jumping = rules.nominal.copy()
        """Features that change all at once or not at all."""
        for group in self.groups:
            self.jumping[group] = True
        self.derived = derived_fields(rules, self.parts, self.jumping)
        self.free = rules.may_rise | rules.may_fall
        """Features that a search chooses; the others are frozen or computed."""
        self.free[list(self.derived)] = False
        self.tied = np.isin(np.arange(len(self.free)), [c for columns in self.columns for c in columns])
        middle = (rules.low + rules.high) / 2
        self.low, self.high = (
            np.where(rules.whole, whole(end), self._cast(end, middle))
            for end, whole in ((rules.low, np.ceil), (rules.high, np.floor))
        )

    def distance(self, origin: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self.norm.total(self.rules.sizes(origin, points))

    def reach(self, origin: np.ndarray, eps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value that each feature can take on its own."""
        rules = self.rules
        length = eps * rules.scale
        length = np.where(rules.whole, np.floor(length * (1 + SLACK)), length)
        length[:, rules.nominal] *= eps >= 1
        for group in self.groups:
            length[:, group] *= eps >= 2 ** (1 / self.norm.order)
        low = np.maximum(origin - length * rules.may_fall, self.low)
        high = np.minimum(origin + length * rules.may_rise, self.high)
        return np.minimum(low, origin), np.maximum(high, origin)

    def __call__(self, origin: np.ndarray, wanted: np.ndarray, eps: np.ndarray) -> np.ndarray:
        """A valid record comes back unchanged; where nothing else works, the origin does. Missing values stay."""
        if not (missing := np.isnan(origin)).any():
            return self._repaired(origin, wanted, eps, missing)
        held = missing.copy()
        for group in self.groups:
            held[:, group] = missing[:, group].any(1, keepdims=True)
        return np.where(
            missing, np.nan, self._repaired(np.where(missing, self.low, origin), wanted, eps, held)
        )

    def _repaired(
        self, origin: np.ndarray, wanted: np.ndarray, eps: np.ndarray, held: np.ndarray
    ) -> np.ndarray:
        """Values that are `held` do not move, and the constraints on them are set aside."""
        points, rows, budget = origin.copy(), np.arange(len(origin)), eps
        with np.errstate(all="ignore"):
            for attempt in range(ATTEMPTS):
                low, high = (np.where(held, origin, end) for end in self.reach(origin, eps))
                wanted = np.where(np.isnan(wanted), origin, wanted).clip(low, high)
                trial = np.where(held, origin, self._rounded(origin, wanted, budget))
                if self.parts or self.groups:
                    self._mend(origin, trial, low, high, held)
                ratio = self.distance(origin, trial)[:, None] / eps
                over = ratio[:, 0] > 1 + 2 * SLACK
                points[rows[~over]] = trial[~over]
                if not over.any():
                    break
                # Mending cost more than was left, so the rest must make do with less.
                rows, origin, wanted, eps = rows[over], origin[over], wanted[over], eps[over]
                held = held[over]
                budget = budget[over] / ratio[over] * (1 - 0.002 * 8**attempt)
        return points

    def _cast(self, values: np.ndarray, toward: np.ndarray) -> np.ndarray:
        """Rounded to the data's precision, and never away from `toward`."""
        if self.dtype == np.float64:
            return values
        rounded = values.astype(self.dtype)
        outward = np.abs(rounded - toward) > np.abs(values - toward)
        return np.where(outward, np.nextafter(rounded, toward.astype(self.dtype)), rounded).astype(np.float64)

    def _rounded(self, origin: np.ndarray, wanted: np.ndarray, eps: np.ndarray) -> np.ndarray:
        """Of the right types and within the budget, whatever the constraints say."""
        rules = self.rules
        jumps, eps = self._jumps(origin, wanted, eps)
        change = (wanted - origin) * (self.free & ~self.jumping)
        steps = np.abs(change)
        length = self.norm.total(steps / rules.scale)[:, None]
        fits = length <= eps * (1 + SLACK)
        steps *= np.where(fits, 1, eps / length * (1 - 1e-9))
        whole = np.where(rules.whole, np.floor(steps + 1e-6), steps)
        remainder = steps - whole
        rows = np.flatnonzero(remainder.max(1) > 1e-6)
        whole[rows] += self._raised(whole[rows], remainder[rows], eps[rows])
        points = np.where(fits & ~rules.whole & self.free, wanted, origin + np.copysign(whole, change))
        points = np.where(rules.whole & (whole > 0), np.rint(points), self._cast(points, origin))
        points[:, self.jumping] = jumps[:, self.jumping]
        return points

    def _raised(self, steps: np.ndarray, remainder: np.ndarray, eps: np.ndarray) -> np.ndarray:
        """Which whole numbers to round outward: largest remainder first, while the budget lasts."""
        scale = self.rules.scale
        if self.norm.separable:
            return (remainder >= 0.5) & (steps + 1 <= eps * scale * (1 + SLACK))
        spent = self.norm.cost(steps / scale)
        left = self.norm.cost(eps) - spent.sum(1, keepdims=True)
        extra = self.norm.cost((steps + 1) / scale) - spent
        # A small remainder is worth a step only where steps are so coarse that a search cannot aim at them.
        wanted = (remainder > np.where(scale <= 2, 0.05, 0.3)) & (extra <= left)
        return _while_it_lasts(remainder, extra, wanted, left)

    def _jumps(self, origin: np.ndarray, wanted: np.ndarray, eps: np.ndarray) -> tuple[np.ndarray, ...]:
        """The categories and one-hot groups that the budget can pay for, and the budget that is left."""
        if not self.jumping.any():
            return origin, eps
        points, everyone = np.where(self.rules.nominal, np.rint(wanted), origin), np.arange(len(origin))
        units = [np.array([column]) for column in np.flatnonzero(self.rules.nominal)] + self.groups
        for group in self.groups:
            points[:, group] = 0
            points[everyone, group[(wanted[:, group] + 1e-9 * origin[:, group]).argmax(1)]] = 1
        if self.norm.separable:
            return np.where(eps >= 1, points, origin), eps
        cost = np.stack([(points[:, unit] != origin[:, unit]).sum(1) for unit in units], 1)
        urge = np.stack([np.abs(wanted[:, unit] - origin[:, unit]).max(1) for unit in units], 1)
        kept = _while_it_lasts(urge, cost, cost > 0, self.norm.cost(eps) * (1 + SLACK))
        for unit, keep in zip(units, kept.T, strict=True):
            points[:, unit] = np.where(keep[:, None], points[:, unit], origin[:, unit])
        left = (self.norm.cost(eps) - (cost * kept).sum(1, keepdims=True)).clip(min=0)
        return points, left ** (1 / self.norm.order)

    def _mend(
        self, origin: np.ndarray, points: np.ndarray, low: np.ndarray, high: np.ndarray, held: np.ndarray
    ) -> None:
        """Makes every constraint hold: by one more small move where there is one, else by taking moves back."""
        rows = np.arange(len(points))
        for turn in range(2 * len(self.free) + 4):
            start, now, least, most, aside = (
                a if turn == 0 else a[rows] for a in (origin, points, low, high, held)
            )
            touched = self._derive(start, now, least, most, aside, turn)
            for part, columns in zip(self.parts, self.columns, strict=True):
                bad = np.flatnonzero(~part(now, self.rules.rounding))
                bad = bad[
                    (now[bad][:, columns] != start[bad][:, columns]).any(1) & ~aside[bad][:, columns].any(1)
                ]
                if len(bad):
                    touched[bad] = True
                    if turn < 2:
                        fixed, change = self._fixed(part, now[bad], least[bad], most[bad])
                        now[bad], bad = fixed, bad[np.isinf(change)]
                    self._retreat(start, now, bad, columns, turn)
            points[rows] = now
            if not len(rows := rows[touched]):
                return
        points[rows] = origin[rows]

    def _retreat(
        self, origin: np.ndarray, points: np.ndarray, rows: np.ndarray, columns: list[int], turn: int
    ) -> None:
        """Takes back part of the moves behind these columns at first, and later all of them."""
        behind = np.isin(np.arange(len(self.free)), columns)
        for field, rule in reversed(self.derived.items()):
            behind[list(rule.columns)] |= behind[field]
        for group in self.groups:
            behind[group] = behind[group].any()
        start = origin[rows]
        change = (points[rows] - start) * ~self.jumping * (0.6 if turn < 3 else 0)
        back = self._cast(start + np.where(self.rules.whole, np.trunc(change), change), start)
        points[rows] = np.where(behind, back, points[rows])

    def _derive(
        self,
        origin: np.ndarray,
        points: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        held: np.ndarray,
        turn: int,
    ) -> np.ndarray:
        """Computes the derived fields. Returns the rows where one came out beyond its reach."""
        touched = np.zeros(len(points), bool)
        for field, rule in self.derived.items():
            points[:, field] = origin[:, field]
            columns, weight = sorted(rule.columns), dict(rule.gap.linear)[field]
            value = points[:, field] - rule.gap(points) / weight
            value = np.rint(value) if self.rules.whole[field] else value.astype(self.dtype)
            moved = (points[:, columns] != origin[:, columns]).any(1) & ~held[:, columns].any(1)
            points[moved, field] = value[moved]
            bad = np.flatnonzero(moved & ~((value >= low[:, field]) & (value <= high[:, field])))
            if len(bad):
                points[bad, field], touched[bad] = origin[bad, field], True
                self._retreat(origin, points, bad, columns, turn)
        return touched

    def _fixed(
        self, condition: Condition, points: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The points with the condition met, and the size of the change; infinite where none was found."""
        if isinstance(condition, Predicate):
            return self._solved(condition, points, low, high)
        if condition.every:
            total = np.zeros(len(points))
            for part in condition.parts:
                points, change = self._fixed(part, points, low, high)
                total += change
            return points, total
        options = [self._fixed(part, points, low, high) for part in condition.parts]
        fixed, changes = (np.stack(each) for each in zip(*options, strict=True))
        return fixed[changes.argmin(0), np.arange(len(points))], changes.min(0)

    def _solved(
        self, comparison: Predicate, points: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """By moving the one feature that needs to move least."""
        rules, gap, relation = self.rules, comparison.gap(points), comparison.relation
        best, fixed = np.where(comparison(points, rules.rounding), 0.0, np.inf), points.copy()
        for column, weight in comparison.gap.solvable:
            if not self.free[column] or (self.jumping[column] and not rules.nominal[column]):
                continue
            root = points[:, column] - gap / weight
            for side in (1, -1) if relation == "!=" else (0,) if relation == "==" else (-np.sign(weight),):
                if not rules.whole[column]:
                    past = rules.scale[column] * (1e-6 if relation == "<=" else NUDGE)
                    value = (root + side * past).astype(self.dtype)
                elif side:
                    value = side * np.ceil(side * root + (-1e-9 if relation == "<=" else 1e-9))
                else:
                    value = np.where(np.abs(root - np.rint(root)) < 1e-9, np.rint(root), np.nan)
                change = np.abs(value - points[:, column]) / rules.scale[column]
                better = (value >= low[:, column]) & (value <= high[:, column]) & (change < best)
                fixed[better], best[better] = points[better], change[better]
                fixed[better, column] = value[better]
        return fixed, best


def _while_it_lasts(
    priority: np.ndarray, cost: np.ndarray, wanted: np.ndarray, left: np.ndarray
) -> np.ndarray:
    order = np.argsort(-priority, 1)
    fits = np.empty_like(wanted)
    np.put_along_axis(fits, order, np.take_along_axis(cost * wanted, order, 1).cumsum(1) <= left, 1)
    return wanted & fits
