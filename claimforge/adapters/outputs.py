"""Reads whatever a model returns as one score per class, by the rule that its users decide with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters.sample import class_indices
from claimforge.errors import InputError
from claimforge.evidence.schema import ModelRecord
from claimforge.threat.declared import as_array

OutputForm = Literal["logits", "probabilities", "one logit", "one probability", "labels"]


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

    def pick(self, output: Any) -> Tensor:
        """The chosen part of the output, with one row per input."""
        picked = _tensor(_parts(output)[self.key], self.names)
        # A model that ends in squeeze() drops the batch axis when it is given one row.
        return picked.reshape(-1, self.classes) if self.form in ("logits", "probabilities") else picked

    def scores(self, picked: Tensor) -> Tensor:
        """The predicted class is the first highest score."""
        if self.form == "labels":
            # With -1 and +1 for labels, -1 is the first class.
            labels = picked[:, 0].long().clamp_min(0)
            self.classes = max(self.classes, int(labels.max()) + 1)
            return torch.nn.functional.one_hot(labels, self.classes).float()
        picked = picked if picked.dtype == torch.float64 else picked.float()
        if self.form == "one logit":
            return torch.cat([torch.zeros_like(picked), picked], 1)
        if self.form == "one probability":
            return torch.cat([1 - picked, picked], 1)
        return picked

    def logits(self, scores: Tensor) -> Tensor:
        """Scores on a scale where equal differences mean about the same everywhere."""
        if self.form in ("probabilities", "one probability"):
            return scores.clamp_min(torch.finfo(scores.dtype).tiny).log()
        return scores


def fit_reader(output: Any, labels: np.ndarray, names: list[Any] | None) -> Reader:
    """Works out the form of `output`, the model's answer for rows with these labels."""
    parts = {key: part for key, part in _parts(output).items() if _fits(part, len(labels))}
    if not parts:
        found = f"shape {tuple(output.shape)}" if hasattr(output, "shape") else type(output).__name__
        raise InputError(
            f"the model must return scores or a label for each of {len(labels)} inputs, not {found}"
        )
    if names is None and labels.dtype.kind in "OUS":
        first = next(iter(parts.values()))
        if (answers := as_array(first)).size == len(labels) and answers.dtype.kind in "OUSi":
            names = sorted({*labels.tolist(), *map(str, answers.ravel().tolist())}, key=str)
    elif names is None and labels.dtype.kind in "if" and set(labels.tolist()) == {-1, 1}:
        names = [-1, 1]
    truth = class_indices(labels, names)
    readers = [_reader(key, _tensor(part, names), truth, names) for key, part in parts.items()]
    right = [(r.scores(r.pick(output)).argmax(1).cpu() == truth).float().mean() for r in readers]
    # Of several outputs the first is meant, unless it plainly is not the classifier (features, say).
    return next(reader for reader, share in zip(readers, right, strict=True) if share >= max(right) - 0.2)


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


def _tensor(part: Any, names: list[Any] | None) -> Tensor:
    if not isinstance(part, Tensor):
        values = as_array(part)
        single = names is not None and values.size == len(np.atleast_1d(values))
        named = single and (
            values.dtype.kind != "f" or (names != [0, 1] and np.isin(values, names or []).all())
        )
        if values.dtype.kind in "OUS" and names is not None:
            names.extend(
                sorted(set(map(str, values.ravel().tolist())) - set(map(str, names)))
            )  # a class that the sample lacks
        part = class_indices(values.ravel(), names, "the model's output") if named else torch.tensor(values)
    return part.reshape(len(part) if part.ndim else 1, -1)


def _reader(key: str | int | None, values: Tensor, truth: Tensor, names: list[Any] | None) -> Reader:
    finite = values[values.isfinite().all(1)].double()
    in_unit_range = bool(((finite >= 0) & (finite <= 1)).all())
    if values.shape[1] > 1:
        sums_to_one = in_unit_range and bool(((finite.sum(1) - 1).abs() < 0.02).all())
        return Reader(key, "probabilities" if sums_to_one else "logits", values.shape[1], names)
    whole = bool((finite == finite.round()).all()) and bool((finite >= 0).all())
    if not values.is_floating_point() or (whole and not in_unit_range and int(truth.max()) > 1):
        return Reader(key, "labels", max(2, int(truth.max()) + 1, int(values.max()) + 1), names)
    return Reader(key, "one probability" if in_unit_range else "one logit", 2, names)
