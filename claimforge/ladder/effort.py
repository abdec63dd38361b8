"""Rung 5: the search itself, and whether more effort would change either instrument's count."""

import time

import numpy as np
import torch
from torch import Tensor

from claimforge.claims.wording import counted
from claimforge.evidence.schema import EffortCurve
from claimforge.ladder.bench import MOST_FEATURES_TO_RANK, SHARE, Bench
from claimforge.ladder.notebook import Page
from claimforge.ladder.trials import audited_hits
from claimforge.search.arsenal import JOB_SHARE, Job
from claimforge.subjects.attack import Variation

ESCALATIONS = {"quick": 1, "standard": 2, "thorough": 3}
# Without gradients: the queries for every row, then for ever fewer of the closest, as shares of those
# standing.
WAVES = ((600, 1.0), (3000, 0.5), (10_000, 0.15))
FEWEST_IN_A_WAVE = 6
FEWEST_ON_STEPS = 24  # where scores move in steps, the margin ranks rows poorly
PAYING = 0.25  # a wave goes on down the ranking while it breaks this share


def search(bench: Bench, page: Page) -> None:
    """Every clean-correct row, whatever the audited attack did with it."""
    started, rows = time.perf_counter(), bench.correct
    if bench.costly:
        job = Job("even", "estimated", 1)
        found = bench.search(job, rows, JOB_SHARE)
        bench.widen(Job("even", "estimated", 4, classes=1), bench.closest(bench.standing), bench.amount(16))
    elif bench.path:
        found = bench.search(job := Job("ranked", bench.path), rows, JOB_SHARE)
    else:
        job, found = bench.job(1), _in_waves(bench, rows)
    if found.any():
        bench.notebook.fired[job.source] = True
    if bench.path and bench.arsenal.stepwise:  # no gradient step flips a flag or pays for a constraint
        _in_waves(bench, bench.standing, 0.5)
        found |= bench.ledger.by([bench.arsenal.blind_method()])[rows]
    page.say(
        f"Our search broke {int(found.sum()):,} of {counted(len(rows), 'correct row')}.",
        search_seconds=time.perf_counter() - started,
    )


