"""Shares `max_queries` out among the stages, so that a capped audit does less in each and leaves none out."""

from dataclasses import dataclass

from claimforge.errors import InputError
from claimforge.judge.judge import DRAWS
from claimforge.ladder.bench import Bench
from claimforge.subjects.served import CALIBRATION_ROWS

LEAST_PER_ROW = 16
# Finite differences repay their cost only where each row can have this many gradients.
FEWEST_GRADIENTS = 40


@dataclass(frozen=True)
class Need:
    queries: int
    """The least with which the stage completes."""
    share: float = 0.0
    """Its weight when what is left over is shared out."""


def needs(rows: int, randomized: bool, evaluation: bool, traceable: bool) -> dict[str, Need]:
    """By stage, in order. Any other stage asks the model little or nothing, or may be cut short."""
    ruling, few = DRAWS + 7 if randomized else 1, min(rows, 20)
    search = LEAST_PER_ROW * (8 if randomized else 1) + 2 * ruling
    return {
        "Preflight": Need(8 * min(rows, 32) + rows * ruling + (8 + 2 * evaluation) * min(rows, 96)),
        "Running the audited attack": Need(evaluation * 6 * rows * ruling),
        "Gradient diagnostics": Need(16 + traceable * 40 * min(rows, 32), 0.03 * traceable),
        "Forced success": Need(few * (2 * search + (2 + 4 * evaluation) * ruling), 0.03),
        "Searching": Need(rows * search * 3 // 2, 0.6),
        "Raising the effort": Need(evaluation * 2 * min(rows, 40) * ruling, 0.15),
        "Searching without gradients": Need(few * 2 * search, 0.15),
        "Budget curve": Need(few * search, 0.04),
        "Controls": Need(min(rows, 16) * 24 * ruling, 0.02),
        "Checking every point again": Need(rows),
        "Looking for causes": Need(evaluation * 8 * min(rows, 32) * ruling, 0.02 * evaluation),
    }


def require(
    cap: int | None, rows: int, *, randomized: bool, evaluation: bool, traceable: bool, calls: int
) -> None:
    """Refuses a cap that cannot pay for the least that a verdict needs."""
    stages = needs(rows, randomized, evaluation, traceable).values()
    least = calls * (min(rows, CALIBRATION_ROWS) + sum(need.queries for need in stages))
    if cap is not None and cap < least:
        raise InputError(
            f"max_queries is {cap:,}, but an audit of {rows:,} rows{' of a random model' * randomized} needs "
            f"at least {least:,}, and a strong one about {least + 2000 * rows:,}: raise it, or audit fewer "
            "with rows"
        )


def open_stage(bench: Bench, name: str) -> None:
    """Keeps back what later stages need, and gives this one its share of the rest."""
    served, rows = bench.served, len(bench.labels)
    if served.max_queries is None:
        return
    facts = {
        "randomized": served.randomized,
        "evaluation": bench.evaluation is not None,
        "traceable": served.pipeline.traceable,
    }
    require(
        served.max_queries, rows, calls=served.pipeline.calls, **facts
    )  # it may have turned out to be random
    stages = needs(rows, **facts)
    served.reserved = served.unplanned = 0
    if name in stages:
        own, *later = list(stages.values())[list(stages).index(name) :]
        reserved = sum(need.queries for need in later)
        spare = max(served.queries_left - reserved - own.queries, 0)
        served.reserved = reserved
        served.unplanned = round(spare * (1 - own.share / (sum(need.share for need in (own, *later)) or 1)))
    if bench.path == "estimated" and served.max_queries < FEWEST_GRADIENTS * bench.space.size * rows:
        bench.path = ""
