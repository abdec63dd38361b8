"""Is low clean accuracy the model's own, or would other labels or other preprocessing raise it?"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters.served import ModelError, attempt
from claimforge.claims.wording import percent
from claimforge.errors import InputError
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.preflight import Preflight
from claimforge.measures import Count
from claimforge.threat.goal import REJECTED

ROWS = 96
# Above this accuracy, no alternative is tried.
BEYOND_SUSPICION = 0.9
FEWEST_IN_MINORITY = 5


class Alternative(NamedTuple):
    change: str
    accuracy: float
    rows: int


class CleanAccuracy(NamedTuple):
    accuracy: float
    """Over the rows that the model does not reject."""
    chance: float
    """What the same answers would score against shuffled labels."""
    classes: int
    stray_labels: int
    """Labels that are none of the model's classes."""
    rows: int
    attackable: int
    rejected: Count
    better_labels: Alternative | None = None
    better_inputs: Alternative | None = None
    tried_other_ranges: bool = False
    only_rejects: bool = False
    """It gets no row right, or has a single answer beside rejecting, as when -1 is really a class."""


@rung(
    "clean-accuracy",
    "Checking the labels",
    check="preflight",
    queries=lambda work: 8 * min(work.rows, ROWS),
    holds_for="model",
)
def run(audit: AuditContext, preflight: Preflight) -> RungResult:
    ledger, classes = audit.ledger, audit.served.classes
    right, rejected = Count(len(ledger.correct), len(ledger.evaluated)), ledger.prediction == REJECTED
    answered = ledger.prediction >= 0
    labels, prediction = ledger.labels[answered], ledger.prediction[answered]
    chance = _chance(labels, prediction, classes, ledger.goal.top_k)
    summary = f"Clean accuracy is {percent(right.share if right.rows else None)}."
    shown = {"clean_accuracy": right.share if right.rows else None, "chance": chance}
    if preflight.unusable:
        return RungResult("passed", summary, None, shown)
    accuracy, strays = (
        Count.of(prediction == labels).share,
        int(((ledger.labels < 0) | (ledger.labels >= classes)).sum()),
    )
    one_answer = (
        len(prediction.unique()) == 1 < len(ledger.labels.unique()) and Count.of(rejected).share > 0.25
    )
    measured = CleanAccuracy(
        accuracy,
        chance,
        classes,
        strays,
        len(labels),
        right.hits,
        Count.of(rejected[ledger.evaluated]),
        only_rejects=bool(rejected.any()) and (not len(labels) or one_answer),
    )
    if len(labels) and accuracy < BEYOND_SUSPICION:
        better_inputs, tried = (None, False) if strays else _better_inputs(audit)
        better_labels = _better_labels(labels, prediction, classes) if ledger.goal.top_k == 1 else None
        measured = measured._replace(
            better_labels=better_labels, better_inputs=better_inputs, tried_other_ranges=tried
        )
    return RungResult("passed", summary, measured, shown)


def _chance(labels: Tensor, prediction: Tensor, classes: int, top_k: int) -> float:
    """With hardly a second class in the sample, shuffling changes nothing, so all classes are taken as equal."""
    shares = torch.stack(
        [values.clamp(0, classes - 1).bincount(minlength=classes) for values in (labels, prediction)]
    )
    if top_k > 1 or len(labels) - int(shares[0].max()) < FEWEST_IN_MINORITY:
        return top_k / classes
    return float(shares.prod(0).sum()) / len(labels) ** 2


def _clearly_better(new: Tensor, old: Tensor) -> bool:
    wins, losses = int((new & ~old).sum()), int((old & ~new).sum())
    return wins - losses >= max(0.1 * len(new), 3 * math.sqrt(wins + losses), 1)


