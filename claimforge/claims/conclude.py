"""Draws the conclusions from what was observed. An audit does this once; verification does it again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from claimforge.claims.sentence import attack_text, sample_text, sentence, wrapper_text
from claimforge.evidence.rows import budget_curve, tally
from claimforge.evidence.schema import (
    FORMAT,
    REQUIRED_RUNGS,
    Effort,
    Evidence,
    Observations,
    Result,
    Scope,
    Verdict,
)

if TYPE_CHECKING:
    import pandas as pd


def conclude(seen: Observations, rows: pd.DataFrame) -> Evidence:
    result = tally(rows, seen.sources)
    scope = Scope(
        attack=attack_text(seen),
        effort=_effort(rows, seen.still_climbing),
        bound=seen.threat.eps,
        norm=seen.threat.norm,
        sample=sample_text(seen, result),
        wrapper=wrapper_text(seen),
    )
    verdict = _verdict(seen, result)
    return Evidence(
        format=FORMAT,
        verdict=verdict,
        claim=None if verdict == "withheld" else sentence(seen, scope, result),
        result=result,
        scope=scope,
        budget_curve=budget_curve(rows, seen.threat.eps, seen.threat.limit),
        **{name: seen[name] for name in Observations.model_fields},
    )


def _verdict(seen: Observations, result: Result) -> Verdict:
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
