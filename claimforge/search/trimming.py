"""A search by labels for tables and trees: from a far counterexample, it keeps giving back what is not needed."""

import torch
from torch import Tensor

from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.result import SearchResult
from claimforge.search.moves import Chains, Moves, lowest, spread

WIDTH = 24
CHAIN = 1200  # queries
PATIENCE = 7


def trimming_search(
    judge: Judge, donors: Cases, cases: Cases, eps: Tensor, generator: torch.Generator, queries: int
) -> SearchResult:
    chains = Chains(cases, queries // CHAIN)
    cases, eps, queries = chains.cases, chains.each(eps), queries // chains.count
    result, space = SearchResult.empty(cases), judge.space
    moves = Moves(space, donors, cases, eps, generator)
    delta, length = torch.zeros_like(moves.x), torch.full_like(moves.eps[:, 0], torch.inf)
    best, nearest, stalled = delta.clone(), length.clone(), torch.zeros_like(result.queries)
    width = min(WIDTH, max(2, queries // 8))
    for spent in range(0, queries - width + 1, width):
        if not len(live := chains.waiting(result).nonzero()[:, 0]):
            break
        lost = length[live].isinf()
        tries, radius = _variants(moves, live, delta[live], length[live], width)
        tries[lost], radius[lost] = _starts(moves, live[lost], width)
        rows, flat = spread(live, tries)
        points, flat = moves.query_point(
            rows, space.unmasked(0 * flat, flat, cases.mask_at(rows)), radius.reshape(-1, 1)
        )
        first, kind = moves.distinct(rows, flat)
        goals = cases.goals(rows)
        reached = goals.reached(goals.answers(judge.served.scores(points[first])[kind]))
        result.queries += torch.bincount(rows[first], minlength=len(cases))
        lengths = space.lengths(flat).masked_fill(~reached, torch.inf)
        shortest, found = lowest(lengths.reshape(len(live), -1), flat.reshape(tries.shape))
        stalled[live] = (stalled[live] + 1) * (shortest > 0.98 * length[live])
        kept = shortest <= length[live] * (1 + 1e-6)
        delta[live[kept]], length[live[kept]] = found[kept], shortest[kept]
        close = live[shortest <= moves.eps[live, 0] * (1 + 1e-6)]
        judge.submit(
            result, cases, close, space.move(moves.x[close], delta[close]).to(cases.x.dtype), eps[close]
        )
        best, nearest = torch.where((length < nearest)[:, None], delta, best), torch.minimum(length, nearest)
        # A start that stays far from eps is given up sooner than one that is nearly there.
        patience = PATIENCE * (1 + 2 * (length < 1.3 * moves.eps[:, 0]))
        again = stalled >= patience
        length[again], stalled[again] = torch.inf, 0
        if spent < 0.75 * queries <= spent + width:  # the last quarter goes to the best start
            delta, length, stalled = best.clone(), nearest.clone(), stalled * 0 - queries
    result.closest = (1 - moves.eps[:, 0] / nearest).clamp(0, 1).float()
    return chains.joined(result)


def _starts(moves: Moves, index: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Donors, whole or in part, and random corners of the budget."""
    donated = moves.donated(index, width)
    taken = moves.some(index, width, 0.2 + 1.3 * moves.random(len(index), width, 1))
    tries = donated * taken
    tries[:, 2::4] = (moves.drawn(index, width) * moves.some(index, width, 2 * moves.shares(index, width)))[
        :, 2::4
    ]
    tries[:, 3::8] = (donated * (1 + 4 * moves.random(*donated.shape)))[
        :, 3::8
    ]  # past a donor, for frozen fields
    length = moves.space.lengths(tries).clamp_min(moves.eps[index])
    share = (1.5 * moves.random(len(index), width)).clamp_max(1)
    return tries, moves.eps[index] ** (1 - share) * length**share


def _variants(
    moves: Moves, index: Tensor, delta: Tensor, length: Tensor, width: int
) -> tuple[Tensor, Tensor]:
    """Some fields given back, some rescaled, some taken from elsewhere; each try within a smaller radius."""
    rows, random, now = len(index), moves.random, delta[:, None]
    moved = (moves.by_field(delta.abs()) > 0).sum(1).clamp_min(1)[:, None, None]
    way = torch.arange(width, device=delta.device)[:, None] % 4
    back = moves.some(index, width, (0.5 * moved).clamp_min(1) ** random(rows, width, 1) / moved.clamp_min(2))
    part = (2 * random(rows, width, 1) - 1).clamp_min(0) + 0.2 * (way == 1)
    tries = torch.where(back & (way < 3), now * part, now)
    # What some fields gave back, the others may need.
    tries = tries * torch.where((way == 1) & ~back, 1 + random(rows, width, 1), 1)
    other = torch.where(
        random(rows, width, 1) < 0.5, moves.donated(index, width), moves.drawn(index, width, 2)
    )
    if moves.space.norm.separable:
        other = other * 4
    else:
        other = now + (other - now) * torch.exp2(-3 * random(rows, width, 1) ** 2) ** ~moves.unordered
    taken = moves.some(index, width, 1.5 * moves.shares(index, width, 0.4)) & (way > 1)
    eps, length = moves.eps[index], length.nan_to_num(posinf=1)[:, None]
    share = torch.exp2(-7 * random(rows, width)) * torch.where(way.T == 0, 0.1, 1)
    radius = (length * (eps / length) ** share).minimum(length * 0.995).clamp_min(eps)
    return torch.where(taken, other, tries), radius
