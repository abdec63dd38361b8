"""Rows under attack, and what counts as success for each."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor


@dataclass(frozen=True)
class Cases:
    rows: Tensor
    """Positions in the audited data, on the CPU. They key the randomness."""
    x: Tensor
    labels: Tensor
    targets: Tensor | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Tensor) -> "Cases":
        here = index.to(self.x.device)
        targets = None if self.targets is None else self.targets[here]
        return Cases(self.rows[index.cpu()], self.x[here], self.labels[here], targets)

    def to(self, device: torch.device) -> "Cases":
        targets = None if self.targets is None else self.targets.to(device)
        return Cases(self.rows, self.x.to(device), self.labels.to(device), targets)

    def at(self, x: Tensor) -> "Cases":
        """The same goals from other starting points."""
        return replace(self, x=x)

    def goals(self, index: Tensor) -> "Cases":
        """Those cases without their inputs, which is all that scoring many points for each needs."""
        return self.at(self.x[:, :0])[index]

    def untargeted(self) -> "Cases":
        return replace(self, targets=None)

    @property
    def anchor(self) -> Tensor:
        """The class that the goal is about: the label to leave, or the target to reach."""
        return self.labels if self.targets is None else self.targets

    @property
    def sign(self) -> int:
        return 1 if self.targets is None else -1

    def margin(self, scores: Tensor) -> Tensor:
        """Below zero where the goal is reached. A NaN score never reaches it."""
        return margin(scores, self.anchor, self.sign)

    def reached(self, classes: Tensor) -> Tensor:
        """Class -1 stands for no answer."""
        return (classes != self.labels) & (classes >= 0) if self.targets is None else classes == self.targets


def rivals(scores: Tensor, anchor: Tensor) -> Tensor:
    """The scores with the anchor class taken out of the running."""
    return scores.scatter(1, anchor[:, None], -torch.inf)


def margin(scores: Tensor, anchor: Tensor, sign: int) -> Tensor:
    lead = scores.gather(1, anchor[:, None])[:, 0] - rivals(scores, anchor).amax(1)
    return (sign * lead).nan_to_num(nan=torch.inf)
