"""The words of page one, for a reader who is not in machine learning. All of it is plain text."""

from collections import Counter
from dataclasses import dataclass

from claimforge.claims import wording
from claimforge.claims.format2 import bracket_text, effort_text
from claimforge.claims.outcome import outcome as outcome
from claimforge.claims.wording import NORMS, counted, eps_text, percent, too_small
from claimforge.evidence.schema import Evidence, Finding, Kind, ThreatRecord
from claimforge.threat import norms

# A finding's title is for a specialist; this says what kind of thing went wrong.
PLAIN_CAUSES: dict[Kind, str] = {
    "input-space": "The inputs were not in the form or range that the test assumed",
    "budget": "The attack was not held to the stated limit on changes",
    "mismatch": "What was attacked is not the model as it is served",
    "labels": "The answers taken as correct do not fit the model or the attack",
    "gradient": "The signal that steers the attack was missing or misleading",
    "output": "The model’s answers were not in the form that the test assumed",
    "randomness": "The model’s answers vary from one call to the next, and the test did not allow for it",
    "effort": "The attack was too weak, and missed wrong answers that exist",
    "constraints": "The attack made inputs that break the rules for valid data",
    "aggregation": "The figure was not counted correctly",
    "crash": "Part of the test stopped with an error",
}
MOST_REMEDIES = 2


@dataclass(frozen=True)
class Bar:
    """One figure of "reported against verified"."""

    kind: str
    label: str
    share: float
    note: str


def bound_text(threat: ThreatRecord) -> str:
    return wording.bound_text(threat.norm, threat.eps)


def causes(evidence: Evidence) -> list[Finding]:
    """The findings behind the verdict, root cause first."""
    blocking = [finding for finding in evidence.findings if finding.withholds]
    return blocking or [finding for finding in evidence.findings if finding.severity == "error"]


def folded(evidence: Evidence) -> list[tuple[Finding, list[Finding]]]:
    """Each finding that stands by itself, with the notes that only follow from it."""
    roots = {finding.code for finding in evidence.findings if finding.follows is None}
    return [
        (finding, [note for note in evidence.findings if note.follows == finding.code])
        for finding in evidence.findings
        if finding.follows not in roots
    ]


def mostly_broken(evidence: Evidence) -> bool:
    return evidence.claim is not None and 2 * evidence.result.broken > evidence.result.clean_correct


def headline(evidence: Evidence) -> str:
    if evidence.verdict == "withheld":
        return "No result can be given"
    subject = "evaluation" if evidence.audited else "measurement"
    if too_small(evidence):
        return f"The sample is too small to judge the {subject}"
    if evidence.verdict == "stands":
        return f"No error was found in the {subject}"
    return f"The {subject} cannot be relied on"


def explanation(evidence: Evidence) -> str:
    if evidence.verdict == "withheld":
        return (
            "This audit set out to test how the model answers deliberately altered inputs, but the test "
            f"could not be trusted, so any figure would mislead. {_cause(evidence)}"
        )
    if evidence.verdict == "overturned":
        return (
            "An evaluation tried to make this model give wrong answers by slightly altering its inputs. "
            f"This audit checked that evaluation and found it faulty. {_cause(evidence)} The claim below "
            "replaces its result."
        )
    opening = (
        "An evaluation tried to make this model give wrong answers by slightly altering its inputs. This "
        "audit checked that evaluation and found no fault that changes its result materially."
        if evidence.audited
        else "This audit tried to make the model give wrong answers by slightly altering its inputs, and "
        "checked that its own search was working. No earlier evaluation was submitted."
    )
    if evidence.audited and evidence.audited.form == "number":
        opening = (
            "An evaluation reported how this model fares when its inputs are slightly altered. Only its "
            "figure was submitted, not its method. This audit ran its own search, and did not refute it."
        )
    if too_small(evidence):
        opening = (
            "An evaluation tried to make this model give wrong answers by slightly altering its inputs. This audit "
            "broke some inputs that it missed, but the sample is too small to say whether that matters."
        )
    return f"{opening} The verdict is about the test. It does not mean that the model is safe."


def _cause(evidence: Evidence) -> str:
    if found := causes(evidence):
        cited = "" if found[0].withholds else f" (finding: “{found[0].title.rstrip('.')}”)"
        return f"{PLAIN_CAUSES[found[0].kind]}{cited}."
    if not evidence.result.clean_correct:
        return "The model got none of the unaltered inputs right."
    return "A required check did not complete, or no search could be shown to work."


def six_parts(evidence: Evidence) -> list[tuple[str, str]]:
    scope = evidence.scope
    return [
        ("Attack", scope.attack[:1].upper() + scope.attack[1:]),
        ("Effort", effort_text(scope.effort, evidence.result)),
        (
            "Bound",
            f"ε = {eps_text(scope.bound)}, the most that an input may "
            f"change{_in_proportion(evidence.threat)}",
        ),
        ("Norm", f"{NORMS[scope.norm]}: {norms.NORMS[scope.norm].meaning}"),
        ("Sample", scope.sample),
        ("Wrapper", scope.wrapper),
    ]


