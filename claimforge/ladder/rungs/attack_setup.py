"""What an ART attack's settings and estimator show before it is run."""

from typing import NamedTuple

import numpy as np
import torch

from claimforge.adapters.art_attack import ArtAttack
from claimforge.adapters.call_log import record_calls
from claimforge.adapters.served import attempt
from claimforge.claims.wording import percent
from claimforge.ladder import model_match
from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.rung import RungResult, rung
from claimforge.measures import Count, Span

ROWS = 64
FIXED_STEP = ("ProjectedGradientDescent", "BasicIterativeMethod", "MomentumIterativeMethod")


class Clipping(NamedTuple):
    clip_values: Span
    data_range: Span
    box: Span
    outside: Count


class EstimatorMatch(NamedTuple):
    """The attack's estimator against the served model."""

    columns: int
    agreement: Count = Count(0, 0)
    differs: bool = False
    rescaling: model_match.Rescaling | None = None


class AttackSetup(NamedTuple):
    clipping: Clipping | None
    estimator: EstimatorMatch | None
    targeted: bool
    chooses_targets: bool
    """It is given its own `y`, or picks targets itself."""
    given_targets: bool
    attacks_predictions: bool
    """It is called with y=None."""
    other_labels: float
    """The share of rows on which the `y` that it is given is not the scored label."""
    eps: float | None
    eps_attribute: float | None
    step: float | None
    iterations: int
    fixed_step: bool
    minimal: bool
    random_start: bool


@rung(
    "attack-setup",
    "Reading the attack's settings",
    check="preflight",
    queries=lambda work: 2 * work.evaluation * min(work.rows, 96),
)
def run(audit: AuditContext, evaluation: Evaluation) -> RungResult | None:
    attack = evaluation.attack
    if not isinstance(attack, ArtAttack) or not len(audit.ledger.evaluated):
        return None
    estimator, kwargs = None, attack.context.kwargs
    if not (audit.served.traits.randomized or audit.served.traits.batch_dependent):
        with attempt("the attack's estimator"):  # if that raises, so will the attack, which is a finding
            estimator = _compare(audit, evaluation, attack)
    sizes = attack.effective("eps"), getattr(attack.attack, "eps", None), attack.effective("eps_step")
    eps, eps_attribute, step = (None if size is None else float(np.max(size)) for size in sizes)
    measured = AttackSetup(
        clipping=_clipping(audit, attack),
        estimator=estimator,
        targeted=attack.targeted,
        chooses_targets="y" in kwargs or "AutoAttack" in attack.name or attack.reads_y_as_target,
        given_targets=kwargs.get("y") is not None,
        attacks_predictions="y" in kwargs and kwargs["y"] is None,
        other_labels=_other_labels(audit, kwargs.get("y")),
        eps=eps,
        eps_attribute=eps_attribute,
        step=step,
        iterations=attack.steps or 0,
        fixed_step=any(kind.__name__.startswith(FIXED_STEP) for kind in type(attack.attack).__mro__),
        minimal=bool(attack.effective("minimal")),
        random_start=bool(attack.effective("num_random_init")),
    )
    if not estimator or not (agreement := estimator.agreement).rows:
        return RungResult("passed", "", measured)
    summary = f"The attack's estimator agrees with it on {percent(agreement.share)} of {agreement.rows} rows."
    return RungResult("passed", summary, measured, {"wrapper_agreement": agreement.share})


def _clipping(audit: AuditContext, attack: ArtAttack) -> Clipping | None:
    if attack.estimator.clip_values is None:
        return None
    rows, to_attack_space = (
        audit.pick(audit.ledger.evaluated, audit.ledger.cohort, "clip"),
        attack.context.to_attack_space,
    )
    data, (low, high) = to_attack_space(audit.sample.x[rows]).numpy(), attack.estimator.clip_values
    slack = 0.01 * (data.max() - data.min())
    outside = ((data < low - slack) | (data > high + slack)).reshape(len(data), -1).any(1)
    box = to_attack_space(torch.cat([audit.space.low, audit.space.high]).cpu())
    return Clipping(
        Span(float(np.min(low)), float(np.max(high))), Span.of(data), Span.of(box), Count.of(outside)
    )


def _compare(audit: AuditContext, evaluation: Evaluation, attack: ArtAttack) -> EstimatorMatch:
    space, served, x = audit.space, audit.served, audit.draw(audit.ledger.evaluated, ROWS, "wrapper").x
    # A defence such as rounding may leave clean rows alone, so moved rows are compared too.
    delta = space.random_corner(x, space.budget(x), torch.Generator(space.device).manual_seed(audit.seed))
    points, few = space.clip(torch.cat([x, space.move(x, delta)])), x[:8]
    with evaluation.as_the_user_ran_it():
        theirs = attack.wrapper_scores(points)
        with record_calls((len(few), *space.shape), served.classes) as log:
            attack.wrapper_scores(few)
    if theirs.shape[1] == 1:
        return EstimatorMatch(1)
    ours = served.scores(points).cpu()
    differs = not model_match.same_function(theirs, ours, served.rounding)
    rescaling = model_match.rescaling(served, log.calls[-1], few) if differs and log.calls else None
    return EstimatorMatch(
        theirs.shape[1], Count.of((theirs.argmax(1) == ours.argmax(1))[: len(x)]), differs, rescaling
    )


def _other_labels(audit: AuditContext, y: object) -> float:
    """Zero also when they are the model's own predictions."""
    labels, ledger = np.asarray(y), audit.ledger
    labels = labels.argmax(1) if labels.ndim == 2 and labels.shape[1] > 1 else labels.ravel()
    if y is None or len(labels) != len(ledger.labels) or (labels == ledger.prediction.numpy()).all():
        return 0.0
    return Count.of(labels != ledger.labels.numpy()).share
