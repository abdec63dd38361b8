"""A small differentiable stand-in, fitted to the served model's answers."""

import torch
from torch import Tensor

from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge

MOST_NEARBY = 1024


class KernelSurrogate:
    """Kernel ridge regression. One linear solve: no training loop, nothing to tune, the same every time."""

    def __init__(self, points: Tensor, answers: Tensor) -> None:
        self.centre = points.mean(0)
        self.spread = points.std(0).nan_to_num().clamp_min(0.3 * (points - self.centre).abs().mean() + 1e-12)
        self.points = (points - self.centre) / self.spread
        self.squares = self.points.square().sum(1)
        self.width = 2 * self.squares.mean() + 1e-12
        gram = self._kernel(points).double()
        gram.diagonal().add_(1e-3)
        self.weights = torch.linalg.solve(gram, answers.double()).to(points.dtype)

    def _kernel(self, points: Tensor) -> Tensor:
        z = (points - self.centre) / self.spread
        squared = z.square().sum(1, keepdim=True) + self.squares - 2 * z @ self.points.T
        return 1 / (1 + 2 * squared.clamp_min(0) / self.width)

    def __call__(self, points: Tensor) -> Tensor:
        return self._kernel(points) @ self.weights


def fit_surrogate(
    judge: Judge, pool: Cases, cases: Cases, eps: Tensor, generator: torch.Generator, nearby: int
) -> KernelSurrogate:
    """Fits to the pool, and to `nearby` points for each case: around it, and part of the way to other rows."""
    space, served = judge.space, judge.served
    index = torch.arange(len(cases), device=eps.device).repeat(nearby)[:MOST_NEARBY]
    x = cases.x[index]
    around = space.random_corner(x, 2 * eps[index], generator)
    others = pool.x[torch.randint(len(pool), (len(x),), generator=generator, device=x.device)]
    toward = space.offset(x, others) * torch.empty_like(x[:, :1]).uniform_(-0.3, 0.6, generator=generator)
    delta = (around + toward).clamp_(*space.box_slack(x))
    points = torch.cat([pool.x, cases.x, space.query_point(x, delta, space.norm.measure(delta)[:, None])])
    answers = served.reader.logits(served.scores(points)).nan_to_num(0, 0, 0)
    if space.threat.access == "labels":
        answers = torch.zeros_like(answers).scatter_(1, answers.argmax(1, keepdim=True), 1.0)
    answers = answers - answers.mean(1, keepdim=True)
    return KernelSurrogate(points, answers)
