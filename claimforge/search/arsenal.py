"""Every search that can be run on one served model, behind one call."""

import copy
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from claimforge.evidence.schema import Access
from claimforge.judge.cases import Cases
from claimforge.judge.haul import Haul
from claimforge.judge.judge import DRAWS, Judge
from claimforge.search.accelerate import Batched, bfloat16_path, exact_path, has_bfloat16
from claimforge.search.boundary import boundary_search
from claimforge.search.fields import field_search
from claimforge.search.gradient import SCHEDULES, even_search, ranked_search
from claimforge.search.paths import (
    ANY_RIVAL,
    Aim,
    Averaged,
    Borrowed,
    CrossEntropy,
    Estimated,
    Path,
    Smoothed,
)
from claimforge.search.random_search import noise_search, square_search
from claimforge.search.repairs import Repaired
from claimforge.search.surrogate import fit_surrogate
from claimforge.search.trimming import trimming_search
from claimforge.subjects.served import Served
from claimforge.subjects.state import derive_seed, exact_arithmetic, seeded

Method = Literal["ranked", "even", "square", "fields", "boundary", "trimming", "noise"]

DRAWS_PER_STEP = 8
# The most of a capped allowance that one job may plan to spend: the judge needs some, and so does the next job.
JOB_SHARE = 0.7
RANKED_STEPS = 300  # a row's, at most and on average
MOST_FIELDWISE = 2048  # features
REPAIRS = ("straight-through", "soft-comparisons", "bypass", "smoothed")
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
    "curve": ("the budget curve's search", "gradients"),
}
FROM_DONORS = {"fields": field_search, "trimming": trimming_search, "boundary": boundary_search}
SOURCE_OF_PATH = {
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
    path: str = ""
    amount: int = 0
    """Steps for an even search; queries for the searches without gradients."""
    classes: int = 0
    restarts: int = 0
    pace: float = 1.0
    round: int = 0
    """Tells apart repeats of one job."""

    @property
    def key(self) -> tuple[object, ...]:
        """What seeds the job and names it in the journal. Renaming a field leaves it unchanged."""
        return self.method, self.path, self.amount, self.classes, self.restarts, float(self.pace), self.round

    @property
    def source(self) -> str:
        return SOURCE_OF_PATH[self.path] if self.path else self.method


class Arsenal:
    def __init__(
        self,
        judge: Judge,
        pool: Cases,
        surrogate: Served | None,
        seed: int,
        effort: str,
        repairs: bool = True,
    ) -> None:
        """`pool` holds some clean rows, labelled with the model's own answers."""
        self.judge, self.pool, self.seed, self.schedule = judge, pool, seed, SCHEDULES[effort]
        self.obstacles: set[str] = set()
        """What the model does that hides a gradient."""
        self.paths: dict[str, Path] = {}
        self.rough: Path | None = None
        served = judge.served
        self.scorer = self._steady(Estimated(served, judge.space))
        if served.pipeline.traceable:
            self._find_gradients(
                pool.x[:16], Aim(pool.labels[:16], torch.full_like(pool.labels[:16], ANY_RIVAL), 1), repairs
            )
        self.bare = served.reader.form == "labels" or set(served.first_scores.flat) <= {0, 1}
        """Whether its scores say no more than its label does."""
        stepwise = judge.space.threat.features is not None or (not self.paths and self._is_stepwise())
        self.fieldwise = stepwise or (len(judge.space.shape) == 1 and judge.space.size <= MOST_FIELDWISE // 8)
        """Whether the searches that move whole fields suit this model."""
        self.stepwise = stepwise
        """Whether they suit it best: it takes a table, or its scores move in steps."""
        if not (self.bare or served.randomized or stepwise):
            self.paths["estimated"] = self.scorer
        if surrogate is not None:
            self.paths["surrogate"] = Batched(Borrowed(surrogate.trace, served, judge.space), served)

    def blind_method(self, access: Access = "scores") -> Method:
        """The best search without gradients that sees no more than `access`."""
        if access == "labels" or self.bare:
            return "trimming" if self.stepwise else "boundary"
        return "fields" if self.fieldwise and not self.judge.served.randomized else "square"

    def relaxed(self) -> "Arsenal | None":
        """The same searches without frozen features or constraints; None if there are none."""
        if (space := self.judge.space.relaxed()) is None:
            return None
        wider = copy.copy(self)
        wider.judge = Judge(self.judge.served, space)
        return wider

    def price(self, job: Job) -> int:
        """About the most queries that the job spends on one row."""
        randomized = self.judge.served.randomized
        ruling = DRAWS + 7 if randomized else 1
        if job.method == "noise":
            return job.amount * ruling
        if not job.path:
            return (job.amount + 1) * (
                DRAWS_PER_STEP if randomized and job.method == "square" else 1
            ) + ruling
        runs = (1 + job.classes) * (1 + job.restarts)
        steps = RANKED_STEPS if job.method == "ranked" else runs * (job.amount + 1)
        if job.path == "fitted":
            return steps + 4 + 8 * job.restarts + runs * ruling
        return steps * sum(self.paths[job.path].cost) + runs * ruling

    def affordable(self, job: Job, rows: int, share: float = JOB_SHARE) -> Job | None:
        """The job, cut down to what a cap on queries leaves for it; None if that is nothing."""
        each = (share * self.judge.served.allowance - len(self.pool) * (job.path == "fitted")) / rows
        while self.price(job) > each:
            if job.method == "ranked":
                job = Job("even", job.path, 20, classes=3, restarts=1, round=job.round)
            elif job.restarts or job.classes:
                job = replace(job, restarts=0) if job.restarts else replace(job, classes=job.classes - 1)
            elif job.amount > (1 if job.path or job.method == "noise" else 3):
                job = replace(job, amount=job.amount * 9 // 10)
            else:
                return None
        return job

    def _is_stepwise(self) -> bool:
        """As with trees: most rows keep their exact scores under a very small change."""
        served, space, x = self.judge.served, self.judge.space, self.pool.x[:8]
        if space.size > MOST_FIELDWISE or self.bare or space.grid:
            return self.bare and served.reader.form != "labels" and len(space.shape) == 1
        nudged = x + 1e-4 * (x.roll(1, 0) - x)
        before, after = served.scores(torch.cat([x, nudged])).chunk(2)
        return bool((before == after).all(1).float().mean() >= 0.5)

    def _steady(self, path: Path) -> Path:
        return Averaged(path, DRAWS_PER_STEP) if self.judge.served.randomized else path

    def _find_gradients(self, points: Tensor, aim: Aim, repairs: bool) -> None:
        served, found = self.judge.served, dict[str, Path]()
        if exact := exact_path(served, points, aim):
            found["exact"] = exact
            if (
                has_bfloat16(points.device)
                and served.pipeline.dtype == torch.float32
                and not served.randomized
            ):
                self.rough = bfloat16_path(exact, served, points, aim)
        tracers = {
            "straight-through": Repaired(served),
            "soft-comparisons": Repaired(served, comparisons=True),
            "bypass": Repaired(served, bypass=True),
        }
        for name, tracer in tracers.items() if repairs else ():
            with suppress(Exception):  # a repair that the model cannot take is simply not on offer
                tracer.calibrate(points[: served.batch_size])
                self.obstacles |= tracer.obstacles
                if name != "soft-comparisons" or "comparison" in tracer.obstacles:
                    (path := Batched(Path(tracer), served))(points, aim, points)
                    found[name] = path
        self.paths = {name: self._steady(path) for name, path in found.items()}
        if exact:
            self.paths["cross-entropy"] = Batched(CrossEntropy(served), served)
        if base := found.get("straight-through") or found.get("exact"):
            self.paths["smoothed"] = (
                self._steady(base) if served.randomized else Smoothed(base, self.judge.space)
            )

    def run(self, job: Job, cases: Cases, eps: Tensor | None = None, start: Tensor | None = None) -> Haul:
        """A pure function of its arguments and the seed, so that it may run anywhere and in any order."""
        if (cut := self.affordable(job, len(cases))) is None:
            return Haul.empty(cases)
        job = cut
        judge, key = self.judge, (self.seed, job.key, int(cases.rows[0]), len(cases))
        generator = torch.Generator(cases.x.device).manual_seed(derive_seed(*key))
        eps = judge.space.budget(cases.x, eps)
        with seeded(*key, "model"), exact_arithmetic():
            if job.method == "noise":
                return noise_search(judge, cases, eps, generator, job.amount)
            if job.method == "square":
                return square_search(judge, self.scorer, cases, eps, generator, job.amount)
            if job.method in FROM_DONORS:
                return FROM_DONORS[job.method](judge, self.pool, cases, eps, generator, job.amount)
            if job.path == "fitted":
                fitted = fit_surrogate(judge, self.pool, cases, eps, generator, 2 + 8 * job.restarts)
                path: Path = Borrowed(fitted, judge.served, judge.space)
            else:
                path = self.paths[job.path]
            if job.method == "ranked":
                rough = self.rough if self.rough and job.path == "exact" else path
                return ranked_search(judge, path, rough, cases, generator, self.schedule)
            return even_search(
                judge,
                path,
                cases,
                eps,
                generator,
                steps=job.amount,
                classes=job.classes,
                restarts=job.restarts,
                pace=job.pace,
                start=start,
            )
