"""Watches a torch forward pass, and gives each flat operation in it a slope going backward."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from claimforge.adapters.bridge import attach

STEPS = {"round", "floor", "ceil", "trunc", "fix", "sign", "sgn", "heaviside", "bucketize"}
THRESHOLDS = {"sign", "sgn", "heaviside"}
Thresholds = Literal["hard", "linear", "smooth"]
"""Going backward, a comparison has no slope, the slope of its difference, or that of a sigmoid of it."""
# The sigmoid's width, as a share of the mean distance from the threshold.
SMOOTH_WIDTH = 0.25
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


def tracked(thing: Any) -> bool:
    return isinstance(thing, Tensor) and thing.requires_grad and not isinstance(thing, nn.Parameter)


def _in_place(func: Any) -> bool:
    return func.__name__.partition(".")[0].endswith("_") and not func.__name__.startswith("__")


def _smooth_step(lead: Tensor) -> Tensor:
    """Only values near the threshold pass a gradient, as when a spiking network is trained."""
    rows = lead.detach().abs().reshape(len(lead) if lead.ndim else 1, -1)
    width = (SMOOTH_WIDTH * rows.mean(1)).clamp_min(1e-12).reshape(lead.shape[:1] + (1,) * (lead.ndim - 1))
    return torch.sigmoid(lead / width)


class StraightThrough(TorchFunctionMode):
    """Watches one forward pass. Steps, casts, detaching and trips through NumPy become the identity going back."""

    def __init__(self, thresholds: Thresholds) -> None:
        super().__init__()
        self.thresholds = thresholds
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
        if not torch.is_grad_enabled() and tracked(args[0]):
            # Inside an autograd.Function, and only there or in inference mode, forward-mode AD is off too.
            custom = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
            self.obstacles.add("a hand-written autograd.Function" if custom else "no_grad")
        with torch.inference_mode(False), torch.enable_grad():
            if self._exported and name != "__setitem__":
                args = tuple(self._rejoin(arg) for arg in args)
            result = self._apply(name.strip("_"), func, args, kwargs)
        for tensor in (args[0], result):
            if tracked(tensor) and tensor.ndim > 1:
                self._latest[tensor.shape] = tensor
        return result

    def _apply(self, name: str, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        first, rest = args[0], args[1:]
        if name in EXPORTS and (tracked(first) or id(first) in self._shadows):
            self.obstacles.add("NumPy")
            self._exported = True
            return func(first.detach(), *rest, **kwargs)
        if any(id(arg) in self._shadows for arg in args):
            return self._follow(name, func, args, kwargs)
        if not tracked(first):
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
        if name in THRESHOLDS and self.thresholds == "smooth":
            return _smooth_step(first) * (1 if name == "heaviside" else 2)
        if name in STEPS or name in CASTS:
            return first
        if name in ("floordiv", "floor_divide") or kwargs.get("rounding_mode"):
            return first / rest[0]
        if name in ("remainder", "mod", "fmod", "frac"):  # x - x % step is a rounding
            return first * 0
        if name in COMPARISONS and self.thresholds != "hard" and rest:
            lead = COMPARISONS[name] * (first - rest[0])
            return _smooth_step(lead) if self.thresholds == "smooth" else lead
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
                if tracked(soft) and soft.shape == hard.shape:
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
