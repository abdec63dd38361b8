"""Measures the model's gradient, and tries the repairs to choose the gradient that the search will use."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from claimforge.evidence.schema import Probe
from claimforge.judge.cases import Cases
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.measures import Count, plain
from claimforge.search.gradient_sources import Objective
from claimforge.search.repairs import QUANTISED
from claimforge.search.searcher import REPAIRS, Job
from claimforge.threat.space import any_of

ROWS = 32
SCALES = (0.01, 0.1, 1.0)
# A slope this far from the measured change, at a hundredth or a tenth of eps, is not the model's.
TRUSTED = (0.4, 2.5)
TRIAL_STEPS = 8
# A later candidate must win by this much: it costs more, and is further from the model's own gradient.
CLEAR_WIN = 0.03
# These leave the local gradient exact, and may still make the surface too rough to follow.
SELECTIONS = {"comparison", "top-k"}
# Under `max_queries`, finite differences repay their cost only where each row can have this many gradients.
FEWEST_GRADIENTS = 40
WITH_SURROGATE = "The surrogate's gradient proposed points in its place."
WITHOUT_SURROGATE = (
    "With a similar model that has one as `surrogate=`, the search would also follow that model's gradient, "
    "which can find counterexamples that queries alone miss."
)
SHOWN_AS = {"zero": "zero_gradient", "nan": "nan_gradient", "saturation": "saturated_loss"}


class Gradients(NamedTuple):
    dead: Mapping[str, Count] = {}
    """Rows on which cross-entropy's gradient is "zero", "nan", or zero only through "saturation"."""
    obstacles: tuple[str, ...] = ()
    """Operations in the forward pass that can hide a gradient."""
    agreement: tuple[float, ...] = ()
    """Measured over predicted change of the margin, at each of SCALES."""
    describes_model: bool = True
    preferred: str = ""
    gain_over_exact: float = 0.0
    """How much more of the margin the preferred gradient removed than the model's own."""
    alternatives: tuple[str, ...] = ()
    """Other gradients that are worth trying on the survivors, because the preferred one is in doubt."""
    logit_range: float = 0.0
    probes: tuple[Probe, ...] = ()

    @property
    def agreement_text(self) -> str:
        return _agreement_text(self.agreement[1])


@rung(
    "gradients",
    "Gradient diagnostics",
    check="gradient-diagnostics",
    queries=lambda work: 16 + work.traceable * 40 * min(work.rows, ROWS),
    share=lambda work: 0.03 * work.traceable,
    holds_for="norm",
)
def run(audit: AuditContext) -> RungResult:
    searcher, served = audit.searcher, audit.served
    available, cases = searcher.gradients, audit.draw(audit.ledger.correct, ROWS, "gradients")
    if not available.keys() & {"exact", *REPAIRS}:
        affordable = (served.max_queries or torch.inf) >= FEWEST_GRADIENTS * audit.sample.x.numel()
        searcher.preferred = "estimated" if "estimated" in available and affordable else ""
        summary = (
            f"The model ({served.pipeline.kind}) gives no gradient: {searcher.why_no_gradient}. "
            f"{WITH_SURROGATE if audit.surrogate else WITHOUT_SURROGATE}"
        )
        return RungResult("not run", summary, Gradients())

    dead = dead_rows(audit, cases)
    said = [f"Cross-entropy gives no usable gradient on {Count.of(any_of(dead))} rows."]
    shown: dict[str, Any] = {"obstacles": sorted(searcher.obstacles)}
    shown |= {f"{SHOWN_AS[cause]}_rows": mask.sum() for cause, mask in dead.items()}
    probes: list[Probe] = []
    agreement: list[float] = []
    if "exact" in available:
        agreement = _probe(audit, "exact", cases, probes, shown)
        said.append(_agreement_text(agreement[1]))
    describes = all(TRUSTED[0] <= value <= TRUSTED[1] for value in agreement[:2])
    sound = "exact" in available and describes and not (dead["zero"] | dead["nan"]).any()

    candidates: list[str] = [name for name in ("straight-through", "exact") if name in available]
    if sound and not searcher.obstacles - SELECTIONS:
        candidates = ["exact"]
    if not sound or SELECTIONS & searcher.obstacles:
        candidates += [name for name in REPAIRS if name in available and name not in candidates]
    left = _margin_left(audit, cases, candidates, shown)
    best = searcher.preferred = next(
        name for name in candidates if left[name] <= min(left.values()) + CLEAR_WIN
    )
    in_doubt = not sound or best not in ("exact", "straight-through")
    ranked = (*sorted(candidates, key=left.__getitem__), "estimated") if in_doubt else ()
    if best != "exact":
        twin = " of a float twin" if QUANTISED in searcher.obstacles else ""
        said.append(f"The search used the {best} backward pass{twin}.")
        _probe(audit, best, cases, probes, shown)
    shown["sweep"] = _sweep(audit, cases.first(12))
    finite = np.nan_to_num(served.first_scores, posinf=0, neginf=0)
    measured = Gradients(
        dead={cause: Count.of(mask) for cause, mask in dead.items()},
        obstacles=tuple(sorted(searcher.obstacles - {"squashed output"})),
        agreement=tuple(agreement),
        describes_model=describes,
        preferred=best,
        gain_over_exact=left.get("exact", left[best]) - left[best],
        alternatives=tuple(name for name in ranked if name != best and name in available),
        logit_range=float(abs(finite - finite.mean(1, keepdims=True)).max()),
        probes=tuple(probes),
    )
    return RungResult("passed", " ".join(said), measured, shown)


