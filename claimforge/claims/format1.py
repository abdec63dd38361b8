"""How bundle format 1 derives its counts, verdict and claim from the observations and the row table.

Frozen: `verify` derives them again for every bundle of this format, so no change here may alter a result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from claimforge.claims.wording import NORMS, counted, eps_text, listed, number, percent
from claimforge.evidence.schema import Effort, Observations, Result, Scope, ThreatRecord, Verdict

if TYPE_CHECKING:
    import pandas as pd

REQUIRED_RUNGS = ("preflight", "forced-success", "contract", "effort", "without-gradients")


def tally(seen: Observations, rows: pd.DataFrame) -> Result:
    from claimforge.evidence.rows import interval  # loads NumPy

    count = {name: int(n) for name, n in rows["outcome"].value_counts().items()}
    survivors, borderline, broken = (count.get(name, 0) for name in ("survivor", "borderline", "broken"))
    examples = len(rows) - count.get("excluded", 0)
    hits = rows[rows["outcome"] == "broken"]
    finders = [names.split(";") for names in hits["broken_by"]]
    return Result(
        examples=examples,
        excluded=len(rows) - examples,
        clean_correct=survivors + borderline + broken,
        survivors=survivors,
        borderline=borderline,
        broken=broken,
        interval=interval(survivors, examples) if examples else None,
        attacks={source.id: sum(source.id in names for names in finders) for source in seen.sources},
        mean_distance=float(hits["distance"].mean()) if broken else None,
    )


def verdict(seen: Observations, result: Result) -> Verdict:
    completed = {rung.name for rung in seen.rungs if rung.status in ("passed", "failed")}
    meaningful = (
        result.clean_correct > 0
        and completed.issuperset(REQUIRED_RUNGS)
        and any(source.fired for source in seen.sources if source.role == "search")
        and not any(finding.withholds for finding in seen.findings)
    )
    if not meaningful:
        return "withheld"
    return "overturned" if any(finding.severity == "error" for finding in seen.findings) else "stands"


def _effort(rows: pd.DataFrame, still_climbing: bool) -> Effort:
    attacked = rows[rows["outcome"] == "survivor"]
    if attacked.empty:
        attacked = rows[rows["outcome"].isin(["broken", "borderline"])]
    by_gradient = bool(attacked["gradient_steps"].any())
    spent = sorted(attacked["gradient_steps" if by_gradient else "queries"]) or [0]
    return Effort(
        unit="gradient steps" if by_gradient else "queries",
        least=spent[0],
        median=spent[(len(spent) - 1) // 2],
        most=spent[-1],
        still_climbing=still_climbing,
    )


def scope(seen: Observations, rows: pd.DataFrame, result: Result) -> Scope:
    return Scope(
        attack=attack_text(seen),
        effort=_effort(rows, seen.still_climbing),
        bound=seen.threat.eps,
        norm=seen.threat.norm,
        sample=sample_text(seen, result),
        wrapper=wrapper_text(seen),
    )


def attack_text(seen: Observations) -> str:
    """Only instruments that were shown to fire."""
    return listed([source.name for source in seen.sources if source.fired and source.role != "baseline"])


def effort_text(effort: Effort, result: Result) -> str:
    spread = f"at least {effort.least:,}, median {effort.median:,} and at most {effort.most:,}"
    amount = f"{effort.least:,}" if effort.least == effort.most else spread
    climbing = "; successes were still rising with effort" if effort.still_climbing else ""
    return f"{amount} {effort.unit} per {'surviving' if result.survivors else 'attacked'} input{climbing}"


def sample_text(seen: Observations, result: Result) -> str:
    name = f"{seen.data.name} " if seen.data.name else ""
    drawn = f" drawn at random from {seen.data.drawn_from:,}" if seen.data.drawn_from else ""
    return counted(result.examples, f"{name}input") + drawn


def domain_text(threat: ThreatRecord) -> str:
    if threat.features is not None:
        rules = f" and {counted(len(threat.constraints), 'constraint')}" if threat.constraints else ""
        return (
            f"records within the limits of {counted(len(threat.features), 'feature')} (each scaled to [0, "
            f"1]){rules}"
        )
    grid = f" on a grid of {eps_text(threat.grid)}" if threat.grid else ""
    if len(set(threat.low)) > 1 or len(set(threat.high)) > 1:
        return f"inputs within per-feature limits{grid}"
    low, high = threat.low[0], threat.high[0]
    start, end = "(-∞" if low is None else f"[{number(low)}", "∞)" if high is None else f"{number(high)}]"
    return f"inputs in {start}, {end}{grid}"


def wrapper_text(seen: Observations) -> str:
    model = seen.model
    before = "with normalisation applied before the model" if model.mean else "with no preprocessing added"
    draws = ", judged by the majority of 101 random draws" if model.randomized else ""
    return f"`{model.name}` (sha256 {model.sha256[:6]}…) on {domain_text(seen.threat)} {before}{draws}"


def sentence(seen: Observations, scope: Scope, result: Result) -> str:
    """For example: Margin PGD (…steps per surviving input) found no counterexample within L∞ ε = 8/255 for …"""
    assert result.interval is not None
    goal = "counterexample"
    if seen.threat.targeted:
        target = "its target class" if seen.threat.target is None else f"target class {seen.threat.target}"
        goal = f"targeted counterexample reaching {target}"
    details = [
        percent(result.survivors / result.examples),
        f"95% interval {percent(result.interval[0])} to {percent(result.interval[1])}",
        f"{result.clean_correct:,} correct before attack",
    ]
    if result.borderline:
        details.append(f"{result.borderline:,} borderline")
    if result.excluded:
        details.append(f"{result.excluded:,} more excluded")
    untested = [source.name for source in seen.sources if source.role == "audited" and source.fired is None]
    also = f", with the verified points of {listed(untested)} (untested)," if untested else ""
    return (
        f"{scope.attack[0].upper()}{scope.attack[1:]} ({effort_text(scope.effort, result)}){also} found no "
        f"{goal} "
        f"within {NORMS[scope.norm]} ε = {eps_text(scope.bound)} for {result.survivors:,} of {scope.sample} "
        f"({'; '.join(details)}), through {scope.wrapper}."
    )
