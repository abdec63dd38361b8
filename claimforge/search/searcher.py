"""Every search that can be run on one served model, behind one call."""

import copy
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from claimforge.adapters.arithmetic import arithmetic, search_arithmetic
from claimforge.adapters.served import ServedModel
from claimforge.adapters.state import derive_seed, seeded
from claimforge.evidence.schema import Access
from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge, queries_per_ruling
from claimforge.judge.result import SearchResult
from claimforge.search.accelerate import Batched, bfloat16_gradient, exact_gradient, gains_by_bfloat16
from claimforge.search.annealing import annealing_search
from claimforge.search.boundary import boundary_search
from claimforge.search.fields import field_search
from claimforge.search.gradient import uniform_search
from claimforge.search.gradient_sources import (
    CrossEntropy,
    EotGradient,
    FiniteDifferences,
    GradientSource,
    Objective,
    SmoothedGradient,
    SurrogateGradient,
)
from claimforge.search.random_search import noise_search, square_search
from claimforge.search.ranked import SCHEDULES, ranked_search
from claimforge.search.repairs import VOTE, repaired_gradients
from claimforge.search.shrinking import shrinking_search
from claimforge.search.sparse import STAGES, LocalSearch, guided_stages, unguided_stages
from claimforge.search.surrogate import fit_surrogate
from claimforge.search.trimming import trimming_search
from claimforge.threat.goal import ANY_RIVAL, Goal

Method = Literal["ranked", "uniform", "square", "fields", "annealing", "boundary", "trimming", "noise"]

DRAWS_PER_STEP = 8
# The most of a capped allowance that one job may plan to spend: the judge needs some, and so does the next job.
JOB_SHARE = 0.7
RANKED_STEPS = 300  # a row's, at most and on average
MOST_FIELDWISE = 2048  # features
MOST_FEATURES_TO_RANK = 256
QUERIES_PER_STEP = 30  # what a search without gradients gets in place of one gradient step
SOLVER = "solver"
REPAIRS = ("straight-through", "soft-comparisons", "smooth-steps", "bypass", "smoothed")
# Each instrument's name in a claim, and the most that it sees of the model.
SOURCES: dict[str, tuple[str, Access]] = {
    "pgd": ("margin PGD", "gradients"),
    "repaired-pgd": ("margin PGD with a repaired gradient", "gradients"),
    "estimated-pgd": ("margin PGD with finite differences", "scores"),
    "square": ("Square search", "scores"),
    "fields": ("field-by-field search", "scores"),
    "trimming": ("trimming of far counterexamples", "labels"),
    "boundary": ("boundary search", "labels"),
    "transfer": ("transfer from a surrogate", "labels"),
    "noise": ("random noise", "labels"),
    SOLVER: ("an exact solver", "gradients"),
    "curve": ("the budget curve's search", "gradients"),
}
# Under L0 and patch bounds, these sources are other searches.
SPARSE_NAMES = {
    "pgd": "gradient-guided local search",
    "repaired-pgd": "local search with a repaired gradient",
    "square": "random local search",
    "boundary": "shrinking of far counterexamples",
}
FROM_CLEAN_ROWS = {
    "fields": field_search,
    "annealing": annealing_search,
    "trimming": trimming_search,
    "boundary": boundary_search,
}
SOURCE_OF_GRADIENT = {
    "exact": "pgd",
    "cross-entropy": "pgd",
    **dict.fromkeys(REPAIRS, "repaired-pgd"),
    "estimated": "estimated-pgd",
    "surrogate": "transfer",
    "fitted": "transfer",
}


@dataclass(frozen=True)
class Job:
    """What to run. With the seed and the rows, it decides the outcome."""

    method: Method
    gradient: str = ""
    iterations: int = 0
    """Steps for a uniform search; queries for the searches without gradients."""
    classes: int = 0
    restarts: int = 0
    step_size: float = 1.0
    round: int = 0
    """Tells apart repeats of one job."""

    @property
    def key(self) -> tuple[object, ...]:
        """What seeds the job and names it in the journal. Renaming a field leaves it unchanged."""
        return (
            self.method,
            self.gradient,
            self.iterations,
            self.classes,
            self.restarts,
            float(self.step_size),
            self.round,
        )

    @property
    def source(self) -> str:
        if self.gradient:
            return SOURCE_OF_GRADIENT[self.gradient]
        return "fields" if self.method == "annealing" else self.method


