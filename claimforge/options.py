"""The options of an audit, defined once for Python, the command line and audit.toml. Nothing here loads torch."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    ValidationInfo,
)

from claimforge.errors import InputError, suggestion

FROM_TEXT = "from text"
"""The validation context of flags and audit.toml."""


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):  # it would pass for 0 or 1
        raise ValueError
    return value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _text_if_from_text(value: Any, info: ValidationInfo) -> Any:
    if info.context == FROM_TEXT and not isinstance(value, str):
        raise ValueError
    return value


Lower = BeforeValidator(_lower)
NoFlag = BeforeValidator(_no_flag)
Count = Annotated[PositiveInt, NoFlag]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), NoFlag]
Given = Annotated[Any, AfterValidator(_text_if_from_text)]
"""An object in Python, and text that names one in a flag or a file."""


def key(help: str, example: str, default: Any = None) -> Any:
    """`example` is in TOML."""
    return Field(default, description=help, examples=[example])


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


class ModelOptions(Keys):
    normalize: Any = key(
        "Mean and std, when the model expects (x - mean) / std.",
        "{ mean = [0.485, 0.456, 0.406], std = [0.229, 0.224, 0.225] }",
    )
    randomized: bool = key("The model is random on purpose; do not put it in eval mode.", "true", False)
    name: str | None = key("What the claim calls the model.", '"ResNet-18"')
    surrogate: Given = key("A second model to transfer from.", '"model.py:similar"')
    control: Given = key("An undefended model, as a control.", '"model.py:undefended"')


class DataOptions(Keys):
    rows: Count | None = key("Audit a random subsample of this size, drawn with the seed.", "200")
    dataset: str | None = key("What the claim calls the sample.", '"CIFAR-10 test"')


class EvaluationOptions(Keys):
    """The evaluation under audit. Without one, claimforge makes its own"""

    attack: Given = key(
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
    x_adv: Given = key("A file with the attack's saved output, one row for each of the data's.", '"adv.npy"')
    reported: Any = key("The accuracy under attack that you were about to publish.", '"45%"')


class RunOptions(Keys):
    """The run"""

    out: Given = key("The bundle's folder; the reports go beside it.", '"runs/audit"')
    overwrite: bool = key("Replace an earlier bundle and its unedited reports.", "true", False)
    store_inputs: bool = key("Keep inputs and counterexamples in the bundle (default).", "false", True)
    effort: Annotated[Literal["quick", "standard", "thorough"], Lower] = key(
        "quick, standard (default) or thorough.", '"quick"', "standard"
    )
    seed: Annotated[NonNegativeInt, NoFlag] = key("Of every random choice.", "0", 0)
    device: Given = key("cpu, cuda, cuda:1, or all for every GPU. Default: CUDA if any.", '"cuda"')
    batch_size: Count | None = key("Default: chosen by trial.", "64")
    max_queries: Count | None = key(
        "The most inputs to send to the model. Default: no cap, or 100000 for an endpoint.", "100000"
    )
    proof_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False), NoFlag] | None = key(
        "The time for proofs on trees and linear models; 0 for none. Default: by effort.", "600"
    )
    scheduler: str | None = key("The address of a Dask scheduler to share the work.", '"tcp://HOST:8786"')


class Options(RunOptions, EvaluationOptions, DataOptions, ModelOptions):
    """The keyword arguments of `audit`."""

    progress: bool | None = None
    on_result: Callable[[Any], object] | None = None

    @classmethod
    def checked(cls, given: dict[str, Any]) -> "Options":
        try:
            options = cls.model_validate(given | {"attack_kwargs": given.get("attack_kwargs") or {}})
        except ValidationError as error:
            problem = error.errors()[0]
            name, value = str(problem["loc"][0]), problem["input"]
            if problem["type"] == "extra_forbidden":
                raise InputError(
                    f"audit has no option {name!r}{suggestion(name, cls.model_fields)}"
                ) from None
            if problem["type"] == "literal_error":
                raise InputError(f"unknown {name} {value!r}: use {problem['ctx']['expected']}") from None
            raise InputError(f"{name} cannot be {value!r} ({problem['msg'].lower()})") from None
        if options.attack_space == "normalized" and options.normalize is None:
            raise InputError("attack_space='normalized' needs normalize=(mean, std)")
        return options
