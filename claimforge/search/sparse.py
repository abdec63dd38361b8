"""Local search under L0 and patch bounds, where a gradient step cannot choose which positions to change.

A chain proposes a neighbour of its best perturbation and keeps it if the margin falls. The gradient, where there
is one, says which neighbours are promising. Without one they are random, as in Sparse-RS (Croce et al. 2022).
"""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple, cast

import torch
from torch import Tensor

from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.result import SearchResult
from claimforge.search.gradient import note_closest
from claimforge.search.gradient_sources import GradientSource, Objective
from claimforge.search.selection import lowest_of_each
from claimforge.threat.goal import ANY_RIVAL
from claimforge.threat.norms.sparse import Sparse

STRIDE = 5  # steps between two visits to the judge
MOST_VALUES = 2**22  # in the chains that are started at once
# Without a gradient, this share of new values is drawn evenly from the box, and the rest from its corners.
INSIDE_THE_BOX = 0.15
# A position's own gradient says little about a move across its whole range, and nothing on a model that ignores
# small changes. So gradients are taken with this share of the values part of the way to a random corner, every few
# steps, and averaged with this memory.
DISPLACED, STEPS_PER_GRADIENT, MEMORY = 0.3, 3, 0.8
STARTING_GRADIENTS = 3


class Stage(NamedTuple):
    rows: float
    """The share of the standing rows that take part, the closest first."""
    rivals: int
    starts: int
    """New chains for each row, shared among its nearest rivals."""
    kept: int
    """The best chains of each row that then run."""
    steps: int
    anywhere: bool = False
    """Every place is as likely a start as any other, since a slope says little about a move across the whole range.
    It runs only under a norm with few enough places for that."""


STAGES = {
    "quick": (Stage(1, 3, 12, 3, 8), Stage(0.4, 3, 0, 1, 40)),
    "standard": (
        Stage(1, 1, 1, 1, 3),
        Stage(1, 9, 45, 6, 6),
        Stage(0.6, 9, 0, 3, 25),
        Stage(1, 1, 600, 16, 6, anywhere=True),
        Stage(0.3, 6, 90, 12, 12),
        Stage(0.15, 0, 0, 4, 100),
    ),
    "thorough": (
        Stage(1, 3, 9, 3, 10),
        Stage(1, 9, 360, 36, 10),
        Stage(0.7, 9, 0, 9, 100),
        Stage(1, 3, 3000, 100, 15, anywhere=True),
        Stage(0.3, 9, 360, 24, 250),
    ),
}
FEWEST_ROWS = 4


