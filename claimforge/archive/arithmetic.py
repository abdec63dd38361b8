"""Derives evidence.json again from the row table, and checks that the table agrees with itself."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from claimforge.archive.problems import Problem, faulty_rows
from claimforge.claims.conclude import conclude, reaches_goal, recount
from claimforge.evidence import layout
from claimforge.evidence.rows import BATCH_DEPENDENT, OWN_TARGET, UNANSWERED, interval, outcomes
from claimforge.evidence.schema import BudgetPoint, Conclusions, Evidence

# Sums and special functions differ in their last digits between libraries and processors.
TOLERANCE = 1e-9
MOST_SLACK = 1e-3
"""The furthest that `limit` may lie above eps, as a share of it."""


def check_rows(evidence: Evidence, rows: pd.DataFrame) -> Iterator[Problem]:
    threat = evidence.threat
    if not 0 < threat.eps <= threat.limit <= threat.eps * (1 + MOST_SLACK):
        yield Problem(layout.EVIDENCE, f"threat.limit is {threat.limit}, which is not eps ({threat.eps})")
    if len(rows) != evidence.data.rows:
        yield Problem(layout.ROWS, f"has {len(rows):,} rows, but data.rows is {evidence.data.rows:,}")
    yield from faulty_rows(layout.ROWS, rows["row"], _row_faults(evidence, rows))
    yield from _check_exclusions(evidence, rows)


def outside_domain(rows: pd.DataFrame) -> pd.Series:
    """The rows that were excluded for what they hold, and not for their target or for the model's answer."""
    return ~rows["excluded"].isin(("", OWN_TARGET, UNANSWERED, BATCH_DEPENDENT))


def _check_exclusions(evidence: Evidence, rows: pd.DataFrame) -> Iterator[Problem]:
    """Rows are excluded before any attack, and only for reasons that preflight measured."""
    reason = rows["excluded"]
    attacked = rows["distance"].notna() | rows["audited_distance"].notna() | rows["tie"] | rows["on_curve"]
    attacked |= rows["gradient_steps"].gt(0) | rows["queries"].gt(0)
    faults = {
        "an excluded row was attacked": (reason != "") & attacked,
        "the reason for excluding it does not hold": (reason == OWN_TARGET)
        & (rows["target"] != rows["label"])
        | (reason == UNANSWERED) & rows["prediction"].ge(0)
        | (reason == BATCH_DEPENDENT) & bool((reason == "").any()),
    }
    yield from faulty_rows(layout.ROWS, rows["row"], faults)
    preflight = next((rung.measurements for rung in evidence.rungs if rung.name == "preflight"), {})
    measured, listed = preflight.get("rows_outside_domain", 0), int(outside_domain(rows).sum())
    if listed != measured and evidence.verdict != "withheld":
        yield Problem(
            layout.ROWS, f"excludes {listed:,} rows as outside the domain, but preflight found {measured}"
        )


def _row_faults(evidence: Evidence, rows: pd.DataFrame) -> dict[str, Any]:
    threat, sources = evidence.threat, {source.id for source in evidence.sources}
    found, within = rows["distance"].notna(), rows["distance"] <= threat.limit
    classes = rows["adversarial_class"]
    reached = reaches_goal(threat, rows, "adversarial_class")
    finders = {text: set(text.split(";")) - {""} for text in rows["broken_by"].unique()}
    faults = {
        "the row number is out of order": rows["row"].diff().le(0) | rows["row"].lt(0),
        "outcome does not follow from the other columns": rows["outcome"] != outcomes(rows, threat.limit),
        "distance is negative or infinite": rows["distance"].lt(0) | np.isinf(rows["distance"]),
        "distance and source disagree": np.where(found, ~rows["source"].isin(sources), rows["source"] != ""),
        "distance and adversarial_class disagree": found != classes.ge(0),
        "adversarial_class does not reach the goal": found & ~reached,
        "distance and broken_by disagree": within != (rows["broken_by"] != ""),
        "broken_by names an unknown source": ~rows["broken_by"].isin(
            [text for text, names in finders.items() if names <= sources]
        ),
        "a class is beyond the model's": np.maximum(classes, rows["prediction"]) >= evidence.model.classes,
        "effort is negative": np.minimum(rows["gradient_steps"], rows["queries"]) < 0,
        "a row that is no survivor is proved or timed out": (rows["proved"] | rows["timed_out"])
        & (rows["outcome"] != "survivor"),
        "a row is both proved and timed out": rows["proved"] & rows["timed_out"],
        "a row is proved, though the proof check did not pass": rows["proved"]
        & all((rung.name, rung.status) != ("proof", "passed") for rung in evidence.rungs),
    }
    if threat.target is not None:
        faults["target is not the threat's"] = rows["target"] != threat.target
    elif not threat.targeted:
        faults["there is a target, but the threat has none"] = rows["target"] >= 0
    return faults


