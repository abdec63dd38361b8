"""Shares `max_queries` out among the rungs, so that a capped audit does less in each and leaves none out."""

from collections.abc import Sequence

from claimforge.adapters import behaviour
from claimforge.adapters.served import CALIBRATION_ROWS
from claimforge.errors import InputError
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import Rung, Workload
from claimforge.ladder.rungs import RUNGS

STRONG_QUERIES_PER_ROW = 2000
MISSING_TRIAL = 2  # rows, to see whether the model takes missing values


def least_queries(work: Workload) -> int:
    before = min(work.rows, CALIBRATION_ROWS) + MISSING_TRIAL + behaviour.most_queries(work.randomized)
    return before + sum(rung.queries(work) for rung in RUNGS)


def require(cap: int | None, work: Workload, calls: int) -> None:
    """Refuses a cap that cannot pay for the least that a verdict needs. The model is asked `calls` times a row."""
    least = calls * least_queries(work)
    if cap is not None and cap < least:
        raise InputError(
            f"max_queries is {cap:,}, but an audit of {work.rows:,} rows"
            f"{' of a random model' if work.randomized else ''} needs at least {least:,}, and a strong one "
            f"about {least + STRONG_QUERIES_PER_ROW * work.rows:,}: raise it, or audit fewer with rows"
        )


def allot(audit: AuditContext, remaining: Sequence[Rung]) -> None:
    """Keeps back what later rungs need, and gives the first of `remaining` its share of the rest."""
    served = audit.served
    if served.max_queries is None:
        return
    work = Workload(
        len(audit.sample.x), served.traits.randomized, bool(audit.evaluation), served.pipeline.traceable
    )
    require(served.max_queries, work, served.pipeline.calls)  # again, as the model may have proved random
    own, *later = remaining
    served.reserved = sum(rung.queries(work) for rung in later)
    spare = max(served.queries_left - own.queries(work), 0)
    served.unplanned = round(
        spare * (1 - own.share(work) / (sum(rung.share(work) for rung in remaining) or 1))
    )
