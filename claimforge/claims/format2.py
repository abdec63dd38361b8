"""How bundle format 2 derives its counts, verdict and claim. It takes from format 1 what has not changed.

Frozen: `verify` derives them again for every bundle of this format, so no change here may alter a result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from claimforge.claims import format1
from claimforge.claims.format1 import REQUIRED_RUNGS, effort_text, verdict
from claimforge.claims.wording import NORMS, eps_text, listed, percent
from claimforge.evidence.schema import Observations, Result, Scope, ThreatRecord
from claimforge.threat.goal import REJECTED

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["REQUIRED_RUNGS", "domain_text", "effort_text", "scope", "sentence", "tally", "verdict"]


def tally(seen: Observations, rows: pd.DataFrame) -> Result:
    rejected = (rows["prediction"] == REJECTED) & (rows["excluded"] == "")
    masks = {"rejected": rejected, "proved": rows["proved"], "timed_out": rows["timed_out"]}
    return format1.tally(seen, rows).model_copy(update={name: int(m.sum()) for name, m in masks.items()})


def scope(seen: Observations, rows: pd.DataFrame, result: Result) -> Scope:
    return format1.scope(seen, rows, result).model_copy(update={"wrapper": _wrapper_text(seen)})


def domain_text(threat: ThreatRecord) -> str:
    if (mask := threat.mask) is None:
        return format1.domain_text(threat)
    free = f"{mask.least_free:,}" + (f" to {mask.most_free:,}" if mask.most_free > mask.least_free else "")
    which = "each input's mask" if mask.per_row else "a mask"
    return f"{format1.domain_text(threat)} (with {which} that frees {free} of {mask.values:,} values)"


def _wrapper_text(seen: Observations) -> str:
    model = seen.model
    before = "with normalisation applied before the model" if model.mean else "with no preprocessing added"
    draws = ", judged by a majority vote of up to 101 random draws" if model.randomized else ""
    return f"`{model.name}` (sha256 {model.sha256[:6]}…) on {domain_text(seen.threat)} {before}{draws}"


def _goal_text(threat: ThreatRecord) -> str:
    goal = "counterexample" if threat.reject is None else "accepted counterexample"
    if threat.targeted:
        target = "its target class" if threat.target is None else f"target class {threat.target}"
        return f"targeted counterexample reaching {target}"
    return f"{goal} with the label outside the top {threat.top_k}" if threat.top_k > 1 else goal


def bracket_text(result: Result) -> str:
    """The true count lies between the two numbers. Empty where no solver got anywhere."""
    if not (result.proved or result.timed_out):
        return ""
    late = f" (time ran out on {result.timed_out:,})" if result.timed_out else ""
    return f"proved for {result.proved:,}, not broken for {result.survivors:,}{late}"


def sentence(seen: Observations, scope: Scope, result: Result) -> str:
    assert result.interval is not None
    counts = {
        "rejected before attack": result.rejected,
        "borderline": result.borderline,
        "more excluded": result.excluded,
    }
    details = [
        percent(result.survivors / result.examples),
        f"95% interval {percent(result.interval[0])} to {percent(result.interval[1])}",
        f"{result.clean_correct:,} correct before attack",
        *(f"{count:,} {what}" for what, count in counts.items() if count),
    ]
    untested = [source.name for source in seen.sources if source.role == "audited" and source.fired is None]
    others = [f"{listed(untested)} (untested)"] if untested else []
    others += [
        source.name for source in seen.sources if source.role == "pooled" and result.attacks[source.id]
    ]
    also = f", with the verified points of {listed(others)}," if others else ""
    bracket = f"; by an exact solver, {bracket_text(result)}" if bracket_text(result) else ""
    goal, within = _goal_text(seen.threat), f"within {NORMS[scope.norm]} ε = {eps_text(scope.bound)}"
    found = f"no {goal} {within} for {result.survivors:,}"
    if result.broken and not result.survivors:  # "no counterexample for 0 inputs" reads as a pass
        answers = "every correct answer" + " that is not borderline" * bool(result.borderline)
        found = f"{'an' if goal[0] == 'a' else 'a'} {goal} {within} for {answers}, which leaves 0"
    return (
        f"{scope.attack[0].upper()}{scope.attack[1:]} ({effort_text(scope.effort, result)}){also} found {found} "
        f"of {scope.sample} ({'; '.join(details)}), through {scope.wrapper}{bracket}."
    )
