"""Settles rows one at a time: a counterexample for the judge, or a proof that there is none."""

import hashlib
import math
import time
from typing import Literal

import numpy as np
import torch

from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.result import SearchResult
from claimforge.proof.cuts import Cuts
from claimforge.proof.domain import Domain
from claimforge.proof.encoding import Encoding
from claimforge.proof.highs import OutOfTime, Unsettled
from claimforge.proof.model import FLOAT32, Rebuilt, Unprovable
from claimforge.proof.region import Region
from claimforge.proof.ways import open_ways
from claimforge.threat.goal import Accepted, Goal, Targeted
from claimforge.threat.space import any_of

Outcome = Literal["proved", "broken", "timed out", "undecided"]

# Points on which the rebuilt model must agree with the served one: for each row, and for all rows together.
PROBES, FEWEST_PROBES = 4, 256
TIE = 2e-4  # the adapter adds up to this to the winner of a tie

# The default time limit, by effort: seconds in all, or for each row if that is more.
SECONDS = {"quick": (20, 0.2), "standard": (120, 1), "thorough": (600, 10)}


def default_seconds(rows: int, effort: str) -> float:
    least, each = SECONDS[effort]
    return max(least, each * rows)


class Prover:
    """For one cohort. Any method raises Unprovable if the rebuilt model is seen to differ from the served one."""

    def __init__(self, judge: Judge, model: Rebuilt, cases: Cases, seed: int = 0) -> None:
        if type(cases.goal) not in (Goal, Targeted, Accepted):
            raise Unprovable("the solver does not express this threat's goal")
        self.judge, self.model, self.cases, self.domain = judge, model, cases, Domain(judge.space)
        self.result = SearchResult.empty(cases)
        """What the judge made of the solver's points."""
        self.origins = self.domain.values(cases.x)
        self.low, self.high = self.domain.limits(cases.x, cases.mask)
        moving = self.low < self.high
        hull = np.where(moving, self.low, np.inf).min(0), np.where(moving, self.high, -np.inf).max(0)
        self.cuts = Cuts(
            model, self.domain, self.origins[0], *(np.where(moving.any(0), end, 0) for end in hull)
        )
        self.inputs = model.inputs_of(self.origins)
        self.regular = self._regular(moving)
        self.probes = self._probes(np.random.default_rng(seed))
        """For each row, allowed points and the served scores there."""

    def _regular(self, moving: np.ndarray) -> np.ndarray:
        """The rows that the splits cannot tell from the nearest point of the grid."""
        snapped, trees = np.where(moving, self.domain.rounded(self.origins), self.origins), self.model.trees
        off = np.nan_to_num(np.abs(snapped - self.origins))
        regular = ~(off > 2 * FLOAT32 * np.maximum(np.abs(snapped), np.abs(self.domain.start))).any(1)
        if len(rows := np.flatnonzero(regular & off.any(1))) and len(trees):
            for row, inputs in zip(rows, self.model.inputs_of(snapped[rows]), strict=True):
                given, on_grid = (
                    trees.goes_left(trees.splits, v[trees.input[trees.splits]])
                    for v in (self.inputs[row], inputs)
                )
                regular[row] = np.array_equal(given, on_grid)
        return regular

    def _probes(self, random: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        """The row itself, then points with a few or many columns at a limit, just across a cut, or between."""
        space, cuts, count = (
            self.judge.space,
            self.cuts,
            max(PROBES, math.ceil(FEWEST_PROBES / len(self.cases))),
        )
        origins, low, high = (np.repeat(each, count, 0) for each in (self.origins, self.low, self.high))
        points = low + (high - low) * (3 * random.random(low.shape) - 1).clip(0, 1)
        if len(cuts.column):
            cut = random.integers(len(cuts.column), size=(len(points), min(self.domain.size, 64)))
            values = np.where(random.random(cut.shape) < 0.5, cuts.below[cut], cuts.above[cut])
            np.put_along_axis(points, cuts.column[cut], values, 1)
        moved = random.random(low.shape) < self.domain.size ** -random.random((len(points), 1))
        moved[::count] = False
        cases = self.cases[torch.arange(len(self.cases)).repeat_interleave(count)]
        x = cases.x
        wanted = torch.from_numpy(np.where(moved, points.clip(low, high), origins)).to(x)
        probes = space.project(x, torch.where(wanted.isnan(), x, wanted), space.budget(x.double()))
        usable = ~any_of(space.forbidden(x, probes, cases.mask)) & (space.distance(x, probes) <= space.limit)
        probes = torch.where(usable[:, None], probes, x)
        both = (each.cpu().double().numpy() for each in (probes, self.judge.served.scores(probes)))
        return list(zip(*(np.split(each, len(self.cases)) for each in both), strict=True))

    def region(self, row: int) -> Region:
        region = Region(self.cuts, self.origins[row], self.inputs[row], self.low[row], self.high[row])
        self.compare(region, *self.probes[row])
        return region

    def compare(self, region: Region, points: np.ndarray, served: np.ndarray) -> None:
        scores, error = np.stack([region.scores(point) for point in points]), 2 * region.error.max()
        rebuilt, top = self.model.link(scores), np.sort(scores, 1)[:, -2:]
        # Probabilities must agree in proportion, or a confident model would hide any difference.
        size = np.maximum(rebuilt, served) if self.judge.served.reader.form != "logits" else 1
        tied = np.ptp(np.sort(served, 1)[:, -2:], axis=1, keepdims=True) <= TIE
        close = np.abs(rebuilt - served) <= (2 * error + 1e-5) * size + 4 * FLOAT32 + TIE * tied
        decided = (top[:, 1] - top[:, 0] > error) | (region.vote > 0)
        if not close.all() or (decided & (scores.argmax(1) != served.argmax(1))).any():
            raise Unprovable("the model that was rebuilt from its splits and weights does not agree with it")

    def fingerprint(self) -> str:
        """Of all that the outcomes depend on in the model."""
        model, cuts, digest = self.model, self.cuts, hashlib.sha256()
        trees = model.trees.left, model.trees.threshold, model.trees.values.data
        for part in (*trees, model.bias, self.inputs, cuts.above, cuts.turns.data, cuts.jumps, cuts.slopes):
            digest.update(part.tobytes())
        return digest.hexdigest()

    def settle_all(self, seconds: float) -> list[Outcome]:
        """Every row gets a short turn and those left get longer ones, so that a hard row cannot starve the rest."""
        deadline, turn = time.monotonic() + seconds, seconds / len(self.cases)
        outcomes: list[Outcome] = ["timed out"] * len(self.cases)
        while "timed out" in outcomes and time.monotonic() < deadline:
            for row, outcome in enumerate(outcomes):
                if outcome == "timed out" and (now := time.monotonic()) < deadline:
                    outcomes[row] = self.settle(row, min(now + turn, deadline))
            turn = max(4 * turn, (deadline - time.monotonic()) / max(outcomes.count("timed out"), 1))
        return outcomes

    def settle(self, row: int, deadline: float) -> Outcome:
        """`deadline` is on the clock of `time.monotonic`."""
        if not self.regular[row]:
            return "undecided"
        region = self.region(row)
        outcome: Outcome = "proved"
        for leads, point in open_ways(region, self.cases.goal, int(self.cases.anchor[row])):
            try:
                if point is not None and self._breaks(row, point):
                    return "broken"
                if (point := Encoding(region, leads).solve(deadline)) is None:
                    continue
                outcome = "undecided"
                if self._breaks(row, point):
                    return "broken"
                point = Encoding(region, leads, cautious=True).solve(deadline)
                if point is not None and self._breaks(row, point):
                    return "broken"
            except OutOfTime:
                return "timed out"
            except Unsettled:
                outcome = "undecided"
        return outcome

    def _breaks(self, row: int, point: np.ndarray) -> bool:
        x = self.cases.x[row : row + 1]
        index, eps = torch.tensor([row], device=x.device), self.judge.space.budget(x.double())
        wanted = torch.from_numpy(point[None]).to(x)
        self.judge.submit(self.result, self.cases, index, torch.where(wanted.isnan(), x, wanted), eps)
        return bool(self.result.distance[row] <= self.domain.limit)
