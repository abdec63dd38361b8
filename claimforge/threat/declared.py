"""The threat model as the user declares it."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, cast, get_args

import numpy as np

from claimforge.errors import InputError
from claimforge.evidence.schema import Access, Feature, NormName
from claimforge.threat.norms import NORMS
from claimforge.threat.tabular.rules import Rules


@dataclass(frozen=True, init=False, eq=False)
class Threat:
    """What an attacker may do, in the units of the data.

    Declare what you mean to claim, and never copy it from the attack: unit faults show only against
    a budget that was stated separately.
    """

    norm: NormName
    eps: float
    bounds: tuple[np.ndarray, np.ndarray] | None
    grid: float | None
    target: np.ndarray | None
    access: Access
    features: tuple[Feature, ...] | None
    constraints: tuple[str, ...]
    reject: Any
    top_k: int
    mask: np.ndarray | None

    def __init__(
        self,
        norm: str | float,
        eps: float | str,
        bounds: Any = None,
        *,
        grid: float | str | None = None,
        target: Any = None,
        access: str = "gradients",
        features: Any = None,
        constraints: Any = (),
        reject: Any = None,
        top_k: int = 1,
        mask: Any = None,
    ) -> None:
        if access not in get_args(Access):
            raise InputError(f"unknown access {access!r}: use 'gradients', 'scores' or 'labels'")
        if features is not None and not (bounds is None and grid is None):
            raise InputError("features take the place of bounds and grid: give one or the other")
        if not isinstance(top_k, int | np.integer) or top_k < 1:
            raise InputError(f"top_k must be a whole number, at least 1; not {top_k!r}")
        if top_k > 1 and target is not None:
            raise InputError("top_k is for an untargeted goal: give it or target, not both")
        if reject is True or np.ndim(reject):
            raise InputError(f"reject must be one class or label, or False if there is none; not {reject!r}")
        described = None if features is None else _features(features)
        vars(self).update(
            features=described,
            constraints=_constraints(constraints, described),
            norm=norm_name(norm),
            eps=positive("eps", eps),
            bounds=None if bounds is None else _bounds(bounds),
            grid=None if grid is None else positive("grid", grid),
            target=None if target is None else as_array(target),
            access=cast(Access, access),
            reject=reject,
            top_k=int(top_k),
            mask=None if mask is None else _mask(mask),
        )
        vars(self)["eps"] = NORMS[self.norm].checked(self.eps, self.grid)


def as_array(values: Any) -> np.ndarray:
    """A NumPy array from an array, a list, a pandas object or a tensor on any device."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # NumPy has no bfloat16
            values = values.float()
    array = np.asarray(values)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array  # TensorFlow's and JAX's


def norm_name(norm: object) -> NormName:
    text = "".join(c for c in str(norm).lower() if c not in " _-\\{}$")
    for prefix in ("ell", "l", "ℓ", "np."):
        text = text.removeprefix(prefix)
    for known in NORMS.values():
        if text in known.spellings:
            return known.name
    raise InputError(f"unknown norm {norm!r}: use {', '.join(map(repr, NORMS))}")


def positive(name: str, value: Any) -> float:
    """A number above zero, from a number or from text such as "8/255"."""
    try:
        top, _, bottom = value.partition("/") if isinstance(value, str) else (value, "", "")
        amount = float(top) / float(bottom or 1)
    except (TypeError, ValueError, ZeroDivisionError):
        raise InputError(f"{name} must be a number or a fraction such as 8/255, not {value!r}") from None
    if not (math.isfinite(amount) and amount > 0):
        raise InputError(f"{name} must be finite and above zero, not {value!r}")
    return amount


def _mask(given: Any) -> np.ndarray:
    mask = as_array(given)
    if not np.isin(mask, (0, 1)).all():
        raise InputError("mask must hold only True and False, or 1 and 0: True where a value may change")
    if not mask.any():
        raise InputError("mask lets no value change, so there is no attack to audit")
    return mask.astype(bool)


def _features(source: Any) -> tuple[Feature, ...]:
    from claimforge.threat.tabular.features import read_features  # loads pandas

    return read_features(source)


def _constraints(given: Any, features: tuple[Feature, ...] | None) -> tuple[str, ...]:
    entries = [given] if isinstance(given, str) else [] if given is None else given
    entries = entries.values() if isinstance(entries, Mapping) else entries
    if not isinstance(entries, Iterable):
        entries = [entries]
    texts: list[Any] = [entry.get("expr") if isinstance(entry, Mapping) else entry for entry in entries]
    if not all(isinstance(text, str) for text in texts):
        raise InputError('constraints must be expressions written as text, such as "total == a + b"')
    if texts and features is None:
        raise InputError("constraints need features, which give the columns their names")
    if features and all(feature.type != "cat" or feature.categories for feature in features):
        Rules(features, texts)  # a mistake shows here, unless the data has yet to name some categories
    return tuple(texts)


def _bounds(bounds: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        low, high = np.broadcast_arrays(*(as_array(end).astype(np.float64) for end in bounds))
    except (TypeError, ValueError):
        raise InputError(
            f"bounds must be (low, high), as numbers or one per feature, not {bounds!r}"
        ) from None
    if not ((low <= high).all() and (low < high).any()):
        raise InputError("bounds must be (low, high) with low below high")
    return low.copy(), high.copy()
