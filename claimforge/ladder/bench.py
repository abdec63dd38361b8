"""Everything that the rungs share, and the one way in which they run a search."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from claimforge.evidence.rows import COLUMNS, outcomes
from claimforge.evidence.workspace import Workspace
from claimforge.judge.cases import Cases
from claimforge.judge.haul import Haul
from claimforge.judge.judge import Judge
from claimforge.judge.ledger import Ledger
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.notebook import Notebook
from claimforge.ladder.progress import Progress
from claimforge.search.arsenal import Arsenal, Job
from claimforge.search.workers import Workers
from claimforge.subjects.sample import Sample
from claimforge.subjects.served import Served
from claimforge.subjects.state import derive_seed

SCALE = {"quick": 0.5, "standard": 1.0, "thorough": 3.0}
# A search goes on to further rows for as long as it breaks this share of those that it tries.
WORTHWHILE = 0.02
SHARE = 0.4
MOST_FEATURES_TO_RANK = 256


@dataclass
class Bench:
    sample: Sample
    labels: Tensor
    targets: Tensor | None
    judge: Judge
    evaluation: Evaluation | None
    surrogate: Served | None
    control: Served | None
    effort: str
    seed: int
    workspace: Workspace
    workers: Workers
    progress: Progress
    notebook: Notebook = field(default_factory=Notebook)
    arsenal: Arsenal = field(init=False)
    path: str = ""
    """The gradient path that works best; empty when there is none."""
    alternatives: list[str] = field(default_factory=list)
    """Other paths that are worth trying on the survivors, because the gradient is in doubt."""

    def __post_init__(self) -> None:
        self.served, self.space = self.judge.served, self.judge.space
        count = len(self.labels)
        self.ledger = Ledger(count, self.space.limit)
        self.prediction = torch.full((count,), -1)
        self.excluded = np.full(count, "", dtype=object)
        self.on_curve = torch.zeros(count, dtype=torch.bool)
        self.cohort = 512 if self.space.size <= 2**14 else 64
        self.everyone = torch.arange(count)

    @property
    def evaluated(self) -> Tensor:
        return self.everyone[torch.from_numpy(self.excluded == "")]

    @property
    def correct(self) -> Tensor:
        rows = self.evaluated
        return rows[self.prediction[rows] == self.labels[rows]]

    @property
    def standing(self) -> Tensor:
        rows = self.correct
        return rows[~self.ledger.broken[rows]]

    @property
    def costly(self) -> bool:
        """Finite differences cost a query for each feature, so on wide inputs only the search itself uses them."""
        return self.path == "estimated" and self.space.size > MOST_FEATURES_TO_RANK

    def cases(self, rows: Tensor) -> Cases:
        labels = self.labels[rows].clamp(0, self.served.classes - 1)
        targets = None if self.targets is None else self.targets[rows]
        return Cases(rows, self.sample.x[rows], labels, targets).to(self.space.device)

    def amount(self, standard: int) -> int:
        """A row or query count, scaled to the effort."""
        return max(1, round(standard * SCALE[self.effort]))

    def pick(self, rows: Tensor, count: int, purpose: object) -> Tensor:
        """A random subset, in order, that depends only on the seed and the purpose."""
        generator = torch.Generator().manual_seed(derive_seed(self.seed, purpose))
        return rows[torch.randperm(len(rows), generator=generator)[:count]].sort().values

    def closest(self, rows: Tensor) -> Tensor:
        """Rows that gave no gradient first, then by how near the search came."""
        return rows[(self.ledger.closest[rows] - 3 * self.ledger.flat[rows]).argsort(stable=True)]

    def job(self, steps: int, **options: int) -> Job:
        """About this many steps' worth of the best search at hand, the same for every row."""
        if self.path and not self.costly:
            return Job("even", self.path, steps, **options)
        tries = (1 + options.get("classes", 0)) * (1 + options.get("restarts", 0))
        return Job(self.arsenal.blind_method(), amount=30 * steps * tries, round=options.get("round", 0))

    def search(self, job: Job, rows: Tensor, share: float = SHARE) -> Tensor:
        """Runs a job at eps, cohort by cohort, into the ledger and the journal. Returns which rows it broke.

        Under a cap on queries, the job is cut down to `share` of the stage's allowance.
        """
        if not len(rows) or (cut := self.arsenal.affordable(job, len(rows), share)) is None:
            return torch.zeros(len(rows), dtype=torch.bool)
        job = cut
        cohorts = {_key(job, cohort): cohort for cohort in rows.tensor_split(-(-len(rows) // self.cohort))}
        found: dict[str, Tensor] = {}

        def enter(key: str, arrays: dict[str, np.ndarray]) -> None:
            haul = Haul.from_arrays(arrays, self.cases(cohorts[key]))
            self.ledger.enter(cohorts[key], haul, job.source)
            found[key] = haul.found.cpu()
            self.served.account(arrays["cost"])
            self.progress.advance(len(haul.found))

        self.progress.expect(len(rows))
        for key in cohorts:
            if (arrays := self.workspace.recall(key)) is not None:
                enter(key, arrays)
        waiting = ((key, self.cases(cohort)) for key, cohort in cohorts.items() if key not in found)
        for key, arrays in self.workers.run(self.arsenal, job, waiting):
            self.workspace.remember(key, arrays)
            enter(key, arrays)
        return torch.cat([found[key] for key in cohorts])

    def widen(self, job: Job, rows: Tensor, first: int, paying: float = WORTHWHILE) -> tuple[int, int]:
        """Tries the first rows, then twice as many again for as long as that pays. Returns (tried, broken)."""
        tried = broken = 0
        while tried < len(rows):
            wave = rows[tried : tried + first]
            hits = int(self.search(job, wave).sum())
            tried, broken, first = tried + len(wave), broken + hits, 2 * first
            if hits < paying * len(wave):
                break
        return tried, broken

    def table(self) -> pd.DataFrame:
        count = len(self.labels)
        judged = self.evaluation.judged if self.evaluation else None
        rows = pd.DataFrame(
            {
                "row": self.everyone.numpy(),
                "label": self.labels.numpy(),
                "target": np.full(count, -1) if self.targets is None else self.targets.numpy(),
                "prediction": self.prediction.numpy(),
                "excluded": self.excluded,
                "on_curve": self.on_curve.numpy(),
                "audited_distance": judged.distance.numpy() if judged else np.nan,
                "audited_prediction": judged.classes.numpy() if judged else -1,
                "audited_invalid": judged.invalid if judged else "",
                **self.ledger.columns(),
            }
        )
        rows["outcome"] = outcomes(rows, self.space.limit)
        return rows[list(COLUMNS)].astype({name: dtype for name, (dtype, _) in COLUMNS.items()})


def _key(job: Job, rows: Tensor) -> str:
    return hashlib.sha256(repr(job.key).encode() + rows.numpy().tobytes()).hexdigest()
