"""Part of rung 3: when the attack's points do not sit at eps inside the domain, names the factor that is off."""

import math
from collections import Counter

import numpy as np
import torch
from torch import Tensor

from claimforge.claims.wording import NORMS as NORM_NAMES
from claimforge.claims.wording import eps_text, number, percent
from claimforge.evidence.rows import MISS
from claimforge.ladder.bench import Bench
from claimforge.ladder.evaluation import Judged
from claimforge.ladder.notebook import Weight
from claimforge.subjects.art_attack import ArtAttack
from claimforge.subjects.attack import Variation
from claimforge.threat.norms import NORMS
from claimforge.threat.space import NOT_FINITE, OFF_GRID, OUTSIDE_BOX, OVER_BUDGET

# The box takes a part of an L2 or L1 perturbation, so those fall further short when all is well.
SHORT = {"linf": 0.95, "l2": 0.7, "l1": 0.5}
LOOKED_AT = 64
USUAL_BOXES = ((0, 1), (-1, 1), (0, 255))


def explain(bench: Bench, judged: Judged) -> None:
    assert bench.evaluation is not None
    counts = Counter(
        reason for text in judged.invalid for reason in text.split(";") if reason not in ("", MISS)
    )
    total, note = len(bench.evaluated), bench.notebook.note

    def some(reason: str) -> str:
        return f"{counts[reason]:,} of {total:,} returned points"

    if counts[NOT_FINITE]:
        note("attack-output", "error", f"{some(NOT_FINITE)} hold NaN or infinite values.")
    if counts[OUTSIDE_BOX]:
        values = judged.points[bench.evaluated].nan_to_num(0, 0, 0)
        box = f"{number(float(bench.space.low.min()))}, {number(float(bench.space.high.max()))}"
        note(
            "outside-box",
            "error",
            f"{some(OUTSIDE_BOX)} lie outside the bounds ({box}): they span {span(values)}.",
            f"Clip to ({box}) after every step; in ART, pass clip_values=({box}).",
        )
    if counts[OFF_GRID]:
        note(
            "off-grid",
            "error",
            f"{some(OFF_GRID)} do not lie on the grid of {eps_text(bench.space.grid or 0)}.",
        )
    others = {r: n for r, n in counts.items() if r not in (NOT_FINITE, OUTSIDE_BOX, OFF_GRID, OVER_BUDGET)}
    if others:
        worst = ", ".join(f"{reason} ({n:,})" for reason, n in Counter(others).most_common(4))
        note(
            "breaks-constraints",
            "error",
            f"Of {total:,} returned records, these break a rule: {worst}.",
            by_rule=others,
        )
    if counts[OVER_BUDGET]:
        over = bench.everyone[torch.tensor([OVER_BUDGET in text for text in judged.invalid])]
        _too_far(bench, judged, bench.pick(over, LOOKED_AT, "misfit"), some(OVER_BUDGET))
    elif bench.evaluation.kind == "bounded":
        _too_near(bench, judged)
        _pulled_toward_a_box(bench, judged)


def spread(sizes: Tensor) -> float:
    """How much they vary, as a share of their mean."""
    return float(sizes.std(correction=0) / sizes.mean())


def to_bytes(bench: Bench, points: Tensor) -> Tensor | None:
    """The points as an 8-bit image file would hold them; None where the domain has no ends."""
    low, width = bench.space.low.cpu(), (bench.space.high - bench.space.low).cpu()
    if not (bench.space.threat.bounds and width.isfinite().all() and (width > 0).all()):
        return None
    return low + ((points - low) / width * 255).round() * width / 255


def in_bytes(bench: Bench, points: Tensor) -> bool:
    rounded = to_bytes(bench, points)
    return rounded is not None and bool((rounded - points).abs().max() <= 1e-6 * points.abs().max())


def _pulled_toward_a_box(bench: Bench, judged: Judged) -> None:
    """Clamping to too small a box and then projecting moves every value outside it the same way."""
    rows = bench.pick(bench.correct, LOOKED_AT, "misfit")
    setting = bench.evaluation.setting if bench.evaluation else None
    if setting is None or not len(rows):
        return
    x, points = (setting.inward(values[rows]).flatten(1) for values in (bench.sample.x, judged.points))
    typical = (points - x).square().mean(1, keepdim=True).sqrt()
    for low, high in USUAL_BOXES:
        pull = x.clamp(low, high) - x
        outside = pull.abs() > 2 * typical
        inward = ((points - x) * pull.sign() > 0.1 * typical)[outside]
        if len(inward) >= 100 and (share := float(inward.float().mean())) >= 0.98:
            bench.notebook.note(
                "clip-values",
                "fault",
                f"The data spans {span(x)}, and {percent(share)} of the values outside ({low}, {high}) moved "
                "toward that range, whatever the gradient said.",
                f"Clamp to the range of the data, {span(x)}, not to ({low}, {high}).",
            )
            return


