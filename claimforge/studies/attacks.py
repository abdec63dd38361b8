"""The evaluation of one cell: its attack, set up for its model and bound, and its reported figure."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np

from claimforge.adapters import rebuilding
from claimforge.adapters.pipelines import is_art
from claimforge.arguments import Subject
from claimforge.errors import InputError
from claimforge.judge.ledger import Ledger
from claimforge.ladder.evaluation import Evaluation
from claimforge.options import Options
from claimforge.studies.plan import Place, Plan
from claimforge.text import announce


def evaluation_at(
    place: Place, plan: Plan, subjects: dict[str, Subject], ledger: Ledger, options: Options
) -> Evaluation:
    attack = _attack(place, plan, subjects, options) if place.attack in plan.attacks else None
    figure = plan.figure(place)
    cell = options.model_copy(update={"attack": attack, "reported": figure, "seed": place.seed or 0})
    evaluation = subjects[place.model].evaluation(ledger, cell, plan.signatures.get(place.attack, ""))
    return replace(evaluation, title=place.attack)


def _attack(place: Place, plan: Plan, subjects: dict[str, Subject], options: Options) -> Any:
    name, subject, threat = place.attack, subjects[place.model], plan.threats[place.threat]
    attack, models = plan.attacks[name], [each.model for each in subjects.values()]
    parameters = rebuilding.builder_parameters(attack)
    if parameters:
        attack = rebuilding.built(name, attack, parameters, subject.model, threat.eps)
    elif is_art(attack, "Attack"):
        attack = rebuilding.on_model(name, attack, subject.model, models) if plan.named_models else attack
    elif callable(attack) and len(models) > 1:
        model = inspect.signature(attack).parameters.get("model")
        if model is None or model.default not in (model.empty, None):
            raise InputError(
                f"the attack {name!r} would attack the same model every time: give it a parameter `model` without "
                "a default, as in attack(x, y, eps, model)"
            )
    if not is_art(attack, "Attack") or len(parameters or ()) > 1:
        return attack
    normaliser = subject.served.normaliser if options.attack_space == "normalized" else None
    scale = 1 / float(normaliser.std.min()) if normaliser else 1.0
    first = place == Place(next(iter(subjects)), 0, name, plan.seeds[0])
    if first and hasattr(attack, "eps") and rebuilding.meant_bound(attack, plan.threats, scale) is None:
        announce(
            f"{name} has eps={np.max(attack.eps):g}, which is none of the study's bounds. It runs at each of them "
            "instead; to audit it as it is set up, use cf.audit"
        )
    return rebuilding.at_bound(attack, threat, plan.threats, scale)
