"""The data sets that Keras users evaluate on: `tf.data.Dataset` and `keras.utils.PyDataset`."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from claimforge.adapters.networks import in_framework
from claimforge.errors import InputError, one_line
from claimforge.threat.declared import as_array

MOST_VALUES = 2**30  # a data set of unknown length may never end
PAIRS = "the data set must yield (input, label) pairs of one shape"


def is_keras_data(source: Any) -> bool:
    return _is_tf_data(source) or any(
        kind.__name__ in ("PyDataset", "Sequence") and "keras" in kind.__module__
        for kind in type(source).__mro__
    )


def _is_tf_data(source: Any) -> bool:
    return "tensorflow" in sys.modules and isinstance(source, sys.modules["tensorflow"].data.Dataset)


def drained(source: Any, y: Any) -> tuple[Any, np.ndarray]:
    """From one pass, so that a data set that shuffles keeps each label with its input."""
    if y is not None:
        raise InputError("the data set brings its own labels: leave y out")
    try:
        if not _is_tf_data(source):
            return _joined(source[i] for i in range(len(source)))
        x, labels = _joined(_batched(source).as_numpy_iterator())
        return in_framework("tensorflow", x), labels
    except InputError:
        raise
    except (TypeError, IndexError, KeyError, ValueError, AttributeError, NotImplementedError) as error:
        raise InputError(f"{PAIRS} ({one_line(error)})") from None


def _batched(source: Any) -> Any:
    if source.cardinality() == sys.modules["tensorflow"].data.INFINITE_CARDINALITY:
        raise InputError("the data set repeats for ever: leave out repeat(), or add take()")
    if not isinstance(source.element_spec, tuple):
        raise InputError(f"{PAIRS}; with tensorflow_datasets, load it with as_supervised=True")
    x, y = (np.asarray(part) for part in next(iter(source))[:2])
    one_hot = y.ndim == 1 and y.dtype.kind == "f" and y.sum() == 1 and source.element_spec[1].shape == y.shape
    return source.batch(256) if x.ndim < 2 or x.shape[:1] != y.shape[:1] or one_hot else source


def _joined(batches: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    inputs, labels, values = [], [], 0
    for batch in batches:
        if not isinstance(batch, tuple | list) or isinstance(batch[0], tuple | list | dict):
            raise InputError(PAIRS)
        inputs.append(as_array(batch[0]))
        labels.append(as_array(batch[1]))
        if (values := values + inputs[-1].size) > MOST_VALUES:
            raise InputError(f"the data set holds more than {MOST_VALUES:,} values: pass a part of it")
    return np.concatenate(inputs), np.concatenate(labels)
