"""Runs the audit or the study that a configuration describes. The threat is checked before torch is loaded."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from claimforge.config import specs
from claimforge.config.keys import FOR_DATA, Config
from claimforge.errors import InputError
from claimforge.options import Options
from claimforge.run import Run, Study
from claimforge.text import read_text
from claimforge.threat.declared import Threat

# These are opened first, or go to the reader of the data.
OPENED = ("attack", "attack_kwargs", "x_adv", "rows")


def run(config: Config, on_result: Callable[[Run | Study], None]) -> Run | Study:
    assert config.data is not None
    threats = [
        declared_threat(config, eps) for eps in (config.eps if isinstance(config.eps, list) else [config.eps])
    ]

    from claimforge.adapters.rebuilding import builder_parameters
    from claimforge.auditing import audit
    from claimforge.loaders import evaluation, load_data
    from claimforge.loaders.code import load_object
    from claimforge.loaders.models import configured_model, configured_models, opened
    from claimforge.studies import study

    models = configured_models(config) or {"": configured_model(config)}
    model = opened(next(iter(models.values())), threats[0], config.normalize is not None)
    named_attacks = config.attacks or (
        {specs.code(config.attack).name: config.attack} if config.attack else {}
    )
    attacks = [load_object(spec, model) for spec in named_attacks.values()]
    options, reading = config.some(*Options.model_fields.keys() - OPENED), config.some(*FOR_DATA)
    if config.features:  # the audit draws the rows, once it has seen every category that the file holds
        options["rows"] = reading.pop("rows", None)
    data = load_data(config.data, model=model, bounds=config.bounds, **reading)
    kwargs = options["attack_kwargs"] = evaluation.attack_arguments(config.attack_kwargs)
    if config.x_adv:
        options["x_adv"] = evaluation.read_saved(specs.existing(config.x_adv), data, config.divide)
    options |= {"progress": True, "on_result": on_result}
    for attack in attacks if config.batches is None else ():
        if not (config.is_study and builder_parameters(attack)):
            data = evaluation.suited(data, attack, model, threats[0].eps, kwargs)
    if config.is_study:
        named = models if config.models else model
        return study(named, data, threats=threats, attacks=named_attacks, seeds=config.seeds, **options)
    return audit(model, data, threat=threats[0], attack=next(iter(attacks), None), **options)


def declared_threat(config: Config, eps: Any) -> Threat:
    options = config.some("norm", "bounds", "grid", "access", "features", "top_k") | {"eps": eps}
    if config.constraints:
        options["constraints"] = [each for given in config.constraints for each in _expressions(given)]
    if config.mask:
        from claimforge.loaders.evaluation import attack_arguments

        options |= attack_arguments({"mask": config.mask})
    return Threat(**options, target=_target(config), reject=_reject(config))


def _reject(config: Config) -> Any:
    """A flag gives text, which may be a class's name, a number or "false"."""
    reject = config.reject
    if reject in (config.classes or ()):
        return (config.classes or []).index(str(reject))
    if isinstance(reject, str) and re.fullmatch(r"-?\d+|false", reject, re.IGNORECASE):
        return json.loads(reject.lower())
    return reject


def _target(config: Config) -> Any:
    target = config.target
    if target is None or (
        isinstance(target, str) and target.isdecimal() and target not in (config.classes or ())
    ):
        return target and int(target)
    import numpy as np

    from claimforge.loaders.data import read_column
    from claimforge.loaders.labels import numbered

    values = read_column(specs.existing(str(target))) if specs.is_file_name(target) else np.array(target)
    return numbered(values.ravel(), config.classes).reshape(values.shape) if config.classes else values


def _expressions(given: str) -> list[str]:
    """An expression itself; a text file with one on each line; or a JSON list of them, or of {"expr": ...}."""
    if not specs.is_file_name(given):
        return [given]
    text = read_text(path := Path(given).expanduser())
    if path.suffix.lower() != ".json":
        return [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    try:
        entries = json.loads(text)
        if isinstance(entries, list):
            return [entry if isinstance(entry, str) else entry["expr"] for entry in entries]
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise InputError(f'{path.name} must be a JSON list of expressions, or of objects with an "expr"')
