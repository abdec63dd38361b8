"""Experiments on the rows that we broke and the audited attack did not, to tell the possible causes apart."""

from typing import NamedTuple

import torch
from torch import Tensor

from claimforge.adapters.attack import Variation
from claimforge.judge.cases import Cases
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.attack_run import AttackRun
from claimforge.ladder.rungs.contract import Contract
from claimforge.ladder.rungs.controls import Controls
from claimforge.ladder.rungs.gap import Gap
from claimforge.ladder.rungs.gradients import dead_rows
from claimforge.ladder.rungs.perturbations import Perturbations, goes_further, spread
from claimforge.measures import Count
from claimforge.search.gradient_sources import GradientSource, Objective
from claimforge.search.searcher import Job
from claimforge.threat.goal import REJECTED

ROWS = 32
FEWEST_MISSED = 2
FEWEST_TO_CORRELATE = 10
# A row was helped if its margin grew by this share, or if the move went this far against our gradient.
MARGIN_GREW, AGAINST_GRADIENT = 0.2, -0.3
# A near miss has lost this share of its margin, and has used less than this share of eps.
NEARLY_THERE, WITH_BUDGET_LEFT = 0.75, 0.95
# A run of unchanged rows that is less likely than this was skipped.
CHANCE_OF_A_RUN = 1e-4


class DeadRows(NamedTuple):
    """The missed rows on which cross-entropy gives no usable gradient, for one cause."""

    rows: Count
    alignment: float
    broken_by_attack: Count
    """How often the attack breaks such rows, among all those that are known to be breakable."""


class Textbook(NamedTuple):
    """Plain cross-entropy PGD on the model as it stands, beside our search, on the missed rows."""

    broken: int
    broken_by_search: int
    dead: dict[str, DeadRows]
    saturated_lead: float | None
    """The top logit's usual lead, if it is so large that the softmax rounds to 1."""


class Unchanged(NamedTuple):
    rows: Count
    easy: int
    """How many of them one gradient step breaks."""
    block: tuple[int, int] | None
    """The first and last of a run of unchanged rows that chance does not explain."""
    broken_alone: Count | None
    """The attack's hits when it is given only some of the easy ones."""


class Output(NamedTuple):
    """What the attack's points show on the missed rows."""

    own_alignment: float
    """With the model's own gradient, unrepaired."""
    helped_by_class: dict[int, Count]
    helped: Count
    favoured_target: Count | None
    left_label: int
    unchanged: Unchanged | None
    near_misses: Count
    near_miss_progress: float
    in_bytes: bool
    rejected: Count
    one_class: tuple[int, Count] | None
    """The class that most of its successes have, where ours on the same rows have others."""
    confidence_against_distance: float
    """Their rank correlation over the rows on which it failed: near -1 if it moves less where the model is surer."""
    distance_over_eps: float
    """The median."""
    limited_by_steps: float | None
    """How far it got, if twice the steps take it further."""


class MissedRows(NamedTuple):
    rows: int
    alignment: float
    """The share of our first-order gain that the attack's move makes: 1 if it follows our gradient, 0 for noise."""
    textbook: Textbook | None
    output: Output | None
    one_step: Count
    """Those that one step along the model's own gradient breaks; of no rows, if it has none."""


def cases_to_examine(audit: AuditContext, gap: Gap) -> Cases:
    return audit.draw(
        gap.unclaimed if len(gap.unclaimed) >= FEWEST_MISSED else audit.ledger.correct, ROWS, "causes"
    )


