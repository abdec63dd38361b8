"""The gradient step, on many (row, rival class) pairs at once."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.result import SearchResult
from claimforge.search.gradient_sources import GradientSource, Objective

MOMENTUM = 0.5
NOISE_ENDS_AT = 0.8
# Rows are judged and retired, and the batches packed again, between runs of this many steps.
STRIDE = 5
# Each such look waits for an accelerator up to four times, so there it comes after at least this many calls.
CALLS_PER_LOOK = 40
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
        """For each case, the position of its best pair; one past the end if it has none."""
        positions = torch.arange(len(self), device=self.case.device)
        best = positions.masked_fill(self.value != self.lowest(rows)[self.case], len(self))
        return self.case.new_full((rows,), len(self)).scatter_reduce_(0, self.case, best, "amin")


@dataclass(frozen=True)
class DescentOptions:
    """How one descent goes."""

    steps: int
    clean: bool = False
    """It starts at the clean point, where the first move is the optimum of the linearised model."""
    annealed: bool = False
    """Gradients are taken under noise that fades out, which sees past flat spots and shallow minima."""
    step_size: float = 1.0
    octaves: float = 0.0
    """Each pair's step is drawn from this many halvings below `step_size`, since no one size finds every minimum."""

    def step_share_at(self, step: int) -> float:
        return (1 + math.cos(math.pi * step / self.steps)) / 2

    def noise_share_at(self, step: int) -> float:
        return self.annealed * max(0.0, 1 - step / (NOISE_ENDS_AT * self.steps))


