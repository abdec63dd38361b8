"""Is the function that an attack calls the one that is served, and if not, how do they differ?"""

import torch
from torch import Tensor

from claimforge.claims.wording import number
from claimforge.ladder.bench import Bench
from claimforge.subjects.tap import Call, tapped


def same_function(theirs: Tensor, ours: Tensor, rounding: float) -> bool:
    """Equal scores, up to rounding, a softmax, a temperature or an offset."""
    if theirs.shape != ours.shape:
        return ours.shape[1] > theirs.shape[1] > 1 and bool((theirs.argmax(1) == ours.argmax(1)).all())
    if agreement(theirs, ours) < 0.98:
        return False
    if any(bool(((scores >= 0) & (scores <= 1)).all()) for scores in (theirs, ours)):
        return True  # squashed scores keep little but the order
    first, second = (s.double() - s.double().mean(1, keepdim=True) for s in (theirs, ours))
    return bool((first / first.norm() - second / second.norm()).norm() < max(2e-3, 8 * rounding))


def agreement(theirs: Tensor, ours: Tensor) -> float:
    return float((theirs.argmax(1) == ours.argmax(1)).float().mean())


def rescaling(bench: Bench, call: Call, x: Tensor, wobble: float = 0.0) -> tuple[str, str] | None:
    """A message and a remedy, if `call` fed the served weights the rows `x` on another scale than is served.

    `wobble` is how far each value may have been moved before the call.
    """
    with tapped((len(x), *bench.space.shape), bench.served.classes) as served:
        bench.served.scores(x)
    if not served.calls or served.calls[-1].first_layer is None:
        return None
    theirs, ours, layer = call.layer_inputs, served.calls[-1].layer_inputs, served.calls[-1].first_layer
    if theirs is None or ours is None or not _same_weights(call, served.calls[-1]) or not ours.std() > 0:
        return None
    shape = bench.space.shape
    groups = (
        shape[0] if len(shape) == 3 and shape[0] <= 4 else 1
    )  # each channel may have its own mean and std
    ours, theirs = (
        values.reshape(len(x), groups, -1).transpose(0, 1).flatten(1) for values in (ours, theirs)
    )
    centred = ours - ours.mean(1, keepdim=True)
    slope = ((centred * theirs).sum(1) / centred.square().sum(1)).nan_to_num(1, 1, 1)[:, None]
    fitted, play = slope * centred + theirs.mean(1, keepdim=True), wobble / float(x.std())
    shift, misfit = (
        (fitted - ours).square().mean().sqrt() / ours.std(),
        (fitted - theirs).std() / theirs.std(),
    )
    if not (misfit <= min(0.2 + play, 0.7) and shift >= max(0.3, play / 2)):
        return None
    spans = [f"{number(float(values.min()))} to {number(float(values.max()))}" for values in (theirs, ours)]
    return (
        f"In the attack, the model's first {type(layer).__name__} gets values from {spans[0]}; as served, "
        f"it gets {spans[1]}.",
        f"The attack's inputs are {float(slope.mean()):.3g} times the served ones, plus "
        f"{float((theirs - slope * ours).mean()):.3g}. Normalise exactly once, as the served model does; "
        "if the attack works on normalised inputs, pass attack_space='normalized'.",
    )


def _same_weights(first: Call, second: Call) -> bool:
    """By value: an audit on a GPU serves a copy."""
    if first.first_layer is None or second.first_layer is None:
        return False
    one, other = (
        next(layer.parameters()).detach().cpu() for layer in (first.first_layer, second.first_layer)
    )
    return one.shape == other.shape and torch.equal(one.double(), other.double())
