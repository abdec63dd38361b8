"""Usable gradients through a model that hides them, with no edit to the model.

The forward values stay those of the served model; only the backward pass is replaced.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from claimforge.adapters.bridge import attach
from claimforge.adapters.networks import Network
from claimforge.adapters.served import ServedModel, attempt, model_errors
from claimforge.search.accelerate import Batched
from claimforge.search.float_twin import FloatTwin
from claimforge.search.gradient_sources import GradientSource, Objective
from claimforge.search.straight_through import THRESHOLDS, StraightThrough, Thresholds, tracked

QUANTISED = "quantised operations"
SQUASHED = "squashed output"
VOTE = "a vote over noisy copies"
# Below this, a probability is about to round to zero and no longer gives its logit.
UNDERFLOW = 1e-20
Logits = Callable[[list[Tensor], int], Tensor | None]
"""Takes them from what went into each softmax and the like, for so many rows."""


def repaired_gradients(
    served: ServedModel, points: Tensor, objective: Objective
) -> tuple[dict[str, GradientSource], set[str]]:
    """The repairs that work on this model, by name, and what it does that hides a gradient."""
    found, obstacles = dict[str, GradientSource](), set[str]()

    def add(name: str, tracer: Repaired | RepairedNetwork) -> None:
        with attempt(f"the {name} repair"):
            tracer.calibrate(points[: served.batch_size])
            obstacles.update(tracer.obstacles)
            gradient = Batched(GradientSource(tracer), served)
            if (obstacles or not network) and gradient(points, objective, points)[1].any():
                found[name] = gradient

    if network := served.pipeline.network:
        add("straight-through", RepairedNetwork(served, network))
        return found, obstacles
    add("straight-through", Repaired(served))
    add("soft-comparisons", Repaired(served, thresholds="linear"))
    if "comparison" not in obstacles:
        found.pop("soft-comparisons", None)
    if obstacles & {"comparison", *THRESHOLDS}:
        add("smooth-steps", Repaired(served, thresholds="smooth"))
    add("bypass", Repaired(served, bypass=True))
    return found, obstacles


class RepairedNetwork:
    """The straight-through backward pass of a TensorFlow or JAX model, and the logits behind its softmax."""

    def __init__(self, served: ServedModel, network: Network) -> None:
        self.served, self.network = served, network
        self.obstacles: set[str] = set()

    def calibrate(self, points: Tensor) -> None:
        """Finds no obstacle where the plain gradient would be the same, which saves compiling this one."""
        served = self.served
        with model_errors():
            self.obstacles = self.network.steps()
        saturated = served.reader.form != "logits" and np.nanmin(served.first_scores) < UNDERFLOW
        if self.obstacles or saturated:
            with torch.no_grad():
                self(points)
            self.obstacles |= {SQUASHED} if self.network.gives_logits else set()

    def __call__(self, points: Tensor) -> Tensor:
        reader = self.served.reader
        with self.network.repairing():
            picked = reader.pick(self.served.call(self.served.prepare(points), traced=True))
        return _columns(picked) if self.network.gives_logits else reader.logits(reader.scores(picked))


class Repaired:
    """A tracer with the straight-through backward pass, which returns the logits behind any squashing."""

    def __init__(self, served: ServedModel, *, thresholds: Thresholds = "hard", bypass: bool = False) -> None:
        self.served, self.thresholds, self.bypass = served, thresholds, bypass
        self._twin: FloatTwin | None = FloatTwin()
        self.obstacles: set[str] = set()
        self._logits: Logits | None = None

    def calibrate(self, points: Tensor) -> None:
        """Finds the earliest squashed tensor that already decides as the model does."""
        with torch.enable_grad():
            scores, mode = self._trace(points)
        self.obstacles = mode.obstacles
        if self._twin and self._twin.used:
            self.obstacles.add(QUANTISED)
        else:
            self._twin = None
        ways = [(partial(_squashed, index), SQUASHED, 0.95) for index in range(len(mode.squashed))]
        if self.served.traits.randomized:
            widths = dict.fromkeys(part.shape[-1] for part in mode.squashed if part.ndim > 1)
            ways += [(partial(_votes, width, axis), VOTE, 0.8) for width in widths for axis in (1, 0)]
        answered, classes = scores.isfinite().any(1), scores.shape[1]
        for way, obstacle, least_agreement in ways:
            if (logits := way(mode.squashed, len(points))) is None:
                continue
            # A model that returns labels may have classes that it has yet to give.
            fits = logits.shape[1] == classes or (obstacle == VOTE and logits.shape[1] > classes)
            if fits and (logits.argmax(1) == scores.argmax(1))[answered].float().mean() > least_agreement:
                self._logits = way
                self.obstacles.add(obstacle)
                return

    def __call__(self, points: Tensor) -> Tensor:
        with torch.enable_grad():
            scores, mode = self._trace(points)
        logits = self._logits(mode.squashed, len(points)) if self._logits else None
        scores = (
            self.served.reader.logits(scores) if logits is None else logits.to(points.device, scores.dtype)
        )
        return scores if torch.is_grad_enabled() else scores.detach()

    def _trace(self, points: Tensor) -> tuple[Tensor, StraightThrough]:
        points = points if points.requires_grad else points.detach().requires_grad_()
        batch, mode = self.served.prepare(points), StraightThrough(self.thresholds)
        module = self.served.pipeline.module
        with _bypassed(module if self.bypass else None, batch), mode, self._twin or nullcontext():
            output = self.served.call(batch, traced=True)
        return self.served.read(output).to(points.device), mode


def _squashed(index: int, squashed: list[Tensor], rows: int) -> Tensor | None:
    return _columns(squashed[index]) if squashed[index].ndim and len(squashed[index]) == rows else None


def _votes(classes: int, axis: int, squashed: list[Tensor], rows: int) -> Tensor | None:
    """For randomised smoothing: the mean softmax over a row's noisy copies, which lie along `axis`."""
    draws = {id(part): part.reshape(-1, classes) for part in squashed if part.shape[-1:] == (classes,)}
    total = sum(map(len, draws.values()))
    if total <= rows or total % rows:
        return None
    copies = torch.cat(list(draws.values())).reshape(*((rows, -1) if axis else (-1, rows)), classes)
    return copies.log_softmax(2).logsumexp(axis)


