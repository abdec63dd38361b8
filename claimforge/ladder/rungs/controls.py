"""Tests with a known answer. Planted points lie just inside the boundary; the control is undefended."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from claimforge.adapters.adapt import adapt
from claimforge.adapters.attack import Variation
from claimforge.adapters.served import ServedModel
from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.ledger import AUDITED
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.measures import Count
from claimforge.search.searcher import Job, Searcher
from claimforge.threat.space import any_of

ROWS = 16
DEPTHS = (0.5, 0.9)
FIRES = 0.5
FEWEST_SCORED = 6
ALMOST_NONE = 0.15


class Controls(NamedTuple):
    """The audited attack's hits, among the points that our search solved."""

    planted: Count | None = None
    unsolved: Cases | None = None
    """The planted points that it missed, if it solved almost none."""
    with_shifted_labels: Mapping[int, Count] = {}
    control: str = ""
    on_control: Count | None = None

    @property
    def fails_on_control(self) -> bool:
        return self.on_control is not None and _almost_none(self.on_control)


@rung(
    "controls",
    "Controls",
    queries=lambda work: min(work.rows, ROWS) * 24 * work.ruling,
    share=0.02,
    tests_attack=True,
)
def run(audit: AuditContext) -> RungResult:
    planted, control = _planted(audit), _undefended(audit)
    measured = planted.measured._replace(
        control=control.measured.control, on_control=control.measured.on_control
    )
    shown = {**planted.shown, **control.shown}
    return RungResult("passed", f"{planted.summary} {control.summary}", measured, shown, planted.fired)


def _almost_none(hits: Count) -> bool:
    return hits.rows >= FEWEST_SCORED and hits.share <= ALMOST_NONE


def _plant(audit: AuditContext) -> Cases | None:
    """Correctly classified points, each half or nine tenths of eps from a known counterexample."""
    space, judge = audit.space, audit.judge
    rows = audit.pick(audit.ledger.with_point, audit.scaled(ROWS), "plant")
    if not len(rows):
        return None
    cases = audit.ledger.cases(rows)
    delta = space.offset(cases.x, audit.ledger.stack(rows).to(space.device))
    twice = torch.arange(len(rows), device=space.device).repeat(len(DEPTHS))
    back = torch.tensor(DEPTHS).to(delta).repeat_interleave(len(rows))[:, None] * space.eps
    length, planted = space.norm.measure(delta)[:, None], cases[twice]
    if space.norm.sparse:  # some of the counterexample's changes are undone
        wanted = delta[twice] - space.norm.shrink(delta[twice], back.clamp_min(1))
    else:  # where the clean row is itself that close, the line is followed on past it
        wanted = delta[twice] * (_boundary(audit, cases, delta, length)[twice] - back / length[twice])
    planted = planted.at(
        space.project(planted.x, space.move(planted.x, wanted), (length[twice] + back).double())
    )
    usable = judge.rule(planted.untargeted(), planted.x).classes == planted.labels
    usable &= ~any_of(space.outside(planted.x))
    return planted[usable] if usable.any() else None


def _boundary(audit: AuditContext, cases: Cases, delta: Tensor, length: Tensor) -> Tensor:
    """The share of each perturbation that just crosses the decision boundary."""
    space, near, far = audit.space, torch.zeros_like(length), torch.ones_like(length)
    for _ in range(min(24, 4 + int((length.max() / space.eps).log2().clamp_min(0)))):
        middle = (near + far) / 2
        crossed = audit.judge.seems_reached(
            cases, space.query_point(cases.x, delta * middle, length * middle)
        )[:, None]
        near, far = torch.where(crossed, near, middle), torch.where(crossed, middle, far)
    return far


