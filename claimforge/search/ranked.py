"""The main gradient search: a little effort on every pair, then more and more on those that could still break.

The margin ranks the pairs. How far it can be trusted is measured on this model, for each round: the most that any
pair has gained since it entered that round. Every pair whose margin is within reach of such a gain goes in too.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from claimforge.devices import to_device, to_host
from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.result import SearchResult
from claimforge.search.descent import Descent, DescentOptions, Pairs
from claimforge.search.gradient import clean_scores, improve, note_closest
from claimforge.search.gradient_sources import GradientSource


@dataclass(frozen=True)
class Round:
    steps: int
    runs: int
    """Annealed runs for each pair: the first from its best point, the others from random ones. 0 is plain descent."""
    pilot: float
    """How many of the closest pairs measure what the round gains, per row still standing."""
    most: float
    """How many may take part, likewise."""
    expected: float = 0.0
    """Large gains are rare, and a pilot can miss them all. So it is taken to gain this share of what the last did."""


@dataclass(frozen=True)
class Schedule:
    opening: int
    """Steps on each row's nearest class."""
    classes: int
    """The most further classes to consider, per row on average."""
    caution: float
    """A pair enters a round when its margin is below this multiple of that round's largest gain."""
    rounds: tuple[Round, ...]
    """The first SCREENING of them bring a further class as far as the opening brings the nearest."""
    fewest: int = 0
    """Pairs in any pilot. Some counterexamples show in no gain until one of many restarts finds them."""


SCREENING = 2
SCHEDULES = {
    "quick": Schedule(
        5, 4, 1.0, (Round(1, 0, 4, 4), Round(4, 0, 1, 1), Round(12, 1, 0.4, 0.6), Round(25, 1, 0.1, 0.2))
    ),
    "standard": Schedule(
        5,
        14,
        2.0,
        (
            Round(1, 0, 8, 14),
            Round(4, 0, 0.8, 8),
            Round(12, 1, 0.4, 6, 0.4),
            Round(20, 1, 0.15, 3, 0.4),
            Round(25, 4, 0.05, 0.4, 0.5),
            Round(35, 8, 0, 0.15, 1),
            Round(60, 16, 0, 0.05, 0.6),
        ),
    ),
    "thorough": Schedule(
        20,
        30,
        3.0,
        (
            Round(2, 0, 30, 30),
            Round(8, 0, 9, 30),
            Round(30, 1, 2, 4),
            Round(50, 4, 0.7, 2, 1),
            Round(80, 16, 0.3, 1.2, 1),
            Round(100, 48, 0.05, 0.8, 1),
            Round(100, 160, 0.01, 0.4, 1),
        ),
        fewest=10,
    ),
}
ALWAYS_CONSIDERED = 2  # further classes of each row
# A few rows say little about a model, so a pilot is never smaller than for this many.
FEWEST_ROWS = 64
SMALL_ROUND = 4
# The rounds were shortened for a CPU. On an accelerator each ends in several waits, so there they are longer.
LONGER_BETWEEN_WAITS = 4 / 3
# The closest pairs cannot show that far ones gain more, so screening also tries this many from all down the ranking.
SPOT_CHECKS = 32
# A round goes on down the ranking, past any limit, for as long as it breaks this share of the rows that it tries.
WORTHWHILE = 0.1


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
    margins = torch.stack([cases.goal.margin_against(scores, cases.anchor, rival) for rival in order.T], 1)
    opened = Pairs.fresh(cases, torch.arange(len(cases), device=eps.device), order[:, 0])
    descent.run(opened, DescentOptions(schedule.opening, clean=True))
    further = _further_classes(cases, order[:, 1:], margins[:, 1:], result, schedule.classes)
    ranking = _Ranking(descent, screen, schedule, opened, further)
    # What a later round gains shows that an earlier one ranked worse than it seemed, so they are gone over again.
    while sum(ranking.advance(number) for number in range(len(schedule.rounds))):
        pass
    note_closest(result, ranking.pairs.lowest(len(cases)), cases.margin(scores))
    return result


