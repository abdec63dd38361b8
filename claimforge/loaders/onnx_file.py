"""An ONNX file. onnxruntime gives every answer; a conversion to torch only lends its gradient."""

import hashlib
import warnings
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from claimforge.adapters.bridge import attach
from claimforge.adapters.pipelines import Pipeline
from claimforge.adapters.sample import Form
from claimforge.errors import InputError, needs, one_line
from claimforge.loaders.foreign import Arrays, Foreign, ForeignPipeline
from claimforge.loaders.ports import Port, pieces
from claimforge.loaders.vision import needs_vision
from claimforge.text import announce

# As shares of the largest score. A float twin leaves out the rounding, so only its mean error is bounded.
LARGEST_ERROR, QUANTISED_ERROR = 0.01, 0.05
DTYPES = {"float": "float32", "double": "float64", "string": "object"}


class OnnxModel(Foreign):
    kind = "ONNX file"

    def __init__(self, path: Path, output: str | None = None) -> None:
        super().__init__(output)
        onnx, _ = needs("onnx", "an ONNX file"), needs("onnxruntime", "an ONNX file")
        try:
            proto = onnx.load(path)  # with the weights that it keeps in other files
            self.content: bytes = proto.SerializeToString()
            self.output_names = [output.name for output in self.session.get_outputs()]
        except Exception as error:
            raise InputError(f"onnxruntime cannot open {path.name} ({one_line(error)})") from None
        self.name, self.digest = path.stem, hashlib.sha256(self.content).hexdigest()
        self.class_names = _class_names(proto)
        self.twin: nn.Module | None = None
        self.no_twin = "it has not been converted to torch"
        """Why not. This goes into the bundle, so it never quotes an exception."""
        self.quantised = False
        self._tried = False
        self._twin_rows: int | None = None

    @cached_property
    def session(self) -> Any:
        runtime = needs("onnxruntime", "an ONNX file")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        # Threads that spin between calls would take the cores from the search.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return runtime.InferenceSession(self.content, options, providers=["CPUExecutionProvider"])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "session"}

    @cached_property
    def ports(self) -> list[Port]:
        return [_port(declared) for declared in self.session.get_inputs()]

    def run(self, feeds: Arrays) -> Arrays:
        outputs = zip(self.output_names, self.session.run(None, feeds), strict=True)
        return {name: self._array(value) for name, value in outputs}

    def _array(self, value: Any) -> np.ndarray:
        if isinstance(value, list) and value and isinstance(value[0], dict):  # skl2onnx: class to probability
            value = np.array([[row[name] for name in self.class_names or row] for row in value], np.float32)
        return np.asarray(value)

    def forward(self, batch: Any) -> Any:
        if not (isinstance(batch, Tensor) and batch.requires_grad and self.has_twin(batch)):
            return super().forward(batch)
        name, served = next(iter(self.answers(batch).items()))
        return attach(torch.tensor(served), self.traced(batch)[name]).to(batch.device)

    def traced(self, batch: Tensor) -> dict[str, Tensor]:
        assert self.twin is not None
        port, parts = self.ports[0], []
        batch = port.fit(batch).to("cpu", getattr(torch, port.dtype))
        for index, real in pieces(len(batch), self._twin_rows, self._twin_rows):
            output = self.twin(batch[index] if self._twin_rows else batch.clone())
            parts.append([part[:real] for part in (output if isinstance(output, list) else [output])])
        found = dict(zip(self.output_names, map(torch.cat, zip(*parts, strict=True)), strict=True))
        return found if self.output is None else {self.output: found[self.output]}

    def has_twin(self, batch: Tensor) -> bool:
        """Converts on first use, and keeps the conversion only if it agrees with onnxruntime on `batch`."""
        if not self._tried:
            self._tried = True
            try:
                self._convert(batch.detach(), self.answers(batch))
            except Exception as error:
                self.twin = None
                ours = isinstance(error, InputError)
                reason = error if ours else one_line(error)
                self.no_twin = (
                    str(error).partition(":")[0]
                    if ours
                    else f"its conversion to torch raised {type(error).__name__}"
                )
                announce(f"{self.name} is searched without gradients, as it has no torch twin ({reason})")
        return self.twin is not None

    def _convert(self, batch: Tensor, served: Arrays) -> None:
        from claimforge.loaders.onnx_float import is_quantised, to_float

        if len(self.ports) > 1 or not self.ports[0].dtype.startswith("float"):
            raise InputError("it does not take one array of floats")
        with warnings.catch_warnings(action="ignore"):
            proto = needs("onnx", "conversion").load_from_string(self.content)
            self.quantised = is_quantised(proto)
            if self.quantised:
                to_float(proto)
            self.twin = (
                needs_vision("onnx2pytorch", "conversion").ConvertModel(proto).eval().requires_grad_(False)
            )
        name, expected = next(iter(served.items()))
        # Many files with a fixed batch size work at any, which is much faster.
        for rows in (None, self.ports[0].rows):
            self._twin_rows = rows
            with suppress(Exception), torch.no_grad():
                error = np.abs(self.traced(batch)[name].numpy() - expected) / np.abs(expected).max()
                if error.mean() <= QUANTISED_ERROR if self.quantised else error.max() <= LARGEST_ERROR:
                    return
        raise InputError("its conversion to torch does not give onnxruntime's scores")

    def as_pipeline(self, form: Form) -> Pipeline:
        return OnnxPipeline(self, form)


class OnnxPipeline(ForeignPipeline):
    model: OnnxModel

    def __call__(self, batch: Tensor) -> Any:
        answer = super().__call__(batch)
        self.traceable = self.model.has_twin(batch)
        self.module, self.no_gradient = self.model.twin, self.model.no_twin
        return answer

    def trace(self, batch: Tensor) -> Any:
        return self.bare(self.model.traced(batch)) if self.traceable else self(batch)


def _port(declared: Any) -> Port:
    kind = declared.type.removeprefix("tensor(").removesuffix(")")
    if DTYPES.get(kind, kind) not in np.sctypeDict:
        raise InputError(
            f"the input {declared.name!r} has type {declared.type}, which claimforge cannot feed"
        )
    shape = tuple(n if isinstance(n, int) and n > 0 else None for n in declared.shape)
    return Port(declared.name, shape or None, DTYPES.get(kind, kind))


def _class_names(proto: Any) -> list[Any] | None:
    """As converters from scikit-learn and the boosting libraries record them."""
    settings = (setting for node in proto.graph.node for setting in node.attribute)
    found = [
        [name.decode() for name in setting.strings] or list(setting.ints)
        for setting in settings
        if setting.name.startswith("classlabels_")
    ]
    return found[-1] if found else None
