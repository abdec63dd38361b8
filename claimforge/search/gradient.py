"""The gradient search: a little effort on every pair, then more and more on the few that are close."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from claimforge.judge.cases import Cases, rivals
from claimforge.judge.haul import Haul
from claimforge.judge.judge import Judge
from claimforge.search.descent import Descent, Pairs, Run
from claimforge.search.paths import ANY_RIVAL, Path


@dataclass(frozen=True)
class Round:
    steps: int
    runs: int
    """Heated runs for each pair: the first from its best point, the others from random ones."""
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
# A pair stays in while its margin is within this many of the largest gains that the last round made.
HOPE = 2
SMALL_ROUND = 4
# A round goes on down the ranking for as long as it breaks this share of the rows that it tries.
WORTHWHILE = 0.1


def ranked_search(
    judge: Judge, path: Path, rough: Path, cases: Cases, generator: torch.Generator, schedule: Schedule
) -> Haul:
    """`rough` is a quicker form of `path`, good enough for the first look at each pair."""
    haul, eps = Haul.empty(cases), judge.space.budget(cases.x)
    scores = clean_scores(judge, path, cases)
    descent, screen = (Descent(judge, p, cases, eps, haul, generator) for p in (path, rough))

    order = _rival_order(cases, scores, 4 * schedule.classes)
    pairs = Pairs.fresh(cases, torch.arange(len(cases), device=eps.device), order[:, 0])
    descent.run(pairs, Run(schedule.opening, clean=True))
    if order.shape[1] > 1 and len(haul.open):
        more = _within_reach(cases, scores, order, pairs.value, haul, schedule)
        screen.run(more, Run(schedule.screening, clean=True))
        pairs = Pairs(*map(torch.cat, zip(vars(pairs).values(), vars(more).values(), strict=True)))

    hope = math.inf
    for round_ in schedule.rounds:
        gain = _play(descent, pairs, round_, hope)
        hope = max(HOPE * gain, 0 if math.isinf(hope) else hope / 2)
    note_closest(haul, pairs.lowest(len(cases)), cases.margin(scores))
    return haul


def _within_reach(
    cases: Cases, scores: Tensor, order: Tensor, opened: Tensor, haul: Haul, schedule: Schedule
) -> Pairs:
    """The further classes that are worth a look. The next two always are."""
    lead = (scores.gather(1, cases.labels[:, None]) - scores.gather(1, order)).nan_to_num()
    gain = (lead[:, 0] - opened).nan_to_num(0, 0, 0)
    need = lead[:, 1:] / gain.clamp_min(gain[haul.open].median()).clamp_min(1e-30)[:, None]
    need[:, :2] = 0
    wanted = (need <= schedule.reach) & ~haul.found[:, None]
    chosen = _lowest(need.ravel(), wanted.ravel(), schedule.classes * len(haul.open))
    return Pairs.fresh(cases, chosen // need.shape[1], order[:, 1:].ravel()[chosen])


def _play(descent: Descent, pairs: Pairs, round_: Round, hope: float) -> float:
    """One round on the closest pairs. Returns the largest gain that it made."""
    haul = descent.haul
    waiting = ~haul.found[pairs.case]
    standing = max(len(haul.open), len(haul.found) / 4)
    hopeful = int((waiting & (pairs.value < hope)).sum())
    # A small sample still gets its few closest pairs, as long as there is hope for them.
    count = min(max(hopeful, round_.least * standing), max(round_.most * standing, SMALL_ROUND))
    gain = 0.0
    while len(chosen := _lowest(pairs.value, waiting, math.ceil(count))):
        before = pairs.value[chosen]
        _improve(descent, pairs, chosen, round_.steps, round_.runs)
        gain = max(gain, float((before - pairs.value[chosen]).nan_to_num(0, 0, 0).max()))
        waiting[chosen] = False
        waiting &= ~haul.found[pairs.case]
        if haul.found[pairs.case[chosen].unique()].float().mean() < WORTHWHILE:
            break
    return gain


def even_search(
    judge: Judge,
    path: Path,
    cases: Cases,
    eps: Tensor,
    generator: torch.Generator,
    *,
    steps: int,
    classes: int = 0,
    restarts: int = 0,
    pace: float = 1.0,
    start: Tensor | None = None,
) -> Haul:
    """The same effort for every row, whatever its margin.

    One run from the clean point (or from `start`) on any rival, one on each of the nearest `classes`,
    and `restarts` heated runs of each.
    """
    haul, space = Haul.empty(cases), judge.space
    scores = clean_scores(judge, path, cases)
    everyone = torch.arange(len(cases), device=eps.device)
    order = torch.full_like(everyone, ANY_RIVAL)[:, None]
    if cases.targets is None and scores.shape[1] > 2:
        order = torch.cat([order, _rival_order(cases, scores, classes)], 1)
    pairs = Pairs.fresh(cases, everyone.repeat(order.shape[1]), order.T.reshape(-1))
    if start is not None:
        delta = space.norm.project(space.offset(cases.x, start), eps, *space.room(cases.x))
        pairs.delta = delta[pairs.case]
    descent = Descent(judge, path, cases, eps, haul, generator)
    descent.run(pairs, Run(steps, clean=start is None, pace=pace))
    chosen = (~haul.found[pairs.case]).nonzero()[:, 0]
    if restarts and len(chosen):
        _improve(descent, pairs, chosen, steps, restarts)
    note_closest(haul, pairs.lowest(len(cases)), cases.margin(scores))
    return haul


def clean_scores(judge: Judge, path: Path, cases: Cases) -> Tensor:
    return torch.cat([path.scores(part) for part in cases.x.split(judge.served.batch_size)])


def note_closest(haul: Haul, lowest: Tensor, clean: Tensor) -> None:
    haul.closest = (lowest / clean.clamp_min(1e-30)).float().nan_to_num(1.0).clamp(-1, 1)


def _rival_order(cases: Cases, scores: Tensor, count: int) -> Tensor:
    if cases.targets is not None:
        return torch.full_like(cases.targets, ANY_RIVAL)[:, None]
    known = scores.nan_to_num()  # a class with a score of -inf must still rank above the label itself
    return rivals(known, cases.labels).topk(min(count, scores.shape[1] - 1), dim=1).indices


def _lowest(values: Tensor, among: Tensor, count: int) -> Tensor:
    index = among.nonzero()[:, 0]
    return index[values[index].argsort(stable=True)[:count]]


def _improve(descent: Descent, pairs: Pairs, chosen: Tensor, steps: int, runs: int) -> None:
    """Gives the chosen pairs some heated runs, and keeps whatever beats their best."""
    space, device = descent.space, chosen.device
    for part in torch.arange(runs * len(chosen), device=device).split(4 * descent.judge.served.batch_size):
        origin = chosen[part % len(chosen)]
        trial, afresh = pairs[origin], part >= len(chosen)
        trial.value.fill_(torch.inf)
        x, eps = descent.cases.x[trial.case[afresh]], descent.eps[trial.case[afresh]]
        trial.delta[afresh] = space.norm.extreme(space.norm.noise(x, descent.generator), eps, *space.room(x))
        descent.run(trial, Run(steps, heated=True, pace=0.8, octaves=min(math.log2(runs), 3.5)))
        by_pair = Pairs(origin, trial.rival, trial.value, trial.delta)
        winners = by_pair[by_pair.leaders(len(pairs))]
        winners = winners[(winners.value < pairs.value[winners.case]) | descent.path.noisy]
        pairs.value[winners.case], pairs.delta[winners.case] = winners.value, winners.delta
