"""Turns symptoms into findings. An error must be earned: it takes harm, or wiring that is plainly wrong."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from claimforge.diagnosis.symptom import ERROR, FATAL, FAULT, NOTE, SUSPECT, Diagnosis, HarmName, Symptom
from claimforge.evidence.schema import Finding, Severity
from claimforge.measures import plain

SEVERITIES: tuple[Severity, ...] = ("note", "warning", "warning", "error", "error")  # by certainty


class Harm(NamedTuple):
    """A measured error in the evaluation's number, which some symptom must answer for."""

    name: HarmName
    material: bool
    text: str


def blame(symptoms: Mapping[Diagnosis, Symptom], harms: Sequence[Harm]) -> list[Finding]:
    """Errors first, and within each severity the root cause first. The order of `symptoms` does not matter."""
    ranked = {
        entry: symptoms[entry] for entry in sorted(symptoms, key=lambda entry: (entry.rank, entry.code))
    }
    cleared = {entry for entry, symptom in ranked.items() if symptom.ruled_out and symptom.certainty < ERROR}
    for harm in harms:
        ranked |= _answering(
            {e: s for e, s in ranked.items() if harm.name in e.explains and e not in cleared}, harm
        )
    consequences = _consequences(ranked)
    notes = {entry for entry in cleared if not entry.always_warns} | consequences
    final = {
        entry: symptom._replace(certainty=NOTE) if entry in notes else symptom
        for entry, symptom in ranked.items()
    }
    order = sorted(
        final, key=lambda entry: -(SUSPECT if final[entry].certainty == FAULT else final[entry].certainty)
    )
    errors = [entry for entry in order if final[entry].certainty >= ERROR]
    causes = {
        entry: next((error for error in errors if _follows(entry, error)), errors[0]).code
        for entry in consequences
        if errors
    }
    return [_finding(entry, final[entry], causes.get(entry)) for entry in order]


def _follows(effect: Diagnosis, cause: Diagnosis) -> bool:
    return cause.code in effect.follows or effect.code in cause.causes


def _answering(candidates: dict[Diagnosis, Symptom], harm: Harm) -> dict[Diagnosis, Symptom]:
    """Diagnosed faults answer for any harm. Without one, the first suspect answers for material harm."""
    guilty = [entry for entry, s in candidates.items() if s.certainty in (FAULT, ERROR) and not entry.vague]
    if harm.material and not guilty:
        guilty = [entry for entry, symptom in candidates.items() if symptom.certainty > NOTE][:1]
    errors = {
        entry: candidates[entry]._replace(certainty=max(ERROR, candidates[entry].certainty))
        for entry in guilty
    }
    if guilty and harm.text not in (first := errors[guilty[0]]).message:
        errors[guilty[0]] = first._replace(message=f"{first.message} {harm.text}")
    return errors


def _consequences(symptoms: dict[Diagnosis, Symptom]) -> set[Diagnosis]:
    # When the data or the labels are wrong, nothing that was measured afterwards means much.
    for entry, symptom in symptoms.items():
        if entry.voids and symptom.certainty == FATAL:
            return symptoms.keys() - {entry}
    errors = {entry for entry, symptom in symptoms.items() if symptom.certainty >= ERROR}
    return {
        entry
        for entry, symptom in symptoms.items()
        if (entry.vague and errors and entry not in errors)
        or (any(_follows(entry, error) for error in errors) and symptom.certainty != FATAL)
    }


def _finding(entry: Diagnosis, symptom: Symptom, follows: str | None) -> Finding:
    title, _, remedy = entry.manual
    return Finding(
        code=entry.code,
        kind=entry.kind,
        severity=SEVERITIES[symptom.certainty],
        title=title,
        message=symptom.message,
        remedy=symptom.remedy or remedy,
        rung=entry.rung,
        withholds=symptom.certainty == FATAL,
        measurements=plain(symptom.measurements),
        follows=follows,
    )
