"""The model as served: the only authority on what a point is classified as."""

import hashlib
from typing import Any

import numpy as np
import torch
from torch import Tensor

from claimforge.errors import InputError, one_line
from claimforge.evidence.schema import ModelRecord
from claimforge.subjects.normaliser import Normaliser
from claimforge.subjects.outputs import fit_reader
from claimforge.subjects.pipelines import Pipeline
from claimforge.subjects.sample import Sample
from claimforge.subjects.state import seeded

CALIBRATION_ROWS = 128


class OutOfQueries(Exception):
    """The next call would pass `max_queries`."""


class Served:
    """Scores flat points in batches, and counts every row that it sends."""

    def __init__(
        self,
        pipeline: Pipeline,
        sample: Sample,
        normaliser: Normaliser | None = None,
        max_queries: int | None = None,
    ) -> None:
        self.pipeline, self.normaliser = pipeline, normaliser
        self.max_queries = max_queries or pipeline.max_queries
        self.shape = sample.form.shape
        self.batch_size = 32
        self.randomized = False
        self.alone = False
        """Answers depend on the batch, so each row is judged in a batch of its own."""
        self.forward_passes = self.gradient_passes = 0
        self.reserved = self.unplanned = 0
        """Under a cap: queries that later work needs, and further ones that it is meant to have."""
        self.weights_digest = pipeline.weights_digest()
        self._calibrate(sample, min(len(sample.x), CALIBRATION_ROWS if sample.x.shape[1] < 50_000 else 16))

    def _calibrate(self, sample: Sample, count: int) -> None:
        rows = torch.linspace(0, len(sample.x) - 1, count).long()
        try:
            with torch.no_grad(), seeded("calibration"):
                output = self.pipeline(self.prepare(sample.x[rows]))
        except OutOfQueries:
            raise InputError(
                f"max_queries is too small even to read the model's output on {count} rows"
            ) from None
        except InputError:
            raise
        except Exception as error:
            if out_of_memory(error) and count > 1:
                return self._calibrate(sample, count // 2)
            layout = ""
            if len(self.shape) == 3 and self.shape[-1] in (1, 3, 4) and self.shape[0] > 4:
                layout = (
                    "; the data looks channels-last, and torch models usually take (channels, height, width)"
                )
            raise InputError(
                f"the model cannot take inputs of shape {self.shape} ({one_line(error)}){layout}"
            ) from error
        self.reader = fit_reader(output, sample.y[rows.numpy()], self.pipeline.class_names)
        picked = self.reader.pick(output)
        self.first_scores = self.reader.scores(picked).cpu().numpy()
        kinds = [d for d in (picked.dtype, self.pipeline.dtype) if d is not None and d.is_floating_point]
        self.rounding = max(torch.finfo(kind).eps for kind in [*kinds, torch.float64])
        """The precision that the model computes in."""
        return None

    @property
    def classes(self) -> int:
        return self.reader.classes

    @property
    def queries_left(self) -> float:
        if self.max_queries is None:
            return np.inf
        spent = self.forward_passes + self.pipeline.uncounted()
        return self.max_queries // self.pipeline.calls - spent - self.reserved

    @property
    def allowance(self) -> float:
        """What searches may still plan to spend."""
        return max(self.queries_left - self.unplanned, 0)

    def account(self, cost: np.ndarray) -> None:
        """Takes on the passes of work done elsewhere or earlier, and the batch size that it ended with."""
        forward, gradient, batch_size = cost.tolist()
        self.forward_passes += forward
        self.gradient_passes += gradient
        self.batch_size = min(self.batch_size, batch_size)

    def prepare(self, points: Tensor) -> Tensor:
        """The batch that the pipeline takes. Every call to it passes through here, and is counted."""
        if len(points) > self.queries_left:
            raise OutOfQueries(f"max_queries ({self.max_queries:,}) leaves no more for this check")
        self.forward_passes += len(points)
        self.gradient_passes += len(points) * points.requires_grad
        batch = points.reshape(-1, *self.shape)
        return batch if self.normaliser is None else self.normaliser(batch)

    @torch.no_grad()
    def scores(self, points: Tensor, batch_size: int | None = None) -> Tensor:
        """One draw of (rows, classes) from the untouched pipeline. Running out of memory halves the batch."""
        if not len(points):
            return points.new_zeros(0, self.classes)
        while True:
            size = 1 if self.alone else min(batch_size or self.batch_size, self.batch_size)
            try:
                parts = [self.reader.pick(self.pipeline(self.prepare(part))) for part in points.split(size)]
                return self.reader.scores(torch.cat(parts)).to(points.device)
            except RuntimeError as error:
                self.batch_size = halved(size, error)

    def trace(self, points: Tensor, channels_last: bool = False) -> Tensor:
        """Logits that may carry a gradient. For proposals only."""
        batch = self.prepare(points)
        if channels_last:
            batch = batch.contiguous(memory_format=torch.channels_last)
        return self.reader.logits(self.read(self.pipeline.trace(batch))).to(points.device)

    def read(self, output: Any) -> Tensor:
        return self.reader.scores(self.reader.pick(output))

    def record(self, name: str | None, domain: Any) -> ModelRecord:
        weights = self.weights_digest
        mean, std = (
            (None, None)
            if self.normaliser is None
            else (self.normaliser.mean.ravel().tolist(), self.normaliser.std.ravel().tolist())
        )
        wrapper = repr((mean, std, domain, self.reader.form, self.reader.key))
        return ModelRecord(
            name=name or self.pipeline.name,
            kind=self.pipeline.kind,
            sha256=weights or hashlib.sha256(self.first_scores.argmax(1).data).hexdigest(),
            fingerprint_of="weights" if weights else "answers",
            wrapper_sha256=hashlib.sha256(wrapper.encode()).hexdigest(),
            classes=self.classes,
            class_names=None if self.reader.names is None else [str(name) for name in self.reader.names],
            output=self.reader.form,
            dtype=str(self.pipeline.dtype or "unknown").removeprefix("torch."),
            mean=mean,
            std=std,
            normalization_shape=None if self.normaliser is None else list(self.normaliser.mean.shape),
            takes=self.pipeline.form.takes,
            output_key=self.reader.key,
            batch_dependent=self.alone,
            randomized=self.randomized,
        )


def out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error)


def halved(batch_size: int, error: RuntimeError) -> int:
    """The batch size to try after `error`, which is raised again unless memory ran out."""
    if not out_of_memory(error) or batch_size == 1:
        raise error
    return batch_size // 2
