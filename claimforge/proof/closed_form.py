"""How far a linear model's margin can fall within a ball and a box."""

import numpy as np
import torch

from claimforge.proof.domain import WIDER
from claimforge.proof.region import Region


def largest_falls(region: Region, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `slopes`: a bound on how far slopes . change can fall, and the point that comes nearest.

    The bound is the Lagrangian dual, which holds at any price of the budget. It is tight at the optimum's
    price, so an inexact optimum can lose a proof but never make a false one.
    """
    domain, norm = region.domain, region.domain.norm
    unit = domain.scale * domain.limit
    low, high = (np.nan_to_num(end - region.origin) / unit for end in (region.low, region.high))
    direction = -slopes * unit
    parts = direction, np.ones((len(slopes), 1)), low[None], high[None]
    best = norm.linear_maximiser(*map(torch.from_numpy, parts)).numpy()
    worth, room = np.abs(direction), np.where(direction > 0, high, -low)
    if norm.separable:
        return (worth * room).sum(1), region.origin + best * unit
    rate = worth / np.maximum(norm.order * np.abs(best) ** (norm.order - 1), 1e-30)
    price = (rate * (np.abs(best) < room * (1 - WIDER))).max(1, keepdims=True)
    move = (
        room * (worth > price) if norm.order == 1 else np.minimum(room, worth / np.maximum(2 * price, 1e-300))
    )
    falls = (worth * move - price * norm.cost(move)).sum(1) + price[:, 0] * (1 + WIDER)
    return falls, region.origin + best * unit
