"""An attacker who sees less is compared with a search that sees as little, on the rows where that matters."""

from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.contract import Contract


@rung(
    "equal-access",
    "Searching at the attacker's access",
    check="without-gradients",
    share=lambda work: 0.03 * work.evaluation,
)
def run(audit: AuditContext, evaluation: Evaluation, contract: Contract | None = None) -> RungResult | None:
    if (access := audit.space.threat.access) == "gradients":
        return None
    ledger, job = audit.ledger, audit.searcher.job(audit.scaled(30), access)
    found = audit.search(
        job, ledger.rows[ledger.broken & ~contract.valid if contract else ledger.broken], 0.9
    )
    return RungResult("passed", "", fired={job.source: True} if found.any() else {})
