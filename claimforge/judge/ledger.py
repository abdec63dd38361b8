"""What the judge decided about every row. Each reported number is derived from here.

Code outside this package only reads a ledger's fields.
"""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge, Ruling
from claimforge.judge.result import SearchResult
from claimforge.threat.goal import NO_ANSWER, goal_of
from claimforge.threat.space import any_of

AUDITED = "audited"
# In a study: the points of its attacks, and those that were found for its other models.
POOLED = ATTACKS, OTHER_MODELS = "study-attacks", "other-models"
LARGE_INPUT = 2**14  # values


class Ledger:
    """Lives on the CPU, and holds a point only for the rows that have one."""

    def __init__(self, judge: Judge, x: Tensor, labels: Tensor, targets: Tensor | None = None) -> None:
        self.judge, self.x, self.labels, self.targets = judge, x, labels, targets
        self.goal, count = goal_of(judge.space.record()), len(labels)
        self.cohort = 512 if judge.space.size <= LARGE_INPUT else 64
        """How many rows are judged together, or given to the audited attack together."""
        self.rows = torch.arange(count)
        self.excluded = np.full(count, "", dtype=object)
        self.prediction, self.classes = torch.full((2, count), NO_ANSWER)
        self.distance = torch.full((count,), torch.inf, dtype=torch.float64)
        self.tie, self.flat, self.unanswered = torch.zeros(3, count, dtype=torch.bool)
        self.steps, self.queries = torch.zeros(2, count, dtype=torch.int64)
        self.closest = torch.ones(count)
        self.source = np.full(count, "", dtype=object)
        self.points: dict[int, np.ndarray] = {}
        self.broken_by: dict[str, Tensor] = {}
        self.held_at_larger_bound, self.proved_at_larger_bound = torch.zeros(2, count, dtype=torch.bool)

    @property
    def evaluated(self) -> Tensor:
        return self.rows[torch.from_numpy(self.excluded == "")]

    @property
    def correct(self) -> Tensor:
        rows = self.evaluated
        return rows[self.prediction[rows] == self.labels[rows]]

    @property
    def standing(self) -> Tensor:
        """The correct rows that have no counterexample within eps so far."""
        rows = self.correct
        return rows[~self.broken[rows]]

    @property
    def unsearched(self) -> Tensor:
        """The correct rows, less those that the main search has already failed on at a larger bound."""
        rows = self.correct
        return rows[~self.held_at_larger_bound[rows]]

    @property
    def with_point(self) -> Tensor:
        """The rows that have a counterexample at any distance."""
        return self.rows[self.distance.isfinite()]

    @property
    def broken(self) -> Tensor:
        """A mask over all rows."""
        return self.distance <= self.judge.space.limit

    def by(self, sources: list[str] | None = None) -> Tensor:
        """A mask of the rows that these sources broke within eps; by default, any search of ours."""
        wanted = self.broken_by.keys() - {AUDITED, *POOLED} if sources is None else sources
        masks = [mask for source, mask in self.broken_by.items() if source in wanted]
        return torch.stack([torch.zeros_like(self.tie), *masks]).any(0)

    def cases(self, rows: Tensor) -> Cases:
        space, labels = self.judge.space, self.labels[rows].clamp(0, self.judge.served.classes - 1)
        targets = None if self.targets is None else self.targets[rows]
        return Cases(rows, self.x[rows], labels, self.goal, targets, space.mask_of(rows)).to(space.device)

    def cohorts(self, rows: Tensor) -> tuple[Tensor, ...]:
        return rows.split(self.cohort) if len(rows) else ()

    def stack(self, rows: Tensor) -> Tensor:
        """The points of these rows."""
        return torch.from_numpy(np.stack([self.points[row] for row in rows.tolist()]))

    def known(self, cases: Cases) -> SearchResult:
        """The points that these cases already have, for a search to improve on."""
        result, device = SearchResult.empty(cases), cases.x.device
        result.distance, result.classes = (
            self.distance[cases.rows].to(device),
            self.classes[cases.rows].to(device),
        )
        if result.found.any():
            result.points[result.found] = self.stack(cases.rows[result.found.cpu()]).to(device)
        return result

    def exclude(self, rows: Tensor, reason: str) -> None:
        """A row keeps the first reason that it was given."""
        index = rows.numpy()
        self.excluded[index[self.excluded[index] == ""]] = reason

    def classify_clean_rows(self) -> None:
        for rows in self.cohorts(self.rows):
            cases = self.cases(rows)
            self.prediction[rows] = self.judge.rule(cases.untargeted(), cases.x).classes.cpu()

    def enter(self, rows: Tensor, result: SearchResult, source: str, *, at_eps: bool = True) -> None:
        """`at_eps` is False for work at other budgets, which is no part of the claimed effort."""
        distance, was_broken = result.distance.cpu(), self.broken[rows]
        nearer = distance < self.distance[rows]
        self.distance[rows[nearer]] = distance[nearer]
        self.classes[rows[nearer]] = result.classes.cpu()[nearer]
        self.source[rows[nearer].numpy()] = source
        points = result.points[nearer.to(result.points.device)].cpu().numpy()
        self.points.update(zip(rows[nearer].tolist(), points, strict=True))
        self.tie[rows] |= result.tie.cpu()
        # Work at other budgets is credited only with the rows that nothing else had broken.
        credited = (distance <= self.judge.space.limit) & (at_eps | ~was_broken)
        self.broken_by.setdefault(source, torch.zeros_like(self.tie))[rows[credited]] = True
        if at_eps:
            self.steps[rows] += result.steps.cpu()
            self.queries[rows] += result.queries.cpu()
            self.flat[rows] |= result.flat.cpu()
            self.unanswered[rows] |= result.unanswered.cpu()
            self.closest[rows] = torch.minimum(self.closest[rows], result.closest.cpu())

    def enter_audited(self, cases: Cases, points: Tensor, ruling: Ruling, allowed: Tensor) -> None:
        """Judges, as proposals, those of the audited attack's points that are allowed and seem to succeed."""
        correct = (self.prediction[cases.rows] == self.labels[cases.rows]).to(points.device)
        index, result = (allowed & correct & ruling.reached).nonzero()[:, 0], SearchResult.empty(cases)
        self.judge.submit(result, cases, index, points[index], self.judge.space.budget(cases.x[index]))
        if not self.judge.served.traits.randomized:
            # A success that only rounding keeps out of the ledger must not leave its row a survivor.
            result.tie[index] |= ~result.found[index]
        self.enter(cases.rows, result, AUDITED)

    def copy(self) -> "Ledger":
        """One that can be written to without changing this one. The inputs and the points are shared."""
        twin = copy.copy(self)
        owned = {name: value for name, value in vars(self).items() if name not in ("judge", "x", "points")}
        vars(twin).update(copy.deepcopy(owned), points=dict(self.points))
        return twin

    def take_clean_rows(self, other: "Ledger") -> None:
        """From a ledger of the same model and domain: the exclusions and the clean answers."""
        self.excluded, self.prediction = other.excluded.copy(), other.prediction.clone()

    def take_survivors(self, larger: "Ledger") -> None:
        """A search at a larger bound covered this one too, so what it spent on its survivors counts here."""
        rows = larger.standing[~larger.tie[larger.standing]]
        self.held_at_larger_bound[rows] = True
        self.steps[rows], self.queries[rows] = larger.steps[rows], larger.queries[rows]

    def take_proofs(self, rows: Tensor) -> None:
        """These rows have no counterexample within a larger bound, and so none within this one."""
        self.proved_at_larger_bound[rows] = True

    def take_points(self, other: "Ledger", source: str | None = None) -> None:
        """Judges the nearer points of the same model under the same norm. They keep their source unless given one."""
        for rows in self.cohorts(self.rows[other.distance < self.distance]):
            sources = np.full(len(rows), source) if source else other.source[rows.numpy()]
            for name in dict.fromkeys(sources.tolist()):
                part = rows[torch.from_numpy(sources == name)]
                self._propose(part, other.stack(part), other.distance[part], name)
        # A point that a second ruling calls too narrow must not leave its row a survivor.
        self.tie |= ~self.broken & (other.distance <= self.judge.space.limit)
        if other.judge.space.eps <= self.judge.space.eps:
            self.tie |= other.tie

    def try_points(self, other: "Ledger") -> None:
        """Judges another model's counterexamples on this one: as they are, then carried on to the bound."""
        space = self.judge.space
        for extend in (False, True):
            standing = self.standing
            for rows in self.cohorts(standing[other.broken[standing]]):
                x, points = self.x[rows].to(space.device), other.stack(rows).to(space.device)
                if extend:
                    stretch = (space.eps / other.distance[rows, None]).to(x)
                    points = space.nearest(x, space.offset(x, points) * stretch, space.budget(x))
                self._propose(
                    rows, points, torch.full((len(rows),), space.eps, dtype=torch.float64), OTHER_MODELS
                )

    def _propose(self, rows: Tensor, points: Tensor, eps: Tensor, source: str) -> None:
        cases, device = self.cases(rows), self.judge.space.device
        result = SearchResult.empty(cases)
        self.judge.submit(
            result, cases, torch.arange(len(rows), device=device), points.to(device), eps.to(device)
        )
        if result.found.any() or result.tie.any():
            self.enter(rows, result, source, at_eps=False)

    def credit(self, source: str, rows: Tensor) -> None:
        """Names `source` for the rows of this mask that are broken: it found a point for them in another ledger."""
        self.broken_by[source] = self.broken_by.get(source, torch.zeros_like(rows)) | (rows & self.broken)

    def recheck(self) -> int:
        """Measures and judges every point again, in other batches. Returns how many it had to withdraw."""
        judge, space, before = self.judge, self.judge.space, len(self.with_point)
        for rows in self.cohorts(self.with_point):
            cases, points = self.cases(rows), self.stack(rows).to(space.device)
            sound = ~any_of(space.forbidden(cases.x, points, cases.mask))
            sound &= torch.isclose(space.distance(cases.x, points), self.distance[rows].to(space.device))
            if not judge.served.traits.randomized:
                sound &= judge.rule(cases, points).reached
            self._withdraw(rows[~sound.cpu()])
        return before - len(self.with_point)

    def _withdraw(self, rows: Tensor) -> None:
        """Points that were within eps leave their rows borderline."""
        self.tie[rows] |= self.broken[rows]
        self.distance[rows], self.classes[rows], self.source[rows.numpy()] = torch.inf, NO_ANSWER, ""
        for mask in self.broken_by.values():
            mask[rows] = False

    def columns(self) -> dict[str, Any]:
        """Its part of the row table."""
        finders = {source: mask.tolist() for source, mask in self.broken_by.items()}
        return {
            "label": self.labels.numpy(),
            "target": -1 if self.targets is None else self.targets.numpy(),
            "prediction": self.prediction.numpy(),
            "excluded": self.excluded,
            "distance": self.distance.masked_fill(self.distance.isinf(), torch.nan).numpy(),
            "source": self.source,
            "adversarial_class": self.classes.numpy(),
            "tie": self.tie.numpy(),
            "broken_by": [";".join(s for s, hit in finders.items() if hit[i]) for i in range(len(self.tie))],
            "gradient_steps": self.steps.numpy(),
            "queries": self.queries.numpy(),
        }
