"""Asks a scikit-learn style estimator, or an XGBoost or LightGBM booster, for scores that decide as it does."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from claimforge.text import plain

LIBRARIES = ("sklearn", "xgboost", "lightgbm")
# Their predict() is not simply the highest of their scores.
SECOND_THOUGHTS = ("SVC", "NuSVC", "FixedThresholdClassifier", "TunedThresholdClassifierCV")
LEAD = 1e-4


class Estimator:
    def __init__(self, model: Any) -> None:
        self.model = model
        classes = getattr(model, "classes_", None)
        self.classes: list[Any] | None = None if classes is None else np.asarray(classes).tolist()
        self.columns = _fitted_columns(model)
        *_, last = chain = list(_chain(model))
        methods = ["predict_proba", "decision_function"]
        if type(last).__name__.endswith("SVC"):  # its probabilities are fitted apart from its decisions
            methods = methods[1:] * (getattr(last, "decision_function_shape", "ovr") == "ovr")
        self.method = next((name for name in methods if hasattr(model, name)), "predict")
        trusted = all(
            _library(part) in LIBRARIES and type(part).__name__ not in SECOND_THOUGHTS for part in chain
        )
        self.checked = self.method != "predict" and not trusted
        """Whether predict() is asked as well, to have the last word."""
        threshold = getattr(last, "best_threshold_", getattr(last, "threshold", None))
        known = (
            _library(last) == "sklearn" and self.method == "predict_proba" and isinstance(threshold, float)
        )
        self.odds = np.array([threshold, 1 - threshold]) if known and 0 < threshold < 1 else None  # type: ignore[operator]

    def __call__(self, batch: Any) -> Any:
        batch = self.as_fitted(batch)
        if _library(self.model) == "xgboost" and type(self.model).__name__ == "Booster":
            from xgboost import DMatrix

            return self.model.predict(DMatrix(batch, enable_categorical=True))
        answer = getattr(self.model, self.method)(batch)
        if self.method == "predict":
            return answer
        scores = np.asarray(answer)
        if scores.size == len(scores):
            scores = scores.reshape(-1, 1)
            scores = np.hstack([1 - scores if self.method == "predict_proba" else -scores, scores])
        if self.odds is not None:  # moves the threshold to one half
            scores = scores * self.odds / (scores @ self.odds)[:, None]
        if self.checked:
            return self._agreeing(scores, np.asarray(self.model.predict(batch)))
        # An even vote is no accident of rounding: it goes to the first class, every time.
        even = np.flatnonzero((scores == scores.max(1, keepdims=True)).sum(1) > 1)
        if _library(self.model) == "sklearn":
            scores[even, scores[even].argmax(1)] += LEAD
        return scores

    def as_fitted(self, batch: Any) -> Any:
        """With the column names that the model was fitted with, in their order."""
        if not isinstance(batch, pd.DataFrame):
            named = self.columns and batch.shape[1:] == (len(self.columns),)
            return pd.DataFrame(batch, columns=self.columns) if named else batch
        if not self.columns:
            unnamed = _library(self.model) == "sklearn" and hasattr(self.model, "n_features_in_")
            return batch.to_numpy() if unnamed else batch
        given = {plain(name): name for name in batch.columns}
        if list(batch.columns) == self.columns or not all(plain(name) in given for name in self.columns):
            return batch
        return batch[[given[plain(name)] for name in self.columns]].set_axis(self.columns, axis=1)

    def _agreeing(self, scores: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Where predict() chose a class that does not score highest, that class just overtakes the others."""
        if predicted.size != len(scores) or (self.classes is None and predicted.dtype.kind not in "biu"):
            return scores  # it returns scores too, or names that cannot be matched to columns
        chosen = predicted.reshape(-1, 1) == np.array(self.classes or range(scores.shape[1]))
        rows = chosen.any(1) & (chosen.argmax(1) != scores.argmax(1))
        scores = scores.astype(np.float64)
        scores[rows] = scores[rows].mean(1, keepdims=True) + LEAD * (chosen[rows] - 1 / scores.shape[1])
        return scores


def _library(thing: Any) -> str:
    return type(thing).__module__.partition(".")[0]


def _chain(model: Any) -> Iterator[Any]:
    """The model, then each estimator to which it hands the decision."""
    yield model
    if _library(model) == "sklearn":
        if steps := getattr(model, "steps", None):
            yield from _chain(steps[-1][1])
        elif (
            inner := getattr(model, "best_estimator_", getattr(model, "final_estimator_", None))
        ) is not None:
            yield from _chain(inner)


def _fitted_columns(model: Any) -> list[str]:
    if type(model).__name__ == "Booster":
        names = model.feature_name() if _library(model) == "lightgbm" else model.feature_names
    else:
        names = getattr(model, "feature_names_in_", None)
    return [] if names is None else [str(name) for name in names]
