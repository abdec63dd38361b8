"""Running out of memory, in every library's words."""

import gc
import re

import torch

_WORDINGS = re.compile(
    r"out of memory|can't allocate memory|not enough memory|failed to allocate|alloc(ation)?_failed"
    r"|bad.alloc|resource.?exhausted|unable to find a valid cudnn algorithm",
    re.IGNORECASE,
)


def out_of_memory(error: BaseException | None) -> bool:
    """Whether this exception, or one that it was raised from, says so."""
    if error is None:
        return False
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return bool(_WORDINGS.search(f"{type(error).__name__} {error}")) or out_of_memory(error.__cause__)


def release_memory() -> None:
    """Before a smaller retry. cuBLAS, cuDNN and other frameworks cannot use what torch keeps in its cache."""
    gc.collect()
    torch.cuda.empty_cache()
