"""One adapter for each kind of model."""

import copy
import hashlib
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from claimforge.adapters.bridge import Pullback, through
from claimforge.adapters.estimators import LIBRARIES, Estimator
from claimforge.adapters.sample import Form
from claimforge.adapters.state import Snapshot, modules_near
from claimforge.errors import InputError


class Pipeline:
    """A function from a batch, of the type that the user passed, to scores or labels."""

    kind = "function"
    module: nn.Module | None = None
    """The torch module that answers, where there is one."""
    class_names: list[Any] | None = None
    rejects_with_last_column = False
    max_queries: int | None = None
    """The cap when the user gives none."""
    calls = 1
    """How often the model is asked about each row that is sent."""

    def __init__(self, model: Any, form: Form) -> None:
        self.model, self.form = model, form
        self.name: str = getattr(model, "__name__", type(model).__name__).strip("<>")
        self.traceable = form.device is not None
        """Whether `trace` may carry a gradient."""
        self.device = form.device or torch.device("cpu")
        self.dtype: torch.dtype | None = None
        """None when the model takes the data's own."""
        self._modes: list[tuple[nn.Module, bool]] = []

    def __call__(self, batch: Tensor) -> Any:
        """The served answer."""
        return self.model(self.form.batch(batch))

    def trace(self, batch: Tensor) -> Any:
        """The same computation in torch, for proposals only."""
        return self(batch)

    def move(self, device: torch.device) -> None:
        """Runs on `device` from now on, if it can without changing the user's object."""

    @contextmanager
    def capped(self, max_queries: int | None, rows: int) -> Iterator[None]:
        """Around the whole audit of `rows` rows, for a model that enforces the cap on every caller."""
        yield

    def copied(self) -> "Pipeline | None":
        """The same pipeline around a copy of the model; None for a function or a service, which cannot be copied."""
        if not (isinstance(self.model, nn.Module) or type(self.model).__module__.startswith(LIBRARIES)):
            return None
        try:
            return copy.deepcopy(self)
        except (TypeError, RuntimeError):  # it holds something that cannot be copied
            return None

    def uncounted(self) -> int:
        """Rows that the model was sent beyond those asked for: retries, padding, the audited attack's own."""
        return 0

    def modules(self) -> list[nn.Module]:
        """The user's modules that an audit may disturb."""
        return modules_near(self.model)

    def weights_digest(self) -> str | None:
        return None

    def weights(self) -> list[nn.Parameter]:
        return [weight for module in self.modules() for weight in module.parameters()]

    def std(self) -> Tensor | None:
        """What a normalising layer inside the model divides by, going by its name."""
        parts = [part for module in self.modules() for part in module.modules()]
        found = (
            getattr(part, name, None) for part in parts for name in ("std", "sigma", "_std", "stds", "sds")
        )
        return next((value.detach().cpu().ravel() for value in found if isinstance(value, Tensor)), None)

    def to_eval_mode(self) -> None:
        """The caller restores the user's modules afterwards."""
        if self.module is not None:
            self._modes = [(part, part.training) for part in self.module.modules()]
            self.module.eval()

    @property
    def was_training(self) -> bool:
        return any(training for _, training in self._modes)

    @contextmanager
    def as_given(self) -> Iterator[None]:
        """Back in the modes that `to_eval_mode` found, for a while."""
        before = Snapshot([part for part, _ in self._modes])
        try:
            for part, training in self._modes:
                part.training = training
            yield
        finally:
            before.restore()


class TorchPipeline(Pipeline):
    kind = "torch module"
    module: nn.Module

    def __init__(self, model: nn.Module, form: Form) -> None:
        super().__init__(model, form)
        self.module, self.traceable = model, True
        tensors = itertools.chain(model.parameters(), model.buffers())
        first = next((t for t in tensors if t.is_floating_point()), None)
        if first is not None:
            self.device, self.dtype = first.device, first.dtype

    def __call__(self, batch: Tensor) -> Any:
        # The copy protects the data from a first layer that works in place.
        return self.module(batch.to(self.device, self.dtype or batch.dtype, copy=True))

    def move(self, device: torch.device) -> None:
        if device != self.device:
            self.module, self.device = copy.deepcopy(self.model).to(device), device

    def modules(self) -> list[nn.Module]:
        return [self.model]

    def weights_digest(self) -> str | None:
        digest = hashlib.sha256(repr([type(part).__name__ for part in self.model.modules()]).encode())
        tensors = [*self.model.named_parameters(), *self.model.named_buffers()]
        for name, tensor in tensors:
            digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
            digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest() if tensors else None


