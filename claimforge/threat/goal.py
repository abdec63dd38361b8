"""What counts as a correct answer and as a successful attack. The judge, the search and `verify` all ask here.

Each row has an `anchor`: the class that its goal is about. Only tensor methods are used, so that this
module loads without torch.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

    from claimforge.evidence.schema import ThreatRecord

NO_ANSWER = -1
ANY_RIVAL = -1


@dataclass(frozen=True)
class Goal:
    """Untargeted: any class but the label, which is the anchor."""

    sign = 1
    """1 when the attacker lowers the anchor's score, and -1 when it raises it."""

    def untargeted(self) -> Goal:
        return self

    def answers(self, scores: Tensor, anchor: Tensor) -> Tensor:
        """The class that the model gives each point."""
        return predictions(scores)

    def reached(self, answers: Any, anchor: Any) -> Any:
        """Which answers are successes. Tensors, arrays and columns all work."""
        return (answers != anchor) & (answers >= 0)

    def margin(self, scores: Tensor, anchor: Tensor) -> Tensor:
        """Below zero where the goal is reached. A NaN score never reaches it."""
        return (self.sign * _lead(scores, anchor)).nan_to_num(nan=math.inf)

    def rivals(self, scores: Tensor, anchor: Tensor, count: int) -> Tensor:
        """(rows, at most `count`): the classes that are worth a search of their own, nearest first."""
        known = scores.nan_to_num()  # a class with a score of -inf must still rank above the label itself
        return _without(known, anchor).topk(min(count, scores.shape[1] - 1), dim=1).indices

    def margin_against(self, scores: Tensor, anchor: Tensor, rival: Tensor) -> Tensor:
        """The margin against one rival, or the true margin for ANY_RIVAL and once that is below zero."""
        true = self.margin(scores, anchor)
        lead = (_score(scores, anchor) - _score(scores, rival.clamp_min(0))).nan_to_num(nan=math.inf)
        return true.where((rival == ANY_RIVAL) | (true < 0), lead)

    def weights(self, scores: Tensor, anchor: Tensor, rival: Tensor) -> Tensor:
        """The weighted sum of scores that a gradient step should raise."""
        # A hard maximum zigzags between near rivals. They share the weight, less so as the margin closes.
        width = 0.3 * _lead(scores, anchor).nan_to_num(nan=math.inf).abs()[:, None] + 1e-20
        others = _without(scores, anchor)
        nearest = ((others - others.amax(1, keepdim=True)) / width).softmax(1)
        chosen = scores.new_zeros(scores.shape).scatter_(1, rival.clamp_min(0)[:, None], 1.0)
        return self.sign * nearest.where(rival[:, None] == ANY_RIVAL, chosen).scatter_(
            1, anchor[:, None], -1.0
        )


@dataclass(frozen=True)
class Targeted(Goal):
    """One chosen class, which is the anchor."""

    sign = -1

    def untargeted(self) -> Goal:
        return Goal()

    def reached(self, answers: Any, anchor: Any) -> Any:
        return answers == anchor

    def rivals(self, scores: Tensor, anchor: Tensor, count: int) -> Tensor:
        return anchor.new_full((len(anchor), 1), ANY_RIVAL)


def goal_of(threat: ThreatRecord) -> Goal:
    return Targeted() if threat.targeted else Goal()


def predictions(scores: Tensor) -> Tensor:
    """The first highest score of each row."""
    return scores.argmax(1).masked_fill(scores.isnan().any(1), NO_ANSWER)


def _score(scores: Tensor, classes: Tensor) -> Tensor:
    return scores.gather(1, classes[:, None])[:, 0]


def _without(scores: Tensor, classes: Tensor) -> Tensor:
    return scores.scatter(1, classes[:, None], -math.inf)


def _lead(scores: Tensor, anchor: Tensor) -> Tensor:
    return _score(scores, anchor) - _without(scores, anchor).amax(1)
