"""For trees and linear models, an exact solver breaks each survivor or proves that nothing can."""

import hashlib
import time
from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters.served import OutOfQueries
from claimforge.claims.wording import counted
from claimforge.judge.result import SearchResult
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.proof.domain import Domain
from claimforge.proof.model import Rebuilt, Unprovable
from claimforge.proof.prover import Outcome, Prover, default_seconds
from claimforge.proof.readers import is_candidate, rebuild
from claimforge.search.searcher import SOLVER

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
CONTROLS = 4
CONTROL_SHARE = 0.05  # of the time


class Proof(NamedTuple):
    proved: Tensor
    timed_out: Tensor


# It follows every search, so that each of them could have contradicted it.
@rung("proof", "Solving exactly", share=0.01)
def run(audit: AuditContext) -> RungResult | None:
    ledger, rows = audit.ledger, audit.ledger.standing
    if not (len(rows) and is_candidate(audit.served)):
        return None
    seconds = default_seconds(len(rows), audit.effort) if audit.proof_seconds is None else audit.proof_seconds
    if not seconds:
        return RungResult("not run", "Nothing was proved, because proof_seconds is 0.")
    known = ledger.proved_at_larger_bound[rows]
    deadline, waiting, outcomes = time.monotonic() + seconds, int((~known).sum()), [np.empty(0, np.int64)]
    try:
        left_out = Domain(audit.space).left_out
        model = rebuild(audit.served, ledger.cases(rows[:1]).x)
        controls = _control(audit, model, time.monotonic() + CONTROL_SHARE * seconds)
        audit.progress.expect(waiting)
        for cohort in ledger.cohorts(rows[~known]):
            outcomes.append(
                _settle(audit, model, cohort, (deadline - time.monotonic()) * len(cohort) / waiting)
            )
            waiting -= len(cohort)
            audit.progress.advance(len(cohort))
    except (Unprovable, OutOfQueries) as reason:
        return RungResult("not run", f"Nothing was proved, because {reason}.")

    codes = torch.full((len(rows),), OUTCOMES.index("proved"))
    codes[~known] = torch.from_numpy(np.concatenate(outcomes))
    codes[ledger.tie[rows] & (codes == OUTCOMES.index("proved"))] = OUTCOMES.index("undecided")
    proved, broken, timed_out, undecided = (rows[codes == code] for code in range(len(OUTCOMES)))
    said = [
        f"Of {counted(len(rows), 'row')} that the searches left standing, an exact solver broke {len(broken):,} "
        f"and proved that {len(proved):,} have no counterexample."
    ]
    if known.any():
        said.append(f"For {int(known.sum()):,}, that follows from the proof at a larger bound.")
    if len(timed_out):
        said.append(f"Its {seconds:,.3g} seconds (proof_seconds) ran out on {len(timed_out):,}.")
    if len(undecided):
        rules = f", or break one of the {left_out:,} constraints that it leaves out" if left_out else ""
        said.append(
            f"For {len(undecided):,}, the points that it found lie within rounding of a limit or a tie{rules}."
        )
    shown = {
        "proved": len(proved),
        "broken_by_solver": len(broken),
        "timed_out": len(timed_out),
        "undecided": len(undecided),
        "time_limit_seconds": seconds,
        "constraints_left_out": left_out,
        "control_rows": controls,
    }
    fired = {SOLVER: True} if len(broken) else {}
    return RungResult("passed", " ".join(said), Proof(proved, timed_out), shown, fired)


def _control(audit: AuditContext, model: Rebuilt, deadline: float) -> int:
    """The solver must not prove the rows whose known counterexamples lie nearest to the bound."""
    ledger = audit.ledger
    rows = ledger.rows[ledger.broken]
    rows = rows[ledger.distance[rows].argsort(descending=True, stable=True)[:CONTROLS]]
    if not len(rows):
        return 0
    prover, points = Prover(audit.judge, model, ledger.cases(rows), audit.seed), ledger.stack(rows)
    scores = audit.served.scores(points.to(audit.space.device)).cpu()
    for row in range(len(rows)):
        prover.compare(
            prover.region(row), *(part[row : row + 1].double().numpy() for part in (points, scores))
        )
        if prover.settle(row, deadline) == "proved":
            raise Unprovable("the solver missed a counterexample that is known to exist")
    return len(rows)


def _settle(audit: AuditContext, model: Rebuilt, rows: Tensor, seconds: float) -> np.ndarray:
    """Each row's place in OUTCOMES. The solver's counterexamples enter the ledger."""
    served, cases = audit.served, audit.ledger.cases(rows)
    prover = Prover(audit.judge, model, cases, audit.seed)
    key = hashlib.sha256(
        repr((audit.proof_seconds, rows.tolist(), prover.fingerprint())).encode()
    ).hexdigest()
    if (arrays := audit.workspace.recall(key)) is None:
        before = served.forward_passes
        codes = np.array([OUTCOMES.index(outcome) for outcome in prover.settle_all(seconds)])
        cost = np.array([served.forward_passes - before, 0, served.batch_size])
        audit.workspace.remember(key, arrays := prover.result.arrays() | {"outcome": codes, "cost": cost})
    else:
        served.account(arrays["cost"])
    result = SearchResult.from_arrays(arrays, audit.ledger.x[rows])
    if result.found.any() or result.tie.any():
        audit.ledger.enter(rows, result, SOLVER)
    return arrays["outcome"]
