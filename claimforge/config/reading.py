"""Reads audit.toml, lays flags over it, and checks all that can be checked without opening the model."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from claimforge.config import specs
from claimforge.config.keys import REQUIRED, Config
from claimforge.errors import InputError, suggestion
from claimforge.options import FROM_TEXT
from claimforge.text import announce, plain, read_text

MODELS = ("model", "surrogate", "control")
PATHS = ("weights", "data", "features", "mask", "x_adv", "out")
OTHER_WORDS = {
    "epsilon": "eps",
    "budget": "eps",
    "limit": "rows",
    "clip_values": "bounds",
    "token": "headers_env",
    "mean": "normalize",
    "std": "normalize",
    "url": "model",
}
TOML_HINTS = {
    **dict.fromkeys(
        ("Invalid value", "Expected newline"), 'text and fractions need quotes, as in eps = "8/255"'
    ),
    **dict.fromkeys(("Unescaped", "Invalid hex"), "write paths with / and not with a backslash"),
}
# What the file says of its own model or data is not true of another.
BELONGS_TO = {"model": ("weights", "name", "headers_env"), "data": ("dataset",)}


def read_file(path: Path) -> dict[str, Any]:
    """The settings that the file gives, with its paths taken from its own folder."""
    try:
        table = tomllib.loads(read_text(specs.existing(path)))
    except tomllib.TOMLDecodeError as error:
        hint = next((f"; {hint}" for words, hint in TOML_HINTS.items() if words in str(error)), "")
        raise InputError(f"{path} is not valid TOML: {error}{hint}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None
    config = _validated(_flattened(table, path), path)
    return {
        name: _anchored(name, value, path.parent) for name, value in config.some(*Config.model_fields).items()
    }


def configure(path: Path | None, flags: dict[str, Any]) -> Config:
    settings = read_file(path) if path else {}
    for owner, owned in BELONGS_TO.items():
        replaced = owner in flags and settings.get(owner, flags[owner]) != flags[owner]
        for name in owned:
            if replaced and name not in flags and settings.pop(name, None):
                announce(f"{name} in {path} is not used, because --{owner} replaces what it belongs to")
    for one, several in (("model", "models"), ("attack", "attacks")):
        for given, other in ((one, several), (several, one)):
            if given in flags:
                settings.pop(other, None)
        if (settings | flags).keys() >= {one, several}:
            raise InputError(f"give {one} or {several}, not both")
    config = _validated(settings | flags, None)
    missing = [
        name for name in REQUIRED if getattr(config, name) is None and not (name == "model" and config.models)
    ]
    if missing := missing + ["bounds"] * (config.bounds is None and config.features is None):
        where = f"in {path}" if path else "in an audit.toml (`claimforge init` writes one)"
        raise InputError(f"give {', '.join(map(flag, missing))}, or the same {where}")
    _check_files(config)
    return config


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _flattened(table: dict[str, Any], path: Path) -> dict[str, Any]:
    """Keys in any case. A [threat] table, as Python would have it, may hold any of them."""
    flat: dict[str, Any] = {}
    for written, value in table.items():
        inner = value if plain(written) == "threat" and isinstance(value, dict) else {written: value}
        for name, setting in ((plain(name), setting) for name, setting in inner.items()):
            if name not in Config.model_fields:
                near = suggestion(OTHER_WORDS.get(name, name), Config.model_fields)
                near = near if "did you mean" in near else "; `claimforge init -` lists them all"
                raise InputError(f"{path}: unknown key {name!r}{near}")
            if name in flat:
                raise InputError(f"{path} gives {name} twice")
            flat[name] = setting
    return flat


def _validated(settings: dict[str, Any], path: Path | None) -> Config:
    try:
        return Config.model_validate(settings, context=FROM_TEXT)
    except ValidationError as error:
        # The value is not repeated: it may be a credential in the wrong place.
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        field = Config.model_fields[name]
        if problem["type"] == "literal_error":
            wanted = problem["ctx"]["expected"]
        else:
            example = (field.examples or [""])[0]
            wanted = f"like {example}" if path else "like " + example.strip('"[]').replace(", ", ",")
            wanted += f" ({problem['msg'].lower()})" * problem["type"].startswith(("greater", "int_"))
        raise InputError(f"{f'{path}: {name}' if path else flag(name)} must be {wanted}") from None


def _anchored(name: str, value: Any, root: Path) -> Any:
    if name in MODELS:
        return specs.anchored_model(value, root)
    if name in ("models", "attacks"):
        return {key: _anchored(name.removesuffix("s"), each, root) for key, each in value.items()}
    if name in (*PATHS, "attack"):
        return specs.anchored(value, root)
    if name == "constraints":
        return [_anchored("labels", each, root) for each in value]
    if name == "attack_kwargs":
        return {key: _anchored("labels", each, root) for key, each in value.items()}
    return (
        specs.anchored(value, root)
        if name in ("labels", "reported", "target") and specs.is_file_name(value)
        else value
    )


def _check_files(config: Config) -> None:
    for spec in (*config.some(*MODELS).values(), *config.models.values()):
        specs.model_kind(spec)
    for spec in filter(None, (config.attack, *config.attacks.values())):
        specs.code(spec)
    if config.models and config.weights:
        raise InputError("with several models, give each its own weights, as file.py:builder@weights")
    for spec in config.some("data", "features", "mask", "x_adv").values():
        specs.existing(found.file if (found := specs.as_code(spec)) else spec)
    for spec in filter(specs.is_file_name, [config.labels, config.target, *config.constraints]):
        specs.existing(str(spec))
    if config.attack_space == "normalized" and config.normalize is None:
        raise InputError("attack_space = 'normalized' needs normalize: the mean and std")
