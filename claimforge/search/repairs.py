"""Usable gradients through a model that hides them, with no edit to the model.

The forward values stay those of the served model; only the backward pass is replaced.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from claimforge.adapters.bridge import attach
from claimforge.adapters.served import ServedModel

STEPS = {"round", "floor", "ceil", "trunc", "fix", "sign", "sgn", "heaviside", "bucketize"}
CASTS = {"to", "type", "type_as", "long", "int", "short", "char", "byte", "bool", "float", "double", "half"}
COMPARISONS = {
    "gt": 1,
    "ge": 1,
    "greater": 1,
    "greater_equal": 1,
    "lt": -1,
    "le": -1,
    "less": -1,
    "less_equal": -1,
}
RANKINGS = {"topk", "kthvalue", "sort", "argsort", "quantile", "median"}
EXPORTS = {"numpy", "array", "tolist"}
SINGULAR = {
    "sqrt",
    "rsqrt",
    "pow",
    "log",
    "log2",
    "log10",
    "acos",
    "asin",
    "atanh",
    "norm",
    "std",
    "div",
    "truediv",
}
SQUASHES = {
    "softmax",
    "log_softmax",
    "sigmoid",
    "tanh",
    "exp",
    "argmax",
    "max",
    "amax",
    "topk",
    "eq",
    "clamp",
    "hardtanh",
    *COMPARISONS,
}


def _tracked(thing: Any) -> bool:
    return isinstance(thing, Tensor) and thing.requires_grad and not isinstance(thing, nn.Parameter)


def _in_place(func: Any) -> bool:
    return func.__name__.partition(".")[0].endswith("_") and not func.__name__.startswith("__")


class StraightThrough(TorchFunctionMode):
    """Watches one forward pass. Steps, casts, detaching and trips through NumPy become the identity going back."""

    def __init__(self, comparisons: bool) -> None:
        super().__init__()
        self.comparisons = comparisons
        self.obstacles: set[str] = set()
        self.squashed: list[Tensor] = []
        """What went into each softmax and the like, in order."""
        # An integer or boolean tensor cannot carry a gradient, so a float shadow follows it until it is float
        # again.
        self._shadows: dict[int, tuple[Tensor, Tensor]] = {}
        self._latest: dict[torch.Size, Tensor] = {}
        self._exported = False

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "").partition(".")[0]  # an exported program calls "round.default"
        if name == "__get__":
            if func.__self__.__name__ != "data":
                return func(*args)
            name = "detach"
        if not args or name == "_set_grad_enabled":
            return func(*args, **kwargs)
        if not torch.is_grad_enabled() and _tracked(args[0]):
            # Inside an autograd.Function, and only there or in inference mode, forward-mode AD is off too.
            custom = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
            self.obstacles.add("a hand-written autograd.Function" if custom else "no_grad")
        with torch.inference_mode(False), torch.enable_grad():
            if self._exported and name != "__setitem__":
                args = tuple(self._rejoin(arg) for arg in args)
            result = self._apply(name.strip("_"), func, args, kwargs)
        for tensor in (args[0], result):
            if _tracked(tensor) and tensor.ndim > 1:
                self._latest[tensor.shape] = tensor
        return result

    def _apply(self, name: str, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        first, rest = args[0], args[1:]
        if name in EXPORTS and (_tracked(first) or id(first) in self._shadows):
            self.obstacles.add("NumPy")
            self._exported = True
            return func(first.detach(), *rest, **kwargs)
        if any(id(arg) in self._shadows for arg in args):
            return self._follow(name, func, args, kwargs)
        if not _tracked(first):
            return func(*args, **kwargs)
        if name in SQUASHES:
            self.squashed.append(first)
        if name in RANKINGS:
            self.obstacles.add("top-k")
        if name == "detach":
            self.obstacles.add(name)
            return first
        in_place = _in_place(func)
        if name in SINGULAR and not in_place:
            first = first.view_as(first)
            first.register_hook(lambda gradient: gradient.nan_to_num(0, 0, 0))
        soft = self._soft(name, first, rest, kwargs)
        if soft is None:
            return func(first, *rest, **kwargs)
        hard = func(first.detach().clone() if name not in CASTS else first, *rest, **kwargs)
        if name in CASTS and (not isinstance(hard, Tensor) or hard.is_floating_point()):
            return hard
        self.obstacles.add("comparison" if name in COMPARISONS else "cast" if name in CASTS else name)
        return first.copy_(attach(hard, soft)) if in_place else self._carry(hard, soft)

    def _soft(self, name: str, first: Tensor, rest: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor | None:
        """What a flat operation should look like going backward."""
        if name in STEPS or name in CASTS:
            return first
        if name in ("floordiv", "floor_divide") or kwargs.get("rounding_mode"):
            return first / rest[0]
        if name in ("remainder", "mod", "fmod", "frac"):  # x - x % step is a rounding
            return first * 0
        if name in COMPARISONS and self.comparisons and rest:
            return COMPARISONS[name] * (first - rest[0])
        return None

    def _carry(self, hard: Tensor, soft: Tensor) -> Tensor:
        if hard.is_floating_point():
            return attach(hard, soft)
        self._shadows[id(hard)] = hard, attach(hard.to(soft.dtype), soft)
        return hard

    def _follow(self, name: str, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        hard = func(*args, **kwargs)
        if not isinstance(hard, Tensor):
            return hard
        softs = [self._shadows[id(arg)][1] if id(arg) in self._shadows else arg for arg in args]
        if name == "where" and len(args) == 3 and id(args[0]) in self._shadows:
            return self._carry(hard, softs[0] * softs[1] + (1 - softs[0]) * softs[2])
        if name not in CASTS and not _in_place(func):
            try:
                soft = func(*softs, **kwargs)
                if _tracked(soft) and soft.shape == hard.shape:
                    return self._carry(hard, soft)
            except (RuntimeError, IndexError, TypeError):  # it needs whole numbers, as an index does
                pass
        shadow = next(self._shadows[id(arg)][1] for arg in args if id(arg) in self._shadows)
        return self._carry(hard, shadow) if shadow.shape == hard.shape and not hard.requires_grad else hard

    def _rejoin(self, arg: Any) -> Any:
        """After an export, the first loose tensor of a known shape is taken for what came back."""
        loose = isinstance(arg, Tensor) and arg.is_floating_point() and not arg.requires_grad
        if not (self._exported and loose and arg.shape in self._latest):
            return arg
        self._exported = False
        return attach(arg, self._latest[arg.shape])


class Repaired:
    """A tracer with the straight-through backward pass, which returns the logits behind any squashing."""

    def __init__(self, served: ServedModel, *, comparisons: bool = False, bypass: bool = False) -> None:
        self.served, self.comparisons, self.bypass = served, comparisons, bypass
        self.obstacles: set[str] = set()
        self._logits_at: int | None = None

    def calibrate(self, points: Tensor) -> None:
        """Finds the earliest squashed tensor that already decides as the model does."""
        with torch.enable_grad():
            scores, mode = self._trace(points)
        self.obstacles = mode.obstacles
        for index, squashed in enumerate(mode.squashed):
            logits = _columns(squashed) if squashed.ndim and len(squashed) == len(points) else squashed
            if logits.shape == scores.shape and (logits.argmax(1) == scores.argmax(1)).float().mean() > 0.95:
                self._logits_at = index
                self.obstacles.add("squashed output")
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
        batch, mode = self.served.prepare(points), StraightThrough(self.comparisons)
        module = self.served.pipeline.module
        with _bypassed(module if self.bypass else None, batch), mode:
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
            isinstance(output, Tensor) and inputs and _tracked(inputs[0]) and inputs[0].shape == output.shape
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
