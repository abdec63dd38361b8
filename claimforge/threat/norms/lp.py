"""The L∞, L2 and L1 norms."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from claimforge.threat.norms.base import TINY, Norm

if TYPE_CHECKING:
    from torch import Generator, Tensor


class Linf(Norm):
    name, label, meaning = "linf", "L∞", "the largest change to any one value"
    spellings = ("inf", "infinity", "infty", "∞", "max")
    separable = True
    least_used = 0.95
    field_step = 8
    order = math.inf
    noise_scale = 0.25

    def shrink(self, delta: Tensor, eps: Tensor) -> Tensor:
        return delta.clamp(-eps, eps)

    def project(self, delta: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return delta.clamp_min(-eps).clamp_max_(eps).clamp_(low, high)

    def linear_maximiser(self, direction: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return direction.sign().mul_(eps).clamp_(low, high)

    def step(
        self, delta: Tensor, direction: Tensor, step_size: Tensor, eps: Tensor, low: Tensor, high: Tensor
    ) -> Tensor:
        return delta.addcmul(direction.sign(), 1.5 * step_size * eps).clamp_(low, high)

    def noise(self, like: Tensor, generator: Generator) -> Tensor:
        return like.new_empty(like.shape).uniform_(-1, 1, generator=generator).sign_()


class L2(Norm):
    name, label, meaning = "l2", "L2", "the straight-line length of the whole change"
    spellings = ("2", "2.0", "euclidean")
    least_used = 0.7
    field_step = 0.25
    order = 2
    noise_scale = 0.6
    passes = 8

    def project(self, delta: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return self._stretch(delta, eps, low, high, 1.0)

    def linear_maximiser(self, direction: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return self._stretch(self.unit(direction) * eps, eps, low, high, 1e6)

    def step(
        self, delta: Tensor, direction: Tensor, step_size: Tensor, eps: Tensor, low: Tensor, high: Tensor
    ) -> Tensor:
        # With no length spent pushing against the box, clamping and shrinking does as well as projecting.
        free = delta.addcmul(direction, eps).clamp_(low, high).sub_(delta)
        length = 2 * step_size * eps / self.measure(free)[:, None].clamp_min(TINY)
        return self.shrink(delta.addcmul(free, length).clamp_(low, high), eps)

    def _stretch(self, delta: Tensor, eps: Tensor, low: Tensor, high: Tensor, most: float) -> Tensor:
        """clamp(t * delta) for the largest t <= most that stays in the ball.

        The squared norm is concave and piecewise linear in t squared, so Newton's method rises to the
        root from below: every iterate is allowed, and it is exact once the clamped set stops growing.
        """
        squares = delta.square()
        room = high.where(delta > 0, low).square_()
        t2 = (eps.square() / squares.sum(1, keepdim=True).clamp_min(TINY)).clamp_max(most**2)
        for _ in range(self.passes):
            scaled = squares * t2
            used = scaled.minimum(room).sum(1, keepdim=True)
            slope = (squares * (scaled < room)).sum(1, keepdim=True)
            t2 = (t2 + (eps.square() - used).clamp_min(0) / slope.clamp_min(TINY)).clamp_max(most**2)
        return (delta * t2.sqrt()).clamp_(low, high)

    def noise(self, like: Tensor, generator: Generator) -> Tensor:
        return self.unit(like.new_empty(like.shape).normal_(generator=generator))


class L1(Norm):
    name, label, meaning = "l1", "L1", "the sum of all the changes"
    spellings = ("1", "1.0")
    least_used = 0.5
    order = 1
    noise_scale = 0.35
    halvings = 20

    def project(self, delta: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        # Each size becomes clamp(size - level, 0, room), at the level that spends eps (Croce and Hein 2021).
        size, room = delta.abs(), high.where(delta > 0, -low)
        below, width = eps.new_zeros(eps.shape), size.amax(1, keepdim=True)
        for _ in range(self.halvings):
            width = width / 2
            spent = (size - (below + width)).clamp_min_(0).clamp_max_(room).sum(1, keepdim=True)
            below = (below + width).where(spent > eps, below)
        return self.shrink((size - below).clamp_min_(0).clamp_max_(room).copysign_(delta), eps)

    def linear_maximiser(self, direction: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        order = direction.abs().argsort(dim=1, descending=True)
        room = (high.where(direction > 0, -low).clamp_max(eps) * (direction != 0)).gather(1, order)
        # CUDA adds up a single row in any order, and several rows in a fixed one.
        total = room.expand(2, -1).cumsum(1)[:1] if len(room) == 1 else room.cumsum(1)
        spent = (eps - (total - room)).clamp_min_(0).clamp_max_(room)
        return direction.new_empty(direction.shape).scatter_(1, order, spent).copysign_(direction)

    def step(
        self, delta: Tensor, direction: Tensor, step_size: Tensor, eps: Tensor, low: Tensor, high: Tensor
    ) -> Tensor:
        # Frank-Wolfe: toward the best corner, which keeps the perturbation sparse.
        return delta.lerp(self.linear_maximiser(direction, eps, low, high), step_size)

    def noise(self, like: Tensor, generator: Generator) -> Tensor:
        # The cube makes the direction sparse, as the corners of this ball are.
        return self.unit(like.new_empty(like.shape).normal_(generator=generator).pow_(3))
