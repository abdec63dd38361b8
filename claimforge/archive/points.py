"""Measures the stored points again, and holds them against the row table and the threat."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from claimforge.archive.arithmetic import TOLERANCE
from claimforge.archive.problems import Problem, faulty_rows, row_list
from claimforge.evidence import bagit, layout
from claimforge.evidence.bundle import Tensors
from claimforge.evidence.schema import Evidence, MaskRecord, ThreatRecord
from claimforge.evidence.stores import Damaged
from claimforge.threat.norms import NORMS
from claimforge.threat.tabular.rules import Rules

Arrays = dict[str, np.ndarray]

BLOCK = 2**16  # values at a time, so that the float64 copy stays in the processor's cache
# Twice what the judge allows, so that no point which it accepted can fail here.
ROUNDING = 8 * float(np.finfo(np.float32).eps)
GRID_SLACK = 2e-3

_INPUTS: dict[str, tuple[str, ...]]
_INPUTS = {
    "counterexamples": ("originals", "points"),
    "forced": ("originals", "search"),
    "anchors": ("originals",),
    "proved": ("originals",),
}
_INTEGERS = {
    "counterexamples": ("rows",),
    "forced": ("rows", "search_class"),
    "anchors": ("rows",),
    "proved": ("rows",),
}


def check_shapes(evidence: Evidence, tensors: Tensors) -> None:
    """Raises Damaged unless every array has the type and shape that the format gives it."""
    for group, arrays in tensors.items():
        count = arrays["rows"].size if "rows" in arrays else 0
        inputs, integers = _INPUTS[group], _INTEGERS[group]
        if group == "forced" and arrays.keys() & {"audited", "audited_class"}:
            inputs, integers = (*inputs, "audited"), (*integers, "audited_class")
        due = dict.fromkeys(integers, ("i", (count,)))
        for name, form in (due | dict.fromkeys(inputs, ("f", (count, *evidence.data.shape)))).items():
            if name not in arrays or (arrays[name].dtype.kind, arrays[name].shape) != form:
                kind = "integers" if name in integers else "floats"
                raise Damaged(
                    layout.TENSORS[group], f"needs an array {name!r} of {kind} with shape {form[1]}"
                )
        masks = (
            {"mask"} if group in ("counterexamples", "proved") and (mask := evidence.threat.mask) else set()
        )
        if masks and mask:
            shape = (count if mask.per_row else 1, *evidence.data.shape)
            if "mask" not in arrays or (arrays["mask"].dtype, arrays["mask"].shape) != (
                np.dtype(bool),
                shape,
            ):
                raise Damaged(layout.TENSORS[group], f"needs an array 'mask' of booleans with shape {shape}")
        if surplus := sorted(arrays.keys() - {*inputs, *integers, *masks}):
            raise Damaged(
                layout.TENSORS[group], f"has an array that is no part of the format: {surplus[0]!r}"
            )


def check_points(
    evidence: Evidence, rows: pd.DataFrame, tensors: Tensors, redacted: bool
) -> Iterator[Problem]:
    if not evidence.settings.store_inputs or redacted:
        for group in tensors:
            yield Problem(layout.TENSORS[group], "holds inputs, though the bundle says that it holds none")
        return
    distance = rows.set_index("row")["distance"].dropna()
    file, stored = layout.TENSORS["counterexamples"], tensors.get("counterexamples")
    if stored is None:
        yield Problem(file, "is missing, though the inputs were stored and the bundle is not redacted")
        return
    held = stored["rows"]
    if missing := np.setdiff1d(distance.index, held).tolist():
        yield Problem(file, f"lacks the point that {layout.ROWS} lists, in {row_list(missing)}")
    if len(held):
        yield from faulty_rows(file, held, _point_faults(evidence, stored, distance.reindex(held).to_numpy()))
    for group in ("forced", "anchors", "proved"):
        if arrays := tensors.get(group):
            yield from faulty_rows(layout.TENSORS[group], arrays["rows"], _other_faults(rows, arrays, stored))
    proved = tensors["proved"]["rows"] if "proved" in tensors else np.empty(0, int)
    if not np.array_equal(proved, rows.loc[rows["proved"], "row"]):
        yield Problem(layout.TENSORS["proved"], f"does not hold the rows that {layout.ROWS} lists as proved")
    elif len(proved) and (mask := evidence.threat.mask):
        unchanged = np.zeros((len(proved), mask.values), bool)
        yield from faulty_rows(
            layout.TENSORS["proved"], proved, _mask_faults(mask, tensors["proved"], unchanged)
        )
    if forced := tensors.get("forced"):
        attacked = {
            "an excluded row was attacked": np.isin(forced["rows"], rows.loc[rows["excluded"] != "", "row"])
        }
        yield from faulty_rows(layout.TENSORS["forced"], forced["rows"], attacked)
    if not evidence.model.randomized:
        yield from faulty_rows(
            file, held, _repeat_faults(rows.set_index("row")["prediction"].reindex(held), stored)
        )


def _point_faults(evidence: Evidence, stored: Arrays, listed: np.ndarray) -> dict[str, Any]:
    threat, shape = evidence.threat, evidence.data.shape
    originals, points = (
        stored[name].reshape(len(listed), math.prod(shape)) for name in ("originals", "points")
    )
    low, high = (box_end(threat, end, shape) for end in ("low", "high"))
    rules = Rules(threat.features, threat.constraints) if threat.features else None
    measured, outside, off_grid = np.empty(len(points)), *np.zeros((2, len(points)), bool)
    step = max(1, BLOCK // points.shape[1])
    for start in range(0, len(points), step):
        block = slice(start, start + step)
        before, after = originals[block], points[block]
        if (
            evidence.data.missing
        ):  # a value that is missing in only one of the two leaves the distance undefined
            valid = np.where(np.isfinite(low), low, high.clip(max=0))
            before, after = (
                np.where(np.isnan(before) & np.isnan(after), valid, each) for each in (before, after)
            )
        measured[block] = _distances(before, after, threat, rules, shape)
        outside[block] = _outside(after, low, high)
        if threat.grid:
            steps = (after - np.nan_to_num(low, neginf=0)) / threat.grid
            off_grid[block] = np.abs(steps - steps.round()).max(1) > GRID_SLACK
    known = ~np.isnan(listed)
    broken = rules.forbidden(originals, points) if rules else {}
    return {f"the point is no valid record ({reason})": mask for reason, mask in broken.items()} | {
        "a row has two points": pd.Series(stored["rows"]).duplicated(),
        f"there is a point that {layout.ROWS} does not list": ~known,
        f"the point is not at the distance that {layout.ROWS} gives": known
        & ~np.isclose(measured, listed, rtol=TOLERANCE, atol=0),
        "the point is outside the threat's bounds": outside,
        "the point is off the threat's grid": off_grid,
        **_mask_faults(threat.mask, stored, np.abs(points - originals) > 0 if threat.mask else None),
    }


def _mask_faults(record: MaskRecord | None, stored: Arrays, changed: np.ndarray | None) -> dict[str, Any]:
    """Of masks that differ by row only some are stored, so they are held against the recorded sizes."""
    if record is None or changed is None:
        return {}
    mask = stored["mask"].reshape(len(stored["mask"]), -1)
    recorded = (record.least_free <= mask.sum(1)) & (mask.sum(1) <= record.most_free)
    recorded &= record.per_row or bagit.sha256(mask.tobytes()) == record.sha256
    return {
        "the stored mask is not the threat's": np.broadcast_to(~recorded, len(changed)),
        "the point changes a masked value": (changed & ~mask).any(1),
    }


def box_end(threat: ThreatRecord, end: str, shape: list[int]) -> np.ndarray:
    """One value, or one for each feature."""
    values = np.array([{"low": -np.inf, "high": np.inf}[end] if v is None else v for v in threat[end]])
    return values if len(values) == 1 else np.broadcast_to(values.reshape(threat.bounds_shape), shape).ravel()


def _distances(
    originals: np.ndarray, points: np.ndarray, threat: ThreatRecord, rules: Rules | None, shape: list[int]
) -> np.ndarray:
    delta = rules.sizes(originals, points) if rules else np.subtract(points, originals, dtype=np.float64)
    return NORMS[threat.norm].fitted(shape, threat.features).total(np.abs(delta, out=delta))


def _outside(points: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    least, most = points.min(1, keepdims=True), points.max(1, keepdims=True)
    slack = ROUNDING * np.maximum(-least, most)
    if len(low) > 1:
        least = most = points
    return ((least < low - slack) | (most > high + slack)).any(1)


def _other_faults(rows: pd.DataFrame, arrays: Arrays, stored: Arrays) -> dict[str, Any]:
    differs = np.zeros(len(arrays["rows"]), bool)
    _, here, there = np.intersect1d(arrays["rows"], stored["rows"], return_indices=True)
    for i, j in zip(here, there, strict=True):
        differs[i] = not np.array_equal(arrays["originals"][i], stored["originals"][j], equal_nan=True)
    return {
        f"there is a point for a row that {layout.ROWS} lacks": ~np.isin(arrays["rows"], rows["row"]),
        f"the original differs from the one in {layout.TENSORS['counterexamples']}": differs,
    }


def _repeat_faults(predictions: pd.Series, stored: Arrays) -> dict[str, Any]:
    """Data may repeat a row, but a model gives it one answer."""
    inputs = np.array([hash(row.tobytes()) for row in stored["originals"]])
    answers = predictions.groupby(inputs).transform("nunique")
    return {"rows with different predictions have the same original": answers > 1}
