"""What a diagnosis is, and what it yields."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple, TypeAlias

from claimforge.evidence.schema import Kind

HarmName = Literal["weak", "miscount"]


class Certainty(IntEnum):
    NOTE = 0
    """Worth knowing."""
    SUSPECT = 1
    """An error only as the likeliest cause of material harm."""
    FAULT = 2
    """An error with any harm that it explains."""
    ERROR = 3
    FATAL = 4
    """No number means anything."""


NOTE, SUSPECT, FAULT, ERROR, FATAL = Certainty


class Symptom(NamedTuple):
    certainty: Certainty
    message: str
    remedy: str | None = None
    """In place of the manual's."""
    measurements: Mapping[str, Any] = {}
    ruled_out: bool = False
    """An experiment showed that this is not why the attack missed rows. That never excuses an ERROR."""


Symptoms: TypeAlias = Iterator[Symptom]


@dataclass(frozen=True)
class Diagnosis:
    function: Callable[..., Symptoms] = field(repr=False)
    kind: Kind
    rung: str
    """The check of the report that it fails."""
    rank: int = 500
    """Lower is nearer the root. Of several suspects the lowest is blamed, and findings are listed in this order."""
    explains: tuple[HarmName, ...] = ()
    """"weak": rows that can be broken were missed. "miscount": the reported number is off."""
    follows: tuple[str, ...] = ()
    """When one of these is an error, this is its consequence, and only a note."""
    causes: tuple[str, ...] = ()
    """The reverse, so that a new cause needs no edit to the findings that follow from it."""
    vague: bool = False
    """It names no cause, so it is only a note beside any error."""
    voids: bool = False
    """When it is fatal, every other finding is only a note."""
    always_warns: bool = False
    """Even when it is ruled out as a cause, it stays a warning."""
    white_box: bool = False
    """It is ruled out when the attacker is not meant to have the model's gradient."""

    @property
    def code(self) -> str:
        return self.function.__name__.replace("_", "-")

    @property
    def manual(self) -> tuple[str, str, str]:
        """The title, why it matters and the remedy: the three paragraphs of the function's docstring."""
        title, why, remedy = (
            " ".join(part.split()) for part in (inspect.getdoc(self.function) or "").split("\n\n")
        )
        return title.removesuffix("."), why, remedy.removeprefix("Remedy: ")

    def page(self) -> str:
        title, why, remedy = self.manual
        return (
            f"## {self.code}\n\n**{title}.** Kind `{self.kind}`, from the {self.rung} "
            f"check.\n\n{why}\n\nRemedy: {remedy}\n"
        )


def diagnosis(kind: Kind, rung: str, **traits: Any) -> Callable[[Callable[..., Symptoms]], Diagnosis]:
    """The function's name is the finding's code, and its docstring the manual.

    Its parameters name what it reads: a rung, another diagnosis (for its symptom), `threat`, `audited` or
    `ladder`. It is skipped when one without a default is missing. Of several symptoms, the most certain counts.
    """
    return lambda function: Diagnosis(function, kind, rung, **traits)
