"""Where, along each column of the data, a split or an encoder changes its answer.

A threshold is found by bisection through the model's own preprocessing, down to two neighbouring values.
So it is exact, whatever a scaler or a cast to float32 does to the last digit.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from claimforge.proof.domain import Domain
from claimforge.proof.model import Rebuilt, Unprovable

MOST_LISTED = 2048  # values of one column
MOST_HELD = 2**22  # inputs at once


class Cuts:
    """In order of column, then value. Each lies between the neighbouring values `below` and `above`."""

    def __init__(
        self, model: Rebuilt, domain: Domain, point: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> None:
        """Covers each column from `low` to `high`. `point` is any valid row."""
        self.model, self.domain, self._point, trees = model, domain, point, model.trees
        moving = (high > low)[model.column]
        self._first, self._last = (
            domain.number(np.arange(domain.size), np.nan_to_num(e)) for e in (low, high)
        )

        # Some inputs are looked up for every value of their column: those that no bisection or slope describes.
        listed = np.array([not each.monotone for each in model.inputs])
        listed[trees.input[trees.categorical]] = True
        used = np.isin(np.arange(len(listed)), trees.input[trees.splits])
        if model.weights is not None:
            listed, used = (
                np.isnan(model.slope) | domain.nominal[model.column],
                np.count_nonzero(model.weights, 1) > 0,
            )
        self.listed = listed & used & moving

        splits = trees.splits[moving[trees.input[trees.splits]]]
        looked_up = self.listed[trees.input[splits]]
        found = [self._thresholds(splits[~looked_up]), self._every_value(splits[looked_up], trees.input)]
        nodes, numbers = (np.concatenate(parts) for parts in zip(*found, strict=True))
        inputs = trees.input[nodes]
        weighted = np.flatnonzero(self.listed & (model.weights is not None))
        terms, term_numbers = self._every_value(weighted, np.arange(len(listed)))

        places = np.stack([model.column[np.append(inputs, terms)], np.append(numbers, term_numbers)], 1)
        places, cut = np.unique(places, axis=0, return_inverse=True)
        self.column, cut = places[:, 0], cut.ravel()
        self.below, self.above = (domain.value(self.column, places[:, 1] - back) for back in (1, 0))

        before, after = (trees.goes_left(nodes, self._inputs_at(inputs, numbers - back)) for back in (1, 0))
        turns = after.astype(float) - before, (nodes, cut[: len(nodes)])
        self.turns = sparse.csr_array(turns, (len(trees), len(places)))
        """(nodes, cuts): 1 where a split starts to go left as the column rises, and -1 where it stops."""
        self.turns.eliminate_zeros()
        self.jumps = np.zeros((len(places), len(model.bias)))
        """(cuts, classes): what the weights add to the scores as the column rises."""
        if model.weights is not None and len(terms):
            change = self._inputs_at(terms, term_numbers) - self._inputs_at(terms, term_numbers - 1)
            jumps = sparse.csr_array((change, (cut[len(nodes) :], terms)), (len(places), len(listed)))
            self.jumps = jumps @ model.weights

    @cached_property
    def slopes(self) -> np.ndarray:
        """(columns, classes): how the scores change with each column, apart from the jumps."""
        model, slopes = self.model, np.zeros((self.domain.size, len(self.model.bias)))
        if model.weights is not None:
            np.add.at(
                slopes, model.column, (np.nan_to_num(model.slope) * ~self.listed)[:, None] * model.weights
            )
        return slopes

    @cached_property
    def earlier(self) -> np.ndarray:
        """For each node, the nearest node above it that a split of the same column leads to; else -1."""
        trees = self.model.trees
        parent, earlier = trees.parent, np.full(len(trees), -1)
        column = np.where(parent >= 0, self.model.column[trees.input[parent] * (parent >= 0)], -1)
        nodes = np.flatnonzero(parent >= 0)
        above = parent[nodes]
        while len(nodes):
            same = column[above] == column[nodes]
            earlier[nodes[same]] = above[same]
            going = ~same & (parent[above] >= 0)
            nodes, above = nodes[going], parent[above[going]]
        return earlier

    def _every_value(self, items: np.ndarray, input_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each item, paired with the number of each value of its column but the first."""
        columns = self.model.column[input_of[items]]
        counts = self._last[columns] - self._first[columns]
        if (wide := (self.domain.step[columns] == 0) | (counts > MOST_LISTED)).any():
            raise Unprovable(
                f"column {columns[wide][0]} goes through an encoder or a step that is not a plain scaler, and may "
                f"take more than {MOST_LISTED:,} values"
            )
        offsets = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        return np.repeat(items, counts), np.repeat(self._first[columns], counts) + offsets + 1

    def _thresholds(self, splits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each split, paired with the number of each value at which its answer may differ from the one before."""
        trees = self.model.trees
        odd = splits[~np.isnan(trees.missing[splits])]
        nodes = np.concatenate([splits, odd, odd])
        bounds = np.concatenate(
            [trees.threshold[splits], trees.missing[odd], np.nextafter(trees.missing[odd], -np.inf)]
        )
        tests, test = np.unique(np.stack([trees.input[nodes], bounds], 1), axis=0, return_inverse=True)
        inputs, bounds, test = tests[:, 0].astype(int), tests[:, 1], test.ravel()
        under, over = self._first[self.model.column[inputs]], self._last[self.model.column[inputs]]
        inside = (self._inputs_at(inputs, under) <= bounds) & (self._inputs_at(inputs, over) > bounds)
        while len(at := np.flatnonzero(inside & (under + 1 < over))):
            middle = (under[at] >> 1) + (over[at] >> 1) + (under[at] & over[at] & 1)  # their sum may overflow
            low = self._inputs_at(inputs[at], middle) <= bounds[at]
            under[at[low]], over[at[~low]] = middle[low], middle[~low]
        pairs = np.unique(np.stack([nodes, over[test]], 1)[inside[test]], axis=0)
        return pairs[:, 0], pairs[:, 1]

    def _inputs_at(self, inputs: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The value of each input when its column holds the numbered value. One row answers for every column."""
        columns, found = self.model.column[inputs], np.empty(len(inputs))
        if not len(inputs):
            return found
        order = np.lexsort((numbers, columns))
        columns, numbers = columns[order], numbers[order]
        rank = np.append(0, (columns[1:] != columns[:-1]) | (numbers[1:] != numbers[:-1])).cumsum()
        row, most = (
            rank - rank[np.searchsorted(columns, columns)],
            max(MOST_HELD // len(self.model.inputs), 1),
        )
        for start in range(0, row.max() + 1, most):
            at = np.flatnonzero((row >= start) & (row < start + most))
            points = np.tile(self._point, (row[at].max() + 1 - start, 1))
            points[row[at] - start, columns[at]] = self.domain.value(columns[at], numbers[at])
            found[order[at]] = self.model.inputs_of(points)[row[at] - start, inputs[order[at]]]
        return found