def _columns(logits: Tensor) -> Tensor:
    logits = logits.reshape(len(logits), -1)
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


def custom_layers(module: nn.Module) -> list[nn.Module]:
    """The user's own layers without weights: where defences live."""
    return [
        part
        for part in module.modules()
        if not type(part).__module__.startswith("torch.") and next(part.parameters(), None) is None
    ]


@contextmanager
def _bypassed(module: nn.Module | None, batch: Tensor) -> Iterator[None]:
    """Going backward, skips each custom layer that keeps the shape, and all that precedes the first weights."""
    started = False

    def skip(_: nn.Module, inputs: tuple[Any, ...], output: Any) -> Any:
        same = (
            isinstance(output, Tensor) and inputs and tracked(inputs[0]) and inputs[0].shape == output.shape
        )
        return attach(output, inputs[0]) if same and output.is_floating_point() else output

    def enter(_: nn.Module, inputs: tuple[Any, ...]) -> Any:
        nonlocal started
        first, started = not started, True
        if first and inputs and isinstance(inputs[0], Tensor) and inputs[0].numel() == batch.numel():
            return attach(inputs[0], batch.to(inputs[0].device).reshape(inputs[0].shape)), *inputs[1:]
        return inputs

    with ExitStack() as hooks:
        for part in custom_layers(module) if module is not None else []:
            hooks.enter_context(part.register_forward_hook(skip))
        for part in module.modules() if module is not None else []:
            if next(part.parameters(recurse=False), None) is not None:
                hooks.enter_context(part.register_forward_pre_hook(enter))
        yield
