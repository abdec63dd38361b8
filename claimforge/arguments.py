"""The arguments of `audit`, checked and turned into what the ladder works with."""

from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from claimforge.errors import InputError
from claimforge.subjects.art_attack import ArtAttack
from claimforge.subjects.attack import Attack, FunctionAttack, Setting
from claimforge.subjects.pipelines import is_art
from claimforge.subjects.sample import Sample, class_indices
from claimforge.subjects.served import Served
from claimforge.subjects.serving import serve
from claimforge.threat.declared import Threat
from claimforge.threat.space import Space
from claimforge.threat.table import TableSpace


def fitted_space(threat: Threat, sample: Sample, device: torch.device) -> Space:
    if sample.features is None:
        return Space(threat, sample.form.shape, sample.x.dtype, device)
    return TableSpace(threat, sample.features, sample.x.dtype, device)


def one_of(name: str, value: object, *allowed: str) -> None:
    if value not in allowed:
        raise InputError(f"unknown {name} {value!r}: use {', '.join(map(repr, allowed))}")


def whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number, at least {least}; not {value!r}")


def reported_share(reported: float | str | None) -> float | None:
    """0.45, "45%" and 45 all mean the same."""
    if reported is None:
        return None
    text = str(reported.item() if hasattr(reported, "item") else reported).strip()
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = np.nan
    if not 0 <= value <= 100:
        raise InputError(
            f"reported must be the accuracy under attack, such as 0.45 or '45%'; not {reported!r}"
        )
    return value / 100 if text.endswith("%") or value > 1 else value


def target_classes(threat: Threat, sample: Sample, served: Served) -> Tensor | None:
    if threat.target is None:
        return None
    target = sample.cut(threat.target)
    if target.shape not in ((), (len(sample.x),)):
        raise InputError(
            f"target must be one class, or one for each of {len(sample.x):,} rows; its shape is "
            f"{threat.target.shape}"
        )
    targets = class_indices(np.broadcast_to(target, len(sample.x)), served.reader.names, "target")
    if ((targets < 0) | (targets >= served.classes)).any():
        raise InputError(f"target must lie among the model's classes, 0 to {served.classes - 1}")
    return targets


def served_beside(stack: ExitStack, role: str, model: Any, served: Served, sample: Sample) -> Served:
    """A second model, which must answer the same question as the served one."""
    try:
        other = serve(stack, model, sample, served.normaliser, served.pipeline.device)[0]
    except InputError as error:
        raise InputError(f"{role}: {error}") from error
    if other.classes != served.classes:
        raise InputError(f"the {role} has {other.classes} classes, but the model has {served.classes}")
    point = sample.x[:2].to(served.pipeline.device, copy=True).requires_grad_()
    with suppress(Exception):  # whatever it raises, it gave no gradient
        if role != "surrogate" or (other.pipeline.traceable and other.trace(point).requires_grad):
            return other
    raise InputError(
        "the surrogate must give gradients: pass a torch module, or leave it out to have one fitted"
    )


def adapted_attack(attack: Any, model: Any, kind: Any, setting: Setting) -> Attack | None:
    if attack is None:
        return None
    if is_art(attack, "Attack"):
        return ArtAttack(attack, kind, setting)
    if not callable(attack):
        raise InputError(
            f"attack must be an ART attack or a function attack(x, y, eps), not {type(attack).__name__}"
        )
    return FunctionAttack(attack, model, kind, setting)