@dataclass
class _Chains:
    case: Tensor
    rival: Tensor
    value: Tensor
    delta: Tensor
    direction: Tensor

    def __getitem__(self, index: Tensor) -> "_Chains":
        return _Chains(*(getattr(self, field.name)[index] for field in fields(self)))

    def __add__(self, other: "_Chains") -> "_Chains":
        return _Chains(*(torch.cat([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    def best(self, count: int) -> "_Chains":
        """The lowest few of each case."""
        return self[lowest_of_each(self.case, self.value, count)]


class LocalSearch:
    """`source` gives the values, and the directions too if `guided`."""

    def __init__(
        self,
        judge: Judge,
        source: GradientSource,
        cases: Cases,
        eps: Tensor,
        generator: torch.Generator,
        guided: bool,
    ) -> None:
        self.judge, self.space, self.norm = judge, judge.space, cast(Sparse, judge.space.norm)
        self.source, self.cases, self.eps, self.generator, self.guided = source, cases, eps, generator, guided
        self.result, self.scores = SearchResult.empty(cases), source.scores(cases.x)
        self.low, self.high = self.space.box_slack(cases.x, cases.mask)
        self.lowest = cases.margin(self.scores).double()

    def run(self, stages: tuple[Stage, ...], start: Tensor | None = None) -> SearchResult:
        everyone = torch.arange(len(self.cases), device=self.eps.device)
        chains = self._at_rest(everyone, torch.full_like(everyone, ANY_RIVAL))
        if start is not None:
            self._try(chains, self.norm.shrink(self.space.offset(self.cases.x, start), self.eps))
        for stage in (stage for stage in stages if self.norm.few_places or not stage.anywhere):
            standing = self.result.open
            rows = standing[self.lowest[standing].argsort(stable=True)][
                : max(math.ceil(stage.rows * len(standing)), FEWEST_ROWS)
            ]
            if not len(rows):
                break
            chains = chains[torch.isin(chains.case, rows)]
            for part in (
                rows.split(max(1, MOST_VALUES // (stage.starts * self.space.size))) if stage.starts else ()
            ):
                chains = (chains[chains.value.isfinite()] + self._started(part, stage)).best(stage.kept)
            chains = self._climb(chains.best(stage.kept), stage.steps)
        note_closest(self.result, self.lowest, self.cases.margin(self.scores))
        return self.result

    def _at_rest(self, case: Tensor, rival: Tensor) -> _Chains:
        nothing = self.cases.x.new_zeros(len(case), self.space.size)
        return _Chains(case, rival, self.lowest.new_full(case.shape, torch.inf), nothing, nothing.clone())

    def _started(self, rows: Tensor, stage: Stage) -> _Chains:
        """Each start is scored without a gradient, since most are dropped at once."""
        rivals = self.cases.goal.rivals(self.scores[rows], self.cases.anchor[rows], stage.rivals)
        rivals = rivals if stage.rivals > 1 else rows.new_full((len(rows), 1), ANY_RIVAL)
        pairs = self._at_rest(rows.repeat(rivals.shape[1]), rivals.T.flatten())
        for _ in range(min(STARTING_GRADIENTS, stage.starts) * self.guided):
            self._learn_direction(pairs)
        self.result.flat[rows] |= ~pairs.direction[: len(rows)].any(1) & self.guided
        chains = pairs[torch.arange(len(rows) * stage.starts, device=rows.device) % len(pairs.case)]
        chains.delta = self._neighbour(chains, 1.0, stage.anywhere)
        if self.guided:  # the first start for each rival is the optimum of the linearised model
            case = chains.case[: len(pairs.case)]
            limits = self.eps[case], self.low[case], self.high[case]
            chains.delta[: len(case)] = self.norm.linear_maximiser(chains.direction[: len(case)], *limits)
        chains.value = self._value(chains, chains.delta)
        return chains

    def _climb(self, chains: _Chains, steps: int) -> _Chains:
        for step in range(steps):
            if step % STRIDE == 0 and not len((chains := self._submit(chains, self.source.noisy)).case):
                return chains
            if self.guided and step % STEPS_PER_GRADIENT == 0:
                self._learn_direction(chains)
            self._try(chains, self._neighbour(chains, 1 - step / steps))
        return self._submit(chains)

    def _learn_direction(self, chains: _Chains) -> None:
        case, coin = chains.case, self._uniform(chains.delta) / DISPLACED
        corner = torch.where(coin < 0.5, self.low[case], self.high[case])
        displaced = chains.delta.lerp(corner, (2 * coin).frac() * (coin < 1))
        points = self.space.typed(self.space.move(self.cases.x[case], displaced))
        direction = self.space.slope(
            self.source(points, self._objective(chains), self.eps[case])[1]
        ).nan_to_num_(0, 0, 0)
        size = direction.abs().sum(1, keepdim=True).clamp_min(torch.finfo(direction.dtype).tiny)
        chains.direction = MEMORY * chains.direction + direction / size
        self._charge(chains, *self.source.cost)

    def _neighbour(self, chains: _Chains, boldness: float, anywhere: bool = False) -> Tensor:
        low, high, direction = self.low[chains.case], self.high[chains.case], chains.direction
        if not self.guided:
            direction = self.norm.noise(low, self.generator)
        corner = torch.where(direction > 0, high, low)
        if not self.guided:
            coin = self._uniform(low) / INSIDE_THE_BOX
            corner = torch.where(coin < 1, low + coin * (high - low), corner)
            direction = direction.abs() * corner.sign()
        if anywhere:  # half are of one colour, for a model whose slope is no guide at all
            coin = self._uniform(low[:, :1])
            corner = torch.where(coin < 0.25, low, torch.where(coin > 0.75, high, corner))
            direction = corner.reciprocal().nan_to_num(0, 0, 0)
        return self.norm.neighbour(
            chains.delta, corner, direction, boldness, self.eps[chains.case], self.generator
        )

    def _try(self, chains: _Chains, delta: Tensor) -> None:
        value = self._value(chains, delta)
        better = value <= chains.value  # ties move too, or a flat stretch is never crossed
        chains.value, chains.delta = (
            torch.where(better, value, chains.value),
            delta.where(better[:, None], chains.delta),
        )

    def _value(self, chains: _Chains, delta: Tensor) -> Tensor:
        points = self.space.query_point(self.cases.x[chains.case], delta, self.eps[chains.case])
        self._charge(chains, 0, 1)
        return self._objective(chains).value(self.source.scores(points)).double()

    def _objective(self, chains: _Chains) -> Objective:
        return Objective(self.cases.goal, self.cases.anchor[chains.case], chains.rival)

    def _charge(self, chains: _Chains, steps: int, queries: int) -> None:
        count = torch.bincount(chains.case, minlength=len(self.cases))
        self.result.steps += steps * count
        self.result.queries += queries * count

    def _uniform(self, like: Tensor) -> Tensor:
        return torch.empty_like(like).uniform_(generator=self.generator)

    def _submit(self, chains: _Chains, wait: bool = False) -> _Chains:
        """Hands the judge each case's best point if it looks like a success. Returns the chains that go on."""
        self.lowest.scatter_reduce_(0, chains.case, chains.value, "amin")
        if not wait:
            best = (chains if self.source.noisy else chains[chains.value <= 0]).best(1)
            points = self.space.move(self.cases.x[best.case], best.delta)
            self.judge.submit(self.result, self.cases, best.case, points, self.eps[best.case])
        return chains[~self.result.found[chains.case]]


def guided_stages(steps: int, classes: int, restarts: int) -> tuple[Stage, ...]:
    """About `steps` for each of the runs that a uniform search would make."""
    runs = (1 + classes) * (1 + restarts)
    return (Stage(1, 1 + classes, max(1, runs * steps // 3), runs, max(1, 2 * steps // 3)),)


def unguided_stages(queries: int, values: int) -> tuple[Stage, ...]:
    """A quarter of the queries go to starts, and half to the best few. A small input gets many short chains."""
    longest = max(10, 2 * values)
    last = max(1, queries // 1000, queries // 2 // longest)
    chains = max(last, min(queries // 100, 16))
    return Stage(1, 0, max(1, queries // 4), chains, queries // 4 // chains), Stage(
        1, 0, 0, last, queries // 2 // last
    )
