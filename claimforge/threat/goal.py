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

ABSTAIN = -1
"""The label with which a model declines to answer, unless the data has that label too."""
# In place of a class, in memory and in the row table.
NO_ANSWER, REJECTED = -1, -2
ANY_RIVAL = -1


@dataclass(frozen=True)
class Goal:
    """Untargeted: any class but the label, which is the anchor."""

    reject: int | None = None
    """The column of the scores that means "no answer"."""

    top_k: int = 1

    sign = 1
    """1 when the attacker lowers the anchor's score, and -1 when it raises it."""

    def untargeted(self) -> Goal:
        return self

    def answers(self, scores: Tensor, anchor: Tensor) -> Tensor:
        """The class that the model gives each point."""
        classes = predictions(scores)
        return classes if self.reject is None else classes.masked_fill(classes == self.reject, REJECTED)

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
        return Goal() if self.reject is None else Accepted(self.reject)

    def reached(self, answers: Any, anchor: Any) -> Any:
        return answers == anchor

    def rivals(self, scores: Tensor, anchor: Tensor, count: int) -> Tensor:
        return anchor.new_full((len(anchor), 1), ANY_RIVAL)


@dataclass(frozen=True)
class Accepted(Goal):
    """Untargeted, with further conditions: the model must not reject, and `top_k` classes must pass the label.

    Each condition is a difference of two scores, and the margin is the largest of them.
    """

    def answers(self, scores: Tensor, anchor: Tensor) -> Tensor:
        """The label, for as long as it is among the best `top_k`. A tie goes to the earlier class, as in argmax."""
        classes = super().answers(scores, anchor)
        others, own = self._others(scores, anchor), _score(scores, anchor)[:, None]
        earlier = anchor.new_ones(scores.shape[1]).cumsum(0) <= anchor[:, None]
        above = ((others > own) | ((others == own) & earlier)).sum(1)
        return classes if self.top_k == 1 else anchor.where((classes >= 0) & (above < self.top_k), classes)

    def margin(self, scores: Tensor, anchor: Tensor) -> Tensor:
        return self._largest(scores, anchor, anchor.new_full(anchor.shape, ANY_RIVAL))

    def rivals(self, scores: Tensor, anchor: Tensor, count: int) -> Tensor:
        """The classes that could come last of those that pass the label."""
        available = scores.shape[1] - 1 - (self.reject is not None)
        ranked = self._others(scores.nan_to_num(), anchor).topk(min(self.top_k - 1 + count, available), dim=1)
        return ranked.indices[:, self.top_k - 1 :]

    def margin_against(self, scores: Tensor, anchor: Tensor, rival: Tensor) -> Tensor:
        true = self.margin(scores, anchor)
        return true.where(true < 0, self._largest(scores, anchor, rival))

    def weights(self, scores: Tensor, anchor: Tensor, rival: Tensor) -> Tensor:
        raised, lowered = self._conditions(scores, anchor, rival)
        unmet = (scores.gather(1, lowered) - scores.gather(1, raised)).nan_to_num()
        share = (unmet / (0.3 * unmet.amax(1, keepdim=True).abs() + 1e-20)).softmax(1)
        weights = scores.new_zeros(scores.shape)
        for i in range(share.shape[1]):  # one at a time: CUDA adds to the same class in any order
            weights.scatter_add_(1, raised[:, i, None], share[:, i, None])
            weights.scatter_add_(1, lowered[:, i, None], -share[:, i, None])
        return weights

    def _others(self, scores: Tensor, anchor: Tensor) -> Tensor:
        others = _without(scores, anchor)
        return others if self.reject is None else _without(others, anchor.new_full(anchor.shape, self.reject))

    def _conditions(self, scores: Tensor, anchor: Tensor, rival: Tensor) -> tuple[Tensor, Tensor]:
        """Two tables of classes, (rows, conditions): each of the first must pass its partner in the second."""
        others = self._others(scores.nan_to_num(), anchor)
        chosen = others.scatter(1, rival.clamp_min(0)[:, None], math.inf).where(
            rival[:, None] != ANY_RIVAL, others
        )
        raised = chosen.topk(self.top_k, dim=1).indices
        if self.reject is not None:
            raised = raised.repeat(1, 2)[:, : self.top_k + 1]
        lowered = anchor[:, None].repeat(1, raised.shape[1])
        if self.reject is not None:
            raised[:, -1] = raised.gather(1, others.gather(1, raised).argmax(1, keepdim=True))[:, 0]
            lowered[:, -1] = self.reject
        return raised, lowered

    def _largest(self, scores: Tensor, anchor: Tensor, rival: Tensor) -> Tensor:
        raised, lowered = self._conditions(scores, anchor, rival)
        return (scores.gather(1, lowered) - scores.gather(1, raised)).amax(1).nan_to_num(nan=math.inf)


def goal_of(threat: ThreatRecord) -> Goal:
    column = None if threat.reject == ABSTAIN else threat.reject
    if threat.targeted:
        return Targeted(column)
    return Goal() if column is None and threat.top_k == 1 else Accepted(column, threat.top_k)


def predictions(scores: Tensor) -> Tensor:
    """The first highest score of each row. A row of -inf stands for a rejection."""
    best, classes = scores.max(1)
    return classes.masked_fill(best == -math.inf, REJECTED).masked_fill(scores.isnan().any(1), NO_ANSWER)


def _score(scores: Tensor, classes: Tensor) -> Tensor:
    return scores.gather(1, classes[:, None])[:, 0]


def _without(scores: Tensor, classes: Tensor) -> Tensor:
    return scores.scatter(1, classes[:, None], -math.inf)


def _lead(scores: Tensor, anchor: Tensor) -> Tensor:
    return _score(scores, anchor) - _without(scores, anchor).amax(1)
