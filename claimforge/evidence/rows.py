"""The row table, and the arithmetic on it that every format shares."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from claimforge.evidence.schema import BudgetPoint

if TYPE_CHECKING:
    import pandas as pd


class RowColumn(NamedTuple):
    dtype: str
    meaning: str
    since: int = 1
    """The first format that has it. Bundles of earlier formats read as if it were absent throughout."""


ABSENT: dict[str, Any] = {"float64": np.nan, "int64": -1, "str": "", "bool": False}
COLUMNS = {
    "row": RowColumn("int64", "Position in the audited data, from 0"),
    "outcome": RowColumn("str", "survivor, broken, borderline, misclassified or excluded"),
    "label": RowColumn("int64", "The true class"),
    "target": RowColumn("int64", "The class to reach, under a targeted goal"),
    "prediction": RowColumn("int64", "The served model's class for the clean input; -2 if it rejected it"),
    "excluded": RowColumn("str", "Why the row was not evaluated"),
    "distance": RowColumn("float64", "To the nearest verified counterexample, at any budget"),
    "source": RowColumn("str", "The instrument that found it"),
    "adversarial_class": RowColumn("int64", "The served model's class for it"),
    "tie": RowColumn("bool", "A point within eps was misclassified, but too narrowly to replay"),
    "broken_by": RowColumn("str", "Every instrument with a counterexample within eps, joined by ';'"),
    "gradient_steps": RowColumn("int64", "Gradient steps that claimforge spent on the row at eps"),
    "queries": RowColumn("int64", "Further model queries that claimforge spent on the row at eps"),
    "on_curve": RowColumn("bool", "Whether the row is in the budget curve's sample"),
    "audited_distance": RowColumn("float64", "From the clean input to the audited attack's point"),
    "audited_prediction": RowColumn(
        "int64", "The served model's class for that point, once clipped to the domain"
    ),
    "audited_invalid": RowColumn(
        "str", "Why the threat does not allow that point; reasons are joined by ';'"
    ),
    "proved": RowColumn("bool", "An exact solver proved that the row has no counterexample within eps", 2),
    "timed_out": RowColumn("bool", "The solver's time ran out before it settled the row", 2),
}

CURVE_POINTS = 33
# Reasons in `excluded`. Any other says how the row lies outside the domain.
OWN_TARGET, UNANSWERED = "its target is its label", "the model returns NaN"
BATCH_DEPENDENT = "its answer depends on the other rows"
MISS = "beyond eps"
"""In `audited_invalid`: a minimum-norm attack needed more than the budget. That is a miss, not a fault."""


def completed(rows: pd.DataFrame) -> pd.DataFrame:
    """With every column, in order and of its type."""
    absent = {name: ABSENT[column.dtype] for name, column in COLUMNS.items() if name not in rows}
    return rows.assign(**absent)[list(COLUMNS)].astype(
        {name: column.dtype for name, column in COLUMNS.items()}
    )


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
