"""A Keras model, on any back end."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters.networks import is_keras, keras_network
from claimforge.adapters.pipelines import Pipeline, TorchPipeline
from claimforge.adapters.sample import Form


class KerasPipeline(Pipeline):
    kind = "Keras model"
    no_gradient = "its Keras back end has no automatic differentiation"

    def __init__(self, model: Any, form: Form) -> None:
        super().__init__(model, form if form.takes == "frame" else Form(form.shape, None))
        self.network, self.name = keras_network(model), model.name
        self.traceable, self.dtype = self.network is not None, _precision(model)

    def __call__(self, batch: Tensor) -> Any:
        values = np.asarray(self.form.batch(batch))
        return self.network.answer(values) if self.network else self.model.predict_on_batch(values)

    def trace(self, batch: Tensor) -> Any:
        return self._network_trace(batch)

    @contextmanager
    def preserved(self) -> Iterator[None]:
        before = [(variable, np.array(variable.numpy())) for variable in self.model.variables]
        try:
            yield
        finally:
            for variable, values in before:
                variable.assign(values)

    def weights_digest(self) -> str | None:
        return keras_digest(self.model)


class KerasOnTorch(TorchPipeline):
    kind = KerasPipeline.kind

    def __init__(self, model: Any, form: Form) -> None:
        super().__init__(model, form)
        self.name = model.name

    def move(self, device: torch.device) -> None:
        """Keras chooses the device itself."""

    def copied(self) -> None:
        """Keras copies a model by saving it, which custom layers do not survive."""

    def weights_digest(self) -> str | None:
        return keras_digest(self.model)


def keras_model_behind(model: Any) -> Any:
    """For Keras's own `predict` method, its model, which gives the same answers and a gradient. Otherwise `model`."""
    owner, name = getattr(model, "__self__", None), getattr(model, "__name__", "")
    if not (is_keras(owner) and name in ("predict", "predict_on_batch")):
        return model
    return owner if getattr(type(owner), name).__module__.startswith(("keras.", "tf_keras.")) else model


def keras_digest(model: Any) -> str | None:
    """The same on every back end. Layer names are left out: Keras numbers them in the order of creation."""
    layers = [
        (type(layer).__name__, getattr(getattr(layer, "activation", None), "__name__", None))
        for layer in model._flatten_layers(include_self=False)
        if type(layer).__name__ != "InputLayer"
    ]
    digest = hashlib.sha256(repr(layers).encode())
    for values in (weights := model.get_weights()):
        digest.update(f"{values.dtype} {values.shape}".encode() + values.tobytes())
    return digest.hexdigest() if weights else None


def _precision(model: Any) -> torch.dtype | None:
    """The coarsest that any layer computes in."""
    kinds = {getattr(torch, str(layer.compute_dtype), None) for layer in model._flatten_layers()}
    floats = [kind for kind in kinds if kind is not None and kind.is_floating_point]
    return max(floats, key=lambda kind: torch.finfo(kind).eps, default=None)
