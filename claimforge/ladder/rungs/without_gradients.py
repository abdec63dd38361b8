"""The same rows at the same bound, by methods that a gradient cannot mislead."""

from dataclasses import replace
from typing import NamedTuple

from claimforge.adapters.served import OutOfQueries
from claimforge.evidence.schema import MethodComparison
from claimforge.ladder.context import SHARE, AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.gradients import Gradients
from claimforge.search.searcher import SOURCES, Job
from claimforge.threat.space import any_of

ROWS = 20
MOST_WIDENINGS = {"quick": 1, "standard": 3, "thorough": 4}


class WithoutGradients(NamedTuple):
    comparisons: tuple[MethodComparison, ...]
    rows: int
    wins: int
    """Rows that these methods broke and the model's own gradient did not."""
    losses: int


@rung(
    "without-gradients",
    "Searching without gradients",
    queries=lambda work: min(work.rows, ROWS) * 2 * work.search,
    share=0.15,
)
def run(audit: AuditContext, gradients: Gradients | None = None) -> RungResult:
    ledger, searcher = audit.ledger, audit.searcher
    rows = audit.pick(ledger.correct, audit.scaled(ROWS), "duel")
    before, jobs, hits, said = ledger.by()[rows], _jobs(audit), {}, []
    for index, job in enumerate(jobs):
        share = min(SHARE, 1 / (len(jobs) - index + 1))
        if searcher.affordable(job, len(rows), share) is None:
            said.append(f"max_queries left nothing for {SOURCES[job.source][0]}.")
        else:
            hits[job] = audit.search(job, rows, share)
    if not hits:
        raise OutOfQueries("max_queries left nothing for any search without gradients")
    by_noise, broken = hits.get(jobs[0], before & False), any_of(hits)
    fired = {job.source: True for job, found in hits.items() if (found & ~by_noise).any()}
    said.append(
        f"On {len(rows)} rows, noise, search by scores or labels, and transfer together broke "
        f"{int(broken.sum())}; {int((broken & ~before).sum())} of those had survived the main search, which "
        f"broke {int(before.sum())}."
    )
    plain = broken
    # Whole numbers and constraints hold a gradient search back, however sound the gradient is.
    if "exact" in searcher.gradients and not audit.sample.features:
        exact = searcher.preferred == "exact"
        plain = ledger.by(["pgd"])[rows] if exact else audit.search(Job("uniform", "exact", 10), rows)

    standing, in_doubt = (
        len(ledger.standing),
        not searcher.preferred or bool(gradients and gradients.alternatives),
    )
    for job, found in hits.items():
        if _pursue(audit, job, bool((found & ~before).any()), in_doubt) and job.method != "noise":
            fired[job.source] = True
    further = standing - len(ledger.standing)
    said.append(f"On the closest survivors they broke {further:,} more.")
    comparisons = tuple(
        MethodComparison(
            source=job.source,
            rows=len(rows),
            both=int((found & before).sum()),
            only_this=int((found & ~before).sum()),
            only_gradient=int((~found & before).sum()),
        )
        for job, found in hits.items()
    )
    measured = WithoutGradients(
        comparisons, len(rows), int((broken & ~plain).sum()), int((plain & ~broken).sum())
    )
    return RungResult("passed", " ".join(said), measured, {"further_rows_broken": further}, fired)


def _jobs(audit: AuditContext) -> list[Job]:
    """Noise comes first, as the baseline."""
    searcher = audit.searcher
    transfer = Job("uniform", "surrogate" if audit.surrogate else "fitted", 8, round=1)
    square = [] if searcher.labels_only else [Job("square", iterations=audit.scaled(60))]
    jobs = [Job("noise", iterations=4), *square, Job("boundary", iterations=audit.scaled(50)), transfer]
    if searcher.fieldwise:
        methods = dict.fromkeys((searcher.gradient_free_method(), "trimming"))
        jobs += [
            Job(method, iterations=audit.scaled(300), round=1) for method in methods if method != "square"
        ]
    return jobs


def _pursue(audit: AuditContext, job: Job, won: bool, in_doubt: bool) -> bool:
    """The closest survivors get more of a method, and more again while that breaks rows. True if it broke any."""
    searcher, standing = audit.searcher, len(audit.ledger.standing)
    in_doubt = in_doubt or bool(audit.ledger.flat[audit.ledger.standing].any())
    if not (won or in_doubt or job.method == "square"):
        return False
    if job.method == searcher.gradient_free_method() and (searcher.stepwise or not searcher.preferred):
        return False  # it was the main search, and has had its turn on these rows
    if searcher.stepwise and not (won or job.method == "trimming"):
        return False  # it moves every feature a little, which tables and trees seldom notice
    for level in range(1, MOST_WIDENINGS[audit.effort] + 1):
        more = replace(job, iterations=job.iterations * 4**level, round=job.round + level)
        if job.gradient:
            more = replace(more, iterations=20, classes=2, restarts=level)
        if not audit.widen(more, audit.scaled(24 if won or in_doubt else 4))[1]:
            break
    return len(audit.ledger.standing) < standing
