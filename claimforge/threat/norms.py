"""The three norms. Each works on rows of shape (batch, features), with a budget of shape (batch, 1).

`low <= 0 <= high` is the room that the domain leaves around each clean row. Nothing here waits for the
device, so all of it may run inside a search step.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from claimforge.evidence.schema import NormName

TINY = 1e-30


class Norm(ABC):
    name: NormName
    order: float
    heat: float
    """The noise that best shakes a search loose, as a share of a typical moved coordinate (measured)."""

    def measure(self, delta: Tensor) -> Tensor:
        return torch.linalg.vector_norm(delta, self.order, dim=1)

    def shrink(self, delta: Tensor, eps: Tensor) -> Tensor:
        """A point of the ball with no coordinate larger than in `delta`."""
        return delta * (eps / self.measure(delta)[:, None].clamp_min(TINY)).clamp_max(1)

    def unit(self, direction: Tensor) -> Tensor:
        return direction / self.measure(direction)[:, None].clamp_min(TINY)

    @abstractmethod
    def project(self, delta: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """The Euclidean projection onto the part of the ball that lies in the box."""

    @abstractmethod
    def extreme(self, direction: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """The allowed perturbation that goes furthest along `direction`: the optimum for a linear model."""

    @abstractmethod
    def step(
        self, delta: Tensor, direction: Tensor, pace: Tensor, eps: Tensor, low: Tensor, high: Tensor
    ) -> Tensor:
        """One allowed move along `direction`, with the room already cut to eps. A `pace` of 1 can cross the ball."""

    @abstractmethod
    def noise(self, like: Tensor, generator: torch.Generator) -> Tensor:
        """A random direction of norm 1."""


class Linf(Norm):
    name = "linf"
    order = torch.inf
    heat = 0.25

    def shrink(self, delta: Tensor, eps: Tensor) -> Tensor:
        return delta.clamp(-eps, eps)

    def project(self, delta: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return delta.clamp_min(-eps).clamp_max_(eps).clamp_(low, high)

    def extreme(self, direction: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return direction.sign().mul_(eps).clamp_(low, high)

    def step(
        self, delta: Tensor, direction: Tensor, pace: Tensor, eps: Tensor, low: Tensor, high: Tensor
    ) -> Tensor:
        return torch.addcmul(delta, direction.sign(), 1.5 * pace * eps).clamp_(low, high)

    def noise(self, like: Tensor, generator: torch.Generator) -> Tensor:
        return torch.empty_like(like).uniform_(-1, 1, generator=generator).sign_()


class L2(Norm):
    name = "l2"
    order = 2
    heat = 0.6
    passes = 8

    def project(self, delta: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return self._stretch(delta, eps, low, high, 1.0)

    def extreme(self, direction: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return self._stretch(self.unit(direction) * eps, eps, low, high, 1e6)

    def step(
        self, delta: Tensor, direction: Tensor, pace: Tensor, eps: Tensor, low: Tensor, high: Tensor
    ) -> Tensor:
        # With no length spent pushing against the box, clamping and shrinking does as well as projecting.
        free = torch.addcmul(delta, direction, eps).clamp_(low, high).sub_(delta)
        length = 2 * pace * eps / self.measure(free)[:, None].clamp_min(TINY)
        return self.shrink(torch.addcmul(delta, free, length).clamp_(low, high), eps)

    def _stretch(self, delta: Tensor, eps: Tensor, low: Tensor, high: Tensor, most: float) -> Tensor:
        """clamp(t * delta) for the largest t <= most that stays in the ball.

        The squared norm is concave and piecewise linear in t squared, so Newton's method rises to the
        root from below: every iterate is allowed, and it is exact once the clamped set stops growing.
        """
        squares = delta.square()
        room = torch.where(delta > 0, high, low).square_()
        t2 = (eps.square() / squares.sum(1, keepdim=True).clamp_min(TINY)).clamp_max(most**2)
        for _ in range(self.passes):
            scaled = squares * t2
            used = torch.minimum(scaled, room).sum(1, keepdim=True)
            slope = (squares * (scaled < room)).sum(1, keepdim=True)
            t2 = (t2 + (eps.square() - used).clamp_min(0) / slope.clamp_min(TINY)).clamp_max(most**2)
        return (delta * t2.sqrt()).clamp_(low, high)

    def noise(self, like: Tensor, generator: torch.Generator) -> Tensor:
        return self.unit(torch.empty_like(like).normal_(generator=generator))


class L1(Norm):
    name = "l1"
    order = 1
    heat = 0.35
    halvings = 20

    def project(self, delta: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        # Each size becomes clamp(size - level, 0, room), at the one level that spends eps (Croce and Hein
        # 2021).
        size, room = delta.abs(), torch.where(delta > 0, high, -low)
        below, width = torch.zeros_like(eps), size.amax(1, keepdim=True)
        for _ in range(self.halvings):
            width = width / 2
            spent = (size - (below + width)).clamp_min_(0).clamp_max_(room).sum(1, keepdim=True)
            below = torch.where(spent > eps, below + width, below)
        return self.shrink((size - below).clamp_min_(0).clamp_max_(room).copysign_(delta), eps)

    def extreme(self, direction: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        order = direction.abs().argsort(dim=1, descending=True)
        room = (torch.where(direction > 0, high, -low).clamp_max(eps) * (direction != 0)).gather(1, order)
        spent = (eps - (room.cumsum(1) - room)).clamp_min_(0).clamp_max_(room)
        return torch.empty_like(direction).scatter_(1, order, spent).copysign_(direction)

    def step(
        self, delta: Tensor, direction: Tensor, pace: Tensor, eps: Tensor, low: Tensor, high: Tensor
    ) -> Tensor:
        # Frank-Wolfe: toward the best corner, which keeps the perturbation sparse.
        return delta.lerp(self.extreme(direction, eps, low, high), pace)

    def noise(self, like: Tensor, generator: torch.Generator) -> Tensor:
        # The cube makes the direction sparse, as the corners of this ball are.
        return self.unit(torch.empty_like(like).normal_(generator=generator).pow_(3))


NORMS: dict[NormName, Norm] = {norm.name: norm for norm in (Linf(), L2(), L1())}
