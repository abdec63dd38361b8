"""The gradient search: a little effort on every pair, then more and more on the few that are close."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from claimforge.devices import to_device, to_host
from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.result import SearchResult
from claimforge.search.descent import Descent, DescentOptions, Pairs
from claimforge.search.gradient_sources import GradientSource
from claimforge.threat.goal import ANY_RIVAL


@dataclass(frozen=True)
class Round:
    steps: int
    runs: int
    """Annealed runs for each pair: the first from its best point, the others from random ones."""
    least: float
    most: float
    """How many pairs take part, per row still standing."""


@dataclass(frozen=True)
class Schedule:
    opening: int
    """Steps on each row's nearest class."""
    screening: int
    """Steps on each further class."""
    reach: float
    """A class is screened when the label's lead over it is within this many of the opening's gains."""
    classes: int
    """The most classes to screen, per row on average."""
    rounds: tuple[Round, ...]


SCHEDULES = {
    "quick": Schedule(5, 2, 1.5, 3, (Round(12, 1, 0.2, 0.6), Round(25, 1, 0.02, 0.2))),
    "standard": Schedule(
        8,
        2,
        3,
        9,
        (
            Round(12, 1, 0.5, 1.2),
            Round(25, 1, 0.2, 0.9),
            Round(35, 3, 0.04, 0.3),
            Round(50, 6, 0.01, 0.1),
            Round(60, 16, 0.002, 0.03),
        ),
    ),
    "thorough": Schedule(
        20,
        10,
        math.inf,
        30,
        (
            Round(30, 1, 2, 4),
            Round(50, 4, 0.7, 2),
            Round(80, 16, 0.2, 1.2),
            Round(100, 48, 0.05, 0.8),
            Round(100, 160, 0.01, 0.4),
        ),
    ),
}
# A pair enters the next round if its margin is below this multiple of the last round's largest gain.
CUTOFF_IN_GAINS = 2
SMALL_ROUND = 4
# A round goes on down the ranking for as long as it breaks this share of the rows that it tries.
WORTHWHILE = 0.1


class Standings(NamedTuple):
    """The pairs and the rows, copied to the host: ranking them on an accelerator would wait for it at every turn."""

    case: Tensor
    value: Tensor
    found: Tensor
    """For each row."""

    @classmethod
    def of(cls, pairs: Pairs, result: SearchResult) -> "Standings":
        return cls(*to_host(pairs.case, pairs.value, result.found))

    @property
    def open_rows(self) -> int:
        return int((~self.found).sum())


def ranked_search(
    judge: Judge,
    gradient: GradientSource,
    bf16_gradient: GradientSource,
    cases: Cases,
    generator: torch.Generator,
    schedule: Schedule,
) -> SearchResult:
    """`bf16_gradient` is a quicker form of `gradient`, good enough for the first look at each pair."""
    result, eps = SearchResult.empty(cases), judge.space.budget(cases.x)
    scores = clean_scores(judge, gradient, cases)
    descent, screen = (Descent(judge, p, cases, eps, result, generator) for p in (gradient, bf16_gradient))

    order = cases.goal.rivals(scores, cases.anchor, 4 * schedule.classes)
    pairs = Pairs.fresh(cases, torch.arange(len(cases), device=eps.device), order[:, 0])
    descent.run(pairs, DescentOptions(schedule.opening, clean=True))
    now = Standings.of(pairs, result)
    if order.shape[1] > 1 and now.open_rows:
        more = _within_reach(cases, scores, order, now, schedule)
        screen.run(more, DescentOptions(schedule.screening, clean=True))
        pairs = Pairs(*map(torch.cat, zip(vars(pairs).values(), vars(more).values(), strict=True)))
        now = Standings.of(pairs, result)

    margin_cutoff = math.inf
    for round_ in schedule.rounds:
        gain, now = _run_round(descent, pairs, now, round_, margin_cutoff)
        margin_cutoff = max(CUTOFF_IN_GAINS * gain, 0 if math.isinf(margin_cutoff) else margin_cutoff / 2)
    note_closest(result, pairs.lowest(len(cases)), cases.margin(scores))
    return result


def _within_reach(cases: Cases, scores: Tensor, order: Tensor, now: Standings, schedule: Schedule) -> Pairs:
    """The further classes that are worth a look. The next two always are."""
    lead = (scores.gather(1, cases.labels[:, None]) - scores.gather(1, order)).nan_to_num().cpu()
    gain = (lead[:, 0] - now.value).nan_to_num(0, 0, 0)
    need = lead[:, 1:] / gain.clamp_min(gain[~now.found].median()).clamp_min(1e-30)[:, None]
    need[:, :2] = 0
    wanted = (need <= schedule.reach) & ~now.found[:, None]
    chosen = to_device(_lowest(need.ravel(), wanted.ravel(), schedule.classes * now.open_rows), order.device)
    return Pairs.fresh(cases, chosen // need.shape[1], order[:, 1:].ravel()[chosen])


def _run_round(
    descent: Descent, pairs: Pairs, now: Standings, round_: Round, margin_cutoff: float
) -> tuple[float, Standings]:
    """One round on the closest pairs. Returns the largest gain that it made, and the standings after it."""
    waiting = ~now.found[now.case]
    standing = max(now.open_rows, len(now.found) / 4)
    promising = int((waiting & (now.value < margin_cutoff)).sum())
    # A small sample still gets its few closest pairs, if they are below the cutoff.
    count = min(max(promising, round_.least * standing), max(round_.most * standing, SMALL_ROUND))
    count, gain = max(count, descent.fewest_pairs // round_.runs * bool(count)), 0.0
    while len(chosen := _lowest(now.value, waiting, math.ceil(count))):
        before = now.value[chosen]
        _improve(descent, pairs, to_device(chosen, pairs.case.device), round_.steps, round_.runs)
        now = Standings.of(pairs, descent.result)
        gain = max(gain, float((before - now.value[chosen]).nan_to_num(0, 0, 0).max()))
        waiting[chosen] = False
        waiting &= ~now.found[now.case]
        if now.found[now.case[chosen].unique()].float().mean() < WORTHWHILE:
            break
    return gain, now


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
        _improve(descent, pairs, chosen, steps, restarts)
    note_closest(result, pairs.lowest(len(cases)), cases.margin(scores))
    return result


def clean_scores(judge: Judge, gradient: GradientSource, cases: Cases) -> Tensor:
    return torch.cat([gradient.scores(part) for part in cases.x.split(judge.served.batch_size)])


def note_closest(result: SearchResult, lowest: Tensor, clean: Tensor) -> None:
    result.closest = (lowest / clean.clamp_min(1e-30)).float().nan_to_num(1.0).clamp(-1, 1)


def _lowest(values: Tensor, among: Tensor, count: int) -> Tensor:
    index = among.nonzero()[:, 0]
    return index[values[index].argsort(stable=True)[:count]]


def _improve(descent: Descent, pairs: Pairs, chosen: Tensor, steps: int, runs: int) -> None:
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
