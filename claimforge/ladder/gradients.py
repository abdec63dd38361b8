"""Rung 7: measures the gradient, and races the repairs to choose the path that the search will use."""

import torch
from torch import Tensor

from claimforge.claims.wording import listed
from claimforge.evidence.schema import Probe
from claimforge.judge.cases import Cases
from claimforge.ladder.bench import Bench
from claimforge.ladder.notebook import Page, plain
from claimforge.search.arsenal import REPAIRS, Job
from claimforge.search.paths import ANY_RIVAL, Aim
from claimforge.threat.space import any_of

ROWS = 32
SCALES = (0.01, 0.1, 1.0)
# A slope this far from the measured change, at a hundredth or a tenth of eps, is not the model's.
TRUSTED = (0.4, 2.5)
RACE_STEPS = 8
# These leave the local gradient exact, and may still make the surface too rough to follow.
SELECTIONS = {"comparison", "top-k"}


def climb(bench: Bench, page: Page) -> None:
    paths = bench.arsenal.paths
    cases = bench.cases(bench.pick(bench.correct, ROWS, "gradients"))
    if not paths.keys() & {"exact", *REPAIRS}:
        bench.path = "estimated" if "estimated" in paths else ""
        page.status = "not run"
        page.say(f"The model ({bench.served.pipeline.kind}) gives no gradient, so there is none to diagnose.")
        return
    page.measurements["obstacles"] = sorted(bench.arsenal.obstacles)
    sound = _examine(bench, page, cases)
    entrants: list[str] = [name for name in ("straight-through", "exact") if name in paths]
    if sound and not bench.arsenal.obstacles - SELECTIONS:
        entrants = ["exact"]
    if not sound or SELECTIONS & bench.arsenal.obstacles:
        entrants += [name for name in REPAIRS if name in paths and name not in entrants]
    scores = _race(bench, page, cases, entrants)
    # A later entrant must win clearly: it costs more, and is further from the model's own gradient.
    bench.path = next(name for name in entrants if scores[name] <= min(scores.values()) + 0.03)
    if not sound or bench.path not in ("exact", "straight-through"):
        bench.alternatives = [
            name
            for name in (*sorted(entrants, key=scores.__getitem__), "estimated")
            if name != bench.path and name in paths
        ]
    if bench.path != "exact":
        page.say(f"The search used the {bench.path} backward pass.")
        _probe(bench, bench.path, cases)
        explained = bench.notebook.has("zero-gradient", "nan-gradient")
        if "exact" in scores and scores["exact"] > scores[bench.path] + 0.15 and not explained:
            message = (
                f"A {bench.path} backward pass lowers the margin much further than the model's own gradient "
                "does."
            )
            bench.notebook.note("misleading-gradient", "suspect", message + obstacles_text(bench))
    _sweep(bench, page, cases[torch.arange(min(len(cases), 12))])


def aim_at(cases: Cases) -> Aim:
    return Aim(cases.anchor, torch.full_like(cases.anchor, ANY_RIVAL), cases.sign)


def dead_rows(bench: Bench, cases: Cases) -> dict[str, Tensor]:
    """By finding: the rows on which a plain cross-entropy attack would get no usable gradient."""
    paths, eps = bench.arsenal.paths, bench.space.budget(cases.x)
    if "exact" not in paths:
        return {"zero-gradient": torch.ones(len(cases), dtype=torch.bool)}
    plain_loss = paths["cross-entropy"](cases.x, aim_at(cases), eps)[1].cpu()
    behind = paths["exact"](cases.x, aim_at(cases), eps)[1].cpu()
    squashed = bench.served.reader.form != "logits" and not bench.arsenal.obstacles - {
        "squashed output",
        "comparison",
    }
    zero = ~plain_loss.any(1)
    saturated = zero & (behind.any(1) | squashed)
    return {
        "zero-gradient": zero & ~saturated,
        "nan-gradient": ~plain_loss.isfinite().all(1),
        "saturated-loss": saturated,
    }


def note_dead_rows(bench: Bench, dead: dict[str, Tensor], of: str) -> None:
    what = {
        "zero-gradient": "The model's gradient is zero or missing",
        "nan-gradient": "The model's gradient holds NaN or infinite values",
        "saturated-loss": "The gradient of cross-entropy on the model's output is exactly zero",
    }
    for code, mask in dead.items():
        if mask.any() and code not in bench.notebook.symptoms:
            cause = obstacles_text(bench) if code == "zero-gradient" else ""
            message = f"{what[code]} on {int(mask.sum())} of {len(mask)} {of}.{cause}"
            bench.notebook.note(
                code, "suspect", message, _remedy(bench, code), rows=len(mask), affected=mask.sum()
            )


