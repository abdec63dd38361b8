"""A case of the gallery: an evaluation built on a base, and what an audit must say of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

from claimforge.evidence.schema import Kind
from claimforge.threat.declared import Threat

if TYPE_CHECKING:
    from claimforge.gallery.base import Base

# The modules of this package that hold cases.
WINGS = ("healthy", "spaces", "budgets", "masking", "wiring", "counting", "tables")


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
    kinds: tuple[Kind, ...]
    """The leading error must be of one of these. Empty for a healthy evaluation."""
    build: Builder
    also: Kind | None = None
    """With two faults at once: the kind of the second, which must be reported too."""


_CASES: dict[str, Case] = {}


def broken(*kinds: Kind, also: Kind | None = None) -> Callable[[Builder], Builder]:
    """Enters a function in the gallery, under its own name."""

    def enter(build: Builder) -> Builder:
        name = build.__name__.replace("_", "-")
        assert name not in _CASES, name
        _CASES[name] = Case(name, kinds, build, also)
        return build

    return enter


healthy = broken()


def cases() -> list[Case]:
    for wing in WINGS:
        import_module(f"claimforge.gallery.{wing}")
    return list(_CASES.values())
