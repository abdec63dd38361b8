"""What file.py:name names."""

import importlib.util
import inspect
import sys
from functools import cache
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from claimforge.adapters.defaults import users_default_device
from claimforge.config import specs
from claimforge.errors import InputError, one_line, suggestion


def load_object(spec: str, model: Any = None) -> Any:
    """A class or function that needs no arguments, or only one when there is a `model`, is called."""
    file, name, _ = specs.code(spec)
    module = _import(file.resolve())
    try:
        thing = attrgetter(name)(module)
    except AttributeError:
        known = (known for known in vars(module) if not known.startswith("_"))
        raise InputError(f"{file.name} defines no {name!r}{suggestion(name, known)}") from None
    if not (inspect.isfunction(thing) or inspect.isclass(thing)):
        return thing
    parameters = inspect.signature(thing).parameters.values()
    needs = [p for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    if inspect.isclass(thing) and len(needs) > (model is not None):
        raise InputError(
            f"{name} needs arguments: add a function to {file.name} that builds it, and name that"
        )
    if needs and (model is None or len(needs) > 1):
        return thing
    try:
        with users_default_device():
            return thing(*[model] * len(needs))
    except (Exception, SystemExit) as error:
        raise InputError(f"calling {file.name}:{name} raised {one_line(error)}") from error


@cache
def _import(path: Path) -> ModuleType:
    """Once for each file, so that a model and an attack from the same one share their objects."""
    loaded = sys.modules.get(path.stem)
    if loaded is not None and getattr(loaded, "__file__", None) == str(path):
        return loaded
    spec = importlib.util.spec_from_file_location(f"_audited_{path.stem}" if loaded else path.stem, path)
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # for its own imports
    try:
        with users_default_device():
            spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:  # a script's own exit status must not pass for a verdict
        del sys.modules[spec.name]
        raise InputError(f"running {path.name} raised {one_line(error)}") from error
    return module
