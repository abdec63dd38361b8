"""The user's description of a table's columns."""

import math
import os
from collections import Counter
from typing import Any

import pandas as pd

from claimforge.errors import InputError
from claimforge.evidence.schema import Feature
from claimforge.tables import read_table, respell
from claimforge.text import plain

COLUMNS = ("feature", "type", "mutable", "min", "max")
OPTIONAL = ("group", "categories")
TYPES = {
    **dict.fromkeys(("real", "float", "continuous", "numeric", "number", "double"), "real"),
    **dict.fromkeys(("int", "integer", "count", "ordinal"), "int"),
    **dict.fromkeys(("cat", "category", "categorical", "nominal"), "cat"),
    **dict.fromkeys(("bool", "boolean", "binary"), "bool"),
}
MUTABLE = {
    **dict.fromkeys(("yes", "true", "1", "1.0", "y"), "yes"),
    **dict.fromkeys(("no", "false", "0", "0.0", "n", "frozen"), "no"),
    **dict.fromkeys(("up", "increase"), "up"),
    **dict.fromkeys(("down", "decrease"), "down"),
}


def read_features(source: Any) -> tuple[Feature, ...]:
    """From a path or a DataFrame. A category that is left for the data to fill in has no categories yet."""
    if isinstance(source, list | tuple) and source and isinstance(source[0], Feature):  # from a bundle
        return tuple(source)
    if isinstance(source, str | os.PathLike):
        table = read_table(source, COLUMNS, text=("feature", "categories"))
    elif isinstance(source, pd.DataFrame):
        named = plain(source.index.name) == "feature"
        table = respell(source.reset_index(drop=not named), COLUMNS, "features")
    else:
        raise InputError(
            f"features must be a CSV path or a DataFrame with the columns {', '.join(COLUMNS)}; "
            f"not {type(source).__name__}"
        )
    table = respell(table, [name for name in OPTIONAL if name in map(plain, table.columns)], "features")
    features = tuple(_feature({str(k): v for k, v in row.items()}) for row in table.to_dict("records"))
    if not features:
        raise InputError("features lists no feature")
    for name, count in Counter(feature.name for feature in features).items():
        if count > 1:
            raise InputError(f"features lists {name!r} {count} times")
    if all(feature.mutable == "no" for feature in features):
        raise InputError("no feature is mutable, so there is no attack to audit")
    return features


def with_categories(feature: Feature, categories: list[str]) -> Feature:
    return feature.model_copy(update={"categories": categories, "min": 0.0, "max": len(categories) - 1.0})


def _feature(row: dict[str, Any]) -> Feature:
    row = {key: value for key, value in row.items() if not _blank(value)}
    if "feature" not in row:
        raise InputError("features has a row without a feature's name")
    name = str(row["feature"]).strip()
    kind = _choice(name, row, "type", TYPES, "real, int, cat or bool")
    mutable = _choice(name, row, "mutable", MUTABLE, "True, False, up or down")
    unlimited = not row.keys() & {"min", "max"}
    named = "categories" in row or (kind == "cat" and unlimited)
    low, high = (0.0, 1.0) if named or (kind == "bool" and unlimited) else _limits(name, row)
    group = str(row["group"]).strip() if "group" in row else None
    if group and (kind == "real" or named or low < 0 or high > 1):
        raise InputError(
            f"feature {name!r} is in the one-hot group {group!r}, so it must be an int from 0 to 1"
        )
    if named and kind == "real":
        raise InputError(
            f"feature {name!r} has categories, so its type must be cat, or int if they are in order"
        )
    if kind == "cat" and named and mutable in ("up", "down"):
        raise InputError(
            f"feature {name!r} cannot move {mutable}: give it the type int if its values are in order"
        )
    feature = Feature(name=name, type=kind, mutable=mutable, min=low, max=high, group=group)
    return with_categories(feature, _categories(row.get("categories", []))) if named else feature


def _blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def _choice(name: str, row: dict[str, Any], key: str, known: dict[str, str], advice: str) -> Any:
    if plain(row.get(key)) not in known:
        raise InputError(f"feature {name!r}: {key} must be {advice}; not {row.get(key, '')!r}")
    return known[plain(row[key])]


def _limits(name: str, row: dict[str, Any]) -> tuple[float, float]:
    try:
        low, high = float(row["min"]), float(row["max"])
    except (KeyError, TypeError, ValueError):
        low = high = math.nan
    if not (math.isfinite(high - low) and low <= high):
        raise InputError(
            f"feature {name!r} needs a finite min and max, in that order, since they scale its distance; "
            f"it has {row.get('min', '')!r} and {row.get('max', '')!r}"
        )
    return low, high


def _categories(cell: Any) -> list[str]:
    values = cell if pd.api.types.is_list_like(cell) else str(cell).split("|")
    return list(dict.fromkeys(str(value).strip() for value in values))
