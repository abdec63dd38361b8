"""Rung 4: tests with a known answer. Planted points lie just inside the boundary; the control is undefended."""

import torch
from torch import Tensor, nn

from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.ladder.bench import Bench
from claimforge.ladder.notebook import Page
from claimforge.ladder.trials import audited_hits, equal_access_job
from claimforge.search.arsenal import Arsenal, Job
from claimforge.subjects.attack import Variation
from claimforge.subjects.pipelines import adapt
from claimforge.subjects.served import Served
from claimforge.threat.space import any_of

ROWS = 16
DEPTHS = (0.5, 0.9)
FEWEST_SCORED = 6
ALMOST_NONE = 0.15


def climb(bench: Bench, page: Page) -> None:
    _planted(bench, page)
    _undefended(bench, page)


def plant(bench: Bench) -> Cases | None:
    """Correctly classified points, each half or nine tenths of eps from a known counterexample."""
    space, judge = bench.space, bench.judge
    rows = bench.pick(bench.everyone[bench.ledger.distance.isfinite()], bench.amount(ROWS), "plant")
    if not len(rows):
        return None
    cases = bench.cases(rows)
    delta = space.offset(cases.x, bench.ledger.stack(rows).to(space.device))
    length = space.norm.measure(delta)[:, None]
    near, far = torch.zeros_like(length), torch.ones_like(length)
    for _ in range(min(24, 4 + int((length.max() / space.eps).log2().clamp_min(0)))):
        middle = (near + far) / 2
        crossed = judge.rule(cases, space.visit(cases.x, delta * middle, length * middle)).reached[:, None]
        near, far = torch.where(crossed, near, middle), torch.where(crossed, middle, far)
    twice = torch.arange(len(rows), device=space.device).repeat(len(DEPTHS))
    back = torch.tensor(DEPTHS).to(length).repeat_interleave(len(rows))[:, None] * space.eps
    # Where the clean row is itself that close, the line is followed on past it.
    wanted = space.move(cases.x[twice], delta[twice] * (far[twice] - back / length[twice]))
    planted = cases[twice].at(space.settle(cases.x[twice], wanted, (length[twice] + back).double()))
    usable = judge.rule(planted.untargeted(), planted.x).classes == planted.labels
    usable &= ~any_of(space.outside(planted.x))
    return planted[usable] if usable.any() else None


def _planted(bench: Bench, page: Page) -> None:
    planted = plant(bench)
    if planted is not None:
        planted = planted[~bench.arsenal.run(Job("noise", amount=2), planted).found]
    if not planted:
        page.say("No point could be planted that noise alone would not solve.")
        return
    job = equal_access_job(bench, 10)
    ours = bench.arsenal.run(job, planted).found
    page.say(
        f"Of {len(planted)} planted points that noise misses, our search solved {int(ours.sum())}.",
        planted_points=len(planted),
        planted_solved_by_search=ours.sum(),
    )
    if ours.any():
        bench.notebook.fired[job.source] = True
    scored, evaluation = planted[ours], bench.evaluation
    if not evaluation or (hits := audited_hits(bench, scored, Variation())) is None:
        return
    solved = int(hits.sum())
    page.say(f"The audited attack solved {solved} of those.", planted_solved_by_audited=solved)
    if solved >= 0.5 * len(scored):
        bench.notebook.fired["audited"] = True
    elif (
        len(scored) >= FEWEST_SCORED and solved <= ALMOST_NONE * len(scored) and evaluation.kind == "bounded"
    ):
        bench.notebook.fired["audited"], bench.notebook.unsolved = False, scored[~hits]
        bench.notebook.note(
            "attack-never-fires",
            "suspect",
            f"The attack solved {solved} of {len(scored)} planted points that our search solved, at equal "
            "access.",
            planted=len(scored),
            solved=solved,
        )
        _try_other_labels(bench, scored)


def _try_other_labels(bench: Bench, cases: Cases) -> None:
    for shift in (-1, 1) if bench.targets is None else ():
        hits = audited_hits(bench, cases, Variation(label_shift=shift))
        if hits is not None and hits.float().mean() >= 0.7:
            bench.notebook.note(
                "attack-labels",
                "fault",
                f"Given labels shifted by {shift:+d}, the attack solves {int(hits.sum())} of {len(cases)} "
                "planted points that it otherwise misses.",
            )


class _Slopes(nn.Module):
    """Around each row, a linear model whose boundary lies half way to the edge of what the threat allows."""

    def __init__(self, bench: Bench, cases: Cases) -> None:
        super().__init__()
        space, classes = bench.space, bench.served.classes
        generator = torch.Generator(space.device).manual_seed(bench.seed)
        slope = torch.empty_like(cases.x).normal_(generator=generator)
        best = space.norm.extreme(space.slope(slope), space.budget(cases.x), *space.room(cases.x))
        gain = ((space.move(cases.x, best) - cases.x) * slope).sum(1, keepdim=True).clamp_min(1e-30)
        rival = (cases.labels + 1) % classes if cases.targets is None else cases.targets
        self.normaliser = bench.served.normaliser
        self.register_buffer("centres", cases.x)
        self.register_buffer("slopes", 4 * slope / gain)
        self.register_buffer("rival", nn.functional.one_hot(rival, classes).to(cases.x))
        self.register_buffer("base", 4 * nn.functional.one_hot(cases.labels, classes).to(cases.x))

    def forward(self, batch: Tensor) -> Tensor:
        centres, slopes, rival, base = (buffer.to(batch) for buffer in self.buffers(recurse=False))
        x = (self.normaliser.undo(batch) if self.normaliser else batch).flatten(1)
        near = torch.cdist(x.detach(), centres).argmin(1)
        return base[near] + rival[near] * (2 + ((x - centres[near]) * slopes[near]).sum(1, keepdim=True))


def _undefended(bench: Bench, page: Page) -> None:
    cases = bench.cases(bench.pick(bench.correct, bench.amount(ROWS), "control"))
    served = bench.control
    if served is None:
        pipeline = adapt(_Slopes(bench, cases), bench.sample.form)
        served = Served(pipeline, bench.sample.only(cases.rows, cases.labels), bench.served.normaliser)
    judge, which = (
        Judge(served, bench.space),
        "your control" if bench.control else "a built-in linear control",
    )
    cases = cases[judge.rule(cases.untargeted(), cases.x).classes == cases.labels]
    if not len(cases):
        page.say(f"None of the rows tried is classified correctly by {which}.")
        return
    arsenal = Arsenal(judge, cases, None, bench.seed, bench.effort, repairs=False)
    job = Job("even", "exact", 5) if "exact" in arsenal.paths else Job("square", amount=300)
    scored = cases[arsenal.run(job, cases).found]
    page.say(
        f"On {which}, our search broke {len(scored)} of {len(cases)} rows.",
        control_broken_by_search=len(scored),
    )
    attack, model = bench.evaluation and bench.evaluation.runnable, served.pipeline.module
    if not (attack and attack.takes_model and model and attack.kind == "bounded"):
        return
    if (hits := audited_hits(bench, scored, Variation(model=model), judge)) is not None:
        found = (
            f"On {which} the audited attack broke {int(hits.sum())} of {len(scored)} rows that our search "
            "broke."
        )
        page.say(found, control_broken_by_audited=hits.sum())
        failed = len(scored) >= FEWEST_SCORED and hits.float().mean() <= ALMOST_NONE
        if failed and bench.space.threat.access == "gradients":
            bench.notebook.note(
                "control-failed",
                "suspect" if "attack-never-fires" in bench.notebook.symptoms else "note",
                found,
            )
