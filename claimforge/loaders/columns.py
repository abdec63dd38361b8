"""Splits a table into the model's inputs and the labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from claimforge.adapters.sample import Data
from claimforge.errors import InputError, suggestion
from claimforge.loaders.arrays import LABELS
from claimforge.loaders.foreign import Foreign
from claimforge.tables import read_table
from claimforge.tables.cells import MISSING
from claimforge.text import plain
from claimforge.threat.tabular.features import read_features


@dataclass(frozen=True)
class Records(Data):
    columns: tuple[str, ...] = ()


def read_records(
    path: Path,
    label: str | None,
    labelled: bool,
    columns: Sequence[str] | None,
    features: Any,
    model: Any,
    frame: bool,
) -> Records:
    """A DataFrame where the model or the threat goes by column names, and an array otherwise."""
    declared = () if features is None else read_features(features)
    by_model, by_threat = _model_columns(model), [feature.name for feature in declared]
    worded = {plain(f.name) for f in declared if f.type == "bool" or f.categories is not None}
    # These stay text even where this file happens to hold no code with a leading zero.
    coded = [f.name for f in declared if any(re.fullmatch(r"0\d+", word) for word in f.categories or ())]
    wanted = list(columns or by_model or by_threat)
    table = read_table(path, [*wanted, *filter(None, [label])], coded)
    label = label or (label_column(table, LABELS, path.name, wanted) if labelled else None)
    if label in wanted:
        raise InputError(f"the column {label!r} cannot be both an input and the label")
    x = table[wanted or [name for name in table.columns if name != label]].copy()
    y = None if label is None else table[label]
    if y is not None:
        _refuse(y.isna() | y.isin([np.inf, -np.inf]), path.name, "is empty, NaN or infinite")
        _require_one_kind(y, path.name)
    for name in x:
        _refuse(x[name].isin([np.inf, -np.inf]), path.name, "is infinite")
        if plain(name) not in worded and not isinstance(x[name].dtype, pd.CategoricalDtype):
            x[name] = as_numbers(x[name], path.name, "; if it is a category, say so in the threat's features")
    if x.empty:
        raise InputError(f"{path.name} has no column but the labels")
    # Nothing but the user's eye can tell that a model without column names wants another order.
    order = "the model's" if by_model else "the features'" if by_threat else "the file's"
    note = f"The inputs are {x.shape[1]} columns of {path.name}, from {x.columns[0]} to {x.columns[-1]}"
    note += f", in {order} order" * (not columns) + f", and the label is {label}" * (y is not None)
    notes = [note]
    if (missing := x.isna()).any(axis=None):
        row, column = np.argwhere(missing.to_numpy())[0]
        first = f"the first for {x.columns[column]} in {x.index.name} {x.index[row]}"
        notes.append(f"Values are missing in {missing.any(axis=1).sum():,} of {len(x):,} rows, {first}")
    inputs = x.reset_index(drop=True) if by_model or by_threat or frame else x.to_numpy(_precision(model))
    return Records(
        inputs,
        None if y is None else np.array(y.tolist()),
        path.stem,
        preparation=tuple(notes),
        columns=tuple(x.columns),
    )


def _precision(model: Any) -> type[np.floating]:
    """Text has none of its own, and an attack hands its batches straight to a torch model."""
    weights = list(model.parameters()) if isinstance(model, torch.nn.Module) else []
    return np.float32 if weights and weights[0].dtype != torch.float64 else np.float64


def label_column(table: pd.DataFrame, usual: Sequence[str], where: str, inputs: Sequence[str]) -> str:
    """The one column that is not an input, or else the one with a usual name."""
    others = [name for name in table.columns if name not in inputs]
    found = others if len(others) == 1 else [name for name in others if plain(name) in usual]
    if len(found) != 1:
        listed = suggestion("", map(str, found or reversed(others)))
        raise InputError(
            f"cannot tell which column of {where} holds the labels: name it with --labels{listed}"
        )
    return found[0]


def _model_columns(model: Any) -> list[str]:
    if isinstance(model, Foreign):
        return [port.name for port in model.ports] if len(model.ports) > 1 else []
    names = [str(name) for name in getattr(model, "feature_names_in_", ())]
    return [] if names[:1] == ["Column_0"] else names  # what LightGBM calls an array's columns


def _refuse(cells: pd.Series, where: str, fault: str) -> None:
    if cells.any():
        raise InputError(
            f"{where}, {cells.index.name} {cells.idxmax()}: {cells.name!r} {fault}, as in {cells.sum():,} of "
            f"{len(cells):,} rows; fill or drop them"
        )


def as_numbers(column: pd.Series, where: str, advice: str = "") -> pd.Series:
    """Where a number is due, 007 is seven."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    numbers = pd.to_numeric(column, errors="coerce")
    if (text := numbers.isna() & ~column.fillna("").astype(str).str.lower().isin(MISSING)).any():
        raise InputError(
            f"{where}, {column.index.name} {text.idxmax()}: {column.name!r} holds "
            f"{str(column[text].iloc[0])[:40]!r}, which is not a number{advice}"
        )
    return numbers


def _require_one_kind(labels: pd.Series, where: str) -> None:
    """One stray word among class numbers would turn them all into names."""
    if pd.to_numeric(labels, errors="coerce").notna().mean() > 0.9:
        as_numbers(labels, where)
