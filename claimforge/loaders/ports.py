"""A model's declared input, and how a batch is made to fit it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from claimforge.adapters.pipelines import has_shape
from claimforge.errors import InputError
from claimforge.text import announce

Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Port:
    name: str
    shape: Shape | None
    """With the batch first. None stands for any length, or for any shape at all."""
    dtype: str = "float32"

    @property
    def rows(self) -> int | None:
        """The batch size, where it is fixed."""
        return self.shape[0] if self.shape else None

    @cached_property
    def _announced(self) -> set[str]:
        return set()

    def fit(self, batch: Tensor) -> Tensor:
        """The same values in the declared layout, keeping their gradient."""
        have = tuple(batch.shape[1:])
        if not self.shape or has_shape(have, want := self.shape[1:]):
            return batch
        for end, moved in (("last", batch.movedim(1, -1)), ("first", batch.movedim(-1, 1))):
            channels = have[0 if end == "last" else -1]
            if len(have) == 3 and channels <= 4 and has_shape(tuple(moved.shape[1:]), want):
                if end not in self._announced:
                    self._announced.add(end)
                    announce(f"the model takes channels {end}, so each batch is transposed on its way in")
                return moved
        sizes = [n or 0 for n in want]
        flat = 1 in (len(have), len(want)) and math.prod(have) == math.prod(sizes)
        if flat or [n for n in have if n != 1] == [n for n in sizes if n != 1]:
            return batch.reshape(-1, *sizes)
        declared = ", ".join(str(n or "any") for n in want)
        raise InputError(f"the model takes inputs of shape ({declared}), and the data's have shape {have}")


def pieces(rows: int, least: int | None, most: int | None) -> Iterator[tuple[Tensor, int]]:
    """Row numbers for each call, the last filled up to `least` with repeats; and how many of them are real."""
    for part in torch.arange(rows).split(most or rows):
        yield part[torch.arange(max(len(part), least or 0)) % len(part)], len(part)
