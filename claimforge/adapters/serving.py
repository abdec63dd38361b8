"""Puts a user's model on a device and in eval mode, for as long as an audit lasts."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

from claimforge.adapters.adapt import adapt
from claimforge.adapters.normaliser import Normaliser
from claimforge.adapters.pipelines import TorchPipeline
from claimforge.adapters.sample import Sample
from claimforge.adapters.served import ServedModel, Traits
from claimforge.adapters.state import Snapshot
from claimforge.devices import has_float64
from claimforge.errors import InputError, one_line
from claimforge.text import announce


def serve(
    stack: ExitStack,
    model: Any,
    sample: Sample,
    normaliser: Normaliser | None,
    device: str | torch.device | None,
    randomized: bool = False,
    max_queries: int | None = None,
    clip: Callable[[torch.Tensor], torch.Tensor] | None = None,
) -> tuple[ServedModel, Snapshot]:
    """The model as served, and the snapshot to which the user's modules return when `stack` closes."""
    given = adapt(model, sample.form)
    stack.enter_context(given.capped(max_queries, len(sample.x)))
    as_given = Snapshot(given.modules())
    stack.callback(as_given.restore)

    def on(place: torch.device | None) -> ServedModel:
        pipeline = adapt(model, sample.form)
        pipeline.move(place or pipeline.device)
        if not randomized:
            pipeline.to_eval_mode()
        served = ServedModel(pipeline, sample, normaliser, max_queries, clip)
        served.traits = Traits(randomized or pipeline.randomized)
        as_given.restore_buffers()
        return served

    if device is not None:
        return on(_checked(device)), as_given
    if torch.cuda.is_available() and isinstance(given, TorchPipeline) and given.device.type == "cpu":
        try:
            return on(_checked("cuda")), as_given
        except (InputError, RuntimeError, TypeError):  # it holds CPU tensors of its own, or cannot be copied
            pass
    return on(None), as_given


def choose_device(served: ServedModel, device: str | torch.device | None) -> torch.device:
    """Where the search keeps its tensors: beside the model, if distances can be measured in float64 there."""
    place = served.pipeline.device if device is None or not served.pipeline.traceable else _checked(device)
    if has_float64(place):
        return place
    announce(f"{place.type} has no float64, so only the model runs there, and the search runs on the CPU")
    return torch.device("cpu")


def _checked(device: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"device {str(device)!r} cannot be used here ({one_line(error)})") from None
