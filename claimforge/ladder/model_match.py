"""Is the function that an attack calls the one that is served, and if not, how do they differ?"""

from typing import NamedTuple

import torch
from torch import Tensor

from claimforge.adapters.call_log import Call, record_calls
from claimforge.adapters.served import ServedModel
from claimforge.measures import Span

SAME_CLASS = 0.98
SAME_SCORES = 2e-3
# In standard deviations: the most that a straight line may leave unexplained, and the least that it must move.
LINEAR_FIT, LOOSEST_FIT, CLEAR_SHIFT = 0.2, 0.7, 0.3


class Rescaling(NamedTuple):
    """What the first layer with weights gets in the attack is `slope` times the served values, plus `offset`."""

    layer: str
    in_attack: Span
    as_served: Span
    slope: float
    offset: float


def same_function(theirs: Tensor, ours: Tensor, rounding: float) -> bool:
    """Equal scores, up to rounding, a softmax, a temperature or an offset."""
    if theirs.shape != ours.shape:
        return ours.shape[1] > theirs.shape[1] > 1 and agreement(theirs, ours) == 1
    if agreement(theirs, ours) < SAME_CLASS:
        return False
    if any(bool(((scores >= 0) & (scores <= 1)).all()) for scores in (theirs, ours)):
        return True  # probabilities keep little but the order
    first, second = (s.double() - s.double().mean(1, keepdim=True) for s in (theirs, ours))
    return bool((first / first.norm() - second / second.norm()).norm() < max(SAME_SCORES, 8 * rounding))


def agreement(theirs: Tensor, ours: Tensor) -> float:
    return float((theirs.argmax(1) == ours.argmax(1)).float().mean())


def rescaling(served: ServedModel, call: Call, x: Tensor, max_shift: float = 0.0) -> Rescaling | None:
    """If `call` fed the served weights the rows `x`, each value moved by up to `max_shift`, on another scale."""
    with record_calls((len(x), *served.shape), served.classes) as log:
        served.scores(x)
    if not log.calls or not _same_weights(call, own := log.calls[-1]):
        return None
    if call.layer_inputs is None or own.layer_inputs is None or not own.layer_inputs.std() > 0:
        return None
    # Each channel may have its own mean and std.
    channels = served.shape[0] if len(served.shape) == 3 and served.shape[0] <= 4 else 1
    ours, theirs = (
        values.reshape(len(x), channels, -1).transpose(0, 1).flatten(1)
        for values in (own.layer_inputs, call.layer_inputs)
    )
    centred = ours - ours.mean(1, keepdim=True)
    slope = ((centred * theirs).sum(1) / centred.square().sum(1)).nan_to_num(1, 1, 1)[:, None]
    fitted, slack = slope * centred + theirs.mean(1, keepdim=True), max_shift / float(x.std())
    shift = (fitted - ours).square().mean().sqrt() / ours.std()
    residual = (fitted - theirs).std() / theirs.std()
    if not (residual <= min(LINEAR_FIT + slack, LOOSEST_FIT) and shift >= max(CLEAR_SHIFT, slack / 2)):
        return None
    line = float(slope.mean()), float((theirs - slope * ours).mean())
    return Rescaling(type(own.first_layer).__name__, Span.of(theirs), Span.of(ours), *line)


def _same_weights(first: Call, second: Call) -> bool:
    """By value: an audit on a GPU serves a copy."""
    if first.first_layer is None or second.first_layer is None:
        return False
    one, other = (
        next(layer.parameters()).detach().cpu() for layer in (first.first_layer, second.first_layer)
    )
    return one.shape == other.shape and torch.equal(one.double(), other.double())
