"""Ways to get a direction in which the served model's margin falls."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from claimforge.judge.cases import margin, rivals
from claimforge.subjects.served import Served
from claimforge.threat.space import Space

ANY_RIVAL = -1
Tracer = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Aim:
    """For each point, the class that the goal is about and the class to trade it against."""

    anchor: Tensor
    rival: Tensor
    """ANY_RIVAL for whichever are nearest at each step."""
    sign: int

    def __getitem__(self, index: Tensor | slice) -> "Aim":
        return Aim(self.anchor[index], self.rival[index], self.sign)

    def weights(self, scores: Tensor) -> Tensor:
        """The mix of scores to raise."""
        # Near rivals share the pull, less so as the margin closes: a hard maximum zigzags between them.
        width = 0.3 * margin(scores, self.anchor, 1).abs()[:, None] + 1e-20
        others = rivals(scores, self.anchor)
        nearest = ((others - others.amax(1, keepdim=True)) / width).softmax(1)
        chosen = torch.zeros_like(scores).scatter_(1, self.rival.clamp_min(0)[:, None], 1.0)
        mix = torch.where(self.rival[:, None] == ANY_RIVAL, nearest, chosen)
        return self.sign * mix.scatter_(1, self.anchor[:, None], -1.0)

    def value(self, scores: Tensor) -> Tensor:
        """The lead over the rival, or the true margin once that is below zero."""
        true = margin(scores, self.anchor, self.sign)
        pair = scores.gather(1, torch.stack([self.anchor, self.rival.clamp_min(0)], 1))
        lead = (pair[:, 0] - pair[:, 1]).nan_to_num(nan=torch.inf)
        return torch.where((self.rival == ANY_RIVAL) | (true < 0), true, lead)


class Path:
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

    def __call__(self, points: Tensor, aim: Aim, eps: Tensor) -> tuple[Tensor, Tensor]:
        """The value at each point, and the direction that lowers it."""
        with torch.enable_grad():
            points = points.detach().requires_grad_()
            scores = self.tracer(points)
            (direction,) = torch.autograd.grad(self.objective(scores, aim), points)
        return aim.value(scores.detach()), direction

    def objective(self, scores: Tensor, aim: Aim) -> Tensor:
        return (scores * aim.weights(scores.detach())).sum()


class CrossEntropy(Path):
    """What a textbook attack does: cross-entropy on whatever the model returns. For diagnosis."""

    def __init__(self, served: Served) -> None:
        super().__init__(
            lambda points: served.read(served.pipeline.trace(served.prepare(points))).to(points.device)
        )

    def objective(self, scores: Tensor, aim: Aim) -> Tensor:
        return aim.sign * torch.nn.functional.cross_entropy(scores, aim.anchor, reduction="sum")


class Averaged(Path):
    """The mean over draws of a random model."""

    noisy = True

    def __init__(self, inner: Path, draws: int) -> None:
        self.inner, self.draws = inner, draws
        self.cost = (inner.cost[0] * draws, inner.cost[1] * draws)

    def scores(self, points: Tensor) -> Tensor:
        return torch.stack([self.inner.scores(points) for _ in range(self.draws)]).mean(0)

    def __call__(self, points: Tensor, aim: Aim, eps: Tensor) -> tuple[Tensor, Tensor]:
        values, total = [], torch.zeros_like(points)
        for _ in range(self.draws):
            value, direction = self.inner(points, aim, eps)
            values.append(value)
            total += direction.nan_to_num(0, 0, 0)
        return torch.stack(values).mean(0), total / self.draws


class Smoothed(Path):
    """The mean gradient over a neighbourhood, for a surface too rough for its own slope to mean much."""

    draws = 8

    def __init__(self, inner: Path, space: Space) -> None:
        self.inner, self.space, self.noisy = inner, space, inner.noisy
        self.cost = (inner.cost[0] * self.draws, 1)

    def scores(self, points: Tensor) -> Tensor:
        return self.inner.scores(points)

    def __call__(self, points: Tensor, aim: Aim, eps: Tensor) -> tuple[Tensor, Tensor]:
        # Per coordinate, half of an even share of the budget, taken as in L2 when the norm is L1.
        spread = eps / 2 / self.space.size ** (1 / max(self.space.norm.order, 2))
        total = torch.zeros_like(points)
        for _ in range(self.draws // 2):
            offset = torch.randn_like(points) * spread
            for near in (self.space.move(points, offset), self.space.move(points, -offset)):
                total += self.inner(near.clamp(self.space.low, self.space.high), aim, eps)[1].nan_to_num(
                    0, 0, 0
                )
        return aim.value(self.scores(points)), total / self.draws


class Estimated(Path):
    """Finite differences of the served scores, one probe for each coordinate or run of coordinates."""

    most_probes = 4096

    def __init__(self, served: Served, space: Space) -> None:
        self.served, self.space = served, space
        self.probes = min(space.size, self.most_probes)
        self.group = torch.arange(space.size, device=space.device) * self.probes // space.size
        self.cost = (0, self.probes + 1)

    def scores(self, points: Tensor) -> Tensor:
        return self.served.reader.logits(self.served.scores(points))

    def __call__(self, points: Tensor, aim: Aim, eps: Tensor) -> tuple[Tensor, Tensor]:
        space, scores = self.space, self.scores(points)
        weights = aim.weights(scores)
        # Probes as long as the budget see across flat steps. Each takes a random side, unless the box is in
        # the way.
        low, high = space.room(points)
        length = eps / (1 if space.norm.name == "linf" else 4)
        upward = torch.where(torch.rand_like(points) < 0.5, high >= length, -low < length)
        move = torch.where(upward, high.clamp_max(length), low.clamp_min(-length))
        change = scores.new_empty(len(points) * self.probes)
        for part in torch.arange(len(change), device=points.device).split(max(1, 2**21 // space.size)):
            row, probe = part // self.probes, part % self.probes
            probed = space.move(points[row], move[row] * (self.group == probe[:, None]))
            change[part] = ((self.scores(probed)[:, : scores.shape[1]] - scores[row]) * weights[row]).sum(1)
        slope = change.reshape(len(points), -1)[:, self.group] / (move * space.slope(torch.ones_like(move)))
        return aim.value(scores), slope.to(points.dtype).nan_to_num(0, 0, 0)


class Borrowed(Path):
    """Directions from another model; values from the served one."""

    cost = (0, 1)

    def __init__(self, tracer: Tracer, served: Served, space: Space) -> None:
        self.guide, self.served, self.space, self.noisy = Path(tracer), served, space, served.randomized

    def scores(self, points: Tensor) -> Tensor:
        # The guide only orders classes that the served scores cannot tell apart, as with bare labels.
        guess = self.guide.scores(points).softmax(1)
        scores = self.served.reader.logits(self.served.scores(self.space.typed(points)))[:, : guess.shape[1]]
        return scores + 1e-3 * guess.to(scores.dtype) if self.served.reader.form == "labels" else scores

    def __call__(self, points: Tensor, aim: Aim, eps: Tensor) -> tuple[Tensor, Tensor]:
        return aim.value(self.scores(points)), self.guide(points, aim, eps)[1]
