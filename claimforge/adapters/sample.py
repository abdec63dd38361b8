"""The user's data, checked and flattened, and the way back to the type that they passed."""

import hashlib
import math
from collections.abc import Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Subset

from claimforge.adapters import frames
from claimforge.adapters.keras_data import drained, is_keras_data
from claimforge.adapters.networks import framework_of, in_framework
from claimforge.errors import InputError, one_line
from claimforge.evidence.schema import Column, DataRecord, Feature
from claimforge.threat.declared import as_array
from claimforge.threat.missing import Missing


@dataclass(frozen=True)
class Form:
    """How the user's code expects a batch."""

    shape: tuple[int, ...]
    device: torch.device | None
    """None for NumPy arrays."""
    half: torch.dtype | None = field(default=None, kw_only=True)
    """The type of tensors that came in half precision. Points are kept in float32 all the same."""
    framework: str | None = field(default=None, kw_only=True)
    """For data that came as TensorFlow's or JAX's tensors."""

    @property
    def takes(self) -> Literal["array", "tensor", "frame"]:
        return "array" if self.device is None else "tensor"

    def batch(self, points: Tensor) -> Any:
        return self.give(points.reshape(-1, *self.shape).to(self.half or points.dtype))

    def give(self, values: Tensor) -> Any:
        """Always a copy: the user's code may write to it."""
        if self.device is not None:
            return values.to(self.device, copy=True)
        array = values.detach().cpu().numpy().copy()
        return in_framework(self.framework, array) if self.framework else array

    def take(self, batch: Any) -> np.ndarray:
        """The inverse of `batch`, before flattening."""
        return as_array(batch)


@dataclass(frozen=True)
class FrameForm(Form):
    """Batches are DataFrames with the user's columns."""

    columns: tuple[Column, ...]

    @property
    def takes(self) -> Literal["frame"]:
        return "frame"

    def batch(self, points: Tensor) -> pd.DataFrame:
        return frames.decode(points.detach().cpu().numpy(), self.columns)

    def take(self, batch: Any) -> np.ndarray:
        if not isinstance(batch, pd.DataFrame):
            return as_array(batch)
        names = [column.name for column in self.columns]
        unnamed = frames.is_unnamed(batch, len(names))
        return frames.encode(batch.set_axis(names, axis=1) if unnamed else batch, self.columns)


@dataclass(frozen=True)
class Data:
    """Inputs and labels read from files, with what was done to them. `audit` takes one in place of x and y."""

    x: Any
    y: Any
    name: str | None = None
    positions: np.ndarray | None = None
    """For a subsample, where each row stands in the whole; ascending."""
    drawn_from: int | None = None
    preparation: tuple[str, ...] = ()


def subsample(total: int, rows: int | None, seed: int) -> np.ndarray | None:
    """The ascending positions of a seeded random subsample; None when that is everything."""
    if rows is None or rows >= total:
        return None
    return np.sort(np.random.default_rng(seed).choice(total, rows, replace=False))


