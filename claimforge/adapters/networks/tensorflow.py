"""A TensorFlow function, or a Keras model on TensorFlow."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from claimforge.adapters.networks.network import Function, Inspection, Network, NoGradient, Passes

STEPS = ("Round", "Rint", "Floor", "Ceil", "Sign")
COMPARISONS = {"Greater": 1, "GreaterEqual": 1, "Less": -1, "LessEqual": -1}
NUMPY = ("PyFunc", "PyFuncStateless")
SQUASHES = ("Softmax", "LogSoftmax", "Sigmoid")


class TensorFlowNetwork(Network):
    name = "TensorFlow"

    def batch_size(self, batch: np.ndarray) -> int:
        """A `tf.function` of the user's is traced anew for each shape."""
        return 1 << (len(batch) - 1).bit_length()

    def passes(self, compiled: bool, dtype: np.dtype) -> Passes:
        def gradient(batch: Any, weights: Any) -> Any:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(batch)
                scores = self.scores_of(batch)
            return tape.gradient(scores, batch, tf.cast(weights, scores.dtype))

        return Passes(_on_arrays(self.scores_of, dtype, compiled), _on_arrays(gradient, dtype, compiled))

    def inspect(self, batch: np.ndarray) -> Inspection:
        found = []

        def look(batch: Any) -> Any:
            scores, squashed = self._in_one_graph(batch)
            kinds = {operation.type for operation in scores.graph.get_operations()}
            steps = {kind.lower() for kind in kinds & set(STEPS)} | {cut.name for cut in _cuts(scores.graph)}
            found.append(Inspection(steps, len(squashed)))
            return scores

        tf.function(look, autograph=False).get_concrete_function(_any_rows(tf.constant(batch)))
        return found[-1]

    def repaired_passes(self, dtype: np.dtype, squashed: int | None) -> Passes:
        def scores(batch: Any) -> Any:
            with batch.graph.gradient_override_map(dict.fromkeys(STEPS, "Identity")):
                output, logits = self._in_one_graph(batch)
            return output if squashed is None else logits[squashed]

        def gradient(batch: Any, weights: Any) -> Any:
            output = scores(batch)
            ends, slopes = [output], [tf.cast(weights, output.dtype)]
            for cut in reversed(_cuts(batch.graph)):
                if (slope := tf.gradients(ends, cut.after, slopes)[0]) is not None:
                    ends.append(cut.before)
                    slopes.append(
                        tf.reshape(cut.sign * tf.cast(slope, cut.before.dtype), tf.shape(cut.before))
                    )
            return tf.gradients(ends, batch, slopes)[0]

        return Passes(_on_arrays(scores, dtype, True), _on_arrays(gradient, dtype, True))

    def _in_one_graph(self, batch: Any) -> tuple[Any, list[Any]]:
        """The scores and what was squashed on the way, with the user's own `tf.function`s opened up."""
        before = tf.config.functions_run_eagerly()
        tf.config.run_functions_eagerly(True)
        try:
            scores = self.scores_of(batch)
        finally:
            tf.config.run_functions_eagerly(before)
        inputs = [each.inputs[0] for each in scores.graph.get_operations() if each.type in SQUASHES]
        return scores, [each for each in inputs if each.shape[1:] == scores.shape[1:]]


class _Cut(NamedTuple):
    """Where values left floating point, or TensorFlow, and came back."""

    name: str
    before: Any
    after: Any
    sign: int


def _cuts(graph: Any) -> list[_Cut]:
    cuts = []
    for operation in graph.get_operations():
        if operation.type not in ("Cast", *NUMPY) or not (operation.inputs and operation.outputs):
            continue
        before, after, kinds = operation.inputs[0], operation.outputs[0], set()
        while not before.dtype.is_floating and before.op.inputs:
            kinds.add(before.op.type)
            before = before.op.inputs[0]
        same = (
            before.dtype.is_floating
            and after.dtype.is_floating
            and before.shape.is_compatible_with(after.shape)
        )
        if same and before.op.type != "Const" and (kinds or operation.type in NUMPY):
            compared = next((sign for kind, sign in COMPARISONS.items() if kind in kinds), 0)
            name = "comparison" if compared else "cast" if kinds else "NumPy"
            cuts.append(_Cut(name, before, after, compared or 1))
    return cuts


def _on_arrays(function: Callable[..., Any], dtype: np.dtype, compiled: bool) -> Callable[..., Any]:
    """Compiled on first use, once for every number of rows."""
    graph: Function | None = None

    def call(*arrays: np.ndarray) -> np.ndarray:
        nonlocal graph
        tensors = [tf.constant(array.astype(dtype, copy=False)) for array in arrays]
        if compiled and graph is None:
            graph = tf.function(function, autograph=False).get_concrete_function(*map(_any_rows, tensors))
        if (output := (graph or function)(*tensors)) is None:
            raise NoGradient("TensorFlow finds no differentiable path from its input to its scores")
        return tf.convert_to_tensor(output).numpy()

    return call


def _any_rows(tensor: Any) -> Any:
    return tf.TensorSpec([None, *tensor.shape[1:]], tensor.dtype)
