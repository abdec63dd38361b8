"""The report's fact sheets, as (label, plain text) pairs."""

from datetime import datetime

from claimforge.claims.format2 import domain_text
from claimforge.claims.wording import counted
from claimforge.evidence.schema import Evidence
from claimforge.reports.measurements import value_text
from claimforge.reports.reference import ACCESS, FORMS
from claimforge.reports.summary import bound_text
from claimforge.threat import norms
from claimforge.threat.goal import REJECTED

Facts = list[tuple[str, str]]


def class_name(evidence: Evidence, index: int) -> str:
    names = evidence.model.class_names or []
    if index < 0:
        return "rejected" if index == REJECTED else "no valid answer"
    return names[index] if index < len(names) else f"class {index}"


def date_text(created: str) -> str:
    day = datetime.fromisoformat(created)
    return f"{day.day} {day:%B %Y}"


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return "under 0.1 s"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def attacker(evidence: Evidence) -> Facts:
    threat = evidence.threat
    goal = f"Push the right answer out of the best {threat.top_k}" if threat.top_k > 1 else "Any wrong answer"
    if threat.reject is not None:
        goal += ", without the input being rejected"
    if threat.targeted:
        target = (
            "a class chosen for each input" if threat.target is None else class_name(evidence, threat.target)
        )
        goal = f"Targeted: make the model answer {target}"
    return [
        ("Goal", goal),
        ("Knowledge", ACCESS[threat.access]),
        ("Bound", f"{bound_text(threat)}, on {norms.NORMS[threat.norm].meaning}"),
        ("Valid inputs", domain_text(threat).removeprefix("inputs ")),
    ]


def served(evidence: Evidence) -> Facts:
    model = evidence.model
    before = "None added by the audit"
    if model.mean and model.std:
        before = f"Subtract {value_text(list(model.mean))}, then divide by {value_text(list(model.std))}"
    return [
        ("Model", f"{model.name} ({model.kind}, {model.dtype})"),
        ("Output", f"{model.output.capitalize()} for {model.classes:,} classes"),
        ("Preprocessing", before),
        (
            "Decision",
            f"The majority of {'up to ' if evidence.format > 1 else ''}101 fresh random draws"
            if model.randomized
            else "One answer per input",
        ),
    ]


def sample(evidence: Evidence) -> Facts:
    data, result = evidence.data, evidence.result
    drawn = "As supplied; the interval holds only if it was drawn at random"
    return [
        ("Data", data.name or "Unnamed"),
        ("Size", f"{counted(data.rows, 'input')}, of which {result.excluded or 'none'} excluded"),
        ("Each input", f"{' × '.join(map(str, data.shape))} values, {data.dtype}"),
        *(
            [("Missing values", f"{data.missing:,}, which the attacker cannot fill in")]
            if data.missing
            else []
        ),
        ("Selection", f"A seeded random draw from {data.drawn_from:,}" if data.drawn_from else drawn),
        *([("Preparation", ". ".join(data.preparation))] if data.preparation else []),
    ]


def evaluation(evidence: Evidence) -> Facts:
    audited = evidence.audited
    if audited is None:
        return [("Submitted", "None. The audit tested its own search only.")]
    facts = [("Name", audited.name), ("Form", FORMS[audited.form])]
    if audited.form != "number":
        seeks = (
            "Stays within a bound"
            if audited.kind == "bounded"
            else "Seeks the smallest change; ignores the bound"
        )
        facts.append(("Kind", seeks))
    return facts


def recount(evidence: Evidence) -> Facts:
    """The audited attack's output, as the judge counted it. Empty when there was none."""
    audited = evidence.audited
    if audited is None or not audited.completed:
        return []
    return [
        ("Successes that it claimed", value_text(audited.claimed_successes)),
        ("Of those, valid", value_text(audited.valid_successes)),
        ("Inputs returned unchanged", value_text(audited.unmoved)),
        _mean(audited.mean_distance, audited.valid_successes, "valid"),
    ]


def outcomes(evidence: Evidence) -> Facts:
    result = evidence.result
    solved = {"Of those, proved": result.proved, "Of those, out of solver time": result.timed_out}
    return [
        ("Survivors", f"{result.survivors:,}"),
        *[(label, f"{count:,}") for label, count in solved.items() if count],
        ("Broken within the bound", f"{result.broken:,}"),
        ("Borderline", f"{result.borderline:,}"),
        ("Wrong before attack", f"{result.examples - result.clean_correct - result.rejected:,}"),
        *(
            [("Rejected before attack", f"{result.rejected:,}")]
            if result.rejected or evidence.threat.reject is not None
            else []
        ),
        ("Evaluated in all", f"{result.examples:,}"),
        _mean(result.mean_distance, result.broken, "broken"),
    ]


def placeholder_note(evidence: Evidence) -> str | None:
    audited = evidence.audited
    if audited and audited.form == "art" and audited.claimed_successes == 0:
        return (
            "With no successes, a mean distance is undefined. Where ART’s `empirical_robustness` prints a "
            "zero for this, that is a placeholder and not a measurement."
        )
    return None


def mutability(evidence: Evidence) -> Facts:
    features = evidence.threat.features or []
    kinds = {"yes": "Free", "up": "Only up", "down": "Only down", "no": "Fixed"}
    names = {label: [f.name for f in features if f.mutable == kind] for kind, label in kinds.items()}
    return [(f"{label} ({len(found):,})", value_text(list(found))) for label, found in names.items() if found]


def commands(evidence: Evidence, study: object = None) -> Facts:
    model = "NAME=MODEL" if study else "MODEL"
    replay = [("Replay each counterexample on the model", f"claimforge verify BUNDLE --model {model}")]
    return [
        ("Check the hashes, and derive every count again", "claimforge verify BUNDLE"),
        ("Check that it audited this data", "claimforge verify BUNDLE --data DATA"),
        *(replay if evidence.settings.store_inputs else []),
        ("Render the report again", "claimforge report BUNDLE --out report.pdf"),
        ("Check a text against this evidence", "claimforge lint DRAFT --evidence BUNDLE"),
        ("Compare a new audit with this one", "claimforge diff BUNDLE NEW"),
    ]


def _mean(mean: float | None, count: int | None, kind: str) -> tuple[str, str]:
    """A mean over successes never stands without their count."""
    over = f"{count:,} {kind}" if count else f"none {kind}"
    return f"Mean distance ({over})", value_text(mean)


def settings(evidence: Evidence) -> Facts:
    used = evidence.settings
    return [
        ("Effort level", used.effort),
        ("Seed", str(used.seed)),
        ("Device", f"{used.device} ({evidence.environment.hardware})"),
        ("Batch and cohort size", f"{used.batch_size:,} and {used.cohort:,}"),
        ("Precision of the search", used.precision),
        ("Cap on queries", "none" if used.max_queries is None else f"{used.max_queries:,}"),
        ("Run", f"{evidence.created}, in {duration(evidence.seconds)}"),
        (
            "Versions",
            ", ".join(f"{name} {version}" for name, version in evidence.environment.versions.items()),
        ),
    ]


def hashes(evidence: Evidence, digest: str) -> Facts:
    return [
        ("Bundle", digest),
        (f"Model ({evidence.model.fingerprint_of})", evidence.model.sha256),
        ("Wrapper", evidence.model.wrapper_sha256),
        ("Data", evidence.data.sha256),
    ]
