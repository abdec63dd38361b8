"""Turns symptoms into findings. An error must be earned: it takes harm, or wiring that is plainly wrong."""

from claimforge.claims.wording import counted
from claimforge.evidence.rows import MISS
from claimforge.evidence.schema import Finding, Severity
from claimforge.findings import CATALOGUE, Harm
from claimforge.ladder.bench import Bench
from claimforge.ladder.causes import missed_rows
from claimforge.ladder.notebook import Symptom, plain

SEVERITY: dict[str, Severity] = {
    "note": "note",
    "suspect": "warning",
    "fault": "warning",
    "error": "error",
    "fatal": "error",
}
MATERIAL_ROWS = 5
MATERIAL_SHARE = 0.05


def material(rows: int, total: int, successes: int) -> bool:
    return rows >= MATERIAL_ROWS and (rows > MATERIAL_SHARE * total or rows > successes)


def findings(bench: Bench) -> list[Finding]:
    """Errors first, and within each severity the root cause first."""
    symptoms = bench.notebook.symptoms
    if bench.evaluation and len(bench.correct):
        judged = bench.evaluation.judged
        if judged and any(reason not in ("", MISS) for reason in judged.invalid):
            _blame(bench, "invalid")
        _weigh_gap(bench)
        if "miscount" in bench.harms:
            _blame(bench, "miscount")
    order = list(CATALOGUE)
    ranked = sorted(
        symptoms.values(),
        key=lambda s: (s.weight != "fatal", list(_RANK).index(SEVERITY[s.weight]), order.index(s.code)),
    )
    return [_finding(symptom) for symptom in ranked]


_RANK = ("error", "warning", "note")


def _weigh_gap(bench: Bench) -> None:
    evaluation, notebook = bench.evaluation, bench.notebook
    assert evaluation is not None
    total, judged, gap = len(bench.evaluated), evaluation.judged, len(missed_rows(bench))
    if judged:
        successes = int(judged.valid.sum())
        found = (
            f"The attack has {successes:,} valid successes, and we verified counterexamples for "
            f"{counted(gap, 'more row')} of {total:,}."
        )
    elif evaluation.reported is not None:
        successes = max(len(bench.correct) - round(evaluation.reported * total), 0)
        gap -= successes
        found = (
            f"The reported number leaves room for {successes:,} successes, and we verified counterexamples "
            f"for {counted(gap, 'more row')} of {total:,}."
        )
    else:
        return
    if gap > 0:
        found += " Its zero is refuted." * (successes == 0)
        notebook.note("weak-attack", "suspect", found, missed_rows=gap, valid_successes=successes)
    if successes >= 3 and successes >= gap:  # however the controls went, it plainly works on this model
        notebook.fired["audited"] = True
        notebook.symptoms.pop("attack-never-fires", None)
    dead = "attack-never-fires" in notebook.symptoms or (
        notebook.fired.get("audited") is False and "attack-does-not-move" in notebook.symptoms
    )
    repaired = notebook.symptoms.get("attacks-predictions")
    extra = repaired.measurements["rows_repaired"] if repaired else 0
    if repaired and extra > gap and material(gap + extra, total, successes) and not _has_error(bench):
        repaired.weight = "error"
    elif material(gap, total, successes) or dead:
        _blame(bench, "weak", found if gap > 0 else "")
    elif gap >= 2:
        _blame(bench, "weak", found, faults_only=True)


def _has_error(bench: Bench) -> bool:
    return any(symptom.weight in ("error", "fatal") for symptom in bench.notebook.symptoms.values())


def _blame(bench: Bench, harm: Harm, consequence: str = "", *, faults_only: bool = False) -> None:
    """Makes an error of the first symptom that explains the harm, unless an error already accounts for it."""
    symptoms = [bench.notebook.symptoms[code] for code in CATALOGUE if code in bench.notebook.symptoms]
    suspects = [s for s in symptoms if harm in CATALOGUE[s.code].explains and not s.cleared]
    faults = [s for s in suspects if s.weight in ("fault", "error")]
    if any(s.weight == "error" for s in suspects) or (
        harm != "miscount" and "clip-values" in _errors(symptoms)
    ):
        return
    if _has_error(bench) and harm == "weak" and _mostly_invalid(bench):
        return
    if harm == "miscount" and _has_error(bench):
        suspects = suspects[-1:]  # the other causes are taken
    cause = next(iter(faults if faults_only else suspects), None)
    if cause:
        cause.weight = "error"
        if consequence and cause.code != "weak-attack":
            cause.message += f" {consequence}"


def _errors(symptoms: list[Symptom]) -> list[str]:
    return [symptom.code for symptom in symptoms if symptom.weight == "error"]


def _mostly_invalid(bench: Bench) -> bool:
    """Whether the attack's shortfall is just its successes having been thrown out."""
    judged = bench.evaluation.judged if bench.evaluation else None
    if not judged:
        return True
    missed = missed_rows(bench)
    return bool((judged.claimed[missed] | (judged.classes[missed] < 0)).float().mean() >= 0.5) or not len(
        missed
    )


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
