"""Draws the conclusions from what was observed. An audit does this once; verification does it again."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from claimforge.claims import format1, format2
from claimforge.evidence.rows import MISS, budget_curve
from claimforge.evidence.schema import FORMAT, Evidence, Observations, ThreatRecord
from claimforge.threat.goal import REJECTED, goal_of

if TYPE_CHECKING:
    import pandas as pd

RULES = {1: format1, 2: format2}


def conclude(seen: Observations, rows: pd.DataFrame, format: int = FORMAT) -> Evidence:
    rules = RULES[format]
    result = rules.tally(seen, rows)
    scope, verdict = rules.scope(seen, rows, result), rules.verdict(seen, result)
    return Evidence(
        format=format,
        verdict=verdict,
        claim=None if verdict == "withheld" else rules.sentence(seen, scope, result),
        result=result,
        scope=scope,
        budget_curve=budget_curve(rows, seen.threat.eps, seen.threat.limit),
        **{name: seen[name] for name in Observations.model_fields},
    )


def reaches_goal(threat: ThreatRecord, rows: pd.DataFrame, column: str) -> pd.Series:
    """Whether each class in a column of the row table is a success for the attacker."""
    return goal_of(threat).reached(rows[column], rows["target" if threat.targeted else "label"])


def recount(threat: ThreatRecord, rows: pd.DataFrame) -> dict[str, Any]:
    """The fields of `Audited` that follow from the audited attack's columns."""
    evaluated = rows[rows["excluded"] == ""]
    answer, correct = evaluated["audited_prediction"], evaluated["prediction"] == evaluated["label"]
    claimed = reaches_goal(threat, evaluated, "audited_prediction") & correct
    valid = claimed & (evaluated["audited_invalid"] == "")
    reasons = [reason for text in evaluated["audited_invalid"] for reason in text.split(";")]
    return {
        "accuracy": float(((answer == evaluated["label"]) | (correct & (answer == REJECTED))).mean()),
        "claimed_successes": int(claimed.sum()),
        "valid_successes": int(valid.sum()),
        "invalid": {reason: n for reason, n in Counter(reasons).most_common() if reason not in ("", MISS)},
        "unmoved": int((evaluated["audited_distance"] == 0).sum()),
        "mean_distance": float(evaluated.loc[valid, "audited_distance"].mean()) if valid.any() else None,
    }
