"""A constraint in normal form: comparisons with zero, joined by "and" and "or".

Values are float64 arrays of (rows, features).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

Relation = Literal["<=", "<", "==", "!="]


@dataclass(frozen=True)
class Sum:
    """constant + weights . values[columns], plus some weighted terms that are not linear."""

    constant: float = 0.0
    linear: tuple[tuple[int, float], ...] = ()
    others: tuple[tuple[float, "FunctionCall"], ...] = ()

    @staticmethod
    def of(parts: list["Sum"]) -> "Sum":
        weights: dict[int, float] = {}
        for column, weight in (pair for part in parts for pair in part.linear):
            weights[column] = weights.get(column, 0.0) + weight
        return Sum(
            sum(part.constant for part in parts),
            tuple(pair for pair in weights.items() if pair[1]),
            tuple(term for part in parts for term in part.others),
        )

    def times(self, factor: float) -> "Sum":
        return Sum(
            self.constant * factor,
            tuple((column, weight * factor) for column, weight in self.linear),
            tuple((weight * factor, call) for weight, call in self.others),
        )

    @property
    def is_constant(self) -> bool:
        return not (self.linear or self.others)

    @property
    def columns(self) -> set[int]:
        return {column for column, _ in self.linear}.union(*(call.columns for _, call in self.others))

    @property
    def solvable(self) -> list[tuple[int, float]]:
        """The columns that appear only linearly, with their weights."""
        tangled = set[int]().union(*(call.columns for _, call in self.others))
        return [pair for pair in self.linear if pair[0] not in tangled]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        total = np.full(len(values), self.constant)
        for column, weight in self.linear:
            total += weight * values[:, column]
        for weight, call in self.others:
            total += weight * call(values)
        return total

    def error(self, values: np.ndarray, rounding: np.ndarray) -> np.ndarray:
        """How far off it may be, when each column is off by its share in `rounding`."""
        total = np.full(len(values), 1e-15 * abs(self.constant))
        for column, weight in self.linear:
            total += np.abs(weight * values[:, column]) * (rounding[column] + 1e-15)
        for weight, call in self.others:
            total += np.abs(weight * call(values)) * (rounding[list(call.columns)].sum() + 1e-15)
        return np.nan_to_num(total, posinf=0)


@dataclass(frozen=True)
class FunctionCall:
    function: Callable[..., np.ndarray]
    arguments: tuple["Sum | Condition", ...]

    @property
    def columns(self) -> set[int]:
        return set[int]().union(*(argument.columns for argument in self.arguments))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.function(*(argument(values) for argument in self.arguments)).astype(np.float64)


@dataclass(frozen=True)
class Predicate:
    """`gap` against zero. An undefined gap, as after 0 / 0, satisfies nothing."""

    gap: Sum
    relation: Relation

    @property
    def columns(self) -> set[int]:
        return self.gap.columns

    def negated(self) -> "Predicate":
        if self.relation in ("==", "!="):
            return Predicate(self.gap, "!=" if self.relation == "==" else "==")
        return Predicate(self.gap.times(-1), "<" if self.relation == "<=" else "<=")

    def __call__(
        self, values: np.ndarray, rounding: np.ndarray | None = None, lenient: bool = False
    ) -> np.ndarray:
        """Equality allows for `rounding`; "<=" does so only when `lenient`."""
        gap = self.gap(values)
        if self.relation == "<":
            return gap < 0
        exact = rounding is None or (self.relation == "<=" and not lenient)
        slack = 0.0 if exact or rounding is None else self.gap.error(values, rounding)
        if self.relation == "<=":
            return gap <= slack
        return np.abs(gap) <= slack if self.relation == "==" else np.abs(gap) > slack


@dataclass(frozen=True)
class Junction:
    parts: tuple["Condition", ...]
    every: bool
    """True for "and", False for "or"."""

    @property
    def columns(self) -> set[int]:
        return set[int]().union(*(part.columns for part in self.parts))

    def negated(self) -> "Junction":
        return Junction(tuple(part.negated() for part in self.parts), not self.every)

    def __call__(
        self, values: np.ndarray, rounding: np.ndarray | None = None, lenient: bool = False
    ) -> np.ndarray:
        join = np.logical_and if self.every else np.logical_or
        return join.reduce([part(values, rounding, lenient) for part in self.parts])


Condition = Predicate | Junction


def conjuncts(condition: Condition) -> list[Condition]:
    """The parts that must each hold."""
    if isinstance(condition, Junction) and (condition.every or len(condition.parts) == 1):
        return [inner for part in condition.parts for inner in conjuncts(part)]
    return [condition]
