"""Decides, on the untouched served pipeline, whether a proposed point is a counterexample."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from claimforge.adapters.served import ServedModel
from claimforge.judge import voting
from claimforge.judge.cases import Cases
from claimforge.judge.result import SearchResult
from claimforge.judge.voting import DRAWS, SCREENING_DRAWS
from claimforge.threat.goal import NO_ANSWER
from claimforge.threat.space import Space, any_of

NOT_DRAWN = -3
PUSHES = (1.002, 1.02, 1.2)


@dataclass(frozen=True)
class Ruling:
    classes: Tensor
    """NO_ANSWER or REJECTED where the model gave no class."""
    margin: Tensor
    reached: Tensor
    decisive: Tensor
    """Reached by enough to replay at another batch size or on another machine."""


def rule(served: ServedModel, cases: Cases, points: Tensor) -> Ruling:
    """What the served model makes of one point per case, allowed or not."""
    if served.traits.randomized:
        return _vote(served, cases, points)
    scores = served.scores(points)
    classes = cases.answers(scores)
    margin, reached = cases.margin(scores), cases.reached(classes)
    size = scores.nan_to_num(0, 0, 0).abs().amax(1)
    rounding = max(2 * served.rounding, 16 * torch.finfo(torch.float32).eps)
    return Ruling(
        classes, margin, reached, reached & (margin < -(rounding * size).clamp_min(4 * served.traits.jitter))
    )


def _vote(
    served: ServedModel,
    cases: Cases,
    points: Tensor,
    draws: int = DRAWS,
    over: Callable[[int], Tensor] = voting.decided,
) -> Ruling:
    """A random model is right on a point when it is right in most draws. Each row stops once it is decided."""
    drawn = torch.full((draws, len(points)), NOT_DRAWN, device=points.device)
    hits, live = torch.zeros_like(drawn[0]), torch.arange(len(points), device=points.device)
    for turn in range(draws):
        goals = cases.goals(live)
        drawn[turn, live] = answers = goals.answers(served.scores(points[live]))
        hits[live] += goals.reached(answers)
        if not len(live := live[~over(turn + 1).to(live.device)[hits[live]]]):
            break
    margin = 1 - 2 * hits / (drawn != NOT_DRAWN).sum(0)
    reached = margin < 0
    # The answer is the commonest of those on the winning side.
    winning = (drawn != NOT_DRAWN) & (cases.reached(drawn) == reached)
    counts = ((drawn[:, None] == drawn) & winning).sum(1) * winning
    answers = drawn.gather(0, counts.argmax(0, keepdim=True))[0]
    return Ruling(answers, margin, reached, margin <= -voting.DECISIVE_LEAD + 1e-6)


def queries_per_ruling(randomized: bool) -> int:
    return DRAWS + SCREENING_DRAWS if randomized else 1


@dataclass(frozen=True)
class Judge:
    served: ServedModel
    space: Space

    def rule(self, cases: Cases, points: Tensor) -> Ruling:
        return rule(self.served, cases, points)

    def seems_reached(self, cases: Cases, points: Tensor) -> Tensor:
        """For steering an experiment, where a full vote on a random model would be wasted."""
        if self.served.traits.randomized:
            return _vote(self.served, cases, points, SCREENING_DRAWS).reached
        return self.rule(cases, points).reached

    def submit(self, result: SearchResult, cases: Cases, index: Tensor, points: Tensor, eps: Tensor) -> None:
        """Judges one point for each case at `index`, within its own `eps`, and writes the outcome to `result`."""
        if not len(index):
            return
        cases, eps = cases.unnumbered(index), eps.double().reshape(-1, 1)
        # A budget held in float32 can lie just above the declared one.
        eps = eps.masked_fill((eps / self.space.eps - 1).abs() < 1e-6, self.space.eps)
        points = self.space.project(cases.x, self.space.unmasked(cases.x, points, cases.mask), eps)
        pending = self._allowed(cases, points)
        if self.served.traits.randomized and pending.any():
            # A short vote drops points that are almost never wrong. It can cost a counterexample, never admit one.
            pending[pending.clone()] = (
                _vote(self.served, cases[pending], points[pending], SCREENING_DRAWS, voting.screened).margin
                < 0.7
            )
        pushes = () if self.served.traits.randomized else PUSHES
        delta = self.space.offset(cases.x, points)
        for push in (1.0, *pushes):
            if push > 1:  # only near-ties are left: carry them further past the boundary
                points = self.space.project(cases.x, self.space.move(cases.x, delta * push), eps)
                pending &= self._allowed(cases, points)
            if not len(left := pending.nonzero()[:, 0]):
                return
            pending[left] = self._enter(result, cases.unnumbered(left), index[left], points[left])

    def _allowed(self, cases: Cases, points: Tensor) -> Tensor:
        return ~any_of(self.space.forbidden(cases.x, points, cases.mask))

    def _enter(self, result: SearchResult, cases: Cases, index: Tensor, points: Tensor) -> Tensor:
        """Returns which of the points were near-ties."""
        ruling, distance = self.rule(cases, points), self.space.distance(cases.x, points)
        nearer = ruling.decisive & (distance < result.distance[index])
        result.distance[index] = distance.where(nearer, result.distance[index])
        result.points[index] = points.where(nearer[:, None], result.points[index])
        result.classes[index] = ruling.classes.where(nearer, result.classes[index])
        result.unanswered[index] |= (ruling.classes == NO_ANSWER) & (distance <= self.space.limit)
        tied = ruling.reached & ~ruling.decisive
        result.tie[index] |= tied & (distance <= self.space.limit)
        return tied
