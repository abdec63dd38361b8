"""Part of rung 1: is low clean accuracy the model's own, or a sign of wrong labels or wrong preprocessing?"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from claimforge.claims.wording import percent
from claimforge.judge.judge import predictions
from claimforge.ladder.bench import Bench
from claimforge.ladder.notebook import Page

BEYOND_SUSPICION = 0.9


def check(bench: Bench, page: Page) -> None:
    labels, prediction, classes = bench.labels, bench.prediction, bench.served.classes
    right = prediction == labels
    accuracy = float(right.float().mean())
    page.say(f"Clean accuracy is {percent(accuracy)}.", clean_accuracy=accuracy, chance=1 / classes)
    if "fatal" in [symptom.weight for symptom in bench.notebook.symptoms.values()]:
        return
    strays = int(((labels < 0) | (labels >= classes)).sum())
    found = f"Clean accuracy is {percent(accuracy)}"
    doubtful = accuracy < BEYOND_SUSPICION
    relabelled = _better_labels(labels, prediction, classes) if doubtful else None
    if strays:
        found += f", and {strays:,} labels lie outside the model's classes 0 to {classes - 1}"
    # Any change that makes the answers constant beats labels that are always wrong.
    to_beat = max(relabelled[1] if relabelled else 0, _chance(classes, len(labels)) + 0.1)
    if doubtful and not strays and (reshaped := _better_inputs(bench)) and reshaped[1] > to_beat:
        remedy = (
            f"Serve the model inputs {reshaped[0]}: put that step inside it, or pass normalize=(mean, std)."
        )
        message = f"{found}; on inputs {reshaped[0]} it is {percent(reshaped[1])}."
        bench.notebook.note("model-input-mismatch", "fatal", message, remedy, accuracy=accuracy)
    elif relabelled or strays:
        found += f"; with {relabelled[0]} it is {percent(relabelled[1])}." if relabelled else "."
        bench.notebook.note("labels-mismatch", "fatal", found, accuracy=accuracy)
    elif accuracy <= _chance(classes, len(labels)):
        message = f"{found}, which is no better than guessing among {classes} classes."
        bench.notebook.note("labels-mismatch", "fatal", message, accuracy=accuracy)
    elif not len(bench.correct):
        bench.notebook.note("labels-mismatch", "fatal", f"{found}, and no correct row is left to attack.")


def _chance(classes: int, rows: int) -> float:
    """The most that luck explains, capped so that a small sample of a modest model is not refused."""
    share = 1 / classes
    return share + min(max(2.5 * math.sqrt(share * (1 - share) / rows), 0.03), 0.1)


def _clearly_better(new: Tensor, old: Tensor) -> bool:
    wins, losses = int((new & ~old).sum()), int((old & ~new).sum())
    return wins - losses >= max(0.1 * len(new), 3 * math.sqrt(wins + losses), 1)


def _better_labels(labels: Tensor, prediction: Tensor, classes: int) -> tuple[str, float] | None:
    right = prediction == labels
    for shift in (-1, 1):
        shifted = prediction == (labels + shift) % classes
        if _clearly_better(shifted, right):
            change = "swapped" if classes == 2 else f"shifted by {shift:+d}"
            return f"the labels {change}", float(shifted.float().mean())
    # Each half is relabelled by the matching learnt on the other, or any small sample would fit.
    odd, matched = torch.arange(len(labels)) % 2 == 1, torch.empty_like(right)
    answers, truth = prediction.clamp_min(0), labels.clamp(0, classes - 1)
    for half in (odd, ~odd):
        matched[half] = _matching(answers[~half], truth[~half], classes)[answers[half]] == truth[half]
    if _clearly_better(matched, right):
        return "the classes in another order", float(matched.float().mean())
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


def _better_inputs(bench: Bench) -> tuple[str, float] | None:
    rows = bench.pick(bench.everyone, 96 if bench.space.size < 50_000 else 48, "inputs")
    right = bench.prediction[rows] == bench.labels[rows]
    batch = bench.cases(rows).x.reshape(-1, *bench.space.shape)
    best = None
    for change, changed in _other_forms(batch) if bench.space.threat.bounds else ():
        try:
            now = predictions(bench.served.scores(changed.flatten(1))).cpu() == bench.labels[rows]
        except (ValueError, AssertionError, RuntimeError):  # a model may refuse what lies outside its domain
            continue
        if _clearly_better(now, right) and (best is None or now.sum() > best[1].sum()):
            best = change, now
    return best and (best[0], float(best[1].float().mean()))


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
