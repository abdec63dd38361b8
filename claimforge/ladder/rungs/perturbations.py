"""When the attack's points do not lie at eps, looks for the norm, unit or layout in which they do."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from claimforge.adapters.art_attack import ArtAttack
from claimforge.adapters.attack import Variation
from claimforge.judge.cases import Cases
from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.contract import Contract
from claimforge.measures import Span
from claimforge.threat.norms import NORMS
from claimforge.threat.space import OVER_BUDGET, Space

ROWS = 64
FEWEST_FAILURES, FEWEST_ALIKE = 3, 8
# Under this share of eps on a typical row, another norm is looked for even if some row reaches eps.
TYPICAL_USE = 0.8
# An attack goes further with more steps if twice as many take it this many times as far.
GOES_FURTHER = 1.3
SAME_FACTOR = 0.03
# Whatever its size, an attack bounds another norm if its rows vary this little in that one, and this much in ours.
ONE_SIZE, MANY_SIZES = 0.01, 0.08
USUAL_BOXES = (Span(0, 1), Span(-1, 1), Span(0, 255))
FEWEST_VALUES_OUTSIDE = 100
NEARLY_ALL_PULLED = 0.98


class Pull(NamedTuple):
    """Values outside `box` moved toward it, as clamping to it and then projecting makes them do."""

    box: Span
    data_range: Span
    share: float


class OtherNorm(NamedTuple):
    label: str
    size: float | None = None
    """None if it is eps."""


class Perturbations(NamedTuple):
    ratio: float = 1.0
    """The distance over eps: the median if `too_far`, and the largest if `too_near`."""
    too_far: bool = False
    too_near: bool = False
    least_used: float = 0.0
    misplaced: str | None = None
    """What the points do lie within eps of."""
    rescaled: tuple[Span, Span] | None = None
    """The ranges of the clean and of the returned rows."""
    drifts: bool = False
    other_norm: OtherNorm | None = None
    std: float | None = None
    """Of a normalisation that would explain `ratio`."""
    saved_as_bytes: bool = False
    pull: Pull | None = None


@rung("perturbations", "Measuring the perturbations", check="contract")
def run(audit: AuditContext, evaluation: Evaluation, contract: Contract) -> RungResult | None:
    if contract.over_budget.hits:
        return RungResult("passed", "", _too_far(audit, evaluation, contract))
    if evaluation.kind != "bounded":
        return None
    return RungResult(
        "passed", "", _too_near(audit, contract)._replace(pull=_pull(audit, evaluation, contract))
    )


def spread(sizes: Tensor) -> float:
    """How much they vary, as a share of their mean."""
    return float(sizes.std(correction=0) / sizes.mean())


def goes_further(audit: AuditContext, contract: Contract, cases: Cases) -> bool:
    """Whether twice the steps take the attack further from these rows."""
    evaluation, cases = audit.evaluation, cases.first(8)
    if not (evaluation and evaluation.attack and evaluation.attack.steps):
        return False
    points, before = evaluation.probe(cases, Variation(effort=2)), float(contract.distance[cases.rows].max())
    return (
        points is not None and float(audit.space.distance(cases.x, points).max()) > GOES_FURTHER * before > 0
    )


def _too_far(audit: AuditContext, evaluation: Evaluation, contract: Contract) -> Perturbations:
    space, over = audit.space, torch.tensor([OVER_BUDGET in text for text in contract.invalid])
    cases = audit.draw(audit.ledger.rows[over], ROWS, "misfit")
    points, distance = contract.points[cases.rows].to(space.device), contract.distance[cases.rows]
    found = Perturbations(float(distance.median()) / space.eps, too_far=True)
    if misplaced := _misplaced(audit, cases.first(16), points[:16]):
        return found._replace(misplaced=misplaced)
    if _rescaled(space, cases.x, points):
        return found._replace(rescaled=(Span.of(cases.x), Span.of(points)))
    if goes_further(audit, contract, cases):
        return found._replace(drifts=True)
    if (other := _other_measure(audit, cases.x, points, found)) != found:
        return other
    off_grid = not space.in_bytes(cases.x) or spread(distance) > 0.1
    return found._replace(saved_as_bytes=off_grid and space.in_bytes(points) and len(points.unique()) > 32)


def _too_near(audit: AuditContext, contract: Contract) -> Perturbations:
    space, rows = audit.space, audit.ledger.correct
    moved = rows[contract.distance[rows] > 0]
    failed = moved[~contract.claimed[moved]]  # an attack may stop at its first success
    if len(failed) < FEWEST_FAILURES:
        return Perturbations()
    cases = audit.draw(failed, ROWS, "misfit")
    points, furthest = contract.points[cases.rows].to(space.device), float(contract.distance[moved].max())
    low, high = space.box_slack(cases.x, cases.mask)
    possible = float(space.norm.measure(torch.maximum(-low, high)).median().clamp_max(space.eps))
    if (
        furthest + (space.grid if space.grid and space.norm.separable else 0)
        < space.norm.least_used * possible
    ):
        found = Perturbations(furthest / space.eps, too_near=True, least_used=space.norm.least_used)
        return _other_measure(audit, cases.x, points, found)
    # A sparse perturbation can reach eps on some rows in any norm.
    typical = float(contract.distance[cases.rows].median()) / space.eps
    return Perturbations(
        typical, other_norm=_other_norm(space, cases.x, points) if typical < TYPICAL_USE else None
    )


def _pull(audit: AuditContext, evaluation: Evaluation, contract: Contract) -> Pull | None:
    rows = audit.pick(audit.ledger.correct, ROWS, "misfit")
    x, points = (
        evaluation.context.to_attack_space(each[rows]).flatten(1)
        for each in (audit.sample.x, contract.points)
    )
    typical = (points - x).square().mean(1, keepdim=True).sqrt()
    for box in USUAL_BOXES:
        pull = x.clamp(*box) - x
        inward = ((points - x) * pull.sign() > 0.1 * typical)[pull.abs() > 2 * typical]
        if (
            len(inward) >= FEWEST_VALUES_OUTSIDE
            and (share := float(inward.float().mean())) >= NEARLY_ALL_PULLED
        ):
            return Pull(box, Span.of(x), share)
    return None


def _misplaced(audit: AuditContext, cases: Cases, points: Tensor) -> str | None:
    space, images = audit.space, points.reshape(-1, *audit.space.shape)

    def near(x: Tensor, others: Tensor) -> Tensor:
        return space.distance(x, others.flatten(1)) <= 1.01 * space.eps

    if images.ndim == 4 and any(near(cases.x, images.flip(axis)).all() for axis in (1, 3)):
        return "the clean rows with their channels reversed or mirrored"
    if (
        images.ndim == 4
        and images.shape[2] == images.shape[3]
        and near(cases.x, images.transpose(2, 3)).all()
    ):
        return "the clean rows with height and width swapped"
    nearest = torch.cdist(points.cpu(), audit.sample.x).argmin(1)
    elsewhere = (nearest != cases.rows) & near(audit.ledger.cases(nearest).x, points).cpu()
    return "other clean rows" if elsewhere.float().mean() >= 0.5 else None


def _rescaled(space: Space, x: Tensor, points: Tensor) -> bool:
    clean, returned = Span.of(x), Span.of(points)
    if not space.threat.bounds or clean.high == clean.low:
        return False
    # An attack widens the range or keeps it. Only clamping or rescaling pulls an end in by more than eps.
    pulled_in = max(returned.low - clean.low, clean.high - returned.high)
    if pulled_in > max(1.5 * space.eps * space.norm.separable, 0.1 * (clean.high - clean.low)):
        return True
    slope = float(torch.cov(torch.stack([x.ravel(), points.ravel()]))[0, 1] / x.var())
    return slope > 1.3 and slope * float(x.std() / points.std()) > 0.8


def _other_norm(space: Space, x: Tensor, points: Tensor) -> OtherNorm | None:
    """The norm that an attack bounds is the one in which its rows all have the same size."""
    delta = space.offset(x, points).double()
    sizes = {
        norm.label: norm.measure(delta)
        for norm in NORMS.values()
        if norm.name != space.norm.name and not norm.sparse
    }
    typical = 0.97 if space.norm.sparse else 0.75  # a small whole eps is near some L2 size by chance
    for label, size in (sizes | {"root-mean-square": delta.square().mean(1).sqrt()}).items():
        at_eps = 0.85 <= float(size.max()) / space.eps <= 1.01 and size.median() > typical * space.eps
        # A root mean square varies exactly as much as the L2 norm does.
        if at_eps and spread(size) < spread(space.norm.measure(delta)) + 1e-9:
            return OtherNorm(label)
    if len(x) >= FEWEST_ALIKE and not space.norm.sparse and spread(space.norm.measure(delta)) > MANY_SIZES:
        whole_range = float(space.offset(space.low, space.high).max())
        for label, size in sizes.items():
            if spread(size) < ONE_SIZE and not math.isclose(size.median(), whole_range, rel_tol=SAME_FACTOR):
                return OtherNorm(label, float(size.median()))
    return None


def _other_measure(audit: AuditContext, x: Tensor, points: Tensor, found: Perturbations) -> Perturbations:
    if norm := _other_norm(audit.space, x, points):
        return found._replace(other_norm=norm)
    if (std := _std(audit)) is not None:
        for factor in (std.max(), std.mean(), 1 / std.min(), 1 / std.mean()):
            if math.isclose(found.ratio, factor, rel_tol=SAME_FACTOR):
                return found._replace(std=float(std.mean()))
    return found


def _std(audit: AuditContext) -> Tensor | None:
    """What a normalisation divides by, wherever one can be seen."""
    attack, width = audit.evaluation and audit.evaluation.attack, audit.space.high - audit.space.low
    standardised_box = (audit.space.low < 0).all() and width.isfinite().all()
    known = [
        audit.served.normaliser.std if audit.served.normaliser else None,
        audit.served.pipeline.std(),
        attack.std() if isinstance(attack, ArtAttack) else None,
        1 / width if standardised_box else None,
    ]
    return next((std.cpu().ravel().double() for std in known if std is not None), None)
