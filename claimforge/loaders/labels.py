"""Class names as the numbers of a model's outputs."""

from collections.abc import Sequence

import numpy as np

from claimforge.adapters.sample import class_numbers
from claimforge.errors import InputError, suggestion
from claimforge.text import plain


def numbered(labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Where each label stands in `classes`. Numbers that are not names there are class numbers already."""
    names = [str(name) for name in classes]
    if not set(map(str, labels.ravel().tolist())) <= set(names):
        labels = class_numbers(labels)
    if labels.dtype.kind in "iuf" and not set(map(str, labels.ravel().tolist())) <= set(names):
        return labels
    meanings: dict[str, set[int]] = {}
    for number, name in enumerate(names):
        for word in (name, *name.split(",")):  # ImageNet has "tench, Tinca tinca"
            meanings.setdefault(plain(word), set()).add(number)
    numbers = {}
    for label in dict.fromkeys(map(str, labels.tolist())):
        found = {i for i, name in enumerate(names) if name == label} or meanings.get(plain(label), set())
        if not found:
            raise InputError(f"the label {label!r} is not one of the classes{suggestion(label, names)}")
        if len(found) > 1:
            raise InputError(f"the label {label!r} may be any of the classes {sorted(found)}: use its number")
        numbers[label] = found.pop()
    return np.array([numbers[str(label)] for label in labels.tolist()])
