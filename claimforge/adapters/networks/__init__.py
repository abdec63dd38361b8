"""Models that are not computed in torch, behind one interface: `Network`.

A framework is imported only once the user's own code has imported it.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from torch.utils import _pytree as pytree

from claimforge.adapters.networks.network import Network, NoGradient

__all__ = ["Network", "NoGradient", "framework_of", "in_framework", "is_keras", "keras_network", "network_of"]


def framework_of(values: Any) -> str | None:
    """Whose tensors these are, if they are TensorFlow's or JAX's."""
    for leaf in pytree.tree_leaves(getattr(values, "logits", values)):
        for name, tensor in (("tensorflow", "Tensor"), ("jax", "Array")):
            if isinstance(leaf, getattr(sys.modules.get(name), tensor, ())):
                return name
    return None


def in_framework(framework: str, values: Any) -> Any:
    library = sys.modules[framework]
    return library.constant(values) if framework == "tensorflow" else library.numpy.array(values)


def network_of(
    framework: str | None, function: Callable[[Any], Any], serve: Callable[[Any], Any] | None = None
) -> Network | None:
    if framework == "tensorflow":
        from claimforge.adapters.networks.tensorflow import TensorFlowNetwork

        return TensorFlowNetwork(function, serve)
    if framework == "jax":
        from claimforge.adapters.networks.jax import JaxNetwork

        return JaxNetwork(function, serve)
    return None


def is_keras(model: Any) -> bool:
    """Keras 3, or Keras 2 as tf_keras."""
    return any(
        isinstance(model, getattr(sys.modules.get(name), "Model", ())) for name in ("keras", "tf_keras")
    )


def keras_network(model: Any) -> Network | None:
    """None on a back end without gradients, and on torch, where the model is a torch module."""
    keras = sys.modules.get("keras")
    backend = keras.backend.backend() if keras and isinstance(model, keras.Model) else "tensorflow"
    serve = model.predict_on_batch
    if keras and backend == "jax" and type(model).predict_step is keras.Model.predict_step:
        from claimforge.adapters.networks.jax import keras_answers

        serve = keras_answers(model)
    return network_of(backend, partial(model, training=False), serve)
