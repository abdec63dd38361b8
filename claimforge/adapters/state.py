"""Leaves the user's objects and the global random state as they were found."""

import copy
import hashlib
import inspect
import itertools
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from claimforge.devices import has_float64


class Snapshot:
    """The modes, weights, buffers and gradients of some modules."""

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        self.modules: list[nn.Module] = []
        self._modes: dict[nn.Module, bool] = {}
        self._weights: list[tuple[nn.Parameter, Tensor, Tensor, bool, Tensor | None, Tensor | None]] = []
        self._buffers: list[tuple[nn.Module, str, Tensor, Tensor]] = []
        self.include(modules)

    def include(self, modules: Iterable[nn.Module]) -> None:
        """Parts that it already holds keep their earlier state."""
        for module in modules:
            self.modules.append(module)
            for part in module.modules():
                if part not in self._modes:
                    self._modes[part] = part.training
                    self._weights += [
                        (
                            p,
                            p.data,
                            p.data.clone(),
                            p.requires_grad,
                            p.grad,
                            None if p.grad is None else p.grad.clone(),
                        )
                        for p in part.parameters(recurse=False)
                    ]
                    self._buffers += [
                        (part, n, b, b.data.clone()) for n, b in part.named_buffers(recurse=False)
                    ]

    def restore(self) -> None:
        for part, training in self._modes.items():
            part.training = training
        for weight, storage, values, requires_grad, grad, grad_values in self._weights:
            weight.grad = None
            weight.data = storage.copy_(values)
            weight.requires_grad_(requires_grad)
            if grad is not None and grad_values is not None:
                grad.data = grad_values.clone()
                weight.grad = grad
        self.restore_buffers()

    def restore_buffers(self) -> None:
        for part, name, buffer, values in self._buffers:
            buffer.data.copy_(values)
            setattr(part, name, buffer)


def device_of(model: Any) -> torch.device | None:
    """None for anything but a module that holds tensors."""
    tensors = itertools.chain(model.parameters(), model.buffers()) if isinstance(model, nn.Module) else ()
    return next((tensor.device for tensor in tensors), None)


def on_device(module: nn.Module, device: torch.device) -> nn.Module:
    """The module if it is there already, and otherwise a copy: `to` moves a module in place."""
    if device_of(module) in (None, device):
        return module
    twin = copy.deepcopy(module)
    return (twin if has_float64(device) else twin.float()).to(device)


def modules_near(function: Any) -> list[nn.Module]:
    """The modules that a function names, or holds through an object that it names, such as an attack's `model`."""
    near = [function, getattr(function, "__self__", None)]
    with suppress(TypeError, ValueError):  # not a plain function
        names = inspect.getclosurevars(function)
        near += [*names.nonlocals.values(), *names.globals.values()]
    objects = [thing for thing in near if not (inspect.ismodule(thing) or inspect.isclass(thing))]
    near += [part for thing in objects for part in getattr(thing, "__dict__", {}).values()]
    return [thing for thing in near if isinstance(thing, nn.Module)]


def derive_seed(*key: object) -> int:
    """A seed that depends on the key alone, never on what ran before."""
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:4])


@contextmanager
def seeded(*key: object) -> Iterator[None]:
    """Seeds every global generator that a user's model or attack may draw from, and puts them back after."""
    seed = derive_seed(*key)
    python, numpy = random.getstate(), np.random.get_state()
    gpus = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []
    apple = torch.mps.get_rng_state() if torch.backends.mps.is_available() else None
    with torch.random.fork_rng(gpus, device_type="cuda"):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed_all(seed)
        if apple is not None:
            torch.mps.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
            if apple is not None:
                torch.mps.set_rng_state(apple)
