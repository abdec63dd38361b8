"""Signals and time series, drawn as curves with one lane for each channel."""

import math
from collections.abc import Sequence

import numpy as np

MOST_CHANNELS = 16
SHORTEST, LONGEST_LISTED_VECTOR = 12, 32
SMOOTH = 0.7
"""The correlation between neighbouring values above which a short vector is taken for a signal."""
WIDTH, LEAST_HEIGHT, LANE, MARGIN = 600, 200, 50, 6
OVERSAMPLING = 3  # Pillow draws lines without anti-aliasing

Colour = tuple[int, int, int]


def are_signals(inputs: np.ndarray) -> bool:
    """A bundle does not say what its inputs are, so this goes by their shape and, for vectors, their smoothness."""
    *channels, length = sorted(n for n in inputs.shape[1:] if n > 1) or [1]
    if length < SHORTEST or len(channels) > 1:
        return False
    if channels:
        return channels[0] <= min(MOST_CHANNELS, length / 4)
    if inputs.ndim > 2:
        return True
    values, side = np.nan_to_num(inputs), math.isqrt(length)
    if length <= LONGEST_LISTED_VECTOR:
        return _likeness(values, 1) > SMOOTH
    # In a flattened square image, a value is more like the one below it than the one half a row along.
    return side**2 != length or _likeness(values, side) < _likeness(values, side // 2) + 0.2


def _likeness(values: np.ndarray, lag: int) -> float:
    """The autocorrelation within rows."""
    return float(1 - np.square(values[:, lag:] - values[:, :-lag]).mean() / (2 * values.var(1).mean() or 1))


def lanes(signal: np.ndarray) -> np.ndarray:
    """Channels × time."""
    signal = np.atleast_2d(np.nan_to_num(signal, posinf=0, neginf=0).squeeze())
    return signal if len(signal) <= signal.shape[1] else signal.T


def draw(curves: Sequence[tuple[np.ndarray, Colour]], scale: np.ndarray) -> np.ndarray:
    """An RGB picture in [0, 1], later curves on top. Each lane spans the values of that lane in `scale`."""
    from PIL import Image, ImageDraw

    size = WIDTH, max(LEAST_HEIGHT, LANE * len(scale))
    picture = Image.new("RGB", (size[0] * OVERSAMPLING, size[1] * OVERSAMPLING), "white")
    pen, lane, margin = ImageDraw.Draw(picture), picture.height / len(scale), MARGIN * OVERSAMPLING
    low, span = scale.min(1, keepdims=True), np.ptp(scale, axis=1, keepdims=True)
    for signal, colour in curves:
        across = np.linspace(margin, picture.width - margin, signal.shape[1])
        heights = np.divide(signal - low, span, out=np.full(signal.shape, 0.5), where=span > 0)
        for index, height in enumerate(heights):
            down = (index + 1) * lane - margin - height * (lane - 2 * margin)
            pen.line(np.c_[across, down].ravel().tolist(), colour, 2 * OVERSAMPLING)
    return np.asarray(picture.reduce(OVERSAMPLING)) / 255
