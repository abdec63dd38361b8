"""Rebuilds a served model. Only the libraries' own classes are read: a subclass may decide otherwise."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from claimforge.adapters.pipelines import EstimatorPipeline
from claimforge.adapters.served import ServedModel
from claimforge.proof.model import Input, Rebuilt, Unprovable, shares, softmax
from claimforge.proof.readers import lightgbm, scikit, torch_linear, xgboost
from claimforge.proof.readers.preprocessing import kind_of, traced

READERS = {"sklearn": scikit.read, "xgboost": xgboost.read, "lightgbm": lightgbm.read}
SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV")
THRESHOLDS = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


def is_candidate(served: ServedModel) -> bool:
    """Whether it is a kind of model for which users may expect a proof."""
    return type(served.pipeline) is EstimatorPipeline or torch_linear.layer_of(served.pipeline) is not None


def rebuild(served: ServedModel, point: torch.Tensor) -> Rebuilt:
    """`point` is one valid row, in the data's type."""
    if served.traits.randomized or served.traits.batch_dependent:
        raise Unprovable("the model's answer does not depend on its input alone")
    if served.reader.form == "labels":
        raise Unprovable("the model returns labels, not scores")
    if served.pipeline.form.half:
        raise Unprovable("the data is in half precision")
    point = served.missing.as_nan(point) if served.missing else point
    inputs = [Input(column) for column in range(point.shape[1])]
    if served.normaliser is not None:
        mean, std = (
            v.cpu().expand(served.shape).ravel().tolist()
            for v in (served.normaliser.mean, served.normaliser.std)
        )
        inputs = [each.scaled(1, m).scaled(1 / s) for each, m, s in zip(inputs, mean, std, strict=True)]

    def normalised(points: np.ndarray) -> torch.Tensor:
        batch = torch.from_numpy(points).to(point.dtype).reshape(-1, *served.shape)
        return batch if served.normaliser is None else served.normaliser(batch)

    pipeline = served.pipeline
    if not isinstance(pipeline, EstimatorPipeline):
        return torch_linear.read(pipeline, inputs, normalised)
    if len(served.shape) != 1:
        raise Unprovable("the estimator takes inputs with several axes")
    steps, last, threshold = _unwrapped(pipeline.model)

    def transformed(points: np.ndarray) -> Any:
        batch = pipeline.estimator.as_fitted(pipeline.form.batch(normalised(points)))
        for step in steps:
            batch = step.transform(batch)
        return batch

    inputs = [inputs[column] for column in _column_order(pipeline, normalised(point.cpu().numpy()))]
    for step in steps:
        inputs = traced(step, inputs)
    if (read := READERS.get(type(last).__module__.partition(".")[0])) is None or not kind_of(last):
        raise Unprovable(f"the solver does not read {type(last).__name__}")
    model = read(last, inputs, transformed, transformed(point.cpu().numpy()))
    if len(model.bias) != served.classes:
        raise Unprovable("the model does not return one score for each class")
    return _with_threshold(model, pipeline.estimator.odds) if threshold else model


def _unwrapped(model: Any) -> tuple[list[Any], Any, bool]:
    """The transformers, the estimator that follows them, and whether a threshold of its own decides."""
    steps, threshold = list[Any](), False
    while True:
        kind = kind_of(model, "sklearn")
        if kind == "Pipeline":
            *before, model = (step for _, step in model.steps)
            steps += [step for step in before if step not in (None, "passthrough")]
        elif kind in SEARCHES:
            model = model.best_estimator_
        elif kind == "FrozenEstimator":
            model = model.estimator
        elif kind in THRESHOLDS and not threshold:
            if getattr(model, "pos_label", None) is not None or model.response_method == "decision_function":
                raise Unprovable("its threshold is not one on the probability of the second class")
            model, threshold = getattr(model, "estimator_", model.estimator), True
        else:
            return steps, model, threshold


def _column_order(pipeline: EstimatorPipeline, point: torch.Tensor) -> list[int]:
    """The data's columns in the order in which the estimator gets them."""
    batch, order = pipeline.form.batch(point), np.arange(point.shape[1])[None]
    if not isinstance(batch, pd.DataFrame):
        return order[0].tolist()
    if any(str(dtype) == "float16" for dtype in batch.dtypes):
        raise Unprovable("the data is in half precision")
    given = pipeline.estimator.as_fitted(pd.DataFrame(order, columns=batch.columns))
    fitted = pipeline.estimator.columns
    by_name = fitted and kind_of(pipeline.model, "sklearn")
    if by_name and [str(name) for name in given.columns] != fitted:
        raise Unprovable("the data's columns are not those that the model was fitted on")
    return np.asarray(given)[0].tolist()


def _with_threshold(model: Rebuilt, odds: np.ndarray | None) -> Rebuilt:
    if odds is None or model.link not in (softmax, shares):
        raise Unprovable("its threshold is not one on the probability of the second class")
    if model.link is softmax:
        # Near 0 or 1, one rounding of a probability spans a wider range of scores.
        least_lead = model.least_lead / (4 * odds.prod())
        return replace(model, bias=model.bias + np.log(odds), least_lead=least_lead)
    model.trees.values = sparse.csr_array(model.trees.values * odds)
    return replace(model, votes=False)
