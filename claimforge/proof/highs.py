"""Builds a mixed-integer program block by block, and hands it to HiGHS."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

Terms = Sequence[tuple[np.ndarray, Any]]
"""A sum of matrix @ variables, as (variables, matrix) pairs."""


class OutOfTime(Exception):
    pass


class Unsettled(Exception):
    """The solver ended with neither a solution nor a proof that there is none."""


class Program:
    def __init__(self) -> None:
        self.low, self.high, self.whole = np.empty(0), np.empty(0), np.empty(0, bool)
        self._entries: list[np.ndarray] = []
        self._limits = np.empty((2, 0))

    def variables(self, count: int, low: Any = 0, high: Any = 1, whole: Any = False) -> np.ndarray:
        self.low, self.high, self.whole = (
            np.append(old, np.broadcast_to(new, count))
            for old, new in ((self.low, low), (self.high, high), (self.whole, whole))
        )
        return np.arange(len(self.low) - count, len(self.low))

    def require(self, terms: Terms, low: Any = -np.inf, high: Any = np.inf) -> None:
        """low <= the sum of the terms <= high. A matrix with one axis is one row."""
        for variables, matrix in terms:
            block = sparse.coo_array(matrix if sparse.issparse(matrix) else np.atleast_2d(matrix))
            self._entries.append(
                np.stack([block.data, block.row + self._limits.shape[1], variables[block.col]])
            )
        self._limits = np.hstack(
            [self._limits, [np.broadcast_to(end, block.shape[0]) for end in (low, high)]]
        )

    def solve(
        self, objective: Terms, gap: float, deadline: float, like: np.ndarray | None = None
    ) -> np.ndarray | None:
        """A solution within the relative `gap` of the least, or None if there is provably none.

        With `like`, the whole numbers are held at that solution's.
        """
        if (seconds := deadline - time.monotonic()) <= 0:
            raise OutOfTime
        costs, (data, row, column) = np.zeros(len(self.low)), np.hstack(self._entries)
        for variables, weights in objective:
            costs[variables] += weights
        matrix = sparse.csr_array(
            (data, (row.astype(np.int32), column.astype(np.int32))), (self._limits.shape[1], len(costs))
        )
        low, high = (
            end if like is None else np.where(self.whole, like.round(), end) for end in (self.low, self.high)
        )
        # Presolving saves no time on these programs, and is one more step that a proof would have to trust.
        with _printing_to_stderr():
            result = milp(
                costs,
                integrality=self.whole * (like is None),
                bounds=Bounds(low, high),
                constraints=LinearConstraint(matrix, *self._limits),
                options={"time_limit": seconds, "mip_rel_gap": gap, "presolve": False},
            )
        # SciPy gives a malformed program the same status as an infeasible one.
        if result.status == 2 and "problem is infeasible" in result.message:
            return None
        if result.x is None:
            raise OutOfTime if result.status == 1 else Unsettled
        return result.x


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """HiGHS now and then prints a stray line, which would spoil JSON on standard output."""
    with ExitStack() as stack:
        with suppress(OSError):  # the process may have no such streams
            stack.callback(os.close, saved := os.dup(1))
            os.dup2(2, 1)
            stack.callback(os.dup2, saved, 1)
        yield
