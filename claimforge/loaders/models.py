"""From a spec to a model."""

import copy
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import torch

from claimforge.config import specs
from claimforge.config.keys import Config, EndpointKeys
from claimforge.config.reading import read_file
from claimforge.errors import InputError
from claimforge.loaders.code import load_object
from claimforge.loaders.endpoint import Endpoint
from claimforge.loaders.exported import Exported, is_exported, load_program
from claimforge.loaders.foreign import Foreign
from claimforge.loaders.hub import HubModel, load_hub_model
from claimforge.loaders.keras_file import load_keras
from claimforge.loaders.onnx_file import OnnxModel
from claimforge.loaders.saved_model import load_saved_model, through_signature
from claimforge.loaders.weights import load_weights
from claimforge.threat.declared import Threat


def load_model(
    spec: str | os.PathLike[str],
    *,
    weights: str | os.PathLike[str] | None = None,
    output: str | None = None,
    randomized: bool = False,
    **endpoint: Any,
) -> Any:
    """Opens file.py:name, an ONNX, Keras or .pt2 file, a hub id or folder, an endpoint, or an audit.toml's model.

    A network that gets `weights` is put in eval mode unless it is `randomized`. Further arguments are those
    of `Endpoint`. docs/models.md has the details.
    """
    spec = os.fspath(spec)
    kind = specs.model_kind(spec)
    if weights is not None and kind != "code":
        raise InputError("weights go with a builder, as file.py:name; this model has its own")
    if output is not None and kind not in ("onnx", "endpoint"):
        raise InputError(
            "output chooses among those of an ONNX file or an endpoint, and this model is neither"
        )
    if kind == "endpoint":
        return Endpoint(spec, output=output, **endpoint)
    if endpoint:
        raise InputError(
            f"{next(iter(endpoint))} is not a setting of this model; is it meant for an endpoint?"
        )
    if kind == "code":
        return _built(spec, weights or specs.code(spec).weights, randomized)
    path = Path(spec).expanduser()
    if kind == "config":
        return configured_model(Config.model_validate(read_file(path)))
    if kind == "onnx":
        return OnnxModel(path, output)
    if kind == "keras":
        return load_keras(path)
    if kind == "folder" and (path / "saved_model.pb").is_file():
        return load_saved_model(path)
    return load_program(path) if kind == "export" else load_hub_model(spec)


def configured_model(config: Config) -> Any:
    if config.model is None or (kind := specs.model_kind(config.model)) == "config":
        raise InputError("the audit.toml must name the model itself")
    options = config.some("weights", "output", "randomized")
    if kind == "endpoint":
        options |= config.some(*EndpointKeys.model_fields)
        if names := options.pop("headers_env", None):
            options["headers"] = _from_environment(names)
    return load_model(config.model, **options)


def configured_models(config: Config) -> dict[str, Any]:
    require_one_host(config.models.values(), bool(config.headers_env))
    return {
        name: configured_model(config.model_copy(update={"model": spec}))
        for name, spec in config.models.items()
    }


def require_one_host(models: Iterable[Any], has_headers: bool = False) -> None:
    """One endpoint's credentials are not for another's host."""
    addresses = [spec for spec in models if isinstance(spec, str) and specs.is_address(spec)]
    hosts = {urlsplit(address).netloc.rpartition("@")[2] for address in addresses}
    if len(hosts) > 1 and (has_headers or os.environ.get("CLAIMFORGE_TOKEN")):
        raise InputError(
            "the study's endpoints are on several hosts, and each would be sent the same credentials: in Python, "
            "give each its own claimforge.Endpoint(url, headers=...)"
        )


def as_recorded(model: Any, output: str | int | None, randomized: bool) -> Any:
    """A model to replay on, asked for the output that the audit read."""
    model = (
        load_model(model, randomized=randomized) if isinstance(model, str | os.PathLike) else opened(model)
    )
    if isinstance(model, Foreign) and isinstance(output, str) and model.output != output:
        model = copy.copy(model)
        model.output = output
    return model


def second_model(model: Any) -> Any:
    """A surrogate or a control. The audited model's token is not for it."""
    if isinstance(model, str) and specs.model_kind(model) == "endpoint":
        return Endpoint(model, headers={})
    return opened(model)


def opened(model: Any, threat: Threat | None = None, normalized: bool = False) -> Any:
    """Whatever was passed as a model, ready to serve. Raises if it cannot be audited under `threat`."""
    model = load_model(model) if isinstance(model, str | os.PathLike) else model
    model = model.module() if isinstance(model, torch.export.ExportedProgram) else model
    if threat is not None and isinstance(model, Foreign | HubModel):
        model.check(threat, normalized)
    return Exported(model) if is_exported(model) else through_signature(model)


def _built(spec: str, weights: str | os.PathLike[str] | None, randomized: bool) -> Any:
    model = load_object(spec)
    if weights is None:
        return opened(model)
    network = load_weights(model, os.fspath(weights))
    return network if randomized else network.eval()


def _from_environment(names: Mapping[str, str]) -> dict[str, str]:
    for header, variable in names.items():
        if not os.environ.get(variable):  # not quoted: it may be the secret itself, put there by mistake
            raise InputError(f"headers_env: the environment variable named for {header} is not set")
    return {header: os.environ[variable].strip() for header, variable in names.items()}
