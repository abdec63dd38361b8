"""What every rung is given, and the one way in which it runs a search into the ledger."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters.attack import Variation
from claimforge.adapters.sample import Sample
from claimforge.adapters.served import ServedModel
from claimforge.adapters.state import derive_seed
from claimforge.evidence.workspace import Workspace
from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.ledger import Ledger
from claimforge.judge.result import SearchResult
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.progress import Progress
from claimforge.search.accelerate import choose_cohort_size
from claimforge.search.ranked import SCHEDULES
from claimforge.search.searcher import Job, Searcher
from claimforge.search.workers import Workers
from claimforge.threat.space import NOT_FINITE, OVER_BUDGET, Space, any_of

EFFORT_SCALE = {"quick": 0.5, "standard": 1.0, "thorough": 3.0}
# A search goes on to further rows for as long as it breaks this share of those that it tries.
WORTHWHILE = 0.02
# Under `max_queries`, the share of a rung's allowance that one search gets unless it asks for more.
SHARE = 0.4
POOL = 256


@dataclass(frozen=True)
class AuditContext:
    sample: Sample
    ledger: Ledger
    evaluation: Evaluation | None
    surrogate: ServedModel | None
    control: ServedModel | None
    effort: str
    seed: int
    workspace: Workspace
    workers: Workers
    progress: Progress
    proof_seconds: float | None = None

    @property
    def judge(self) -> Judge:
        return self.ledger.judge

    @property
    def served(self) -> ServedModel:
        return self.judge.served

    @property
    def space(self) -> Space:
        return self.judge.space

    @cached_property
    def searcher(self) -> Searcher:
        """Built on first use, which must come after preflight."""
        pool = self.draw(self.ledger.evaluated, POOL // 8 if self.served.large_inputs else POOL, "pool")
        answers = self.ledger.prediction[pool.rows].to(self.space.device)
        pool = Cases(pool.rows, pool.x, answers, pool.goal.untargeted())
        return Searcher(self.judge, pool, self.surrogate, self.seed, self.effort)

    def with_ledger(self, ledger: Ledger, **changes: Any) -> "AuditContext":
        """For the same model and threat, so the searcher is not built again."""
        context = replace(self, ledger=ledger, **changes)
        if "searcher" in vars(self):
            vars(context)["searcher"] = self.searcher
        return context

    @property
    def cohort(self) -> int:
        """How many rows a search ranks together, saves together and sends to a worker together."""
        return choose_cohort_size(self.space, SCHEDULES[self.effort].classes, self.ledger.cohort)

    def scaled(self, standard: int) -> int:
        """A number of rows or queries, scaled to the effort."""
        return max(1, round(standard * EFFORT_SCALE[self.effort]))

    def pick(self, rows: Tensor, count: int, purpose: object) -> Tensor:
        """A random subset, in order, that depends only on the seed and the purpose."""
        generator = torch.Generator().manual_seed(derive_seed(self.seed, purpose))
        return rows[torch.randperm(len(rows), generator=generator)[:count]].sort().values

    def draw(self, rows: Tensor, count: int, purpose: object) -> Cases:
        return self.ledger.cases(self.pick(rows, count, purpose))

    def closest_survivors(self) -> Tensor:
        """Rows that gave no gradient first, then by how near the search came."""
        rows = self.ledger.standing
        return rows[(self.ledger.closest[rows] - 3 * self.ledger.flat[rows]).argsort(stable=True)]

    def trial(self, job: Job, cases: Cases) -> SearchResult:
        """Runs a short job at eps in this process, and enters what it finds."""
        self.ledger.enter(cases.rows, result := self.searcher.run(job, cases), job.source)
        return result

    def search(self, job: Job, rows: Tensor, share: float = SHARE) -> Tensor:
        """Runs a job at eps, cohort by cohort, into the ledger and the journal. Returns which rows it broke.

        Under a cap on queries, the job is cut down to `share` of the rung's allowance.
        """
        if not len(rows) or (cut := self.searcher.affordable(job, len(rows), share)) is None:
            return torch.zeros(len(rows), dtype=torch.bool)
        job, ledger = cut, self.ledger
        cohorts = {_key(job, cohort): cohort for cohort in rows.tensor_split(-(-len(rows) // self.cohort))}
        found: dict[str, Tensor] = {}

        def enter(key: str, arrays: dict[str, np.ndarray]) -> None:
            result = SearchResult.from_arrays(arrays, ledger.x[cohorts[key]])
            ledger.enter(cohorts[key], result, job.source)
            found[key] = result.found
            self.served.account(arrays["cost"])
            self.progress.advance(len(result.found))

        self.progress.expect(len(rows))
        for key in cohorts:
            if (arrays := self.workspace.recall(key)) is not None:
                enter(key, arrays)
        waiting = ((key, ledger.cases(cohort)) for key, cohort in cohorts.items() if key not in found)
        for key, arrays in self.workers.run(self.searcher, job, waiting):
            self.workspace.remember(key, arrays)
            enter(key, arrays)
        return torch.cat([found[key] for key in cohorts])

    def widen(self, job: Job, first: int, worthwhile: float = WORTHWHILE) -> tuple[int, int]:
        """Tries the `first` closest survivors, then twice as many again while that pays. Returns (tried, broken)."""
        rows, tried, broken = self.closest_survivors(), 0, 0
        while tried < len(rows):
            wave = rows[tried : tried + first]
            hits = int(self.search(job, wave).sum())
            tried, broken, first = tried + len(wave), broken + hits, 2 * first
            if hits < worthwhile * len(wave):
                break
        return tried, broken

    def audited_hits(
        self, cases: Cases, variation: Variation, judge: Judge | None = None, *, valid: bool = False
    ) -> Tensor | None:
        """Which cases the audited attack solves within eps; None if it cannot be run that way.

        Unless `valid`, only the budget is enforced, since the question is whether it fires. Nothing enters
        the ledger.
        """
        points = self.evaluation.probe(cases, variation) if self.evaluation else None
        if points is None:
            return None
        points = self.space.without_rounding(cases.x, points, self.served.rounding)
        violations = self.space.violations(cases.x, points, self.served.rounding, cases.mask)
        points = torch.where(violations[NOT_FINITE][:, None], cases.x, points)
        refused = any_of(violations) if valid else violations[OVER_BUDGET]
        return ((judge or self.judge).rule(cases, points).reached & ~refused).cpu()


def _key(job: Job, rows: Tensor) -> str:
    return hashlib.sha256(repr(job.key).encode() + rows.numpy().tobytes()).hexdigest()
