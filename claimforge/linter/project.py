"""Lints files and folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from claimforge.errors import InputError
from claimforge.linter.document import Document
from claimforge.linter.engine import Review, in_order, review
from claimforge.linter.evidence import EvidenceSet, is_bundle
from claimforge.linter.kinds.reader import Reader
from claimforge.linter.readers import SUFFIXES, read_file
from claimforge.linter.rules.housekeeping import NO_MODEL
from claimforge.linter.settings import Settings

NOT_DRAFTS = {"node_modules", "site-packages", "__pycache__", "venv"}
EXPORTS = {
    ".pdf",
    ".html",
    ".htm",
}  # in a folder these are mostly figures, or built from a source beside them


def read_drafts(
    paths: Iterable[Path], settings: Settings, evidence: EvidenceSet, format: str | None = None
) -> tuple[list[Document], list[str]]:
    """The drafts, and why any could not be read. A LaTeX file that another inputs is read as part of that one."""
    files: dict[Path, Path] = {}
    documents, problems = [], []
    for path in paths:
        if not path.exists():
            problems.append(f"{path}: no such file or folder")
        elif (path.is_dir() or path.suffix.lower() == ".zip") and is_bundle(path):
            problems.append(f"{path} is an evidence bundle, not a draft: give it with --evidence")
        elif found := list(_walk(path)) if path.is_dir() else [path]:
            files |= {file.resolve(): file for file in found if not settings.excludes(str(file))}
        else:
            problems.append(
                f"{path} holds no drafts: looked for {', '.join(sorted(set(SUFFIXES) - EXPORTS))}"
            )
    for file in files.values():
        try:
            if file.suffix.lower() == ".zip":
                from claimforge.linter.readers.archive import read_archive

                documents += read_archive(file, evidence.macros)
            else:
                documents.append(read_file(file, format, evidence.macros))
        except InputError as error:
            problems.append(str(error))
        except OSError as error:
            problems.append(f"{error.filename or file}: {error.strerror}")
    covered: set[Path] = set()
    kept = []
    for document in sorted(documents, key=lambda document: -len(document.sources)):
        own = [Path(source.path).resolve() for source in document.sources]
        if own[0] not in covered:
            kept.append(document)
            covered.update(own)
    return kept, list(dict.fromkeys(problems))


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not (name.startswith(".") or name in NOT_DRAFTS or is_bundle(Path(parent, name)))
        )
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))):
            if path.suffix.lower() in SUFFIXES.keys() - EXPORTS and path.is_file():
                yield path


def review_drafts(
    documents: list[Document], settings: Settings, evidence: EvidenceSet, reader: Reader
) -> Review:
    whole = Review()
    for document in documents:
        codes = {
            source.path: settings.codes(source.path)
            for source in document.sources
            if not settings.excludes(source.path)
        }
        found = review(document, evidence, reader, strict=settings.strict, codes=set().union(*codes.values()))
        warned = {d.code for d in whole.diagnostics} & {NO_MODEL.code}
        whole.diagnostics += [
            d for d in found.diagnostics if d.code in codes.get(d.path, ()) and d.code not in warned
        ]
        whole.claims += [claim for claim in found.claims if claim.path in codes]
    claims = sorted(set(whole.claims), key=lambda claim: (claim.path, claim.line, claim.column, claim.basis))
    return Review(in_order(whole.diagnostics), claims)
