"""A search by scores for trees, where a counterexample needs many fields, each just past a threshold.

It anneals the margin plus a price on the budget, so a field that has gone further than it needs is drawn back.
Each row's price rises while the row is over budget. The rows face the same thresholds, so they try each other's values.
"""

import torch
from torch import Tensor

from claimforge.devices import in_fixed_order
from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.result import SearchResult
from claimforge.search.fields import Margins
from claimforge.search.gradient import note_closest
from claimforge.search.moves import Moves, lowest, spread

WIDTH = 20  # fields probed in a turn
TEMPERATURE = 0.01  # as a share of the clean margin
PRICE_STEP = 0.1
SHARED, PEERS = 0.45, 12
OCTAVES = 5
FURTHEST = 4  # budgets


def annealing_search(
    judge: Judge, donors: Cases, cases: Cases, eps: Tensor, generator: torch.Generator, queries: int
) -> SearchResult:
    search = _Annealing(judge, Moves(judge.space, donors, cases, eps, generator))
    # A few fields have few combinations, and need few turns.
    width = min(WIDTH, search.moves.fields)
    for _ in range(min((queries - 1) // (width + 1), 2 * width**2)):
        if not len(live := search.result.open):
            break
        search.turn(live, width)
    note_closest(search.result, search.record, search.margins.clean)
    return search.result


class _Annealing:
    def __init__(self, judge: Judge, moves: Moves) -> None:
        self.judge, self.space, self.moves, self.cases = judge, judge.space, moves, moves.cases
        self.result, self.margins = SearchResult.empty(self.cases), Margins(judge, self.cases)
        self.result.queries += 1
        clean = self.margins.clean.nan_to_num(0, 0, 0)
        self.delta, self.value, self.record = torch.zeros_like(moves.x), clean.clone(), clean.clone()
        self.scale = clean.clamp_min(clean.median() / 4).clamp_min(1e-9)
        self.price = self.scale.clone()
        self.effect = moves.x.new_full((2, moves.fields), 0.2)
        """For each field, how far its probes moved the margin and how many there were, over all rows."""

    def turn(self, index: Tensor, width: int) -> None:
        """Probes some fields one at a time, then takes the accepted changes together, or else the best alone."""
        now, value, price = self.delta[index, None], self.value[index, None], self.price[index, None]
        chosen, cost = self._choose(index, width), self._cost(index, now)
        probes = torch.where(self.moves.field == chosen[..., None], self._proposals(index), now)
        values, probes = self._ask(index, probes)
        change, extra = (values - value).nan_to_num(), self._cost(index, probes) - cost
        effect = (change.abs() / self.scale[index, None]).clamp_max(1).ravel()
        with in_fixed_order(effect):
            self.effect.index_add_(1, chosen.ravel(), torch.stack([effect, torch.ones_like(effect)]))

        rise, temperature = change + price * extra, TEMPERATURE * self.scale[index, None]
        accepted = (rise < -temperature * self.moves.random(*rise.shape).log()) & (
            (change != 0) | (extra < 0)
        )
        joint, blend = self._ask(index, now + ((probes - now) * accepted[..., None]).sum(1, keepdim=True))
        rises = torch.cat(
            [
                (rise + temperature).masked_fill(~accepted, torch.inf),
                (joint - value + price * (self._cost(index, blend) - cost)).nan_to_num(),
            ],
            1,
        )
        self.value[index] = torch.cat([values, joint], 1).gather(1, rises.argmin(1, keepdim=True))[:, 0]
        self.delta[index] = lowest(rises, torch.cat([probes, blend], 1))[1]
        over = self.space.lengths(self.delta[index]) > self.moves.eps[index, 0]
        self.price[index] *= (PRICE_STEP * (2 * over - 1)).exp()

    def _cost(self, index: Tensor, deltas: Tensor) -> Tensor:
        return (self.space.lengths(deltas) / self.moves.eps[index]) ** self.space.norm.order

    def _choose(self, index: Tensor, width: int) -> Tensor:
        """Fields that have moved, and those that matter on other rows, are likelier."""
        moves, effect = self.moves, self.effect[0] / self.effect[1]
        weight, moved = (effect / effect.max() + 0.01).sqrt(), moves.by_field(self.delta[index].abs()) > 0
        weight = weight / weight.sum() + 0.5 * moved / moved.sum(1, keepdim=True).clamp_min(1)
        return (weight * moves.movable[index] / -moves.random(*weight.shape).log()).topk(width, 1).indices

    def _proposals(self, index: Tensor) -> Tensor:
        """For each column: less of its move, any move, or the value to which another row has moved it."""
        moves, now = self.moves, self.delta[index, None]
        low, high = moves.low[index, None], moves.high[index, None]
        coin, size, shared = moves.random(3, *now.shape)
        less = now * (1 - torch.exp2(-OCTAVES * size)) * ((coin > 0.12) & ~moves.unordered)
        own = torch.where((now != 0) & (coin < 0.6), less, moves.drawn(index, 1, OCTAVES))
        peers = (moves.random(len(index), PEERS) * len(moves.x)).long().clamp_max(len(moves.x) - 1)
        theirs = self.space.offset(moves.x[index, None], moves.x[peers]) + self.delta[peers]
        usable = (theirs * self.delta[peers] > 0) & (theirs >= low) & (theirs <= high)
        found, first = usable.max(1, keepdim=True)
        return torch.where(found & (shared < SHARED), theirs.gather(1, first), own).clamp(low, high)

    def _ask(self, index: Tensor, deltas: Tensor) -> tuple[Tensor, Tensor]:
        """Values of (rows, tries, features), and the valid perturbations that they belong to. Judges any success."""
        moves, (rows, flat) = self.moves, spread(index, deltas)
        values, new = self.value[rows], (flat != self.delta[rows]).any(1)
        if len(asked := rows[new]):
            wanted = flat[new].clamp(moves.low[asked], moves.high[asked])
            points, flat[new] = moves.query_point(asked, wanted, FURTHEST * moves.eps[asked])
            values[new] = self.margins(self.cases.goals(asked), self.judge.served.scores(points))
            self.result.queries += torch.bincount(asked, minlength=len(self.cases))
        values, deltas = values.reshape(deltas.shape[:2]), flat.reshape(deltas.shape)
        value, delta = lowest(values.masked_fill(self._cost(index, deltas) > 1 + 1e-6, torch.inf), deltas)
        news = (value <= 0) & (value < self.record[index])
        self.record[index] = self.record[index].minimum(value)
        points = self.space.move(moves.x[index[news]], delta[news]).to(self.cases.x.dtype)
        self.judge.submit(self.result, self.cases, index[news], points, moves.eps[index[news]])
        return values, deltas
