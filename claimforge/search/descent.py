"""The gradient step, on many (row, rival class) pairs at once."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from claimforge.judge.cases import Cases
from claimforge.judge.haul import Haul
from claimforge.judge.judge import Judge
from claimforge.search.paths import Aim, Path
from claimforge.subjects.served import halved

MOMENTUM = 0.5
COOL_AT = 0.8
# The host looks at the device only between runs of this many steps, to retire rows and repack the batches.
STRIDE = 5
BATCHES_PER_WAVE = 4


@dataclass
class Pairs:
    """Units of work, each with the best that it has reached."""

    case: Tensor
    rival: Tensor
    value: Tensor
    delta: Tensor

    def __len__(self) -> int:
        return len(self.case)

    def __getitem__(self, index: Tensor | slice) -> "Pairs":
        return Pairs(*(field[index] for field in vars(self).values()))

    @classmethod
    def fresh(cls, cases: Cases, case: Tensor, rival: Tensor) -> "Pairs":
        value = torch.full(case.shape, torch.inf, dtype=torch.float64, device=case.device)
        return cls(case, rival, value, cases.x.new_zeros(len(case), cases.x.shape[1]))

    def lowest(self, rows: int) -> Tensor:
        """The best value of each case."""
        return self.value.new_full((rows,), torch.inf).scatter_reduce_(0, self.case, self.value, "amin")

    def leaders(self, rows: int) -> Tensor:
        """For each case that has any, the position of its best pair."""
        best = (self.value == self.lowest(rows)[self.case]).nonzero()[:, 0]
        first = self.case.new_full((rows,), len(self)).scatter_reduce_(0, self.case[best], best, "amin")
        return first[first < len(self)]


@dataclass(frozen=True)
class Run:
    """How one descent goes."""

    steps: int
    clean: bool = False
    """It starts at the clean point, where the first move is the optimum of the linearised model."""
    heated: bool = False
    """Gradients are taken under noise that fades out, which sees past flat spots and shallow minima."""
    pace: float = 1.0
    octaves: float = 0.0
    """Each pair's pace is drawn from this many halvings below `pace`: no one step size finds every minimum."""

    def slowing_at(self, step: int) -> float:
        return (1 + math.cos(math.pi * step / self.steps)) / 2

    def heat_at(self, step: int) -> float:
        return self.heated * max(0.0, 1 - step / (COOL_AT * self.steps))


class Descent:
    """Runs pairs down one path. A row leaves as soon as the judge accepts a point for it."""

    def __init__(
        self, judge: Judge, path: Path, cases: Cases, eps: Tensor, haul: Haul, generator: torch.Generator
    ) -> None:
        self.judge, self.space, self.path, self.generator = judge, judge.space, path, generator
        self.cases, self.eps, self.haul = cases, eps, haul

    def run(self, pairs: Pairs, run: Run) -> None:
        """Starts from `pairs.delta`, and leaves there the best point that each pair saw."""
        start, served = 0, self.judge.served
        while start < len(pairs):
            wave = pairs[start : start + BATCHES_PER_WAVE * served.batch_size]
            try:
                self._wave(wave, run)
                start += len(wave)
            except RuntimeError as error:
                served.batch_size = halved(served.batch_size, error)

    def _wave(self, best: Pairs, run: Run) -> None:
        delta, momentum = best.delta.clone(), torch.zeros_like(best.delta)
        heat = self._heat(best)
        pace = run.pace * torch.empty_like(heat).uniform_(-run.octaves, 0, generator=self.generator).exp2_()
        submitted = torch.ones_like(best.value)
        # Drawing noise costs as much as a step of a small model, so each step takes another window of one
        # draw.
        depth = min(len(best), self.judge.served.batch_size) + run.steps
        noise = delta.new_empty(depth * run.heated, delta.shape[1]).normal_(generator=self.generator)
        for first in range(0, run.steps, STRIDE):
            live = (~self.haul.found[best.case]).nonzero()[:, 0]
            if not len(live):
                return
            stride = range(first, min(first + STRIDE, run.steps))
            for batch in live.tensor_split(math.ceil(len(live) / self.judge.served.batch_size)):
                part, state = best[batch], (delta[batch], momentum[batch], heat[batch], pace[batch])
                delta[batch], momentum[batch] = self._steps(part, *state, noise, run, stride)
                best.value[batch], best.delta[batch] = part.value, part.delta
            for spent, cost in zip((self.haul.steps, self.haul.queries), self.path.cost, strict=True):
                spent.index_add_(0, best.case[live], torch.full_like(live, cost * len(stride)))
            if not self.path.noisy:
                self._submit(best[(best.value <= 0) & (best.value < submitted)])
                submitted = best.value.clone()
        if self.path.noisy:
            self._submit(best)

    def _steps(
        self,
        best: Pairs,
        delta: Tensor,
        momentum: Tensor,
        heat: Tensor,
        pace: Tensor,
        noise: Tensor,
        run: Run,
        stride: range,
    ) -> tuple[Tensor, Tensor]:
        space, x, eps = self.space, self.cases.x[best.case], self.eps[best.case]
        aim = Aim(self.cases.anchor[best.case], best.rival, self.cases.sign)
        low, high = space.reach(x, eps)
        for step in stride:
            if share := run.heat_at(step):
                shaken = torch.addcmul(delta, noise[step : step + len(x)], heat, value=share)
                _, direction = self.path(space.move(x, shaken).clamp_(space.low, space.high), aim, eps)
            else:
                value, direction = self.path(space.visit(x, delta, eps), aim, eps)
                self._keep(best, value, delta)
            direction = space.slope(direction).nan_to_num_(0, 0, 0)
            size = direction.abs().sum(1, keepdim=True)
            momentum.mul_(MOMENTUM).addcdiv_(direction, size.clamp_min(torch.finfo(size.dtype).tiny))
            if run.clean and step == 0:
                self.haul.flat[best.case] = size[:, 0] == 0
                delta = space.norm.extreme(momentum, eps, low, high)
            else:
                delta = space.norm.step(delta, momentum, pace * run.slowing_at(step), eps, low, high)
        if stride.stop == run.steps:
            self._keep(best, aim.value(self.path.scores(space.visit(x, delta, eps))), delta)
        return delta, momentum

    def _heat(self, pairs: Pairs) -> Tensor:
        """For each pair, a noise level near the size of the coordinates that carry its perturbation."""
        eps, norm = self.eps[pairs.case], self.space.norm
        squares = (pairs.delta / eps).square_()
        typical = (squares.square().sum(1, keepdim=True) / squares.sum(1, keepdim=True)).sqrt_()
        even = self.space.size ** (-1 / max(norm.order, 2))  # for a pair that has not moved
        spread = torch.empty_like(typical).uniform_(-1.3, 0.8, generator=self.generator).exp2_()
        return norm.heat * eps * typical.nan_to_num_(even) * spread

    def _keep(self, best: Pairs, value: Tensor, delta: Tensor) -> None:
        better = (value <= best.value) | self.path.noisy
        best.value = torch.where(better, value, best.value)
        best.delta.lerp_(delta, better[:, None].to(delta.dtype))

    def _submit(self, pairs: Pairs) -> None:
        pairs = pairs[~self.haul.found[pairs.case]]
        if len(pairs):
            pairs = pairs[pairs.leaders(len(self.cases))]
            points = self.space.move(self.cases.x[pairs.case], pairs.delta)
            self.judge.submit(self.haul, self.cases, pairs.case, points, self.eps[pairs.case])
