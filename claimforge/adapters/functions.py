"""A function of a batch. What it returns shows whether torch, TensorFlow or JAX can differentiate it."""

import sys
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from claimforge.adapters.defaults import users_default_device
from claimforge.adapters.networks import framework_of, in_framework, network_of
from claimforge.adapters.pipelines import Pipeline
from claimforge.adapters.sample import Form


class FunctionPipeline(Pipeline):
    def __init__(self, model: Any, form: Form) -> None:
        super().__init__(model, form)
        self._tried = form.takes != "array"
        self.no_gradient = (
            "it takes a DataFrame"
            if form.takes == "frame"
            else "it returns no tensor of torch, TensorFlow or JAX"
        )

    def __call__(self, batch: Tensor) -> Any:
        if self.network:
            return self.network.answer(Form(self.form.shape, None).batch(batch))
        return super().__call__(batch) if self._tried else self._first_call(batch)

    def _first_call(self, batch: Tensor) -> Any:
        takes = self.form.framework
        try:
            output = super().__call__(batch)
        except (AttributeError, TypeError, ValueError):
            if takes or not (found := self._on_native_tensors(batch)):
                raise
            takes, output = found
        serve = partial(_call_in, takes, self.model) if takes else None
        self.network, self._tried = network_of(framework_of(output), self.model, serve), True
        self.traceable = bool(self.network) or any(
            isinstance(part, Tensor) for part in pytree.tree_leaves(output)
        )
        if self.network:
            self.kind = f"{self.network.name} function"
            if any(str(getattr(part, "dtype", "")).count("bfloat16") for part in pytree.tree_leaves(output)):
                self.dtype = torch.bfloat16
        return output

    def _on_native_tensors(self, batch: Tensor) -> tuple[str, Any] | None:
        """Data from a file or a bundle comes as NumPy arrays, which some JAX and TensorFlow code refuses."""
        for framework in ("jax", "tensorflow"):
            with suppress(Exception):
                output = (
                    _call_in(framework, self.model, self.form.batch(batch))
                    if framework in sys.modules
                    else None
                )
                if framework_of(output) == framework:
                    return framework, output
        return None

    def trace(self, batch: Tensor) -> Any:
        if self.network:
            return self._network_trace(batch)
        if self.form.takes != "array":
            return self(batch)
        with users_default_device():
            return self.model(batch.clone())


def _call_in(framework: str, function: Any, batch: Any) -> Any:
    return function(in_framework(framework, batch))
