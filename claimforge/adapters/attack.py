"""The audited attack, behind one call that survives whatever it does."""

import ctypes
import inspect
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from claimforge.adapters.arithmetic import arithmetic, users_arithmetic
from claimforge.adapters.defaults import as_in_this_thread
from claimforge.adapters.memory import out_of_memory
from claimforge.adapters.normaliser import Normaliser
from claimforge.adapters.sample import Sample
from claimforge.adapters.state import device_of, modules_near, on_device
from claimforge.errors import InputError, error_name, one_line
from claimforge.evidence.schema import Measurements
from claimforge.threat.declared import as_array

AttackKind = Literal["bounded", "minimum-norm"]


class AttackFailed(Exception):
    def __init__(self, code: str, message: str, cause: BaseException | None = None) -> None:
        super().__init__(message)
        self.code, self.out_of_memory = code, out_of_memory(cause)
        self.detail = "" if cause is None else one_line(cause)
        """The exception's own text, which may hold secrets: for the log and for diagnosis, never for a bundle."""


@dataclass(frozen=True)
class Variation:
    """How a run differs from the one that the user reported."""

    eps: float = 1.0
    """A multiple of the budget."""
    step: bool = False
    """Scale the step with it, and start from the clean point."""
    effort: float = 1.0
    """A multiple of the iterations; above 1, restarts double too."""
    label_shift: int = 0
    unlabelled: bool = False
    """Give an ART attack no labels, so that it attacks the model's own answers."""
    model: nn.Module | None = None
    """Another model to attack. It takes what the served pipeline takes."""
    exact: bool = False
    """Compute as the judge does, without TF32, so that the scores of the two can be compared."""


@dataclass(frozen=True)
class AttackContext:
    """What an attack needs to know of the audit around it."""

    sample: Sample
    labels: Tensor
    targets: Tensor | None
    classes: int
    eps: float
    normaliser: Normaliser | None
    normalized: bool
    """Whether the attack works on normalised inputs."""
    kwargs: dict[str, Any]

    def to_attack_space(self, points: Tensor) -> Tensor:
        """Flat raw points, as the attack wants them."""
        batch = self.sample.with_nan(points).reshape(-1, *self.sample.form.shape)
        return self.normaliser(batch) if self.normaliser and self.normalized else batch

    def from_attack_space(self, output: Any, rows: int) -> tuple[Tensor, float]:
        """What the attack returned, as flat raw points, and the precision that it came in."""
        expected = (rows, *self.sample.form.shape)
        try:
            values = self.sample.form.take(output)
            batch = torch.tensor(values.astype(np.float64)).to(self.sample.x.dtype)
        except (TypeError, ValueError, RuntimeError, KeyError):
            values = np.empty(())
        if values.shape != expected:
            found = f"shape {values.shape}" if hasattr(output, "shape") else f"a {type(output).__name__}"
            raise AttackFailed(
                "attack-output", f"The attack returned {found}, not an array of shape {expected}."
            )
        if self.normaliser and self.normalized:
            batch = self.normaliser.undo(batch)
        if self.sample.missing:
            batch = self.sample.missing.filled(batch)
        half = {"bfloat16": 2.0**-7, "float16": 2.0**-10}
        return batch.reshape(rows, -1), half.get(
            str(getattr(output, "dtype", "")).removeprefix("torch."), 0.0
        )

    def for_rows(self, value: Any, rows: Tensor, name: str = "") -> Any:
        """A setting that has one entry for each row of the sample, cut down to `rows`."""
        per_row = name in ("y", "target") or getattr(value, "ndim", 0) == len(self.sample.form.shape) + 1
        value = self.sample.cut(value) if per_row else value
        shape = getattr(value, "shape", ())
        return value[rows.numpy()] if per_row and shape[:1] == (len(self.sample.x),) else value

    def model_for_attack(self, model: nn.Module) -> nn.Module:
        """`model` expects what the served model does; the result expects what the attack works on."""
        return nn.Sequential(self.normaliser, model) if self.normaliser and not self.normalized else model


class Attack(ABC):
    form: Literal["art", "function"]
    name: str
    kind: AttackKind
    steps: int | None = None
    """Its iterations, where they can be read and varied."""
    takes_model = False
    overwrites_input = False
    """It was seen to write to the batch that it was given."""
    usable = True
    """False once it has hung, or has failed as the user ran it."""

    def __init__(self, context: AttackContext) -> None:
        self.context = context

    def __call__(
        self, rows: Tensor, points: Tensor, variation: Variation, seconds: float
    ) -> tuple[Tensor, float]:
        """Attacks `points`, which stand in for `rows`. Raises AttackFailed, whatever went wrong."""
        batch = self.context.to_attack_space(points.cpu())
        try:
            with arithmetic(None if variation.exact else users_arithmetic()):
                output = _within(seconds, lambda: self._generate(rows, batch, variation))
        except AttackFailed as failure:
            self.usable &= failure.code != "attack-hangs"
            raise
        return self.context.from_attack_space(output, len(rows))

    @abstractmethod
    def _generate(self, rows: Tensor, batch: Tensor, variation: Variation) -> Any: ...

    @abstractmethod
    def settings(self) -> Measurements: ...

    def modules(self) -> list[nn.Module]:
        """Modules of the user's that running it may disturb."""
        return []

    def _kwargs(self, rows: Tensor) -> dict[str, Any]:
        return {name: self.context.for_rows(value, rows, name) for name, value in self.context.kwargs.items()}

    def _shifted(self, labels: Tensor, variation: Variation) -> Tensor:
        return (labels + variation.label_shift) % self.context.classes if variation.label_shift else labels


