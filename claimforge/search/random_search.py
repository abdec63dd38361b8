"""Searches that read only the model's scores: plain noise, and a Square-style search for any shape and norm."""

import math

import torch
from torch import Tensor

from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.result import SearchResult
from claimforge.search.gradient import note_closest
from claimforge.search.gradient_sources import GradientSource

MOST_PROPOSALS = 8


def noise_search(
    judge: Judge, cases: Cases, eps: Tensor, generator: torch.Generator, draws: int
) -> SearchResult:
    """Random points at the bound: the baseline that any real attack must beat."""
    result, space = SearchResult.empty(cases), judge.space
    for _ in range(draws):
        index = result.open
        x = cases.x[index]
        delta = space.random_corner(x, eps[index], generator, cases.mask_at(index))
        judge.submit(result, cases, index, space.move(x, delta), eps[index])
        result.queries[index] += 1
    return result


def square_search(
    judge: Judge, scorer: GradientSource, cases: Cases, eps: Tensor, generator: torch.Generator, queries: int
) -> SearchResult:
    """Changes one window at a time and keeps what lowers the margin (after Andriushchenko et al. 2020)."""
    result, space = SearchResult.empty(cases), judge.space
    windows = _Windows(space.shape, generator)
    clean = cases.margin(scorer.scores(cases.x))
    low, high = space.box_slack(cases.x, cases.mask)
    delta, value = torch.zeros_like(cases.x), torch.full_like(clean, torch.inf)
    # Proposals side by side save calls, but one after another they need fewer queries.
    spent, most = 0, MOST_PROPOSALS if judge.served.max_queries is None else 1
    while spent < queries and len(live := result.open):
        # Few rows leave room in the batch for several proposals each, of which the best is taken.
        width = min(max(judge.served.batch_size // len(live), 1), most, 1 + queries // 40)
        index = live.repeat(width)
        proposal = delta[index]
        share = 0.4 * 2 ** (-7 * (spent / queries) ** 0.6) if spent else 1.0
        for part, budget in zip(proposal.chunk(width), eps[index].chunk(width), strict=True):
            windows.change(part, budget, share, space.norm.order)
        proposal = space.norm.shrink(proposal.clamp_(low[index], high[index]), eps[index])
        tried = cases[index]
        margins = tried.margin(scorer.scores(space.query_point(tried.x, proposal, eps[index])))
        best, which = margins.reshape(width, -1).min(0)
        kept = (best <= value[live]).nonzero()[:, 0]  # ties move too, or a flat stretch is never crossed
        news = live[(best <= 0) & (best < value[live])]
        value[live[kept]], delta[live[kept]] = best[kept], proposal[which[kept] * len(live) + kept]
        result.queries[live] += width
        spent += width
        if not scorer.noisy:
            judge.submit(result, cases, news, space.move(cases.x[news], delta[news]), eps[news])
    if scorer.noisy:
        judge.submit(result, cases, result.open, space.move(cases.x, delta)[result.open], eps[result.open])
    note_closest(result, value, clean)
    return result


class _Windows:
    """Squares with one sign per channel for images; scattered features, each with its own sign, otherwise."""

    def __init__(self, shape: tuple[int, ...], generator: torch.Generator) -> None:
        self.generator = generator
        self.host = torch.Generator().manual_seed(generator.initial_seed())
        layout = torch.arange(math.prod(shape), device=generator.device).reshape(shape)
        if len(shape) == 3 and shape[2] <= 4 < shape[0]:
            layout = layout.permute(2, 0, 1)
        is_image = len(shape) > 1 and min(layout.shape[-2:]) >= 12
        self.layout = layout.reshape(-1, *layout.shape[-2:]) if is_image else layout.reshape(-1)

    def _pick(self, share: float) -> Tensor:
        """(groups, members): coordinates, grouped by those that move together."""
        if self.layout.ndim == 1:
            count = max(1, round(share * len(self.layout)))
            return self.layout[torch.randperm(len(self.layout), generator=self.host)[:count], None]
        if share == 1:  # vertical stripes, the best start that is known
            return self.layout.transpose(1, 2).flatten(0, 1)
        sides = [max(1, round(math.sqrt(share) * n)) for n in self.layout.shape[1:]]
        top, left = (
            int(torch.randint(n - side + 1, (), generator=self.host))
            for n, side in zip(self.layout.shape[1:], sides, strict=True)
        )
        return self.layout[:, top : top + sides[0], left : left + sides[1]].flatten(1)

    def change(self, delta: Tensor, eps: Tensor, share: float, order: float) -> None:
        window = self._pick(share)
        draw = delta.new_empty(len(delta), len(window), 1).uniform_(-1, 1, generator=self.generator)
        size = eps[..., None] / window.numel() ** (1 / order)
        if math.isinf(order) or share == 1:
            delta[:, window] = (draw.sign() * size).expand(-1, -1, window.shape[1])
        else:
            delta[:, window] += draw * size
