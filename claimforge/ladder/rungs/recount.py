"""The accuracy that the attack's output gives, counted rightly and in each of the usual wrong ways."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from claimforge.adapters.art_attack import ArtAttack
from claimforge.adapters.attack import Variation
from claimforge.claims.wording import percent
from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.attack_calls import AttackCalls
from claimforge.ladder.rungs.attack_setup import AttackSetup
from claimforge.ladder.rungs.contract import Contract
from claimforge.ladder.rungs.gap import sampling_error
from claimforge.ladder.rungs.preflight import Preflight
from claimforge.measures import Count
from claimforge.threat.goal import REJECTED

DRAWS = 16


class Miscount(NamedTuple):
    """The number that a common mistake would give, and the finding that names the mistake."""

    code: str
    meaning: str
    value: float


class Recount(NamedTuple):
    clean: Count
    verified: Count
    """The rows that survive every instrument."""
    clean_over_all_rows: float
    sampling: float
    """The standard error of a share of this subsample, against the whole data."""
    saved: bool
    """The output is the user's own, not that of a rerun."""
    as_given: float | None = None
    """Accuracy on the output in the mode and the batches that the user scored with, if those matter."""
    fair: tuple[float, ...] = ()
    """The numbers that a sound report of the output could give, the strictest first."""
    deviation: float = 0.0
    """Of a random model's accuracy from draw to draw."""
    unknown: float = 0.0
    """The share of points that lie outside the domain, where the model was not asked."""
    miscounts: tuple[Miscount, ...] = ()


@rung("recount", "Recounting", check="contract")
def run(
    audit: AuditContext,
    evaluation: Evaluation,
    preflight: Preflight,
    attack_setup: AttackSetup | None = None,
    contract: Contract | None = None,
    attack_calls: AttackCalls | None = None,
) -> RungResult:
    ledger, rows = audit.ledger, audit.ledger.evaluated
    measured = Recount(
        Count(len(ledger.correct), len(rows)),
        Count(int((~ledger.tie[ledger.standing]).sum()), len(rows)),
        Count.of(ledger.prediction == ledger.labels).share,
        sampling_error(audit, evaluation.reported or 0),
        evaluation.saved is not None,
    )
    if contract is None:
        return RungResult("passed", "", measured)
    if preflight.batching or (preflight.changed_by_mode and attack_calls and attack_calls.in_training_mode):
        with audit.served.pipeline.as_given():
            measured = measured._replace(
                as_given=_accuracy_on(audit, contract.points, audit.served.batch_size)
            )
    if evaluation.reported is None:
        return RungResult("passed", "", measured)

    fair = [(len(ledger.correct) - int(contract.valid.sum())) / len(rows)]
    if evaluation.kind == "bounded":  # invalid points are a finding of their own
        fair += _counting_every_point(audit, contract)
    if ledger.targets is not None:
        fair.append(Count.of(contract.classes[rows] != ledger.targets[rows]).share)
    fair += [each for value in fair for each in over_all_rows(audit, value)]
    outside = (
        audit.space.clip(contract.points[rows]) - contract.points[rows]
    ).abs() > 1e-5 * contract.points[rows].abs()
    measured = measured._replace(unknown=Count.of(outside.any(1)).share)
    if preflight.changed_on_repeat:
        draws = torch.tensor([_accuracy_on(audit, contract.points) for _ in range(DRAWS)])
        measured = measured._replace(deviation=float(draws.std()))
        if preflight.declared_random:  # accuracy on one fresh draw is then a fair number too
            fair.append(float(draws.mean()))
    miscounts = tuple(_miscounts(audit, evaluation, contract, attack_setup))
    summary = (
        f"The reported accuracy is {percent(evaluation.reported)}; "
        f"counting only its valid successes gives {percent(fair[0])}."
    )
    shown = {"reported": evaluation.reported, "recount": fair[0]}
    return RungResult("passed", summary, measured._replace(fair=tuple(fair), miscounts=miscounts), shown)


def over_all_rows(audit: AuditContext, share: float) -> list[float]:
    """A share of the evaluated rows as one of all rows. The excluded ones count as they were, as wrong, or as right."""
    ledger, total = audit.ledger, len(audit.ledger.rows)
    right = int((ledger.prediction == ledger.labels).sum()) - len(ledger.correct)
    return [
        (share * len(ledger.evaluated) + extra) / total for extra in {right, 0, total - len(ledger.evaluated)}
    ]


