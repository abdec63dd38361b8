"""Every setting of an audit, once: audit.toml, the flags and `claimforge init` all come from here."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveInt


def _listed(value: Any) -> Any:
    """A flag gives "0,1" where the file gives [0, 1]."""
    if isinstance(value, str):
        return [part.strip() for part in value.strip("()[] ").split(",")]
    return value if isinstance(value, list | tuple) else [value]


def _pair(value: Any) -> Any:
    return (
        (value["mean"], value["std"]) if isinstance(value, dict) and set(value) == {"mean", "std"} else value
    )


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):  # it would pass for 0 or 1
        raise ValueError
    return value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Lower = BeforeValidator(_lower)
Amount = Annotated[float | str, BeforeValidator(_no_flag)]
Count = Annotated[PositiveInt, BeforeValidator(_no_flag)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_no_flag)]
Names = Annotated[list[str], BeforeValidator(_listed)]
Numbers = Annotated[list[float], BeforeValidator(_listed)]
End = float | list[Any]


def key(help: str, example: str, default: Any = None) -> Any:
    """`example` is in TOML."""
    return Field(default, description=help, examples=[example])


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


class ModelKeys(Keys):
    """The model"""

    model: str | None = key(
        "As it is served: file.py:name, an .onnx or .pt2 file, a hub id, or an endpoint's address.",
        '"model.py:net"',
    )
    weights: str | None = key("A state dict to load into what file.py:name builds.", '"net.safetensors"')
    normalize: Annotated[tuple[Numbers, Numbers], BeforeValidator(_pair)] | None = key(
        "Mean and std, when the model expects (x - mean) / std.",
        "{ mean = [0.485, 0.456, 0.406], std = [0.229, 0.224, 0.225] }",
    )
    randomized: bool = key("The model is random on purpose; do not put it in eval mode.", "true", False)
    output: str | None = key("Which output of an ONNX file or an endpoint decides.", '"logits"')
    name: str | None = key("What the claim calls the model.", '"ResNet-18"')
    surrogate: str | None = key("A second model to transfer from.", '"model.py:similar"')
    control: str | None = key("An undefended model, as a control.", '"model.py:undefended"')


class DataKeys(Keys):
    """The data"""

    data: str | None = key(
        "An .npz, .npy, .safetensors, .pt, CSV or Parquet file, a folder of images, or file.py:name.",
        '"test.npz"',
    )
    labels: str | None = key("The column or array that holds the labels, or a file of them.", '"label"')
    columns: Names | None = key("A table's input columns, in the model's order.", '["age", "income"]')
    classes: Names | None = key("The labels' names, in the order of the model's outputs.", '["cat", "dog"]')
    rows: Count | None = key("Audit a random subsample of this size, drawn with the seed.", "200")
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
    dataset: str | None = key("What the claim calls the sample.", '"CIFAR-10 test"')


class ThreatKeys(Keys):
    """The threat, in the units of the data. Declare what you mean to claim; do not copy it from the attack"""

    norm: str | None = key("linf, l2 or l1.", '"linf"')
    eps: Amount | None = key("The budget: a number, or a fraction such as 8/255.", '"8/255"')
    bounds: Annotated[tuple[End, End], BeforeValidator(_listed)] | None = key(
        "The lowest and highest valid input value.", "[0, 1]"
    )
    grid: Amount | None = key("The spacing of valid values, such as 1/255.", '"1/255"')
    target: Annotated[int | str | list[int | str], BeforeValidator(_no_flag)] | None = key(
        "For a targeted goal: a class, or a file with one for each row.", "3"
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


class EvaluationKeys(Keys):
    """The evaluation under audit. Without one, claimforge makes its own"""

    attack: str | None = key(
        "file.py:name of an ART attack, attack(x, y, eps), or a builder that takes the model.",
        '"attack.py:pgd"',
    )
    attack_kind: Annotated[Literal["bounded", "minimum-norm"], Lower] | None = key(
        "bounded or minimum-norm; inferred for ART.", '"bounded"'
    )
    attack_kwargs: dict[str, Any] = key(
        'What you pass to the attack. "none" is None, and an .npy file its array.',
        '{ mask = "mask.npy" }',
        {},
    )
    attack_space: Annotated[Literal["raw", "normalized"], Lower] = key(
        "What the attack works on: raw (default) or normalized inputs.", '"normalized"', "raw"
    )
    attack_timeout: Seconds | None = key("Seconds after which the attack counts as hanging.", "600")
    x_adv: str | None = key(
        "A file with the attack's saved output, one row for each of the data's.", '"adv.npy"'
    )
    reported: Amount | None = key("The accuracy under attack that you were about to publish.", '"45%"')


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


class RunKeys(Keys):
    """The run"""

    out: str | None = key("The bundle's folder; the reports go beside it.", '"runs/audit"')
    overwrite: bool = key("Replace a bundle and reports that are already there.", "true", False)
    store_inputs: bool = key("Keep inputs and counterexamples in the bundle (default).", "false", True)
    effort: Annotated[Literal["quick", "standard", "thorough"], Lower] = key(
        "quick, standard (default) or thorough.", '"quick"', "standard"
    )
    seed: Annotated[NonNegativeInt, BeforeValidator(_no_flag)] = key("Of every random choice.", "0", 0)
    device: str | None = key("cpu, cuda, cuda:1, or all for every GPU. Default: CUDA if any.", '"cuda"')
    batch_size: Count | None = key("Default: chosen by trial.", "64")
    max_queries: Count | None = key(
        "The most inputs to send to the model. Default: no cap, or 100000 for an endpoint.", "100000"
    )
    scheduler: str | None = key("The address of a Dask scheduler to share the work.", '"tcp://HOST:8786"')


GROUPS = (ModelKeys, DataKeys, ThreatKeys, EvaluationKeys, EndpointKeys, RunKeys)
REQUIRED = ("model", "data", "norm", "eps", "out")


class Config(RunKeys, EndpointKeys, EvaluationKeys, ThreatKeys, DataKeys, ModelKeys):
    def some(self, *names: str) -> dict[str, Any]:
        """Those of these settings that were given, as keyword arguments."""
        return {name: getattr(self, name) for name in names if name in self.model_fields_set}
