"""DataFrames as rows of numbers, and back again with the names and types that the user had."""

import hashlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from claimforge.errors import InputError, suggestion
from claimforge.evidence.schema import Column, Feature
from claimforge.tables import respell
from claimforge.threat.tabular.features import with_categories

NO_SUCH_CATEGORY = -1
_dtype = cache(types.pandas_dtype)


def describe(x: Any, declared: Sequence[Feature] | None) -> tuple[list[Column] | None, list[Feature] | None]:
    """The columns of `x` if it is a DataFrame, and the declared features in the order of its columns."""
    if not isinstance(x, pd.DataFrame):
        return None, None if declared is None else list(declared)
    if x.columns.has_duplicates:
        raise InputError(f"x has two columns called {x.columns[x.columns.duplicated()][0]!r}")
    if declared is None:
        for name in x.columns[[not types.is_numeric_dtype(dtype) for dtype in x.dtypes]]:
            raise InputError(
                f"the column {name!r} does not hold numbers: describe it in the threat's features"
            )
        return [_column(x[name], None) for name in x], None
    features = [_filled(f, x[name]) for f, name in zip(_in_order(x, declared), x, strict=True)]
    return [_column(x[name], f) for f, name in zip(features, x, strict=True)], features


def named(frame: pd.DataFrame, columns: Sequence[Column]) -> pd.DataFrame:
    return respell(frame.rename(columns=str), [str(column.name) for column in columns], "the table")


def cells_digest(values: np.ndarray, columns: Sequence[Column]) -> str | None:
    """The same however the categories were numbered. None for a table that has none."""
    if not any(column.values for column in columns):
        return None
    digest = hashlib.sha256()
    for codes, column in zip(values.T, columns, strict=True):
        words = dict(enumerate(map(str, column.values or ())))
        digest.update(
            repr([words.get(code) for code in codes.tolist()]).encode() if words else codes.tobytes()
        )
    return digest.hexdigest()


def encode(frame: pd.DataFrame, columns: Sequence[Column]) -> np.ndarray:
    """Columns are found by name, and others are left out."""
    frame = named(frame, columns)
    values = np.empty((len(frame), len(columns)))
    for i, column in enumerate(columns):
        cells = frame[str(column.name)]
        if column.values is None:
            values[:, i] = cells.to_numpy(np.float64, na_value=np.nan)
        else:
            codes = {str(value): code for code, value in enumerate(column.values)}
            values[:, i] = [codes.get(str(cell), NO_SUCH_CATEGORY) for cell in cells]
            values[cells.isna().to_numpy(), i] = np.nan
    return values


def decode(values: np.ndarray, columns: Sequence[Column]) -> pd.DataFrame:
    by_column = np.array(values.T, order="C")
    return pd.DataFrame({c.name: _cells(v, c) for c, v in zip(columns, by_column, strict=True)}, copy=False)


def is_unnamed(frame: pd.DataFrame, columns: int) -> bool:
    return frame.columns.equals(pd.RangeIndex(columns))


def _cells(values: np.ndarray, column: Column) -> Any:
    if column.values is not None:
        codes = np.nan_to_num(values).round().clip(0, len(column.values) - 1).astype(int)
        cells: Any = np.where(np.isnan(values), np.nan, np.array(column.values, object)[codes])
        if column.levels is not None:
            return pd.Categorical(cells, column.levels, ordered=column.dtype == "ordered category")
        return pd.Series(cells, dtype=column.dtype)
    dtype: Any = _dtype(column.dtype)
    if not isinstance(dtype, np.dtype) and (missing := np.isnan(values)).any():
        return pd.Series(_cells(np.nan_to_num(values), column)).mask(missing)
    with np.errstate(all="ignore"):
        cast = values.astype(getattr(dtype, "numpy_dtype", dtype))
    # An attack's fractional count reaches the model as the attack wrote it.
    if cast.dtype.kind != "f" and not np.array_equal(cast, values):
        return values
    return cast if isinstance(dtype, np.dtype) else pd.Series(cast, dtype=dtype)


def _in_order(x: pd.DataFrame, declared: Sequence[Feature]) -> list[Feature]:
    by_name = {feature.name: feature for feature in declared}
    if is_unnamed(x, len(declared)) and "0" not in by_name:
        return list(declared)
    names = respell(x.iloc[:0].rename(columns=str), list(by_name), "x").columns
    for name in (name for name in names if name not in by_name):
        raise InputError(f"x has a column {name!r} that features does not list: drop it, or describe it")
    return [by_name[name] for name in names]


def _filled(feature: Feature, cells: pd.Series) -> Feature:
    """With the categories that the data shows, unless they were declared."""
    categorical, cells = isinstance(cells.dtype, pd.CategoricalDtype), cells.dropna()
    if feature.categories:
        for value in sorted(
            {_word(v) for v in cells.unique() if str(v) not in feature.categories} - set(feature.categories)
        ):
            raise InputError(
                f"{feature.name!r} holds {value[:40]!r}, which is not among its categories"
                f"{suggestion(value, feature.categories)}"
            )
        return feature
    if feature.categories is None and types.is_numeric_dtype(cells):
        return feature
    if cells.empty:
        raise InputError(f"the column {feature.name!r} has no value at all: drop it, or list its categories")
    ordered = categorical and cells.cat.ordered
    if not (feature.type in ("cat", "bool") or (feature.type == "int" and ordered)):
        raise InputError(
            f"the column {feature.name!r} holds {cells.dtype} values such as {str(cells.iloc[0])[:40]!r}: make "
            "them numbers, or give the feature the type cat"
        )
    seen = cells.cat.categories if categorical else sorted(cells.unique(), key=str)
    return with_categories(feature, [str(value) for value in seen])


def _column(cells: pd.Series, feature: Feature | None) -> Column:
    name = int(cells.name) if isinstance(cells.name, int | np.integer) else str(cells.name)
    if feature is None or feature.categories is None:
        return Column(name=name, dtype=str(cells.dtype))
    levels = cells.cat.categories.tolist() if isinstance(cells.dtype, pd.CategoricalDtype) else None
    seen = levels or cells.dropna().drop_duplicates().tolist()
    known = {word: value for value in seen for word in (_word(value), str(value))}
    if not all(isinstance(value, str | int | float) for value in known.values()):
        raise InputError(f"the categories of {name!r} must be text or numbers: convert them with astype(str)")
    try:
        values = [known[word] if word in known else _like(word, known, levels) for word in feature.categories]
    except ValueError as error:
        raise InputError(
            f"the column {name!r} cannot hold one of its declared categories ({error})"
        ) from None
    ordered = "ordered " * bool(levels and cells.cat.ordered)
    return Column(name=name, dtype=f"{ordered}{cells.dtype}", values=values, levels=levels)


def _word(value: Any) -> str:
    """One missing value turns a column of whole numbers into floats, and 3 into 3.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _like(word: str, known: dict[str, Any], levels: list[Any] | None) -> Any:
    """A declared category that the data lacks, in the type of those that it has."""
    if levels is not None:
        raise ValueError(f"its dtype lacks {word!r}")
    kind = type(next(iter(known.values()), ""))
    return word == "True" if kind is bool else kind(word)
