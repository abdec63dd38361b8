"""Any ART estimator that has `loss_gradient`, where the model inside it cannot be differentiated directly."""

from functools import partial
from typing import Any

import numpy as np
import torch

from claimforge.adapters.networks.network import Network, Passes

MOST_CLASSES = 10
PROBE = 1e-2  # of the way to another row


class ArtNetwork(Network):
    """The gradient of cross-entropy for class k is minus that of log p(k), so differences of two give a margin's."""

    name = "ART"

    def __init__(self, estimator: Any) -> None:
        super().__init__(partial(_scores, estimator))
        self.estimator = estimator
        self._scale: float | None = None
        self._averaged = False

    def passes(self, compiled: bool, dtype: np.dtype) -> Passes:
        return Passes(self.function, self._gradient)

    def _gradient(self, batch: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self._scale is None:
            self._scale = self._calibrate(batch)
        scores, total = self.function(batch), np.zeros_like(batch)
        weights = (weights * scores if _are_probabilities(scores) else weights).reshape(len(batch), -1)
        for classes in np.argsort(-np.abs(weights), 1).T[:MOST_CLASSES]:
            share = weights[np.arange(len(batch)), classes]
            if share.any():
                total -= np.einsum("n,n...->n...", share, self._loss_gradient(batch, classes))
        return total * self._scale

    def _loss_gradient(self, batch: np.ndarray, classes: np.ndarray) -> np.ndarray:
        labels = (classes[:, None] == np.arange(self.estimator.nb_classes)).astype(np.float32)
        gradient = np.asarray(self.estimator.loss_gradient(batch.copy(), labels))
        return gradient * len(batch) if self._averaged else gradient

    def _calibrate(self, batch: np.ndarray) -> float:
        """Estimators divide their loss by the rows, by the classes or by nothing. Only its size is fitted here."""
        self.extra_rows += 2 * len(batch)
        moved = batch + PROBE * (np.roll(batch, 1, 0) - batch)
        before, after = (_logits(self.function(points)) for points in (batch, moved))
        rival, top = np.argsort(before, 1).T[-2:]
        first, alone = self._loss_gradient(batch, rival), self._loss_gradient(batch[:1], rival[:1])
        slope = first - self._loss_gradient(batch, top)
        self._averaged = bool(np.abs(alone).sum() > len(batch) ** 0.5 * np.abs(first[0]).sum())
        predicted = (slope * (moved - batch)).reshape(len(batch), -1).sum(1) * (
            len(batch) if self._averaged else 1
        )
        change = (after - before)[np.arange(len(batch)), top] - (after - before)[np.arange(len(batch)), rival]
        ratios = np.abs(change[predicted != 0] / predicted[predicted != 0])
        return float(np.median(ratios)) or 1.0 if len(ratios) else 1.0


def _scores(estimator: Any, batch: np.ndarray) -> np.ndarray:
    """ART gives bare labels for a support-vector machine, whose gradient is that of its decision function."""
    model = getattr(estimator, "model", None)
    if hasattr(model, "predict_proba") or not hasattr(model, "decision_function"):
        return estimator.predict(batch)
    scores = estimator.model.decision_function(estimator._apply_preprocessing(batch, None, fit=False)[0])
    return torch.tensor(np.stack([-scores, scores], 1) if scores.ndim == 1 else scores).softmax(1).numpy()


def _are_probabilities(scores: np.ndarray) -> bool:
    return bool((scores >= 0).all() and (np.abs(scores.sum(1) - 1) < 0.02).all())


def _logits(scores: np.ndarray) -> np.ndarray:
    return np.log(scores.clip(1e-38)) if _are_probabilities(scores) else scores