def _agreement_text(ratio: float) -> str:
    if plain(ratio) is None:
        return "The gradient predicts no change that finite differences could be compared with."
    return f"Over a tenth of eps, the margin changes by {ratio:.2g} times what the gradient predicts."


def dead_rows(audit: AuditContext, cases: Cases) -> dict[str, Tensor]:
    """By cause: the rows on which a plain cross-entropy attack would get no usable gradient."""
    searcher, eps = audit.searcher, audit.space.budget(cases.x)
    if "exact" not in searcher.gradients:
        return {"zero": torch.ones(len(cases), dtype=torch.bool)}
    of_loss, of_margin = (
        searcher.gradients[name](cases.x, Objective.of(cases), eps)[1].cpu()
        for name in ("cross-entropy", "exact")
    )
    squashed = audit.served.reader.form != "logits" and not searcher.obstacles - {
        "squashed output",
        "comparison",
    }
    zero = ~of_loss.any(1)
    saturated = zero & (of_margin.any(1) | squashed)
    return {"zero": zero & ~saturated, "nan": ~of_loss.isfinite().all(1), "saturation": saturated}


def _probe(
    audit: AuditContext, name: str, cases: Cases, probes: list[Probe], shown: dict[str, Any]
) -> list[float]:
    """Measured over predicted change along the gradient, at each scale. Adds to `probes` and `shown`."""
    space, gradient, objective = audit.space, audit.searcher.gradients[name], Objective.of(cases)
    # Any shorter, and a probe measures the model's rounding.
    shortest = max(1e-3, 300 * audit.served.rounding) * space.diameter(audit.sample.x)
    eps = space.budget(cases.x, max(space.eps, shortest / space.size ** max(1 / space.norm.order - 0.5, 0)))
    value, direction = gradient(cases.x, objective, eps)
    direction, ratios = space.slope(direction).nan_to_num(0, 0, 0), []
    shown.setdefault("median_gradient_norm", direction.norm(dim=1).median())
    for scale in SCALES:
        delta = space.norm.probe(direction, scale, eps, *space.box_slack(cases.x, cases.mask))
        ratio = (value - objective.value(gradient.scores(space.move(cases.x, delta)))) / (
            direction * delta
        ).sum(1)
        ratios.append(float(ratio.nan_to_num(torch.nan, torch.nan, torch.nan).nanmedian()))
        probes.append(Probe(path=name, scale=scale * float(eps[0]) / space.eps, agreement=plain(ratios[-1])))
    return ratios


def _margin_left(
    audit: AuditContext, cases: Cases, candidates: list[str], shown: dict[str, Any]
) -> dict[str, float]:
    """For each candidate, the share of the margin that a short search leaves, with a bonus for broken rows."""
    if len(candidates) == 1:
        return {candidates[0]: 0.0}
    results = {name: audit.trial(Job("uniform", name, TRIAL_STEPS), cases) for name in candidates}
    shown["repairs"] = [
        {"backward_pass": n, "rows": len(cases), "broken": r.found.sum()} for n, r in results.items()
    ]
    return {
        name: float((torch.where(result.found, -0.5, result.closest.clamp_min(0)) + 0.1 * result.flat).mean())
        for name, result in results.items()
    }


def _sweep(audit: AuditContext, cases: Cases) -> list[dict[str, Any]]:
    """One step against many, the step size, and the loss. Measurements only: they prove nothing alone."""
    best = audit.searcher.preferred
    jobs = {"1 step": Job("uniform", best, 1)}
    jobs |= {
        f"5 steps at {size:g} of the usual size": Job("uniform", best, 5, step_size=size) for size in (0.1, 1)
    }
    if "cross-entropy" in audit.searcher.gradients:
        jobs["5 steps of cross-entropy"] = Job("uniform", "cross-entropy", 5)
    results = {name: audit.trial(job, cases) for name, job in jobs.items()}
    return [
        {"trial": name, "rows": len(cases), "broken": r.found.sum(), "median_margin_left": r.closest.median()}
        for name, r in results.items()
    ]
