"""The `(x - mean) / std` that a model expects in front of it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from claimforge.devices import Constant, has_float64
from claimforge.errors import InputError
from claimforge.threat.declared import as_array
from claimforge.threat.space import per_feature


class Normaliser(nn.Module):
    """Its values are no buffers, so they stay on the CPU in float64 wherever a module around it is moved."""

    def __init__(self, normalize: Any, shape: tuple[int, ...]) -> None:
        super().__init__()
        try:
            mean, std = (as_array(part).astype(np.float64) for part in normalize)
        except (TypeError, ValueError):
            raise InputError(f"normalize must be (mean, std), not {normalize!r}") from None
        if not (np.isfinite(mean).all() and np.isfinite(std).all() and (std > 0).all()):
            raise InputError("normalize needs a finite mean and a std above zero")
        mean, std = np.broadcast_arrays(*(per_feature(part, shape, "normalize") for part in (mean, std)))
        self.mean, self.std = torch.tensor(mean.copy()), torch.tensor(std.copy())
        self._mean, self._std = Constant(self.mean), Constant(self.std)

    def forward(self, batch: Tensor) -> Tensor:
        return (batch - self._mean.like(batch)) / self._std.like(batch)

    def undo(self, batch: Tensor) -> Tensor:
        dtype = torch.float64 if has_float64(batch.device) else torch.float32
        return (batch * self._std.like(batch, dtype) + self._mean.like(batch, dtype)).to(batch.dtype)