def check_conclusions(evidence: Evidence, rows: pd.DataFrame) -> Iterator[Problem]:
    derived = conclude(evidence, rows, evidence.format)
    names = set(Conclusions.model_fields) - {"format", "budget_curve"}
    yield from _differences("", evidence.model_dump(include=names), derived.model_dump(include=names))
    yield from _check_curve(evidence, rows, derived.budget_curve)
    yield from _check_audited(evidence, rows)


def _check_audited(evidence: Evidence, rows: pd.DataFrame) -> Iterator[Problem]:
    audited, counts = evidence.audited, recount(evidence.threat, rows)
    if audited is not None and audited.completed:
        yield from _differences("audited", audited.model_dump(include=set(counts)), counts)
    elif rows["audited_distance"].notna().any() or rows["audited_prediction"].ge(0).any():
        yield Problem(layout.EVIDENCE, f"audited records no output, but {layout.ROWS} holds one")
    elif audited is not None and any(audited[name] not in (None, {}) for name in counts):
        yield Problem(layout.EVIDENCE, "audited gives counts for an attack that did not complete")


def _check_curve(evidence: Evidence, rows: pd.DataFrame, derived: list[BudgetPoint]) -> Iterator[Problem]:
    """Counts at the stored budgets: a budget's last digit depends on the processor, and can move a count."""
    stored = evidence.budget_curve
    if len(stored) > 2 * len(derived) or not (_covers(stored, derived) and _covers(derived, stored)):
        yield Problem(layout.EVIDENCE, "budget_curve is not at the budgets that the rows give")
        return
    sample = rows[rows["on_curve"]]
    outcome, distance = sample["outcome"].to_numpy(), sample["distance"].to_numpy()
    correct, fell = outcome != "misclassified", np.isin(outcome, ("broken", "borderline"))
    for index, point in enumerate(stored):
        gone = (distance <= point.eps) | fell & (point.eps >= evidence.threat.eps)
        count = int((correct & ~gone).sum())
        due = {"survivors": count, "rows": len(sample), "interval": interval(count, len(sample))}
        yield from _differences(f"budget_curve.{index}", point.model_dump(exclude={"eps"}), due)


def _covers(these: list[BudgetPoint], those: list[BudgetPoint]) -> bool:
    return all(any(math.isclose(a.eps, b.eps, rel_tol=TOLERANCE) for a in these) for b in those)


def _differences(path: str, stored: Any, derived: Any) -> Iterator[Problem]:
    if isinstance(stored, dict) and isinstance(derived, dict):
        for key in stored | derived:
            yield from _differences(f"{path}.{key}".lstrip("."), stored.get(key), derived.get(key))
    elif not _same(stored, derived):
        said, due = (json.dumps(value, ensure_ascii=False) for value in (stored, derived))
        yield Problem(layout.EVIDENCE, f"{path} is {said}, but {layout.ROWS} and the observations give {due}")


def _same(stored: Any, derived: Any) -> bool:
    if isinstance(stored, tuple) and isinstance(derived, tuple):  # an interval, rounded to ten places
        return np.allclose(stored, derived, rtol=0, atol=TOLERANCE)
    if isinstance(stored, float) and isinstance(derived, float):
        return math.isclose(stored, derived, rel_tol=TOLERANCE)
    return stored == derived
