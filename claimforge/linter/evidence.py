"""Opens what the user gave as evidence. The imports wait until there is some: pydantic alone takes 0.2 s."""

import os
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from claimforge.errors import InputError
from claimforge.linter.readers import read_file
from claimforge.linter.results.audits import Audit, from_bundle, from_macros, from_study

if TYPE_CHECKING:
    from claimforge.evidence.bundle import BundleLike

MAX_MACRO_SETS = 26  # one for each letter
MARKS = ("bagit.txt", "data/evidence.json", "data/study.json")  # a bundle or a study has one of these


@dataclass
class EvidenceSet:
    """The audits at hand, and the LaTeX macros that they would export."""

    audits: list[Audit] = field(default_factory=list)
    macros: dict[str, str] = field(default_factory=dict)


def is_bundle(path: Path) -> bool:
    if path.is_dir():
        return any((path / mark).is_file() for mark in MARKS)
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith(MARKS) for name in archive.namelist())
    except (zipfile.BadZipFile, OSError):
        return False


def load_evidence(sources: "Iterable[BundleLike] | BundleLike") -> EvidenceSet:
    """Each source is a run, a bundle, a folder with bundles in it, or the LaTeX macros exported from some."""
    found = EvidenceSet()
    for source in sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]:
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        if path and path.suffix.lower() == ".tex":
            _add_macros(found, path)
        else:
            inside: list[BundleLike] = [*_bundles_in(path)] if path and path.is_dir() else []
            for bundle in inside or [source]:
                _add_bundle(found, bundle)
    return found


def _bundles_in(folder: Path) -> Iterator[Path]:
    """A zip that cannot be opened is passed on, so that damaged evidence is named and not skipped."""
    if is_bundle(folder):
        yield folder
        return
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if path.is_dir() and not path.is_symlink():
            yield from _bundles_in(path)
        elif (path.is_dir() or path.suffix.lower() == ".zip") and (
            is_bundle(path) or (path.is_file() and not zipfile.is_zipfile(path))
        ):
            yield path


def _add_macros(found: EvidenceSet, path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    macros = read_file(path).macros
    if not (exported := from_macros(macros, str(path))):
        raise InputError(f"{path} defines none of the macros that `claimforge report --out FILE.tex` writes")
    found.audits += exported.values()
    found.macros |= macros


def _add_bundle(found: EvidenceSet, source: "BundleLike") -> None:
    from claimforge.claims.macros import macros, named
    from claimforge.claims.table import ResultsTable
    from claimforge.evidence.study import StudyBundle, open_any

    bundle = open_any(source)
    if isinstance(bundle, StudyBundle):
        found.audits += from_study(table := ResultsTable(bundle))
        found.macros |= {"|".join(key): value for key, value in named(table).items()}
        return
    if len(found.audits) < MAX_MACRO_SETS:
        found.macros |= macros(bundle.evidence, len(found.audits))
    found.audits.append(from_bundle(bundle))
