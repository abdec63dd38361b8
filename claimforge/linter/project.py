"""Lints files and folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from claimforge.errors import InputError
from claimforge.linter.diagnostic import Diagnostic
from claimforge.linter.document import Document
from claimforge.linter.engine import check, in_order
from claimforge.linter.matching.loading import Shelf
from claimforge.linter.readers import SUFFIXES, read_file
from claimforge.linter.settings import Settings

NOT_DRAFTS = {"node_modules", "site-packages", "__pycache__", "venv"}
EXPORTS = {
    ".pdf",
    ".html",
    ".htm",
}  # in a folder these are mostly figures, or built from a source beside them


def read_drafts(
    paths: Iterable[Path], settings: Settings, shelf: Shelf, format: str | None = None
) -> list[Document]:
    """A LaTeX file that another one inputs is read once, as part of that one, whose setup scopes it."""
    files: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = list(_walk(path)) if path.is_dir() else [path]
        if not found:
            raise InputError(
                f"{path} holds no drafts: looked for {', '.join(sorted(set(SUFFIXES) - EXPORTS))}"
            )
        files |= {file.resolve(): file for file in found if not settings.excludes(str(file))}
    documents = [read_file(file, format, shelf.macros) for file in files.values()]
    covered: set[Path] = set()
    kept = []
    for document in sorted(documents, key=lambda document: -len(document.sources)):
        own = [Path(source.path).resolve() for source in document.sources]
        if own[0] not in covered:
            kept.append(document)
            covered.update(own)
    return kept


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in NOT_DRAFTS)
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))):
            if path.suffix.lower() in SUFFIXES.keys() - EXPORTS and path.is_file():
                yield path


def lint_drafts(documents: list[Document], settings: Settings, shelf: Shelf) -> list[Diagnostic]:
    found: set[Diagnostic] = set()
    for document in documents:
        codes = {
            source.path: settings.codes(source.path)
            for source in document.sources
            if not settings.excludes(source.path)
        }
        diagnostics = check(document, shelf, strict=settings.strict, codes=set().union(*codes.values()))
        found.update(d for d in diagnostics if d.code in codes.get(d.path, ()))
    return in_order(found)