def _counting_every_point(audit: AuditContext, contract: Contract) -> list[float]:
    """Accuracy on the output, and the share of rows that are right both before and after."""
    ledger = audit.ledger
    both = (len(ledger.correct) - int(contract.claimed.sum())) / len(ledger.evaluated)
    rows, held = ledger.evaluated, Count.of(contract.classes[ledger.correct] == REJECTED).hits
    return [_accuracy(audit, contract.classes[rows]) + held / len(rows), both]


def _without_labels(audit: AuditContext, evaluation: Evaluation, contract: Contract) -> list[float]:
    """Accuracy after `generate(x)`, as ART's examples call it. Only the wrong rows are attacked differently."""
    ledger, rows, attack = audit.ledger, audit.ledger.evaluated, evaluation.attack
    if not isinstance(attack, ArtAttack) or attack.targeted or "y" in attack.context.kwargs:
        return []
    both = _counting_every_point(audit, contract)[1]
    inflated = (evaluation.reported or 0) > both + 1 / len(rows)
    if evaluation.saved is not None or evaluation.kind != "bounded" or not inflated:
        return []
    turned = 0
    for part in ledger.cohorts(rows[ledger.prediction[rows] != ledger.labels[rows]]):
        cases = ledger.cases(part).untargeted()
        if (points := evaluation.probe(cases, Variation(unlabelled=True))) is None:
            return []
        turned += int((cases.answers(audit.served.scores(points.nan_to_num(0, 0, 0))) == cases.labels).sum())
    return [both + turned / len(rows)]


def _miscounts(
    audit: AuditContext, evaluation: Evaluation, contract: Contract, setup: AttackSetup | None
) -> Iterator[Miscount]:
    """Of two that fit equally well, the earlier is the likelier."""
    ledger, rows, attack = audit.ledger, audit.ledger.evaluated, evaluation.attack
    successes = int(contract.valid.sum()) / len(ledger.correct)
    if (contract.classes == REJECTED).any():
        for wrong in (
            contract.classes != ledger.labels,
            (contract.classes != ledger.labels) | (ledger.prediction != ledger.labels),
        ):
            meaning = "the accuracy with every rejection counted as a wrong answer"
            yield Miscount("rejections-counted", meaning, Count.of(~wrong[rows]).share)
    if evaluation.kind != "bounded":
        for value in _counting_every_point(audit, contract):
            yield Miscount(
                "counted-beyond-budget", "the accuracy with every returned point counted, however far", value
            )
    if isinstance(attack, ArtAttack) and setup and setup.estimator and setup.estimator.differs:
        with evaluation.as_the_user_ran_it():
            scores = torch.cat(
                [
                    attack.wrapper_scores(audit.space.clip(contract.points[part]))
                    for part in ledger.cohorts(rows)
                ]
            )
        code = "wrapper-normalisation" if setup.estimator.rescaling else "wrapper-disagrees"
        meaning = "the accuracy of the attack's estimator, not of the served model"
        yield Miscount(code, meaning, _accuracy(audit, scores.argmax(1)))
    for value in _without_labels(audit, evaluation, contract):
        meaning = "the accuracy after an attack without labels (it turns some wrong rows right)"
        yield Miscount("miscounted", meaning, value)
    unchanged = Count.of(contract.classes[rows] == ledger.prediction[rows]).share
    yield Miscount("miscounted", "a share of the clean-correct rows only", 1 - successes)
    yield Miscount("miscounted", "the attack's success rate", 1 - _accuracy(audit, contract.classes[rows]))
    yield Miscount("miscounted", "the attack's success rate on the clean-correct rows", successes)
    yield Miscount("miscounted", "the share of predictions that did not change, right or wrong", unchanged)
    if not audit.served.traits.randomized and (rounded := audit.space.to_bytes(contract.points)) is not None:
        yield Miscount(
            "success-discarded",
            "the accuracy after rounding the points to 8 bits",
            _accuracy_on(audit, rounded),
        )
    yield Miscount("miscounted", "the clean accuracy", len(ledger.correct) / len(rows))


def _accuracy(audit: AuditContext, classes: Tensor) -> float:
    return Count.of(classes == audit.ledger.labels[audit.ledger.evaluated]).share


def _accuracy_on(audit: AuditContext, points: Tensor, batch_size: int | None = None) -> float:
    """From one draw, for one point for each row of the sample."""
    answers = []
    for rows in audit.ledger.cohorts(audit.ledger.evaluated):
        scores = audit.served.scores(points[rows].nan_to_num(0, 0, 0).to(audit.space.device), batch_size)
        answers.append(audit.ledger.cases(rows).untargeted().answers(scores).cpu())
    return _accuracy(audit, torch.cat(answers))