def _in_proportion(threat: ThreatRecord) -> str:
    """A bare ε means little to a lay reader; under L∞ it is a share of each value's range."""
    boxes = {(0.0, 1.0)} if threat.features else set(zip(threat.low, threat.high, strict=True))
    low, high = boxes.pop()
    if (
        not norms.NORMS[threat.norm].separable
        or boxes
        or low is None
        or high is None
        or high - low < 3 * threat.eps
    ):
        return ""
    return f" (about 1 part in {(high - low) / threat.eps:,.0f} of each value’s range)"


def tallies(evidence: Evidence) -> str:
    severities = Counter(finding.severity for finding, _ in folded(evidence))
    statuses = Counter(rung.status for rung in evidence.rungs)
    findings = ", ".join(counted(count, severity) for severity, count in severities.items())
    checks = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    return f"Findings: {findings or 'none'}. Checks: {checks or 'none'}."


def bars(evidence: Evidence) -> list[Bar]:
    result, audited = evidence.result, evidence.audited
    if evidence.claim is None or result.interval is None:
        return []
    of = f"of {result.examples:,}"
    found = [
        Bar(
            "clean",
            "Correct before attack",
            result.clean_correct / result.examples,
            f"{result.clean_correct:,} {of}",
        )
    ]
    status = "overturned; do not cite" if evidence.verdict == "overturned" else "as submitted"
    if audited and audited.reported is not None:
        found.append(Bar("reported", "Reported by the evaluation", audited.reported, status))
    elif audited and audited.accuracy is not None and audited.kind == "bounded":
        found.append(Bar("reported", "Correct on the evaluation’s output", audited.accuracy, status))
    interval = f"95% interval {percent(result.interval[0])} to {percent(result.interval[1])}"
    label = "Target not reached in this audit" if evidence.threat.targeted else "Left standing by this audit"
    note = "; ".join(filter(None, [f"{result.survivors:,} {of}", interval, bracket_text(result)]))
    return [*found, Bar("verified", label, result.survivors / result.examples, note)]


def successes(evidence: Evidence) -> str:
    """What the audited attack called a success, how much of that was valid, and what the audit holds."""
    result, audited = evidence.result, evidence.audited
    ours = f"The audit verified {counted(result.broken, 'counterexample')} in all."
    if not result.broken:
        ours = "The audit found no counterexample, with a search that was first shown to work."
    if audited is None or audited.claimed_successes is None or audited.valid_successes is None:
        return ours
    claimed, valid = audited.claimed_successes, audited.valid_successes
    if not claimed:
        return f"The evaluation’s own count of successes was 0. {ours}"
    said = f"{claimed:,} {'success' if claimed == 1 else 'successes'}"
    if claimed == valid:
        return f"The audited attack reported {said}, and each was valid. {ours}"
    if audited.kind == "minimum-norm":
        return (
            f"The audited attack seeks the smallest change, however large. It reported {said}, with "
            f"{valid:,} valid within the bound. {ours}"
        )
    rate, valid_rate = (percent(count / result.clean_correct) for count in (claimed, valid))
    kind = "record" if evidence.threat.features else "input"
    are_valid = f"was a valid {kind}" if valid == 1 else f"were valid {kind}s"
    kept = f"only {valid:,} ({valid_rate}) {are_valid}" if valid else f"none was a valid {kind}"
    return (
        f"The audited attack reported {said}, an apparent success rate of {rate}, but {kept} "
        f"within the bound. {ours}"
    )


def not_shown(evidence: Evidence) -> list[str]:
    if evidence.verdict == "withheld":
        return [
            "It says nothing for or against the model: the fault lies in how the test was set up or ran.",
            "It does not support any figure from this evaluation, reported or recounted.",
        ]
    result, caveat = evidence.result, "A search that fails is not a proof, and a stronger one may break more."
    if result.proved == result.survivors > 0:
        caveat = "The solver’s result holds for these inputs alone."
    elif result.proved:
        caveat = f"The solver left {counted(result.survivors - result.proved, 'survivor')} open. {caveat}"
    limits = [
        f"It does not show that the model is safe. {caveat}",
        "It does not cover larger or other kinds of change, other data, or other versions of the model.",
    ]
    if evidence.scope.effort.still_climbing:
        limits.append(
            "The search was still breaking inputs when it stopped, so the true figure is probably lower."
        )
    if evidence.threat.targeted:
        limits.append("Only a change to the target class was counted; other wrong answers were not.")
    return limits


def next_steps(evidence: Evidence) -> list[str]:
    if evidence.verdict == "stands":
        steps = ["Quote the claim whole. The figure means nothing without its six parts."]
        if warnings := sum(finding.severity == "warning" for finding in evidence.findings):
            steps.append(f"Review the {'warning' if warnings == 1 else 'warnings'} under Findings.")
        return [
            *["Do not rely on this model where an attacker can make changes of this size."]
            * mostly_broken(evidence),
            *steps,
            "Decide whether this bound matches what a real attacker could do.",
            "Audit again when the model, its preprocessing or the data change.",
        ]
    remedies = list(dict.fromkeys(finding.remedy for finding in causes(evidence)))[:MOST_REMEDIES]
    if evidence.verdict == "withheld":
        fixes = remedies or ["See under Checks what did not complete, and remove the cause."]
        return ["Publish no figure from this evaluation.", *fixes, "Then run the audit again."]
    return [
        "Withdraw the evaluation’s figure, and quote the claim above in its place.",
        *(f"For the engineers: {remedy}" for remedy in remedies[:1]),
        "Run the audit again once that is fixed.",
    ]
