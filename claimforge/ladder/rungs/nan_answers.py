"""Does the model still answer at the edge of the bound? A NaN there is no counterexample, and no correct answer."""

from typing import NamedTuple

import torch

from claimforge.judge.result import SearchResult
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.measures import Count
from claimforge.search.searcher import Job

ROWS = 64


class NanAnswers(NamedTuple):
    rows: Count
    """Of the correct rows, those with an allowed point within eps for which the model returned NaN."""


@rung("nan-answers", "Looking for NaN answers", check="contract")
def run(audit: AuditContext) -> RungResult:
    """Tries all values down, all up and two random corners. The judge notes any other NaN that it meets."""
    ledger, space, cases = (
        audit.ledger,
        audit.space,
        audit.draw(audit.ledger.correct, audit.scaled(ROWS), "nan"),
    )
    job, eps = Job("noise", iterations=2, round=1), space.budget(cases.x)
    if audit.searcher.affordable(job, 2 * len(cases)) == job:
        result, everyone = SearchResult.empty(cases), torch.arange(len(cases), device=space.device)
        for sign in (-1.0, 1.0):
            delta = space.norm.linear_maximiser(
                torch.full_like(cases.x, sign), eps, *space.box_slack(cases.x, cases.mask)
            )
            audit.judge.submit(result, cases, everyone, space.move(cases.x, delta), eps)
        result.add(everyone, audit.searcher.run(job, cases))
        ledger.enter(cases.rows, result, job.source)
    return RungResult("passed", "", NanAnswers(Count.of(ledger.unanswered[ledger.correct])))
