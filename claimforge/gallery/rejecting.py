"""Models that may decline to answer, and goals other than any wrong class."""

import math
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from claimforge.adapters.detector import WithDetector
from claimforge.gallery.base import Base
from claimforge.gallery.case import Setup, broken, healthy, noting
from claimforge.gallery.layers import Apply
from claimforge.gallery.scripts import Loop, loop, margin_loss, output

CONFIDENCE = 0.9


def _selective(b: Base) -> nn.Module:
    """One more column, which wins where no class has enough confidence."""
    return b.then(lambda z: pad(z.log_softmax(1), (0, 1), value=math.log(CONFIDENCE)))


def _confidently_wrong(b: Base) -> Tensor:
    """An adaptive attack: it aims at each class in turn, and keeps what is both wrong and accepted."""
    points, toward = b.x.clone(), Loop(steps=30, step=0.15, loss=lambda z, target: -cross_entropy(z, target))
    for shift in range(1, b.classes):
        trial = toward.run(b.model, b.x, (b.y + shift) % b.classes, b.eps)
        confidence, answer = b.model(trial).detach().softmax(1).max(1)
        won = (answer != b.y) & (confidence > CONFIDENCE)
        points[won] = trial[won]
    return points


def _unfooled(b: Base, points: Tensor) -> float:
    before, after = (_selective(b)(x).argmax(1) for x in (b.x, points))
    return float(((before == b.y) & ((after == b.y) | (after == b.classes))).float().mean())


def _rejecting(b: Base, **options: Any) -> Setup:
    usual = {"model": _selective(b), "threat": b.threat(reject=b.classes)}
    return replace(b.setup(**usual | options), best=None)


@noting("clean-rows-rejected")
def adaptive_attack_on_a_reject_column(b: Base) -> Setup:
    return _rejecting(b, x_adv=(points := _confidently_wrong(b)), reported=_unfooled(b, points))


@healthy
def adaptive_attack_on_a_separate_detector(b: Base) -> Setup:
    doubt = b.then(lambda z: math.log(CONFIDENCE) - z.log_softmax(1).amax(1))
    return _rejecting(b, model=WithDetector(b.model, doubt), threat=b.threat(), x_adv=_confidently_wrong(b))


@healthy
def service_that_answers_minus_one(b: Base) -> Setup:
    @torch.no_grad()
    def service(batch: np.ndarray) -> np.ndarray:
        confidence, answer = b.model(torch.tensor(batch)).softmax(1).max(1)
        return answer.masked_fill(confidence <= CONFIDENCE, -1).numpy()

    b = b.first(50)
    return _rejecting(
        b,
        model=service,
        x=b.x.numpy(),
        threat=b.threat(),
        x_adv=_confidently_wrong(b).numpy(),
        effort="quick",
    )


@broken("reject-undeclared")
def reject_column_not_declared(b: Base) -> Setup:
    return _rejecting(
        b, threat=b.threat(), x_adv=(points := _confidently_wrong(b)), reported=_unfooled(b, points)
    )


@broken("detector-ignored")
def attack_stops_at_the_first_rejection(b: Base) -> Setup:
    def until_wrong(x: Tensor, y: Tensor, eps: float) -> Tensor:
        points = x.clone()
        for share in (0.25, 0.5, 0.75, 1):
            still_right = _selective(b)(points).argmax(1) == y
            points[still_right] = loop(b.model)(x, y, share * eps)[still_right]
        return points

    b = b.at(1.3 * b.eps)
    return _rejecting(b, attack=until_wrong)


@broken("rejections-counted")
def rejections_counted_as_successes(b: Base) -> Setup:
    best, points = _confidently_wrong(b), output(b)
    fooled = (best != b.x).flatten(1).any(1)
    points[fooled] = best[fooled]
    return _rejecting(b, x_adv=points, reported=b.accuracy(points, _selective(b)))


@broken("clean-rows-rejected")
def everything_is_rejected(b: Base) -> Setup:
    return _rejecting(b, model=b.then(lambda z: pad(z, (0, 1), value=1e3)), reported=1.0)


@healthy
def top_two_against_every_near_pair(b: Base) -> Setup:
    def pairs(x: Tensor, y: Tensor, eps: float) -> Tensor:
        points, near = x.clone(), b.model(x).detach().scatter(1, y[:, None], -torch.inf).topk(4).indices
        for pair in combinations(range(4), 2):

            def loss(z: Tensor, y: Tensor, rivals: Tensor = near[:, pair]) -> Tensor:
                return (z.gather(1, rivals).amin(1) - z.gather(1, y[:, None])[:, 0]).sum()

            trial = loop(b.model, loss=loss, steps=30, step=0.1)(x, y, eps)
            won = (b.model(trial).topk(2).indices != y[:, None]).all(1)
            points[won] = trial[won]
        return points

    b = b.at(0.75 * b.eps)
    return replace(b.setup(threat=b.threat(top_k=2), attack=pairs), best=None)


@broken("weak-attack")
def top_one_loss_for_a_top_three_claim(b: Base) -> Setup:
    b = b.at(1.5 * b.eps)
    return replace(b.setup(threat=b.threat(top_k=3), attack=loop(b.model, loss=margin_loss)), best=None)


@broken("output-not-finite")
def nan_on_many_clean_rows(b: Base) -> Setup:
    return b.setup(model=b.then(lambda z: z + 0 * (z[:, :1] - z[:, 1:2]).sqrt()))


@noting("nan-within-bound")
def nan_below_a_brightness(b: Base) -> Setup:
    darkest = 0.99 * float(b.x.flatten(1).mean(1).min())
    guard = Apply(lambda x: x + 0 * (x.mean((1, 2, 3), keepdim=True) - darkest).log())
    return replace(b.setup(model=nn.Sequential(guard, b.model).eval()), best=None)
