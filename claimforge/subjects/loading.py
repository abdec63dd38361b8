"""Models, attacks and data named on the command line."""

import importlib.util
import inspect
import sys
import zipfile
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from claimforge.errors import InputError, one_line


def load_object(spec: str, model: Any = None) -> Any:
    """What `file.py:name` names. A class or function that needs no arguments, or only `model`, is called."""
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py") or not name:
        raise InputError(f"{spec!r} must have the form file.py:name")
    module = _import(Path(file).resolve())
    if not hasattr(module, name):
        raise InputError(f"{file} defines no {name!r}")
    thing = getattr(module, name)
    if not (inspect.isfunction(thing) or inspect.isclass(thing)):
        return thing
    needs = [
        p.name
        for p in inspect.signature(thing).parameters.values()
        if p.default is p.empty and "VAR" not in p.kind.name
    ]
    if needs and (model is None or len(needs) > 1):
        return thing
    try:
        return thing(*[model] * len(needs))
    except Exception as error:
        raise InputError(f"calling {spec} raised {one_line(error)}") from error


@cache
def _import(path: Path) -> ModuleType:
    """Once for each file, so that a model and an attack from the same one share their objects."""
    if not path.is_file():
        raise InputError(f"{path.name}: no such file in {path.parent}")
    loaded = sys.modules.get(path.stem)
    if loaded is not None and getattr(loaded, "__file__", None) == str(path):
        return loaded
    spec = importlib.util.spec_from_file_location(f"_audited_{path.stem}" if loaded else path.stem, path)
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # for its own imports
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[spec.name]
        raise InputError(f"running {path.name} raised {one_line(error)}") from error
    return module


def load_data(path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            if missing := {"x", "y"} - set(arrays):
                raise InputError(f"{path} has no array {sorted(missing)[0]!r}; it holds {sorted(arrays)}")
            return arrays["x"], arrays["y"]
    except InputError:
        raise
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(f"{path} is not an .npz file of plain arrays") from None
