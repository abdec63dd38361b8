"""The main search: every correct row, whatever the audited attack did with it."""

import time
from dataclasses import replace

from claimforge.claims.wording import counted
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.search.searcher import JOB_SHARE, Job

# Without gradients: the queries for each row, and the share of the standing rows that get them.
WAVES = ((600, 1.0), (3000, 0.5), (10_000, 0.15))
FEWEST_IN_A_WAVE = 6
FEWEST_ON_STEPS = 24  # where scores move in steps, the margin ranks rows poorly
FEWEST_ANNEALED = 64  # its rows learn from each other
WORTHWHILE = 0.25  # a wave goes on down the ranking while it breaks this share


@rung("search", "Searching", check="effort", queries=lambda work: work.rows * work.search * 3 // 2, share=0.6)
def run(audit: AuditContext) -> RungResult:
    started, searcher, rows = time.perf_counter(), audit.searcher, audit.ledger.unsearched
    found, correct = {}, len(audit.ledger.correct)
    if searcher.is_costly(searcher.preferred):
        found["estimated-pgd"] = audit.search(Job("uniform", "estimated", 1), rows, JOB_SHARE)
        audit.widen(Job("uniform", "estimated", 4, classes=1), audit.scaled(16))
    elif searcher.preferred:
        job = Job("ranked", searcher.preferred)
        found[job.source] = audit.search(job, rows, JOB_SHARE)
    if searcher.stepwise or not searcher.preferred:  # no gradient step flips a flag or pays for a constraint
        _in_waves(audit)
        found[searcher.gradient_free_method()] = audit.ledger.by([searcher.gradient_free_method()])[rows]
    broken = {row for mask in found.values() for row in rows[mask].tolist()}
    skipped = f" It left out {correct - len(rows):,} that had survived it at a larger bound."
    note = skipped if len(rows) < correct else ""
    return RungResult(
        "passed",
        f"Our search broke {len(broken):,} of {counted(correct, 'correct row')}.{note}",
        shown={"search_seconds": time.perf_counter() - started},
        fired={source: True for source, mask in found.items() if mask.any()},
    )


def _in_waves(audit: AuditContext) -> None:
    """The best search without gradients, with half the queries if a gradient search came first."""
    searcher, ledger = audit.searcher, audit.ledger
    scale, rows = (0.5, ledger.standing) if searcher.preferred else (1.0, ledger.correct)
    rows = rows[~ledger.held_at_larger_bound[rows]]
    fewest = audit.scaled(
        FEWEST_ON_STEPS if searcher.stepwise and not searcher.preferred else FEWEST_IN_A_WAVE
    )
    for wave, (queries, share) in enumerate(WAVES):
        job = Job(
            searcher.gradient_free_method(), iterations=audit.scaled(round(queries * scale)), round=10 + wave
        )
        if not wave:
            audit.search(job, rows, JOB_SHARE)
            continue
        count = max(round(share * len(ledger.standing)), fewest)
        if job.method == "fields" and _suits_annealing(audit):
            job, count = replace(job, method="annealing"), max(count, audit.scaled(FEWEST_ANNEALED))
        # Under a tight cap, a few rows with enough queries do better than many with too few.
        audit.widen(job, int(min(count, max(2, audit.served.allowance / job.iterations))), WORTHWHILE)


def _suits_annealing(audit: AuditContext) -> bool:
    """Scores that move in steps, fields that share one budget, and no cap: it needs many short turns."""
    searcher, norm = audit.searcher, audit.space.norm
    shared = not (norm.separable or norm.sparse)
    return searcher.stepwise and not searcher.preferred and shared and audit.served.max_queries is None