def _in_waves(bench: Bench, rows: Tensor, scale: float = 1.0) -> Tensor:
    """The best search without gradients. Returns which of the rows it broke."""
    method = bench.arsenal.blind_method()
    fewest = bench.amount(FEWEST_ON_STEPS if bench.arsenal.stepwise and not bench.path else FEWEST_IN_A_WAVE)
    for wave, (queries, share) in enumerate(WAVES):
        job = Job(method, amount=bench.amount(round(queries * scale)), round=10 + wave)
        if not wave:
            bench.search(job, rows, JOB_SHARE)
            continue
        standing = bench.closest(bench.standing)
        count = max(round(share * len(standing)), fewest)
        # Under a tight cap, a few rows with enough queries do better than many with too few.
        count = int(min(count, max(2, bench.served.allowance // job.amount)))
        bench.widen(job, standing, count, PAYING)
    if (found := bench.ledger.by([method])[rows]).any():
        bench.notebook.fired[method] = True
    return found


def climb(bench: Bench, page: Page) -> None:
    _try_other_paths(bench, page)
    _escalate(bench, page)
    _draw_our_curve(bench)
    if bench.evaluation and bench.evaluation.runnable:
        _raise_audited_effort(bench, page)


def _try_other_paths(bench: Bench, page: Page) -> None:
    """Where the gradient is in doubt so is the ranking, and every other path gets its turn."""
    for path in bench.alternatives:
        costly = path == "estimated" and bench.space.size > MOST_FEATURES_TO_RANK
        job = Job("even", path, 3) if costly else Job("even", path, 15, classes=2, restarts=1)
        tried, broken = bench.widen(job, bench.closest(bench.standing), bench.amount(6 if costly else 24))
        page.measurements.setdefault("other_paths", []).append(
            {"path": path, "rows": tried, "broken": broken}
        )
        if broken:
            bench.notebook.fired[job.source] = True


def _escalate(bench: Bench, page: Page) -> None:
    """Ranking flattens the search's own curve, so a random subset of survivors gets far more, unranked."""
    levels, count = [], bench.amount(4 if bench.costly else 12)
    for level in range(ESCALATIONS[bench.effort] + 1):
        job = (
            Job("even", "estimated", 6 + level, classes=2, round=level)
            if bench.costly
            else bench.job(20 << level, classes=3, restarts=1, round=level)
        )
        subset = bench.pick(bench.standing, count, ("effort", level))
        if len(subset) and bench.arsenal.affordable(job, len(subset), SHARE) != job:
            job, subset = _within_the_cap(bench, job, subset)
            if not len(subset):
                page.say("max_queries left nothing with which to raise the effort further.")
                break
        broken = int(bench.search(job, subset).sum())
        levels.append({"rows": len(subset), "broken": broken, "further_rows": 0, "further_broken": 0})
        bench.notebook.still_climbing = broken > 0
        if not broken or level == ESCALATIONS[bench.effort]:
            break
        bench.notebook.fired[job.source] = True
        rest = bench.standing[~torch.isin(bench.standing, subset)]
        levels[-1] |= {"further_rows": len(rest), "further_broken": int(bench.search(job, rest).sum())}
    if not levels:
        return
    first = levels[0]
    page.say(
        f"With several times the effort, unranked, it broke {first['broken']} of {first['rows']} random "
        "survivors" + ("." if len(levels) == 1 else ", so the others got more too."),
        escalation=levels,
    )


def _within_the_cap(bench: Bench, job: Job, rows: Tensor) -> tuple[Job, Tensor]:
    """As many of the rows as can still have several times what a survivor has had so far."""
    ledger, arsenal = bench.ledger, bench.arsenal
    wanted = min(3 * int((ledger.steps + ledger.queries)[bench.standing].median()), arsenal.price(job))
    for count in range(len(rows), 0, -1):
        if (cut := arsenal.affordable(job, count, SHARE)) and arsenal.price(cut) >= wanted:
            return cut, rows[:count]
    return job, rows[:0]


def _draw_our_curve(bench: Bench) -> None:
    """A row's effort stops growing when it breaks, so the ledger holds the whole curve."""
    ledger, rows = bench.ledger, bench.correct
    by_gradient = bool(ledger.steps.any())
    spent = (ledger.steps if by_gradient else ledger.queries).clamp_min(1)
    at_success = spent[ledger.by([source for source in ledger.broken_by if source != "audited"])].numpy()
    levels = np.unique(np.geomspace(spent[rows].min().item(), spent[rows].max().item(), 16).round())
    bench.notebook.effort_curves.append(
        EffortCurve(
            source="estimated-pgd" if bench.costly else bench.job(1).source,
            unit="gradient steps" if by_gradient else "queries",
            rows=len(rows),
            points=[(float(level), int((at_success <= level).sum())) for level in levels],
        )
    )


def _raise_audited_effort(bench: Bench, page: Page) -> None:
    evaluation = bench.evaluation
    assert evaluation is not None and evaluation.attack is not None
    steps = evaluation.attack.steps
    if not steps or not evaluation.judged:
        page.say("The audited attack's effort cannot be varied: it has no `steps` or `max_iter`.")
        return
    cases = bench.cases(
        bench.pick(bench.correct, bench.amount(40 if evaluation.kind == "bounded" else 10), "climb")
    )
    hits = {steps: evaluation.judged.valid[cases.rows]}
    for factor in (0.25, 4):
        level = max(1, round(steps * factor))
        if (
            level not in hits
            and (found := audited_hits(bench, cases, Variation(effort=factor), valid=True)) is not None
        ):
            hits[level] = found
    points = [(float(level), int(found.sum())) for level, found in sorted(hits.items())]
    curve = EffortCurve(
        source="audited", unit="iterations", rows=len(cases), points=points, reported_at=steps
    )
    bench.notebook.effort_curves.append(curve)
    if max(hits) > steps:
        before, after = int(hits[steps].sum()), int(hits[max(hits)].sum())
        found_text = (
            f"On {len(cases)} rows the audited attack has {counted(before, 'valid hit')} at its {steps} "
            f"iterations, and {after} with four times the iterations and, where it has them, twice the "
            "restarts."
        )
        page.say(found_text)
        if after - before >= 3:
            bench.notebook.note("still-climbing", "suspect", found_text, before=before, after=after)
