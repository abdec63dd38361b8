"""A function in another framework: its answers as served, and its gradient for proposals."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.utils import _pytree as pytree

from claimforge.adapters.bridge import Pullback, through

Function = Callable[[Any], Any]
SAME_CLASS = 0.95


class NoGradient(Exception):
    """Its text is claimforge's own, and completes "The model gives no gradient: "."""


class Passes(NamedTuple):
    scores: Callable[[np.ndarray], Any]
    gradient: Callable[[np.ndarray, np.ndarray], Any]
    """From a batch and the gradient at its scores. It runs the forward pass again."""


class Inspection(NamedTuple):
    """What a traced graph holds."""

    steps: set[str]
    """The names of the operations in it that have no slope."""
    squashed: int
    """How many tensors of the scores' size go into a softmax or a sigmoid."""


class Network(ABC):
    """A subclass says how to compile and differentiate; choosing what works for a model is done here."""

    name: str

    def __init__(self, function: Function, serve: Function | None = None) -> None:
        """`serve` gives the answers that count, where that is not `function` itself."""
        self.function, self.serve = function, serve or function
        self.pick: Function = _same
        """Takes the scores out of the function's output."""
        self.pads = True
        """Whether batches are filled up to a few sizes, each of which is compiled once."""
        self.extra_rows = 0
        """Rows that the function was sent for choosing among passes."""
        self.gives_logits = False
        """Whether the repaired passes end before a softmax or a sigmoid."""
        self._repairing = False
        self._example: np.ndarray | None = None
        self._chosen: dict[bool, Passes] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_chosen": {}}

    @abstractmethod
    def passes(self, compiled: bool, dtype: np.dtype) -> Passes: ...

    def inspect(self, batch: np.ndarray) -> Inspection:
        return Inspection(set(), 0)

    def repaired_passes(self, dtype: np.dtype, squashed: int | None) -> Passes:
        """Those operations are the identity going backward. With `squashed`, the scores are that squashed tensor."""
        raise NotImplementedError

    def batch_size(self, batch: np.ndarray) -> int:
        return len(batch)

    def scores_of(self, batch: Any) -> Any:
        return self.pick(self.function(batch))

    def answer(self, batch: np.ndarray) -> Any:
        return self.in_batches(self.serve, batch)

    def trace(self, batch: Tensor) -> Tensor:
        return through(self._with_pullback, batch)

    def _with_pullback(self, batch: np.ndarray) -> tuple[Any, Pullback]:
        passes = self._passes(batch)
        return passes.scores(batch), partial(passes.gradient, batch)

    def _passes(self, batch: np.ndarray) -> Passes:
        if self._repairing not in self._chosen:
            self._chosen[self._repairing] = (self._repaired if self._repairing else self._fastest)(batch)
        return self._chosen[self._repairing]

    def _plain_scores(self, batch: np.ndarray) -> np.ndarray:
        return np.asarray(self.pick(self.answer(batch)))

    def _fastest(self, batch: np.ndarray) -> Passes:
        """Compiled, unless that fails or changes the scores: it freezes any randomness that Python draws."""
        self.extra_rows += 2 * len(batch)
        served = self._plain_scores(batch)
        self._example = batch.astype(dtype := _input_dtype(batch, served))
        with suppress(Exception):  # the plain passes raise whatever the user should hear of
            if _alike((compiled := self.passes(True, dtype)).scores(batch), served):
                return compiled
        return self.passes(False, dtype)

    def steps(self) -> set[str]:
        """The operations in it that have no slope, once it has been traced."""
        return set() if self._example is None else self.inspect(self._example).steps

    def _repaired(self, batch: np.ndarray) -> Passes:
        """Ends at the earliest squashed tensor that already decides as the model does."""
        self.extra_rows += len(batch)
        served = self._plain_scores(batch).reshape(len(batch), -1)
        dtype, binary = _input_dtype(batch, served), served.shape[1] == 1
        for squashed in range(self.inspect(batch.astype(dtype)).squashed):
            passes = self.repaired_passes(dtype, squashed)
            logits = np.asarray(passes.scores(batch)).reshape(served.shape)
            same = (logits > 0) == (served > 0.5) if binary else logits.argmax(1) == served.argmax(1)
            if same.mean() > SAME_CLASS:
                self.gives_logits = True
                return passes
        return self.repaired_passes(dtype, None)

    @contextmanager
    def repairing(self) -> Iterator[None]:
        self._repairing = True
        try:
            yield
        finally:
            self._repairing = False

    def in_batches(self, function: Callable[..., Any], *arrays: np.ndarray) -> Any:
        """The function's output as NumPy arrays, from calls on batches of `batch_size`."""
        rows, size = len(arrays[0]), self.batch_size(arrays[0]) if self.pads else len(arrays[0])
        outputs = []
        for start in range(0, rows, size):
            output = function(*(_filled(array[start : start + size], size) for array in arrays))
            outputs.append({"logits": output.logits} if hasattr(output, "logits") else output)
        return pytree.tree_map(partial(_joined, rows), *outputs)


def _filled(part: np.ndarray, size: int) -> np.ndarray:
    """With repeats of its own rows."""
    return part if len(part) == size else np.resize(part, (size, *part.shape[1:]))


def _joined(rows: int, *parts: Any) -> Any:
    return np.concatenate([np.asarray(part) for part in parts])[:rows] if np.ndim(parts[0]) else parts[0]


def _same(output: Any) -> Any:
    return output


def _alike(first: Any, second: Any) -> bool:
    one, other = np.asarray(first, np.float64), np.asarray(second, np.float64)
    share = 1e-3 if np.asarray(second).dtype.itemsize > 2 else 5e-2
    return np.allclose(one, other, rtol=0, atol=share * np.abs(other).max())


def _input_dtype(batch: np.ndarray, scores: Any) -> np.dtype:
    """A model that answers in single precision is fed single precision."""
    return batch.dtype if np.asarray(scores).dtype == np.float64 else np.dtype(np.float32)
