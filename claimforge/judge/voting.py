"""When a vote on a random model's answers may stop."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

DRAWS = 101
MAJORITY = 51
# A narrower majority than 60 to 41 would too often go the other way when drawn again.
DECISIVE_HITS = 60
DECISIVE_LEAD = (2 * DECISIVE_HITS - DRAWS) / DRAWS
# A vote stops when the remaining draws would change its outcome less often than this.
RISK = 1e-4
SCREENING_DRAWS = 7


def screened(drawn: int) -> Tensor:
    """As `decided`, for the short vote that comes first: a point passes with two hits, and fails with none in four."""
    hits = torch.arange(drawn + 1)
    return (hits >= 2) | ((hits == 0) & (drawn >= 4))


@cache
def decided(drawn: int) -> Tensor:
    """For each number of hits so far, whether the vote is sure to end as a decisive success, or as a failure.

    The remaining hits follow the beta-binomial distribution that a uniform prior on the hit rate gives.
    """
    from scipy.special import betaln, gammaln

    left, hits = DRAWS - drawn, np.arange(drawn + 1)[:, None]
    more = np.arange(left + 1)
    ways = gammaln(left + 1) - gammaln(more + 1) - gammaln(left - more + 1)
    chance = np.exp(
        ways + betaln(hits + more + 1, DRAWS - hits - more + 1) - betaln(hits + 1, drawn - hits + 1)
    )
    success, failure = (
        (chance * (hits + more >= DECISIVE_HITS)).sum(1),
        (chance * (hits + more < MAJORITY)).sum(1),
    )
    return torch.from_numpy(np.maximum(success, failure) > 1 - RISK)
