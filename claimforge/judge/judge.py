"""Decides, on the untouched served pipeline, whether a proposed point is a counterexample."""

from dataclasses import dataclass

import torch
from torch import Tensor

from claimforge.judge.cases import Cases
from claimforge.judge.haul import Haul
from claimforge.subjects.served import Served
from claimforge.threat.space import Space, any_of

DRAWS = 101
# A narrower majority than 60 to 41 would too often go the other way when drawn again.
DECISIVE_LEAD = 19 / DRAWS
PUSHES = (1.002, 1.02, 1.2)


@dataclass(frozen=True)
class Ruling:
    classes: Tensor
    """-1 where the model gave no usable answer."""
    margin: Tensor
    reached: Tensor
    decisive: Tensor
    """Reached by enough to replay at another batch size or on another machine."""


def rule(served: Served, cases: Cases, points: Tensor, jitter: float = 0.0) -> Ruling:
    """What the served model makes of one point per case, allowed or not."""
    if served.randomized:
        return _vote(served, cases, points, DRAWS)
    scores = served.scores(points)
    classes = predictions(scores)
    margin, reached = cases.margin(scores), cases.reached(classes)
    size = scores.nan_to_num(0, 0, 0).abs().amax(1)
    rounding = max(2 * served.rounding, 16 * torch.finfo(torch.float32).eps)
    return Ruling(classes, margin, reached, reached & (margin < -(rounding * size).clamp_min(4 * jitter)))


def _vote(served: Served, cases: Cases, points: Tensor, draws: int) -> Ruling:
    """A random model is right on a point when it is right in most draws."""
    drawn = torch.stack([predictions(served.scores(points)) for _ in range(draws)])
    hits = cases.reached(drawn)
    margin = 1 - 2 * hits.float().mean(0)
    reached = margin < 0
    votes = torch.zeros(len(points), served.classes, device=points.device)
    votes.scatter_add_(1, drawn.T.clamp_min(0), (hits == reached).T.float())
    return Ruling(votes.argmax(1), margin, reached, margin <= -DECISIVE_LEAD + 1e-6)


class Judge:
    def __init__(self, served: Served, space: Space) -> None:
        self.served, self.space = served, space
        self.jitter = 0.0
        """How far scores were seen to move with the batch around them."""

    def rule(self, cases: Cases, points: Tensor) -> Ruling:
        return rule(self.served, cases, points, self.jitter)

    def submit(self, haul: Haul, cases: Cases, index: Tensor, points: Tensor, eps: Tensor) -> None:
        """Judges one point for each case at `index`, within its own `eps`, and writes the outcome to `haul`."""
        if not len(index):
            return
        cases, eps = cases[index], eps.double().reshape(-1, 1)
        # A budget held in float32 can lie just above the declared one.
        eps = eps.masked_fill((eps / self.space.eps - 1).abs() < 1e-6, self.space.eps)
        points = self.space.settle(cases.x, points, eps)
        pending = self._allowed(cases, points)
        if self.served.randomized and pending.any():
            # A short vote turns away the hopeless. It can cost a counterexample, never admit one.
            pending[pending.clone()] = _vote(self.served, cases[pending], points[pending], 7).margin < 0.7
        pushes = () if self.served.randomized else PUSHES
        delta = self.space.offset(cases.x, points)
        for push in (1.0, *pushes):
            if push > 1:  # only near-ties are left: carry them further past the boundary
                points = self.space.settle(cases.x, self.space.move(cases.x, delta * push), eps)
                pending &= self._allowed(cases, points)
            if not pending.any():
                return
            pending[pending.clone()] = self._enter(haul, cases[pending], index[pending], points[pending])

    def _allowed(self, cases: Cases, points: Tensor) -> Tensor:
        return ~any_of(self.space.forbidden(cases.x, points))

    def _enter(self, haul: Haul, cases: Cases, index: Tensor, points: Tensor) -> Tensor:
        """Returns which of the points were near-ties."""
        ruling, distance = self.rule(cases, points), self.space.distance(cases.x, points)
        nearer = ruling.decisive & (distance < haul.distance[index])
        haul.distance[index[nearer]] = distance[nearer]
        haul.points[index[nearer]] = points[nearer]
        haul.classes[index[nearer]] = ruling.classes[nearer]
        tied = ruling.reached & ~ruling.decisive
        haul.tie[index] |= tied & (distance <= self.space.limit)
        return tied


def predictions(scores: Tensor) -> Tensor:
    return torch.where(scores.isnan().any(1), -1, scores.argmax(1))