def _better_labels(labels: Tensor, prediction: Tensor, classes: int) -> Alternative | None:
    right = prediction == labels
    for shift in (-1, 1):
        shifted = prediction == (labels + shift) % classes
        if _clearly_better(shifted, right):
            change = "swapped" if classes == 2 else f"shifted by {shift:+d}"
            return Alternative(f"the labels {change}", Count.of(shifted).share, len(right))
    # Each half is relabelled by the matching learnt on the other, or any small sample would fit.
    odd, matched = torch.arange(len(labels)) % 2 == 1, torch.empty_like(right)
    answers, truth = prediction.clamp_min(0), labels.clamp(0, classes - 1)
    for half in (odd, ~odd):
        matched[half] = _matching(answers[~half], truth[~half], classes)[answers[half]] == truth[half]
    if _clearly_better(matched, right):
        return Alternative("the classes in another order", Count.of(matched).share, len(right))
    return None


def _matching(answers: Tensor, truth: Tensor, classes: int) -> Tensor:
    """For each predicted class, the label that it goes with: commonest pairs first, each used once."""
    pairs, counts = np.unique(torch.stack([answers, truth], 1).numpy(), axis=0, return_counts=True)
    chosen: dict[int, int] = {}
    taken = set()
    for answer, label in pairs[np.argsort(-counts, kind="stable")].tolist():
        if answer not in chosen and label not in taken:
            chosen[answer] = label
            taken.add(label)
    return torch.tensor([chosen.get(answer, answer) for answer in range(classes)])


def _better_inputs(audit: AuditContext) -> tuple[Alternative | None, bool]:
    """The best other form of the inputs, and whether forms outside the domain could be tried.

    The served model is never asked about those, so they need a private copy of it.
    """
    ledger, space, found = audit.ledger, audit.space, []
    cases = audit.draw(ledger.rows, ROWS // 2 if audit.served.large_inputs else ROWS, "inputs").untargeted()
    right = ledger.prediction[cases.rows] == ledger.labels[cases.rows]
    copy = audit.served.private_copy() if space.threat.bounds else None
    for change, batch in _other_forms(cases.x.reshape(-1, *space.shape)) if space.threat.bounds else ():
        points = batch.flatten(1)
        if model := audit.served if torch.equal(space.clip(points), points) else copy:
            with attempt(f"inputs {change}", (ModelError, InputError)):
                now = (cases.answers(model.scores(points)) == cases.labels).cpu()
                if _clearly_better(now, right):
                    found.append(Alternative(change, Count.of(now).share, len(now)))
    return max(found, key=lambda alternative: alternative.accuracy, default=None), copy is not None


def _other_forms(batch: Tensor) -> Iterator[tuple[str, Tensor]]:
    if batch.ndim == 4:
        channel = 1 if batch.shape[1] <= batch.shape[3] else 3
        axes = [axis for axis in range(4) if axis != channel]
        if batch.shape[channel] == 3:
            yield "with their channels reversed", batch.flip(channel)
        if batch.shape[axes[1]] == batch.shape[axes[2]]:
            yield "with height and width swapped", batch.transpose(axes[1], axes[2])
    else:
        axes = list(range(batch.ndim))
        yield "standardised feature by feature", (batch - batch.mean(0)) / batch.std(0).clamp_min(1e-6)
    mean, std = batch.mean(axes, keepdim=True), batch.std(axes, keepdim=True).clamp_min(1e-6)
    yield f"standardised (mean {float(mean.mean()):.3g}, std {float(std.mean()):.3g})", (batch - mean) / std
    yield "with one standardisation undone", batch * std + mean
    yield "multiplied by 255", batch * 255
    yield "divided by 255", batch / 255
    if batch.min() < 0:
        yield "rescaled to [0, 1]", (batch - batch.min()) / (batch.max() - batch.min())
    elif batch.max() <= 1:
        yield "rescaled to [-1, 1]", 2 * batch - 1
        yield "mapped to (x + 1) / 2", (batch + 1) / 2
        yield "inverted", 1 - batch
