"""Ways to get a direction in which the served model's margin falls."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from claimforge.adapters.served import ServedModel, model_errors
from claimforge.judge.cases import Cases
from claimforge.threat.goal import ANY_RIVAL, Goal
from claimforge.threat.space import Space

Tracer = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Objective:
    """What a search lowers at each point: the goal's margin against one rival class."""

    goal: Goal
    anchor: Tensor
    rival: Tensor
    """ANY_RIVAL for whichever are nearest at each step."""

    @classmethod
    def of(cls, cases: Cases) -> "Objective":
        return cls(cases.goal, cases.anchor, torch.full_like(cases.anchor, ANY_RIVAL))

    def __getitem__(self, index: Tensor | slice) -> "Objective":
        return Objective(self.goal, self.anchor[index], self.rival[index])

    def weights(self, scores: Tensor) -> Tensor:
        return self.goal.weights(scores, self.anchor, self.rival)

    def value(self, scores: Tensor) -> Tensor:
        return self.goal.margin_against(scores, self.anchor, self.rival)


class GradientSource:
    """Backpropagation through `tracer`, which must give the served model's decisions."""

    cost = (1, 0)
    """Gradient steps and queries for one direction."""
    noisy = False
    """Values are estimates, so the lowest one seen means little."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer

    @torch.no_grad()
    def scores(self, points: Tensor) -> Tensor:
        return self.tracer(points)

    def __call__(self, points: Tensor, objective: Objective, eps: Tensor) -> tuple[Tensor, Tensor]:
        """The value at each point, and the direction that lowers it."""
        with torch.enable_grad():
            points = points.detach().requires_grad_()
            scores = self.tracer(points)
            loss = self.loss(scores, objective)
            with model_errors():
                (direction,) = torch.autograd.grad(loss, points)
        return objective.value(scores.detach()), direction

    def loss(self, scores: Tensor, objective: Objective) -> Tensor:
        return (scores * objective.weights(scores.detach())).sum()


class CrossEntropy(GradientSource):
    """What a textbook attack does: cross-entropy on whatever the model returns. For diagnosis."""

    def __init__(self, served: ServedModel) -> None:
        super().__init__(lambda points: served.traced_scores(served.prepare(points)).to(points.device))

    def loss(self, scores: Tensor, objective: Objective) -> Tensor:
        return objective.goal.sign * torch.nn.functional.cross_entropy(
            scores, objective.anchor, reduction="sum"
        )


class EotGradient(GradientSource):
    """The mean over draws of a random model."""

    noisy = True

    def __init__(self, inner: GradientSource, draws: int) -> None:
        self.inner, self.draws = inner, draws
        self.cost = (inner.cost[0] * draws, inner.cost[1] * draws)

    def scores(self, points: Tensor) -> Tensor:
        return torch.stack([self.inner.scores(points) for _ in range(self.draws)]).mean(0)

    def __call__(self, points: Tensor, objective: Objective, eps: Tensor) -> tuple[Tensor, Tensor]:
        values, total = [], torch.zeros_like(points)
        for _ in range(self.draws):
            value, direction = self.inner(points, objective, eps)
            values.append(value)
            total += direction.nan_to_num(0, 0, 0)
        return torch.stack(values).mean(0), total / self.draws


class SmoothedGradient(GradientSource):
    """The mean gradient over a neighbourhood, for a surface too rough for its own slope to mean much."""

    draws = 8

    def __init__(self, inner: GradientSource, space: Space) -> None:
        self.inner, self.space, self.noisy = inner, space, inner.noisy
        self.cost = (inner.cost[0] * self.draws, 1)

    def scores(self, points: Tensor) -> Tensor:
        return self.inner.scores(points)

    def __call__(self, points: Tensor, objective: Objective, eps: Tensor) -> tuple[Tensor, Tensor]:
        spread = eps / 2 * self.space.even_share
        total = torch.zeros_like(points)
        for _ in range(self.draws // 2):
            offset = torch.randn_like(points) * spread
            for near in (self.space.move(points, offset), self.space.move(points, -offset)):
                total += self.inner(near.clamp(self.space.low, self.space.high), objective, eps)[
                    1
                ].nan_to_num(0, 0, 0)
        return objective.value(self.scores(points)), total / self.draws


class FiniteDifferences(GradientSource):
    """Finite differences of the served scores, one probe for each coordinate or run of coordinates."""

    most_probes = 4096

    def __init__(self, served: ServedModel, space: Space) -> None:
        self.served, self.space = served, space
        self.probes = min(space.size, self.most_probes)
        self.group = torch.arange(space.size, device=space.device) * self.probes // space.size
        self.cost = (0, self.probes + 1)

    def scores(self, points: Tensor) -> Tensor:
        return self.served.reader.logits(self.served.scores(points))

    def __call__(self, points: Tensor, objective: Objective, eps: Tensor) -> tuple[Tensor, Tensor]:
        space, scores = self.space, self.scores(points)
        weights = objective.weights(scores)
        # Probes as long as the budget see across flat steps. Each takes a random side that the box allows.
        low, high = space.box_slack(points)
        length = eps / (1 if space.norm.separable else 4)
        upward = torch.where(torch.rand_like(points) < 0.5, high >= length, -low < length)
        move = torch.where(upward, high.clamp_max(length), low.clamp_min(-length))
        change = scores.new_empty(len(points) * self.probes)
        for part in torch.arange(len(change), device=points.device).split(max(1, 2**21 // space.size)):
            row, probe = part // self.probes, part % self.probes
            probed = space.move(points[row], move[row] * (self.group == probe[:, None]))
            change[part] = ((self.scores(probed)[:, : scores.shape[1]] - scores[row]) * weights[row]).sum(1)
        slope = change.reshape(len(points), -1)[:, self.group] / (move * space.slope(torch.ones_like(move)))
        return objective.value(scores), slope.to(points.dtype).nan_to_num(0, 0, 0)


class SurrogateGradient(GradientSource):
    """Directions from another model; values from the served one."""

    cost = (0, 1)

    def __init__(self, tracer: Tracer, served: ServedModel, space: Space) -> None:
        self.guide, self.served, self.space, self.noisy = (
            GradientSource(tracer),
            served,
            space,
            served.traits.randomized,
        )

    def scores(self, points: Tensor) -> Tensor:
        # The guide only orders classes that the served scores cannot tell apart, as with bare labels.
        guess = self.guide.scores(points).softmax(1)
        scores = self.served.reader.logits(self.served.scores(self.space.typed(points)))[:, : guess.shape[1]]
        return scores + 1e-3 * guess.to(scores.dtype) if self.served.reader.form == "labels" else scores

    def __call__(self, points: Tensor, objective: Objective, eps: Tensor) -> tuple[Tensor, Tensor]:
        return objective.value(self.scores(points)), self.guide(points, objective, eps)[1]
