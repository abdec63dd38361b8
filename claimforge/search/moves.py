"""The moves of the field searches: each copies some fields of a template into the current perturbation.

Perturbations are float64, and (rows, tries, features) where each row has several.
"""

import torch
from torch import Tensor

from claimforge.devices import in_fixed_order
from claimforge.judge.cases import Cases
from claimforge.judge.result import SearchResult
from claimforge.threat.space import Space

NEAREST_DONORS = 48


class Moves:
    def __init__(
        self, space: Space, donors: Cases, cases: Cases, eps: Tensor, generator: torch.Generator
    ) -> None:
        """`donors` are clean rows, labelled with the model's answers."""
        self.space, self.cases, self.generator = space, cases, generator
        self.x, self.eps = cases.x.double(), eps.double()
        self.low, self.high = space.reach(self.x, self.eps, cases.mask)
        self.field, self.unordered = space.fields()
        self.fields = max(int(self.field.max()), 0) + 1
        self.movable = self.by_field(self.high - self.low) > 0
        self.donors = donors.x.double()
        apart = space.apart(self.x, self.donors)
        useful = cases.reached(donors.labels[:, None]).T
        # Near rows first, and one that reaches the goal before any that does not.
        self.ranked = (apart + ~useful * (1 + apart.max())).argsort(1)
        self.useful = useful.sum(1).clamp_min(min(4, len(donors)))

    def random(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, device=self.x.device)

    def by_field(self, values: Tensor) -> Tensor:
        """Sums the columns of each field; a one-hot group is one field, and derived columns are none."""
        total = values.new_zeros(*values.shape[:-1], self.fields + 1)
        with in_fixed_order(values):
            return total.index_add_(-1, self.field + 1, values)[..., 1:]

    def donated(self, index: Tensor, count: int) -> Tensor:
        """The way to rows of the class that is wanted: half of them near ones, half any."""
        among = self.useful[index, None].expand(-1, count).clone()
        among[:, ::2].clamp_max_(NEAREST_DONORS)
        chosen = self.ranked[index].gather(1, (self.random(len(index), count) * among).long())
        return self.space.offset(self.x[index, None], self.donors[chosen])

    def drawn(self, index: Tensor, count: int, octaves: float = 0.0) -> Tensor:
        """Each column at an end of its reach, or up to some halvings short of it."""
        low, high = self.low[index, None], self.high[index, None]
        coin = self.random(len(index), count, low.shape[2])
        ends = torch.where(((coin < 0.5) & (low < 0)) | (high == 0), low, high)
        ends = ends * torch.exp2(-octaves * (2 * coin).frac()) if octaves else ends
        return torch.where(self.unordered, low + coin * (high - low), ends) if self.unordered.any() else ends

    def some(self, index: Tensor, count: int, share: Tensor) -> Tensor:
        """Masks over columns, which take each field with probability `share`."""
        return (self.random(len(index), count, self.fields) < share)[..., self.field.clamp_min(0)]

    def shares(self, index: Tensor, count: int, most: float = 1.0) -> Tensor:
        """From about one movable field up to `most` of them, evenly on a log scale."""
        least = 1 / self.movable[index].sum(1).clamp_min(1)[:, None, None]
        return least * (most / least).clamp_min(1) ** self.random(len(index), count, 1)

    def query_point(self, index: Tensor, deltas: Tensor, radius: Tensor) -> tuple[Tensor, Tensor]:
        """The allowed point for each perturbation, within its radius, and the perturbation that it really is."""
        space, x = self.space, self.x[index]
        points = space.nearest(x, deltas, radius).to(self.cases.x.dtype)
        return points, space.offset(x, points.double())

    def distinct(self, index: Tensor, deltas: Tensor) -> tuple[Tensor, Tensor]:
        """The positions of the different (row, perturbation) pairs, and for each pair which of those it equals."""
        mark = deltas @ (1 + self.random(deltas.shape[1]).double()) + index * torch.pi
        kinds, kind = mark.unique(return_inverse=True)
        place = torch.arange(len(mark), device=mark.device)
        return place.new_full(kinds.shape, len(mark)).scatter_reduce_(0, kind, place, "amin"), kind


class Chains:
    """Several searches of each case side by side: a call to a model can cost more than the rows in it."""

    def __init__(self, cases: Cases, count: int) -> None:
        self.originals, self.count = cases, max(count, 1)
        self.index = torch.arange(len(cases), device=cases.x.device)
        self.cases = cases[self.index.repeat(self.count)]

    def each(self, column: Tensor) -> Tensor:
        return column.repeat(self.count, 1)

    def waiting(self, result: SearchResult) -> Tensor:
        """The chains of the cases for which no chain has a counterexample."""
        return ~result.found.reshape(self.count, -1).any(0).repeat(self.count)

    def joined(self, result: SearchResult) -> SearchResult:
        total = SearchResult.empty(self.originals)
        for parts in zip(*(field.chunk(self.count) for field in vars(result).values()), strict=True):
            total.add(self.index, SearchResult(*parts))
        return total


def spread(index: Tensor, deltas: Tensor) -> tuple[Tensor, Tensor]:
    """(rows, tries, features) as a flat list, with each entry's row."""
    return index.repeat_interleave(deltas.shape[1]), deltas.flatten(0, 1)


def lowest(values: Tensor, deltas: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, its lowest value and the perturbation that has it."""
    value, which = values.min(1)
    return value, deltas[torch.arange(len(deltas), device=deltas.device), which]
