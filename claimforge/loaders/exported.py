"""A torch.export program, at any batch size."""

import hashlib
import zipfile
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from claimforge.adapters.pipelines import Pipeline, TorchPipeline
from claimforge.adapters.sample import Form
from claimforge.errors import InputError, one_line
from claimforge.loaders.ports import Port, pieces


def load_program(path: Path) -> "Exported":
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path.name} is not a file from torch.export.save")
    try:
        return Exported(torch.export.load(path).module(), path.stem)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"torch {torch.__version__} cannot open {path.name} ({one_line(error)})") from None


def is_exported(model: Any) -> bool:
    """Whether it came from `ExportedProgram.module()`."""
    return isinstance(model, torch.fx.GraphModule) and hasattr(model, "range_constraints")


class Exported(nn.Module):
    def __init__(self, program: Any, name: str = "the exported program") -> None:
        super().__init__()
        self.program, self.name, self.training = program, name, False
        inputs = program.graph.find_nodes(op="placeholder")
        if len(inputs) != 1:
            raise InputError(f"{name} takes {len(inputs)} arguments: export it with one batch of inputs")
        example = inputs[0].meta["val"]
        shape = tuple(n if isinstance(n, int) else None for n in example.shape)
        self.port, self.dtype = Port(inputs[0].name, shape), example.dtype
        if not self.dtype.is_floating_point:
            raise InputError(f"{name} takes {self.dtype}: export it with floating-point inputs")
        self.least = self.most = self.port.rows
        if self.port.rows is None:
            allowed = program.range_constraints[example.shape[0].node.expr]
            self.least, self.most = int(allowed.lower), int(min(allowed.upper, 2**31))

    def train(self, mode: bool = True) -> Self:
        """The mode was fixed at export, and the program refuses to be asked."""
        return self

    def forward(self, batch: Tensor) -> Any:
        batch = self.port.fit(batch).to(self.dtype)
        if (self.least or 0) <= len(batch) <= (self.most or 0):
            return self.program(batch.contiguous())
        parts = [
            pytree.tree_map_only(Tensor, itemgetter(slice(real)), self.program(batch[index].contiguous()))
            for index, real in pieces(len(batch), self.least, self.most)
        ]
        return pytree.tree_map(
            lambda *each: torch.cat(each) if isinstance(each[0], Tensor) else each[0], *parts
        )

    def as_pipeline(self, form: Form) -> Pipeline:
        return ExportedPipeline(self, form)


class ExportedPipeline(TorchPipeline):
    kind = "torch.export program"

    def __init__(self, model: Exported, form: Form) -> None:
        super().__init__(model, form)
        self.name = model.name

    def move(self, device: torch.device) -> None:
        """Its graph names the device that it was exported on."""

    def weights_digest(self) -> str | None:
        steps = [str(node.target) for node in self.model.program.graph.nodes if node.op == "call_function"]
        return hashlib.sha256(repr((super().weights_digest(), steps)).encode()).hexdigest()