def span(values: Tensor) -> str:
    return f"{number(float(values.min()))} to {number(float(values.max()))}"


def _too_far(bench: Bench, judged: Judged, rows: Tensor, some: str) -> None:
    ratio = float(judged.distance[rows].median()) / bench.space.eps
    found = f"{some} lie beyond eps, typically at {ratio:.4g} times eps"
    x, points = bench.sample.x[rows], judged.points[rows]
    note = bench.notebook.note
    remedy = (
        f"Give the attack eps={number(bench.space.eps)}, and project onto the ball around the clean input "
        "after every step. For an attack that minimises distance, pass attack_kind='minimum-norm'."
    )
    note("over-budget", "error", f"{found}{_units(bench, ratio)}.", remedy, distance_over_eps=ratio)
    if layout := _misplaced(bench, rows, points):
        note("rows-reordered", "error", f"{found}, but within eps of {layout}.")
    elif rescaled := _rescaled(bench, x, points):
        remedy = f"Clamp to the range of the data, {span(x)}, and return points in its units."
        note("inputs-rescaled", "error", f"{found}: {rescaled}.", remedy)
    elif _drifts(bench, judged, rows[:8]):
        bench.notebook.symptoms["over-budget"].message += " With more steps they go further still."
    elif not _other_measure(bench, x, points, ratio, found, "error"):
        off_grid = not in_bytes(bench, x) or spread(judged.distance[rows]) > 0.1
        if off_grid and in_bytes(bench, points) and len(points.unique()) > 32:
            note(
                "success-discarded", "suspect", "The returned points lie on the 8-bit grid, as after saving."
            )


def _drifts(bench: Bench, judged: Judged, rows: Tensor) -> bool:
    """An attack that projects onto no fixed ball goes further with every step, whatever its units."""
    evaluation, cases = bench.evaluation, bench.cases(rows)
    if not (evaluation and evaluation.attack and evaluation.attack.steps):
        return False
    points = evaluation.probe(rows, cases.x, Variation(effort=2))
    furthest = float(judged.distance[rows].max())
    return points is not None and float(bench.space.distance(cases.x, points).max()) > 1.3 * furthest


def _too_near(bench: Bench, judged: Judged) -> None:
    space, rows = bench.space, bench.correct
    moved = rows[judged.distance[rows] > 0]
    failed = moved[~judged.claimed[moved]]  # an attack may stop at its first success
    if len(failed) < 3:
        return
    rows = bench.pick(failed, LOOKED_AT, "misfit")
    x, points = bench.sample.x[rows], judged.points[rows]
    low, high = space.room(x.to(space.device))
    possible = float(space.norm.measure(torch.maximum(-low, high)).median().clamp_max(space.eps))
    furthest = float(judged.distance[moved].max())
    slack = space.grid if space.grid and space.norm.name == "linf" else 0
    if furthest + slack >= SHORT[space.norm.name] * possible:
        # A sparse perturbation can reach eps on some rows in any norm.
        if (typical := float(judged.distance[rows].median()) / space.eps) < 0.8:
            _other_norm(
                bench, x, points, f"The returned points typically lie at {percent(typical)} of eps", "fault"
            )
        return
    ratio = furthest / space.eps
    found = f"No returned point lies further than {number(furthest)}, which is {percent(ratio)} of eps"
    weight: Weight = "fault" if ratio < 0.9 * SHORT[space.norm.name] else "suspect"
    remedy = (
        f"Give the attack eps={number(space.eps)} ({1 / ratio:.3g} times what it uses) and steps that can "
        "cover it; in ART, construct the attack anew."
    )
    bench.notebook.note(
        "short-of-budget", weight, f"{found}{_units(bench, ratio)}.", remedy, distance_over_eps=ratio
    )
    _other_measure(bench, x, points, ratio, found, weight)


def _units(bench: Bench, ratio: float) -> str:
    assert bench.evaluation is not None
    text = ""
    if math.isclose(max(ratio, 1 / ratio), 255, rel_tol=0.03):
        text = ": a factor of 255, as between bytes and the unit range"
    attack = bench.evaluation.attack
    if isinstance(attack, ArtAttack) and attack.effective("eps") is not None:
        running, shown = (float(np.max(eps)) for eps in (attack.effective("eps"), attack.attack.eps))
        text += f". The attack runs with eps {number(running)} against the declared {number(bench.space.eps)}"
        if not math.isclose(running, shown):
            text += (
                f"; its eps attribute says {number(shown)}, but setting that does not reach the inner attack"
            )
    return text


