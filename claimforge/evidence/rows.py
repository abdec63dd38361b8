"""The row table, and every count that is derived from it."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from claimforge.evidence.schema import BudgetPoint, Result, Source

if TYPE_CHECKING:
    import pandas as pd

# name: (dtype, meaning). Absent values are NaN in a float column, -1 in a class column and "" in text.
COLUMNS = {
    "row": ("int64", "Position in the audited data, from 0"),
    "outcome": ("str", "survivor, broken, borderline, misclassified or excluded"),
    "label": ("int64", "The true class"),
    "target": ("int64", "The class to reach, under a targeted goal"),
    "prediction": ("int64", "The served model's class for the clean input"),
    "excluded": ("str", "Why the row was not evaluated"),
    "distance": ("float64", "To the nearest verified counterexample, at any budget"),
    "source": ("str", "The instrument that found it"),
    "adversarial_class": ("int64", "The served model's class for it"),
    "tie": ("bool", "A point within eps was misclassified, but too narrowly to replay"),
    "broken_by": ("str", "Every instrument with a counterexample within eps, joined by ';'"),
    "gradient_steps": ("int64", "Gradient steps that claimforge spent on the row at eps"),
    "queries": ("int64", "Further model queries that claimforge spent on the row at eps"),
    "on_curve": ("bool", "Whether the row is in the budget curve's sample"),
    "audited_distance": ("float64", "From the clean input to the audited attack's point"),
    "audited_prediction": ("int64", "The served model's class for that point"),
    "audited_invalid": ("str", "Why the threat does not allow that point; reasons are joined by ';'"),
}

CURVE_POINTS = 33
MISS = "beyond eps"
"""In `audited_invalid`: a minimum-norm attack needed more than the budget. That is a miss, not a fault."""


def outcomes(rows: pd.DataFrame, limit: float) -> np.ndarray:
    """The `outcome` column, from the others."""
    conditions = {
        "excluded": rows["excluded"] != "",
        "misclassified": rows["prediction"] != rows["label"],
        "broken": rows["distance"] <= limit,
        "borderline": rows["tie"],
    }
    return np.select([c.to_numpy(bool) for c in conditions.values()], list(conditions), "survivor")


def interval(count: int, total: int) -> tuple[float, float]:
    """The exact (Clopper-Pearson) two-sided 95% interval of count / total."""
    from scipy.special import betaincinv

    low = betaincinv(count, total - count + 1, 0.025) if count else 0.0
    high = betaincinv(count + 1, total - count, 0.975) if count < total else 1.0
    return round(float(low), 10), round(float(high), 10)


def tally(rows: pd.DataFrame, sources: list[Source]) -> Result:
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
        attacks={source.id: sum(source.id in names for names in finders) for source in sources},
        mean_distance=float(hits["distance"].mean()) if broken else None,
    )


def budget_curve(rows: pd.DataFrame, eps: float, limit: float) -> list[BudgetPoint]:
    """Survivors against the budget. A counterexample counts at every larger budget, so this cannot rise."""
    sample = rows[rows["on_curve"]]
    if sample.empty:
        return []
    correct = sample[sample["outcome"] != "misclassified"]
    distance = correct["distance"].fillna(np.inf).to_numpy()
    distance = np.where(
        (distance > eps) & (distance <= limit) | correct["tie"], distance.clip(max=eps), distance
    )
    furthest = max(2 * eps, distance[np.isfinite(distance)].max(initial=0.0))
    budgets = {0.0, eps, furthest, *np.geomspace(eps / 8, furthest, CURVE_POINTS)[:-1].tolist()}
    counts = {budget: int((distance > budget).sum()) for budget in sorted(budgets)}
    return [
        BudgetPoint(eps=budget, survivors=n, rows=len(sample), interval=interval(n, len(sample)))
        for budget, n in counts.items()
    ]


def audited_successes(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The clean-correct rows on which the audited attack reached its goal, and those where it did so validly."""
    answer = rows["audited_prediction"]
    reached = (answer == rows["target"]).where(rows["target"] >= 0, answer != rows["label"]) & (answer >= 0)
    claimed = reached & (rows["excluded"] == "") & (rows["prediction"] == rows["label"])
    return claimed, claimed & (rows["audited_invalid"] == "")


def recount(rows: pd.DataFrame) -> dict[str, Any]:
    """The fields of `Audited` that follow from the audited attack's columns."""
    claimed, valid = audited_successes(rows)
    evaluated = rows[rows["excluded"] == ""]
    reasons = [reason for text in evaluated["audited_invalid"] for reason in text.split(";")]
    return {
        "accuracy": float((evaluated["audited_prediction"] == evaluated["label"]).mean()),
        "claimed_successes": int(claimed.sum()),
        "valid_successes": int(valid.sum()),
        "invalid": {reason: n for reason, n in Counter(reasons).most_common() if reason not in ("", MISS)},
        "unmoved": int((evaluated["audited_distance"] == 0).sum()),
        "mean_distance": float(rows.loc[valid, "audited_distance"].mean()) if valid.any() else None,
    }
