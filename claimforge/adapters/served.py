"""The model as served: the only authority on what a point is classified as."""

import copy
import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters.arithmetic import exact_arithmetic, without_cudnn
from claimforge.adapters.memory import out_of_memory, release_memory
from claimforge.adapters.networks import NoGradient
from claimforge.adapters.normaliser import Normaliser
from claimforge.adapters.outputs import fit_reader, gives_nan
from claimforge.adapters.pipelines import Pipeline, declared_shape, has_shape
from claimforge.adapters.sample import FrameForm, Sample
from claimforge.adapters.state import seeded
from claimforge.errors import InputError, one_line
from claimforge.evidence.schema import Behaviour, ModelRecord, ThreatRecord

CALIBRATION_ROWS = 128
LARGE_INPUT = 50_000  # values; checks use fewer rows of such inputs
T = TypeVar("T")
log = logging.getLogger("claimforge")


class OutOfQueries(Exception):
    """The next call would pass `max_queries`."""


class ModelError(Exception):
    """The user's model raised the exception that is this one's cause. Any other exception is claimforge's own."""


class Traits(NamedTuple):
    """How the model behaves from call to call. Preflight measures them once."""

    randomized: bool = False
    batch_dependent: bool = False
    """Each row is then judged in a batch of its own."""
    jitter: float = 0.0
    """How far scores were seen to move with the batch around them."""
    seconds_per_pass: float = 0.0


