"""torch's defaults for a thread: claimforge's code makes its tensors on the CPU, and the user's keeps its own."""

import contextvars
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, TypeVar

import torch

T = TypeVar("T")
_users_device = contextvars.ContextVar[torch.device | None]("users_device", default=None)


@contextmanager
def cpu_by_default() -> Iterator[None]:
    """Around each way into claimforge that makes tensors."""
    if (device := torch.get_default_device()).type == "cpu":
        yield
        return
    token = _users_device.set(device)
    try:
        with torch.device("cpu"):
            yield
    finally:
        _users_device.reset(token)


def users_default_device() -> AbstractContextManager[Any]:
    """Around the user's code."""
    return _users_device.get() or nullcontext()


def as_in_this_thread(work: Callable[[], T]) -> Callable[[], T]:
    """`work`, to run in another thread. A new one starts on GPU 0, without a default device and without autocast."""
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else None
    casts = {
        kind: torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)
    }
    variables = contextvars.copy_context()

    def run() -> T:
        if gpu is not None:
            torch.cuda.set_device(gpu)
        with users_default_device(), ExitStack() as stack:
            for kind, dtype in casts.items():
                stack.enter_context(torch.autocast(kind, dtype))
            return work()

    return lambda: variables.run(run)
