"""Files of arrays. None of them is allowed to run code."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from claimforge.errors import InputError, one_line, suggestion
from claimforge.text import plain
from claimforge.threat.declared import as_array

INPUTS = ("x", "x_test", "test_x", "images", "test_images", "inputs", "data", "features")
LABELS = ("y", "y_test", "test_y", "labels", "test_labels", "label", "targets", "target", "class")


def read_tensors(path: Path) -> Any:
    """The content of a .safetensors file, or of one from `torch.save`."""
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path.name} is not a file of plain tensors, and opening anything else could run code: save only "
            "the tensors (for a model, its state_dict()), or load it yourself and use file.py:name"
        ) from None
    except (SafetensorError, RuntimeError, EOFError, ValueError, LookupError) as error:
        raise InputError(f"{path.name} is not a readable file of tensors ({one_line(error)})") from None


def read_array(path: Path, names: tuple[str, ...], chosen: str | None = None) -> np.ndarray:
    """The array called `chosen`, or else by the first of `names` that the file has, or else its only one."""
    if path.suffix.lower() not in (".npy", ".npz"):
        return _pick(read_tensors(path), names, chosen, path.name)
    try:
        # Mapped, so that a subsample of a large file reads little of it.
        content = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(content, np.ndarray):
            return _pick(content, names, chosen, path.name)
        with content:
            return _pick(content, names, chosen, path.name)
    except InputError:
        raise
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{path.name} is not a NumPy file of plain arrays (pickled ones are not read)"
        ) from None


def _pick(content: Any, names: tuple[str, ...], chosen: str | None, where: str) -> np.ndarray:
    if isinstance(content, tuple | list) and len(content) == 2:
        content = dict(zip("xy", content, strict=True))
    if not isinstance(content, Mapping):
        return as_array(content)
    keys = {plain(key): key for key in content}
    for name in [chosen] if chosen else names:
        if plain(name) in keys:
            return as_array(content[keys[plain(name)]])
    if len(keys) == 1 and not chosen:
        return as_array(content[next(iter(content))])
    raise InputError(
        f"{where} has no array {chosen or names[0]!r}{suggestion(chosen or '', map(str, content))}"
    )
