"""A few stored inputs beside their altered forms, as pictures, curves or changed fields."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from claimforge.evidence.schema import Evidence, Feature
from claimforge.reports import curves
from claimforge.reports.canvas import data_uri
from claimforge.reports.charts import source_name
from claimforge.reports.facts import class_name

if TYPE_CHECKING:
    import pandas as pd

MOST_COUNTEREXAMPLES = 6
MOST_FORCED = 3
MOST_CHANGES = 8
SIDE = 160
"""Pixels. Smaller pictures are enlarged by whole steps, because some PDF viewers would blur them."""
INK, FAINT, CHANGED = (27, 90, 166), (170, 176, 184), (196, 86, 12)
LOWERED, RAISED = np.array([INK, CHANGED]) / 255

Tensors = Mapping[str, Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class Example:
    row: int
    before: str
    after: str
    note: str
    pictures: list[str] = field(default_factory=list)
    """Clean, change and altered, as data URIs. Empty for a record."""
    changes: list[tuple[str, str, str]] = field(default_factory=list)
    """Field, before and after, the largest change first."""
    more_changes: int = 0
    is_signal: bool = False


def counterexamples(evidence: Evidence, rows: pd.DataFrame, tensors: Tensors) -> list[Example]:
    """A spread, of those that the audited attack missed. With none within the bound, the nearest beyond."""
    if "counterexamples" not in tensors:
        return []
    stored = tensors["counterexamples"]
    table = rows.set_index("row").loc[stored["rows"]].reset_index().sort_values("distance", kind="stable")
    broken = table[table["outcome"] == "broken"]
    missed = broken[~broken["broken_by"].str.contains(r"(?:^|;)audited(?:;|$)")]
    pool = missed if len(missed) >= MOST_COUNTEREXAMPLES else broken
    if pool.empty:
        pool = table[table["outcome"] == "survivor"].head(MOST_FORCED)
    signals = _are_signals(evidence, tensors)
    picks = np.linspace(0, len(pool) - 1, min(len(pool), MOST_COUNTEREXAMPLES)).round().astype(int)
    return [
        _example(
            evidence,
            (row["row"], row["prediction"], row["adversarial_class"]),
            stored["originals"][place],
            stored["points"][place],
            signals,
            f"{row['distance'] / evidence.threat.eps:.3g} × ε, by {source_name(evidence, row['source'])}",
        )
        for place, row in zip(pool.index[picks], pool.iloc[picks].to_dict("records"), strict=True)
    ]


def forced(evidence: Evidence, rows: pd.DataFrame, tensors: Tensors) -> list[Example]:
    """The first rows of the forced-success artefact, for each instrument, whether or not they flipped."""
    stored = tensors.get("forced", {})
    clean, signals = rows.set_index("row")["prediction"], _are_signals(evidence, tensors)
    return [
        _example(
            evidence,
            (row, clean[row], stored[f"{instrument}_class"][place]),
            stored["originals"][place],
            stored[instrument][place],
            signals,
            name,
        )
        for instrument, name in (("audited", "the audited attack"), ("search", "the audit’s own search"))
        if instrument in stored
        for place, row in enumerate(stored["rows"][:MOST_FORCED])
    ]


def is_image(shape: list[int]) -> bool:
    return len(shape) in (2, 3) and sorted(shape)[-2] > 1


def _are_signals(evidence: Evidence, tensors: Tensors) -> bool:
    inputs = max(
        (group.get("originals", np.empty(0)) for group in tensors.values()), key=len, default=np.empty(0)
    )
    return len(inputs) > 0 and not evidence.threat.features and curves.are_signals(inputs[:100])


def _example(
    evidence: Evidence,
    ids: tuple[int, int, int],
    clean: np.ndarray,
    altered: np.ndarray,
    is_signal: bool,
    note: str,
) -> Example:
    row, before, after = int(ids[0]), class_name(evidence, int(ids[1])), class_name(evidence, int(ids[2]))
    clean, altered = clean.astype(np.float64), altered.astype(np.float64)
    if is_signal:
        return Example(
            row, before, after, note, _curves(curves.lanes(clean), curves.lanes(altered)), is_signal=True
        )
    if evidence.threat.features or (
        clean.size <= curves.LONGEST_LISTED_VECTOR and not is_image(evidence.data.shape)
    ):
        changes = _changes(evidence.threat.features, clean.ravel(), altered.ravel())
        return Example(row, before, after, note, [], changes[:MOST_CHANGES], len(changes[MOST_CHANGES:]))
    low, high = _display_range(evidence, clean)
    shaded = [_as_image((values - low) / (high - low)) for values in (clean, altered)]
    return Example(
        row, before, after, note, [_png(shaded[0]), _png(_difference(altered - clean)), _png(shaded[1])]
    )


def _curves(clean: np.ndarray, altered: np.ndarray) -> list[str]:
    change, both = altered - clean, np.hstack([clean, altered])
    drawn = (
        curves.draw([(clean, INK)], both),
        curves.draw([(change, CHANGED)], np.hstack([change, -change])),
        curves.draw([(clean, FAINT), (altered, INK)], both),
    )
    return [_png(picture, max(picture.shape)) for picture in drawn]


def _changes(
    features: list[Feature] | None, clean: np.ndarray, altered: np.ndarray
) -> list[tuple[str, str, str]]:
    spans = [feature.max - feature.min or 1 for feature in features] if features else 1
    order = np.argsort(-np.abs(altered - clean) / spans, kind="stable")
    return [
        (
            features[i].name if features else f"feature {i}",
            *_field_texts(features[i] if features else None, clean[i], altered[i]),
        )
        for i in order
        if clean[i] != altered[i] and not (np.isnan(clean[i]) and np.isnan(altered[i]))
    ]


def _field_texts(feature: Feature | None, before: float, after: float) -> tuple[str, str]:
    """With as many digits as it takes to tell the two apart."""
    names = dict(enumerate(feature.categories or [])) if feature else {}
    digits = next((n for n in range(4, 17) if f"{before:.{n}g}" != f"{after:.{n}g}"), 17)

    def text(value: float) -> str:
        if not math.isfinite(value):
            return "not a finite number"
        return (
            names.get(int(value), f"{value:,.0f}")
            if value.is_integer()
            else f"{value:,.{max(digits, len(f'{value:.0f}') + 1)}g}"
        )

    return text(before), text(after)


def _display_range(evidence: Evidence, clean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The declared box where it is shared or per channel, else the clean input's own range."""
    threat = evidence.threat
    low, high = (np.array(edge, float).reshape(threat.bounds_shape) for edge in (threat.low, threat.high))
    if low.size <= 4 and np.all(low < high):
        return low, high
    least = np.nanmin(clean)
    return least, least + (np.nanmax(clean) - least or 1)


