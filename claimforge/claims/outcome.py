"""What happened to the model, in plain words, and the claim in a form short enough to print. Neither is stored."""

import re

from claimforge.claims.format2 import domain_text
from claimforge.claims.wording import bound_text, counted, percent
from claimforge.evidence.schema import Evidence


def changed(evidence: Evidence) -> str:
    """Such as "288 of 290 correct answers"."""
    return f"{evidence.result.broken:,} of {counted(evidence.result.clean_correct, 'correct answer')}"


def can_reject(evidence: Evidence) -> bool:
    return evidence.threat.reject is not None or evidence.result.rejected > 0


def outcome(evidence: Evidence) -> str:
    """The headline on the model, as the verdict is the headline on its evaluation."""
    result, threat = evidence.result, evidence.threat
    if evidence.claim is None:
        return "No figure can be given for the model"
    if not result.broken:
        done = "steered no correct answer to the target" if threat.targeted else "changed no correct answer"
        return f"These attacks {done}"
    if threat.targeted:
        return f"An attacker steered {changed(evidence)} to the target"
    if threat.top_k > 1:
        return f"An attacker pushed {changed(evidence)} out of the top {threat.top_k}"
    return f"An attacker changed {changed(evidence)}"


def attack_in_short(evidence: Evidence) -> str:
    """The search that broke most rows, and how many others were shown to work."""
    fired = [source for source in evidence.sources if source.fired and source.role != "baseline"]
    first = max(fired, key=lambda source: (source.role == "search", evidence.result.attacks[source.id]))
    return first.name + (f" and {counted(len(fired) - 1, 'other attack')}" if len(fired) > 1 else "")


def wrapper_in_short(evidence: Evidence) -> str:
    model = evidence.model
    extras = [
        "normalised before the model" if model.mean else "no preprocessing added",
        *["by majority vote"] * model.randomized,
    ]
    return ", ".join([re.sub(r" \(([a-z][^()]*)\)", r", \1", domain_text(evidence.threat)), *extras])


def short_claim(evidence: Evidence) -> str | None:
    """The six parts, without the interval and the model's hash. None when the claim is withheld."""
    if evidence.claim is None:
        return None
    result, threat, effort = evidence.result, evidence.threat, evidence.scope.effort
    attack, rising = attack_in_short(evidence), ", successes still rising" * effort.still_climbing
    each = "survivor" if result.survivors else "input"
    share, top = percent(result.survivors / result.examples), f"top-{threat.top_k} " * (threat.top_k > 1)
    kept = f"{share} {top}accuracy on {evidence.scope.sample} against"
    if threat.targeted:
        kept = f"{share} of {evidence.scope.sample} from the target, under a targeted goal, against"
    rejection = ", counting a rejected adversarial input as correct" * can_reject(evidence)
    return (
        f"At {bound_text(threat.norm, threat.eps)}, {evidence.model.name} ({wrapper_in_short(evidence)}) keeps "
        f"{kept} {attack} (median {effort.median:,} {effort.unit} per {each}{rising}){rejection}."
    )
