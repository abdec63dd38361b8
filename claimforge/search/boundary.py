"""A search that sees only labels: it walks along the decision boundary (after Chen, Jordan and Wainwright 2020)."""

import math

import torch
from torch import Tensor

from claimforge.judge.cases import Cases
from claimforge.judge.haul import Haul
from claimforge.judge.judge import Judge, predictions

BISECTIONS = 7


def boundary_search(
    judge: Judge, donors: Cases, cases: Cases, eps: Tensor, generator: torch.Generator, queries: int
) -> Haul:
    """Starts from the nearest of `donors` that reaches the goal. Their labels are the model's answers."""
    haul = Haul.empty(cases)
    usable = cases.reached(donors.labels[:, None]).T
    apart = torch.cdist(cases.x, donors.x).masked_fill_(~usable, torch.inf)
    delta = judge.space.offset(cases.x, donors.x[apart.argmin(1)])
    normal = torch.zeros_like(delta)
    spent = turn = 0
    while len(live := (usable.any(1) & ~haul.found).nonzero()[:, 0]):
        walk = _Walk(judge, cases[live])
        delta[live] = walk.approach(delta[live], eps[live])
        close = live[judge.space.norm.measure(delta[live]) <= eps[live, 0] * 1.001]
        judge.submit(haul, cases, close, judge.space.move(cases.x[close], delta[close]), eps[close])
        turn += 1
        probes = min(round(24 * math.sqrt(turn)), queries - spent - 2 * BISECTIONS)
        if probes > 0:
            normal[live] = 0.6 * normal[live] + walk.normal(delta[live], probes, generator)
            delta[live] = walk.stride(delta[live], normal[live], 1 / math.sqrt(turn))
        haul.queries[live] += walk.asked
        spent += walk.asked
        if probes <= 0:
            break
    return haul


class _Walk:
    def __init__(self, judge: Judge, cases: Cases) -> None:
        self.served, self.space, self.cases = judge.served, judge.space, cases
        self.low, self.high = self.space.room(cases.x)
        self.asked = 0

    def reaches(self, deltas: Tensor) -> Tensor:
        """`deltas` is (tries, rows, features)."""
        self.asked += len(deltas)
        x = self.cases.x.repeat(len(deltas), 1)
        deltas = deltas.clamp(self.low, self.high).flatten(0, 1)
        points = self.space.visit(x, deltas, self.space.norm.measure(deltas)[:, None])
        return self.cases.reached(predictions(self.served.scores(points)).reshape(-1, len(self.cases)))

    def approach(self, delta: Tensor, eps: Tensor) -> Tensor:
        """Shrinks toward the clean point, as far as the boundary or eps."""
        norm = self.space.norm
        inside = self.reaches(norm.shrink(delta, eps)[None]).T
        near, far = eps, torch.where(inside, eps, norm.measure(delta)[:, None].clamp_min(eps))
        for _ in range(BISECTIONS):
            middle = (near * far).sqrt()
            hit = self.reaches(norm.shrink(delta, middle)[None]).T
            near, far = torch.where(hit, near, middle), torch.where(hit, middle, far)
        return norm.shrink(delta, torch.where(inside, eps, far))

    def normal(self, delta: Tensor, probes: int, generator: torch.Generator) -> Tensor:
        """Which way the far side lies, from the labels of random points around the boundary."""
        spread = 0.2 * delta.square().mean(1, keepdim=True).sqrt()
        signed, total, balance = torch.zeros_like(delta), torch.zeros_like(delta), torch.zeros_like(spread)
        for chunk in torch.arange(probes).split(max(1, 2**21 // delta.numel())):
            noise = delta.new_empty(len(chunk), *delta.shape).uniform_(-1.7, 1.7, generator=generator)
            side = 2 * self.reaches(delta + spread * noise)[..., None].to(delta.dtype) - 1
            signed, total, balance = (
                signed + (side * noise).sum(0),
                total + noise.sum(0),
                balance + side.sum(0),
            )
        return (signed - total * balance / probes) / probes

    def stride(self, delta: Tensor, normal: Tensor, share: float) -> Tensor:
        """The longest of three steps along the normal that stays on the far side."""
        norm = self.space.norm
        step = norm.extreme(normal, share * norm.measure(delta)[:, None], self.low - delta, self.high - delta)
        tries = torch.stack([delta + step / 4**k for k in range(3)])
        for tried, hit in zip(tries.flip(0), self.reaches(tries).flip(0), strict=True):
            delta = torch.where(hit[:, None], tried, delta)
        return delta
