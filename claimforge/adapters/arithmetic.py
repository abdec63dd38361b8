"""torch's global switches for float32 arithmetic: exact for the judge, and as the user set them elsewhere.

torch has two generations of these switches. Reading an old one raises when it disagrees with the new ones, and
torch.compile and `cudnn.flags` still read the old ones, so the two are always changed together.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import torch

Switch = tuple[str, str]
# An operation whose `fp32_precision` is "none" takes that of its back end, which takes the generic one.
GROUPS = [("generic", "all"), ("cuda", "all"), ("mkldnn", "all")]
OPERATIONS = [(backend, op) for backend in ("cuda", "mkldnn") for op in ("matmul", "conv", "rnn")]
if not hasattr(torch.backends, "fp32_precision"):  # before torch 2.9
    GROUPS = OPERATIONS = []
REDUCED = ("tf32", "bf16")


class Arithmetic(NamedTuple):
    matmul: str | None
    """What `get_float32_matmul_precision` gives. It and `cudnn_tf32` are None where torch refuses to say."""
    cudnn_tf32: bool | None
    precisions: dict[Switch, str]
    """Each operation's own setting, not the one that it inherits."""
    benchmark: bool
    deterministic: bool

    @classmethod
    def current(cls) -> "Arithmetic":
        cudnn, matmul, cudnn_tf32 = torch.backends.cudnn, None, None
        with suppress(RuntimeError):
            matmul = torch.get_float32_matmul_precision()
        with suppress(RuntimeError):
            cudnn_tf32 = cudnn.allow_tf32
        return cls(matmul, cudnn_tf32, _own_precisions(), cudnn.benchmark, cudnn.deterministic)

    def apply(self) -> None:
        """Writes only what differs: a written setting no longer follows its group, as a default does."""
        now = self.current()
        if self.matmul not in (None, now.matmul):
            torch.set_float32_matmul_precision(self.matmul)
        if self.cudnn_tf32 not in (None, now.cudnn_tf32):
            torch.backends.cudnn.allow_tf32 = self.cudnn_tf32
        for switch, precision in _own_precisions().items():
            if precision != self.precisions[switch]:
                _write(switch, self.precisions[switch])
        torch.backends.cudnn.benchmark = self.benchmark
        torch.backends.cudnn.deterministic = self.deterministic


def _read(switch: Switch) -> str:
    return torch._C._get_fp32_precision_getter(*switch)


def _write(switch: Switch, precision: str) -> None:
    """The public attribute for oneDNN's group writes the generic one instead."""
    torch._C._set_fp32_precision_setter(*switch, precision)


def _own_precisions() -> dict[Switch, str]:
    """Reading gives the inherited value, so the groups are cleared meanwhile."""
    effective, groups = {switch: _read(switch) for switch in OPERATIONS}, {}
    for group in GROUPS:
        groups[group] = _read(group)
        _write(group, "none")
    own = {switch: _read(switch) for switch in OPERATIONS}
    for group, precision in groups.items():
        _write(group, precision)
    return {switch: own[switch] if own[switch] == effective[switch] else "none" for switch in OPERATIONS}


# For each open `arithmetic` block: the settings that it found, and whether its own are exact.
_open: list[tuple[Arithmetic, bool]] = []


@contextmanager
def arithmetic(wanted: Arithmetic | None) -> Iterator[None]:
    """With None, float32 is computed in float32, and with the same convolution algorithm on every run."""
    if wanted is None and _open and _open[-1][1]:
        yield
        return
    _open.append((found := Arithmetic.current(), wanted is None))
    try:
        (wanted or _exact(found)).apply()
        yield
    finally:
        _open.pop()
        found.apply()


def _exact(now: Arithmetic) -> Arithmetic:
    reduced = {switch: "ieee" for switch in OPERATIONS if _read(switch) in REDUCED}
    matmul, cudnn_tf32 = None if now.matmul is None else "highest", None if now.cudnn_tf32 is None else False
    return Arithmetic(matmul, cudnn_tf32, now.precisions | reduced, benchmark=False, deterministic=True)


exact_arithmetic = partial(arithmetic, None)


def users_arithmetic() -> Arithmetic:
    return _open[0][0] if _open else Arithmetic.current()


def search_arithmetic(device: torch.device) -> Arithmetic | None:
    """On a GPU, TF32 as the user has it, and repeatable. Exact on the CPU."""
    return None if device.type == "cpu" else users_arithmetic()._replace(benchmark=False, deterministic=True)


@contextmanager
def without_cudnn() -> Iterator[None]:
    """`cudnn.flags` would reset every other switch too."""
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before
