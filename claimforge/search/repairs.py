"""Usable gradients through a model that hides them, with no edit to the model.

The forward values stay those of the served model; only the backward pass is replaced.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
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
# Below this, a probability is about to round to zero and no longer gives its logit.
UNDERFLOW = 1e-20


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
        self._logits_at: int | None = None

    def calibrate(self, points: Tensor) -> None:
        """Finds the earliest squashed tensor that already decides as the model does."""
        with torch.enable_grad():
            scores, mode = self._trace(points)
        self.obstacles = mode.obstacles
        if self._twin and self._twin.used:
            self.obstacles.add(QUANTISED)
        else:
            self._twin = None
        for index, squashed in enumerate(mode.squashed):
            logits = _columns(squashed) if squashed.ndim and len(squashed) == len(points) else squashed
            if logits.shape == scores.shape and (logits.argmax(1) == scores.argmax(1)).float().mean() > 0.95:
                self._logits_at = index
                self.obstacles.add(SQUASHED)
                return

    def __call__(self, points: Tensor) -> Tensor:
        with torch.enable_grad():
            scores, mode = self._trace(points)
        if self._logits_at is None:
            scores = self.served.reader.logits(scores)
        else:
            scores = _columns(mode.squashed[self._logits_at]).to(points.device, scores.dtype)
        return scores if torch.is_grad_enabled() else scores.detach()

    def _trace(self, points: Tensor) -> tuple[Tensor, StraightThrough]:
        points = points if points.requires_grad else points.detach().requires_grad_()
        batch, mode = self.served.prepare(points), StraightThrough(self.thresholds)
        module = self.served.pipeline.module
        with _bypassed(module if self.bypass else None, batch), mode, self._twin or nullcontext():
            output = self.served.call(batch, traced=True)
        return self.served.read(output).to(points.device), mode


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
