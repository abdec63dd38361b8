"""Records the torch modules that some code calls, to learn what it really attacked."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from claimforge.errors import error_name

KEPT_AT_EACH_END = 3
Observer = Callable[[Tensor, Tensor], None]
"""Is given the inputs and the scores of every call."""


@dataclass(frozen=True)
class Call:
    """One outermost call on the whole batch."""

    inputs: Tensor
    scores: Tensor
    with_gradient: bool
    first_layer: nn.Module | None
    """The first layer with weights, which sees the inputs after all preprocessing."""
    layer_inputs: Tensor | None


@dataclass
class CallLog:
    calls: list[Call] = field(default_factory=list)
    """The first and the last few."""
    count: int = 0
    """Of calls on any number of rows."""
    dead: list[Tensor] = field(default_factory=list)
    """For the first few backward passes: the rows whose input gradient was zero or not finite."""
    training: set[nn.Module] = field(default_factory=set)
    """The modules that ran in training mode."""
    error: str | None = None
    """The type of what the last call raised."""
    pushes: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    """For the first and the last backward pass on the whole batch: the scores, and the loss's gradient in them."""


class _Recorder:
    def __init__(
        self, shape: tuple[int, ...], classes: int, hooks: ExitStack, observe: Observer | None
    ) -> None:
        self.shape, self.classes, self.hooks, self.observe = shape, classes, hooks, observe
        self.log, self.depth = CallLog(), 0
        self.inputs: Tensor | None = None
        self.first: tuple[nn.Module, Tensor] | tuple[None, None] = None, None

    def enter(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        self.depth += 1
        if module.training:
            self.log.training.add(module)
        batch = inputs[0] if inputs and isinstance(inputs[0], Tensor) else None
        fits = batch is not None and math.prod(batch.shape[1:]) == math.prod(self.shape[1:])
        if self.depth == 1:
            self.inputs, self.first = _copy(batch) if batch is not None and fits else None, (None, None)
            if batch is not None and fits and batch.requires_grad and not self._has_enough_gradients():
                self.hooks.enter_context(batch.register_hook(self._backward))
        if batch is not None and fits and self.first[0] is None and list(module.parameters(recurse=False)):
            self.first = module, _copy(batch)

    def leave(self, _: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        self.depth -= 1
        if self.depth or self.inputs is None:
            return
        log, error = self.log, sys.exception() if output is None else None
        log.count, log.error = log.count + 1, error_name(error) if error else None
        if (output := self._scores(output, len(self.inputs))) is None:
            return
        scores = _copy(output)
        if self.observe:
            self.observe(self.inputs, scores)
        if len(scores) == self.shape[0]:
            log.calls.append(Call(self.inputs, scores, inputs[0].requires_grad, *self.first))
            del log.calls[KEPT_AT_EACH_END:-KEPT_AT_EACH_END]
            if output.requires_grad:
                self.hooks.enter_context(
                    output.register_hook(lambda gradient: self._pushed(scores, gradient))
                )

    def _pushed(self, scores: Tensor, gradient: Tensor | None) -> None:
        if gradient is not None:
            self.log.pushes[1:] = [(scores, _copy(gradient))]

    def _scores(self, output: Any, rows: int) -> Tensor | None:
        if isinstance(output, Mapping):
            output = list(output.values())
        # ART's wrapper lists every layer, with the scores last.
        for part in reversed(output) if isinstance(output, list | tuple) else [output]:
            if isinstance(part, Tensor) and part.shape == (rows, self.classes):
                return part
        return None

    def _has_enough_gradients(self) -> bool:
        return sum(map(len, self.log.dead)) >= KEPT_AT_EACH_END * self.shape[0]

    def _backward(self, gradient: Tensor | None) -> None:
        if gradient is not None and not self._has_enough_gradients():
            rows = gradient.detach().flatten(1).cpu()
            self.log.dead.append(~rows.any(1) | ~rows.isfinite().all(1))


def _copy(batch: Tensor) -> Tensor:
    return batch.detach().cpu().to(torch.float64, copy=True).flatten(1)


@contextmanager
def record_calls(shape: tuple[int, ...], classes: int, observe: Observer | None = None) -> Iterator[CallLog]:
    """Records the outermost module calls whose inputs have the size of this batch's rows."""
    with ExitStack() as hooks:
        recorder = _Recorder(shape, classes, hooks, observe)
        hooks.enter_context(register_module_forward_pre_hook(recorder.enter))
        hooks.enter_context(register_module_forward_hook(recorder.leave, always_call=True))
        yield recorder.log
