"""A classifier with a separate detector, as one model whose last column rejects."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from claimforge.adapters.adapt import adapt
from claimforge.adapters.pipelines import Pipeline, is_art
from claimforge.adapters.sample import Form
from claimforge.errors import InputError
from claimforge.threat.declared import as_array


@dataclass(frozen=True)
class WithDetector:
    """Rejects an input where the detector's score is above `threshold`, and otherwise answers as `model` does.

    `model` returns a score for each class. `detector` is one of ART's evasion detectors, or a model that returns
    True or False, one score, or two scores of which the second means "adversarial".
    """

    model: Any
    detector: Any
    threshold: float = 0.0

    def __call__(self, batch: Any) -> Any:
        """For an attack: the model's scores, and a last column that is the highest where the detector rejects."""
        if isinstance(batch, Tensor):
            return self.as_pipeline(Form(tuple(batch.shape[1:]), batch.device)).trace(batch)
        values = torch.tensor(as_array(batch))
        return self.as_pipeline(Form(tuple(values.shape[1:]), None))(values).detach().numpy()

    def as_pipeline(self, form: Form) -> Pipeline:
        return _DetectorPipeline(self, form)


class _DetectorPipeline(Pipeline):
    kind = "model with a detector"
    rejects_with_last_column = True

    def __init__(self, guarded: WithDetector, form: Form) -> None:
        super().__init__(guarded, form)
        self.classifier, self.detector = adapt(guarded.model, form), _adapted(guarded.detector, form)
        self.name, self.class_names = f"{self.classifier.name} with a detector", self.classifier.class_names
        self.traceable, self.device, self.dtype = (
            self.classifier.traceable,
            self.classifier.device,
            self.classifier.dtype,
        )
        self.calls = self.classifier.calls
        self._probabilities: bool | None = None

    def __call__(self, batch: Tensor) -> Tensor:
        return self._joined(self.classifier(batch), self.detector(batch))

    def trace(self, batch: Tensor) -> Tensor:
        flags = self.detector.trace(batch) if self.detector.traceable else self.detector(batch.detach())
        return self._joined(self.classifier.trace(batch), flags)

    def _joined(self, output: Any, flags: Any) -> Tensor:
        scores, flags = (
            part if isinstance(part, Tensor) else torch.tensor(as_array(part)) for part in (output, flags)
        )
        flags = flags.reshape(len(scores), -1).to(scores.device)
        if scores.ndim != 2 or scores.shape[1] < 2 or flags.shape[1] > 2:
            raise InputError(
                "WithDetector needs a model with a column for each class, and a detector with one or two"
            )
        if self._probabilities is None:
            self._probabilities = bool((scores >= 0).all() and ((scores.sum(1) - 1).abs() < 0.02).all())
        scores = scores.clamp_min(1e-30).log() if self._probabilities else scores
        if not flags.is_floating_point():
            flags = 2 * flags.to(scores.dtype) - 1
        doubt = (flags[:, 1:] - flags[:, :1] if flags.shape[1] == 2 else flags) - self.model.threshold
        return torch.cat([scores, scores.amax(1, keepdim=True) + doubt.to(scores.dtype)], 1)

    def modules(self) -> list[nn.Module]:
        return [*self.classifier.modules(), *self.detector.modules()]

    def move(self, device: torch.device) -> None:
        for part in (self.classifier, self.detector):
            part.move(device)
        self.device = self.classifier.device

    def to_eval_mode(self) -> None:
        for part in (self.classifier, self.detector):
            part.to_eval_mode()
        self._modes = [*self.classifier._modes, *self.detector._modes]


def _adapted(detector: Any, form: Form) -> Pipeline:
    if is_art(detector, "BinaryInputDetector"):  # its own classifier may have a gradient
        return adapt(detector.detector, form)
    if is_art(detector, "EvasionDetector"):
        return Pipeline(
            lambda batch: detector.detect(batch, batch_size=len(batch))[1].astype(bool),
            Form(form.shape, None),
        )
    return adapt(detector, form)
