"""A state dict, loaded into the network that the user's builder made."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from claimforge.config import specs
from claimforge.errors import InputError, suggestion
from claimforge.loaders.arrays import read_tensors

WRAPPERS = ("module", "_orig_mod")  # what DataParallel and torch.compile add to every key
State = dict[str, Tensor]


def load_weights(network: Any, spec: str) -> nn.Module:
    """`spec` is a file, or FILE#KEY for one of several state dicts in a checkpoint. Every key must fit."""
    if not isinstance(network, nn.Module):
        raise InputError(f"weights need a builder that returns a torch module, not {type(network).__name__}")
    file, _, chosen = spec.rpartition("#") if "#" in spec.rsplit(".", 1)[-1] else (spec, "", "")
    path = specs.existing(file)
    states = _states(read_tensors(path))
    if chosen and chosen not in states:
        raise InputError(
            f"{path.name} has no state dict {chosen!r}{suggestion(chosen, filter(None, states))}"
        )
    wanted = network.state_dict()
    states = {key: _renamed(state, wanted) for key, state in states.items() if chosen in ("", key)}
    if not states:
        raise InputError(f"{path.name} holds no state dict")
    fitting = [key for key, state in states.items() if not _misfit(state, wanted)]
    if not fitting:
        nearest = max(states.values(), key=lambda state: len(state.keys() & wanted.keys()))
        raise InputError(f"{path.name} does not fit {type(network).__name__}: {_misfit(nearest, wanted)}")
    if len(fitting) > 1:
        raise InputError(
            f"{path.name} holds several sets of weights ({', '.join(fitting)}): choose one, as in "
            f"{path.name}#{fitting[0]}"
        )
    network.load_state_dict(states[fitting[0]], strict=False)
    return network


def _states(content: Any) -> dict[str, State]:
    """The file itself, and what a training checkpoint keeps beside the epoch and the optimiser."""
    parts = {"": content, **content} if isinstance(content, Mapping) else {}
    return {
        str(key): dict(part)
        for key, part in parts.items()
        if isinstance(part, Mapping) and part and all(isinstance(value, Tensor) for value in part.values())
    }


def _renamed(state: State, wanted: State) -> State:
    def bare(key: str) -> str:
        return ".".join(part for part in str(key).split(".") if part not in WRAPPERS)

    names = {bare(key): key for key in wanted}
    renamed = {key if key in wanted else names.get(bare(key), key): value for key, value in state.items()}
    return renamed if len(renamed) == len(state) else state


def _misfit(state: State, wanted: State) -> str | None:
    # safetensors keeps tied weights once, and old checkpoints lack a counter that inference never reads.
    loaded = {wanted[key].data_ptr() for key in state if key in wanted}
    missing = [
        key
        for key, value in wanted.items()
        if key not in state and value.data_ptr() not in loaded and not key.endswith("num_batches_tracked")
    ]
    unknown = [key for key in state if key not in wanted]
    problems = [
        f"it {verb} {keys[0]!r}" + f" and {len(keys) - 1} more" * (len(keys) > 1)
        for verb, keys in (("lacks", missing), ("has the unknown", unknown))
        if keys
    ]
    problems += [
        f"its {key!r} has shape {tuple(value.shape)}, not {tuple(wanted[key].shape)}"
        for key, value in state.items()
        if key in wanted and value.shape != wanted[key].shape
    ]
    return "; ".join(problems[:2]) or None
