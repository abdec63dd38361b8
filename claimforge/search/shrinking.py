"""A search by labels under L0 and patch bounds: it makes a far counterexample smaller for as long as it stays one."""

from typing import cast

import torch
from torch import Tensor

from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.result import SearchResult
from claimforge.threat.norms.sparse import Sparse

CHAINS = 32  # the most tries of each row in one call to the model


def shrinking_search(
    judge: Judge, donors: Cases, cases: Cases, eps: Tensor, generator: torch.Generator, queries: int
) -> SearchResult:
    """It starts from `donors`, which are clean rows labelled with the model's answers."""
    space, norm, result = judge.space, cast(Sparse, judge.space.norm), SearchResult.empty(cases)
    low, high = space.box_slack(cases.x, cases.mask)
    apart = space.apart(cases.x, donors.x).masked_fill(~cases.reached(donors.labels[:, None]).T, torch.inf)
    delta, size = torch.zeros_like(cases.x), torch.full_like(eps, torch.inf)
    width = min(CHAINS, 1 + queries // 100)

    def random(like: Tensor) -> Tensor:
        return torch.empty_like(like).uniform_(generator=generator)

    def variants(rows: Tensor) -> Tensor:
        """Half are parts of the current perturbation, and half are neighbours of such parts."""
        now, held = delta[rows], norm.measure(delta[rows])[:, None]
        budget = (
            (held * (1 - 0.3 * random(held) ** 3) - (random(held) < 0.6).to(held)).floor().maximum(eps[rows])
        )
        part = now * (norm.shrink(now * (0.2 + random(now)), budget) != 0)
        corner = torch.where(now + 0.3 * (random(now) - 0.5) * (high - low)[rows] > 0, high[rows], low[rows])
        near = norm.neighbour(part, corner, corner.sign() * random(now), 0.1, budget, generator)
        return torch.where(random(held) < 0.5, part, near)

    for _ in range(queries // width):
        if not len(live := result.open):
            break
        rows = live.repeat(width)
        x, goals = cases.x[rows], cases.goals(rows)
        start = space.offset(x, donors.x[(apart[rows] * (1 + random(apart[rows]))).argmin(1)]).clamp(
            low[rows], high[rows]
        )
        trial = torch.where(size[rows].isinf(), start, variants(rows))
        points = space.query_point(x, trial, norm.measure(trial)[:, None])
        trial, reached = space.offset(x, points), goals.reached(goals.answers(judge.served.scores(points)))
        length, which = norm.measure(trial).masked_fill(~reached, torch.inf).reshape(width, -1).min(0)
        best = which * len(live) + torch.arange(len(live), device=live.device)
        kept = length.isfinite() & (length <= size[live, 0])
        delta[live[kept]], size[live[kept], 0] = trial[best[kept]], length[kept]
        result.queries[live] += width
        close = length <= eps[live, 0]
        judge.submit(result, cases, live[close], points[best[close]], eps[live[close]])
    result.closest = (1 - eps / size)[:, 0].clamp(0, 1).float()
    return result
