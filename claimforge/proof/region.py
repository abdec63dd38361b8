"""The model as it is around one row: the cuts that the threat can cross, and the leaves that it can reach."""

import numpy as np
from scipy import sparse

from claimforge.proof.cuts import Cuts
from claimforge.proof.model import FLOAT32

# The solver is allowed this much more than the budget, so that its own rounding can only find too much.
OVERDRAFT = 1e-6
# Roundings of an input on its way through scalers, at the row and at the point together.
ROUNDINGS = 8


class Region:
    """A flag for each cut is 1 when the point lies across it from the row. At the row, all are 0."""

    def __init__(
        self, cuts: Cuts, origin: np.ndarray, inputs: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> None:
        """`inputs` are the model's at `origin`."""
        self.model, self.domain, self.origin, self.low, self.high = cuts.model, cuts.domain, origin, low, high
        start = origin[cuts.column]
        upward = cuts.above - start > start - cuts.below
        crossable = np.where(upward, cuts.above <= high[cuts.column], cuts.below >= low[cuts.column])
        flags = np.flatnonzero(crossable & (low < high)[cuts.column])
        self.column, self.below, self.above = cuts.column[flags], cuts.below[flags], cuts.above[flags]
        self.sign = np.where(upward[flags], 1.0, -1.0)
        self.landing = np.where(upward[flags], self.above, self.below)
        """The nearest value across each cut."""
        self.cost = self.domain.cost(self.column, self.landing - start[flags])
        self.jumps = cuts.jumps[flags] * self.sign[:, None]
        self.slopes = cuts.slopes * (low < high)[:, None]

        self.base, self.leaves = self.model.bias, np.empty(0, int)
        self.values = sparse.csr_array((0, len(self.base)))
        terms, size = self.model.trees.sum_size
        size, stray = size + np.abs(self.base), 0 * size
        if (weights := self.model.weights) is None:
            self._find_leaves(cuts, inputs, flags)
        else:
            self.base = self.base + inputs @ weights
            extent = np.nan_to_num(np.maximum(-low, high))[self.model.column]
            affine = np.nan_to_num(np.abs(self.model.slope) * extent + self.model.shift) @ np.abs(weights)
            terms, stray = terms + len(inputs), ROUNDINGS * FLOAT32 * affine
            size = size + np.abs(inputs) @ np.abs(weights) + affine + np.abs(self.jumps).sum(0)
        self.error = (terms + 4) * self.model.rounding / 2 * size + stray + self.model.least_lead / 2
        """The most by which each served score may differ from the exact sum."""
        self.vote = 0.0
        """Above zero when every score is an exact multiple of it."""
        if self.model.votes:
            self.vote = next((unit for unit in (1.0, 2**-10) if not (self.values.data % unit).any()), 0.0)

    def _find_leaves(self, cuts: Cuts, inputs: np.ndarray, flags: np.ndarray) -> None:
        trees, parent = self.model.trees, self.model.trees.parent
        left = np.zeros(len(trees), bool)
        left[trees.splits] = trees.goes_left(trees.splits, inputs[trees.input[trees.splits]])
        turns = sparse.csr_array(cuts.turns[:, flags] * self.sign)
        toll = np.full(len(trees), np.inf)  # the least that it costs to turn each split
        np.minimum.at(toll, np.repeat(np.arange(len(trees)), np.diff(turns.indptr)), self.cost[turns.indices])
        is_left = trees.left[parent] == np.arange(len(trees))
        taken = left[parent] == is_left

        # A path costs, for each column, the dearest of its turns on that column.
        dearest, total = np.zeros(len(trees) + 1), np.full(len(trees), np.inf)
        total[trees.roots] = 0
        for nodes in trees.levels:
            nodes = nodes[total[parent[nodes]] <= 1 + OVERDRAFT]
            before = dearest[cuts.earlier[nodes]]
            dearest[nodes] = np.maximum(before, np.where(taken[nodes], 0, toll[parent[nodes]]))
            total[nodes] = total[parent[nodes]] + dearest[nodes] - before
        reached = total <= 1 + OVERDRAFT
        self.leaves = np.flatnonzero(reached & trees.is_leaf)
        self.values = trees.values[self.leaves]

        # A branch is one side of a split of which both sides can be reached.
        branches = np.flatnonzero(
            reached & (parent >= 0) & reached[trees.left[parent]] & reached[trees.right[parent]]
        )
        self.open = taken[branches].astype(float)
        self.opening = sparse.csr_array(turns[parent[branches]] * np.where(is_left[branches], 1, -1)[:, None])
        """A branch is open when `open + opening @ flags` is 1, and shut when it is 0."""
        pairs, leaf, nodes = [np.empty((2, 0), int)], np.arange(len(self.leaves)), self.leaves
        while len(nodes):
            pairs.append(np.stack([nodes, leaf]))
            leaf, nodes = leaf[parent[nodes] >= 0], parent[nodes][parent[nodes] >= 0]
        node, leaf = np.hstack(pairs)
        self.paths = sparse.csr_array((np.ones(len(node)), (node, leaf)), (len(trees), len(self.leaves)))[
            branches
        ]
        """(branches, leaves): the branches that lead to each leaf."""

    def scores(self, point: np.ndarray) -> np.ndarray:
        """What the solver takes the scores to be at a point that the threat allows."""
        value = point[self.column]
        flags = ((value - self.below > self.above - value) == (self.sign > 0)).astype(float)
        scores = self.base + flags @ self.jumps + np.nan_to_num(point - self.origin) @ self.slopes
        if len(self.leaves):
            shut = 1 - self.open - self.opening @ flags
            scores = scores + (self.paths.T @ np.abs(shut) == 0) @ self.values
        return scores

    def allowance(self, first: int, second: int) -> float:
        """The largest exact lead of `first` over `second` at which the served model may still prefer `second`."""
        if self.vote:  # a tie goes to the earlier class
            return self.vote * (0.01 if second < first else -0.99)
        return float(self.error[first] + self.error[second])
