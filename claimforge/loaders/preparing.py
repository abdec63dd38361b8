"""Brings a file's values into the threat's units and the model's layout."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from claimforge.adapters.adapt import adapt
from claimforge.adapters.pipelines import declared_shape, has_shape, is_art
from claimforge.adapters.sample import Data, read_sample
from claimforge.adapters.state import Snapshot, modules_near, seeded
from claimforge.errors import InputError
from claimforge.loaders.exported import Exported
from claimforge.loaders.foreign import Foreign
from claimforge.threat.declared import as_array, positive

BYTES = "Bytes were divided by 255, to lie within the bounds 0 to 1"
FIRST, LAST = "The channels were moved from last to first", "The channels were moved from first to last"
ADDED, APPENDED = "A channel axis was added in front", "A channel axis was added at the end"
LAYOUTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    FIRST: lambda x: np.moveaxis(x, -1, 1),
    LAST: lambda x: np.moveaxis(x, 1, -1),
    ADDED: lambda x: x[:, None],
    APPENDED: lambda x: x[..., None],
}


def scaled(data: Data, bounds: Any, divide: float | str | None) -> Data:
    if divide is not None:
        amount = positive("divide", divide)
        return _changed(data, _divided(data.x, amount), f"Values were divided by {amount:g}")
    if bounds is None or isinstance(data.x, pd.DataFrame):
        return data
    x, (low, high) = as_array(data.x), (np.asarray(end, dtype=float) for end in bounds)
    if x.dtype.kind not in "iu" or x.max() <= high.max():
        return data
    if x.dtype == np.uint8 and (low == 0).all() and (high == 1).all():
        return _changed(data, _divided(x, 255), BYTES)
    if x.dtype == np.uint8 or (x.max() <= 255 and high.max() <= 1):
        raise InputError(
            f"the data holds whole numbers ({x.dtype}) up to {x.max()}, and the bounds end at {high.max():g}: "
            "use bounds 0,255 if the model takes these, or else bounds 0,1 with --divide 255"
        )
    return data


def _divided(x: Any, amount: float) -> Any:
    return (
        x / amount if isinstance(x, pd.DataFrame) else np.true_divide(as_array(x), amount, dtype=np.float32)
    )


def arranged(data: Data, model: Any, layout: str | None) -> Data:
    """Only a torch module is tried out: a call to anything else may cost money, and would not be counted."""
    if layout not in (None, "channels-first", "channels-last"):
        raise InputError(f"unknown layout {layout!r}: use 'channels-first' or 'channels-last'")
    step = _other_layout(tuple(data.x.shape[1:]))
    if layout:
        if data.x.ndim not in (3, 4):
            raise InputError(f"layout is for images, and each input has shape {tuple(data.x.shape[1:])}")
        needed = step in ((FIRST, ADDED) if layout == "channels-first" else (LAST,))
    elif step is None:
        needed = False
    elif (declared := declared_shape(model)) or is_art(model, "BaseEstimator"):
        one, declared = as_array(data.x[:1]), declared or ()
        step = APPENDED if step == ADDED and declared[-1:] == (1,) else step
        needed = has_shape(LAYOUTS[step](one).shape[1:], declared) and not has_shape(one.shape[1:], declared)
    else:
        two = as_array(data.x[[0, -1]])
        needed = bool(_modules(model) and not _takes(model, two) and _takes(model, LAYOUTS[step](two)))
    return _changed(data, LAYOUTS[step](as_array(data.x)), step) if needed and step else data


def batches_for(model: Any, data: Data) -> str | None:
    """A function around a torch module may take nothing but tensors."""
    wraps_a_module = not isinstance(model, nn.Module) and _modules(model) and isinstance(data.x, np.ndarray)
    return "tensor" if wraps_a_module and _takes(model, data.x[[0, -1]]) == "tensor" else None


def _other_layout(shape: tuple[int, ...]) -> str | None:
    if len(shape) == 3 and (shape[0] <= 4) != (shape[2] <= 4):
        return FIRST if shape[2] <= 4 else LAST
    return ADDED if len(shape) == 2 else None


def _modules(model: Any) -> list[nn.Module]:
    """Empty unless a trial is free. Files and endpoints declare their input, and lay out each batch themselves."""
    if isinstance(model, Foreign | Exported) or not callable(model):
        return []
    return [model] if isinstance(model, nn.Module) else modules_near(model)


def _takes(model: Any, x: np.ndarray) -> str | None:
    """As what the model accepts `x`, if at all."""
    before = Snapshot(_modules(model))
    try:
        for batches, convert in (("array", np.array), ("tensor", torch.tensor)):
            with suppress(Exception), seeded("trial"), torch.no_grad():
                sample = read_sample(convert(x), np.zeros(len(x)))
                adapt(model, sample.form)(sample.x.reshape(x.shape))
                return batches
        return None
    finally:
        before.restore()


def batched(data: Data, batches: str | None) -> Data:
    """The audit hands the user's functions batches of the type that it was given."""
    if batches not in (None, "array", "tensor", "frame"):
        raise InputError(f"unknown batches {batches!r}: use 'array', 'tensor' or 'frame'")
    if batches == "frame" and not isinstance(data.x, pd.DataFrame):
        raise InputError("batches = 'frame' needs a CSV or Parquet file")
    if batches in (None, "frame") or (batches == "tensor" and isinstance(data.x, Tensor)):
        return data
    try:
        x = data.x.to_numpy(np.float64) if isinstance(data.x, pd.DataFrame) else as_array(data.x)
        return replace(data, x=torch.tensor(x) if batches == "tensor" else x)
    except (TypeError, ValueError):
        raise InputError(f"batches = {batches!r} needs data that holds only numbers") from None


def like(data: Data, saved: np.ndarray, divide: float | str | None) -> np.ndarray:
    """An attack's saved output, after what was done to the data. Floats may be in the bounds' units already."""
    if saved.ndim < 2 or not saved.size or saved.dtype.kind not in "biuf":
        return saved
    if divide is not None:
        saved = _divided(saved, positive("divide", divide))
    elif BYTES in data.preparation and saved.dtype.kind in "iu":
        saved = _divided(saved, 255)
    elif BYTES in data.preparation and saved.max() > 127:
        raise InputError(
            f"the data's bytes were divided by 255, and x_adv holds floats up to {saved.max():g}: add "
            "--divide 255 to divide both"
        )
    step = next((step for step in data.preparation if step in LAYOUTS), None)
    return LAYOUTS[step](saved) if step and step == _other_layout(saved.shape[1:]) else saved


def _changed(data: Data, x: Any, step: str) -> Data:
    x = torch.from_numpy(x) if isinstance(data.x, Tensor) else x
    return replace(data, x=x, preparation=(*data.preparation, step))