def _further_classes(cases: Cases, order: Tensor, margins: Tensor, result: SearchResult, each: int) -> Pairs:
    """The nearest of the standing rows' pairs, each valued at its clean margin."""
    rank, found = to_host(margins, result.found)
    rank[:, :ALWAYS_CONSIDERED] = -math.inf
    chosen = _lowest(rank.ravel(), ~found.repeat_interleave(rank.shape[1]), each * int((~found).sum()))
    chosen = to_device(chosen, order.device)
    pairs = Pairs.fresh(cases, chosen // max(rank.shape[1], 1), order.ravel()[chosen])
    pairs.value.copy_(margins.ravel()[chosen])
    return pairs


class _Ranking:
    """Which round each pair waits for, and what its margin was when it entered the earlier ones.

    All but `pairs` is on the host: ranking on an accelerator would wait for it at every turn.
    """

    def __init__(
        self, descent: Descent, screen: Descent, schedule: Schedule, opened: Pairs, further: Pairs
    ) -> None:
        self.descent, self.screen, self.schedule = descent, screen, schedule
        self.pairs = Pairs(*map(torch.cat, zip(vars(opened).values(), vars(further).values(), strict=True)))
        self.case, self.value, self.found = to_host(self.pairs.case, self.pairs.value, descent.result.found)
        self.next_round = torch.zeros_like(self.case)
        self.next_round[: len(opened)] = SCREENING
        self.entered = self.value.new_full((len(schedule.rounds), len(self.pairs)), torch.nan)
        self.taken = [0] * len(schedule.rounds)

    def reach(self, number: int) -> float:
        """The margin below which a pair that waits for this round could still break."""
        gains = (self.entered[number] - self.value.clamp_min(0)).nan_to_num(0, 0, 0)
        return self.schedule.caution * float(gains.max())

    def advance(self, number: int) -> int:
        """Runs one round on its pilot, then on every pair within reach. Returns how many pairs it took."""
        round_, before, paying = self.schedule.rounds[number], self.taken[number], False
        standing = max(int((~self.found).sum()), len(self.found) / 4)
        pilot = max(math.ceil(round_.pilot * max(standing, FEWEST_ROWS)), self.schedule.fewest)
        most = max(math.ceil(round_.most * standing), pilot, SMALL_ROUND)
        while True:
            waiting = (self.next_round == number) & ~self.found[self.case]
            reach = max(self.reach(number), round_.expected * self.reach(number - 1))
            count = int((waiting & (self.value < reach)).sum())
            if not paying:
                count = min(count, most - self.taken[number])
            if paying or not self.taken[number]:
                count = max(min(count, most), pilot)
            fewest = self.descent.fewest_pairs // max(round_.runs, 1)
            if count <= 0 or not len(chosen := _lowest(self.value, waiting, max(count, fewest))):
                return self.taken[number] - before
            if number < SCREENING and not self.taken[number]:
                rest = _lowest(self.value, waiting, len(waiting))[len(chosen) :]
                chosen = torch.cat([chosen, rest.flip(0)[:: len(rest) // SPOT_CHECKS + 1]])
            self.entered[number, chosen], self.next_round[chosen] = self.value[chosen], number + 1
            self.taken[number] += len(chosen)
            self._run(number, to_device(chosen, self.pairs.case.device))
            self.value, self.found = to_host(self.pairs.value, self.descent.result.found)
            paying = bool(self.found[self.case[chosen].unique()].float().mean() >= WORTHWHILE)

    def _run(self, number: int, chosen: Tensor) -> None:
        round_, pairs = self.schedule.rounds[number], self.pairs
        if round_.runs:
            steps = round(round_.steps * (1 if self.descent.fewest_pairs == 1 else LONGER_BETWEEN_WAITS))
            improve(self.descent, pairs, chosen, steps, round_.runs)
            return
        part = pairs[chosen]
        if number:
            self.descent.run(part, DescentOptions(round_.steps, step_size=0.6))
        else:
            self.screen.run(part, DescentOptions(round_.steps, clean=True))
        pairs.value[chosen], pairs.delta[chosen] = part.value, part.delta


def _lowest(values: Tensor, among: Tensor, count: int) -> Tensor:
    index = among.nonzero()[:, 0]
    return index[values[index].argsort(stable=True)[:count]]