def _as_image(values: np.ndarray) -> np.ndarray:
    """Height × width × (1 or 3). What is no image is laid out in rows, in reading order."""
    if not is_image(list(values.shape)):
        width = math.isqrt(values.size - 1) + 1
        return np.pad(values.ravel(), (0, -values.size % width)).reshape(-1, width, 1)
    if values.ndim == 2:
        return values[..., None]
    if values.shape[0] <= values.shape[2]:
        values = np.moveaxis(values, 0, -1)
    return values[..., :3] if values.shape[2] in (3, 4) else values.mean(axis=2, keepdims=True)


def _difference(change: np.ndarray) -> np.ndarray:
    """At full contrast: white where nothing changed in one channel, grey where nothing changed in three."""
    change = _as_image(np.nan_to_num(change, posinf=0, neginf=0))
    change = change / (np.abs(change).max() or 1)
    if change.shape[2] == 3:
        return 0.5 + change / 2
    return 1 + np.abs(change) * (np.where(change > 0, RAISED, LOWERED) - 1)


def _png(image: np.ndarray, side: int = SIDE) -> str:
    from PIL import Image

    levels = (np.nan_to_num(image).clip(0, 1) * 255).round().astype(np.uint8)
    picture = Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
    scale = side // max(picture.size) or side / max(picture.size)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    content = io.BytesIO()
    picture.resize(size, Image.Resampling.NEAREST).save(content, "PNG")
    return data_uri("image/png", content.getvalue())