@rung(
    "missed-rows",
    "Looking for causes",
    check="gradient-diagnostics",
    queries=lambda work: work.evaluation * 8 * min(work.rows, ROWS) * work.ruling,
    share=lambda work: 0.02 * work.evaluation,
)
def run(
    audit: AuditContext,
    gap: Gap,
    attack_run: AttackRun | None = None,
    contract: Contract | None = None,
    perturbations: Perturbations | None = None,
    controls: Controls | None = None,
) -> RungResult | None:
    never_fires = controls and controls.unsolved is not None
    if (attack_run and attack_run.failure) or (len(gap.unclaimed) < FEWEST_MISSED and not never_fires):
        return None
    cases, textbook, output = cases_to_examine(audit, gap), None, None
    alignment = _gradient_alignment(audit, contract, cases, audit.searcher.preferred)
    if audit.searcher.gradients.keys() & {"exact", "straight-through"}:
        textbook = _textbook(audit, contract, cases, alignment)
    if contract:
        output = _output(audit, contract, cases, alignment, bool(perturbations and perturbations.too_near))
    measured = MissedRows(len(cases), float(alignment.median()), textbook, output, _one_step(audit, cases))
    return RungResult("passed", "", measured, {"audited_gain_over_ours": measured.alignment})


def _own_gradient(audit: AuditContext) -> str:
    """A model with no backward pass, such as a linear one from scikit-learn, has a slope all the same."""
    return "estimated" if audit.searcher.preferred == "estimated" else "exact"


def _affordable(audit: AuditContext, name: str) -> GradientSource | None:
    gradient = audit.searcher.gradients.get(name)
    capped = audit.served.max_queries or audit.searcher.is_costly(name)
    return None if gradient and gradient.cost[0] == 0 and (capped or name != "estimated") else gradient


def _one_step(audit: AuditContext, cases: Cases) -> Count:
    if not _affordable(audit, name := _own_gradient(audit)):
        return Count(0, 0)
    return Count.of(audit.searcher.run(Job("uniform", name, 1), cases).found)


def _gradient_alignment(audit: AuditContext, contract: Contract | None, cases: Cases, name: str) -> Tensor:
    gradient, space = _affordable(audit, name), audit.space
    if contract is None or gradient is None:
        return torch.zeros(len(cases))
    delta = space.offset(cases.x, contract.points[cases.rows].to(space.device)).nan_to_num(0, 0, 0)
    slope = space.slope(gradient(cases.x, Objective.of(cases), space.budget(cases.x))[1]).nan_to_num(0, 0, 0)
    ours = space.norm.linear_maximiser(
        slope, space.norm.measure(delta)[:, None], *space.box_slack(cases.x, cases.mask)
    )
    return ((slope * delta).sum(1) / (slope * ours).sum(1)).nan_to_num(0, 0, 0).cpu()


def _textbook(audit: AuditContext, contract: Contract | None, cases: Cases, alignment: Tensor) -> Textbook:
    searcher, masks, dead = audit.searcher, dead_rows(audit, cases), {}
    breakable = audit.draw(audit.ledger.rows[audit.ledger.broken], 2 * ROWS, "dead")
    elsewhere = (
        dead_rows(audit, breakable) if contract and breakable and any(map(torch.any, masks.values())) else {}
    )
    for cause, mask in masks.items():
        hits = (
            Count.of(contract.valid[breakable.rows[elsewhere[cause]]])
            if contract and elsewhere
            else Count(0, 0)
        )
        dead[cause] = DeadRows(Count.of(mask), float(alignment[mask].median()), hits)
    ours, broken = int(searcher.run(searcher.job(10), cases).found.sum()), 0
    if "cross-entropy" in searcher.gradients:
        broken = int(searcher.run(Job("uniform", "cross-entropy", 10), cases).found.sum())
    scores = audit.served.scores(cases.x)
    saturated = audit.served.reader.form == "logits" and Count.of(scores.softmax(1).amax(1) == 1).share >= 0.5
    return Textbook(
        broken, ours, dead, float(cases.untargeted().margin(scores).median()) if saturated else None
    )


