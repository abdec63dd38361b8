"""A TensorFlow SavedModel, served through its signature."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from claimforge.errors import InputError, needs, one_line

DEFAULT = "serving_default"


class Signature:
    """A signature takes only tensors of its own type, and only by name."""

    def __init__(self, function: Any, owner: Any, name: str) -> None:
        inputs = function.structured_input_signature[1]
        if len(inputs) != 1:
            raise InputError(f"{name} has {len(inputs)} inputs: pass a function of one batch that calls it")
        ((self.input, self.spec),) = inputs.items()
        self.function, self.__name__ = function, name
        self.owner = owner  # which holds the variables
        self.input_shape = tuple(self.spec.shape) if self.spec.shape.rank else None

    def __call__(self, batch: Any) -> Any:
        tensorflow = import_module("tensorflow")
        batch = batch if self.spec.dtype.is_floating else tensorflow.round(batch)
        return self.function(**{self.input: tensorflow.cast(batch, self.spec.dtype)})


def load_saved_model(folder: Path) -> Signature:
    tensorflow = needs("tensorflow", "a SavedModel")
    try:
        loaded = tensorflow.saved_model.load(str(folder))
    except Exception as error:
        raise InputError(f"TensorFlow cannot open {folder.name} ({one_line(error)})") from None
    if DEFAULT not in loaded.signatures:
        raise InputError(
            f"{folder.name} has no signature {DEFAULT}: load it in Python and pass one of its functions"
        )
    return Signature(loaded.signatures[DEFAULT], loaded, folder.resolve().name)


def through_signature(model: Any) -> Any:
    """What `tf.saved_model.load` returned, or one of its signatures, as a function of a batch; else `model`."""
    if "tensorflow" not in sys.modules or not type(model).__module__.startswith("tensorflow."):
        return model
    function = model if callable(model) else getattr(model, "signatures", {}).get(DEFAULT)
    positional, named = getattr(function, "structured_input_signature", None) or ((), {})
    return Signature(function, model, "SavedModel") if named and not positional else model