def _planted(audit: AuditContext) -> RungResult:
    searcher, planted = audit.searcher, _plant(audit)
    if planted is not None:
        planted = planted[~searcher.run(Job("noise", iterations=2), planted).found]
    if not planted:
        return RungResult("passed", "No point could be planted that noise alone would not solve.", Controls())
    job = searcher.job(10, audit.space.threat.access)
    scored = planted[searcher.run(job, planted).found]
    summary = f"Of {len(planted)} planted points that noise misses, our search solved {len(scored)}."
    shown = {"planted_points": len(planted), "planted_solved_by_search": len(scored)}
    measured, fired = Controls(), {job.source: True} if scored else {}
    if audit.evaluation and (hits := audit.audited_hits(scored, Variation())) is not None:
        solved = Count.of(hits)
        measured, shown["planted_solved_by_audited"] = Controls(solved), solved.hits
        summary += f" The audited attack solved {solved.hits} of those."
        if solved.share >= FIRES:
            fired[AUDITED] = True
        elif _almost_none(solved) and audit.evaluation.kind == "bounded":
            shifts = (-1, 1) if scored.targets is None else ()
            trials = {shift: audit.audited_hits(scored, Variation(label_shift=shift)) for shift in shifts}
            shifted = {shift: Count.of(found) for shift, found in trials.items() if found is not None}
            measured, fired[AUDITED] = Controls(solved, scored[~hits], shifted), False
    return RungResult("passed", summary, measured, shown, fired)


class _LinearControl(nn.Module):
    """Around each row, a linear model whose boundary lies half way to the edge of what the threat allows."""

    def __init__(self, audit: AuditContext, cases: Cases) -> None:
        super().__init__()
        space, classes = audit.space, audit.served.classes
        generator = torch.Generator(space.device).manual_seed(audit.seed)
        slope = torch.empty_like(cases.x).normal_(generator=generator)
        best = space.norm.linear_maximiser(
            space.slope(slope), space.budget(cases.x), *space.box_slack(cases.x, cases.mask)
        )
        gain = ((space.move(cases.x, best) - cases.x) * slope).sum(1, keepdim=True).clamp_min(1e-30)
        rival = (cases.labels + 1) % classes if cases.targets is None else cases.targets
        self.normaliser = audit.served.normaliser
        self.register_buffer("centres", cases.x)
        self.register_buffer("slopes", 4 * slope / gain)
        self.register_buffer("rival", nn.functional.one_hot(rival, classes).to(cases.x))
        self.register_buffer("base", 4 * nn.functional.one_hot(cases.labels, classes).to(cases.x))

    def forward(self, batch: Tensor) -> Tensor:
        centres, slopes, rival, base = (buffer.to(batch) for buffer in self.buffers(recurse=False))
        x = (self.normaliser.undo(batch) if self.normaliser else batch).flatten(1)
        near = torch.cdist(x.detach(), centres).argmin(1)
        return base[near] + rival[near] * (2 + ((x - centres[near]) * slopes[near]).sum(1, keepdim=True))


def _undefended(audit: AuditContext) -> RungResult:
    cases, served = audit.draw(audit.ledger.correct, audit.scaled(ROWS), "control"), audit.control
    measured = Controls(control="your control" if served else "a built-in linear control")
    if served is None:
        pipeline = adapt(_LinearControl(audit, cases), audit.sample.form)
        served = ServedModel(pipeline, audit.sample.only(cases.rows, cases.labels), audit.served.normaliser)
    judge = Judge(served, audit.space)
    cases = cases[judge.rule(cases.untargeted(), cases.x).classes == cases.labels]
    if not cases:
        return RungResult(
            "passed", f"None of the rows tried is classified correctly by {measured.control}.", measured
        )
    searcher = Searcher(judge, cases.untargeted(), None, audit.seed, audit.effort, repairs=False)
    job = Job("uniform", "exact", 5) if "exact" in searcher.gradients else Job("square", iterations=300)
    scored = cases[searcher.run(job, cases).found]
    summary = f"On {measured.control}, our search broke {len(scored)} of {len(cases)} rows."
    shown = {"control_broken_by_search": len(scored)}
    attack, model = audit.evaluation and audit.evaluation.runnable, served.pipeline.module
    can_attack = attack and attack.takes_model and model and attack.kind == "bounded"
    if can_attack and (hits := audit.audited_hits(scored, Variation(model=model), judge)) is not None:
        measured, shown["control_broken_by_audited"] = (
            measured._replace(on_control=Count.of(hits)),
            int(hits.sum()),
        )
        summary += f" The audited attack broke {int(hits.sum())} of those."
    return RungResult("passed", summary, measured, shown)
