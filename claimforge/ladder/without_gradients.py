"""Rung 6: the same rows at the same bound, by methods that cannot be misled by a gradient."""

from dataclasses import replace

import torch

from claimforge.evidence.schema import Duel
from claimforge.ladder.bench import SHARE, Bench
from claimforge.ladder.notebook import Page
from claimforge.ladder.trials import equal_access_job
from claimforge.search.arsenal import SOURCES, Job
from claimforge.subjects.served import OutOfQueries
from claimforge.threat.space import any_of

ROWS = 20
MOST_WIDENINGS = {"quick": 1, "standard": 3, "thorough": 4}


def climb(bench: Bench, page: Page) -> None:
    rows = bench.pick(bench.correct, bench.amount(ROWS), "duel")
    before = bench.ledger.by([source for source in bench.ledger.broken_by if source != "audited"])[rows]
    jobs, hits = _jobs(bench), {}
    for job in jobs:
        share = min(SHARE, 1 / (len(jobs) - jobs.index(job) + 1))
        if bench.arsenal.affordable(job, len(rows), share) is None:
            page.say(f"max_queries left nothing for {SOURCES[job.source][0]}.")
            continue
        hits[job] = found = bench.search(job, rows, share)
        counts = (found & before, found & ~before, ~found & before)
        both, only_this, only_gradient = (int(mask.sum()) for mask in counts)
        duel = Duel(
            source=job.source, rows=len(rows), both=both, only_this=only_this, only_gradient=only_gradient
        )
        bench.notebook.duels.append(duel)
        if job.method != "noise" and (found & ~hits.get(jobs[0], torch.tensor(False))).any():
            bench.notebook.fired[job.source] = True
    if not hits:
        raise OutOfQueries("max_queries left nothing for any search without gradients")
    beyond = any_of(hits)
    page.say(
        f"On {len(rows)} rows, noise, search by scores or labels, and transfer together broke "
        f"{int(beyond.sum())}; {int((beyond & ~before).sum())} of those had survived the main search, which "
        f"broke {int(before.sum())}."
    )
    _compare_with_plain_gradients(bench, rows, beyond)
    standing = len(bench.standing)
    for job, found in hits.items():
        _pursue(bench, job, won=bool((found & ~before).any()))
    page.say(
        f"On the closest survivors they broke {standing - len(bench.standing):,} more.",
        further_rows_broken=standing - len(bench.standing),
    )
    _match_access(bench)


def _jobs(bench: Bench) -> list[Job]:
    transfer = Job("even", "surrogate" if bench.surrogate else "fitted", 8, round=1)
    square = [] if bench.arsenal.bare else [Job("square", amount=bench.amount(60))]
    jobs = [Job("noise", amount=4), *square, Job("boundary", amount=bench.amount(50)), transfer]
    if bench.arsenal.fieldwise:
        methods = dict.fromkeys((bench.arsenal.blind_method(), "trimming"))
        jobs += [Job(method, amount=bench.amount(300), round=1) for method in methods if method != "square"]
    return jobs


def _pursue(bench: Bench, job: Job, won: bool) -> None:
    """The closest survivors get more of a method, and more again for as long as that breaks rows."""
    in_doubt = not bench.path or bool(bench.alternatives) or bool(bench.ledger.flat[bench.standing].any())
    if not (won or in_doubt or job.method == "square"):
        return
    if job.method == bench.arsenal.blind_method() and (bench.arsenal.stepwise or not bench.path):
        return  # it was the main search, and has had its turn on these rows
    if bench.arsenal.stepwise and not (won or job.method == "trimming"):
        return  # it moves every feature a little, which tables and trees seldom notice
    count = bench.amount(24 if won or in_doubt else 4)
    for level in range(1, MOST_WIDENINGS[bench.effort] + 1):
        more = replace(job, amount=job.amount * 4**level, round=job.round + level)
        if job.method == "even":
            more = replace(more, amount=20, classes=2, restarts=level)
        _, broken = bench.widen(more, bench.closest(bench.standing), count)
        if not broken:
            return
        bench.notebook.fired[job.source] = job.method != "noise"


def _compare_with_plain_gradients(bench: Bench, rows: torch.Tensor, beyond: torch.Tensor) -> None:
    # Whole numbers and constraints hold a gradient search back, however sound the gradient is.
    if "exact" not in bench.arsenal.paths or bench.sample.features:
        return
    plain = bench.ledger.by(["pgd"])[rows]
    if bench.path != "exact":
        plain = bench.search(Job("even", "exact", 10), rows)
    wins, losses = int((beyond & ~plain).sum()), int((plain & ~beyond).sum())
    if wins - losses >= 3:
        message = (
            f"On {len(rows)} rows they broke {wins} that the model's own gradient could not, and missed "
            f"{losses} that it could."
        )
        bench.notebook.note("gradient-free-wins", "suspect", message, wins=wins, losses=losses)


def _match_access(bench: Bench) -> None:
    """An attacker who sees less is compared with a search that sees as little, on the rows where it matters."""
    evaluation = bench.evaluation
    if evaluation and bench.space.threat.access != "gradients":
        missed = bench.ledger.broken & ~(
            evaluation.judged.valid if evaluation.judged else torch.tensor(False)
        )
        job = equal_access_job(bench, bench.amount(30))
        if bench.search(job, bench.everyone[missed]).any():
            bench.notebook.fired[job.source] = True
