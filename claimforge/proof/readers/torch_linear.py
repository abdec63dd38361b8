"""Reads a torch model that is one linear layer."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn.modules import module as registry

from claimforge.adapters.pipelines import Pipeline, TorchPipeline
from claimforge.proof.model import Input, Rebuilt, Trees, Unprovable, unchanged

PLAIN = (nn.Sequential, nn.Flatten, nn.Identity, nn.Linear)


def layer_of(pipeline: Pipeline) -> nn.Linear | None:
    if type(pipeline) is not TorchPipeline:
        return None
    parts = [part for _, part in pipeline.module.named_modules(remove_duplicate=False)]
    layers = [part for part in parts if isinstance(part, nn.Linear)]
    return layers[0] if len(layers) == 1 and all(type(part) in PLAIN for part in parts) else None


def read(
    pipeline: Pipeline, inputs: Sequence[Input], normalised: Callable[[np.ndarray], torch.Tensor]
) -> Rebuilt:
    layer = layer_of(pipeline)
    if layer is None or pipeline.module is None or layer.in_features != len(inputs):
        raise Unprovable("it is neither a tree ensemble nor a linear model")
    hooked = registry._global_forward_hooks or registry._global_forward_pre_hooks
    parts = pipeline.module.modules()
    if hooked or any(p._forward_hooks or p._forward_pre_hooks or "forward" in vars(p) for p in parts):
        raise Unprovable("hooks may change what its layer computes")
    if (dtype := layer.weight.dtype) not in (torch.float32, torch.float64):
        raise Unprovable("it computes in half precision")
    weights = layer.weight.detach().cpu().double().numpy().T
    bias = np.zeros(weights.shape[1]) if layer.bias is None else layer.bias.detach().cpu().double().numpy()
    if len(bias) == 1:
        weights, bias = weights * [0, 1], bias * [0, 1]

    def prepare(points: np.ndarray) -> np.ndarray:
        return normalised(points).to(dtype).flatten(1).double().numpy()

    return Rebuilt(inputs, prepare, bias, Trees([], len(bias)), unchanged, torch.finfo(dtype).eps, weights)
