"""A quicker backward pass for convolutions with few input channels, on the CPU.

oneDNN works on 16 channels at a time, so the gradient of a first layer can take half of a small network's pass.
The same sums are quicker as a matrix product, or as a convolution without a stride (Shi et al., 2016).
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from claimforge.search.gradient_sources import Tracer

FEWEST_ROWS = 40  # with fewer, watching each operation costs more than it saves
IMAGE_CHANNELS, FEW_CHANNELS = 4, 16
Backward = Callable[[Tensor, Tensor, Sequence[int], int, int], Tensor]


def _by_product(gradient: Tensor, weight: Tensor, size: Sequence[int], stride: int, padding: int) -> Tensor:
    patches = weight.flatten(1).T @ gradient.flatten(2)
    return functional.fold(patches, tuple(size), weight.shape[-1], 1, padding, stride)


def _by_phase(gradient: Tensor, weight: Tensor, size: Sequence[int], stride: int, padding: int) -> Tensor:
    """Each position within a stride gets a channel of its own."""
    taps = weight.shape[-1] // stride
    phases = weight.reshape(*weight.shape[:2], taps, stride, taps, stride).flip(2, 4)
    phases = phases.permute(1, 3, 5, 0, 2, 4).flatten(0, 2)
    padded = functional.pixel_shuffle(functional.conv2d(gradient, phases, padding=taps - 1), stride)
    below, right = (wanted + padding - has for wanted, has in zip(size, padded.shape[2:], strict=True))
    return functional.pad(padded, (-padding, right, -padding, below))


def _backward_for(channels: int, kernel: int, stride: int) -> Backward | None:
    """None where oneDNN's own was as quick."""
    if stride > 1 and kernel % stride == 0 and (kernel == stride or channels > 1):
        return _by_phase if channels <= FEW_CHANNELS else None
    return _by_product if channels <= (IMAGE_CHANNELS if stride > 1 else 1) else None


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
        context.backward_pass, stride, padding = settings
        context.arguments = weight, x.shape[2:], stride, padding
        return functional.conv2d(x, weight, bias, stride, padding)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return context.backward_pass(gradient, *context.arguments), *[None] * 5


class QuickConvolutions(TorchFunctionMode):
    """A tracer. Only inputs get a gradient from the convolutions that it replaces."""

    def __init__(self, tracer: Tracer, fewest_rows: int = FEWEST_ROWS) -> None:
        super().__init__()
        self.tracer, self.fewest_rows, self.replaced = tracer, fewest_rows, 0

    def __call__(self, points: Tensor) -> Tensor:
        with self if points.requires_grad and len(points) >= self.fewest_rows else nullcontext():
            return self.tracer(points)

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func is torch.conv2d and len(args) == 7 and (settings := _settings(*args)):
            self.replaced += 1
            return _Convolution.apply(*args[:3], *settings)
        return func(*args, **(kwargs or {}))


def _settings(x: Tensor, weight: Tensor, bias: Tensor | None, *given: Any) -> tuple[Any, ...] | None:
    """For a plain square convolution whose weights do not depend on the input."""
    stride, padding, dilation, groups = (set(v) if isinstance(v, tuple | list) else {v} for v in given)
    plain = dilation == groups == {1} and len(stride) == len(padding) == 1 and x.ndim == 4
    fixed = weight.is_leaf and (bias is None or bias.is_leaf) and weight.shape[2] == weight.shape[3]
    if not (plain and fixed and x.requires_grad and x.is_cpu and not torch.is_autocast_enabled("cpu")):
        return None
    (step,), (margin,) = stride, padding
    backward = _backward_for(weight.shape[1], weight.shape[2], step) if isinstance(margin, int) else None
    return backward and (backward, step, margin)
