"""The interface that every kind of model is given, and the adapters for torch modules and estimators."""

import copy
import hashlib
import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from claimforge.adapters.defaults import users_default_device
from claimforge.adapters.estimators import LIBRARIES, Estimator
from claimforge.adapters.networks import Network
from claimforge.adapters.outputs import Reader
from claimforge.adapters.sample import Form
from claimforge.adapters.state import Snapshot, modules_near


class Pipeline:
    """A function from a batch, of the type that the user passed, to scores or labels."""

    kind = "function"
    module: nn.Module | None = None
    """The torch module that answers, where there is one."""
    class_names: list[Any] | None = None
    rejects_with_last_column = False
    randomized = False
    """It is known to be random, even if its answers on clean rows never vary."""
    max_queries: int | None = None
    """The cap when the user gives none."""
    calls = 1
    """How often the model is asked about each row that is sent."""
    network: Network | None = None
    """Where the scores are computed in another framework."""
    no_gradient = "it is asked through an interface that has none"
    """Why, if it is not `traceable`. This goes into the bundle."""
    _reader: Reader | None = None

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
        given = self.form.batch(batch)
        with users_default_device():
            return self.model(given)

    def trace(self, batch: Tensor) -> Any:
        """The same computation in torch, for proposals only."""
        return self(batch)

    def calibrated(self, reader: Reader, capped: bool) -> None:
        """Told once how its output is read, and whether every query counts."""
        self._reader = reader
        if self.network:
            self.network.pick, self.network.pads = reader.part, not capped

    def _network_trace(self, batch: Tensor) -> Any:
        assert self.network is not None
        scores = self.network.trace(batch)
        return {self._reader.key: scores} if self._reader else scores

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

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """Around a run of the audited attack. Puts back the state that is not in `modules`."""
        yield

    def uncounted(self) -> int:
        """Rows that the model was sent beyond those asked for: retries, padding, the audited attack's own."""
        return self.network.extra_rows if self.network else 0

    def modules(self) -> list[nn.Module]:
        """The user's modules that an audit may disturb."""
        return modules_near(self.model)

    def weights_digest(self) -> str | None:
        return None

    def released_digest(self) -> str | None:
        """As bundle format 1 recorded it."""
        return self.weights_digest()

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
            with suppress(NotImplementedError):  # an exported graph stays in the mode of its export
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
        # The copy protects the data from a first layer that works in place. The cast comes first for MPS.
        batch = batch.to(self.dtype or batch.dtype).to(self.device, copy=True)
        with users_default_device():
            return self.module(batch)

    def move(self, device: torch.device) -> None:
        if device != self.device:
            self.module, self.device = copy.deepcopy(self.model).to(device), device

    def modules(self) -> list[nn.Module]:
        return [self.model]

    def weights_digest(self) -> str | None:
        """A quantised layer keeps its weights packed, outside its parameters."""
        plain = self._parameters_digest()
        if not any(
            hasattr(part, name)
            for part in self.model.modules()
            for name in ("_packed_params", "_all_weight_values")
        ):
            return plain
        digest = hashlib.sha256(str(plain).encode())
        for tensor in _tensors(self.model.state_dict()):
            digest.update(tensor.detach().dequantize().cpu().numpy().tobytes())
        return digest.hexdigest()

    def released_digest(self) -> str | None:
        return self._parameters_digest()

    def _parameters_digest(self) -> str | None:
        digest = hashlib.sha256(repr([type(part).__name__ for part in self.model.modules()]).encode())
        tensors = [*self.model.named_parameters(), *self.model.named_buffers()]
        for name, tensor in tensors:
            digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
            for part in _tensors(tensor):
                digest.update(part.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest() if tensors else None


class EstimatorPipeline(Pipeline):
    """A scikit-learn style estimator."""

    kind = "estimator"
    no_gradient = "it is asked through its predict methods"

    def __init__(self, model: Any, form: Form) -> None:
        super().__init__(model, form if form.device is None else Form(form.shape, None))
        self.estimator = Estimator(model)
        self.class_names, self.calls = self.estimator.classes, 1 + self.estimator.checked

    def __call__(self, batch: Tensor) -> Any:
        return self.estimator(self.form.batch(batch))


def _tensors(state: Any) -> Iterator[Tensor]:
    for leaf in pytree.tree_leaves(state):
        if isinstance(leaf, torch.ScriptObject):
            yield from _tensors(leaf.__getstate__())
        elif hasattr(leaf, "__tensor_flatten__"):  # as torchao's quantised weights
            yield from _tensors([getattr(leaf, name) for name in leaf.__tensor_flatten__()[0]])
        elif isinstance(leaf, Tensor):
            yield leaf


def declared_shape(model: Any) -> tuple[int | None, ...] | None:
    """Of one input, as an ART estimator, a Keras model or a SavedModel states it. None stands for any length."""
    with suppress(AttributeError, TypeError, ValueError):
        shape = tuple(model.input_shape)
        if all(n is None or isinstance(n, int) for n in shape):
            return shape if is_art(model, "BaseEstimator") else shape[1:]
    return None


def has_shape(shape: tuple[int, ...], declared: tuple[int | None, ...]) -> bool:
    return len(shape) == len(declared) and all(d in (None, n) for n, d in zip(shape, declared, strict=True))


def is_art(thing: Any, base: str) -> bool:
    """Without importing ART, which takes seconds and reconfigures logging."""
    return any(c.__name__ == base and c.__module__.startswith("art.") for c in type(thing).__mro__)
