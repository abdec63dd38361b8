"""Reads whatever a model returns as one score per class, by the rule that its users decide with.

A row of NaN is no answer. A row of -inf is a rejection, which the model gave as -1.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from claimforge.adapters.sample import class_indices
from claimforge.errors import InputError
from claimforge.evidence.schema import ModelRecord
from claimforge.threat.declared import as_array
from claimforge.threat.goal import ABSTAIN

OutputForm = Literal["logits", "probabilities", "one logit", "one probability", "labels"]
MOST_CLASSES = 1_000_000
ROUNDING = 1e-3


@dataclass
class Reader:
    key: str | int | None
    """Where the scores are in a tuple, a dict or an object."""
    form: OutputForm
    classes: int
    names: list[Any] | None

    def adopt(self, record: ModelRecord) -> None:
        """Reads outputs as an earlier audit did: a few rows can suggest another form than the whole sample."""
        self.key, self.form, self.classes = record.output_key, record.output, record.classes
        if record.class_names and self.form == "labels":
            self.names = list(record.class_names)

    def part(self, output: Any) -> Any:
        return _parts(output)[self.key]

    def pick(self, output: Any) -> Tensor:
        """The chosen part of the output, with one row per input."""
        part = self.part(output)
        if self.form == "labels" and self.names is not None:
            return _numbered(as_array(part).ravel(), self.names)
        # A model that ends in squeeze() drops the batch axis when it is given one row.
        return _tensor(part).reshape(-1, self.classes if self.form in ("logits", "probabilities") else 1)

    def scores(self, picked: Tensor) -> Tensor:
        """The predicted class is the first highest score."""
        picked = picked if picked.dtype == torch.float64 else picked.float()
        if self.form == "one logit":
            return torch.cat([torch.zeros_like(picked), picked], 1)
        if self.form == "one probability":
            return torch.cat([1 - picked, picked], 1).masked_fill(picked == ABSTAIN, -torch.inf)
        if self.form == "labels":
            self.classes = max(self.classes, int(picked.nan_to_num(0, 0, 0).max()) + 1)
            # One-hot for a whole number, and (1 - p, p) for a probability that was 0 or 1 on the clean rows.
            near = 1 - (picked - torch.arange(self.classes, device=picked.device)).abs()
            return near.clamp_min(0).masked_fill(picked == ABSTAIN, -torch.inf).float()
        if self.form == "probabilities":  # ART's randomised smoothing abstains with a row of zeros
            return picked.masked_fill(~picked.any(1, keepdim=True), -torch.inf)
        return picked

    def check(self, picked: Tensor) -> None:
        """Refuses a value that the form, which was read from clean rows, gives no meaning."""
        if self.form not in ("labels", "one probability"):
            return
        fits = picked.isnan() | (picked == ABSTAIN) | ((picked >= -ROUNDING) & (picked <= 1 + ROUNDING))
        if self.form == "labels":
            fits |= (picked >= 0) & (picked < MOST_CLASSES) & (picked == picked.round())
        if not fits.all():
            raise InputError(
                "the model's one output column looked like "
                f"{'class numbers' if self.form == 'labels' else 'a probability'} "
                f"on the clean rows, but it then returned {float(picked[~fits][0]):g}. Return one column for each "
                "class, such as (0, z) for a logit z"
            )

    def logits(self, scores: Tensor) -> Tensor:
        """Scores on a scale where equal differences mean about the same everywhere."""
        if self.form in ("probabilities", "one probability"):
            return scores.clamp_min(torch.finfo(scores.dtype).tiny).log()
        return scores

    def column_of(self, answer: Any, what: str) -> int:
        """The column of a class or a label. A model that returns labels may have one that it has yet to give."""
        if self.form == "labels" and self.names is not None:
            column = int(_numbered(np.array([answer], object), self.names))
        else:
            column = int(class_indices(np.array([answer]), self.names, what))
        if self.form == "labels":
            self.classes = max(self.classes, column + 1)
        if not 0 <= column < self.classes:
            raise InputError(
                f"{what} must be one of the model's classes, 0 to {self.classes - 1}; not {answer!r}"
            )
        return column


def fit_reader(output: Any, labels: np.ndarray, names: list[Any] | None) -> Reader:
    """Works out the form of `output`, the model's answer for rows with these labels."""
    parts = {key: part for key, part in _parts(output).items() if _fits(part, len(labels))}
    if not parts:
        found = f"shape {tuple(output.shape)}" if hasattr(output, "shape") else type(output).__name__
        raise InputError(
            f"the model must return scores or a label for each of {len(labels)} inputs, not {found}"
        )
    readers = [
        _reader(key, as_array(part).reshape(len(labels), -1), labels, names) for key, part in parts.items()
    ]
    right = [
        (reader.scores(reader.pick(output)).argmax(1).cpu() == class_indices(labels, reader.names))
        .float()
        .mean()
        for reader in readers
    ]
    # Of several outputs the first is meant, unless it plainly is not the classifier (features, say).
    return next(reader for reader, share in zip(readers, right, strict=True) if share >= max(right) - 0.2)


