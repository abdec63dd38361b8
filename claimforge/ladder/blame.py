"""Turns symptoms into findings. An error must be earned: it takes harm, or wiring that is plainly wrong."""

from typing import get_args

from claimforge.evidence.schema import Finding, Severity
from claimforge.findings import CATALOGUE
from claimforge.ladder.notebook import Harm, Notebook, Symptom, plain

SEVERITY: dict[str, Severity] = {
    "note": "note",
    "suspect": "warning",
    "fault": "warning",
    "error": "error",
    "fatal": "error",
}


def findings(notebook: Notebook) -> list[Finding]:
    """Errors first, and within each severity the root cause first."""
    symptoms = [notebook.symptoms[code] for code in CATALOGUE if code in notebook.symptoms]
    for symptom in symptoms:
        if symptom.cleared:
            symptom.weight = "note"
    for harm in notebook.harms:
        _blame([s for s in symptoms if harm.name in CATALOGUE[s.code].explains and not s.cleared], harm)
    _quieten_consequences(symptoms)
    symptoms.sort(key=lambda s: (s.weight != "fatal", get_args(Severity).index(SEVERITY[s.weight])))
    return [_finding(symptom) for symptom in symptoms]


def _blame(candidates: list[Symptom], harm: Harm) -> None:
    """Diagnosed faults answer for any harm. Without one, the first candidate answers for material harm."""
    guilty = [s for s in candidates if s.weight in ("fault", "error") and not CATALOGUE[s.code].vague]
    if harm.material and not guilty:
        guilty = candidates[:1]
    for symptom in guilty:
        symptom.weight = "fatal" if symptom.weight == "fatal" else "error"
    if guilty and harm.text not in guilty[0].message:
        guilty[0].message += f" {harm.text}"


def _quieten_consequences(symptoms: list[Symptom]) -> None:
    errors = [s for s in symptoms if SEVERITY[s.weight] == "error"]
    # When the data or the labels are wrong, nothing that was measured afterwards means much.
    void = next((s for s in errors if s.weight == "fatal" and CATALOGUE[s.code].voids), None)
    codes = {symptom.code for symptom in errors}
    for symptom in symptoms:
        entry = CATALOGUE[symptom.code]
        vague = entry.vague and errors and symptom.code not in codes
        follows = codes.intersection(entry.follows) and symptom.weight != "fatal"
        if vague or follows or (void and symptom is not void):
            symptom.weight = "note"


def _finding(symptom: Symptom) -> Finding:
    entry = CATALOGUE[symptom.code]
    return Finding(
        code=entry.code,
        kind=entry.kind,
        severity=SEVERITY[symptom.weight],
        title=entry.title,
        message=symptom.message,
        remedy=symptom.remedy or entry.remedy,
        rung=entry.rung,
        withholds=symptom.weight == "fatal",
        measurements=plain(symptom.measurements),
    )
