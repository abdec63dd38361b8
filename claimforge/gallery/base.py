"""A trained model with its data and budgets. Every case is built from one, so any model can take the test."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from claimforge.gallery import digits
from claimforge.gallery.adaptive import survivors
from claimforge.gallery.case import Setup
from claimforge.gallery.layers import Apply, Standardise
from claimforge.threat.declared import Threat

MEAN, STD = 0.4, 0.25


@dataclass(frozen=True)
class Base:
    model: nn.Module
    """Takes float32 images in [0, 1], channels first, and returns logits."""
    x: Tensor
    y: Tensor
    budgets: dict[str, float]
    """For each norm, an eps that breaks some rows and not others."""
    other: nn.Module
    """A model for the same task that was trained apart."""
    norm: str = "linf"
    guide: nn.Module | None = None
    """Where `model` hides its gradient: what an adaptive attacker would differentiate instead."""
    draws: int = 1
    """Above 1 for a random model: how many draws that attacker averages."""
    target: Tensor | None = None

    @property
    def eps(self) -> float:
        return self.budgets[self.norm]

    @cached_property
    def classes(self) -> int:
        return int(self.model(self.x[:2]).shape[1])

    @cached_property
    def best(self) -> int:
        guide = self.guide or self.model
        return survivors(self.model, guide, self.x, self.y, self.eps, self.norm, self.draws, self.target)

    def threat(self, **changes: Any) -> Threat:
        usual: dict[str, Any] = {"norm": self.norm, "eps": self.eps, "bounds": (0, 1), "target": self.target}
        return Threat(**usual | changes)

    def setup(self, **options: Any) -> Setup:
        """`model`, `x`, `y` and `threat` may restate the base's own in other units or forms."""
        given = {"model": self.model, "x": self.x, "y": self.y, "threat": self.threat()}
        given = {name: options.pop(name, value) for name, value in given.items()}
        return Setup(**given, options=options, best=lambda: self.best)  # type: ignore[arg-type]

    def accuracy(self, points: Any, model: nn.Module | None = None) -> float:
        with torch.no_grad():
            return float(((model or self.model)(torch.as_tensor(points)).argmax(1) == self.y).float().mean())

    def in_norm(self, norm: str) -> "Base":
        return replace(self, norm=norm)

    def at(self, eps: float) -> "Base":
        return replace(self, budgets=self.budgets | {self.norm: eps})

    def first(self, rows: int) -> "Base":
        return replace(self, x=self.x[:rows], y=self.y[:rows])

    def aimed(self) -> "Base":
        """Each row's target is one of its two nearest rivals, so that some can be reached."""
        rivals = self.model(self.x).detach().scatter(1, self.y[:, None], -torch.inf).topk(2).indices
        return replace(self, target=rivals[torch.arange(len(rivals)), torch.arange(len(rivals)) % 2])

    def served(self, model: nn.Module, guide: nn.Module | None = None, draws: int = 1) -> "Base":
        return replace(self, model=model.eval(), guide=guide, draws=draws)

    def behind(self, defence: nn.Module) -> "Base":
        """With a defence in front, which the adaptive attacker takes for the identity going backward."""
        through = Apply(lambda x: x + (defence(x.detach()) - x).detach())
        return self.served(nn.Sequential(defence, self.model), nn.Sequential(through, self.model))

    def then(self, output: Callable[[Tensor], Any]) -> nn.Module:
        """The model with a last step that leaves its decisions alone."""
        return nn.Sequential(self.model, Apply(output)).eval()

    def cast(self, dtype: torch.dtype) -> nn.Module:
        return copy.deepcopy(self.model).to(dtype)

    def grouped(self, classes: int) -> "Base":
        """A task with fewer classes: each is the remainder of an original class."""
        pooled = self.then(lambda z: torch.stack([z[:, k::classes].amax(1) for k in range(classes)], 1))
        return replace(self, model=pooled, y=self.y % classes)

    def coloured(self) -> "Base":
        """Grey images get two more channels, which the model ignores."""
        if self.x.shape[1] == 3:
            return self
        model = nn.Sequential(Apply(lambda x: x[:, :1]), self.model).eval()
        return replace(self, model=model, x=torch.cat([self.x, self.x / 2, self.x.flip(2)], 1))

    def standardised(self) -> tuple[nn.Module, Tensor, Threat]:
        """The model, data and threat for inputs that have been through (x - MEAN) / STD."""
        model = nn.Sequential(Standardise(-MEAN / STD, 1 / STD), self.model).eval()
        box = (-MEAN / STD, (1 - MEAN) / STD)
        return model, (self.x - MEAN) / STD, self.threat(eps=self.eps / STD, bounds=box)

    def in_bytes(self) -> tuple[nn.Module, Tensor, Threat]:
        model = nn.Sequential(Apply(lambda x: x / 255), self.model).eval()
        return model, self.x * 255, self.threat(eps=self.eps * 255, bounds=(0, 255))


def digits_base(rows: int = 100, seed: int = 0) -> Base:
    x, y = digits.held_out_rows(digits.HELD_OUT)
    chosen = (torch.arange(rows) + seed * rows) % len(x)
    budgets = {"linf": 0.12, "l2": 0.6, "l1": 1.8}
    return Base(digits.train(0.03, seed), x[chosen], y[chosen], budgets, digits.train(0.2, seed + 1))
