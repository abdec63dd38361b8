"""Would more effort change our search's count?"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from claimforge.evidence.schema import EffortCurve
from claimforge.ladder.context import SHARE, AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.gradients import Gradients
from claimforge.search.searcher import SOLVER, Job

ESCALATIONS = {"quick": 1, "standard": 2, "thorough": 3}


class RaisedEffort(NamedTuple):
    still_climbing: bool
    """Our own search was still breaking rows when it reached its cap."""


@rung("effort", "Raising the effort", share=0.15)
def run(audit: AuditContext, gradients: Gradients | None = None) -> RungResult:
    fired: dict[str, bool] = {}
    # Where the gradient is in doubt so is the ranking, and every other gradient gets its turn.
    others = [_try_gradient(audit, name, fired) for name in (gradients.alternatives if gradients else ())]
    levels, cut_short = _escalate(audit, fired)
    said = ["max_queries left nothing with which to raise the effort further."] if cut_short else []
    if levels:
        said.append(
            f"With several times the effort, unranked, it broke {levels[0]['broken']} of {levels[0]['rows']} "
            f"random survivors{', so the others got more too' if len(levels) > 1 else ''}."
        )
    measured = RaisedEffort(bool(levels and levels[-1]["broken"]))
    shown = {name: value for name, value in (("other_paths", others), ("escalation", levels)) if value}
    return RungResult("passed", " ".join(said), measured, shown, fired)


def _try_gradient(audit: AuditContext, name: str, fired: dict[str, bool]) -> dict[str, Any]:
    costly = audit.searcher.is_costly(name)
    job = Job("uniform", name, 3) if costly else Job("uniform", name, 15, classes=2, restarts=1)
    tried, broken = audit.widen(job, audit.scaled(6 if costly else 24))
    if broken:
        fired[job.source] = True
    return {"path": name, "rows": tried, "broken": broken}


def _escalate(audit: AuditContext, fired: dict[str, bool]) -> tuple[list[dict[str, Any]], bool]:
    """Ranking flattens the search's own curve, so a random subset of survivors gets far more, unranked.

    Returns what each level broke, and whether `max_queries` ended it.
    """
    searcher, ledger, levels = audit.searcher, audit.ledger, list[dict[str, Any]]()
    costly = searcher.is_costly(searcher.preferred)
    for level in range(ESCALATIONS[audit.effort] + 1):
        job = searcher.job(20 << level, classes=3, restarts=1, round=level)
        if costly:
            job = Job("uniform", "estimated", 6 + level, classes=2, round=level)
        subset = audit.pick(ledger.standing, audit.scaled(4 if costly else 12), ("effort", level))
        if len(subset) and searcher.affordable(job, len(subset), SHARE) != job:
            job, subset = _within_the_cap(audit, job, subset)
            if not len(subset):
                return levels, True
        broken = int(audit.search(job, subset).sum())
        levels.append({"rows": len(subset), "broken": broken, "further_rows": 0, "further_broken": 0})
        if not broken or level == ESCALATIONS[audit.effort]:
            break
        fired[job.source], rest = True, ledger.standing[~torch.isin(ledger.standing, subset)]
        levels[-1] |= {"further_rows": len(rest), "further_broken": int(audit.search(job, rest).sum())}
    return levels, False


def _within_the_cap(audit: AuditContext, job: Job, rows: Tensor) -> tuple[Job, Tensor]:
    """As many of the rows as can still have several times what a survivor has had so far."""
    ledger, searcher = audit.ledger, audit.searcher
    wanted = min(3 * int((ledger.steps + ledger.queries)[ledger.standing].median()), searcher.price(job))
    for count in range(len(rows), 0, -1):
        if (cut := searcher.affordable(job, count, SHARE)) and searcher.price(cut) >= wanted:
            return cut, rows[:count]
    return job, rows[:0]


def search_curve(audit: AuditContext) -> EffortCurve:
    """A row's effort stops growing when it breaks, so the finished ledger holds the whole curve."""
    ledger, rows, searcher = audit.ledger, audit.ledger.correct, audit.searcher
    survivors = ledger.standing[~ledger.tie[ledger.standing]]
    by_gradient = bool(ledger.steps[survivors if len(survivors) else rows].any())
    spent = (ledger.steps if by_gradient else ledger.queries).clamp_min(1)
    at_success = spent[ledger.by() & ~ledger.by([SOLVER])].numpy()
    levels = np.unique(np.geomspace(spent[rows].min().item(), spent[rows].max().item(), 16).round())
    return EffortCurve(
        source="estimated-pgd" if searcher.is_costly(searcher.preferred) else searcher.job(1).source,
        unit="gradient steps" if by_gradient else "queries",
        rows=len(rows),
        points=[(float(level), int((at_success <= level).sum())) for level in levels],
    )
