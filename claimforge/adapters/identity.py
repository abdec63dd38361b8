"""A digest of an attack as it stands, so that a resumed audit never reuses the output of a different one."""

import hashlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

import numpy as np
from torch import Tensor, nn

from claimforge.threat.declared import as_array

DEPTH = 6


def identify(*things: Any) -> str:
    """Covers code, defaults, closures, the globals that code names, attributes and weights.

    It errs toward telling things apart: the only cost of that is running the attack again.
    """
    digest = hashlib.sha256()
    for part in _parts(things, DEPTH, {}):
        digest.update(part)
    return digest.hexdigest()


def _parts(thing: Any, depth: int, seen: dict[int, Any]) -> Iterator[bytes]:
    if isinstance(thing, str | bytes | int | float | np.generic | None):
        yield repr(thing).encode()
    elif isinstance(thing, np.ndarray | Tensor):
        values = as_array(thing)
        yield repr(values.tolist()).encode() if values.dtype == object else values.tobytes()
    elif depth and id(thing) not in seen and not inspect.ismodule(thing):
        seen[id(thing)] = thing  # kept alive, so that its id is not given to another
        yield type(thing).__name__.encode()
        for member in _members(thing):
            yield from _parts(member, depth - 1, seen)


def _members(thing: Any) -> list[Any]:
    if isinstance(thing, dict):
        return [part for pair in thing.items() for part in pair]
    if isinstance(thing, list | tuple):
        return list(thing)
    if isinstance(thing, CodeType):
        return [thing.co_code, *thing.co_names, *thing.co_consts]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, nn.Module):
        return [repr(thing), *thing.parameters(), *thing.buffers()]
    if inspect.ismethod(thing):
        return [thing.__func__, thing.__self__]
    if inspect.isfunction(thing):
        members = [thing.__code__, thing.__defaults__, thing.__kwdefaults__]
        with suppress(ValueError):  # a closure variable that is not yet bound
            names = inspect.getclosurevars(thing)
            members += [value for _, value in sorted({**names.globals, **names.nonlocals}.items())]
        return members
    if inspect.isclass(thing):
        return [thing.__qualname__, vars(thing).get("__call__")]
    return [type(thing), *getattr(thing, "__dict__", {}).values()]
