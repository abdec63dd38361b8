"""The keys of audit.toml, which are also the flags: the options of `audit`, and how to find its arguments."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, NonNegativeInt

from claimforge.options import (
    Count,
    DataOptions,
    EvaluationOptions,
    Keys,
    Lower,
    ModelOptions,
    NoFlag,
    RunOptions,
    Seconds,
    key,
)


def _listed(value: Any) -> Any:
    """A flag gives "0,1" where the file gives [0, 1]."""
    if isinstance(value, str):
        return [part.strip() for part in value.strip("()[] ").split(",")]
    return value if isinstance(value, list | tuple) else [value]


def _one_or_several(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"0,\d+", value.strip()):
        raise ValueError  # a decimal comma, since no bound is 0
    return _listed(value) if isinstance(value, str) and "," in value else value


def _pair(value: Any) -> Any:
    return (
        (value["mean"], value["std"]) if isinstance(value, dict) and set(value) == {"mean", "std"} else value
    )


Amount = Annotated[float | str, NoFlag]
Names = Annotated[list[str], BeforeValidator(_listed)]
Numbers = Annotated[list[float], BeforeValidator(_listed)]
End = float | list[Any]


class ModelKeys(ModelOptions):
    """The model"""

    model: str | None = key(
        "As it is served: file.py:name, an .onnx, .keras, .h5 or .pt2 file, a hub id, or an endpoint's address.",
        '"model.py:net"',
    )
    weights: str | None = key("A state dict to load into what file.py:name builds.", '"net.safetensors"')
    normalize: Annotated[tuple[Numbers, Numbers], BeforeValidator(_pair)] | None = ModelOptions.model_fields[
        "normalize"
    ]  # type: ignore[assignment]
    output: str | None = key("Which output of an ONNX file or an endpoint decides.", '"logits"')


class DataKeys(DataOptions):
    """The data"""

    data: str | None = key(
        "An .npz, .npy, .safetensors, .pt, CSV, .xlsx or Parquet file, a folder of images, or file.py:name.",
        '"test.npz"',
    )
    labels: str | None = key("The column or array that holds the labels, or a file of them.", '"label"')
    columns: Names | None = key("A table's input columns, in the model's order.", '["age", "income"]')
    classes: Names | None = key("The labels' names, in the order of the model's outputs.", '["cat", "dog"]')
    divide: Amount | None = key("Divide the inputs by this. Bytes with bounds 0,1 need no telling.", "255")
    layout: Annotated[Literal["channels-first", "channels-last"], Lower] | None = key(
        "What the model takes: channels-first or channels-last.", '"channels-first"'
    )
    size: Annotated[tuple[Count, Count], BeforeValidator(_listed)] | None = key(
        "Height and width to resize and crop a folder's images to.", "[224, 224]"
    )
    batches: Annotated[Literal["array", "tensor", "frame"], Lower] | None = key(
        "What your functions take: array, tensor or frame.", '"tensor"'
    )


class ThreatKeys(Keys):
    """The threat, in the units of the data. Declare what you mean to claim; do not copy it from the attack"""

    norm: str | None = key("linf, l2, l1, l0 or patch.", '"linf"')
    eps: Annotated[Amount | list[Amount], BeforeValidator(_one_or_several)] | None = key(
        "The budget: a number, or a fraction such as 8/255. Several make a study.", '"8/255"'
    )
    bounds: Annotated[tuple[End, End], BeforeValidator(_listed)] | None = key(
        "The lowest and highest valid input value.", "[0, 1]"
    )
    grid: Amount | None = key("The spacing of valid values, such as 1/255.", '"1/255"')
    target: Annotated[int | str | list[int | str], NoFlag] | None = key(
        "For a targeted goal: a class, or a file with one for each row.", "3"
    )
    reject: bool | int | str | None = key(
        'The class or label that means "no answer"; false if there is none.', "10"
    )
    top_k: Count = key("The model is right while the label is among this many best classes.", "5", 1)
    mask: str | None = key(
        "An .npy file of the values that may change: for one input, or for each.", '"mask.npy"'
    )
    access: Annotated[Literal["gradients", "scores", "labels"], Lower] = key(
        "What the attacker sees: gradients (default), scores or labels.", '"scores"', "gradients"
    )
    features: str | None = key(
        "For tables, in place of bounds: a CSV of feature, type, mutable, min, max.", '"features.csv"'
    )
    constraints: Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = key(
        "Expressions that every valid row satisfies, or .txt or .json files of them.",
        '["debt <= income"]',
        [],
    )


class EndpointKeys(Keys):
    """For an endpoint. CLAIMFORGE_TOKEN, if set, is sent to it as a bearer token"""

    headers_env: dict[str, str] = key(
        "Headers to send instead, each from an environment variable.", '{ X-API-Key = "MY_KEY" }', {}
    )
    allow_http: bool = key("Send credentials to another machine without TLS.", "true", False)
    input: str | None = key("The input's name, when the server lists none.", '"input-0"')
    request_rows: Count | None = key("The most rows in one request (default 32).", "8")
    timeout: Seconds = key("Seconds to wait for an answer (default 60).", "60", 60.0)
    retries: NonNegativeInt = key("Further tries after a 429, a 5xx or a time-out (default 6).", "6", 6)


class StudyKeys(Keys):
    """For a study of a whole results table. Its `reported` is the path of your own table"""

    models: dict[str, str] = key(
        "Several models by name, in place of model.", '{ Base = "model.py:base", Ours = "model.py:net" }', {}
    )
    attacks: dict[str, str] = key(
        "Several attacks by name, in place of attack.",
        '{ FGSM = "attack.py:fgsm", PGD = "attack.py:pgd" }',
        {},
    )
    seeds: Annotated[list[NonNegativeInt], BeforeValidator(_listed)] | None = key(
        "Run each attack once with each.", "[0, 1, 2]"
    )


GROUPS = (ModelKeys, DataKeys, ThreatKeys, EvaluationOptions, StudyKeys, EndpointKeys, RunOptions)
REQUIRED = ("model", "data", "norm", "eps", "out")
FOR_DATA = ("features", "labels", "columns", "classes", "rows", "seed", "divide", "layout", "size", "batches")


def keys_of(group: type[Keys]) -> list[str]:
    """Those that name a file or a model first."""
    return sorted(group.model_fields, key=lambda name: name not in group.__annotations__)


class Config(RunOptions, EndpointKeys, StudyKeys, EvaluationOptions, ThreatKeys, DataKeys, ModelKeys):
    @property
    def is_study(self) -> bool:
        return bool(self.models or self.attacks or self.seeds or isinstance(self.eps, list))

    def some(self, *names: str) -> dict[str, Any]:
        """Those of these settings that were given, as keyword arguments."""
        return {name: getattr(self, name) for name in names if name in self.model_fields_set}
