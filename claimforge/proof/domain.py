"""The values that each column can hold, and the linear rules between columns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from claimforge.proof.model import Unprovable
from claimforge.threat.missing import BoxWithMissing, TableWithMissing
from claimforge.threat.norms.lp import L1, L2, Linf
from claimforge.threat.space import GRID_SLACK, Space
from claimforge.threat.tabular.conditions import Predicate, conjuncts
from claimforge.threat.tabular.rules import Rules
from claimforge.threat.tabular.space import TableSpace

# Each limit is widened by this share, which is far more than the rounding of its computation.
WIDER = 1e-9


class Linear(NamedTuple):
    """constant + weights . point is at most zero; or below zero, or equal to it."""

    columns: np.ndarray
    weights: np.ndarray
    constant: float
    relation: str


class Domain:
    """Values are float64 arrays, with one entry for each of `columns`.

    A column's values are numbered in order: the steps of a grid or of whole numbers, or else every float.
    """

    def __init__(self, space: Space) -> None:
        if type(space) not in (Space, TableSpace, BoxWithMissing, TableWithMissing) or type(
            space.norm
        ) not in (Linf, L2, L1):
            raise Unprovable("the solver does not express this threat's norm")
        self.space, self.norm, self.limit, self.size = space, space.norm, space.limit, space.size
        self.low, self.high = (end[0].cpu().double().numpy() for end in (space.low, space.high))
        self.scale, self.nominal = np.ones(space.size), np.zeros(space.size, bool)
        self.step, self.start = np.full(space.size, space.grid or 0.0), np.nan_to_num(self.low, neginf=0)
        self.linear: list[Linear] = []
        self.rounding = np.zeros(space.size)
        """How far off a column may be in a constraint, as a share of its value."""
        self.left_out = 0
        """Constraints that the solver ignores, which only allows it more."""
        if isinstance(space, TableSpace):
            rules = space.rules
            self.scale, self.nominal, self.rounding = rules.scale, rules.nominal, rules.rounding
            self.step, self.start = rules.whole.astype(float), np.zeros(space.size)
            found = list(_linear(rules))
            self.linear, self.left_out = [rule for rule in found if rule], found.count(None)
        double = space.dtype == torch.float64
        self._float, self._bits = ("float64", "int64") if double else ("float32", "int32")

    def value(self, columns: np.ndarray, number: np.ndarray) -> np.ndarray:
        stepped = self.step[columns] > 0
        floats = np.abs(number * ~stepped).astype(self._bits).view(self._float) * np.where(
            number < 0, -1.0, 1
        )
        steps = (self.start[columns] + number * self.step[columns]).astype(self._float)
        return np.where(stepped, steps.clip(self.low[columns], self.high[columns]), floats)

    def number(self, columns: np.ndarray, values: np.ndarray, side: int = 0) -> np.ndarray:
        """Of the nearest value; with `side` 1, of the nearest that is no less, and with -1, no greater."""
        step, rounded = self.step[columns], values.astype(self._float)
        floats = np.abs(rounded).view(self._bits).astype(np.int64) * np.where(rounded < 0, -1, 1)
        floats += side * (side * (values - rounded) > 0)
        steps = np.where(step > 0, values - self.start[columns], 0) / np.where(step > 0, step, 1)
        steps = side * np.ceil(side * steps - GRID_SLACK) if side else steps.round()
        return np.where(step > 0, steps.astype(np.int64), floats)

    def rounded(self, points: np.ndarray, side: int = 0) -> np.ndarray:
        """Whole rows, as values that their columns can hold. Missing values stay missing."""
        columns = np.arange(self.size)
        return np.where(
            np.isnan(points), points, self.value(columns, self.number(columns, np.nan_to_num(points), side))
        )

    def values(self, x: Tensor) -> np.ndarray:
        """Rows with NaN where a value is missing."""
        known = self.space.missing.as_nan(x) if isinstance(self.space, BoxWithMissing) else x
        return known.cpu().double().numpy()

    def limits(self, x: Tensor, mask: Tensor | None) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the least and the greatest value that each column can take on its own."""
        origin = x.double()
        moves = self.space.reach(origin, self.space.budget(origin, self.limit), mask)
        start, ends = self.values(x), []
        for side, move in zip((1, -1), (move.cpu().double().numpy() for move in moves), strict=True):
            end = self.rounded((start + move * self.scale * (1 + WIDER)).clip(self.low, self.high), side)
            ends.append(np.where((move != 0) & (side * (start - end) > 0), end, start))
        return ends[0], ends[1]

    def cost(self, columns: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The share of the budget that each change uses up. Nothing, where each column has its own."""
        size = np.where(self.nominal[columns], change != 0, np.abs(change) / self.scale[columns])
        return 0 * size if self.norm.separable else self.norm.cost(size / self.limit)


def _linear(rules: Rules) -> Iterator[Linear | None]:
    for columns in rules.groups.values():
        yield Linear(columns, np.ones(len(columns)), -1.0, "==")
    for part in (part for condition in rules.conditions.values() for part in conjuncts(condition)):
        usable = (
            isinstance(part, Predicate) and part.relation != "!=" and part.gap.linear and not part.gap.others
        )
        if not (isinstance(part, Predicate) and usable) or rules.nominal[list(part.columns)].any():
            yield None
            continue
        columns, weights = map(np.array, zip(*part.gap.linear, strict=True))
        terms = np.append(weights, part.gap.constant)
        if part.relation == "<" and rules.whole[columns].all() and (terms == terms.round()).all():
            yield Linear(columns, weights, part.gap.constant + 1, "<=")
        else:
            yield Linear(columns, weights, part.gap.constant, part.relation)
