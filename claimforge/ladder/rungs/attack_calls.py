"""Runs the audited attack once more, and compares the model calls that it makes with the served pipeline."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from claimforge.adapters.attack import Variation
from claimforge.adapters.call_log import KEPT_AT_EACH_END, Call, CallLog, record_calls
from claimforge.judge.cases import Cases
from claimforge.ladder import model_match
from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.controls import Controls
from claimforge.ladder.rungs.gap import Gap
from claimforge.ladder.rungs.missed_rows import FEWEST_MISSED, cases_to_examine
from claimforge.ladder.rungs.missed_rows import ROWS as EXAMINED
from claimforge.ladder.rungs.perturbations import spread
from claimforge.ladder.rungs.preflight import Preflight
from claimforge.measures import Count, Span

ROWS = 8
# The returned points were altered if they lie this many of the attack's own steps from its last ones.
JUMP_IN_STEPS = 1.5
# It is still moving outward if its last step gained this share of an average one.
STILL_MOVING = 0.3


class AlteredInputs(NamedTuple):
    """The attack's first call, when none of its calls is near the rows that it was given."""

    correct: Count
    span: Span
    rearranged: bool
    """The values have the spread of the clean ones."""


class AttackCalls(NamedTuple):
    swallowed: str | None
    """What the model raised, if the attack then returned its input."""
    in_training_mode: bool
    dead_gradients: Count | None
    """Zero or NaN rows among its first gradients; None unless it is known to miss these rows."""
    stuck: bool
    """Every call had the same inputs."""
    rescaling: model_match.Rescaling | None = None
    altered_inputs: AlteredInputs | None = None
    agreement: float | None = None
    """With the served model's classes, if the scores differ."""
    resampled_by: float | None = None
    """How far the returned points lie from its last ones, if they look compressed or resized."""
    lost: Count | None = None
    """Rows on which it ended on a success and returned none."""
    moving_outward_at: float | None = None


@rung("attack-calls", "Recording the attack's calls", check="gradient-diagnostics")
def run(
    audit: AuditContext,
    evaluation: Evaluation,
    preflight: Preflight,
    gap: Gap,
    controls: Controls | None = None,
) -> RungResult | None:
    cases, missed = cases_to_examine(audit, gap), len(gap.unclaimed) >= FEWEST_MISSED
    if controls and controls.unsolved is not None and len(gap.unclaimed) < EXAMINED // 2:
        cases, missed = controls.unsolved, True  # these are plainer failures than a few hard rows
    if not (missed or evaluation.form == "function"):
        return None
    cases = cases.first(ROWS)
    with record_calls((len(cases), *audit.space.shape), audit.served.classes) as log:
        returned = evaluation.probe(cases, Variation(exact=True))
    if returned is None or not log.count:
        return None
    parts = {part for module in audit.served.pipeline.modules() for part in module.modules()}
    measured = AttackCalls(
        swallowed=log.error if torch.equal(returned, cases.x) else None,
        in_training_mode=bool(parts & log.training),
        dead_gradients=Count.of(torch.cat([torch.zeros(0, dtype=torch.bool), *log.dead])) if missed else None,
        stuck=len(log.calls) > 2 and all(torch.equal(call.inputs, log.calls[0].inputs) for call in log.calls),
    )
    if log.calls and evaluation.form == "function":
        traits = audit.served.traits
        varies = (
            traits.randomized
            or traits.batch_dependent
            or (preflight.changed_by_mode and measured.in_training_mode)
        )
        measured = _compare(audit, cases, log, returned, measured, repeatable=not varies)
    return RungResult("passed", "", measured)


def _compare(
    audit: AuditContext, cases: Cases, log: CallLog, returned: Tensor, found: AttackCalls, repeatable: bool
) -> AttackCalls:
    space, served, first = audit.space, audit.served, log.calls[0]
    rescaling = model_match.rescaling(
        served, first, cases.x, space.eps / space.size ** (1 / space.norm.order)
    )
    if rescaling and not served.traits.randomized:
        return found._replace(rescaling=rescaling)
    seen = [(call, raw) for call in log.calls if (raw := _as_raw(audit, call, cases)) is not None]
    if not seen:
        rearranged = bool(torch.isclose(first.inputs.std(), cases.x.cpu().double().std(), rtol=0.2))
        altered = AlteredInputs(
            Count.of(first.scores.argmax(1) == cases.labels.cpu()), Span.of(first.inputs), rearranged
        )
        return found._replace(altered_inputs=altered if repeatable else None)
    theirs, ours = (
        torch.cat([call.scores for call, _ in seen]),
        served.scores(torch.cat([raw for _, raw in seen])).cpu(),
    )
    if repeatable and not model_match.same_function(theirs, ours, served.rounding):
        found = found._replace(agreement=model_match.agreement(theirs, ours))
    elif repeatable and len(seen) == len(log.calls) >= KEPT_AT_EACH_END:
        found = _compare_return(audit, cases, seen, returned, found)
    visited = [raw for call, raw in seen if call.with_gradient]
    if len(visited) >= 2:
        before, end = (float(space.distance(cases.x, points).max()) for points in (visited[-1], returned))
        if end - before >= STILL_MOVING * end / log.count > 0:
            found = found._replace(moving_outward_at=end)
    return found


def _as_raw(audit: AuditContext, call: Call, cases: Cases) -> Tensor | None:
    """The raw points behind a call, if its inputs are what the served model would be given near these rows."""
    space, forms = audit.space, [call.inputs.to(cases.x)]
    if audit.served.normaliser:
        forms.append(audit.served.normaliser.undo(forms[0].reshape(-1, *space.shape)).flatten(1))
    return next(
        (raw for raw in forms if (space.distance(cases.x, raw) <= 1.05 * space.eps + 1e-6).all()), None
    )


def _compare_return(
    audit: AuditContext, cases: Cases, seen: list[tuple[Call, Tensor]], returned: Tensor, found: AttackCalls
) -> AttackCalls:
    """Is what it returned what it had arrived at?"""
    space = audit.space
    # A success in each of its last calls: one that merely oscillates has not thrown anything away.
    had = torch.stack([cases.reached(cases.answers(call.scores.to(cases.x))) for call, _ in seen[-2:]]).all(0)
    stride = max(float(space.distance(a, b).max()) for (_, a), (_, b) in pairwise(seen[:KEPT_AT_EACH_END]))
    jump = float(space.distance(seen[-1][1], returned).median())
    # Compressing or resizing leaves each row at its own distance; a last step that was not projected does not.
    resampled = space.in_bytes(returned) and spread(space.distance(cases.x, returned)) > 0.05
    return found._replace(
        resampled_by=jump if resampled and jump > JUMP_IN_STEPS * stride > 0 else None,
        lost=Count.of(had & ~audit.judge.rule(cases, returned).reached),
    )
