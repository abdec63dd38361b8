"""Would more effort change the audited attack's count?"""

from typing import NamedTuple

from torch import Tensor

from claimforge.adapters.attack import Variation
from claimforge.claims.wording import counted
from claimforge.evidence.schema import EffortCurve
from claimforge.judge.ledger import AUDITED
from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.contract import Contract

ROWS = 40


class MoreIterations(NamedTuple):
    """The audited attack's valid hits as it was run, and with four times the iterations."""

    rows: int
    iterations: int
    before: int
    after: int

    def __str__(self) -> str:
        return (
            f"On {self.rows} rows the audited attack has {counted(self.before, 'valid hit')} at its "
            f"{self.iterations} iterations, and {self.after} with four times the iterations and, where it has "
            "them, twice the restarts."
        )


class AttackEffort(NamedTuple):
    curve: EffortCurve
    more_iterations: MoreIterations | None


@rung(
    "attack-effort",
    "Raising the attack's effort",
    check="effort",
    queries=lambda work: work.evaluation * 2 * min(work.rows, ROWS) * work.ruling,
    tests_attack=True,
)
def run(audit: AuditContext, evaluation: Evaluation, contract: Contract | None = None) -> RungResult | None:
    if (attack := evaluation.runnable) is None:
        return None
    if not (attack.steps and contract):
        return RungResult(
            "passed", "The audited attack's effort cannot be varied: it has no `steps` or `max_iter`."
        )
    curve, more = _curve(audit, contract, attack.steps, attack.kind == "bounded"), None
    if curve.points[-1][0] > attack.steps:
        more = MoreIterations(curve.rows, attack.steps, dict(curve.points)[attack.steps], curve.points[-1][1])
    return RungResult("passed", str(more or ""), AttackEffort(curve, more))


def _curve(audit: AuditContext, contract: Contract, steps: int, bounded: bool) -> EffortCurve:
    cases = audit.draw(audit.ledger.correct, audit.scaled(ROWS if bounded else ROWS // 4), "climb")
    hits: dict[int, Tensor | None] = {steps: contract.valid[cases.rows]}
    for factor in (0.25, 4):
        if (level := max(1, round(steps * factor))) not in hits:
            hits[level] = audit.audited_hits(cases, Variation(effort=factor), valid=True)
    points = sorted((float(level), int(found.sum())) for level, found in hits.items() if found is not None)
    return EffortCurve(source=AUDITED, unit="iterations", rows=len(cases), points=points, reported_at=steps)