class ServedModel:
    """Scores flat points in batches, and counts every row that it sends."""

    def __init__(
        self,
        pipeline: Pipeline,
        sample: Sample,
        normaliser: Normaliser | None = None,
        max_queries: int | None = None,
        clip: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self.clip = clip
        """Takes each point into the domain before the model is asked about it."""
        self.pipeline, self.normaliser = pipeline, normaliser
        self.max_queries = max_queries or pipeline.max_queries
        self.shape, self.missing = sample.form.shape, sample.missing
        self.large_inputs = sample.x.shape[1] >= LARGE_INPUT
        self.batch_size = min(len(sample.x), 16 if self.large_inputs else CALIBRATION_ROWS)
        self.traits = Traits()
        self.forward_passes = self.gradient_passes = 0
        self.uses_cudnn = True
        """Whether passes for a gradient may."""
        self.reserved = self.unplanned = 0
        """Under a cap: queries that later work needs, and further ones that it is meant to have."""
        self.kept_back = 0
        """Under a cap: the queries of a study's later steps."""
        self.weights_digest = pipeline.weights_digest()
        self.behaviour: Behaviour | None = None
        self._try_missing_values(sample)
        self.within_memory(lambda count: self._calibrate(sample, count))
        self.batch_size = 32

    def _try_missing_values(self, sample: Sample) -> None:
        """Raises unless the model answers a row that has some."""
        if sample.missing is None:
            return
        missing = sample.missing.at(sample.x)
        rows = missing.any(1).nonzero()[:, 0]
        try:
            with torch.no_grad(), seeded("missing"):
                output = self.call(self.prepare(self._clipped(sample.x[rows[[0, -1]]])))
            if not gives_nan(output):
                return
            answer = "returns NaN for such a row"
        except ModelError as error:
            answer = f"raised {error} on such a row"
        column = int(missing[rows[0]].int().argmax())
        name = (
            repr(sample.form.columns[column].name)
            if isinstance(sample.form, FrameForm)
            else f"column {column}"
        )
        raise InputError(
            f"x has missing (NaN) values in {len(rows):,} rows, first for {name} in row "
            f"{sample.positions(rows.numpy())[0]}, and the model {answer}: fill or drop them"
        )

    def _calibrate(self, sample: Sample, count: int) -> None:
        rows = torch.linspace(0, len(sample.x) - 1, count).long()
        try:
            with torch.no_grad(), seeded("calibration"):
                output = self.call(self.prepare(self._clipped(sample.x[rows])))
        except OutOfQueries:
            raise InputError(
                f"max_queries is too small even to read the model's output on {count} rows"
            ) from None
        except ModelError as error:
            if out_of_memory(error) and count > 1:
                raise
            if (declared := declared_shape(self.pipeline.model)) and not has_shape(self.shape, declared):
                raise InputError(
                    f"the model takes inputs of shape {declared}, and the data's have shape {self.shape}"
                ) from error
            last = len(self.shape) == 3 and self.shape[-1] in (1, 3, 4) and self.shape[0] > 4
            hint = "; the data looks channels-last, and torch models usually take (channels, height, width)"
            raise InputError(
                f"the model cannot take inputs of shape {self.shape} ({error})"
                + hint * (last and not (declared or self.pipeline.network))
            ) from error
        self.reader = fit_reader(output, sample.y[rows.numpy()], self.pipeline.class_names)
        self.pipeline.calibrated(self.reader, capped=self.max_queries is not None)
        picked = self.reader.pick(output)
        self.first_scores = self.reader.scores(picked).cpu().numpy()
        kinds = [d for d in (picked.dtype, self.pipeline.dtype) if d is not None and d.is_floating_point]
        self.rounding = max(torch.finfo(kind).eps for kind in [*kinds, torch.float64])
        """The precision that the model computes in."""

    @property
    def classes(self) -> int:
        return self.reader.classes

    @property
    def queries_left(self) -> float:
        if self.max_queries is None:
            return np.inf
        spent = self.forward_passes + self.pipeline.uncounted()
        return self.max_queries // self.pipeline.calls - spent - self.reserved - self.kept_back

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
        batch = (self.missing.as_nan(points) if self.missing else points).reshape(-1, *self.shape)
        return batch if self.normaliser is None else self.normaliser(batch)

    @torch.no_grad()
    @exact_arithmetic()
    def scores(self, points: Tensor, batch_size: int | None = None) -> Tensor:
        """One draw of (rows, classes) from the untouched pipeline."""
        if not len(points):
            return points.new_zeros(0, self.classes)
        points = self._clipped(points)
        most = batch_size or (1 if self.traits.batch_dependent else self.batch_size)
        parts = self.within_memory(
            lambda size: [self.reader.pick(self.call(self.prepare(part))) for part in points.split(size)],
            most,
        )
        self.reader.check(picked := torch.cat(parts))
        return self.reader.scores(picked).to(points.device)

    def private_copy(self) -> "ServedModel | None":
        """A copy of a model that lives in this process, which may be asked about any point at no cost in queries."""
        if (pipeline := self.pipeline.copied()) is None:
            return None
        twin = copy.copy(self)
        twin.pipeline, twin.reader, twin.clip, twin.max_queries = (
            pipeline,
            copy.deepcopy(self.reader),
            None,
            None,
        )
        return twin

    def _clipped(self, points: Tensor) -> Tensor:
        return self.clip(points) if self.clip else points

    def within_memory(self, work: Callable[[int], T], most: int | None = None) -> T:
        """Calls `work` with a batch size, which is halved for good whenever memory runs out."""
        while True:
            size = min(most or self.batch_size, self.batch_size)
            try:
                return work(size)
            except (ModelError, RuntimeError) as error:
                if size == 1 or not out_of_memory(error):
                    raise
                self.batch_size = size // 2
            release_memory()

    def call(self, batch: Tensor, traced: bool = False) -> Any:
        with model_errors(), without_cudnn() if traced and not self.uses_cudnn else nullcontext():
            return self.pipeline.trace(batch) if traced else self.pipeline(batch)

    def why_no_gradient(self, points: Tensor) -> str | None:
        """Tries backpropagation. The reason never quotes an exception, whose text may hold secrets."""
        if not self.pipeline.traceable:
            return self.pipeline.no_gradient
        try:
            return self.within_memory(lambda size: self._backpropagate(points[:size]))
        except ModelError as error:
            log.debug("the model gives no gradient", exc_info=True)
            # In eval mode, cuDNN's recurrent layers keep nothing for a backward pass. torch's own do.
            if self.uses_cudnn and "cudnn" in str(error.__cause__).lower():
                self.uses_cudnn = False
                return self.why_no_gradient(points)
            cause = error.__cause__
            return (
                str(cause)
                if isinstance(cause, NoGradient)
                else f"asking it for one raised {type(cause).__name__}"
            )

    @torch.enable_grad()
    def _backpropagate(self, points: Tensor) -> str | None:
        scores = self.trace(points := points.detach().requires_grad_())
        gradient = None
        if scores.requires_grad:
            with model_errors():
                (gradient,) = torch.autograd.grad(scores[:, 0].sum(), points, allow_unused=True)
        return None if gradient is not None else "autograd finds no path from its input to its scores"

    def traced_scores(self, batch: Tensor) -> Tensor:
        return self.read(self.call(batch, traced=True))

    def trace(self, points: Tensor, channels_last: bool = False) -> Tensor:
        """Logits that may carry a gradient. For proposals only."""
        batch = self.prepare(points)
        if channels_last:
            batch = batch.contiguous(memory_format=torch.channels_last)
        return self.reader.logits(self.traced_scores(batch)).to(points.device)

    def read(self, output: Any) -> Tensor:
        return self.reader.scores(self.reader.pick(output))

    def record(self, name: str | None, threat: ThreatRecord) -> ModelRecord:
        domain = threat.model_dump(include={"low", "high", "grid"})
        weights = self.weights_digest
        mean, std = (
            (None, None)
            if self.normaliser is None
            else (self.normaliser.mean.ravel().tolist(), self.normaliser.std.ravel().tolist())
        )
        wrapper = repr((mean, std, domain, self.reader.form, self.reader.key))
        answers = self.first_scores.argmax(1).tobytes() + repr(self.behaviour).encode()
        return ModelRecord(
            name=name or self.pipeline.name,
            kind=self.pipeline.kind,
            sha256=weights or hashlib.sha256(answers).hexdigest(),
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
            batch_dependent=self.traits.batch_dependent,
            randomized=self.traits.randomized,
            behaviour=self.behaviour,
        )


@contextmanager
def model_errors() -> Iterator[None]:
    """Around the user's forward or backward pass, and nothing else."""
    try:
        yield
    except (InputError, OutOfQueries):  # raised for an endpoint
        raise
    except Exception as error:
        raise ModelError(one_line(error)) from error


@contextmanager
def attempt(shortcut: str, refusals: tuple[type[Exception], ...] = (ModelError,)) -> Iterator[None]:
    """Skips the rest of the block if the model cannot take a shortcut or a repair."""
    try:
        yield
    except refusals:
        log.debug("the model does not work with %s", shortcut, exc_info=True)
