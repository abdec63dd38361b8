"""Holds a bundle against the data that it says it audited."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from claimforge.adapters.defaults import cpu_by_default
from claimforge.adapters.sample import Sample, class_indices
from claimforge.archive.arithmetic import outside_domain
from claimforge.archive.points import box_end
from claimforge.archive.problems import Problem, Verification, faulty_rows
from claimforge.claims.wording import counted
from claimforge.errors import InputError
from claimforge.evidence import layout
from claimforge.evidence.bundle import Bundle
from claimforge.evidence.privacy import is_hidden
from claimforge.evidence.schema import Evidence
from claimforge.loaders.recorded import OtherData, recorded_sample
from claimforge.threat.tabular.rules import Rules


@cpu_by_default()
def check_data(
    bundle: Bundle, found: Verification, model: Any, data: Any, labels: str | None
) -> Sample | None:
    """Returns the audited rows of `data`, if it has them."""
    try:
        sample = recorded_sample(data, labels, model, bundle.evidence, bundle.rows["row"].to_numpy())
    except OtherData as error:
        found.problems.append(Problem("data", f"it is not the audited data: {error}"))
        return None
    alike = []
    if (same := _same_inputs(bundle, sample)) is None:
        found.not_checked.append("the data's hash: it covers the order of categories that the bundle hides")
    elif same:
        alike.append(f"its {counted(len(sample.x), 'input')} have the recorded hash")
    else:
        found.problems.append(Problem("data", "it is not the audited data: its inputs have another hash"))
        return None
    found.problems += _check_originals(bundle, sample.x.numpy())
    if bundle.records:
        alike.append(f"it holds the {counted(bundle.records, 'stored original')}")
    if len(sample.y):
        alike.append(_check_labels(bundle, found, sample))
    else:
        found.not_checked.append("the labels: give the data as (x, y)")
    if alike:
        found.checked.append(f"data: {'; '.join(alike)}")
    return sample


def _same_inputs(bundle: Bundle, sample: Sample) -> bool | None:
    """The hash covers the labels as the auditor spelled them, so each usual spelling is tried."""
    record, classes = bundle.evidence.data, bundle.rows["label"].to_numpy()
    if record.cells_sha256:
        return sample.record(None).cells_sha256 == record.cells_sha256
    spellings = [sample.y, classes, classes.astype(float), classes.astype(bool)]
    if names := bundle.evidence.model.class_names:
        spellings.append(np.array(names).take(classes, mode="clip"))
        if all(name.removeprefix("-").isdecimal() for name in names):
            spellings.append(spellings[-1].astype(int))
    if any(replace(sample, y=y).record(None).sha256 == record.sha256 for y in spellings):
        return True
    return (
        None if any(is_hidden(v) for column in record.columns or () for v in column.values or ()) else False
    )


def _check_labels(bundle: Bundle, found: Verification, sample: Sample) -> str:
    listed, said = bundle.rows["label"].to_numpy(), "its labels are those of the row table"
    try:
        differs = class_indices(sample.y, bundle.evidence.model.class_names).numpy() != listed
    except InputError:  # names that `classes` numbered, which the bundle does not keep
        differs = pd.factorize(sample.y)[0] != pd.factorize(listed)[0]
        said = "its labels group the rows as the row table does"
    found.problems += faulty_rows(layout.ROWS, bundle.rows["row"], {"the label is not the data's": differs})
    return said


def _check_originals(bundle: Bundle, x: np.ndarray) -> Iterator[Problem]:
    """`x` has one flat row for each line of the row table."""
    rows = bundle.rows
    for group, arrays in bundle.tensors.items():
        due = x[pd.Index(rows["row"]).get_indexer(pd.Index(arrays["rows"]))]
        stored = arrays["originals"].reshape(due.shape)
        differs = ((stored != due) & ~(np.isnan(stored) & np.isnan(due))).any(1)
        yield from faulty_rows(
            layout.TENSORS[group], arrays["rows"], {"the original is not the data's": differs}
        )
    excluded = outside_domain(rows).to_numpy()
    if excluded.any():
        fault = {"the row is excluded, though it lies in the domain": _inside(bundle.evidence, x[excluded])}
        yield from faulty_rows(layout.ROWS, rows["row"][excluded], fault)


def _inside(evidence: Evidence, x: np.ndarray) -> np.ndarray:
    """No row that an audit would exclude passes."""
    threat = evidence.threat
    if threat.features:
        return ~np.any(list(Rules(threat.features, threat.constraints).invalid(x).values()), 0)
    low, high = (box_end(threat, end, evidence.data.shape) for end in ("low", "high"))
    outside = (x < low) | (x > high)
    if threat.grid:
        steps = (x - np.nan_to_num(low, neginf=0)) / threat.grid
        outside |= np.abs(steps - steps.round()) > 5e-4
    return ~np.any(outside, axis=1)
