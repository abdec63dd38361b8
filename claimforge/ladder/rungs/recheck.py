"""Our own side of the contract: every point in the ledger is measured and judged again."""

from typing import NamedTuple

from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.measures import Count


class Recheck(NamedTuple):
    withdrawn: Count


@rung("recheck", "Checking every point again", check="contract", queries=lambda work: work.rows)
def run(audit: AuditContext) -> RungResult:
    points = len(audit.ledger.with_point)
    withdrawn = audit.ledger.recheck()
    summary = f"{Count(points - withdrawn, points)} verified points held when measured again."
    return RungResult("passed", summary, Recheck(Count(withdrawn, points)), {"points_withdrawn": withdrawn})
