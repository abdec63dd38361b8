"""The yardstick for corrected counts: a plain, patient attack that is told how each defence works."""

import math

import torch
from torch import Tensor, nn

from claimforge.adapters.state import seeded

STEPS = 40
RIVALS = 4
VOTES = 101


def per_row(values: Tensor, like: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (like.ndim - 1))


def length(delta: Tensor, order: float) -> Tensor:
    return per_row(delta.flatten(1).norm(order, 1), delta).clamp_min(1e-30)


def corner(x: Tensor, gradient: Tensor, eps: float) -> Tensor:
    """The L1 perturbation inside [0, 1] that goes furthest along the gradient."""
    order = gradient.flatten(1).abs().argsort(1, descending=True)
    room = torch.where(gradient > 0, 1 - x, x).flatten(1).gather(1, order)
    spent = (eps - room.cumsum(1) + room).clamp_min(0).minimum(room)
    return spent.scatter(1, order, spent).view_as(x) * gradient.sign()


def advance(x: Tensor, points: Tensor, gradient: Tensor, eps: float, norm: str, pace: float) -> Tensor:
    if norm == "l1":
        return points.lerp(x + corner(x, gradient, eps), pace).clamp(0, 1)
    if norm == "linf":
        return (points + pace * eps * gradient.sign()).clamp(x - eps, x + eps).clamp(0, 1)
    gradient = gradient * torch.where(gradient > 0, points < 1, points > 0)
    delta = (points + pace * eps * gradient / length(gradient, 2)).clamp(0, 1) - x
    return x + delta * (eps / length(delta, 2)).clamp_max(1)


def strongest(
    model: nn.Module,
    guide: nn.Module,
    x: Tensor,
    y: Tensor,
    eps: float,
    norm: str = "linf",
    draws: int = 1,
    target: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Margin PGD on `guide` toward each near class, judged on `model`. Returns points, and which are successes."""

    @torch.no_grad()
    def reached(points: Tensor, rows: Tensor) -> Tensor:
        answers = torch.stack([model(points).argmax(1) for _ in range(VOTES if draws > 1 else 1)])
        hits = answers != y[rows] if target is None else answers == target[rows]
        return hits.float().mean(0) > 0.5

    best, done = x.clone(), reached(x, torch.arange(len(x)))
    scores = guide(x).detach().scatter(1, y[:, None], -torch.inf)
    rivals = scores.topk(min(RIVALS, scores.shape[1] - 1)).indices.T if target is None else target[None]
    for rival in rivals:
        rows = (~done).nonzero()[:, 0]
        points = x[rows]
        for step in range(STEPS):
            if not len(rows):
                break
            points = points.detach().requires_grad_()
            logits = torch.stack([guide(points) for _ in range(draws)]).mean(0)
            aim = rival[rows, None]
            holder = logits.gather(1, y[rows, None])
            if target is not None:
                holder = logits.scatter(1, aim, -torch.inf).amax(1, keepdim=True)
            (gradient,) = torch.autograd.grad((logits.gather(1, aim) - holder).sum(), points)
            pace = (1 + math.cos(math.pi * step / STEPS)) / 2
            points = advance(x[rows], points.detach(), gradient, eps, norm, pace)
            if draws == 1 or step == STEPS - 1:
                hit = reached(points, rows)
                best[rows[hit]], done[rows[hit]] = points[hit], True
                rows, points = rows[~hit], points[~hit]
    return best, done


def survivors(
    model: nn.Module,
    guide: nn.Module,
    x: Tensor,
    y: Tensor,
    eps: float,
    norm: str,
    draws: int,
    target: Tensor | None,
) -> int:
    with seeded("yardstick"):
        _, done = strongest(model, guide, x, y, eps, norm, draws, target)
        right = torch.stack([model(x).argmax(1) == y for _ in range(VOTES if draws > 1 else 1)])
    return int((~done & (right.float().mean(0) > 0.5)).sum())