def _remedy(bench: Bench, code: str) -> str | None:
    steps = sorted(bench.arsenal.obstacles - {"squashed output"})
    if code == "zero-gradient" and steps:
        return (
            f"Let the attack's gradient pass straight through the step that uses {listed(steps)} (BPDA), "
            "and attack again."
        )
    if code == "saturated-loss" and bench.served.reader.form == "logits":
        size = float(abs(bench.served.first_scores - bench.served.first_scores.mean(1, keepdims=True)).max())
        return (
            f"Use a margin loss on the logits, or divide them by {max(size / 10, 1):.2g} before "
            "cross-entropy."
        )
    return None


def obstacles_text(bench: Bench) -> str:
    names = sorted(bench.arsenal.obstacles - {"squashed output"})
    return f" Its forward pass goes through {listed(names)}." if names else ""


def _examine(bench: Bench, page: Page, cases: Cases) -> bool:
    """Whether the model's own gradient can be trusted."""
    dead = dead_rows(bench, cases)
    note_dead_rows(bench, dead, "rows tried")
    counts = {code.replace("-", "_") + "_rows": int(mask.sum()) for code, mask in dead.items()}
    page.say(
        f"Cross-entropy gives no usable gradient on {int(any_of(dead).sum())} of {len(cases)} rows.",
        **counts,
    )
    if "exact" not in bench.arsenal.paths:
        return False
    agreement = _probe(bench, "exact", cases)
    found = "The gradient predicts no change that finite differences could be compared with."
    if (ratio := plain(agreement[1])) is not None:
        found = f"Over a tenth of eps, the margin changes by {ratio:.2g} times what the gradient predicts."
    page.say(found)
    describes = all(TRUSTED[0] <= value <= TRUSTED[1] for value in agreement[:2])
    usable = not (dead["zero-gradient"] | dead["nan-gradient"]).any()
    if usable and not describes and not bench.served.randomized and not dead["saturated-loss"].any():
        bench.notebook.note(
            "misleading-gradient", "suspect", found + obstacles_text(bench), agreement=agreement
        )
    return usable and describes


def _probe(bench: Bench, name: str, cases: Cases) -> list[float]:
    """Measured over predicted change along the gradient, at each scale."""
    space, path = bench.space, bench.arsenal.paths[name]
    aim = aim_at(cases)
    # Any shorter, and a probe measures the model's rounding.
    floor = (
        max(1e-3, 300 * bench.served.rounding)
        * space.diameter(bench.sample.x)
        / space.size ** (0.5 * (space.norm.name == "l1"))
    )
    eps = space.budget(cases.x, max(space.eps, floor))
    value, direction = path(cases.x, aim, eps)
    direction = space.slope(direction).nan_to_num(0, 0, 0)
    bench.notebook.pages["gradient-diagnostics"].measurements.setdefault(
        "median_gradient_norm", direction.norm(dim=1).median()
    )
    results = []
    for scale in SCALES:
        delta = space.norm.extreme(direction, eps * scale, *space.room(cases.x))
        measured = value - aim.value(path.scores(space.move(cases.x, delta)))
        results.append(
            float(
                (measured / (direction * delta).sum(1))
                .nan_to_num(torch.nan, torch.nan, torch.nan)
                .nanmedian()
            )
        )
        bench.notebook.probes.append(
            Probe(path=name, scale=scale * float(eps[0]) / space.eps, agreement=plain(results[-1]))
        )
    return results


def _race(bench: Bench, page: Page, cases: Cases, entrants: list[str]) -> dict[str, float]:
    """Lower is better: the share of the margin that is left, with a bonus for each row broken."""
    if len(entrants) == 1:
        return {entrants[0]: 0.0}
    scores, table = {}, []
    for name in entrants:
        haul = bench.arsenal.run(job := Job("even", name, RACE_STEPS), cases)
        bench.ledger.enter(cases.rows, haul, job.source)
        left = torch.where(haul.found, -0.5, haul.closest.clamp_min(0)) + 0.1 * haul.flat
        scores[name] = float(left.mean())
        table.append({"backward_pass": name, "rows": len(cases), "broken": haul.found.sum()})
    page.measurements["repairs"] = table
    return scores


def _sweep(bench: Bench, page: Page, cases: Cases) -> None:
    """One step against many, the step size, and the loss. Measurements only: they prove nothing alone."""
    trials = {"1 step": Job("even", bench.path, 1)}
    trials |= {
        f"5 steps at {pace:g} of the usual size": Job("even", bench.path, 5, pace=pace) for pace in (0.1, 1)
    }
    if "cross-entropy" in bench.arsenal.paths:
        trials["5 steps of cross-entropy"] = Job("even", "cross-entropy", 5)
    table = []
    for name, job in trials.items():
        haul = bench.arsenal.run(job, cases)
        bench.ledger.enter(cases.rows, haul, job.source)
        table.append(
            {
                "trial": name,
                "rows": len(cases),
                "broken": haul.found.sum(),
                "median_margin_left": haul.closest.median(),
            }
        )
    page.measurements["sweep"] = table
