"""What the rungs write down as they go."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np

from claimforge.evidence.schema import Duel, EffortCurve, Probe, RungName, Status
from claimforge.findings import HarmName
from claimforge.judge.cases import Cases

# note: worth knowing. suspect: an error only if it explains material harm. fault: an error with any harm
# that it explains. error: an error as it stands. fatal: no number means anything.
Weight = Literal["note", "suspect", "fault", "error", "fatal"]


@dataclass
class Symptom:
    code: str
    weight: Weight
    message: str
    remedy: str | None
    measurements: dict[str, Any]
    cleared: bool = False
    """A later test showed that this is not why the attack missed."""


@dataclass(frozen=True)
class Harm:
    """A measured error in the evaluation's number, which some symptom must answer for."""

    name: HarmName
    material: bool
    text: str


@dataclass
class Page:
    """One rung's record. A rung may be worked on more than once."""

    status: Status = "passed"
    sentences: list[str] = field(default_factory=list)
    measurements: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    forward_passes: int = 0
    gradient_passes: int = 0

    def say(self, sentence: str, **measurements: Any) -> None:
        self.sentences.append(sentence)
        self.measurements |= measurements


class Notebook:
    def __init__(self) -> None:
        self.pages: dict[RungName, Page] = {name: Page() for name in get_args(RungName)}
        self.symptoms: dict[str, Symptom] = {}
        self.unsolved: Cases | None = None
        """Planted points on which the audited attack never fired."""
        self.harms: list[Harm] = []
        self.fired: dict[str, bool] = {}
        """By source: whether it was shown to find counterexamples where they exist."""
        self.effort_curves: list[EffortCurve] = []
        self.duels: list[Duel] = []
        self.probes: list[Probe] = []
        self.still_climbing = False
        self.forced: dict[str, np.ndarray] = {}

    def note(
        self, code: str, weight: Weight, message: str, remedy: str | None = None, **measurements: Any
    ) -> None:
        """Of two sightings of one symptom, the weightier is kept."""
        order = get_args(Weight)
        if code not in self.symptoms or order.index(weight) > order.index(self.symptoms[code].weight):
            self.symptoms[code] = Symptom(code, weight, message, remedy, measurements)

    def has(self, *codes: str) -> bool:
        return any(code in self.symptoms for code in codes)

    def clear(self, *codes: str) -> None:
        """A test showed that these are not why the attack missed. What is plainly an error stays one."""
        for symptom in (self.symptoms[code] for code in codes if code in self.symptoms):
            symptom.cleared |= symptom.weight not in ("error", "fatal")

    def revive(self, code: str, message: str) -> None:
        """Notes a suspect on new evidence, even if an earlier sighting was cleared."""
        if code in self.symptoms and self.symptoms[code].cleared:
            del self.symptoms[code]
        self.note(code, "suspect", message)


def plain(value: Any) -> Any:
    """Measurements as JSON holds them: six figures, and None for whatever is undefined."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, float):
        return float(f"{value:.6g}") if np.isfinite(value) else None
    return value
