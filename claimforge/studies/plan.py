"""The axes of a study: its models, threats, attacks and seeds, checked before anything runs."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from claimforge.adapters.pipelines import is_art
from claimforge.arguments import attack_signature
from claimforge.claims.wording import bound_text
from claimforge.errors import InputError
from claimforge.evidence.layout import MAX_CELLS
from claimforge.evidence.study import CLEAN, WORST_CASE
from claimforge.loaders.code import load_object
from claimforge.loaders.foreign import Foreign
from claimforge.loaders.hub import HubModel
from claimforge.loaders.models import require_one_host
from claimforge.options import Options
from claimforge.text import plain
from claimforge.threat.declared import Threat


class Place(NamedTuple):
    """One cell of the table. `threat` is a position in the plan's threats."""

    model: str
    threat: int
    attack: str = WORST_CASE
    seed: int | None = None


@dataclass(frozen=True)
class Plan:
    models: dict[str, Any]
    threats: list[Threat]
    """By norm, and within a norm from the smallest bound up."""
    attacks: dict[str, Any]
    seeds: list[int]
    named_models: bool
    """False for one model that was passed by itself, whose ART attacks keep their own estimators."""
    signatures: dict[str, str]
    """By attack, so that a resumed study never uses the output of a changed one."""
    reported: dict[Place, float] = field(default_factory=dict)
    """The user's figures. One without a seed stands for every seed."""
    reported_clean: dict[str, float] = field(default_factory=dict)

    def series(self) -> list[list[int]]:
        """The threats of each norm."""
        norms = dict.fromkeys(threat.norm for threat in self.threats)
        return [[i for i, threat in enumerate(self.threats) if threat.norm == norm] for norm in norms]

    def audited(self, model: str, threat: int) -> list[Place]:
        """The cells that have an attack to run, then those that have only a reported figure."""
        run = [Place(model, threat, attack, seed) for attack in self.attacks for seed in self.seeds]
        figures = [
            p
            for p in self.reported
            if p[:2] == (model, threat) and p.attack not in (*self.attacks, WORST_CASE)
        ]
        return run + figures

    def figure(self, place: Place) -> float | None:
        return self.reported.get(place, self.reported.get(place._replace(seed=None)))

    def with_figures(self, reported: dict[Place, float], clean: dict[str, float]) -> "Plan":
        plan = replace(self, reported=reported, reported_clean=clean)
        cells = sum(
            1 + len(plan.audited(model, t)) for model in self.models for t in range(len(self.threats))
        )
        if cells > MAX_CELLS:
            raise InputError(f"the study has {cells:,} cells, and the most is {MAX_CELLS:,}: split it")
        return plan


def make_plan(models: Any, threats: Any, attacks: Any, seeds: Any, options: Options) -> Plan:
    if options.x_adv is not None:
        raise InputError(
            "x_adv is the output of one attack at one bound: audit it by itself, or pass the attack"
        )
    if options.attack is not None and attacks is not None:
        raise InputError("give attack or attacks, not both")
    if isinstance(models, Mapping) and options.name is not None:
        raise InputError("the keys of models are their names, so leave out name")
    if isinstance(models, list | tuple):
        raise InputError('models must have names: pass them as {"Baseline": first, "Ours": second}')
    attacks = options.attack if attacks is None else attacks
    if not isinstance(attacks, Mapping):
        listed = [] if attacks is None else attacks if isinstance(attacks, list | tuple) else [attacks]
        attacks = _named("attacks", [(_name(attack), attack) for attack in listed])
    attacks = {name: load_object(each) if isinstance(each, str) else each for name, each in attacks.items()}
    named = isinstance(models, Mapping)
    plan = Plan(
        _named("models", models.items() if named else [(options.name or _name(models), models)]),
        _threats(threats),
        _named("attacks", attacks.items()),
        _seeds([options.seed] if seeds is None else seeds),
        named,
        {str(name).strip(): attack_signature(attack, options) for name, attack in attacks.items()},
    )
    require_one_host(plan.models.values())
    if not plan.models:
        raise InputError("models is empty")
    for name in plan.attacks:
        if plain(name) in (plain(WORST_CASE), CLEAN):
            raise InputError(f"an attack cannot be called {name!r}, which is a column of the study's own")
    return plan


def _name(thing: Any) -> str:
    if isinstance(thing, str | os.PathLike):
        return (
            os.fspath(thing).split("?")[0].rstrip("/").rpartition("/")[2].rpartition(":")[2].partition("@")[0]
        )
    kind = thing.name if isinstance(thing, Foreign | HubModel) else type(thing).__name__
    return (
        kind
        if is_art(thing, "Attack")
        else getattr(getattr(thing, "func", thing), "__name__", kind).strip("<>")
    )


def _named(what: str, pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    named = [(str(name).strip(), thing) for name, thing in pairs]
    for name, count in Counter(plain(name) for name, _ in named).items():
        if count > 1 or not name:
            raise InputError(
                f"each of the {what} needs a name of its own, whatever the case; {count} are {name!r}"
            )
    return dict(named)


def _threats(given: Any) -> list[Threat]:
    threats = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not threats or not all(isinstance(threat, Threat) for threat in threats):
        raise InputError("threats must be a list of claimforge.Threat")
    for name, value in vars(threats[0]).items():
        if name not in ("norm", "eps") and not all(_same(value, vars(threat)[name]) for threat in threats):
            raise InputError(f"a study's threats may differ in norm and eps, but these differ in {name}")
    for bound, count in Counter(bound_text(threat.norm, threat.eps) for threat in threats).items():
        if count > 1:
            raise InputError(f"threats lists {bound} {count} times")
    norms = [threat.norm for threat in threats]
    return sorted(threats, key=lambda threat: (norms.index(threat.norm), threat.eps))


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    arrays = isinstance(first, np.ndarray) or isinstance(second, np.ndarray)
    return bool(np.array_equal(first, second) if arrays else first == second)


def _seeds(given: Any) -> list[int]:
    seeds = list(given) if isinstance(given, Iterable) else []
    whole = all(
        isinstance(seed, int | np.integer) and not isinstance(seed, bool) and seed >= 0 for seed in seeds
    )
    if not (seeds and whole and len(set(seeds)) == len(seeds)):
        raise InputError(f"seeds must be a list of different whole numbers, such as [0, 1, 2]; not {given!r}")
    return [int(seed) for seed in seeds]
