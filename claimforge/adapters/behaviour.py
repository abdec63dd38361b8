"""Records how a model answers at the probe points. `evidence/identity.py` compares two such records."""

import hashlib
from typing import NamedTuple

import numpy as np
import torch

from claimforge.adapters.sample import Sample
from claimforge.adapters.served import ModelError, ServedModel
from claimforge.adapters.state import seeded
from claimforge.evidence.schema import Behaviour, ThreatRecord
from claimforge.threat.probes import ANCHORS, POINTS, Probes, anchor_rows

BATCH = 8  # fixed, because the batch moves the last digits of a score
DRAWS = 8
HALVINGS = 12
# Two machines, or two libraries, agree on float32 scores to well within this share of their size.
TOLERANCE = 1e-4


def most_queries(randomized: bool) -> int:
    return 2 * POINTS + (HALVINGS + 3) * ANCHORS + randomized * DRAWS * POINTS


class Answers(NamedTuple):
    sums: np.ndarray
    """A weighted sum of each point's scores."""
    slack: np.ndarray
    """How far rounding may move it."""

    def match(self, other: "Answers") -> bool:
        return bool((np.abs(self.sums - other.sums) <= self.slack).all())


def anchors_of(sample: Sample, threat: ThreatRecord) -> np.ndarray:
    """The positions of the rows from which the probe points are built."""
    return anchor_rows(sample.with_nan(sample.x).numpy(), sample.y, threat)


def observe(served: ServedModel, anchors: np.ndarray, threat: ThreatRecord) -> Behaviour | None:
    """None without anchors. It uses only the model's answers, and leaves the random state alone."""
    if not len(anchors):
        return None
    probes = Probes(anchors, threat, served.shape)
    points, tolerance = probes.scattered(), max(TOLERANCE, 4 * served.rounding)

    def draw(number: int) -> tuple[Answers, np.ndarray]:
        """Each draw has its own seed and its own batches."""
        order = np.random.RandomState(number).permutation(POINTS)
        with seeded("probes", number):
            scores = _scores(served, points[order])[order.argsort()]
        # Rounded up to a power of two, so that the size of the scores stays private too.
        size = 2.0 ** np.frexp(np.linalg.norm(scores, axis=1))[1]
        return Answers((scores * probes.weights(scores.shape[1])).sum(1), tolerance * size), scores

    (first, scores), (second, _) = draw(0), draw(1)
    draws, crossings, repeatable = [first, second], None, False
    varies = served.traits.randomized or not first.match(second)
    # Labels, and scores that move in steps, say little at any one point.
    coarse = served.reader.form == "labels" or len(np.unique(scores.round(3), axis=0)) < 0.9 * POINTS
    if coarse and not varies:
        with seeded("probes", "crossings"):
            crossings = _crossings(served, probes, tolerance)
        varies = crossings is None
    if varies:
        draws += [draw(number)[0] for number in range(2, DRAWS)]
        repeatable = first.match(draw(0)[0])
    sums = np.stack([each.sums for each in draws])
    slack = np.max([each.slack for each in draws], 0) + np.ptp(sums, axis=0) / 2
    batch = min(BATCH, served.batch_size)
    generator = f"torch {torch.__version__} on {served.pipeline.device.type}, in batches of {batch}"
    return Behaviour(
        probes=hashlib.sha256(np.nan_to_num(points).tobytes()).hexdigest()[:16],
        answers=_ranges(sums.min(0) - slack, sums.max(0) + slack),
        crossings=crossings,
        varies=varies,
        generator=generator if repeatable else None,
        seeded=_ranges(first.sums - first.slack, first.sums + first.slack) if repeatable else None,
    )


def _scores(served: ServedModel, points: np.ndarray) -> np.ndarray:
    """Zeros where the model gives no answer. The ladder reports that; here it is just more behaviour."""
    try:
        scores = served.scores(torch.from_numpy(points), BATCH)
    except ModelError:
        return np.zeros((len(points), served.classes))
    return scores.cpu().double().nan_to_num(0, 0, 0).clamp(-1e30, 1e30).numpy()


def _crossings(served: ServedModel, probes: Probes, tolerance: float) -> list[tuple[float, float]] | None:
    """Where the class changes between neighbouring anchors. None if it does not stay put there."""

    def classes(shares: np.ndarray) -> np.ndarray:
        return _scores(served, probes.along(shares)).argmax(1)

    low, high = np.zeros(ANCHORS), np.ones(ANCHORS)
    first = classes(low)
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        same = classes(middle) == first
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    # Random labels show only near a boundary, which is where these points lie.
    if (classes(low) != first).any() or ((classes(high) == first) & (high < 1)).any():
        return None
    slack = max(2.0**-HALVINGS, tolerance)
    return _ranges(low - slack, high + slack)


def _ranges(low: np.ndarray, high: np.ndarray) -> list[tuple[float, float]]:
    return [(float(f"{a:.7g}"), float(f"{b:.7g}")) for a, b in zip(low, high, strict=True)]
