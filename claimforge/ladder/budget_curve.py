"""Rung 8: for a random subset, the smallest distance at which a counterexample can be verified."""

import torch

from claimforge.claims.wording import number
from claimforge.judge.cases import Cases
from claimforge.judge.haul import Haul
from claimforge.ladder.bench import Bench
from claimforge.ladder.notebook import Page
from claimforge.search.arsenal import Job

ROWS = 100
BISECTIONS = 5
STEPS = 3
BLIND_STEPS = 10


def climb(bench: Bench, page: Page) -> None:
    costly = not bench.path or bench.arsenal.paths[bench.path].cost[1] > 256
    rows = bench.pick(bench.evaluated, min(ROWS, bench.amount(ROWS // 5 if costly else ROWS)), "curve")
    cases = bench.cases(rows[torch.isin(rows, bench.correct)])
    if len(cases):
        haul, job = _known(bench, cases), bench.job(STEPS if bench.job(1).path else BLIND_STEPS)
        _grow(bench, job, cases, haul)
        _tighten(bench, cases, haul)
        # Once more from just inside the best point so far, which turns toward a nearer part of the boundary.
        index = haul.found.nonzero()[:, 0]
        if len(index):
            again = bench.arsenal.run(job, cases[index], 0.85 * haul.distance[index], haul.points[index])
            _tighten(bench, cases[index], again)
            haul.add(index, again)
        bench.ledger.enter(cases.rows, haul, "curve", at_eps=False)
    bench.on_curve[rows] = True
    distance = bench.ledger.distance[cases.rows]
    found = distance[distance.isfinite()]
    median = float(found.median()) if len(found) else None
    page.say(
        f"Of {len(cases)} correct rows in a random {len(rows)}, {len(found)} have a counterexample at some "
        f"budget; the median distance of those is {number(median)}.",
        rows=len(rows),
        rows_with_counterexample=len(found),
        median_distance=median,
    )


def _known(bench: Bench, cases: Cases) -> Haul:
    """Starts from what the ledger holds."""
    haul, ledger = Haul.empty(cases), bench.ledger
    index = ledger.distance[cases.rows].isfinite().nonzero()[:, 0]
    if len(index):
        rows, device = cases.rows[index], cases.x.device
        haul.points[index] = ledger.stack(rows).to(device)
        haul.distance[index], haul.classes[index] = (
            ledger.distance[rows].to(device),
            ledger.classes[rows].to(device),
        )
    return haul


def _grow(bench: Bench, job: Job, cases: Cases, haul: Haul) -> None:
    """Raises the budget until each row breaks or the domain is covered."""
    widest = bench.space.diameter(bench.sample.x)
    # A margin that falls in proportion to the budget would reach zero here.
    fall = (1 - bench.ledger.closest[cases.rows]).clamp(1e-6, 1).to(haul.distance)
    eps = (1.2 * bench.space.eps / fall).clamp_max(max(widest / 16, 2 * bench.space.eps))
    waiting = ~haul.found
    while waiting.any():
        index = waiting.nonzero()[:, 0]
        eps = eps.clamp_max(widest)
        haul.add(index, bench.arsenal.run(job, cases[index], eps[index]))
        waiting &= ~haul.found & (eps < widest)
        eps = eps * 2


def _tighten(bench: Bench, cases: Cases, haul: Haul) -> None:
    """Bisects each counterexample toward its clean row."""
    index = haul.found.nonzero()[:, 0]
    near = haul.distance[index] / 16
    for _ in range(2 if bench.served.randomized else BISECTIONS):
        middle = (near * haul.distance[index]).sqrt()
        bench.judge.submit(haul, cases, index, haul.points[index], middle)
        near = torch.where(haul.distance[index] > middle * 1.001, middle, near)