class ArtPipeline(Pipeline):
    """An ART estimator, with its preprocessing and defences."""

    kind = "ART estimator"

    def __init__(self, model: Any, form: Form) -> None:
        super().__init__(model, Form(form.shape, None))
        inner = getattr(model, "model", None)
        self._inner = TorchPipeline(inner, form) if isinstance(inner, nn.Module) else None
        if self._inner:
            self.module, self.device, self.dtype = self._inner.module, self._inner.device, self._inner.dtype
            self.name, self.traceable = self._inner.name, True

    def __call__(self, batch: Tensor) -> Any:
        return self.model.predict(self.form.batch(batch.to(self.dtype or batch.dtype)), batch_size=len(batch))

    def trace(self, batch: Tensor) -> Any:
        assert self._inner is not None
        batch = batch.to(self.device, self.dtype)
        for step in self.model.preprocessing_operations:
            if step.apply_predict and is_art(step, "PreprocessorPyTorch"):
                batch = step.forward(batch)[0]
            elif step.apply_predict:
                batch = through(partial(_preprocessed, step), batch)
        return self._inner(batch)

    def copied(self) -> Pipeline | None:
        """Its traced form around a copy of the module: a deep copy of the estimator would write its weights to disk."""
        if not (self._inner and (inner := self._inner.copied())):
            return None
        twin = copy.copy(self)
        vars(twin)["_inner"] = inner
        return Pipeline(twin.trace, Form(self.form.shape, self.device))

    def modules(self) -> list[nn.Module]:
        return estimator_modules(self.model)

    def weights_digest(self) -> str | None:
        weights = self._inner.weights_digest() if self._inner else None
        if weights is None:
            return None
        steps = [*self.model.preprocessing_operations, *(self.model.postprocessing_defences or [])]
        settings = [(type(s).__name__, [str(getattr(s, p, None)) for p in s.params]) for s in steps]
        return hashlib.sha256(repr((weights, settings)).encode()).hexdigest()


class EstimatorPipeline(Pipeline):
    """A scikit-learn style estimator."""

    kind = "estimator"

    def __init__(self, model: Any, form: Form) -> None:
        super().__init__(model, form if form.device is None else Form(form.shape, None))
        self.estimator = Estimator(model)
        self.class_names, self.calls = self.estimator.classes, 1 + self.estimator.checked

    def __call__(self, batch: Tensor) -> Any:
        return self.estimator(self.form.batch(batch))


def _preprocessed(step: Any, batch: np.ndarray) -> tuple[np.ndarray, Pullback]:
    """Going backward, an ART preprocessor is the identity unless it has an estimate of its own."""
    return step(batch.copy())[0], partial(step.estimate_gradient, batch)


def is_art(thing: Any, base: str) -> bool:
    """Without importing ART, which takes seconds and reconfigures logging."""
    return any(c.__name__ == base and c.__module__.startswith("art.") for c in type(thing).__mro__)


def estimator_modules(estimator: Any) -> list[nn.Module]:
    return [part for part in vars(estimator).values() if isinstance(part, nn.Module)]


def adapt(model: Any, form: Form) -> Pipeline:
    if hasattr(model, "as_pipeline"):  # a model file or an endpoint, opened by claimforge
        return model.as_pipeline(form)
    if isinstance(model, nn.Module):
        return TorchPipeline(model, form)
    if is_art(model, "BaseEstimator"):
        return ArtPipeline(model, form)
    if hasattr(model, "predict"):
        return EstimatorPipeline(model, form)
    if callable(model):
        return Pipeline(model, form)
    raise InputError(
        f"the model must be a torch module, an ART estimator, an estimator with predict() or a function, "
        f"not {type(model).__name__}"
    )
