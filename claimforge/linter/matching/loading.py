"""Opens what the user gave as evidence. The imports wait until there is some: pydantic alone takes 0.2 s."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from claimforge.errors import InputError
from claimforge.linter.readers import read_file

if TYPE_CHECKING:
    from claimforge.evidence.bundle import BundleLike
    from claimforge.linter.matching.facts import Facts

MAX_MACRO_SETS = 26  # one for each letter


@dataclass
class Shelf:
    """The bundles at hand, and the LaTeX macros that they would export."""

    facts: "list[Facts]" = field(default_factory=list)
    macros: dict[str, str] = field(default_factory=dict)


def load_evidence(sources: "Iterable[BundleLike] | BundleLike") -> Shelf:
    """Each source is a run, a bundle, the path of one, or the path of the LaTeX macros exported from some."""
    shelf = Shelf()
    for source in sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]:
        if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".tex":
            _add_macros(shelf, Path(source))
        else:
            _add_bundle(shelf, source)
    return shelf


def _add_macros(shelf: Shelf, path: Path) -> None:
    from claimforge.linter.matching.facts import from_macros

    if not path.is_file():
        raise InputError(f"{path}: no such file")
    macros = read_file(path).macros
    if not (exported := from_macros(macros)):
        raise InputError(f"{path} defines none of the macros that `claimforge report --out FILE.tex` writes")
    shelf.facts += exported.values()
    shelf.macros |= macros


def _add_bundle(shelf: Shelf, source: "BundleLike") -> None:
    from claimforge.claims.macros import macros
    from claimforge.evidence.bundle import open_bundle
    from claimforge.linter.matching.facts import from_evidence

    evidence = open_bundle(source).evidence
    if len(shelf.facts) < MAX_MACRO_SETS:
        shelf.macros |= macros(evidence, len(shelf.facts))
    shelf.facts.append(from_evidence(evidence))
