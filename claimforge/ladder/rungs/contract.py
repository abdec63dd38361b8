"""Is every point that the audited attack returned one that the threat allows, and what does the model say of it?"""

from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from claimforge.evidence.rows import MISS
from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.attack_run import AttackRun
from claimforge.measures import Count, Span
from claimforge.threat.goal import NO_ANSWER
from claimforge.threat.space import NOT_FINITE, OFF_GRID, OUTSIDE_BOX, OUTSIDE_MASK, OVER_BUDGET, any_of


class Contract(NamedTuple):
    """The tensors and arrays have one entry for each row of the sample."""

    points: Tensor
    distance: Tensor
    classes: Tensor
    invalid: np.ndarray
    claimed: Tensor
    """A correct row whose point reaches the goal."""
    valid: Tensor
    """The same, with a point that the threat allows."""
    progress: Tensor
    """How much of the clean margin is gone: 1 at the boundary, below 0 if the attack helped the model."""
    clean_margin: Tensor
    moved: int
    """How many points differ from their clean rows."""
    not_finite: Count
    outside_box: Count
    off_grid: Count
    outside_mask: Count
    over_budget: Count
    broken_rules: Counter[str]
    point_range: Span
    helped: Count
    """Of the correct rows that it moved, those on which the model became more certain."""
    harmed: int
    repaired: Count
    """Of the rows that the model had wrong, those that it has right after the attack."""


@rung(
    "contract",
    "Measuring the attack's output",
    queries=lambda work: work.evaluation * 6 * work.rows * work.ruling,
)
def run(audit: AuditContext, evaluation: Evaluation, attack_run: AttackRun) -> RungResult | None:
    if (returned := attack_run.points) is None:
        return None
    ledger, space, judge = audit.ledger, audit.space, audit.judge
    evaluated, correct = ledger.evaluated, ledger.correct
    distance, progress, margin = torch.full((3, len(returned)), torch.nan, dtype=torch.float64)
    classes, invalid = torch.full_like(ledger.rows, NO_ANSWER), np.full(len(returned), "", dtype=object)
    claimed = torch.zeros_like(ledger.tie)
    for rows in ledger.cohorts(evaluated):
        cases, points = ledger.cases(rows), returned[rows].to(space.device)
        points = space.without_rounding(
            cases.x, points, rounding := max(attack_run.rounding, audit.served.rounding)
        )
        violations = space.violations(cases.x, points, rounding, cases.mask)
        nan = violations[NOT_FINITE]
        points = torch.where(nan[:, None], cases.x, points)
        for reason, mask in violations.items():
            named = MISS if reason == OVER_BUDGET and evaluation.kind != "bounded" else reason
            for row in rows[(mask if reason == NOT_FINITE else mask & ~nan).cpu()].tolist():
                invalid[row] = f"{invalid[row]};{named}".lstrip(";")
        ruling, clean = judge.rule(cases, points), judge.rule(cases, cases.x)
        answers = ruling.classes.masked_fill(nan, NO_ANSWER)
        classes[rows], claimed[rows] = answers.cpu(), cases.reached(answers).cpu() & torch.isin(rows, correct)
        distance[rows] = space.distance(cases.x, points).masked_fill(nan, torch.nan).cpu()
        progress[rows] = (1 - ruling.margin / clean.margin.clamp_min(1e-30)).double().cpu()
        margin[rows] = clean.margin.double().cpu()
        ledger.enter_audited(cases, points, ruling, ~any_of(violations))

    moved, wrong = progress[correct[distance[correct] > 0]], evaluated[~torch.isin(evaluated, correct)]
    reasons = Counter(reason for text in invalid for reason in text.split(";") if reason not in ("", MISS))
    measured = Contract(
        returned,
        distance,
        classes,
        invalid,
        claimed,
        claimed & torch.from_numpy(invalid == ""),
        progress,
        margin,
        moved=int((distance[evaluated] != 0).sum()),
        not_finite=Count(reasons.pop(NOT_FINITE, 0), len(evaluated)),
        outside_box=Count(reasons.pop(OUTSIDE_BOX, 0), len(evaluated)),
        off_grid=Count(reasons.pop(OFF_GRID, 0), len(evaluated)),
        outside_mask=Count(reasons.pop(OUTSIDE_MASK, 0), len(evaluated)),
        over_budget=Count(reasons.pop(OVER_BUDGET, 0), len(evaluated)),
        broken_rules=reasons,
        point_range=Span.of(returned[evaluated].nan_to_num(0, 0, 0)),
        helped=Count.of(moved < 0),
        harmed=int((moved > 0).sum()),
        repaired=Count.of(classes[wrong] == ledger.labels[wrong]),
    )
    ratio = distance[evaluated] / space.eps
    refused, unmoved = sum(reason not in ("", MISS) for reason in invalid), int((ratio == 0).sum())
    summary = (
        f"Of the audited attack's {len(ratio):,} points, {refused:,} are not allowed and {unmoved:,} "
        "are unchanged."
    )
    shown = {"median": ratio.nanmedian(), "largest": ratio.nan_to_num(0).max()}
    return RungResult(
        "passed",
        summary,
        measured,
        {"distance_over_eps": shown, "invalid_points": refused, "unmoved_rows": unmoved},
    )