class Descent:
    """Runs pairs down one gradient. A row leaves as soon as the judge accepts a point for it.

    Reading a value, `nonzero` and indexing with a mask all make the host wait for an accelerator, so they are rare.
    """

    def __init__(
        self,
        judge: Judge,
        gradient: GradientSource,
        cases: Cases,
        eps: Tensor,
        result: SearchResult,
        generator: torch.Generator,
    ) -> None:
        self.judge, self.space, self.gradient, self.generator = judge, judge.space, gradient, generator
        self.cases, self.eps, self.result = cases, eps, result
        # Between looks a broken row runs on, which counted queries cannot afford.
        self._waits = not cases.x.is_cpu and gradient.cost[0] > 0 and judge.served.max_queries is None

    @property
    def fewest_pairs(self) -> int:
        """So many take hardly longer than one: an accelerator idles on less than an eighth of a batch."""
        return self.judge.served.batch_size // 8 if self._waits else 1

    def run(self, pairs: Pairs, options: DescentOptions, all_open: bool = True) -> None:
        """Starts from `pairs.delta`, and leaves there the best point that each pair saw.

        `all_open` is False where some of their rows may have a counterexample already.
        """
        start, batches = 0, BATCHES_PER_WAVE
        if self._waits:
            batches = max(batches, CALLS_PER_LOOK // (options.steps * self.gradient.cost[0]))

        def next_wave(batch_size: int) -> int:
            wave = pairs[start : start + batches * batch_size]
            self._wave(wave, options, all_open and not start)
            return len(wave)

        while start < len(pairs):
            start += self.judge.served.within_memory(next_wave)

    def _wave(self, best: Pairs, options: DescentOptions, all_open: bool) -> None:
        delta, momentum = best.delta.clone(), torch.zeros_like(best.delta)
        noise_scale = self._noise_scale(best)
        step_size = (
            options.step_size
            * torch.empty_like(noise_scale).uniform_(-options.octaves, 0, generator=self.generator).exp2_()
        )
        submitted = torch.ones_like(best.value)
        # Drawing noise costs as much as a step of a small model, so the steps share one draw.
        depth = min(len(best), self.judge.served.batch_size) + options.steps
        noise = delta.new_empty(depth * options.annealed, delta.shape[1]).normal_(generator=self.generator)
        live, stride, stale = torch.arange(len(best), device=delta.device), range(0), not all_open
        while stride.stop < options.steps:
            if stale and not len(live := (~self.result.found[best.case]).nonzero()[:, 0]):
                return
            batches = math.ceil(len(live) / self.judge.served.batch_size)
            stride = range(stride.stop, min(stride.stop + self._stride(batches), options.steps))
            for batch in live.tensor_split(batches):
                part, state = (
                    best[batch],
                    (delta[batch], momentum[batch], noise_scale[batch], step_size[batch]),
                )
                delta[batch], momentum[batch] = self._steps(part, *state, noise, options, stride)
                best.value[batch], best.delta[batch] = part.value, part.delta
            for spent, cost in zip((self.result.steps, self.result.queries), self.gradient.cost, strict=True):
                spent.index_add_(0, best.case[live], torch.full_like(live, cost * len(stride)))
            stale = not self.gradient.noisy and self._submit(
                best, (best.value <= 0) & (best.value < submitted)
            )
            submitted = best.value.clone()
        if self.gradient.noisy:
            self._submit(best, torch.ones_like(best.case, dtype=torch.bool))

    def _stride(self, batches: int) -> int:
        """Steps until the next look."""
        calls = batches * self.gradient.cost[0]
        return max(STRIDE, math.ceil(CALLS_PER_LOOK / calls)) if self._waits else STRIDE

    def _steps(
        self,
        best: Pairs,
        delta: Tensor,
        momentum: Tensor,
        noise_scale: Tensor,
        step_size: Tensor,
        noise: Tensor,
        options: DescentOptions,
        stride: range,
    ) -> tuple[Tensor, Tensor]:
        space, x, eps = self.space, self.cases.x[best.case], self.eps[best.case]
        objective = Objective(self.cases.goal, self.cases.anchor[best.case], best.rival)
        low, high = space.reach(x, eps, self.cases.mask_at(best.case))
        for step in stride:
            if share := options.noise_share_at(step):
                shaken = torch.addcmul(delta, noise[step : step + len(x)], noise_scale, value=share)
                _, direction = self.gradient(
                    space.move(x, shaken).clamp_(space.low, space.high), objective, eps
                )
            else:
                value, direction = self.gradient(space.query_point(x, delta, eps), objective, eps)
                self._keep(best, value, delta)
            direction = space.slope(direction).nan_to_num_(0, 0, 0)
            size = direction.abs().sum(1, keepdim=True)
            momentum.mul_(MOMENTUM).addcdiv_(direction, size.clamp_min(torch.finfo(size.dtype).tiny))
            if options.clean and step == 0:
                self.result.flat[best.case] = size[:, 0] == 0
                delta = space.norm.linear_maximiser(momentum, eps, low, high)
            else:
                delta = space.norm.step(
                    delta, momentum, step_size * options.step_share_at(step), eps, low, high
                )
        if stride.stop == options.steps:
            self._keep(best, objective.value(self.gradient.scores(space.query_point(x, delta, eps))), delta)
        return delta, momentum

    def _noise_scale(self, pairs: Pairs) -> Tensor:
        """For each pair, a noise level near the size of the coordinates that carry its perturbation."""
        eps, norm = self.eps[pairs.case], self.space.norm
        squares = (pairs.delta / eps).square_()
        typical = (squares.square().sum(1, keepdim=True) / squares.sum(1, keepdim=True)).sqrt_()
        spread = torch.empty_like(typical).uniform_(-1.3, 0.8, generator=self.generator).exp2_()
        return norm.noise_scale * eps * typical.nan_to_num_(self.space.even_share) * spread

    def _keep(self, best: Pairs, value: Tensor, delta: Tensor) -> None:
        better = (value <= best.value) | self.gradient.noisy
        best.value = torch.where(better, value, best.value)
        best.delta.lerp_(delta, better[:, None].to(delta.dtype))

    def _submit(self, pairs: Pairs, wanted: Tensor) -> bool:
        """Has the best of the wanted pairs judged for each open row. Returns whether there was any."""
        value = pairs.value.clamp_max(torch.finfo(pairs.value.dtype).max)
        ranked = replace(pairs, value=value.masked_fill(~wanted | self.result.found[pairs.case], torch.inf))
        leaders = ranked.leaders(len(self.cases))[ranked.lowest(len(self.cases)) < torch.inf]
        if len(pairs := pairs[leaders]):
            points = self.space.move(self.cases.x[pairs.case], pairs.delta)
            self.judge.submit(self.result, self.cases, pairs.case, points, self.eps[pairs.case])
        return bool(len(pairs))