class Searcher:
    def __init__(
        self,
        judge: Judge,
        pool: Cases,
        surrogate: ServedModel | None,
        seed: int,
        effort: str,
        repairs: bool = True,
    ) -> None:
        """`pool` holds some clean rows, labelled with the model's own answers."""
        self.judge, self.pool, self.seed, self.effort = judge, pool, seed, effort
        self.arithmetic = search_arithmetic(judge.space.device)
        self.obstacles: set[str] = set()
        """What the model does that hides a gradient."""
        self.gradients: dict[str, GradientSource] = {}
        self.bf16_gradient: GradientSource | None = None
        self.preferred = ""
        """The gradient that works best; empty when there is none."""
        served = judge.served
        self.scorer = self._steady(FiniteDifferences(served, judge.space))
        self.why_no_gradient = served.why_no_gradient(pool.x[:16])
        """None if the model has a gradient of its own."""
        if served.pipeline.traceable:
            few = pool.first(16)
            objective = Objective(Goal(), few.labels.clamp_min(0), torch.full_like(few.labels, ANY_RIVAL))
            self._find_gradients(few.x, objective, repairs)
        self.labels_only = served.reader.form == "labels" or set(served.first_scores.flat) <= {
            0,
            1,
            -torch.inf,
        }
        """Whether its scores say no more than its label does."""
        space, dense = judge.space, not judge.space.norm.sparse
        stepwise = dense and (
            space.threat.features is not None or (not self.gradients and self._is_stepwise())
        )
        self.fieldwise = stepwise or (dense and len(space.shape) == 1 and space.size <= MOST_FIELDWISE // 8)
        """Whether the searches that move whole fields suit this model."""
        self.stepwise = stepwise
        """Whether they suit it best: it takes a table, or its scores move in steps."""
        if dense and not (self.labels_only or served.traits.randomized or stepwise):
            self.gradients["estimated"] = self.scorer
        if surrogate is not None:
            self.gradients["surrogate"] = Batched(
                SurrogateGradient(surrogate.trace, served, judge.space), served
            )

    def is_costly(self, gradient: str) -> bool:
        """Finite differences cost a query for each feature, so on wide inputs only the main search uses them."""
        return gradient == "estimated" and self.judge.space.size > MOST_FEATURES_TO_RANK

    def job(self, steps: int, access: Access = "gradients", **options: int) -> Job:
        """About this many steps' worth, for every row, of the best search that sees no more than `access`."""
        if access == "gradients" and self.preferred and not self.is_costly(self.preferred):
            return Job("uniform", self.preferred, steps, **options)
        queries = (
            QUERIES_PER_STEP * steps * (1 + options.get("classes", 0)) * (1 + options.get("restarts", 0))
        )
        return Job(self.gradient_free_method(access), iterations=queries, round=options.get("round", 0))

    def gradient_free_method(self, access: Access = "scores") -> Method:
        """The best search without gradients that sees no more than `access`."""
        if access == "labels" or self.labels_only:
            return "trimming" if self.stepwise else "boundary"
        return "fields" if self.fieldwise and not self.judge.served.traits.randomized else "square"

    def relaxed(self) -> "Searcher | None":
        """The same searches without frozen features or constraints; None if there are none."""
        if (space := self.judge.space.relaxed()) is None:
            return None
        wider = copy.copy(self)
        wider.judge = Judge(self.judge.served, space)
        return wider

    def price(self, job: Job) -> int:
        """About the most queries that the job spends on one row."""
        randomized = self.judge.served.traits.randomized
        ruling = queries_per_ruling(randomized)
        if job.method == "noise":
            return job.iterations * ruling
        if not job.gradient:
            return (job.iterations + 1) * (
                DRAWS_PER_STEP if randomized and job.method == "square" else 1
            ) + ruling
        runs = (1 + job.classes) * (1 + job.restarts)
        steps = RANKED_STEPS if job.method == "ranked" else runs * (job.iterations + 1)
        if job.gradient == "fitted":
            return steps + 4 + 8 * job.restarts + runs * ruling
        return steps * sum(self.gradients[job.gradient].cost) + runs * ruling

    def affordable(self, job: Job, rows: int, share: float = JOB_SHARE) -> Job | None:
        """The job, cut down to what a cap on queries leaves for it; None if that is nothing."""
        each = (share * self.judge.served.allowance - len(self.pool) * (job.gradient == "fitted")) / rows
        while self.price(job) > each:
            if job.method == "ranked":
                job = Job("uniform", job.gradient, 20, classes=3, restarts=1, round=job.round)
            elif job.restarts or job.classes:
                job = replace(job, restarts=0) if job.restarts else replace(job, classes=job.classes - 1)
            elif job.iterations > (1 if job.gradient or job.method == "noise" else 3):
                job = replace(job, iterations=job.iterations * 9 // 10)
            else:
                return None
        return job

    def _is_stepwise(self) -> bool:
        """As with trees: most rows keep their exact scores under a very small change."""
        served, space, x = self.judge.served, self.judge.space, self.pool.x[:8]
        if space.size > MOST_FIELDWISE or self.labels_only or space.grid:
            return self.labels_only and served.reader.form != "labels" and len(space.shape) == 1
        # Both points are off the row, since XGBoost puts its thresholds on the data's own values.
        nudged = [x + share * (x.roll(1, 0) - x) for share in (1e-4, 2e-4)]
        before, after = served.scores(torch.cat(nudged)).chunk(2)
        return bool((before == after).all(1).float().mean() >= 0.5)

    def _steady(self, gradient: GradientSource, draws: int = DRAWS_PER_STEP) -> GradientSource:
        return EotGradient(gradient, draws) if self.judge.served.traits.randomized else gradient

    def _find_gradients(self, points: Tensor, objective: Objective, repairs: bool) -> None:
        served, found = self.judge.served, dict[str, GradientSource]()
        exact = None if self.why_no_gradient else exact_gradient(served, points, objective)
        if exact:
            found["exact"] = exact
            if (
                gains_by_bfloat16(served, points.device)
                and served.pipeline.dtype == torch.float32
                and not served.pipeline.network
                and not served.traits.randomized
            ):
                self.bf16_gradient = bfloat16_gradient(exact, served, points, objective)
        if repairs:
            repaired, self.obstacles = repaired_gradients(served, points, objective)
            found |= repaired
        draws = 1 if VOTE in self.obstacles else DRAWS_PER_STEP  # a vote is itself a mean over draws
        self.gradients = {name: self._steady(gradient, draws) for name, gradient in found.items()}
        if exact:
            self.gradients["cross-entropy"] = Batched(CrossEntropy(served), served)
        base = found.get("straight-through") or found.get("exact") or found.get("smooth-steps")
        if base and not self.judge.space.norm.sparse:
            self.gradients["smoothed"] = (
                self._steady(base, draws)
                if served.traits.randomized
                else SmoothedGradient(base, self.judge.space)
            )

    def run(
        self, job: Job, cases: Cases, eps: Tensor | None = None, start: Tensor | None = None
    ) -> SearchResult:
        """A pure function of its arguments and the seed, so that it may run anywhere and in any order."""
        if (cut := self.affordable(job, len(cases))) is None:
            return SearchResult.empty(cases)
        job = cut
        judge, key = self.judge, (self.seed, job.key, int(cases.rows[0]), len(cases))
        generator = torch.Generator(cases.x.device).manual_seed(derive_seed(*key))
        eps = judge.space.budget(cases.x, eps)
        with seeded(*key, "model"), arithmetic(self.arithmetic):
            if job.method == "noise":
                return noise_search(judge, cases, eps, generator, job.iterations)
            if judge.space.norm.sparse:
                return self._run_sparse(job, cases, eps, generator, start)
            if job.method == "square":
                return square_search(judge, self.scorer, cases, eps, generator, job.iterations)
            if job.method in FROM_CLEAN_ROWS:
                return FROM_CLEAN_ROWS[job.method](judge, self.pool, cases, eps, generator, job.iterations)
            gradient = self._gradient(job, cases, eps, generator)
            if job.method == "ranked":
                bf16_gradient = (
                    self.bf16_gradient if self.bf16_gradient and job.gradient == "exact" else gradient
                )
                return ranked_search(judge, gradient, bf16_gradient, cases, generator, SCHEDULES[self.effort])
            return uniform_search(
                judge,
                gradient,
                cases,
                eps,
                generator,
                steps=job.iterations,
                classes=job.classes,
                restarts=job.restarts,
                step_size=job.step_size,
                start=start,
            )

    def _gradient(self, job: Job, cases: Cases, eps: Tensor, generator: torch.Generator) -> GradientSource:
        if job.gradient != "fitted":
            return self.gradients[job.gradient]
        fitted = fit_surrogate(self.judge, self.pool, cases, eps, generator, 2 + 8 * job.restarts)
        return SurrogateGradient(fitted, self.judge.served, self.judge.space)

    def _run_sparse(
        self, job: Job, cases: Cases, eps: Tensor, generator: torch.Generator, start: Tensor | None
    ) -> SearchResult:
        if job.method in FROM_CLEAN_ROWS:
            return shrinking_search(self.judge, self.pool, cases, eps, generator, job.iterations)
        source, stages = self.scorer, unguided_stages(job.iterations, self.judge.space.size)
        if job.gradient:
            source = self._gradient(job, cases, eps, generator)
            stages = (
                STAGES[self.effort]
                if job.method == "ranked"
                else guided_stages(job.iterations, job.classes, job.restarts)
            )
        return LocalSearch(self.judge, source, cases, eps, generator, bool(job.gradient)).run(stages, start)
