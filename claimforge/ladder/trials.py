"""Running the audited attack in some other way than the user did. Nothing here enters the ledger."""

import torch
from torch import Tensor

from claimforge.claims.wording import percent
from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.ladder.bench import Bench
from claimforge.search.arsenal import Job
from claimforge.subjects.attack import Variation
from claimforge.threat.space import NOT_FINITE, OVER_BUDGET, any_of


def audited_hits(
    bench: Bench, cases: Cases, variation: Variation, judge: Judge | None = None, *, valid: bool = False
) -> Tensor | None:
    """Which cases it brings to their goal within eps; None if it cannot be run that way.

    Unless `valid`, only the budget is enforced: the trial then asks only whether the attack fires.
    """
    assert bench.evaluation is not None
    points = bench.evaluation.probe(cases.rows, cases.x, variation)
    if points is None:
        return None
    violations = bench.space.violations(cases.x, points, bench.served.rounding)
    points = torch.where(violations[NOT_FINITE][:, None], cases.x, points)
    refused = any_of(violations) if valid else violations[OVER_BUDGET]
    return ((judge or bench.judge).rule(cases, points).reached & ~refused).cpu()


def note_too_few_steps(bench: Bench, sign: str, reached: float) -> None:
    """Puts a shortfall in distance down to the steps, on the evidence of `sign`."""
    if short := bench.notebook.symptoms.get("short-of-budget"):
        share = reached / bench.space.eps
        bench.notebook.note(
            "too-few-steps",
            short.weight,
            f"The attack {sign}, having covered {percent(share)} of eps.",
            f"Multiply the step, or the number of steps, by about {2.5 / share:.2g}.",
        )


def equal_access_job(bench: Bench, steps: int) -> Job:
    """About this many steps' worth of our best search that sees no more than the declared attacker does."""
    access = bench.space.threat.access
    if access == "gradients":
        return bench.job(steps)
    return Job(bench.arsenal.blind_method(access), amount=30 * steps)
