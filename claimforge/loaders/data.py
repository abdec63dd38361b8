"""From a spec to inputs and labels. Whatever is done to the values is announced and recorded."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import nn
from torch.utils.data import DataLoader, Dataset

from claimforge.adapters.defaults import cpu_by_default
from claimforge.adapters.sample import Data, class_numbers, read_sample, subsample
from claimforge.config import specs
from claimforge.errors import InputError
from claimforge.loaders.arrays import INPUTS, LABELS, read_array
from claimforge.loaders.code import load_object
from claimforge.loaders.columns import label_column, read_records
from claimforge.loaders.images import read_folder
from claimforge.loaders.labels import numbered
from claimforge.loaders.models import opened
from claimforge.loaders.preparing import arranged, batched, batches_for, scaled
from claimforge.tables import read_table
from claimforge.text import announce

MAX_VALUES = 2**31  # 8 GB as float32


@cpu_by_default()
def load_data(
    spec: str | os.PathLike[str],
    *,
    model: Any = None,
    bounds: Any = None,
    features: Any = None,
    labels: str | os.PathLike[str] | None = None,
    columns: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    rows: int | None = None,
    seed: int = 0,
    divide: float | str | None = None,
    layout: str | None = None,
    size: tuple[int, int] | None = None,
    batches: str | None = None,
) -> Data:
    """Reads arrays, a table, a folder of images or file.py:name. `audit` takes the result in place of x and y.

    With the threat's `bounds`, bytes are brought into them; with its `features`, a table gives those columns.
    With the `model`, images are laid out as it takes them. docs/data.md describes the other arguments.
    """
    spec, labels = os.fspath(spec), None if labels is None else os.fspath(labels)
    if rows is not None and rows < 1:
        raise InputError(f"rows must be at least 1, not {rows}")
    model = opened(model)
    if specs.as_code(spec):
        data = _from_code(spec, rows, seed)
    elif (path := specs.existing(spec)).is_dir():
        data = read_folder(path, labels, classes, model, size, rows, seed, MAX_VALUES)
    else:
        data = _from_file(path, labels, columns, features, model, batches == "frame")
    if size and not Path(spec).expanduser().is_dir():
        raise InputError("size resizes a folder of images; other data is audited at the size that it has")
    data = _subsampled(data, rows, seed)
    if np.prod(data.x.shape) > MAX_VALUES:
        raise InputError(f"the data holds more than {MAX_VALUES:,} values: audit a subsample, with rows")
    if classes:
        data = replace(data, y=numbered(np.asarray(data.y), classes))
    elif isinstance(data.y, np.ndarray) and _numbers_its_classes(model):
        data = replace(data, y=class_numbers(data.y))
    data = arranged(scaled(data, bounds, divide), model, layout)
    data = batched(data, batches or batches_for(model, data))
    for step in data.preparation:
        announce(step[0].lower() + step[1:])
    return data


def _numbers_its_classes(model: Any) -> bool:
    if isinstance(model, nn.Module):
        return not getattr(model, "class_names", None)
    return np.asarray(getattr(model, "classes_", "")).dtype.kind in "iuf"


def _from_file(
    path: Path, labels: str | None, columns: Sequence[str] | None, features: Any, model: Any, frame: bool
) -> Data:
    y = read_column(specs.existing(labels)) if labels and specs.is_file_name(labels) else None
    suffix = path.suffix.lower()
    if suffix in specs.TABLES:
        records = read_records(
            path, labels if y is None else None, y is None, columns, features, model, frame
        )
        return records if y is None else replace(records, y=y)
    if suffix not in specs.ARRAYS:
        advice = (
            "save the sheet as .xlsx" if suffix.startswith((".xls", ".ods")) else "load it in file.py:name"
        )
        raise InputError(
            f"cannot read {path.name} as data: use {', '.join(specs.ARRAYS)}, .csv, .xlsx, .parquet or a "
            f"folder, or {advice}"
        )
    x = read_array(path, INPUTS)
    if y is None and (suffix == ".npy" or np.array_equal(y := read_array(path, LABELS, labels), x)):
        raise InputError(f"{path.name} holds no labels: name their file with --labels (labels=)")
    return Data(x, y, path.stem)


def read_column(path: Path, names: tuple[str, ...] = LABELS) -> np.ndarray:
    """A file with one class for each row."""
    if path.suffix.lower() not in specs.TABLES:
        return np.array(read_array(path, names))
    table = read_table(path)
    return table[label_column(table, names, path.name, ())].to_numpy()


def _from_code(spec: str, rows: int | None, seed: int) -> Data:
    thing, name = load_object(spec), specs.code(spec).name
    if isinstance(thing, Data):
        return thing
    if isinstance(thing, Dataset | DataLoader):
        sample = read_sample(thing, None, rows, seed)
        return replace(sample.source, x=sample.x.reshape(-1, *sample.form.shape), y=sample.given_y, name=name)
    if isinstance(thing, tuple | list) and len(thing) == 2:
        x, y = (part if hasattr(part, "shape") else np.asarray(part) for part in thing)
        return Data(x, y, name)
    raise InputError(f"{spec} must give (x, y), a Dataset or a DataLoader, not {type(thing).__name__}")


def _subsampled(data: Data, rows: int | None, seed: int) -> Data:
    x, y = data.x, data.y
    if x.ndim < 2 or not len(x):
        raise InputError(f"the data must have one row per input and at least one row; its shape is {x.shape}")
    if y.shape[:1] != x.shape[:1]:
        raise InputError(f"the data has {len(x):,} rows, and its labels have shape {tuple(y.shape)}")
    if (chosen := subsample(len(x), rows, seed)) is None:
        return data
    x, y = (
        part.iloc[chosen] if isinstance(part, pd.DataFrame | pd.Series) else part[chosen] for part in (x, y)
    )
    positions = chosen if data.positions is None else data.positions[chosen]
    return replace(data, x=x, y=y, positions=positions, drawn_from=data.drawn_from or len(data.x))
