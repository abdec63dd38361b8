"""Gradient descent with the same effort for every row, and the restarts that the ranked search shares."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.result import SearchResult
from claimforge.search.descent import Descent, DescentOptions, Pairs
from claimforge.search.gradient_sources import GradientSource
from claimforge.threat.goal import ANY_RIVAL


def uniform_search(
    judge: Judge,
    gradient: GradientSource,
    cases: Cases,
    eps: Tensor,
    generator: torch.Generator,
    *,
    steps: int,
    classes: int = 0,
    restarts: int = 0,
    step_size: float = 1.0,
    start: Tensor | None = None,
) -> SearchResult:
    """The same effort for every row, whatever its margin.

    One run from the clean point (or from `start`) on any rival, one on each of the nearest `classes`,
    and `restarts` annealed runs of each.
    """
    result, space = SearchResult.empty(cases), judge.space
    scores = clean_scores(judge, gradient, cases)
    everyone = torch.arange(len(cases), device=eps.device)
    order = torch.full_like(everyone, ANY_RIVAL)[:, None]
    if cases.targets is None and scores.shape[1] > 2:
        order = torch.cat([order, cases.goal.rivals(scores, cases.anchor, classes)], 1)
    pairs = Pairs.fresh(cases, everyone.repeat(order.shape[1]), order.T.reshape(-1))
    if start is not None:
        delta = space.norm.project(space.offset(cases.x, start), eps, *space.box_slack(cases.x, cases.mask))
        pairs.delta = delta[pairs.case]
    descent = Descent(judge, gradient, cases, eps, result, generator)
    descent.run(pairs, DescentOptions(steps, clean=start is None, step_size=step_size))
    chosen = (~result.found[pairs.case]).nonzero()[:, 0]
    if restarts and len(chosen):
        improve(descent, pairs, chosen, steps, restarts)
    note_closest(result, pairs.lowest(len(cases)), cases.margin(scores))
    return result


def clean_scores(judge: Judge, gradient: GradientSource, cases: Cases) -> Tensor:
    return torch.cat([gradient.scores(part) for part in cases.x.split(judge.served.batch_size)])


def note_closest(result: SearchResult, lowest: Tensor, clean: Tensor) -> None:
    result.closest = (lowest / clean.clamp_min(1e-30)).float().nan_to_num(1.0).clamp(-1, 1)


def improve(descent: Descent, pairs: Pairs, chosen: Tensor, steps: int, runs: int) -> None:
    """Gives the chosen pairs some annealed runs, and keeps whatever beats their best."""
    space, total, size = descent.space, runs * len(chosen), 4 * descent.judge.served.batch_size
    options = DescentOptions(steps, annealed=True, step_size=0.8, octaves=min(math.log2(runs), 3.5))
    for first in range(0, total, size):
        origin = chosen[torch.arange(first, min(first + size, total), device=chosen.device) % len(chosen)]
        trial = pairs[origin]
        trial.value.fill_(torch.inf)
        afresh = trial[max(len(chosen) - first, 0) :]
        x, eps = descent.cases.x[afresh.case], descent.eps[afresh.case]
        afresh.delta.copy_(space.random_corner(x, eps, descent.generator, descent.cases.mask_at(afresh.case)))
        descent.run(trial, options, all_open=not first)
        tried = origin[: len(chosen)]
        winners = trial[replace(trial, case=origin).leaders(len(pairs))[tried]]
        better = (winners.value < pairs.value[tried]) | descent.gradient.noisy
        pairs.value[tried] = winners.value.where(better, pairs.value[tried])
        pairs.delta[tried] = winners.delta.where(better[:, None], pairs.delta[tried])
