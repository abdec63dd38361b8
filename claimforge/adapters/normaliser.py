"""The `(x - mean) / std` that a model expects in front of it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from claimforge.errors import InputError
from claimforge.threat.declared import as_array
from claimforge.threat.space import per_feature


class Normaliser(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, normalize: Any, shape: tuple[int, ...]) -> None:
        super().__init__()
        try:
            mean, std = (as_array(part).astype(np.float64) for part in normalize)
        except (TypeError, ValueError):
            raise InputError(f"normalize must be (mean, std), not {normalize!r}") from None
        if not (np.isfinite(mean).all() and np.isfinite(std).all() and (std > 0).all()):
            raise InputError("normalize needs a finite mean and a std above zero")
        mean, std = np.broadcast_arrays(*(per_feature(part, shape, "normalize") for part in (mean, std)))
        self.register_buffer("mean", torch.tensor(mean.copy()))
        self.register_buffer("std", torch.tensor(std.copy()))

    def forward(self, batch: Tensor) -> Tensor:
        return (batch - self.mean.to(batch)) / self.std.to(batch)

    def undo(self, batch: Tensor) -> Tensor:
        return (batch * self.std.to(batch.device) + self.mean.to(batch.device)).to(batch.dtype)
