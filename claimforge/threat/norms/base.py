"""What a norm is. Every decision that depends on one is made by its class.

Each works on rows of shape (batch, features), with a budget of shape (batch, 1). `low <= 0 <= high` is how
far the domain lets each value move. Nothing here waits for the device, so all of it may run inside a search
step. Only methods of tensors and arrays are used, so that this module loads without torch or NumPy.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from claimforge.errors import InputError

if TYPE_CHECKING:
    from numpy import ndarray
    from torch import Generator, Tensor

    from claimforge.evidence.schema import Feature, NormName

TINY = 1e-30


class Norm(ABC):
    name: NormName
    label: str
    meaning: str
    """For a lay reader."""
    spellings: tuple[str, ...]
    """What users write after "L"."""
    order: float
    separable = False
    """Each value has the whole budget to itself."""
    sparse = False
    """eps counts positions, each of which may take any valid value."""
    noise_scale: float
    """The noise that helps a search most, as a share of a typical moved value (measured)."""
    least_used: float
    """The share of eps that a sound attack reaches on some row. The box takes a part of L2 and L1 steps."""
    field_step = 1.0
    """How far the search of tables probes a field, as a multiple of its usual step."""

    def checked(self, eps: float, grid: float | None) -> float:
        """Refuses a bound that allows no change."""
        if grid and eps < grid * (1 - 1e-4):
            raise InputError(
                f"eps ({eps:g}) is below one step of the grid ({grid:g}), so no value could change. Give both in the "
                "units of x: 8/255 of a byte's range is eps=8"
            )
        return eps

    def fitted(self, shape: Sequence[int], features: Sequence[Feature] | None) -> Norm:
        """The norm for inputs of this shape, or for a table with these features."""
        return self

    def measure(self, delta: Tensor) -> Tensor:
        """Along the last axis."""
        return delta.norm(self.order, dim=-1)

    def total(self, sizes: ndarray) -> ndarray:
        """`measure` for an array of absolute changes."""
        return sizes.max(-1) if self.separable else self.cost(sizes).sum(-1) ** (1 / self.order)

    def cost(self, sizes: ndarray) -> ndarray:
        """What each absolute change uses of the budget, on a scale where the uses add up."""
        return sizes if self.separable else sizes**self.order

    def shrink(self, delta: Tensor, eps: Tensor) -> Tensor:
        """A point of the ball with no coordinate larger than in `delta`."""
        return delta * (eps / self.measure(delta)[:, None].clamp_min(TINY)).clamp_max(1)

    def probe(self, direction: Tensor, share: float, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """A move along `direction` of a share of the budget, to compare with the gradient's prediction."""
        return self.linear_maximiser(direction, share * eps, low, high)

    def unit(self, direction: Tensor) -> Tensor:
        return direction / self.measure(direction)[:, None].clamp_min(TINY)

    @abstractmethod
    def project(self, delta: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """The Euclidean projection onto the part of the ball that lies in the box."""

    @abstractmethod
    def linear_maximiser(self, direction: Tensor, eps: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """The allowed perturbation that goes furthest along `direction`: the optimum for a linear model."""

    @abstractmethod
    def step(
        self, delta: Tensor, direction: Tensor, step_size: Tensor, eps: Tensor, low: Tensor, high: Tensor
    ) -> Tensor:
        """One allowed move along `direction`, with `low` and `high` cut to eps. A step of 1 can cross the ball."""

    @abstractmethod
    def noise(self, like: Tensor, generator: Generator) -> Tensor:
        """A random direction of norm 1."""
