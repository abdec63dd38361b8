"""A goal as a choice among ways to reach it, each of which is linear in the scores."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from claimforge.proof.closed_form import largest_falls
from claimforge.proof.region import Region
from claimforge.threat.goal import Goal, Targeted

Leads = list[tuple[int, int]]
"""Pairs of classes. The goal is reached where the first of each pair has lost its lead over the second."""


def open_ways(region: Region, goal: Goal, anchor: int) -> Iterator[tuple[Leads, np.ndarray | None]]:
    """Those that no quick bound rules out, likeliest first, each with any point that is worth a try."""
    others = [other for other in range(len(region.base)) if other != anchor]
    if isinstance(goal, Targeted):
        spare, points = _spare(region, leads := [(other, anchor) for other in others])
        if not (spare > 0).any():
            yield leads, points[spare.argmax()]
        return
    rivals = [other for other in others if other != goal.reject]
    spare, points = _spare(region, [(anchor, rival) for rival in rivals])
    for chosen in combinations([i for i in spare.argsort() if not spare[i] > 0], goal.top_k):
        leads = [(anchor, rivals[i]) for i in chosen]
        # The answer is accepted when the best rival also passes the class that rejects.
        for accepted in [[]] if goal.reject is None else [[(goal.reject, rivals[i])] for i in chosen]:
            yield leads + accepted, points[chosen[-1]]


def _spare(region: Region, leads: Leads) -> tuple[np.ndarray, list[np.ndarray | None]]:
    """A bound on what is left of each lead at the worst. Above zero, the lead cannot be lost."""
    first, second = np.array(leads).T
    spare = region.base[first] - region.base[second] - [region.allowance(*pair) for pair in leads]
    if len(region.leaves):
        starts = np.unique(region.model.trees.tree[region.leaves], return_index=True)[1]
        values = region.values.toarray()
        return spare + np.minimum.reduceat(values[:, first] - values[:, second], starts).sum(0), [None] * len(
            leads
        )
    falls, points = largest_falls(region, (region.slopes[:, first] - region.slopes[:, second]).T)
    return spare + (region.jumps[:, first] - region.jumps[:, second]).clip(max=0).sum(0) - falls, list(points)
