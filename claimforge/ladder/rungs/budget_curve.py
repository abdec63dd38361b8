"""For a random subset, the smallest distance at which a counterexample can be verified."""

from typing import NamedTuple

import torch
from torch import Tensor

from claimforge.claims.wording import number
from claimforge.judge.cases import Cases
from claimforge.judge.result import SearchResult
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.search.searcher import Job

ROWS = 100
BISECTIONS = 5
STEPS = 3
GRADIENT_FREE_STEPS = 10


class BudgetCurve(NamedTuple):
    rows: Tensor
    """The sample that the curve is drawn from. Their distances are in the ledger."""


@rung(
    "budget-curve",
    "Budget curve",
    queries=lambda work: min(work.rows, 20) * work.search,
    share=0.04,
    holds_for="norm",
)
def run(audit: AuditContext) -> RungResult:
    ledger, searcher = audit.ledger, audit.searcher
    by_gradient = bool(searcher.job(1).gradient)
    rows = audit.pick(ledger.evaluated, min(ROWS, audit.scaled(ROWS if by_gradient else ROWS // 5)), "curve")
    cases = ledger.cases(rows[torch.isin(rows, ledger.correct)])
    if len(cases):
        result, job = ledger.known(cases), searcher.job(STEPS if by_gradient else GRADIENT_FREE_STEPS)
        _grow(audit, job, cases, result)
        _tighten(audit, cases, result)
        # A search from just inside the best point so far often finds a nearer part of the boundary.
        index = result.found.nonzero()[:, 0]
        if len(index):
            again = searcher.run(job, cases[index], 0.85 * result.distance[index], result.points[index])
            _tighten(audit, cases[index], again)
            result.add(index, again)
        ledger.enter(cases.rows, result, "curve", at_eps=False)
    found = ledger.distance[cases.rows][ledger.distance[cases.rows].isfinite()]
    median = float(found.median()) if len(found) else None
    summary = (
        f"Of {len(cases)} correct rows in a random {len(rows)}, a counterexample was found at some "
        f"budget for {len(found)}; the median distance of those is {number(median)}."
    )
    shown = {"rows": len(rows), "rows_with_counterexample": len(found), "median_distance": median}
    return RungResult("passed", summary, BudgetCurve(rows), shown)


def _grow(audit: AuditContext, job: Job, cases: Cases, result: SearchResult) -> None:
    """Raises the budget until each row breaks or the domain is covered."""
    widest = audit.space.diameter(audit.sample.x)
    # A margin that falls in proportion to the budget would reach zero here.
    fall = (1 - audit.ledger.closest[cases.rows]).clamp(1e-6, 1).to(result.distance)
    eps = (1.2 * audit.space.eps / fall).clamp_max(max(widest / 16, 2 * audit.space.eps))
    waiting = ~result.found
    while waiting.any():
        index = waiting.nonzero()[:, 0]
        eps = eps.clamp_max(widest)
        result.add(index, audit.searcher.run(job, cases[index], eps[index]))
        waiting &= ~result.found & (eps < widest)
        eps = eps * 2


def _tighten(audit: AuditContext, cases: Cases, result: SearchResult) -> None:
    """Bisects each counterexample toward its clean row."""
    index = result.found.nonzero()[:, 0]
    near = result.distance[index] / 16
    for _ in range(2 if audit.served.traits.randomized else BISECTIONS):
        middle = (near * result.distance[index]).sqrt()
        audit.judge.submit(result, cases, index, result.points[index], middle)
        near = torch.where(result.distance[index] > middle * 1.001, middle, near)
