"""Follows each column through scikit-learn's transformers. Those that mix columns are refused."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from claimforge.proof.model import Input, Unprovable

Transform = Callable[[np.ndarray], Any]
"""From points to the batch that the last estimator gets."""

SELECTORS = (
    *("VarianceThreshold", "SelectKBest", "SelectPercentile", "SelectFromModel", "RFE", "RFECV"),
    *("SelectFpr", "SelectFdr", "SelectFwe", "GenericUnivariateSelect", "SequentialFeatureSelector"),
)
# Their rounding is not known to keep the order of values, so they are read only where those can be listed.
COLUMNWISE = ("OrdinalEncoder", "QuantileTransformer", "PowerTransformer")
DECIDING = {"predict", "predict_proba", "decision_function", "transform"}


def kind_of(thing: Any, library: str = "") -> str:
    """Its class name; empty if it is from another library, or if a method was replaced on it."""
    own = type(thing).__module__.startswith(library) and not DECIDING & getattr(thing, "__dict__", {}).keys()
    return type(thing).__name__ if own else ""


def traced(step: Any, inputs: Sequence[Input]) -> list[Input]:
    """What comes out of a fitted transformer, given what goes in."""
    if step in (None, "passthrough"):
        return list(inputs)
    if getattr(step, "n_features_in_", len(inputs)) != len(inputs):
        raise Unprovable("the data's columns are not those that the model was fitted on")
    match kind := kind_of(step, "sklearn."):
        case "Pipeline":
            for _, inner in step.steps:
                inputs = traced(inner, inputs)
            return list(inputs)
        case "ColumnTransformer" if not step.transformer_weights:
            parts = ((step._transformer_to_input_indices[name], part) for name, part, _ in step.transformers_)
            kept = ((columns, part) for columns, part in parts if len(columns) and part != "drop")
            return [each for columns, part in kept for each in traced(part, [inputs[i] for i in columns])]
        case "FunctionTransformer" if step.func is None:
            return list(inputs)
        case "StandardScaler":
            return _scaled(inputs, step.mean_ if step.with_mean else None, step.scale_)
        case "RobustScaler":
            return _scaled(inputs, step.center_, step.scale_)
        case "MaxAbsScaler":
            return _clipped(step, _scaled(inputs, None, step.scale_))
        case "MinMaxScaler":
            return _clipped(step, list(map(Input.scaled, inputs, step.scale_, step.min_)))
        case "SimpleImputer" if pd.isna(step.missing_values):
            kept_inputs = [
                each
                for each, fill in zip(inputs, step.statistics_, strict=True)
                if step.keep_empty_features or not pd.isna(fill)
            ]
            flagged = step.indicator_.features_ if step.add_indicator else ()
            return kept_inputs + [inputs[i]._replace(slope=0 * inputs[i].slope) for i in flagged]
        case "Binarizer":
            return [each.stepped() for each in inputs]
        case "KBinsDiscretizer" if step.encode == "ordinal":
            return [each.stepped() for each in inputs]
        case "KBinsDiscretizer":
            return _encoded(inputs, step.n_bins_)
        case "OneHotEncoder":
            return _encoded(inputs, step._n_features_outs)
        case "TargetEncoder":
            return _encoded(inputs, [len(step.encodings_) // len(inputs)] * len(inputs))
        case _ if kind in COLUMNWISE:
            return [each.encoded() for each in inputs]
        case _ if kind in SELECTORS:
            return [inputs[i] for i in step.get_support(indices=True)]
    raise Unprovable(f"the solver does not read the step {type(step).__name__}")


def _scaled(inputs: Sequence[Input], centre: np.ndarray | None, scale: np.ndarray | None) -> list[Input]:
    centre = np.zeros(len(inputs)) if centre is None else centre
    scale = np.ones(len(inputs)) if scale is None else scale
    return [each.scaled(1, c).scaled(1 / s) for each, c, s in zip(inputs, centre, scale, strict=True)]


def _clipped(scaler: Any, inputs: list[Input]) -> list[Input]:
    return [each.stepped() for each in inputs] if getattr(scaler, "clip", False) else inputs


def _encoded(inputs: Sequence[Input], widths: Sequence[int]) -> list[Input]:
    return [each.encoded() for each, width in zip(inputs, widths, strict=True) for _ in range(width)]


def numbers(batch: Any, dtype: type = np.float64) -> np.ndarray:
    """A dense float64 array of the values as they are in `dtype`."""
    if isinstance(batch, pd.DataFrame):
        batch = batch.to_numpy(np.float64, na_value=np.nan)
    return np.asarray(batch.toarray() if sparse.issparse(batch) else batch).astype(dtype).astype(np.float64)


def coded(batch: Any, categories: Callable[[int, int], Sequence[Any] | None]) -> Any:
    """Categorical columns as codes. `categories` gets a column's position among all, and among the categorical."""
    if not isinstance(batch, pd.DataFrame):
        return batch
    batch = batch.copy(deep=False)
    places = [i for i, dtype in enumerate(batch.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    for rank, place in enumerate(places):
        cells, known = batch.iloc[:, place], categories(place, rank)
        codes = (cells if known is None else cells.cat.set_categories(known)).cat.codes
        batch.isetitem(place, np.where(codes < 0, np.nan, codes))
    return batch
