"""An ART estimator as the served model, with its preprocessing and defences."""

import copy
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from claimforge.adapters.bridge import Pullback, through
from claimforge.adapters.defaults import users_default_device
from claimforge.adapters.keras_model import KerasPipeline
from claimforge.adapters.networks import is_keras, network_of
from claimforge.adapters.networks.art import ArtNetwork
from claimforge.adapters.pipelines import Pipeline, TorchPipeline, is_art
from claimforge.adapters.sample import Form

# More than any batch. ART's Keras estimator compiles anew for each value that it is given.
WHOLE_BATCH = 1 << 14
NOISY_COPIES = 8  # for one gradient of a smoothed classifier


class ArtPipeline(Pipeline):
    """Its `predict` gives every answer. The gradient comes from the model inside, or else from the estimator."""

    kind = "ART estimator"
    no_gradient = "the estimator has no `loss_gradient`"

    def __init__(self, model: Any, form: Form) -> None:
        super().__init__(model, Form(form.shape, None))
        inner, self.randomized = getattr(model, "model", None), is_art(model, "RandomizedSmoothingMixin")
        self._inner: Pipeline | None = None
        if isinstance(inner, nn.Module):
            self._inner = TorchPipeline(inner, form)
        elif is_keras(inner):
            self._inner = KerasPipeline(inner, self.form)
        elif is_art(model, "TensorFlowV2Classifier"):
            self.network = network_of("tensorflow", partial(model.model, training=False))
        elif is_art(model, "JaxClassifier"):
            self.network = network_of("jax", partial(model.predict_func, inner))
        # That one estimates its gradient from queries, which nothing would count.
        elif is_art(model, "LossGradientsMixin") and not is_art(
            model, "QueryEfficientGradientEstimationClassifier"
        ):
            self.network = ArtNetwork(model)
        if self._inner:
            self.module, self.network = self._inner.module, self._inner.network
            self.name, self.device, self.dtype = self._inner.name, self._inner.device, self._inner.dtype
        self.traceable = self.module is not None or self.network is not None

    def __call__(self, batch: Tensor) -> Any:
        values = self.form.batch(batch.to(self.dtype) if self.module is not None and self.dtype else batch)
        if self.network is None or isinstance(self.network, ArtNetwork):
            with users_default_device():
                return self.model.predict(values, batch_size=len(batch))
        return self.network.in_batches(partial(self.model.predict, batch_size=WHOLE_BATCH), values)

    def trace(self, batch: Tensor) -> Any:
        if not self.randomized:
            return self._trace_once(batch)
        noisy = batch.repeat_interleave(NOISY_COPIES, 0)
        logits = self._trace_once(noisy + self.model.scale * torch.randn_like(noisy))
        return logits.softmax(1).unflatten(0, (-1, NOISY_COPIES)).mean(1)

    def _trace_once(self, batch: Tensor) -> Any:
        if isinstance(self.network, ArtNetwork):
            return self._network_trace(batch)
        batch = batch if self.network else batch.to(self.dtype or batch.dtype).to(self.device)
        for step in self.model.preprocessing_operations:
            if step.apply_predict and is_art(step, "PreprocessorPyTorch"):
                batch = step.forward(batch)[0]
            elif step.apply_predict:
                batch = through(partial(_preprocessed, step), batch)
        return self._inner(batch) if self._inner and not self.network else self._network_trace(batch)

    @contextmanager
    def preserved(self) -> Iterator[None]:
        with self._inner.preserved() if self._inner else nullcontext():
            yield

    def copied(self) -> Pipeline | None:
        """Its traced form around a copy of the module: a deep copy of the estimator would write its weights to disk."""
        if not (self._inner and (inner := self._inner.copied())):
            return None
        twin = copy.copy(self)
        vars(twin)["_inner"] = inner
        return Pipeline(twin.trace, Form(self.form.shape, self.device))

    def modules(self) -> list[nn.Module]:
        return estimator_modules(self.model)

    def weights_digest(self) -> str | None:
        weights = self._inner.weights_digest() if self._inner else None
        if weights is None:
            return None
        steps = [*self.model.preprocessing_operations, *(self.model.postprocessing_defences or [])]
        settings = [(type(s).__name__, [str(getattr(s, p, None)) for p in s.params]) for s in steps]
        return hashlib.sha256(repr((weights, settings)).encode()).hexdigest()


def _preprocessed(step: Any, batch: np.ndarray) -> tuple[np.ndarray, Pullback]:
    """Going backward, an ART preprocessor is the identity unless it has an estimate of its own."""
    return step(batch.copy())[0], partial(step.estimate_gradient, batch)


def estimator_modules(estimator: Any) -> list[nn.Module]:
    """With those of the estimators inside it, as in an ensemble."""
    parts = [
        part for value in vars(estimator).values() for part in (value if isinstance(value, list) else [value])
    ]
    inner = [module for part in parts if is_art(part, "BaseEstimator") for module in estimator_modules(part)]
    return [part for part in parts if isinstance(part, nn.Module)] + inner
