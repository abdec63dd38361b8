"""Imports the libraries that import torchvision."""

from contextlib import suppress
from importlib import import_module
from types import ModuleType

import torch

from claimforge.errors import InputError, needs, one_line


def needs_vision(module: str, purpose: str) -> ModuleType:
    """`needs`, for timm, transformers and onnx2pytorch."""
    try:
        with suppress(ImportError):  # whoever cannot do without it will say so
            _import_torchvision()
    except RuntimeError as error:
        raise InputError(
            f"{purpose} needs a torchvision that was built for torch {torch.__version__} ({one_line(error)})"
        ) from None
    return needs(module, purpose)


def _import_torchvision() -> None:
    try:
        import_module("torchvision")
    except RuntimeError as error:
        if "torchvision::nms does not exist" not in str(error):
            raise
        # Beside a CPU build of torch, the CUDA build on PyPI cannot load its compiled detection operators,
        # and then fails at import on these two. No classifier calls them, so declaring them is enough.
        for name in ("nms", "qnms"):
            torch.library.define(
                f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
            )
        import_module("torchvision")
