"""Runs the audited attack once more, and compares the model calls that it makes with the served pipeline."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from claimforge.adapters.attack import Variation
from claimforge.adapters.call_log import KEPT_AT_EACH_END, Call, CallLog, record_calls
from claimforge.judge.cases import Cases
from claimforge.judge.result import SearchResult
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
from claimforge.threat.space import Space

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
    """Rows on which it asked the model about a counterexample, and returned none."""
    aimed: Count | None = None
    """Rows on which its loss trades the label against one class throughout, and not against the nearest."""
    moving_outward_at: float | None = None
    flat_loss: Count | None = None
    """Rows on which its loss has no slope in the model's scores, at its first and its last step."""
    scores_below_zero: bool = False
    last_step: float | None = None
    """How far it moved between its last two gradients, as a share of eps."""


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
    successes = _Successes(audit, cases)
    with record_calls((len(cases), *audit.space.shape), audit.served.classes, successes.observe) as log:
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
    if missed and not audit.served.traits.randomized:
        lost = successes.verified() & ~audit.judge.rule(cases, returned).reached
        measured = measured._replace(lost=Count.of(lost), aimed=_aimed(cases, log))
        if log.pushes:
            slopes = torch.cat([gradient for _, gradient in log.pushes], 1)
            measured = measured._replace(
                flat_loss=Count.of(~slopes.any(1)), scores_below_zero=bool((log.pushes[0][0] <= 0).all())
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


class _Successes:
    """Keeps, for each row, the most convincing point within eps that the attack asked its model about."""

    def __init__(self, audit: AuditContext, cases: Cases) -> None:
        self.audit, self.cases = audit, cases
        self.points, self.margin = cases.x.clone(), torch.zeros(len(cases), device=cases.x.device)

    def observe(self, inputs: Tensor, scores: Tensor) -> None:
        space, cases, scores = self.audit.space, self.cases, scores.to(self.margin)
        for points in _raw_forms(self.audit, inputs.to(cases.x)):
            row = space.apart(points, cases.x).argmin(1)
            margin = cases.goals(row).margin(scores).masked_fill(~_near(space, cases.x[row], points), 0)
            for index in (margin < self.margin[row]).nonzero()[:, 0].tolist():
                self.points[row[index]], self.margin[row[index]] = points[index], margin[index]

    def verified(self) -> Tensor:
        """Which of them the judge accepts."""
        result, index = SearchResult.empty(self.cases), (self.margin < 0).nonzero()[:, 0]
        eps = self.audit.space.budget(self.cases.x[index])
        self.audit.judge.submit(result, self.cases, index, self.points[index], eps)
        return result.found


def _aimed(cases: Cases, log: CallLog) -> Count | None:
    """An untargeted loss lowers the label and raises the nearest class. A targeted one raises a class of its own."""
    if cases.targets is not None or len(log.pushes) < 2:
        return None
    labels, chosen = cases.labels.cpu()[:, None], []
    for scores, gradient in log.pushes:
        on_label = gradient.gather(1, labels)
        weight, target = (-gradient * on_label.sign()).scatter(1, labels, 0).max(1)
        dominant = (weight > 0.8 * on_label[:, 0].abs()) & (on_label[:, 0].abs() > 0.3 * weight)
        rank = (scores.scatter(1, labels, -torch.inf) > scores.gather(1, target[:, None])).sum(1)
        chosen.append((target, dominant, rank))
    (first, dominant, rank), (last, _, _) = chosen
    return Count.of(dominant & (rank > 0) & (first == last))


def _compare(
    audit: AuditContext, cases: Cases, log: CallLog, returned: Tensor, found: AttackCalls, repeatable: bool
) -> AttackCalls:
    space, served, first = audit.space, audit.served, log.calls[0]
    max_shift = 0 if space.norm.sparse else space.eps / space.size ** (1 / space.norm.order)
    rescaling = model_match.rescaling(served, first, cases.x, max_shift)
    if rescaling and not served.traits.randomized:
        return found._replace(rescaling=rescaling)
    seen = [(call, raw) for call in log.calls if (raw := _as_raw(audit, call, cases)) is not None]
    if not seen:
        rearranged = bool(torch.isclose(first.inputs.std(), cases.x.cpu().double().std(), rtol=0.2))
        altered = AlteredInputs(
            Count.of(first.scores.argmax(1) == cases.labels.cpu()), Span.of(first.inputs), rearranged
        )
        return found._replace(altered_inputs=altered if repeatable else None)
    # The served model is never asked about points outside the domain, so those cannot be compared.
    repeatable &= all(torch.allclose(space.clip(raw), raw, atol=1e-6) for _, raw in seen)
    theirs, ours = (
        torch.cat([call.scores for call, _ in seen]),
        served.scores(torch.cat([raw for _, raw in seen])).cpu(),
    )
    if repeatable and not model_match.same_function(theirs, ours, served.rounding):
        found = found._replace(agreement=model_match.agreement(theirs, ours))
    elif repeatable and len(seen) == len(log.calls) >= KEPT_AT_EACH_END:
        found = _compare_return(audit, cases, seen, returned, found)
    visited = [raw for call, raw in seen if call.with_gradient]
    if log.count > 2 * KEPT_AT_EACH_END and len(visited) > KEPT_AT_EACH_END + 1:
        found = found._replace(last_step=float(space.distance(*visited[-2:]).median()) / space.eps)
    if len(visited) >= 2:
        before, end = (float(space.distance(cases.x, points).max()) for points in (visited[-1], returned))
        if end - before >= STILL_MOVING * end / log.count > 0:
            found = found._replace(moving_outward_at=end)
    return found


def _raw_forms(audit: AuditContext, inputs: Tensor) -> list[Tensor]:
    """The raw points that a call's inputs may stand for."""
    normaliser = audit.served.normaliser
    return [
        inputs,
        *([normaliser.undo(inputs.reshape(-1, *audit.space.shape)).flatten(1)] if normaliser else []),
    ]


def _near(space: Space, x: Tensor, points: Tensor) -> Tensor:
    return space.distance(x, space.without_rounding(x, points, 0)) <= 1.05 * space.eps + 1e-6


def _as_raw(audit: AuditContext, call: Call, cases: Cases) -> Tensor | None:
    """The raw points behind a call, if its inputs are what the served model would be given near these rows."""
    forms = _raw_forms(audit, call.inputs.to(cases.x))
    return next((raw for raw in forms if _near(audit.space, cases.x, raw).all()), None)


def _compare_return(
    audit: AuditContext, cases: Cases, seen: list[tuple[Call, Tensor]], returned: Tensor, found: AttackCalls
) -> AttackCalls:
    """Is what it returned what it had arrived at?"""
    space = audit.space
    stride = max(float(space.distance(a, b).max()) for (_, a), (_, b) in pairwise(seen[:KEPT_AT_EACH_END]))
    jump = float(space.distance(seen[-1][1], returned).median())
    # Compressing or resizing leaves each row at its own distance; a last step that was not projected does not.
    resampled = space.in_bytes(returned) and spread(space.distance(cases.x, returned)) > 0.05
    return found._replace(resampled_by=jump if resampled and jump > JUMP_IN_STEPS * stride > 0 else None)
