"""Chooses the adapter for a model."""

from typing import Any

from torch import nn

from claimforge.adapters.art_estimator import ArtPipeline
from claimforge.adapters.functions import FunctionPipeline
from claimforge.adapters.keras_model import KerasOnTorch, KerasPipeline, keras_model_behind
from claimforge.adapters.networks import is_keras
from claimforge.adapters.pipelines import EstimatorPipeline, Pipeline, TorchPipeline, is_art
from claimforge.adapters.sample import Form
from claimforge.errors import InputError


def adapt(model: Any, form: Form) -> Pipeline:
    model = keras_model_behind(model)
    if hasattr(model, "as_pipeline"):  # a model file or an endpoint, opened by claimforge
        return model.as_pipeline(form)
    if is_keras(model):
        return KerasOnTorch(model, form) if isinstance(model, nn.Module) else KerasPipeline(model, form)
    if isinstance(model, nn.Module):
        return TorchPipeline(model, form)
    if is_art(model, "BaseEstimator"):
        return ArtPipeline(model, form)
    if hasattr(model, "predict"):
        return EstimatorPipeline(model, form)
    if callable(model):
        return FunctionPipeline(model, form)
    raise InputError(
        "the model must be a torch module, a Keras model, an ART estimator, an estimator with predict() or a "
        f"function, not {type(model).__name__}"
    )
