"""Gets the audited attack's output: from the file that was saved, or by running it as the user did."""

import logging
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters.attack import AttackFailed, FunctionAttack, Variation
from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.rung import RungResult, rung
from claimforge.measures import Span
from claimforge.threat.declared import as_array


class Failure(NamedTuple):
    code: str
    message: str
    detail: str
    """The text of its exception, which no finding may quote."""
    data_range: Span | None
    """As the attack saw it; None for a table."""
    batch_type: str


class AttackRun(NamedTuple):
    points: Tensor | None
    """One for each row of the sample; None after a failure."""
    rounding: float = 0.0
    """The precision that they came in."""
    failure: Failure | None = None
    overwrites_input: bool = False
    """The attack wrote to its batch, or the saved output is the very array that x is."""


@rung("attack-run", "Running the audited attack", check="contract")
def run(audit: AuditContext, evaluation: Evaluation) -> RungResult | None:
    context = evaluation.context
    try:
        if evaluation.saved is not None:
            points, rounding = context.from_attack_space(evaluation.saved, len(audit.sample.x))
            shared = np.may_share_memory(as_array(evaluation.saved), audit.sample.x.numpy())
            return RungResult("passed", "", AttackRun(points, rounding, None, shared))
        if evaluation.attack is None:
            return None
        as_y = _expects_targets_as_y(audit, evaluation)
        summary = "The attack was given the targets as y, where it expects them." if as_y else ""
        return RungResult("passed", summary, _attack(audit, evaluation))
    except AttackFailed as error:
        if error.detail:
            logging.getLogger("claimforge").warning("The audited attack raised %s", error.detail)
        if evaluation.attack:
            evaluation.attack.usable = False
        data = Span.of(context.to_attack_space(audit.sample.x[: audit.ledger.cohort]))
        failure = Failure(
            error.code,
            str(error),
            error.detail,
            data if audit.space.threat.bounds else None,
            audit.sample.form.takes,
        )
        return RungResult(
            "failed", "The audited attack gave no output to measure.", AttackRun(None, failure=failure)
        )


def _attack(audit: AuditContext, evaluation: Evaluation) -> AttackRun:
    points, rounding, rows = audit.sample.x.clone(), 0.0, audit.ledger.evaluated
    few = evaluation.probe(audit.ledger.cases(rows[:4]), Variation()) if audit.workspace.out else None
    fingerprint = b"" if few is None else few.cpu().numpy().tobytes()
    audit.progress.expect(len(rows))
    for cohort in audit.ledger.cohorts(rows):
        points[cohort], rounding = evaluation.run_cohort(cohort, audit.workspace, fingerprint)
        audit.progress.advance(len(cohort))
    return AttackRun(points, rounding, None, bool(evaluation.attack and evaluation.attack.overwrites_input))


def _expects_targets_as_y(audit: AuditContext, evaluation: Evaluation) -> bool:
    """A function with no `target` parameter either knows its targets or expects them as `y`. A trial tells."""
    attack = evaluation.attack
    if (
        audit.ledger.targets is None
        or not isinstance(attack, FunctionAttack)
        or "target" in attack.parameters
    ):
        return False
    cases, margins = audit.draw(audit.ledger.correct, 8, "targets"), []
    for attack.targets_as_y in (False, True):
        points = evaluation.probe(cases, Variation())
        points = cases.x if points is None else torch.where(points.isfinite(), points, cases.x)
        margins.append(audit.judge.rule(cases, points).margin)
    attack.targets_as_y = bool((margins[1] - margins[0]).sign().sum() < 0)
    return attack.targets_as_y
