"""What one search found for some cases."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from claimforge.devices import to_device, to_host
from claimforge.judge.cases import Cases


@dataclass
class SearchResult:
    """One entry per case. The first five fields are written by the judge alone."""

    distance: Tensor
    """To the verified counterexample; infinite without one."""
    points: Tensor
    classes: Tensor
    tie: Tensor
    unanswered: Tensor
    """The model returned NaN for an allowed point within eps."""
    steps: Tensor
    """Gradient steps spent."""
    queries: Tensor
    """Other model calls spent."""
    closest: Tensor
    """The lowest margin seen, as a share of the clean margin."""
    flat: Tensor
    """The gradient at the clean point was zero or not finite."""

    @classmethod
    def empty(cls, cases: Cases) -> "SearchResult":
        def filled(value: float, dtype: torch.dtype) -> Tensor:
            return torch.full((len(cases),), value, dtype=dtype, device=cases.x.device)

        return cls(
            distance=filled(torch.inf, torch.float64),
            points=cases.x.clone(),
            classes=filled(-1, torch.int64),
            tie=filled(False, torch.bool),
            unanswered=filled(False, torch.bool),
            steps=filled(0, torch.int64),
            queries=filled(0, torch.int64),
            closest=filled(1, torch.float32),
            flat=filled(False, torch.bool),
        )

    @property
    def found(self) -> Tensor:
        return self.distance.isfinite()

    @property
    def open(self) -> Tensor:
        """The positions of the cases that have no counterexample yet."""
        return (~self.found).nonzero()[:, 0]

    def add(self, index: Tensor, other: "SearchResult") -> None:
        """Takes in what `other` found for the cases at `index`, and what it cost."""
        nearer = other.distance < self.distance[index]
        for name in ("distance", "points", "classes"):
            getattr(self, name)[index[nearer]] = getattr(other, name)[nearer]
        self.tie[index] |= other.tie
        self.unanswered[index] |= other.unanswered
        self.flat[index] |= other.flat
        self.steps[index] += other.steps
        self.queries[index] += other.queries
        self.closest[index] = torch.minimum(self.closest[index], other.closest)

    def arrays(self) -> dict[str, np.ndarray]:
        """For the journal and the wire; only the points that were found."""
        names = [name for name in vars(self) if name != "points"]
        *small, found = to_host(*(getattr(self, name) for name in names), self.found)
        points = self.points[to_device(found.nonzero()[:, 0], self.points.device)]
        return {name: t.numpy() for name, t in zip([*names, "points"], [*small, points.cpu()], strict=True)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], x: Tensor) -> "SearchResult":
        """On the CPU, as the cases' inputs `x` are."""
        result = cls(**{name: torch.tensor(arrays[name]) for name in cls.__annotations__})
        result.points = x.index_put((result.found,), result.points)
        return result
