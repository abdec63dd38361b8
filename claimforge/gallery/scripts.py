"""Attacks as people write them: a hand-written loop with every usual slip on offer, and ART's objects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from claimforge.gallery.adaptive import length, strongest
from claimforge.gallery.base import Base

Model = Callable[[Tensor], Any]
Attack = Callable[..., Any]


def margin_loss(logits: Tensor, y: Tensor) -> Tensor:
    return (logits.scatter(1, y[:, None], -torch.inf).amax(1) - logits.gather(1, y[:, None])[:, 0]).sum()


@dataclass(frozen=True)
class Loop:
    """Textbook PGD."""

    steps: int = 20
    step: float = 0.25
    """As a share of eps."""
    loss: Callable[[Any, Tensor], Tensor] = cross_entropy
    norm: str = "linf"
    box: tuple[float, float] = (0, 1)
    random_start: bool = False
    clamp_last: bool = True
    recentre: bool = False
    draws: int = 1

    def run(self, model: Model, x: Tensor, y: Tensor, eps: float, steps: int | None = None) -> Tensor:
        points = x.clone()
        if self.random_start:
            points = self._project(x, x + torch.empty_like(x).uniform_(-eps, eps), eps)
        for _ in range(steps or self.steps):
            points.requires_grad_()
            loss = torch.stack([self.loss(model(points), y) for _ in range(self.draws)]).mean()
            (gradient,) = torch.autograd.grad(loss, points)
            direction = gradient.sign() if self.norm == "linf" else gradient / length(gradient, 2)
            points = points.detach()
            points = self._project(points if self.recentre else x, points + self.step * eps * direction, eps)
        return points

    def _project(self, x: Tensor, points: Tensor, eps: float) -> Tensor:
        delta = (points if self.clamp_last else points.clamp(*self.box)) - x
        delta = (
            delta.clamp(-eps, eps) if self.norm == "linf" else delta * (eps / length(delta, 2)).clamp_max(1)
        )
        return (x + delta).clamp(*self.box) if self.clamp_last else x + delta


def loop(model: Model, **settings: Any) -> Attack:
    """A closure over the model, with nothing that an audit could vary."""

    def pgd(x: Tensor, y: Tensor, eps: float) -> Tensor:
        return Loop(**settings).run(model, x, y, eps)

    return pgd


def open_loop(**settings: Any) -> Attack:
    """Takes the model and the number of steps."""
    script = Loop(**settings)

    def pgd(x: Tensor, y: Tensor, eps: float, model: Model, steps: int = script.steps) -> Tensor:
        return script.run(model, x, y, eps, steps)

    return pgd


def output(base: Base, model: Model | None = None, **settings: Any) -> Tensor:
    """What the loop would have saved."""
    return Loop(norm=base.norm, **settings).run(model or base.model, base.x, base.y, base.eps)


def careful(base: Base) -> Attack:
    """Several target classes, with the defence adapted to. It returns the input where it fails."""

    def multi_targeted(x: Tensor, y: Tensor, eps: float) -> Tensor:
        return strongest(base.model, base.guide or base.model, x, y, eps, base.norm, base.draws)[0]

    return multi_targeted


def smallest(base: Base) -> Attack:
    """A minimum-norm attack: it doubles its budget until it succeeds, then bisects back to the boundary."""

    def minimum_norm(x: Tensor, y: Tensor) -> Tensor:
        far, open_rows = x.clone(), base.model(x).argmax(1) == y
        for factor in (1, 2, 4, 8):
            if open_rows.any():
                rows = open_rows.nonzero()[:, 0]
                far[rows], done = strongest(
                    base.model, base.model, x[rows], y[rows], factor * base.eps, base.norm
                )
                open_rows[rows[done]] = False
        near = x.clone()
        for _ in range(12):
            middle = (near + far) / 2
            wrong = base.model(middle).argmax(1) != y
            far[wrong], near[~wrong] = middle[wrong], middle[~wrong]
        return far

    return minimum_norm


def estimator(base: Base, model: nn.Module | None = None, **settings: Any) -> Any:
    from art.estimators.classification import PyTorchClassifier

    usual = {"loss": nn.CrossEntropyLoss(), "clip_values": (0, 1), "nb_classes": base.classes}
    return PyTorchClassifier(
        model or base.model, input_shape=tuple(base.x.shape[1:]), device_type="cpu", **usual | settings
    )


def art(name: str, classifier: Any, **settings: Any) -> Any:
    from art.attacks import evasion

    return getattr(evasion, name)(classifier, **settings)


def art_pgd(base: Base, classifier: Any = None, **settings: Any) -> Any:
    eps = settings.get("eps", base.eps)
    norm = {"linf": np.inf, "l2": 2, "l1": 1}[base.norm]
    usual = {
        "norm": norm,
        "eps": eps,
        "eps_step": eps / 4,
        "max_iter": 20,
        "batch_size": 128,
        "verbose": False,
    }
    return art("ProjectedGradientDescent", classifier or estimator(base), **usual | settings)