@dataclass(frozen=True)
class Sample:
    x: Tensor
    """(rows, features) on the CPU, in float32 or float64. It may share the user's memory: never write to it."""
    y: np.ndarray
    """As the user spelled them; `class_indices` turns them into classes."""
    form: Form
    given_y: np.ndarray
    """Exactly as passed, one-hot perhaps, for the user's own attack."""

    source: Data = Data(None, None)
    """Where the rows came from. Its own x and y are not kept."""
    features: list[Feature] | None = None
    """For a table: the threat's features, in the order of the columns."""
    missing: Missing | None = None
    """If set, `x` holds its placeholders where values are missing."""

    def with_placeholders(self) -> "Sample":
        """Ready for an audit, whose arithmetic cannot take NaN."""
        if self.x.shape[1:] != self.form.shape or not self.x.isnan().any():
            return self
        missing = Missing.of(self.x)
        return replace(self, x=missing.filled(self.x), missing=missing)

    def with_nan(self, points: Tensor) -> Tensor:
        """Flat points as the user knows them."""
        return self.missing.as_nan(points) if self.missing else points

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Row numbers as the user knows them."""
        return rows if self.source.positions is None else self.source.positions[rows]

    def user_labels(self, rows: Tensor) -> Any:
        labels = self.given_y[rows.numpy()]
        if self.form.takes == "frame" and labels.ndim == 1:
            return pd.Series(labels)
        return (
            labels
            if self.form.device is None
            else torch.as_tensor(class_numbers(labels), device=self.form.device)
        )

    def only(self, rows: Tensor, labels: Tensor) -> "Sample":
        """Some rows, labelled by class number."""
        return Sample(self.x[rows], labels.cpu().numpy(), self.form, labels.cpu().numpy())

    def cut(self, values: Any) -> Any:
        """Something with an entry for each row of the whole, cut down to the subsample."""
        whole = self.source.positions is not None and getattr(values, "shape", ())[:1] == (
            self.source.drawn_from,
        )
        return getattr(values, "iloc", values)[self.source.positions] if whole else values

    def record(self, name: str | None) -> DataRecord:
        x = self.with_nan(self.x).numpy()
        missing = int(np.isnan(x).sum()) if len(self.form.shape) == 1 else 0
        x = np.where(np.isnan(x), np.nan, x) if missing else x  # NaN has many bit patterns
        digest = hashlib.sha256(x.data)
        digest.update(repr((self.form.shape, self.y.tolist())).encode())
        columns = list(self.form.columns) if isinstance(self.form, FrameForm) else None
        return DataRecord(
            name=name or self.source.name,
            drawn_from=self.source.drawn_from,
            preparation=list(self.source.preparation),
            sha256=digest.hexdigest(),
            rows=len(self.x),
            shape=list(self.form.shape),
            dtype=str(self.x.dtype).removeprefix("torch."),
            columns=columns,
            cells_sha256=frames.cells_digest(x, columns or []),
            missing=missing,
        )


def read_sample(
    x: Any, y: Any, rows: int | None = None, seed: int = 0, features: Sequence[Feature] | None = None
) -> Sample:
    """With `rows`, a seeded random subsample of that size."""
    source = x if isinstance(x, Data) else Data(x, y)
    x, y = source.x, source.y
    if (
        isinstance(x, Dataset)
        and isinstance(x, Sized)
        and y is None
        and (chosen := subsample(len(x), rows, seed)) is not None
    ):
        source, x = replace(source, positions=chosen, drawn_from=len(x)), Subset(x, chosen.tolist())
    sample = _read(x, y, features)
    if (chosen := subsample(len(sample.x), rows, seed)) is not None:
        positions = chosen if source.positions is None else source.positions[chosen]
        source = replace(source, positions=positions, drawn_from=source.drawn_from or len(sample.x))
        sample = replace(sample, x=sample.x[chosen], y=sample.y[chosen], given_y=sample.given_y[chosen])
    return replace(sample, source=replace(source, x=None, y=None))


def _read(x: Any, y: Any, declared: Sequence[Feature] | None) -> Sample:
    if isinstance(x, Dataset | DataLoader):
        x, y = _drain(x, y)
    elif is_keras_data(x):
        x, y = drained(x, y)
    if y is None:
        raise InputError("y is missing: pass one true label for each row of x")
    if framework := None if isinstance(x, list) else framework_of(x):
        x = as_array(x)
    columns, features = frames.describe(x, declared)
    if columns:
        single = all(column.dtype == "float32" for column in columns)
        x = frames.encode(x, columns).astype(np.float32 if single else np.float64)
    inputs, labels = _numbers(x, exact=features is not None), _labels(y)
    if features is not None:
        _check_features(features, inputs.shape[1:])
    if len(inputs) != len(labels):
        raise InputError(f"x has {len(inputs):,} rows but y has {len(labels):,}")
    flat = torch.from_numpy(inputs.reshape(len(inputs), -1))
    # A row's extremes show any NaN or infinity in it, without a mask as large as the data.
    bad = (~(flat.amax(1).isfinite() & flat.amin(1).isfinite())).nonzero()
    if inputs.ndim == 2:  # a table may have missing values
        bad = bad[flat[bad[:, 0]].isinf().any(1)]
    if len(bad):
        raise InputError(f"x has NaN or infinite values in {len(bad):,} rows, first in row {int(bad[0])}")
    half = x.dtype if isinstance(x, Tensor) and x.dtype in (torch.float16, torch.bfloat16) else None
    form = Form(inputs.shape[1:], x.device if isinstance(x, Tensor) else None, half=half, framework=framework)
    form = FrameForm(form.shape, None, tuple(columns)) if columns else form
    return Sample(flat, labels, form, as_array(y), features=features)


def _check_features(features: list[Feature], shape: tuple[int, ...]) -> None:
    if shape != (len(features),):
        raise InputError(f"features lists {len(features):,} columns, but a row of x has shape {shape}")
    for feature in features:
        if feature.categories == []:
            raise InputError(f"feature {feature.name!r} needs a min and a max, since x is not a DataFrame")


def class_numbers(labels: np.ndarray) -> np.ndarray:
    """Labels such as "07" as numbers, for a model that does not name its classes. Any others come back as they are."""
    digits = labels.dtype.kind in "OU" and all(
        str(label).isdecimal() and len(str(label)) < 16 for label in labels.flat
    )
    return labels.astype(np.int64) if digits else labels


def class_indices(labels: np.ndarray, names: list[Any] | None, what: str = "y") -> Tensor:
    """Labels as columns of the model's output. `names` are the model's own classes, where it has any."""
    if not (names and isinstance(names[0], str)):
        labels = class_numbers(labels)
    if names is not None:
        index = {key: i for i, name in enumerate(names) for key in (str(name), name)}
        found = [index.get(label, index.get(str(label))) for label in labels.tolist()]
        unknown = [label for label, place in zip(labels.tolist(), found, strict=True) if place is None]
        if not unknown:
            return torch.tensor(found, dtype=torch.int64)
        if labels.dtype.kind not in "biuf" or not isinstance(names[0], str):
            raise InputError(
                f"{what} holds {unknown[0]!r}, which is not one of the model's classes {names[:12]}"
            )
    if labels.dtype.kind not in "biuf" or (labels != np.round(labels.astype(np.float64))).any():
        raise InputError(
            f"{what} must hold whole class numbers, counted from 0; it holds {labels.tolist()[:3]}"
        )
    return torch.from_numpy(labels.astype(np.int64))


def _numbers(x: Any, exact: bool) -> np.ndarray:
    """With `exact`, whole numbers get float64: a table's may be too large for float32."""
    try:
        values = as_array(x)
        double = values.dtype == np.float64 or (exact and values.dtype.kind != "f")
        values = np.require(values, np.float64 if double else np.float32, ["C", "W"])
    except (TypeError, ValueError) as error:
        raise InputError(f"x must be an array of numbers ({one_line(error)})") from None
    if values.ndim < 2 or not math.prod(values.shape):
        raise InputError(f"x must have one row per input and at least one row; its shape is {values.shape}")
    return values


def _labels(y: Any) -> np.ndarray:
    labels = as_array(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(1)
    if labels.ndim != 1:
        raise InputError(f"y must hold one label per row, or be one-hot; its shape is {labels.shape}")
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise InputError(f"y has NaN or infinite values, first in row {np.argmin(np.isfinite(labels))}")
    return labels


def _drain(source: Dataset[Any] | DataLoader[Any], y: Any) -> tuple[Tensor, Any]:
    loader = source if isinstance(source, DataLoader) else DataLoader(source, batch_size=256)
    try:
        batches = [(batch,) if isinstance(batch, Tensor) else tuple(batch) for batch in loader]
        inputs = torch.cat([batch[0] for batch in batches])
        return inputs, np.concatenate([as_array(batch[1]) for batch in batches]) if y is None else y
    except (TypeError, IndexError, RuntimeError, ValueError) as error:
        raise InputError(
            f"the dataset must yield (tensor, label) pairs of one shape ({one_line(error)})"
        ) from None
