"""What differs on an accelerator: copies that make the host wait, sums in any order, and its memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


def to_host(*tensors: Tensor) -> list[Tensor]:
    """Copies of small tensors on one device, for a single wait."""
    copies = [tensor.to("cpu", non_blocking=True, copy=True) for tensor in tensors]
    tensors[0].new_zeros(1).cpu()  # a blocking copy returns only once those before it are done
    return copies


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Without a wait on the way to an accelerator. On the way back the values must have arrived."""
    return tensor.to(device, non_blocking=tensor.is_cpu)


class Constant:
    """Values that are copied to each device once: a copy from the CPU waits, and a CUDA graph cannot hold one."""

    def __init__(self, values: Tensor) -> None:
        self.values, self._copies = values, dict[tuple[torch.device, torch.dtype], Tensor]()

    def like(self, other: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        device, dtype = other.device, dtype or other.dtype
        if (device, dtype) not in self._copies:
            with torch.inference_mode(False):
                self._copies[device, dtype] = self.values.to(dtype).to(device)
        return self._copies[device, dtype]


def has_float64(device: torch.device) -> bool:
    """Apple's MPS has none."""
    try:
        torch.empty(0, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return False
    return True


def memory_of(device: torch.device) -> int | None:
    """An accelerator's own, in bytes. The total and not what is free, so that sizes are the same on every run."""
    properties = getattr(getattr(torch, device.type, None), "get_device_properties", None)
    return properties(device).total_memory if properties else None


@contextmanager
def in_fixed_order(values: Tensor) -> Iterator[None]:
    """Around `index_add`, `scatter_add` or `cumsum` of floats, which CUDA otherwise adds up in any order."""
    if values.is_cpu or torch.are_deterministic_algorithms_enabled():
        yield
        return
    # The public setter also imports and configures the compiler.
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)
