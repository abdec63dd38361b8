"""A search that sees only labels: it walks along the decision boundary.

The normal is estimated from the labels of nearby points (after Chen, Jordan and Wainwright 2020). The walk
then turns toward the point that would be nearest if the boundary were flat.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from claimforge.devices import in_fixed_order
from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.result import SearchResult
from claimforge.search.selection import lowest_of_each

# How far to turn, and how much to trust the other walkers.
TRIES = ((1.0, 2.0), (0.6, 0.5), (0.25, 0.0))
BISECTIONS = 6
CENTRINGS = 7
TURN = len(TRIES) * (BISECTIONS + 1) + CENTRINGS  # queries, besides the probes
SPREAD = 0.4
MEMORY = 0.9
MOST_STARTS = 8
MOST_VALUES = 2**21  # held at once


@dataclass
class _Walkers:
    """Each stands just past the boundary of its case, at `delta`."""

    case: Tensor
    delta: Tensor
    length: Tensor
    normal: Tensor
    beyond: Tensor
    """The class on the far side."""

    def __getitem__(self, index: Tensor) -> "_Walkers":
        return _Walkers(*(field[index] for field in vars(self).values()))

    def leaders(self, count: int) -> "_Walkers":
        """The nearest few of each case."""
        return self[lowest_of_each(self.case, self.length, count)]


def boundary_search(
    judge: Judge, donors: Cases, cases: Cases, eps: Tensor, generator: torch.Generator, queries: int
) -> SearchResult:
    """Starts toward near `donors` of several classes, whose labels are the model's answers; the best go on."""
    walk = _BoundaryWalk(judge, cases, eps, generator)
    count = min(max(queries // 150, 1), MOST_STARTS)
    walkers = walk.start(donors, count, min(BISECTIONS, queries - 2))
    spent, turn = count * (BISECTIONS + 1), 0
    nearest = torch.full_like(eps[:, 0], torch.inf)
    while True:
        nearest.scatter_reduce_(0, walkers.case, walkers.length, "amin")
        walk.submit(walkers)
        turn += 1
        # Several starts share the first half of the queries, fewer and fewer of them.
        count = max(1, min(count, queries // 400, math.ceil(MOST_STARTS * 2 ** (-6 * spent / queries))))
        walkers = walkers[~walk.result.found[walkers.case]].leaders(count)
        probes = min(round(math.sqrt(turn * max(queries / count, 400))), (queries - spent) // count - TURN)
        if probes < 4 or not len(walkers.case):
            break
        walkers.normal = MEMORY * walkers.normal + walk.normal(walkers, probes)
        walk.turn(walkers)
        spent += count * (probes + TURN)
    walk.result.closest = (1 - eps[:, 0] / nearest).clamp(0, 1).float()
    return walk.result


class _BoundaryWalk:
    def __init__(self, judge: Judge, cases: Cases, eps: Tensor, generator: torch.Generator) -> None:
        self.judge, self.space, self.norm, self.cases = judge, judge.space, judge.space.norm, cases
        self.eps, self.generator, self.result = eps, generator, SearchResult.empty(cases)
        self.low, self.high = self.space.box_slack(cases.x, cases.mask)

    def reaches(self, case: Tensor, deltas: Tensor) -> Tensor:
        return self.cases.goals(case).reached(self.classes(case, deltas))

    def classes(self, case: Tensor, deltas: Tensor) -> Tensor:
        """`deltas` is (tries, walkers, features), inside the box."""
        rows, flat = case.repeat(len(deltas)), deltas.flatten(0, 1)
        self.result.queries += torch.bincount(rows, minlength=len(self.cases))
        points = self.space.query_point(
            self.cases.x[rows], flat, self.norm.measure(flat)[:, None] * 1.1 + 1e-30
        )
        return self.cases.goals(rows).answers(self.judge.served.scores(points)).reshape(deltas.shape[:2])

    def submit(self, walkers: _Walkers) -> None:
        close = walkers[walkers.length <= self.eps[walkers.case, 0] * 1.0001].leaders(1)
        points = self.space.move(self.cases.x[close.case], close.delta)
        self.judge.submit(self.result, self.cases, close.case, points, self.eps[close.case])

    def start(self, donors: Cases, count: int, bisections: int) -> _Walkers:
        cases = self.cases
        apart = self.space.apart(cases.x, donors.x)
        apart *= torch.empty_like(apart).uniform_(
            1, 1.25, generator=self.generator
        )  # a repeat starts elsewhere
        apart.masked_fill_(~cases.reached(donors.labels[:, None]).T, torch.inf)
        chosen = []
        for _ in range(count):
            distance, donor = apart.min(1)
            chosen.append(donor.masked_fill(distance.isinf(), -1))
            apart = torch.where(donors.labels == donors.labels[donor, None], 2 * apart, apart)
            apart.scatter_(1, donor[:, None], torch.inf)
        turn, case = (torch.stack(chosen) >= 0).nonzero().T
        donor = torch.stack(chosen)[turn, case]
        delta = self.space.offset(cases.x[case], donors.x[donor])
        delta = delta.clamp(self.low[case], self.high[case])
        walkers = _Walkers(
            case, delta, self.norm.measure(delta), torch.zeros_like(delta), donors.labels[donor]
        )
        if len(case):
            self._approach(walkers, delta[None], self.eps[case, 0], bisections)
        return walkers

    def _approach(self, walkers: _Walkers, tries: Tensor, near: Tensor, bisections: int) -> None:
        """Moves each walker to whichever of its tries can be shrunk furthest, down to `near`."""
        everyone, radius = torch.arange(len(near), device=near.device), near
        for _ in range(bisections + 1):
            shrunk = self.norm.shrink(tries.flatten(0, 1), radius.repeat(len(tries))[:, None]).reshape(
                tries.shape
            )
            classes = self.classes(walkers.case, shrunk)
            hit, which = self.cases.goals(walkers.case).reached(classes).max(0)
            hit &= radius <= walkers.length
            walkers.beyond = torch.where(hit, classes[which, everyone], walkers.beyond)
            walkers.delta = torch.where(hit[:, None], shrunk[which, everyone], walkers.delta)
            walkers.length, near = torch.where(hit, radius, walkers.length), torch.where(hit, near, radius)
            radius = (near * walkers.length).sqrt()

    def normal(self, walkers: _Walkers, probes: int) -> Tensor:
        """Which way the far side lies, weighted by the number of probes that say so."""
        case, delta = walkers.case, walkers.delta
        spread = SPREAD * delta.square().mean(1, keepdim=True).sqrt()
        spread = spread.clamp_min(self.space.grid or 0).minimum((self.high - self.low)[case] / 2)
        # Probes tell most when half of them cross: so from a point on the boundary, and clear of the box.
        low, high = self.low[case] + spread, self.high[case] - spread
        stretch, jump = torch.ones_like(delta[:, :1]), 0.12
        for _ in range(CENTRINGS):
            hit = self.reaches(case, (delta * stretch).clamp(low, high)[None]).T
            stretch, jump = stretch + jump * (1 - 2 * hit.to(delta.dtype)), jump / 2
        centre = (delta * stretch).clamp(low, high)
        signed, total, balance = torch.zeros_like(delta), torch.zeros_like(delta), torch.zeros_like(stretch)
        for chunk in torch.arange(probes).split(max(1, MOST_VALUES // delta.numel())):
            noise = self._noise(len(chunk) * len(delta), probes).reshape(len(chunk), *delta.shape)
            side = 2 * self.reaches(case, torch.addcmul(centre, spread, noise))[..., None].to(delta.dtype) - 1
            signed, total, balance = (
                signed + (side * noise).sum(0),
                total + noise.sum(0),
                balance + side.sum(0),
            )
        return signed - total * balance / probes

    def _noise(self, count: int, probes: int) -> Tensor:
        """Random signs. In a large image they come in blocks, since a few probes cannot resolve every pixel."""
        shape, x = self.space.shape, self.cases.x
        block = round(math.sqrt(self.space.size / (4 * probes + 200)))
        if len(shape) < 2 or not 1 < block < min(shape[-2:]):
            return x.new_empty(count, self.space.size).uniform_(-1, 1, generator=self.generator).sign_()
        shift = torch.randint(block, (2,), generator=self.generator, device=x.device)
        down, across = (
            (torch.arange(n, device=x.device) + s) // block for n, s in zip(shape[-2:], shift, strict=True)
        )
        coarse = x.new_empty(count, *shape[:-2], *(n // block + 2 for n in shape[-2:]))
        return coarse.uniform_(-1, 1, generator=self.generator).sign_()[..., down, :][..., across].flatten(1)

    def turn(self, walkers: _Walkers) -> None:
        case, length = walkers.case, walkers.length
        # Boundaries between the same two classes tend to face the same way, so walkers pool what they know.
        pair = (self.cases.labels[case] * self.judge.served.classes + walkers.beyond).unique(
            return_inverse=True
        )[1]
        with in_fixed_order(walkers.normal):
            pooled = torch.zeros_like(walkers.normal).index_add_(0, pair, walkers.normal)[pair]
        own, pooled = (torch.nn.functional.normalize(normal) for normal in (walkers.normal, pooled))
        room = length[:, None], self.low[case], self.high[case]
        tries = torch.stack(
            [
                walkers.delta.lerp(self.norm.linear_maximiser(own + trust * pooled, *room), step_size)
                for step_size, trust in TRIES
            ]
        )
        self._approach(walkers, tries, (0.6 * length).maximum(self.eps[case, 0]), BISECTIONS)
