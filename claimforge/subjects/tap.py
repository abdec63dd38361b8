"""Listens to the torch modules that an attack calls, to learn what it really attacked."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

KEPT_AT_EACH_END = 3


@dataclass(frozen=True)
class Call:
    inputs: Tensor
    scores: Tensor


@contextmanager
def tapped(shape: tuple[int, ...], classes: int) -> Iterator[list[Call]]:
    """Collects the first and last few outermost calls that turn a batch of this shape into one score per class."""
    calls: list[Call] = []
    depth = 0

    def enter(_: nn.Module, __: Any) -> None:
        nonlocal depth
        depth += 1

    def leave(_: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        nonlocal depth
        depth -= 1
        scores = (
            output[-1] if isinstance(output, list) and output else output
        )  # ART's wrapper lists every layer
        if depth or not (inputs and isinstance(inputs[0], Tensor) and isinstance(scores, Tensor)):
            return
        if inputs[0].shape == shape and scores.shape == (shape[0], classes):
            calls.append(Call(inputs[0].detach().cpu().flatten(1).clone(), scores.detach().cpu().double()))
            del calls[KEPT_AT_EACH_END:-KEPT_AT_EACH_END]

    with register_module_forward_pre_hook(enter), register_module_forward_hook(leave, always_call=True):
        yield calls
