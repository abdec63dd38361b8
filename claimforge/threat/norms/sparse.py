"""Bounds on where an input may change, and not on how much: a few positions, or one square.

A position is a pixel with all its channels, or a field of a table. Unlike the other norms, L0 waits for the
device once in each call, to learn the largest budget.
"""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from claimforge.errors import InputError
from claimforge.threat.norms.base import TINY, Norm

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Generator, Tensor

    from claimforge.evidence.schema import Feature

MOST_CHANNELS = 4  # on the last axis


class Sparse(Norm):
    sparse = True
    order = math.inf  # a value that moves is limited by the box alone
    noise_scale = 0.0
    least_used = 0.6
    few_places = False
    """There are about as many allowed sets of positions as positions."""
    channels, channels_last = 1, False
    plane: tuple[int, ...] = ()
    """The shape of the positions."""
    fields: list[list[float]] | None = None
    """For a table with one-hot groups: (columns, fields), 1 where a column belongs to a field."""

    def checked(self, eps: float, grid: float | None) -> float:
        if eps != int(eps):
            raise InputError(
                f"under {self.label}, eps is {self.meaning}, so it must be a whole number; not {eps:g}"
            )
        return int(eps)

    def fitted(self, shape: Sequence[int], features: Sequence[Feature] | None) -> Sparse:
        fitted = copy.copy(self)
        fitted.plane = tuple(shape)
        if len(shape) >= 3:
            fitted.channels_last = shape[-1] <= MOST_CHANNELS < shape[0]
            fitted.channels = shape[-1] if fitted.channels_last else shape[0]
            fitted.plane = tuple(shape[:-1] if fitted.channels_last else shape[1:])
        if features and any(feature.group for feature in features):
            owners = [
                (feature.group, None) if feature.group else (None, feature.name) for feature in features
            ]
            fitted.fields = [[float(owner == field) for field in dict.fromkeys(owners)] for owner in owners]
        return fitted

    def pooled(self, values: Any) -> Any:
        """The sum over each position's values, along the last axis of a tensor or an array."""
        if self.fields:
            return values @ (values.new_tensor(self.fields) if hasattr(values, "new_tensor") else self.fields)
        positions = values.shape[-1] // self.channels
        layout = (positions, self.channels) if self.channels_last else (self.channels, positions)
        return (
            values
            if self.channels == 1
            else values.reshape(*values.shape[:-1], *layout).sum(-1 - (not self.channels_last))
        )

    def spread(self, positions: Tensor) -> Tensor:
        """A mask over positions, as one over values."""
        if self.fields:
            return positions[:, [column.index(1) for column in self.fields]]
        return (
            positions.repeat_interleave(self.channels, 1)
            if self.channels_last
            else positions.repeat(1, self.channels)
        )

    def measure(self, delta: Tensor) -> Tensor:
        return self._size(self.pooled(delta.abs().nan_to_num()) > 0).to(delta.dtype)

    def total(self, sizes: ndarray) -> ndarray:
        return self._size(self.pooled((sizes > 0) * 1.0) > 0) * 1.0

    def shrink(self, delta: Tensor, eps: Tensor) -> Tensor:
        """Keeps the largest changes. A perturbation that is within eps stays as it is."""
        kept = self.spread(self.support(self.pooled(delta.nan_to_num().square()), eps))
        return delta * (kept | (self.measure(delta)[:, None] <= eps))

    def project(self, delta: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        clipped = delta.clamp(low, high)
        return clipped * self.spread(
            self.support(self.pooled(delta.square() - (delta - clipped).square()), eps)
        )

    def linear_maximiser(self, direction: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        corner = _corner(direction, low, high)
        return corner * self.spread(self.support(self.pooled(corner * direction), eps))

    def probe(self, direction: Tensor, share: float, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return share * self.linear_maximiser(direction, eps, low, high)

    def step(
        self, delta: Tensor, direction: Tensor, step_size: Tensor, eps: Tensor, low: Tensor, high: Tensor
    ) -> Tensor:
        return self.project(
            delta + step_size * self.linear_maximiser(direction, eps, low, high), eps, low, high
        )

    def noise(self, like: Tensor, generator: Generator) -> Tensor:
        return like.new_empty(like.shape).normal_(generator=generator)

    @abstractmethod
    def _size(self, changed: Any) -> Any:
        """The least eps that allows these positions to change."""

    @abstractmethod
    def support(self, worth: Tensor, eps: Tensor) -> Tensor:
        """The allowed set of positions that is worth most, as a mask. No worth is below zero."""

    @abstractmethod
    def neighbour(
        self,
        delta: Tensor,
        corner: Tensor,
        direction: Tensor,
        boldness: float,
        eps: Tensor,
        generator: Generator,
    ) -> Tensor:
        """A random allowed perturbation near `delta`, with new values taken from `corner`.

        `direction` says what each change is worth, and `boldness` falls from 1 to 0 over a run. For a `delta` of
        zero it is a start.
        """


class L0(Sparse):
    name, label, meaning = "l0", "L0", "the number of positions that change"
    spellings = ("0", "0.0")

    def _size(self, changed: Any) -> Any:
        return changed.sum(-1)

    def support(self, worth: Tensor, eps: Tensor) -> Tensor:
        best = worth.topk(min(int(eps.max() + 1e-6) if len(eps) else 0, worth.shape[1]), dim=1).indices
        rank = best.new_ones(best.shape).cumsum(1)
        return worth.new_zeros(worth.shape).bool().scatter_(1, best, rank <= eps + 1e-6)

    def neighbour(
        self,
        delta: Tensor,
        corner: Tensor,
        direction: Tensor,
        boldness: float,
        eps: Tensor,
        generator: Generator,
    ) -> Tensor:
        """Swaps some of the positions that are worth least for others that promise most."""
        gain, active = self.pooled(corner * direction), self.pooled(delta.abs()) > 0
        gain = gain / gain.amax(1, keepdim=True).clamp_min(TINY)
        worth = self.pooled(delta * direction) / self.pooled(corner * direction).amax(
            1, keepdim=True
        ).clamp_min(TINY)
        coin = _uniform(gain, generator)
        swapped = 1 + (_uniform(eps, generator) * SWAPPED * boldness * eps).floor()
        kept = self.support((worth + 2 * coin).masked_fill(~active, -math.inf), eps - swapped) & active
        chosen = self.support(
            (gain * (GAIN_NOISE * coin).exp2()).masked_fill(active, -1).masked_fill(kept, math.inf), eps
        )
        # The channels of a position that stays may change their minds too.
        stays = (
            self.spread(kept) & (_uniform(delta, generator) > RECOLOURED)
            if self.channels > 1
            else self.spread(kept)
        )
        return delta.where(stays, corner) * self.spread(chosen)


class Patch(Sparse):
    name, label, meaning = "patch", "patch", "the side of one square that holds every change"
    spellings = ("patch",)
    few_places = True

    def fitted(self, shape: Sequence[int], features: Sequence[Feature] | None) -> Sparse:
        if features or len(shape) > 3:
            raise InputError(
                "a patch needs images, or signals in which it is a run of values; for a table, use l0"
            )
        fitted = super().fitted(shape, features)
        fitted.plane = (1, *fitted.plane)[-2:]
        return fitted

    def _size(self, changed: Any) -> Any:
        image = changed.reshape(*changed.shape[:-1], *self.plane)
        down, across = (_extent(image.any(axis)) for axis in (-1, -2))
        return down + (across - down) * (across > down)

    def support(self, worth: Tensor, eps: Tensor) -> Tensor:
        best = self._window_sums(worth, eps).argmax(1, keepdim=True)
        return self._window(best // self.plane[1], best % self.plane[1], eps)

    def _window_sums(self, worth: Tensor, eps: Tensor) -> Tensor:
        """For each top left corner. A window that would pass the edge is worth less than any other."""
        sums = worth.reshape(-1, *self.plane)
        for axis, length in enumerate(self.plane, 1):
            shape = (-1, length, 1) if axis == 1 else (-1, 1, length)
            end = _count(eps, length) + (eps + 1e-6).long().clamp(1, length) - 1
            running = sums.cumsum(axis)
            upto = running.gather(axis, end.clamp_max(length - 1).reshape(shape).expand_as(sums))
            sums = (upto - running + sums) * (end < length).reshape(shape)
        return sums.flatten(1)

    def _window(self, top: Tensor, left: Tensor, eps: Tensor) -> Tensor:
        down, across = (
            (_count(eps, length) >= start) & (_count(eps, length) < start + (eps + 1e-6).long())
            for start, length in zip((top, left), self.plane, strict=True)
        )
        return (down[:, :, None] & across[:, None, :]).flatten(1)

    def neighbour(
        self,
        delta: Tensor,
        corner: Tensor,
        direction: Tensor,
        boldness: float,
        eps: Tensor,
        generator: Generator,
    ) -> Tensor:
        """Moves some of the window's values, and now and then the window by one position."""
        active = self.pooled(delta.abs()) > 0
        sums = self._window_sums(self.pooled(corner * direction), eps)
        drawn = ((sums + TINY) * (PLACE_NOISE * _uniform(sums, generator)).exp2()).argmax(1, keepdim=True)
        held = (self._window_sums(active.to(delta.dtype), eps) + 0.5 * _uniform(sums, generator)).argmax(
            1, keepdim=True
        )
        started = active.any(1, keepdim=True)
        best, places = held.where(started, drawn), []
        for place, length in zip((best // self.plane[1], best % self.plane[1]), self.plane, strict=True):
            shift = ((_uniform(eps, generator) - 0.5) * (1 + SHIFTED)).round().long() * started
            places.append((place + shift).minimum(length - (eps + 1e-6).long()).clamp_min(0))
        share = (_uniform(eps, generator) * (LEAST_BOLD + boldness)).clamp_max(1)
        moved = (_uniform(delta, generator) < share) | ~self.spread(active)
        return corner.where(moved, delta) * self.spread(self._window(places[0], places[1], eps))


# A neighbour swaps up to this share of an L0 budget, and recolours this share of the channels that stay.
SWAPPED, RECOLOURED = 0.5, 0.15
# The worth of a new position, or of a patch's first place, is blurred by up to this many doublings.
GAIN_NOISE, PLACE_NOISE = 3.0, 3.0
SHIFTED, LEAST_BOLD = 0.3, 0.15


def _corner(direction: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return high.where(direction > 0, low) * (direction != 0)


def _uniform(like: Tensor, generator: Generator) -> Tensor:
    return like.new_empty(like.shape).uniform_(generator=generator)


def _count(like: Tensor, length: int) -> Tensor:
    """(1, length): 0, 1, 2 and so on."""
    return like.new_ones(1, length).long().cumsum(1) - 1


def _extent(line: Any) -> Any:
    """From the first True to the last, along the last axis."""
    seen = line.cumsum(-1)
    return ((seen > 0) & ((seen < seen[..., -1:]) | line)).sum(-1)
