"""A study's attack, set up again for each model and bound. The user's own objects are left as they are."""

import copy
import inspect
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from claimforge.adapters.art_attack import copied, family
from claimforge.adapters.pipelines import is_art
from claimforge.errors import InputError, one_line
from claimforge.threat.declared import Threat
from claimforge.threat.norms import NORMS

BOUND_NAMES = ("eps", "epsilon")


def builder_parameters(attack: Any) -> list[str] | None:
    """Those of `builder(model)` or `builder(model, eps)`; None for anything else."""
    if is_art(attack, "Attack") or not callable(attack):
        return None
    parameters = inspect.signature(attack).parameters.values()
    needed = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    if len(needed) == 1:
        return [*needed, *(p.name for p in parameters if p.name in BOUND_NAMES and p.name not in needed)]
    return needed if len(needed) == 2 and needed[1] in BOUND_NAMES else None


def built(name: str, builder: Any, parameters: list[str], model: Any, eps: float) -> Any:
    try:
        return builder(model, **dict.fromkeys(parameters[1:], eps))
    except Exception as error:
        raise InputError(f"building the attack {name!r} raised {one_line(error)}") from error


def meant_bound(attack: Any, threats: Sequence[Threat], scale: float) -> float | None:
    """The bound that an ART attack was set up for, if it is one of the study's. It keeps its proportion to it."""
    own = float(np.max(attack.eps))
    return next((t.eps for t in threats if math.isclose(own, t.eps * scale, rel_tol=0.03)), None)


def at_bound(attack: Any, threat: Threat, threats: Sequence[Threat], scale: float) -> Any:
    """A copy of an ART attack with this bound, and its step in proportion. `scale` converts a bound to its units."""
    twin = copied(attack)
    if not hasattr(twin, "eps"):
        return twin
    if NORMS[threat.norm].sparse:
        raise InputError(
            f"ART's {type(attack).__name__} bounds the size of a change, so it cannot run under "
            f"{NORMS[threat.norm].label}: study that threat apart, or pass a builder that takes eps"
        )
    meant = meant_bound(twin, threats, scale) or float(np.max(twin.eps)) / scale
    for part in family(twin):
        values = vars(part)
        values.update(
            {name: values[name] * (threat.eps / meant) for name in ("eps", "eps_step") if name in values}
        )
        if "norm" in values and len({t.norm for t in threats}) > 1:
            values["norm"] = np.inf if math.isinf(order := NORMS[threat.norm].order) else int(order)
    return twin


def on_model(name: str, attack: Any, model: Any, models: Sequence[Any]) -> Any:
    """A copy of an ART attack whose estimators hold `model`, with their own loss, clipping and preprocessing."""
    twin = copied(attack)
    try:
        for part in family(twin):
            held = {key: value for key, value in vars(part).items() if is_art(value, "BaseEstimator")}
            vars(part).update({key: _estimator(value, model, models) for key, value in held.items()})
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"the ART attack {name!r} cannot be moved to a {type(model).__name__} ({one_line(error)}): pass a "
            "function that takes the model and builds the attack"
        ) from error
    return twin


def _estimator(estimator: Any, model: Any, models: Sequence[Any]) -> Any:
    if is_art(model, "BaseEstimator"):
        if not (is_art(model, "PyTorchClassifier") and is_art(estimator, "PyTorchClassifier")):
            return model
        # Some attacks bring a loss of their own.
        loss = ("_loss", "_reduce_labels", "_int_labels", "_probability_labels")
        return _shallow_copy(
            model, **{name: vars(estimator)[name] for name in loss if name in vars(estimator)}
        )
    if estimator.model is model:
        return estimator
    if is_art(estimator, "PyTorchClassifier"):
        if not isinstance(model, nn.Module):
            raise TypeError("its estimator needs a torch module")
        module = _in_place_of(estimator.model, model, models)
        device = next((weight.device for weight in module.parameters()), estimator.device)
        return _shallow_copy(
            estimator, _model=estimator._make_model_wrapper(module), _device=device, _optimizer=None
        )
    kind: Any = type(estimator)
    if is_art(estimator, "ScikitlearnClassifier"):
        from art.estimators.classification import SklearnClassifier

        kind = SklearnClassifier  # chooses the class that suits the model
    first, *others = inspect.signature(kind).parameters
    given = model.predict_proba if first == "predict_fn" and hasattr(model, "predict_proba") else model
    return kind(given, **{name: getattr(estimator, name) for name in others if hasattr(estimator, name)})


def _in_place_of(attacked: nn.Module, model: nn.Module, models: Sequence[Any]) -> nn.Module:
    """Layers that the user put around one of the study's models stay around each of the others."""
    inner = next((part for part in attacked.modules() if any(part is each for each in models)), attacked)
    return model if inner is attacked else copy.deepcopy(attacked, {id(inner): model})


def _shallow_copy(estimator: Any, **changes: Any) -> Any:
    """`copy.copy` would write its weights to disk."""
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator), **changes)
    return twin
