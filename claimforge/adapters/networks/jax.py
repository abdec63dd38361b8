"""A JAX function, or a Keras model on JAX."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.extend import core

from claimforge.adapters.networks.network import Function, Inspection, Network, Passes

STEPS = ("round", "floor", "ceil", "sign")
# A softmax is an exp of the logits less their maximum.
SQUASHES = ("exp", "logistic")
COMPARISONS = {"gt": 1, "ge": 1, "lt": -1, "le": -1}
CALLS = ("jit", "pjit")
# JAX compiles for each shape, and that takes as long as thousands of rows. So there is one batch size.
BATCH_VALUES, MOST_ROWS, MOST_ROWS_ON_ACCELERATOR = 1 << 19, 32, 256


class JaxNetwork(Network):
    name = "JAX"

    def batch_size(self, batch: np.ndarray) -> int:
        most = MOST_ROWS if jax.default_backend() == "cpu" else MOST_ROWS_ON_ACCELERATOR
        return max(1, min(most, BATCH_VALUES * (most // MOST_ROWS) // batch[0].size))

    def passes(self, compiled: bool, dtype: np.dtype) -> Passes:
        return self._passes_of(self._traced if compiled else self.scores_of, dtype, compiled)

    def inspect(self, batch: np.ndarray) -> Inspection:
        jax.eval_shape(walk := _Walk(self._traced), batch)
        return Inspection(walk.steps, len(walk.squashed))

    def repaired_passes(self, dtype: np.dtype, squashed: int | None) -> Passes:
        def scores(batch: Any) -> Any:
            output = (walk := _Walk(self._traced))(batch)
            return output if squashed is None else walk.squashed[squashed]

        return self._passes_of(scores, dtype, True)

    def _traced(self, batch: Any) -> Any:
        """A Keras layer that updates its state must not leave a tracer in it."""
        with getattr(sys.modules.get("keras"), "StatelessScope", nullcontext)():
            return self.scores_of(batch)

    def _passes_of(self, scores: Function, dtype: np.dtype, compiled: bool) -> Passes:
        def gradient(batch: Any, weights: Any) -> Any:
            output, pullback = jax.vjp(scores, batch)
            return pullback(weights.astype(output.dtype))[0]

        def on_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
            run = jax.jit(function) if compiled else lambda *arrays: function(*map(jax.numpy.asarray, arrays))
            return lambda *arrays: self.in_batches(run, *(a.astype(dtype, copy=False) for a in arrays))

        return Passes(on_arrays(scores), on_arrays(gradient))


def keras_answers(model: Any) -> Function:
    """As `predict_on_batch`, which frees the arrays that hold the weights while compiled passes still refer to them."""
    step = jax.jit(partial(model.stateless_call, training=False))

    def answer(batch: np.ndarray) -> Any:
        if not (model.built and model.jit_compile) or model.run_eagerly:
            return model(batch, training=False)
        weights, state = model.trainable_variables, model.non_trainable_variables
        output, after = step([each.value for each in weights], [each.value for each in state], batch)
        for variable, value in zip(state, after, strict=True):  # a random layer's seed has moved on
            variable.assign(value)
        return output

    return answer


class _Walk:
    """Runs a function one operation at a time. Rounding, casts and comparisons get a slope going backward."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.steps: set[str] = set()
        self.squashed: list[Any] = []
        self._sources: dict[int, tuple[Any, Any, str]] = {}

    def __call__(self, batch: Any) -> Any:
        (scores,) = self._run(jax.make_jaxpr(self.function)(batch), batch)
        self.squashed = [each for each in self.squashed if each.shape == scores.shape]
        return scores

    def _repaired(self, name: str, given: Any, output: Any) -> Any:
        """Whole numbers carry no gradient, so each is followed by the float that it came from."""
        if not (_is_float(given) or name == "convert_element_type" or not _is_float(output)):
            return output  # as in `where`, whose branches have their own gradient
        soft = given if _is_float(given) else self._sources.get(id(given), (None, None, ""))[1]
        if soft is None or (_is_float(given) and _is_float(output) and name not in STEPS):
            return output
        step = "comparison" if name in COMPARISONS else name if name in STEPS else "cast"
        step = self._sources[id(given)][2] if id(given) in self._sources else step
        if not _is_float(output):
            self._sources[id(output)] = output, soft * COMPARISONS.get(name, 1), step
            return output
        self.steps.add(step)
        return output + (soft - jax.lax.stop_gradient(soft)).astype(output.dtype)

    def _run(self, closed: Any, *arguments: Any) -> list[Any]:
        program = closed.jaxpr
        values = dict(zip([*program.constvars, *program.invars], [*closed.consts, *arguments], strict=True))

        def read(variable: Any) -> Any:
            return variable.val if isinstance(variable, core.Literal) else values[variable]

        for equation in program.eqns:
            name, inputs = equation.primitive.name, [read(each) for each in equation.invars]
            if name in CALLS:
                outputs = self._run(equation.params["jaxpr"], *inputs)
            else:
                known = list(dict.fromkeys(v for v in equation.invars if not isinstance(v, core.Literal)))
                alone = program.replace(constvars=[], invars=known, outvars=equation.outvars, eqns=[equation])
                outputs = core.jaxpr_as_fun(core.ClosedJaxpr(alone, []))(*map(read, known))
            if inputs and len(outputs) == 1 and np.shape(outputs[0]) == np.shape(inputs[0]):
                outputs = [self._repaired(name, inputs[0], outputs[0])]
            if name in SQUASHES:
                self.squashed.append(inputs[0])
            values.update(zip(equation.outvars, outputs, strict=True))
        return [read(each) for each in program.outvars]


def _is_float(values: Any) -> bool:
    return bool(jax.numpy.issubdtype(jax.typeof(values).dtype, np.floating))