def gives_nan(output: Any) -> bool:
    return any(pd.isna(as_array(part)).any() for part in _parts(output).values() if hasattr(part, "shape"))


def _parts(output: Any) -> dict[str | int | None, Any]:
    if getattr(output, "logits", None) is not None:
        return {"logits": output.logits}
    if isinstance(output, Mapping):
        return {"logits": output["logits"]} if "logits" in output else dict(output)
    if isinstance(output, tuple | list) and any(getattr(part, "ndim", 0) for part in output):
        return dict(enumerate(output))
    return {None: as_array(output) if isinstance(output, tuple | list) else output}


def _fits(part: Any, rows: int) -> bool:
    shape = tuple(getattr(part, "shape", ()))
    return shape[:1] == (rows,) and sum(n > 1 for n in shape[1:]) <= 1


def _tensor(part: Any) -> Tensor:
    if isinstance(part, Tensor):
        return part
    values = as_array(part)
    return torch.tensor(values.astype(np.float64) if values.dtype == object else values)  # None becomes NaN


def _spelling(label: Any) -> str:
    """The same for 1, 1.0 and "1"."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label).removesuffix(".0")


def _numbered(answers: np.ndarray, names: list[Any]) -> Tensor:
    """Labels as class numbers. One that the sample lacks is added to `names`."""
    numbers = {str(ABSTAIN): ABSTAIN} | {_spelling(name): number for number, name in enumerate(names)}
    codes, found = pd.factorize(answers)  # the code of a missing answer is -1
    for answer in sorted(found.tolist(), key=str):
        if _spelling(answer) not in numbers:
            numbers[_spelling(answer)] = len(names)
            names.append(answer)
    return torch.tensor([*(numbers[_spelling(answer)] for answer in found.tolist()), torch.nan])[codes, None]


def _reader(key: str | int | None, values: np.ndarray, labels: np.ndarray, names: list[Any] | None) -> Reader:
    signed = labels.dtype.kind in "if" and labels.min() < 0
    if names is None and signed and set(labels.tolist()) <= {-1, 1}:
        names = [-1, 1]
    if values.shape[1] > 1:
        finite = values[np.isfinite(values).all(1)].astype(np.float64)
        sums = finite.sum(1)[finite.any(1) | ~finite.any()]  # beside probabilities, a row of zeros abstains
        sums_to_one = ((finite >= 0) & (finite <= 1)).all() and (np.abs(sums - 1) < 0.02).all()
        return Reader(key, "probabilities" if sums_to_one else "logits", values.shape[1], names)

    given = [value for value in values.ravel().tolist() if not pd.isna(value)]
    known = {str(ABSTAIN), *map(_spelling, [*(names or ()), *labels.tolist()])}
    if not all(
        isinstance(v, str) or _spelling(v) in known or (v >= 0 and float(v).is_integer()) for v in given
    ):
        probability = all(0 <= value <= 1 or value == ABSTAIN for value in given)
        return Reader(key, "one probability" if probability else "one logit", 2, names)
    if names is None and (signed or labels.dtype.kind in "OUS"):
        names = sorted(set(labels.tolist()), key=None if signed else str)
    if names is not None and [_spelling(name) for name in names] != ["0", "1"]:
        _numbered(values.ravel(), names := list(names))
        return Reader(key, "labels", max(2, len(names)), names)
    if any(isinstance(value, str) for value in given):
        raise InputError(
            "the model returns its labels as text, but y holds numbers: spell y as the model does"
        )
    return Reader(key, "labels", max(2, int(class_indices(labels, names).max()) + 1), None)
