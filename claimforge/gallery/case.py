"""A case of the gallery: an evaluation built on a base, and what an audit must say of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

from claimforge.diagnosis.catalogue import CATALOGUE
from claimforge.evidence.schema import Kind
from claimforge.threat.declared import Threat

if TYPE_CHECKING:
    from claimforge.gallery.base import Base

# The modules of this package that hold cases.
_MODULES = ("healthy", "spaces", "budgets", "masking", "wiring", "counting", "tables", "rejecting", "partial")


@dataclass(frozen=True)
class Setup:
    """The arguments of one audit."""

    model: Any
    x: Any
    y: Any
    threat: Threat
    options: dict[str, Any] = field(default_factory=dict)
    best: Callable[[], int] | None = None
    """How many rows survive an adaptive attack that shares no code with claimforge's search."""


Builder = Callable[["Base"], Setup]


@dataclass(frozen=True)
class Case:
    name: str
    codes: tuple[str, ...]
    """Findings that it gives on the digits. In a broken case the first one leads."""
    kinds: tuple[Kind, ...]
    """On any model, the leading error must be of one of these. Empty for a healthy evaluation."""
    build: Builder
    also: Kind | None = None
    """With two faults at once: the kind of the second, which must be reported too."""


_CASES: dict[str, Case] = {}


def _entered(
    codes: tuple[str, ...], kinds: tuple[Kind, ...], also: Kind | None = None
) -> Callable[[Builder], Builder]:
    """Enters a function in the gallery, under its own name."""

    def enter(build: Builder) -> Builder:
        name = build.__name__.replace("_", "-")
        assert name not in _CASES, name
        _CASES[name] = Case(name, codes, kinds, build, also)
        return build

    return enter


def broken(
    *codes: str, or_kinds: tuple[Kind, ...] = (), also: Kind | None = None
) -> Callable[[Builder], Builder]:
    return _entered(codes, (CATALOGUE[codes[0]].kind, *or_kinds), also)


def noting(*codes: str) -> Callable[[Builder], Builder]:
    """A healthy evaluation that gets these warnings or notes."""
    return _entered(codes, ())


healthy = noting()


def cases() -> list[Case]:
    for module in _MODULES:
        import_module(f"claimforge.gallery.{module}")
    return list(_CASES.values())
