"""Valid inputs away from the data, at which a model is asked in order to tell it from other models.

They depend on a few rows and on the domain alone: not on the norm, the bound or the seed. Their randomness is keyed by
those rows, so nobody who lacks the rows can build them. A bundle records their hash, and is compared only with a
release that builds the same points.
"""

import hashlib
import math

import numpy as np

from claimforge.evidence.schema import ThreatRecord
from claimforge.threat.norms import NORMS
from claimforge.threat.tabular.repair import Repair
from claimforge.threat.tabular.rules import Rules

ANCHORS = 8
CANDIDATES = 1024  # rows; the anchors are chosen among these
NOISE = (0.01, 0.1, 1.0)  # as shares of each value's range
POINTS = ANCHORS * len(NOISE)


def anchor_rows(x: np.ndarray, labels: np.ndarray, threat: ThreatRecord) -> np.ndarray:
    """Positions of ANCHORS rows, in which neighbours have different labels. Empty if no row is a valid record."""
    rows = np.unique(np.linspace(0, len(x) - 1, min(len(x), CANDIDATES)).astype(int))
    if threat.features:
        rows = rows[~np.any(list(Rules(threat.features, threat.constraints).invalid(x[rows]).values()), 0)]
    by_label: dict[object, list[int]] = {}
    for row, label in zip(rows.tolist(), labels[rows].tolist(), strict=True):
        by_label.setdefault(label, []).append(row)
    groups = list(by_label.values())
    turns = (divmod(i, len(groups)) for i in range(ANCHORS if groups else 0))
    return np.array([groups[group][turn % len(groups[group])] for turn, group in turns], dtype=np.int64)


class Probes:
    """`anchors` are flat rows. Points come back in their type."""

    def __init__(self, anchors: np.ndarray, threat: ThreatRecord, shape: tuple[int, ...]) -> None:
        self._dtype, self._grid = anchors.dtype, threat.grid
        self._key = hashlib.sha256(b"probes" + np.nan_to_num(anchors).tobytes()).digest()
        self._low, self._high = (
            np.broadcast_to(
                np.reshape([end if v is None else v for v in ends], threat.bounds_shape), shape
            ).ravel()
            for ends, end in ((threat.low, -np.inf), (threat.high, np.inf))
        )
        self._repair = None
        if threat.features:
            self._repair = Repair(
                Rules(threat.features, threat.constraints), NORMS["linf"], anchors.dtype.type
            )
        self._start = anchors.astype(np.float64)
        self._way = np.nan_to_num(np.roll(self._start, 1, 0) - self._start)

    def along(self, shares: np.ndarray) -> np.ndarray:
        """For each anchor, the point at this share of the way to its neighbour."""
        return self._valid(self._start + shares[:, None] * self._way)

    def scattered(self) -> np.ndarray:
        """POINTS points: each part of the way to a neighbour, with noise."""
        width = self._high - self._low
        width = np.where(np.isfinite(width), width, np.abs(self._way).max(0) + 1e-3 * np.abs(self._way).max())
        return np.concatenate(
            [
                self._valid(
                    self._start
                    + min(0.5, 4 * size) * self._uniform(f"share {size}", ANCHORS, 1) * self._way
                    + size * width * (self._uniform(f"noise {size}", *self._start.shape) - 0.5)
                )
                for size in NOISE
            ]
        )

    def weights(self, classes: int) -> np.ndarray:
        """(POINTS, classes). One weighted sum of a point's scores says next to nothing about the point."""
        return 2 * self._uniform("weights", classes, POINTS).T - 1

    def _uniform(self, purpose: str, *shape: int) -> np.ndarray:
        """From a hash, since no library promises the same random numbers for ever."""
        stream = hashlib.shake_256(self._key + purpose.encode()).digest(2 * math.prod(shape))
        return (np.frombuffer(stream, "<u2").reshape(shape) + 0.5) / 2**16

    def _valid(self, points: np.ndarray) -> np.ndarray:
        if self._repair:
            rules = self._repair.rules
            # A category is the anchor's or its neighbour's, since the bundle need not hold the others.
            theirs = np.abs(points - self._start) > np.abs(self._way) / 2
            points = np.where(rules.nominal, self._start + theirs * self._way, points)
            return self._repair(self._start, points, np.ones((ANCHORS, 1))).astype(self._dtype)
        points = points.clip(self._low, self._high)
        if self._grid:
            first = np.nan_to_num(self._low, neginf=0)
            last = np.floor((self._high - first) / self._grid + 1e-3)
            points = first + np.minimum(np.rint((points - first) / self._grid), last) * self._grid
        return points.clip(self._low, self._high).astype(self._dtype)
