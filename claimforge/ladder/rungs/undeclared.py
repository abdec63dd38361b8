"""Does the evaluation assume a reject class or a mask that the threat does not declare?"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.contract import Contract
from claimforge.ladder.rungs.gap import Gap
from claimforge.ladder.rungs.missed_rows import FEWEST_MISSED, cases_to_examine
from claimforge.measures import Count
from claimforge.search.gradient_sources import Objective

REJECT_NAMES = re.compile(
    "reject|abstain|unknown|unsure|uncertain|adversarial|undecided|refer", re.IGNORECASE
)
# A mask is inferred from at least this many moved rows, if this share of the values never moved.
FEWEST_MOVED, LEAST_FROZEN = 10, 0.1
# And if a row moves this share of the others: an attack that changes few values leaves many alone by chance.
LEAST_DENSE = 0.25


class RejectClass(NamedTuple):
    """A class that no label has, and that is the last one, has a constant score or is named like a rejection."""

    column: int
    name: object
    of_broken: Count
    """The counterexamples within eps that are of this class."""
    of_missed: Count


class Mask(NamedTuple):
    given: bool
    """It is in the attack's arguments. Otherwise it was inferred from the output."""
    frozen: Count
    """Values of one input, on average."""
    broken_within: Count
    """The missed rows that our search breaks under this mask too."""


class Undeclared(NamedTuple):
    reject_class: RejectClass | None
    mask: Mask | None


@rung("undeclared", "Looking for undeclared assumptions", check="contract")
def run(
    audit: AuditContext,
    evaluation: Evaluation | None = None,
    contract: Contract | None = None,
    gap: Gap | None = None,
) -> RungResult:
    missed = gap and len(gap.unclaimed) >= FEWEST_MISSED and audit.space.masks is None
    mask = _mask(audit, evaluation, contract, gap) if evaluation and contract and gap and missed else None
    return RungResult("passed", "", Undeclared(_reject_class(audit, gap), mask))


def _reject_class(audit: AuditContext, gap: Gap | None) -> RejectClass | None:
    ledger, served, labels = audit.ledger, audit.served, set(audit.ledger.labels.tolist())
    if (
        audit.space.threat.reject is not None
        or audit.space.reject is not None
        or ledger.targets is not None
        or len(labels) < 2
    ):
        return None
    names, scores = served.reader.names or range(served.classes), served.first_scores
    suspects = {served.classes - 1, *(k for k, name in enumerate(names) if REJECT_NAMES.search(str(name)))}
    if served.reader.form == "logits":
        suspects |= set(np.flatnonzero((scores == scores[0]).all(0)).tolist())
    classes, missed = ledger.classes[ledger.broken], ledger.classes[gap.unclaimed if gap else ledger.rows[:0]]
    found = [
        RejectClass(k, names[k], Count.of(classes == k), Count.of(missed == k))
        for k in sorted(suspects - labels)
    ]
    return max(found, key=lambda each: each.of_broken.hits, default=None)


def _mask(audit: AuditContext, evaluation: Evaluation, contract: Contract, gap: Gap) -> Mask | None:
    cases, space = cases_to_examine(audit, gap), audit.space
    given = evaluation.context.for_rows(evaluation.context.kwargs.get("mask"), cases.rows)
    free = _as_mask(given, (len(cases), *space.shape))
    if (inferred := free is None) and not space.norm.sparse:
        free = _moved_anywhere(audit, contract).expand(len(cases), -1)
    if free is None or free.all() or not free.any():
        return None
    frozen, free = Count(round(float((~free).sum(1).float().mean())), space.size), free.to(space.device)
    if inferred:
        # Values on which the model has no gradient, or which the box holds, stay put under any attack.
        gradient = audit.searcher.gradients.get("exact")
        low, high = space.box_slack(cases.x)
        live = (
            gradient(cases.x, Objective.of(cases), space.budget(cases.x))[1] != 0 if gradient else high > low
        )
        if Count.of((live & (high > low) & ~free).any(0)).share < LEAST_FROZEN:
            return None
    result = audit.searcher.run(audit.searcher.job(10, classes=2), replace(cases, mask=free))
    return Mask(not inferred, frozen, Count.of(result.found))


def _as_mask(given: object, shape: tuple[int, ...]) -> Tensor | None:
    try:
        return None if given is None else (torch.as_tensor(given).cpu() != 0).broadcast_to(shape).flatten(1)
    except (TypeError, RuntimeError):  # the attack means something else by that name
        return None


def _moved_anywhere(audit: AuditContext, contract: Contract) -> Tensor:
    """Everything, unless the rows are enough to show a mask."""
    rows = audit.pick(audit.ledger.rows[contract.distance > 0], 256, "mask")
    if len(rows) >= FEWEST_MOVED:
        x = audit.sample.x[rows]
        moved = (contract.points[rows] - x).abs() > 4 * audit.space.rounding * x.nan_to_num().abs().max()
        if moved[:, moved.any(0)].float().mean() >= LEAST_DENSE:
            return moved.any(0, keepdim=True)
    return torch.ones(1, audit.space.size, dtype=torch.bool)
