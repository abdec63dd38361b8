"""Rows under attack, each with its goal."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from claimforge.threat.goal import Goal


@dataclass(frozen=True)
class Cases:
    rows: Tensor
    """Positions in the audited data, on the CPU. They seed the search."""
    x: Tensor
    labels: Tensor
    goal: Goal
    targets: Tensor | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor) -> "Cases":
        here = index.to(self.x.device)
        targets = None if self.targets is None else self.targets[here]
        return Cases(self.rows[index.cpu()], self.x[here], self.labels[here], self.goal, targets)

    def first(self, count: int) -> "Cases":
        return self[torch.arange(min(len(self), count))]

    def to(self, device: torch.device) -> "Cases":
        targets = None if self.targets is None else self.targets.to(device)
        return Cases(self.rows, self.x.to(device), self.labels.to(device), self.goal, targets)

    def at(self, x: Tensor) -> "Cases":
        """The same goals from other starting points."""
        return replace(self, x=x)

    def goals(self, index: Tensor) -> "Cases":
        """Those cases without their inputs, which is all that scoring many points for each needs."""
        return self.at(self.x[:, :0])[index]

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
