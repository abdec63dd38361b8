"""Joins values that were computed outside torch to its autograd."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

Pullback = Callable[[np.ndarray], Any]
"""From the gradient at a function's output to the gradient at its input."""
Differentiable = Callable[[np.ndarray], tuple[Any, Pullback]]
"""A function of an array that returns its value and its pullback."""


def attach(value: Tensor, source: Tensor) -> Tensor:
    """`value` going forward, `source` going backward."""
    # Hidden from the gradient repairs, which would undo this detaching.
    with torch._C.DisableTorchFunction(), torch.enable_grad():
        return value.detach() + (source - source.detach()).to(value.dtype)


def through(function: Differentiable, batch: Tensor) -> Tensor:
    """The function's value at `batch`, with its gradient."""
    with torch._C.DisableTorchFunction():
        return _Outside.apply(batch, function)


class _Outside(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, batch: Tensor, function: Differentiable) -> Tensor:
        value, ctx.pullback = function(batch.detach().cpu().numpy().copy())
        ctx.shape, ctx.dtype = batch.shape, batch.dtype
        return _tensor(value).to(batch.device)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        with torch.enable_grad():  # the pullback may use torch's autograd itself
            pulled = _tensor(ctx.pullback(gradient.cpu().numpy().copy()))
        return pulled.to(gradient.device, ctx.dtype).reshape(ctx.shape), None


def _tensor(array: Any) -> Tensor:
    values = np.asarray(array)
    return torch.from_numpy(
        np.array(values, np.float64 if values.dtype == np.float64 else np.float32, order="C")
    )