def _misplaced(bench: Bench, rows: Tensor, points: Tensor) -> str | None:
    space = bench.space
    points, near = points[:16].to(space.device), 1.01 * space.eps
    x = bench.cases(rows[:16]).x
    for axis in {1, len(space.shape)} if len(space.shape) == 3 else ():
        flipped = points.reshape(-1, *space.shape).flip(axis).flatten(1)
        if (space.distance(x, flipped) <= near).all():
            return "the clean rows with their channels reversed or mirrored"
    if len(space.shape) == 3 and space.shape[1] == space.shape[2]:
        turned = points.reshape(-1, *space.shape).transpose(2, 3).flatten(1)
        if (space.distance(x, turned) <= near).all():
            return "the clean rows with height and width swapped"
    nearest = torch.cdist(points.cpu(), bench.sample.x).argmin(1)
    elsewhere = (nearest != rows[:16]).to(space.device) & (
        space.distance(bench.cases(nearest).x, points) <= near
    )
    return "other clean rows" if elsewhere.float().mean() >= 0.5 else None


def _rescaled(bench: Bench, x: Tensor, points: Tensor) -> str | None:
    low, high, least, most = (float(value) for value in (x.min(), x.max(), points.min(), points.max()))
    ranges = f"the clean rows span {span(x)}, the returned ones {span(points)}"
    if not bench.space.threat.bounds or high == low:
        return None
    # An attack widens the range or keeps it. Only clamping or rescaling pulls an end in by more than eps.
    if max(least - low, high - most) > max(
        1.5 * bench.space.eps * (bench.space.norm.name == "linf"), 0.1 * (high - low)
    ):
        return ranges
    slope = float(torch.cov(torch.stack([x.ravel(), points.ravel()]))[0, 1] / x.var())
    likeness = slope * float(x.std() / points.std())
    return ranges if slope > 1.3 and likeness > 0.8 else None


def _other_norm(bench: Bench, x: Tensor, points: Tensor, found: str, weight: Weight) -> bool:
    """The norm that an attack bounds is the one in which its rows all have the same size."""
    space = bench.space
    delta = space.offset(x.to(space.device), points.to(space.device)).double()
    sizes = {NORM_NAMES[name]: norm.measure(delta) for name, norm in NORMS.items() if name != space.norm.name}
    sizes["root-mean-square"] = delta.square().mean(1).sqrt()
    for name, size in sizes.items():
        at_eps = 0.85 <= float(size.max()) / space.eps <= 1.01 and size.median() > 0.75 * space.eps
        if at_eps and spread(size) < spread(space.norm.measure(delta)):
            remedy = (
                f"Run the attack in the {NORM_NAMES[space.norm.name]} norm, with eps={number(space.eps)}."
            )
            bench.notebook.note("wrong-norm", weight, f"{found}, but at eps in the {name} norm.", remedy)
            return True
    return False


def _other_measure(bench: Bench, x: Tensor, points: Tensor, ratio: float, found: str, weight: Weight) -> bool:
    """Looks for a norm or a unit in which the points do sit at eps."""
    if _other_norm(bench, x, points, found, weight):
        return True
    std = _std(bench)
    factors = () if std is None else (std.max(), std.mean(), 1 / std.min(), 1 / std.mean())
    if std is None or not any(math.isclose(ratio, factor, rel_tol=0.03) for factor in map(float, factors)):
        return False
    bench.notebook.note(
        "eps-in-normalised-units",
        weight,
        f"{found}: the factor of a normalisation whose std is {float(std.mean()):.3g}.",
        f"Multiply the attack's eps and step by {1 / ratio:.3g}, or move the normalisation inside the model "
        "and attack raw inputs.",
    )
    return True


def _std(bench: Bench) -> Tensor | None:
    """What a normalisation divides by, wherever one can be seen."""
    attack, low, high = bench.evaluation and bench.evaluation.attack, bench.space.low, bench.space.high
    known = [
        bench.served.normaliser.std if bench.served.normaliser else None,
        bench.served.pipeline.std(),
        attack.std() if isinstance(attack, ArtAttack) else None,
        1 / (high - low)
        if (low < 0).all() and (high - low).isfinite().all()
        else None,  # [0, 1], standardised
    ]
    return next((std.cpu().ravel().double() for std in known if std is not None), None)
