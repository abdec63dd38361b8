"""What ONNX files and endpoints share: named arrays in, named arrays out, and no torch in between."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from claimforge.adapters.pipelines import Pipeline
from claimforge.adapters.sample import Form
from claimforge.errors import InputError, suggestion
from claimforge.loaders.ports import Port, pieces
from claimforge.tables import respell
from claimforge.threat.declared import Threat

Arrays = dict[str, np.ndarray]


class Foreign(nn.Module):
    """A module only so that attacks and ART can call it like one: arrays give arrays, and tensors tensors."""

    kind: str
    name: str
    digest: str | None = None
    class_names: list[Any] | None = None

    def __init__(self, output: str | None) -> None:
        super().__init__()
        self.output = output
        self.eval()

    @property
    def ports(self) -> list[Port]:
        raise NotImplementedError

    def run(self, feeds: Arrays) -> Arrays:
        raise NotImplementedError

    def most_rows(self, feeds: Arrays) -> int | None:
        """In one call of `run`."""
        return None

    def check(self, threat: Threat, normalized: bool) -> None:
        port, *others = self.ports
        whole = threat.grid and threat.grid % 1 == 0 and not normalized
        if np.dtype(port.dtype).kind in "iub" and not (others or whole or threat.bounds is None):
            raise InputError(
                f"the model takes whole numbers ({port.dtype}), so the threat must be in them too: for bytes, "
                "bounds 0,255, eps such as 8, and grid 1"
            )

    def forward(self, batch: Any) -> Any:
        first = next(iter(self.answers(batch).values()))
        return torch.tensor(first, device=batch.device) if isinstance(batch, Tensor) else first

    def answers(self, batch: Any) -> Arrays:
        """Every output with a row for each input, scores before labels; or only the chosen one."""
        feeds, fixed = self._feeds(batch), self.ports[0].rows
        parts = list(self._calls(feeds, len(batch), fixed))
        found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if self.output is None:
            return dict(sorted(found.items(), key=lambda item: item[1].dtype.kind != "f"))
        if self.output not in found:
            raise InputError(f"the model has no output {self.output!r}{suggestion(self.output, found)}")
        return {self.output: found[self.output]}

    def _calls(self, feeds: Arrays, rows: int, fixed: int | None) -> Iterator[Arrays]:
        for index, real in pieces(rows, fixed, fixed or self.most_rows(feeds)):
            outputs = self.run({name: values[index.numpy()] for name, values in feeds.items()})
            if len(index) == 1:  # a model for one input at a time may leave the batch axis out
                outputs = {k: v if v.shape[:1] == (1,) else v[None] for k, v in outputs.items()}
            outputs = {k: v[:real] for k, v in outputs.items() if v.shape[:1] == (len(index),)}
            if not outputs:
                raise InputError(f"{self.name} returned nothing with one row for each of {len(index)} inputs")
            yield outputs

    def _feeds(self, batch: Any) -> Arrays:
        port, *others = self.ports
        if not others:
            values = (
                batch.detach().cpu() if isinstance(batch, Tensor) else torch.tensor(np.array(batch, float))
            )
            return {port.name: _cast(port.fit(values).numpy(), port.dtype)}
        names = [port.name for port in self.ports]
        if not isinstance(batch, pd.DataFrame):
            raise InputError(
                f"the model has {len(names)} inputs, {names[:8]}: that needs a table with these columns"
            )
        table = respell(batch, names, "the data")
        return {
            p.name: _cast(table[p.name].to_numpy(), p.dtype).reshape(-1, *[1] * len((p.shape or ())[1:]))
            for p in self.ports
        }

    def as_pipeline(self, form: Form) -> Pipeline:
        return ForeignPipeline(self, form)


def _cast(values: np.ndarray, dtype: str) -> np.ndarray:
    if (
        np.dtype(dtype).kind in "iu" and values.dtype.kind == "f"
    ):  # a probe between two steps must not wrap round
        values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.ascontiguousarray(values, dtype)


class ForeignPipeline(Pipeline):
    model: Foreign
    no_gradient = "it answers from outside this process"

    def __init__(self, model: Foreign, form: Form) -> None:
        super().__init__(model, form)
        self.kind, self.name, self.class_names = model.kind, model.name, model.class_names
        self.traceable, self.device = False, torch.device("cpu")
        dtype = model.ports[0].dtype
        self.dtype = getattr(torch, dtype) if dtype.startswith("float") else None

    def __call__(self, batch: Tensor) -> Any:
        by_column = len(self.model.ports) > 1
        return self.bare(self.model.answers(self.form.batch(batch) if by_column else batch))

    def modules(self) -> list[nn.Module]:
        return []

    def weights_digest(self) -> str | None:
        return self.model.digest

    def bare(self, outputs: dict[str, Any]) -> Any:
        """The only output needs no name. A chosen one keeps it, so that the bundle records the choice."""
        return outputs if len(outputs) > 1 or self.model.output else next(iter(outputs.values()))