class FunctionAttack(Attack):
    """`attack(x, y, eps)`, which may also take `model`, `target`, `steps` and `restarts`."""

    form = "function"
    targets_as_y = False

    def __init__(
        self, function: Callable[..., Any], model: Any, kind: AttackKind | None, context: AttackContext
    ) -> None:
        super().__init__(context)
        self.function, self.model, self.kind = function, model, kind or "bounded"
        inner = getattr(function, "func", function)
        name = getattr(inner, "__name__", type(inner).__name__)
        self.name = "the audited attack" + ("" if name in ("<lambda>", "attack") else f" `{name}`")
        self.parameters = inspect.signature(function).parameters
        given = {name: p.default for name, p in self.parameters.items() if p.default is not p.empty}
        self.given = given | context.kwargs
        self.steps = self.given.get("steps") if isinstance(self.given.get("steps"), int) else None
        self.takes_model = "model" in self.parameters
        self._eps_name = self._find_eps()
        self._check_signature()

    def _find_eps(self) -> str | None:
        named = [
            name for name, p in self.parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
        free = [name for name in named if name not in ("model", "target", "steps", "restarts")]
        self._batch_names = free[:2]
        third = [name for name in free[2:3] if name not in self.given]
        return next((name for name in [*(n for n in ("eps", "epsilon") if n in named), *third]), None)

    def _arguments(self, x: Any, y: Any, eps: float, extra: dict[str, Any]) -> inspect.BoundArguments:
        signature = inspect.signature(self.function)
        if len(self._batch_names) < 2:  # *args
            return signature.bind(x, y, eps, **extra)
        budget = {self._eps_name: eps} if self._eps_name else {}
        return signature.bind(**dict(zip(self._batch_names, (x, y), strict=True)), **(budget | extra))

    def _check_signature(self) -> None:
        supplied = {name: None for name in ("model", "target") if name in self.parameters}
        try:
            self._arguments(None, None, 0.0, supplied | self.context.kwargs)
        except TypeError as error:
            raise InputError(
                "the attack must be callable as attack(x, y, eps), with anything else in attack_kwargs "
                f"({error})"
            ) from None

    def _generate(self, rows: Tensor, batch: Tensor, variation: Variation) -> Any:
        context, extra = self.context, self._kwargs(rows)
        form = context.sample.form
        model = self.model if self.given.get("model") is None else None
        if variation.model:  # where the user's own model is, since the search may have moved ours
            own = device_of(self.given.get("model") or self.model)
            model = on_device(variation.model, own or form.device or torch.device("cpu"))
        if self.takes_model and model is not None:
            extra["model"] = context.model_for_attack(model) if isinstance(model, nn.Module) else model
        if "target" in self.parameters and context.targets is not None:
            extra.setdefault("target", form.give(context.targets[rows]))
        if self.steps and variation.effort != 1:
            extra["steps"] = max(1, round(self.steps * variation.effort))
        if isinstance(self.given.get("restarts"), int) and variation.effort > 1:
            extra["restarts"] = 2 * max(1, self.given["restarts"])
        if variation.eps != 1:
            extra.pop(self._eps_name or "", None)
        y = context.sample.user_labels(rows)
        if self.targets_as_y and context.targets is not None:
            y = form.give(context.targets[rows])
        if variation.label_shift:
            y = form.give(self._shifted(context.labels[rows], variation))
        eps = context.eps * variation.eps
        bound = self._arguments(
            given := form.batch(batch), y, round(eps) if isinstance(context.eps, int) else eps, extra
        )
        output, original = self.function(*bound.args, **bound.kwargs), form.take(form.batch(batch))
        with suppress(InputError, TypeError, ValueError):  # it left a table in a state that cannot be read
            self.overwrites_input |= not np.array_equal(form.take(given), original, equal_nan=True)
        return output

    def settings(self) -> Measurements:
        # Text is left out: it may be a path or a credential.
        given = {name: value for name, value in self.given.items() if name != self._eps_name}
        return {name: plain for name, value in given.items() if (plain := plain_number(value)) is not None}

    def modules(self) -> list[nn.Module]:
        return [*modules_near(self.function), *(v for v in self.given.values() if isinstance(v, nn.Module))]


def plain_number(value: Any) -> bool | int | float | str | None:
    """A scalar setting as JSON can hold it; None for anything else."""
    if not isinstance(value, bool | int | float | np.number):
        return None
    return as_array(value).item() if np.isfinite(value) else str(value)


def _within(seconds: float, work: Callable[[], Any]) -> Any:
    """Runs `work` in a thread, so that the audit can go on when it never returns."""
    outcome, work = dict[str, Any](), as_in_this_thread(work)

    def target() -> None:
        try:
            outcome["value"] = work()
        except KeyboardInterrupt:
            outcome["error"] = KeyboardInterrupt()
        except BaseException as error:  # not kept: its traceback holds the attack's tensors
            outcome["error"] = AttackFailed(
                "attack-crashes", f"The attack raised {error_name(error)}.", error
            )

    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    try:
        thread.join(seconds)
    finally:
        if hung := thread.is_alive():
            # Stops it at its next line of Python, before it can disturb the model any further.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
            )
            thread.join(1)
    if hung:
        raise AttackFailed(
            "attack-hangs", f"The attack did not return within its budget of {seconds:,.4g} seconds."
        )
    if "error" in outcome:
        raise outcome.pop("error")
    return outcome["value"]
