"""Rows under attack, each with its goal."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from claimforge.devices import to_device
from claimforge.threat.goal import Goal


@dataclass(frozen=True)
class Cases:
    rows: Tensor
    """Positions in the audited data, on the CPU. They seed the search."""
    x: Tensor
    labels: Tensor
    goal: Goal
    targets: Tensor | None = None
    mask: Tensor | None = None
    """The values that may change, where each row has its own."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor) -> "Cases":
        here = to_device(index, self.x.device)
        return self._each(self.rows[index.cpu()], lambda values: values[here])

    def unnumbered(self, positions: Tensor) -> "Cases":
        """Those cases without their `rows`, which spares a wait for the device."""
        return self._each(torch.full(positions.shape, -1), lambda values: values[positions])

    def _each(self, rows: Tensor, change: Callable[[Tensor], Tensor]) -> "Cases":
        targets, mask = (None if values is None else change(values) for values in (self.targets, self.mask))
        return Cases(rows, change(self.x), change(self.labels), self.goal, targets, mask)

    def first(self, count: int) -> "Cases":
        return self[torch.arange(min(len(self), count))]

    def to(self, device: torch.device) -> "Cases":
        return self._each(self.rows, lambda values: to_device(values, device))

    def at(self, x: Tensor) -> "Cases":
        """The same goals from other starting points."""
        return replace(self, x=x)

    def goals(self, index: Tensor) -> "Cases":
        """Those cases without their inputs, which is all that scoring many points for each needs."""
        return replace(self, x=self.x[:, :0], mask=None)[index]

    def mask_at(self, index: Tensor) -> Tensor | None:
        return None if self.mask is None else self.mask[index]

    def untargeted(self) -> "Cases":
        return replace(self, goal=self.goal.untargeted(), targets=None)

    @property
    def anchor(self) -> Tensor:
        """The class that the goal is about: the label to leave, or the target to reach."""
        return self.labels if self.targets is None else self.targets

    def answers(self, scores: Tensor) -> Tensor:
        return self.goal.answers(scores, self.anchor)

    def margin(self, scores: Tensor) -> Tensor:
        return self.goal.margin(scores, self.anchor)

    def reached(self, answers: Tensor) -> Tensor:
        return self.goal.reached(answers, self.anchor)