def _output(
    audit: AuditContext, contract: Contract, cases: Cases, alignment: Tensor, too_near: bool
) -> Output:
    labels, distance, progress = (
        cases.labels.cpu(),
        contract.distance[cases.rows],
        contract.progress[cases.rows],
    )
    helped = (progress < -MARGIN_GREW) | (alignment < AGAINST_GRADIENT)
    near = (progress > NEARLY_THERE) & (distance < WITH_BUDGET_LEFT * audit.space.eps)
    if near.any() and spread(distance[near]) < 0.1:  # one distance for all is a budget, not a rounding
        near &= False
    favoured, left = _target_scores(audit, contract, cases[distance > 0])
    return Output(
        own_alignment=float(_gradient_alignment(audit, contract, cases, _own_gradient(audit)).median()),
        helped_by_class={int(label): Count.of(helped[labels == label]) for label in labels.unique()},
        helped=Count.of(helped),
        favoured_target=favoured,
        left_label=left,
        unchanged=_unchanged(audit, contract, cases[distance == 0], len(cases)),
        near_misses=Count.of(near),
        near_miss_progress=float(progress[near].median()),
        in_bytes=audit.space.in_bytes(contract.points[cases.rows]),
        rejected=Count.of(contract.classes[cases.rows] == REJECTED),
        one_class=_one_class(audit, contract),
        confidence_against_distance=_confidence_against_distance(audit, contract),
        distance_over_eps=float(distance.median()) / audit.space.eps,
        limited_by_steps=float(distance[:8].max())
        if too_near and goes_further(audit, contract, cases)
        else None,
    )


def _one_class(audit: AuditContext, contract: Contract) -> tuple[int, Count] | None:
    """Only when our own counterexamples show that the class is not simply the easiest to reach."""
    theirs, ledger = contract.classes[contract.claimed], audit.ledger
    if not len(theirs) or ledger.targets is not None:
        return None
    common, missed = int(theirs.mode().values), ledger.broken & ~contract.claimed
    elsewhere = Count.of(((ledger.classes != common) & (ledger.labels != common))[missed])
    return (common, Count.of(theirs == common)) if elsewhere.share > 0.5 else None


def _confidence_against_distance(audit: AuditContext, contract: Contract) -> float:
    rows = audit.ledger.correct[~contract.claimed[audit.ledger.correct]]
    if len(rows) < FEWEST_TO_CORRELATE or len(contract.distance[rows].unique()) < len(rows) / 4:
        return 0.0
    ranks = torch.stack(
        [values[rows].argsort().argsort() for values in (contract.clean_margin, contract.distance)]
    )
    return float(ranks.double().corrcoef()[0, 1])


def _target_scores(audit: AuditContext, contract: Contract, moved: Cases) -> tuple[Count | None, int]:
    """A targeted attack raises its target's score more than any other, even where it fails."""
    served = audit.served
    if moved.targets is None or not moved or served.reader.form == "labels":
        return None, 0
    points = contract.points[moved.rows].to(moved.x.device)
    before, after = (served.reader.logits(served.scores(x)) for x in (moved.x, points))
    return Count.of((after - before).argmax(1) == moved.targets), int((after.argmax(1) != moved.labels).sum())


def _unchanged(audit: AuditContext, contract: Contract, still: Cases, missed: int) -> Unchanged | None:
    """Many sound attacks return the input when they fail, but not on rows that one step breaks."""
    if not (rows := Count(len(still), missed)).at_least(3, 0.5):
        return None
    easy = still[audit.searcher.run(audit.searcher.job(1), still).found]
    if not Count(len(easy), len(still)).at_least(3, 0.3):
        return None
    block = _skipped_block(audit, contract, easy.rows)
    again = None if block else audit.audited_hits(easy.first(8), Variation())
    return Unchanged(rows, len(easy), block, None if again is None else Count.of(again))


def _skipped_block(audit: AuditContext, contract: Contract, easy: Tensor) -> tuple[int, int] | None:
    rows = audit.ledger.correct
    unmoved = contract.distance[rows] == 0
    _, runs, lengths = unmoved.unique_consecutive(return_inverse=True, return_counts=True)
    block = runs == runs[(lengths[runs] * unmoved).argmax()]
    elsewhere = Count.of(unmoved[~block])
    if elsewhere.rows < 5 or Count.of(torch.isin(easy, rows[block])).share < 0.5:
        return None
    if len(rows) * ((elsewhere.hits + 1) / (elsewhere.rows + 2)) ** int(block.sum()) > CHANCE_OF_A_RUN:
        return None
    first, last = audit.sample.positions(rows[block][[0, -1]].numpy())
    return int(first), int(last)
