"""Reads the data that a bundle says it audited, and prepares it as the bundle records."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.utils.data import DataLoader, Dataset

from claimforge.adapters import frames
from claimforge.adapters.sample import Data, Form, FrameForm, Sample, read_sample
from claimforge.config.keys import FOR_DATA, Config
from claimforge.config.reading import read_file
from claimforge.errors import InputError
from claimforge.evidence.privacy import is_hidden
from claimforge.evidence.schema import Column, DataRecord, Evidence
from claimforge.loaders.data import load_data
from claimforge.loaders.preparing import LAYOUTS, scaled
from claimforge.threat.declared import as_array


class OtherData(Exception):
    """The data can be read, but cannot be what was audited."""


def recorded_sample(
    given: Any, labels: str | None, model: Any, evidence: Evidence, rows: np.ndarray
) -> Sample:
    """`given` holds the audited `rows`, or the whole that they were drawn from. Without labels, `y` is empty."""
    record = evidence.data
    if isinstance(given, str | os.PathLike):
        data = _from_spec(os.fspath(given), labels, model, evidence, rows)
    elif isinstance(given, Dataset | DataLoader):
        whole = read_sample(given, None)
        data = Data(whole.x.reshape(-1, *whole.form.shape), whole.given_y)
    else:
        pair = isinstance(given, tuple) and len(given) == 2
        data = given if isinstance(given, Data) else Data(*given) if pair else Data(given, None)
    if not hasattr(data.x, "shape"):
        raise InputError(f"data must be a file, (x, y) or x, as for the audit; not {type(given).__name__}")
    x, y = data.x if isinstance(data.x, pd.DataFrame) else as_array(data.x), data.y
    if len(x) == record.drawn_from:
        x, y = getattr(x, "iloc", x)[rows], None if y is None else as_array(y)[rows]
    if len(x) != record.rows:
        raise OtherData(
            f"it has {len(x):,} rows, and the audited data had {record.drawn_from or record.rows:,}"
        )
    x = _prepared(replace(data, x=x), record, from_file=isinstance(given, str | os.PathLike))

    form = Form(tuple(record.shape), torch.device("cpu") if evidence.model.takes == "tensor" else None)
    if record.columns:
        columns = [_with_hidden_values(column, x) for column in record.columns]
        form = FrameForm(form.shape, None, tuple(columns))
    values = form.take(x)
    if values.shape[1:] != form.shape:
        raise OtherData(f"each input has shape {values.shape[1:]}, and the audited ones had {form.shape}")
    sample = read_sample(values.astype(record.dtype), np.zeros(len(x)) if y is None else y)
    return replace(sample, form=form, y=sample.y[:0] if y is None else sample.y)


def _from_spec(spec: str, labels: str | None, model: Any, evidence: Evidence, rows: np.ndarray) -> Data:
    record = evidence.data
    options: dict[str, Any] = {"labels": labels, "features": evidence.threat.features}
    if spec.lower().endswith(".toml"):
        config = Config.model_validate(read_file(Path(spec).expanduser()))
        if config.data is None:
            raise InputError(f"{spec} names no data")
        spec, options = config.data, options | config.some(*FOR_DATA)
    elif record.columns and not evidence.threat.features:
        options |= {"columns": [str(column.name) for column in record.columns], "batches": "frame"}
    if resized := next((step for step in record.preparation if step.startswith("Images were resized")), None):
        size = tuple(map(int, re.findall(r"\d+", resized)))
        options |= {"size": size} if "bilinearly" in resized else {"model": model}
    # The same draw reads only the audited rows, which matters for a folder of images.
    options.update(rows=record.rows if record.drawn_from else None, seed=evidence.settings.seed)
    data = load_data(spec, **options)
    if data.positions is None or np.array_equal(data.positions, rows):
        return data
    options["rows"] = None
    return load_data(spec, **options)


def _prepared(data: Data, record: DataRecord, from_file: bool) -> Any:
    """Floats that are passed in Python are taken to be in the audit's units already."""
    for step in record.preparation:
        divided = re.match(r"\w+ were divided by ([\d.e+-]+)", step)
        done = any(" were divided by " in each for each in data.preparation)
        if divided and not done and (from_file or np.asarray(data.x).dtype.kind in "iu"):
            data = scaled(data, None, divided[1])
        elif step in LAYOUTS and list(data.x.shape[1:]) != record.shape:
            data = replace(data, x=LAYOUTS[step](data.x))
    return data.x


def _with_hidden_values(column: Column, x: Any) -> Column:
    """The data's own values take the places of those that the bundle hides."""
    if not (column.values and any(map(is_hidden, column.values)) and isinstance(x, pd.DataFrame)):
        return column
    known = set(map(str, column.values))
    seen = frames.named(x, [column])[str(column.name)].dropna().drop_duplicates().tolist()
    unknown = iter(sorted((value for value in seen if str(value) not in known), key=str))
    values = [next(unknown, value) if is_hidden(value) else value for value in column.values]
    return column.model_copy(update={"values": values, "levels": column.levels and values})
