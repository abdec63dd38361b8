"""How far the audited evaluation's count is from ours. It asks the model nothing."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from claimforge.judge.ledger import AUDITED, POOLED
from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.contract import Contract
from claimforge.measures import DEVIATIONS
from claimforge.search.searcher import SOURCES

ACCESS = ("labels", "scores", "gradients")  # from least to most
FEWEST_SUCCESSES = 3


class Gap(NamedTuple):
    unclaimed: Tensor
    """The missed rows on which the attack does not even claim a success."""
    missed: int
    """Rows broken by a search of ours that sees no more than the declared attacker, but not by the attack."""
    narrow: int
    """Further rows of a random model on which our points won only a narrow majority."""
    successes: int
    """Its valid ones, or as many as a reported number leaves room for."""
    claims_none: bool
    rows: int
    beyond_access: int = 0
    """Further rows that only searches which see more than the declared attacker broke."""

    @property
    def size(self) -> int:
        """A narrow majority goes the other way about half of the time when it is drawn again."""
        return self.missed + self.narrow // 2

    @property
    def attack_works(self) -> bool:
        """However the controls went, it plainly fires on this model."""
        return self.successes >= max(FEWEST_SUCCESSES, self.size)


@rung("gap", "Comparing the counts", check="effort")
def run(audit: AuditContext, evaluation: Evaluation, contract: Contract | None = None) -> RungResult | None:
    ledger, total, allowed = (
        audit.ledger,
        len(audit.ledger.evaluated),
        ACCESS.index(audit.space.threat.access),
    )
    fair = [source for source, (_, access) in SOURCES.items() if ACCESS.index(access) <= allowed]
    ours = ledger.by([*fair, *POOLED])
    if contract:
        narrow = ledger.tie & ~ledger.broken & ~contract.valid & audit.served.traits.randomized
        missed, successes = int((ours & ~contract.valid).sum()), int(contract.valid.sum())
        unclaimed = ledger.rows[ours & ~contract.claimed]
        gap = Gap(unclaimed, missed, int(narrow.sum()), successes, not torch.any(contract.claimed), total)
    elif evaluation.reported is not None:
        successes = _room_for_successes(audit, evaluation.reported)
        gap = Gap(ledger.rows[ours], int(ours.sum()) - successes, 0, successes, not successes, total)
    else:
        return None
    gap = gap._replace(
        beyond_access=int((ledger.broken & ~ours & ~(contract.valid if contract else ours)).sum())
    )
    return RungResult("passed", "", gap, fired={AUDITED: True} if gap.attack_works else {})


def sampling_error(audit: AuditContext, share: float) -> float:
    """The standard error of a share of this subsample, against the whole data that the user may have counted."""
    rows, whole = len(audit.sample.x), audit.sample.source.drawn_from
    return math.sqrt(max(share * (1 - share), 1 / rows) / rows * (1 - rows / whole)) if whole else 0.0


def _room_for_successes(audit: AuditContext, reported: float) -> int:
    """The most correct rows that the number can count as broken: of those attacked, of all, or of the whole data."""
    ledger = audit.ledger
    reported -= DEVIATIONS * sampling_error(audit, reported)
    right = int((ledger.prediction == ledger.labels).sum())
    readings = len(ledger.correct) - reported * len(ledger.evaluated), right - reported * len(ledger.rows)
    return min(max(round(max(readings)), 0), len(ledger.correct))
