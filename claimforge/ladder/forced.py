"""Rung 2: with the whole domain to move in, both instruments must flip nearly every row."""

import numpy as np
from torch import Tensor

from claimforge.claims.wording import number
from claimforge.judge.cases import Cases
from claimforge.ladder.bench import Bench
from claimforge.ladder.notebook import Page
from claimforge.search.arsenal import Job
from claimforge.subjects.attack import Variation

ROWS = 20
KEPT = 8
NEARLY_ALL = 0.8


def climb(bench: Bench, page: Page) -> None:
    space, notebook = bench.space, bench.notebook
    cases = bench.cases(bench.pick(bench.correct, ROWS, "forced"))
    bound = space.diameter(bench.sample.x)
    eps = space.budget(cases.x, bound)
    noise = bench.arsenal.run(Job("noise", amount=1), cases, eps).found
    haul = bench.arsenal.run(job := bench.job(5), cases, eps)
    notebook.fired[job.source] = bool(haul.found.float().mean() >= 0.5)
    # One leap across the domain can overshoot every boundary, and a flat model gives no direction at all.
    for job, share in (
        (bench.job(20, restarts=1), 0.25),
        (Job("boundary", amount=20), 1),
        (Job("square", amount=200), 1),
    ):
        if haul.found.float().mean() < NEARLY_ALL:
            rest = haul.open
            haul.add(rest, more := bench.arsenal.run(job, cases[rest], eps[rest] * share))
            notebook.fired[job.source] = notebook.fired.get(job.source) or bool(
                more.found.float().mean() >= 0.5
            )
    flipped = int(haul.found.sum())
    page.say(
        f"At a bound of {number(bound)}, our search flipped {flipped} of {len(cases)} rows and noise "
        f"{int(noise.sum())}.",
        bound=bound,
        rows=len(cases),
        flipped_by_search=flipped,
        flipped_by_noise=noise.sum(),
    )
    if flipped < NEARLY_ALL * len(cases) and not _fires_when_relaxed(bench, page, cases, bound):
        page.status = "failed"
    shown = haul.found.int().argsort(descending=True, stable=True)[:KEPT].sort().values
    _keep(bench, "search", cases[shown], haul.points[shown])
    notebook.forced |= {"rows": cases[shown].rows.numpy(), "originals": _shaped(bench, cases.x[shown])}
    if bench.evaluation and bench.evaluation.runnable and flipped:
        _force_audited(bench, page, cases, haul.found, shown, bound)


def _fires_when_relaxed(bench: Bench, page: Page, cases: Cases, bound: float) -> bool:
    """Frozen features and constraints may leave no counterexample at any bound, which is no fault of the search."""
    arsenal = bench.arsenal.relaxed()
    if arsenal is None:
        return False
    jobs = bench.job(10), Job(arsenal.blind_method("labels"), amount=100)
    for job in jobs:
        found = arsenal.run(job, cases, bench.space.budget(cases.x, bound)).found
        if fires := bool(found.float().mean() >= NEARLY_ALL):
            bench.notebook.fired[job.source] = True
            break
    page.say(
        f"With every feature free and the constraints set aside, our search flipped {int(found.sum())}.",
        flipped_when_relaxed=found.sum(),
    )
    return fires


def _force_audited(
    bench: Bench, page: Page, cases: Cases, known: Tensor, shown: Tensor, bound: float
) -> None:
    """Scored only on rows where a counterexample is known to exist."""
    evaluation, space = bench.evaluation, bench.space
    assert evaluation is not None and evaluation.attack is not None
    factor = bound / space.eps
    variations = {"eps_raised": Variation(eps=factor)}
    if evaluation.attack.form == "art" and evaluation.kind == "bounded":
        variations["eps_and_step_raised"] = Variation(eps=factor, step=True)
    best = None
    for name, variation in variations.items():
        points = evaluation.probe(cases.rows, cases.x, variation)
        if points is None or not points.isfinite().all():
            continue
        hits = int((bench.judge.rule(cases, points).reached & known).sum())
        page.measurements[f"flipped_by_audited_with_{name}"] = hits
        if best is None or hits > best[0]:
            best = hits, points
    if best is None:
        page.say("The audited attack could not be run at that bound.")
        return
    hits, points = best
    moved = space.distance(cases.x, points)
    _keep(bench, "audited", cases[shown], points[shown])
    page.say(
        f"The audited attack flipped {hits} of those {int(known.sum())}.",
        audited_median_distance=moved.median(),
    )
    if hits >= NEARLY_ALL * int(known.sum()):
        bench.notebook.fired.setdefault("audited", True)
    elif (moved == 0).float().mean() >= NEARLY_ALL:
        page.status, bench.notebook.fired["audited"] = "failed", False
        message = (
            f"Even at a bound of {number(bound)} the attack returned {int((moved == 0).sum())} of "
            f"{len(cases)} rows unchanged."
        )
        bench.notebook.note("attack-does-not-move", "fault", message)
    elif moved.median() < 0.2 * bound:
        page.say("Its reach does not grow with eps, so planted points stand in for this test.")
    elif hits < 0.5 * int(known.sum()):
        page.status, bench.notebook.fired["audited"] = "failed", False


def _shaped(bench: Bench, points: Tensor) -> np.ndarray:
    return points.cpu().numpy().reshape(-1, *bench.space.shape)


def _keep(bench: Bench, name: str, cases: Cases, points: Tensor) -> None:
    classes = bench.judge.rule(cases, points).classes.cpu().numpy()
    bench.notebook.forced |= {name: _shaped(bench, points), f"{name}_class": classes}
