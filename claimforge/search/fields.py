"""A search by scores for tables and trees, where small probes see nothing.

It asks what large moves of single fields gain and cost, then spends the budget on the best of them, as in
a knapsack. Random moves of several fields at once find what no single one shows.
"""

import torch
from torch import Tensor

from claimforge.devices import in_fixed_order
from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.result import SearchResult
from claimforge.search.gradient import note_closest
from claimforge.search.moves import Chains, Moves, lowest, spread

LEVELS = 5
MOST_FIELDS = 32
BLENDS = 12
STEP_SIZES = (1.0, 0.5, 0.2)
PATIENCE = 2
CHAIN, TURNS = 1200, 8  # the queries of one chain, and the turns of one where fields are few
# A fresh start lies this many budgets out, and each turn brings it this much nearer.
FAR, CLOSING = 2.5, 0.65
MOST_VALUES = 2**21  # held at once


def field_search(
    judge: Judge, donors: Cases, cases: Cases, eps: Tensor, generator: torch.Generator, queries: int
) -> SearchResult:
    chains = Chains(cases, queries // min(CHAIN, TURNS * _price(judge.space.size)))
    queries //= chains.count
    search = _Search(judge, Moves(judge.space, donors, chains.cases, chains.each(eps), generator))
    search.scatter(search.result.open, max(1, min(8, queries - 1)), opening=True)
    while len(live := (chains.waiting(search.result) & (search.spent < queries)).nonzero()[:, 0]):
        # Rows with too little left for a full turn wait for the others, and take their last one together.
        left = queries - search.spent[live]
        fields = min(MOST_FIELDS, search.moves.fields, queries // (4 * LEVELS) + 4)
        if (full := left >= _price(fields)).any():
            live = live[full]
        else:
            live = live[2 * left > left.max()]
            left = queries - search.spent[live]
            fields = max((n for n in range(fields) if _price(n) <= left.min()), default=0)
        before, spent = search.value.clone(), search.spent[live]
        for part in live.split(max(1, MOST_VALUES // (_price(fields) * judge.space.size))):
            if fields:
                search.survey(part, fields)
            else:
                search.scatter(part, int(left.min()))
        # Repeats are not asked, so in a tiny space a turn can be free. It still counts.
        search.spent[live] = search.spent[live].maximum(spent + 1 + min(queries, CHAIN) // (2 * TURNS))
        search.move_on(live, before)
    note_closest(search.result, search.record, search.clean)
    return chains.joined(search.result)


def _scattered(fields: int) -> int:
    return 8 + fields * LEVELS // 3


def _price(fields: int) -> int:
    return 1 + fields * LEVELS + _scattered(fields) + BLENDS + len(STEP_SIZES)


class Margins:
    """The goal's margin in logits, from served scores."""

    def __init__(self, judge: Judge, cases: Cases) -> None:
        self.reader, scores = judge.served.reader, judge.served.scores(cases.x)
        # A forest's share of votes can be exactly zero, whose logarithm would drown every other gain.
        self.floor = float(scores[scores > 0].min()) if (scores == 0).any() and (scores > 0).any() else 0.0
        self.clean = self(cases, scores)

    def __call__(self, cases: Cases, scores: Tensor) -> Tensor:
        return cases.margin(self.reader.logits(scores + self.floor)).double()


class _Search:
    def __init__(self, judge: Judge, moves: Moves) -> None:
        self.judge, self.space, self.moves, self.cases = judge, judge.space, moves, moves.cases
        self.result = SearchResult.empty(self.cases)
        self.margins = Margins(judge, self.cases)
        self.clean = self.margins.clean
        self.result.queries += 1
        self.spent = self.result.queries.clone()
        self.delta, self.value = torch.zeros_like(moves.x), self.clean.clone()
        self.record, self.best = self.clean.clone(), self.delta.clone()
        """The lowest value within eps so far, and where it was."""
        self.radius, self.stalled = moves.eps.clone(), torch.zeros_like(self.spent)
        self.promise = moves.x.new_zeros(2, moves.fields)
        """For each field, what its probes gained and how many there were, over all rows."""

    def _ask(self, index: Tensor, deltas: Tensor, radius: Tensor) -> tuple[Tensor, Tensor]:
        """Values of (rows, tries, features), and the allowed perturbations that they belong to."""
        rows, flat = spread(index, deltas)
        values, moved = self.value[rows], (flat != self.delta[rows]).any(1) | self.value[rows].isinf()
        radius = radius.expand(deltas.shape[:2]).reshape(-1, 1)
        points, flat[moved] = self.moves.query_point(rows[moved], flat[moved], radius[moved])
        asked = rows[moved]
        first, kind = self.moves.distinct(asked, flat[moved])
        if len(first):
            scores = self.judge.served.scores(points[first])
            values[moved] = self.margins(self.cases.goals(asked[first]), scores)[kind]
        count = torch.bincount(asked[first], minlength=len(self.spent))
        self.result.queries += count
        self.spent[index] += count[index]
        return values.reshape(deltas.shape[:2]), flat.reshape(deltas.shape)

    def _keep(self, index: Tensor, values: Tensor, deltas: Tensor) -> None:
        """Moves each row to its best perturbation, and hands the judge any that reaches the goal."""
        eps, length = self.moves.eps[index], self.space.lengths(deltas)
        values = values + 1e-9 * length / eps  # of equals the cheapest, which leaves budget for more
        value, delta = lowest(values.masked_fill(length > self.radius[index] * (1 + 1e-6), torch.inf), deltas)
        better = value <= self.value[index] + 2e-9  # ties move too, or a flat stretch is never crossed
        self.value[index[better]], self.delta[index[better]] = value[better], delta[better]
        value, delta = lowest(values.masked_fill(length > eps * (1 + 1e-6), torch.inf), deltas)
        lower = value < self.record[index] - 2e-9
        self.record[index[lower]], self.best[index[lower]] = value[lower], delta[lower]
        news = index[lower & (value <= 2e-9)]
        points = self.space.move(self.moves.x[news], self.best[news]).to(self.cases.x.dtype)
        self.judge.submit(self.result, self.cases, news, points, self.moves.eps[news])

    def scatter(self, index: Tensor, width: int, opening: bool = False) -> None:
        self._keep(index, *self._ask(index, self._leaps(index, width, opening), self.radius[index]))

    def _leaps(self, index: Tensor, width: int, opening: bool = False) -> Tensor:
        """Several fields at once, from donors or at random, with others taken back to pay for them."""
        moves = self.moves
        deltas = moves.donated(index, width)
        if not opening:
            deltas[:, 1::3] = moves.drawn(index, width)[:, 1::3]
            deltas[:, 2::3] = moves.drawn(index, width, 4)[:, 2::3]
            paying = moves.some(index, width, moves.random(len(index), width, 1) ** 3)
            taken = moves.some(index, width, 1.5 * moves.shares(index, width, 0.6))
            deltas = torch.where(taken, deltas, self.delta[index, None] * ~paying)
        return deltas.clamp(moves.low[index, None], moves.high[index, None])

    def survey(self, index: Tensor, fields: int) -> None:
        moves, now = self.moves, self.delta[index]
        chosen = self._choose(index, fields)
        mask = moves.field == chosen[..., None, None]
        probes = torch.where(mask, self._levels(index)[:, None], now[:, None, None]).flatten(1, 2)
        # A probe may overdraw the budget: another field can give way afterwards.
        tries = torch.cat([probes, now[:, None], self._leaps(index, _scattered(fields))], 1)
        count, radius = probes.shape[1], self.radius[index].repeat(1, tries.shape[1])
        radius[:, :count] *= 1 if self.space.norm.separable else 2
        values, tries = self._ask(index, tries, radius)
        gain, probes = (values[:, count, None] - values[:, :count]).nan_to_num(0, 0, 0), tries[:, :count]
        change = probes - now[:, None]
        earned = gain.reshape(*chosen.shape, LEVELS).abs().amax(2) / self.clean[index, None].clamp_min(1e-9)
        with in_fixed_order(earned):
            self.promise.index_add_(
                1, chosen.ravel(), torch.stack([earned.clamp_max(1).ravel(), earned.ravel() * 0 + 1])
            )
        blends = now[:, None] + self._knapsack(index, gain, probes) @ change
        blends = torch.cat([blends, self._along_slope(index, gain, change)], 1)
        self._keep(index, values, tries)
        waiting = ~self.result.found[index]
        if waiting.any():
            index = index[waiting]
            self._keep(index, *self._ask(index, blends[waiting], self.radius[index]))

    def _choose(self, index: Tensor, fields: int) -> Tensor:
        """Fields that have moved, and those that gained most on other rows, are likelier."""
        moves, (earned, tries) = self.moves, self.promise
        promise = (earned + 0.2) / (tries + 0.2)
        weight = (promise / promise.max() + 0.02).sqrt() + 0.5 * (moves.by_field(self.delta[index].abs()) > 0)
        return (weight * moves.movable[index] / -moves.random(*weight.shape).log()).topk(fields, 1).indices

    def _levels(self, index: Tensor) -> Tensor:
        """What each column is probed at: both ends or a step each way, a donor's value, any value, and less."""
        moves, now = self.moves, self.delta[index, None]
        low, high = moves.low[index, None], moves.high[index, None]
        coin = moves.random(len(index), 3, now.shape[2])
        step = (high - low) * torch.exp2(1 - 6 * coin[:, :2]) if now.any() else (high - low).expand(-1, 2, -1)
        step = step * self.space.norm.field_step
        less = torch.where(now != 0, now * (2 * coin[:, 2:] - 1).clamp_min(0), moves.drawn(index, 1))
        ends = torch.cat([now + step[:, :1], now - step[:, 1:]], 1)
        ends = torch.where(moves.unordered, moves.drawn(index, 2), ends)
        return torch.cat([ends, moves.donated(index, 1), moves.drawn(index, 1, 5), less], 1).clamp(low, high)

    def _knapsack(self, index: Tensor, gain: Tensor, probes: Tensor) -> Tensor:
        """(rows, blends, probes): which probes to add up. At most one per field, at the price that fills the budget."""
        order, random = self.space.norm.order, self.moves.random
        shape = (len(index), BLENDS, gain.shape[1] // LEVELS, LEVELS)
        # Gains do not quite add up, so all but the first blends see them blurred, and skip some fields.
        doubt = torch.linspace(-0.2, 1, BLENDS, device=gain.device).clamp_min(0)[:, None, None]
        gain = gain.reshape(shape[0], 1, *shape[2:]).float() * torch.exp2(doubt * (3 * random(*shape) - 1.5))
        gain = gain / gain.abs().amax((2, 3), keepdim=True).clamp_min(1e-30)
        gain = gain.masked_fill((random(*shape[:3], 1) < 0.7 * doubt) & (gain > 0), -torch.inf)
        if self.space.norm.separable:
            worth, level = gain.max(3)
        else:
            used = (self.space.lengths(self.delta[index, None]) / self.radius[index]) ** order
            cost = ((self.space.lengths(probes) / self.radius[index]) ** order - used).float()
            cost = cost.reshape(shape[0], 1, *shape[2:]).expand(shape)
            left = 1 + 0.5 * (torch.arange(BLENDS, device=gain.device) % 3 == 1) - used
            price, jump = gain.new_full(shape[:2], 12.0), 14.0  # as a power of two
            for _ in range(9):
                worth, level = (gain - torch.exp2(price - jump)[..., None, None] * cost).max(3)
                fits = (cost.gather(3, level[..., None])[..., 0] * (worth > 0)).sum(2) <= left
                price, jump = price - jump * fits, jump / 2
            worth, level = (gain - torch.exp2(price)[..., None, None] * cost).max(3)
        picked = probes.new_zeros(shape).scatter_(3, level[..., None], (worth > 0)[..., None].to(probes))
        return picked.flatten(2)

    def _along_slope(self, index: Tensor, gain: Tensor, change: Tensor) -> Tensor:
        """Toward the optimum of a linear model of the probes, which is what a smooth model needs."""
        weighted = change / change.square().sum(2, keepdim=True).clamp_min(1e-30)
        slope = (gain[:, None] @ weighted)[:, 0] / (weighted * change).sum(1).clamp_min(1e-30)
        now, moves = self.delta[index], self.moves
        ideal = self.space.norm.linear_maximiser(
            slope, self.radius[index], moves.low[index], moves.high[index]
        )
        return torch.stack([now.lerp(ideal, step_size) for step_size in STEP_SIZES], 1)

    def move_on(self, index: Tensor, before: Tensor) -> None:
        """Rows that are far out come nearer, and those that have stopped gaining start afresh."""
        gained = before[index] - self.value[index] > 0.03 * self.value[index].abs() + 1e-8
        self.stalled[index] = (self.stalled[index] + 1) * ~gained
        eps = self.moves.eps
        closing, stuck = index[(self.radius > eps)[index, 0]], index[self.stalled[index] >= PATIENCE]
        self.radius[closing] = (self.radius[closing] * CLOSING).clamp_min(eps[closing])
        coin = self.moves.random(len(stuck), 1)
        self.radius[stuck] = eps[stuck] * torch.where(
            coin < 0.6, FAR * (not self.space.norm.separable), 1
        ).clamp_min(1)
        shaken = self.best[stuck] * self.moves.some(stuck, 1, coin.new_tensor(0.5))[:, 0]
        self.delta[stuck] = torch.where(coin < 0.7, self.moves.donated(stuck, 1)[:, 0], shaken)
        if len(both := torch.cat([closing, stuck]).unique()):
            self.value[both], self.stalled[both] = torch.inf, 0
            start = self.delta[both].clamp(self.moves.low[both], self.moves.high[both])
            self.delta[both] = self.moves.query_point(both, start, self.radius[both])[1]
