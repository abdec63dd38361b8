"""With the whole domain to move in, both instruments must flip nearly every row."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from claimforge.adapters.attack import Variation
from claimforge.claims.wording import number
from claimforge.judge.cases import Cases
from claimforge.judge.ledger import AUDITED
from claimforge.judge.result import SearchResult
from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.rung import RungResult, rung
from claimforge.measures import Count
from claimforge.search.searcher import Job

ROWS = 20
KEPT = 8
NEARLY_ALL = 0.8
FIRES = 0.5
# An attack whose points stay within this share of the bound does not scale with eps.
IGNORES_EPS = 0.2


class ForcedSuccess(NamedTuple):
    bound: float
    flipped: Count
    """By our search."""
    unchanged: Count | None
    """Rows that the audited attack returned as they were, if that is nearly all."""
    artefact: dict[str, np.ndarray]
    """Some inputs and outputs, for the bundle."""


@rung(
    "forced-success",
    "Forced success",
    queries=lambda work: min(work.rows, ROWS) * (2 * work.search + (2 + 4 * work.evaluation) * work.ruling),
    share=0.03,
    holds_for="norm",
    tests_attack=True,
)
def run(audit: AuditContext, evaluation: Evaluation | None = None) -> RungResult:
    space, cases = audit.space, audit.draw(audit.ledger.correct, ROWS, "forced")
    eps = space.budget(cases.x, bound := space.diameter(audit.sample.x))
    noise = int(audit.searcher.run(Job("noise", iterations=1), cases, eps).found.sum())
    result, fired = _search(audit, cases, eps)
    flipped, unchanged = Count.of(result.found), None
    said = [f"At a bound of {number(bound)}, our search flipped {flipped} rows and noise {noise}."]
    shown = {"bound": bound, "rows": len(cases), "flipped_by_search": flipped.hits, "flipped_by_noise": noise}
    passed = flipped.share >= NEARLY_ALL
    # A mask, frozen features and constraints may leave no counterexample at any bound, which is no fault of the search.
    if not passed and (relaxed := audit.searcher.relaxed()):
        for job in (relaxed.job(10), Job(relaxed.gradient_free_method("labels"), iterations=100)):
            freed = Count.of(relaxed.run(job, replace(cases, mask=None), eps).found)
            if passed := freed.share >= NEARLY_ALL:
                fired[job.source] = True
                break
        said.append(f"With every value free and any constraints set aside, our search flipped {freed.hits}.")
        shown["flipped_when_relaxed"] = freed.hits

    kept = result.found.int().argsort(descending=True, stable=True)[:KEPT].sort().values
    artefact = {"rows": cases[kept].rows.numpy(), "originals": _shaped(audit, cases.x[kept])}
    artefact |= _outputs(audit, "search", cases[kept], result.points[kept])
    if evaluation and evaluation.runnable and flipped.hits:
        trials = _force_audited(audit, evaluation, cases, result.found, bound / space.eps)
        shown |= {f"flipped_by_audited_with_{name}": hits for name, (hits, _) in trials.items()}
        if not trials:
            said.append("The audited attack could not be run at that bound.")
        else:
            hits, points = max(trials.values(), key=lambda trial: trial[0])
            moved = space.distance(cases.x, points)
            artefact |= _outputs(audit, AUDITED, cases[kept], points[kept])
            said.append(f"The audited attack flipped {hits} of those {flipped.hits}.")
            shown["audited_median_distance"] = float(moved.median())
            if hits >= NEARLY_ALL * flipped.hits:
                fired[AUDITED] = True
            elif Count.of(moved == 0).share >= NEARLY_ALL:
                passed, fired[AUDITED], unchanged = False, False, Count.of(moved == 0)
            elif moved.median() < IGNORES_EPS * bound:
                said.append("Its reach does not grow with eps, so planted points stand in for this test.")
            elif hits < FIRES * flipped.hits:
                passed, fired[AUDITED] = False, False
    measured = ForcedSuccess(bound, flipped, unchanged, artefact)
    return RungResult("passed" if passed else "failed", " ".join(said), measured, shown, fired)


def _search(audit: AuditContext, cases: Cases, eps: Tensor) -> tuple[SearchResult, dict[str, bool]]:
    """One leap across the domain can overshoot every boundary, and a flat model gives no direction at all."""
    searcher, result, fired = audit.searcher, SearchResult.empty(cases), dict[str, bool]()
    for job, share in (
        (searcher.job(5), 1),
        (searcher.job(20, restarts=1), 0.25),
        (Job("boundary", iterations=20), 1),
        (Job("square", iterations=200), 1),
    ):
        if Count.of(result.found).share < NEARLY_ALL:
            rest = result.open
            result.add(rest, more := searcher.run(job, cases[rest], eps[rest] * share))
            fired[job.source] = fired.get(job.source) or Count.of(more.found).share >= FIRES
    return result, fired


def _force_audited(
    audit: AuditContext, evaluation: Evaluation, cases: Cases, known: Tensor, factor: float
) -> dict[str, tuple[int, Tensor]]:
    """The hits and the points of each way to raise its budget. Only rows with a `known` counterexample count."""
    variations = {"eps_raised": Variation(eps=factor)}
    if evaluation.form == "art" and evaluation.kind == "bounded":
        variations["eps_and_step_raised"] = Variation(eps=factor, step=True)
    outputs = {name: evaluation.probe(cases, variation) for name, variation in variations.items()}
    return {
        name: (int((audit.judge.rule(cases, points).reached & known).sum()), points)
        for name, points in outputs.items()
        if points is not None and points.isfinite().all()
    }


def _shaped(audit: AuditContext, points: Tensor) -> np.ndarray:
    return points.cpu().numpy().reshape(-1, *audit.space.shape)


def _outputs(audit: AuditContext, name: str, cases: Cases, points: Tensor) -> dict[str, Any]:
    return {
        name: _shaped(audit, points),
        f"{name}_class": audit.judge.rule(cases, points).classes.cpu().numpy(),
    }
