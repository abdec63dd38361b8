"""Is low clean accuracy the model's own, or would other labels or other preprocessing raise it?"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters.served import attempt
from claimforge.claims.wording import percent
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.ladder.rungs.preflight import Preflight
from claimforge.measures import Count

ROWS = 96
# Above this accuracy, no alternative is tried.
BEYOND_SUSPICION = 0.9


class Alternative(NamedTuple):
    change: str
    accuracy: float


class CleanAccuracy(NamedTuple):
    accuracy: float
    classes: int
    stray_labels: int
    """Labels that are none of the model's classes."""
    rows: int
    attackable: int
    better_labels: Alternative | None
    better_inputs: Alternative | None


@rung(
    "clean-accuracy",
    "Checking the labels",
    check="preflight",
    queries=lambda work: 8 * min(work.rows, ROWS),
)
def run(audit: AuditContext, preflight: Preflight) -> RungResult:
    labels, prediction, classes = audit.ledger.labels, audit.ledger.prediction, audit.served.classes
    accuracy, strays = Count.of(prediction == labels).share, int(((labels < 0) | (labels >= classes)).sum())
    summary, shown = (
        f"Clean accuracy is {percent(accuracy)}.",
        {"clean_accuracy": accuracy, "chance": 1 / classes},
    )
    if preflight.unusable:
        return RungResult("passed", summary, None, shown)
    doubtful = accuracy < BEYOND_SUSPICION
    better_labels = _better_labels(labels, prediction, classes) if doubtful else None
    better_inputs = _better_inputs(audit) if doubtful and not strays else None
    attackable = len(audit.ledger.correct)
    measured = CleanAccuracy(accuracy, classes, strays, len(labels), attackable, better_labels, better_inputs)
    return RungResult("passed", summary, measured, shown)


def _clearly_better(new: Tensor, old: Tensor) -> bool:
    wins, losses = int((new & ~old).sum()), int((old & ~new).sum())
    return wins - losses >= max(0.1 * len(new), 3 * math.sqrt(wins + losses), 1)


def _better_labels(labels: Tensor, prediction: Tensor, classes: int) -> Alternative | None:
    right = prediction == labels
    for shift in (-1, 1):
        shifted = prediction == (labels + shift) % classes
        if _clearly_better(shifted, right):
            change = "swapped" if classes == 2 else f"shifted by {shift:+d}"
            return Alternative(f"the labels {change}", Count.of(shifted).share)
    # Each half is relabelled by the matching learnt on the other, or any small sample would fit.
    odd, matched = torch.arange(len(labels)) % 2 == 1, torch.empty_like(right)
    answers, truth = prediction.clamp_min(0), labels.clamp(0, classes - 1)
    for half in (odd, ~odd):
        matched[half] = _matching(answers[~half], truth[~half], classes)[answers[half]] == truth[half]
    if _clearly_better(matched, right):
        return Alternative("the classes in another order", Count.of(matched).share)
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


def _better_inputs(audit: AuditContext) -> Alternative | None:
    ledger, found = audit.ledger, []
    cases = audit.draw(ledger.rows, ROWS // 2 if audit.served.large_inputs else ROWS, "inputs").untargeted()
    right = ledger.prediction[cases.rows] == ledger.labels[cases.rows]
    for change, batch in (
        _other_forms(cases.x.reshape(-1, *audit.space.shape)) if audit.space.threat.bounds else ()
    ):
        with attempt(f"inputs {change}"):
            now = (cases.answers(audit.served.scores(batch.flatten(1))) == cases.labels).cpu()
            if _clearly_better(now, right):
                found.append(Alternative(change, Count.of(now).share))
    return max(found, key=lambda alternative: alternative.accuracy, default=None)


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
