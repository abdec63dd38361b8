"""A model rebuilt from its splits and weights, in the one form that the solver understands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from claimforge.errors import one_line

LEAF = -1
FLOAT32 = float(np.finfo(np.float32).eps)
FLOAT64 = float(np.finfo(np.float64).eps)
LEAST_LEAD = 2e-6  # for a softmax in float32


class Unprovable(Exception):
    """The solver cannot express this model or threat. The message says why, as part of a sentence."""


class Tree(NamedTuple):
    """One entry for each node. The root comes first."""

    left: np.ndarray
    right: np.ndarray
    input: np.ndarray
    threshold: np.ndarray
    """An input goes left when it is at most this."""
    missing_left: np.ndarray
    values: np.ndarray
    """(nodes, outputs): what each leaf adds to the scores of the classes from `first_class` on."""
    first_class: int = 0
    missing: np.ndarray | float = np.nan
    """A value that counts as missing, as NaN does."""
    members: Mapping[int, Sequence[int]] = {}
    """For each categorical split, the codes that go left."""


class Trees:
    """The nodes of many trees, numbered through."""

    def __init__(self, trees: Sequence[Tree], classes: int) -> None:
        sizes = [len(tree.left) for tree in trees]
        self.roots = np.cumsum([0, *sizes])[:-1]
        self.tree = np.repeat(np.arange(len(trees)), sizes)

        def joined(field: str, kind: type) -> np.ndarray:
            parts = (np.broadcast_to(getattr(tree, field), len(tree.left)) for tree in trees)
            return np.concatenate([np.empty(0), *parts]).astype(kind)

        left = joined("left", int)
        self.is_leaf = left == LEAF
        self.left, self.right = left + self.roots[self.tree], joined("right", int) + self.roots[self.tree]
        self.input, self.threshold = joined("input", int), joined("threshold", float)
        self.missing_left, self.missing = joined("missing_left", bool), joined("missing", float)
        self.splits = np.flatnonzero(~self.is_leaf)

        self.categorical, members = np.zeros(len(left), bool), list[int]()
        blocks = [sparse.csr_array((0, classes))]
        for root, tree in zip(self.roots, trees, strict=True):
            for node, codes in tree.members.items():
                self.categorical[root + node] = True
                members += [code * len(left) + root + node for code in codes]
            leaf, output = np.nonzero(tree.values * (tree.left == LEAF)[:, None])
            entries = tree.values[leaf, output].astype(float), (leaf, output + tree.first_class)
            blocks.append(sparse.csr_array(entries, (len(tree.left), classes)))
        self._members = np.array(members, int)
        self.values = sparse.csr_array(sparse.vstack(blocks))

    def __len__(self) -> int:
        return len(self.left)

    def goes_left(self, nodes: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Where each split sends the input beside it."""
        left, missing = inputs <= self.threshold[nodes], np.isnan(inputs) | (inputs == self.missing[nodes])
        if (listed := self.categorical[nodes] & ~missing).any():
            codes = inputs[listed]
            if ((codes != codes.round()) | (np.abs(codes) > 2**24)).any():
                raise Unprovable("a categorical split gets values that are no category codes")
            left[listed] = np.isin(codes.astype(int) * len(self) + nodes[listed], self._members)
        return np.where(missing, self.missing_left[nodes], left)

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """The nodes below the roots, by depth."""
        levels, nodes = [], self.roots
        while len(splits := nodes[~self.is_leaf[nodes]]):
            levels.append(nodes := np.concatenate([self.left[splits], self.right[splits]]))
        return levels

    @cached_property
    def parent(self) -> np.ndarray:
        """-1 for a root."""
        parent = np.full(len(self), -1)
        for nodes in (self.roots, *self.levels):
            splits = nodes[~self.is_leaf[nodes]]
            parent[self.left[splits]] = parent[self.right[splits]] = splits
        return parent

    @cached_property
    def sum_size(self) -> np.ndarray:
        """For each class, the number of terms in its score, and the most that their sizes add up to."""
        largest, entries = np.zeros((len(self.roots), self.values.shape[1])), self.values.tocoo()
        np.maximum.at(largest, (self.tree[entries.row], entries.col), np.abs(entries.data))
        return np.stack([(largest > 0).sum(0), largest.sum(0)])


class Input(NamedTuple):
    """One input of the trees or the weights, which depends on one column of the data alone."""

    column: int
    monotone: bool = True
    """It never falls as the column rises, rounding included."""
    slope: float = 1.0
    """NaN unless it is affine in the column."""
    shift: float = 0.0
    """The sizes of the constants that were added on the way, which bound its rounding."""

    def scaled(self, factor: float, added: float = 0.0) -> "Input":
        return Input(
            self.column,
            self.monotone and factor > 0,
            self.slope * factor,
            self.shift * abs(factor) + abs(added),
        )

    def stepped(self) -> "Input":
        return self._replace(slope=np.nan)

    def encoded(self) -> "Input":
        return Input(self.column, False, np.nan)


@dataclass(frozen=True)
class Rebuilt:
    """Scores are bias + inputs @ weights + a leaf of each tree. The class is the first highest."""

    inputs: Sequence[Input]
    prepare: Callable[[np.ndarray], np.ndarray]
    """From points to inputs in float64, through the model's own preprocessing and casts."""
    bias: np.ndarray
    trees: Trees
    link: Callable[[np.ndarray], np.ndarray]
    """From rows of scores to what the served model returns."""
    rounding: float = FLOAT64
    """The precision of its sums."""
    weights: np.ndarray | None = None
    least_lead: float = LEAST_LEAD
    """A lead of this size survives the rounding of the probabilities."""
    votes: bool = False
    """The model adds the leaves' values as they are, so a tie of whole votes is exact."""

    def inputs_of(self, points: np.ndarray) -> np.ndarray:
        try:
            inputs = self.prepare(points)
        except ValueError as error:  # such as a category that an encoder has never seen
            raise Unprovable(f"its preprocessing refuses a value within reach ({one_line(error)})") from error
        if inputs.shape[1] != len(self.inputs):
            raise Unprovable("its preprocessing gives other columns than its settings say")
        return inputs

    @cached_property
    def column(self) -> np.ndarray:
        return np.array([each.column for each in self.inputs])

    @cached_property
    def slope(self) -> np.ndarray:
        return np.array([each.slope for each in self.inputs])

    @cached_property
    def shift(self) -> np.ndarray:
        return np.array([each.shift for each in self.inputs])


def softmax(scores: np.ndarray) -> np.ndarray:
    return shares(np.exp(scores - scores.max(1, keepdims=True)))


def shares(scores: np.ndarray) -> np.ndarray:
    return scores / scores.sum(1, keepdims=True)


def unchanged(scores: np.ndarray) -> np.ndarray:
    return scores
