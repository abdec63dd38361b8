"""A baseline: the diagnostics that a project already had, so that only new ones fail."""

import json
import os
import zlib
from collections import Counter
from pathlib import Path

from claimforge.errors import InputError
from claimforge.linter.diagnostic import Diagnostic
from claimforge.linter.readers.files import load


def fingerprint(diagnostic: Diagnostic, root: Path) -> str:
    """The same for as long as the rule, the file and the flagged words are, wherever they move in it."""
    path = Path(os.path.relpath(diagnostic.path or "-", root)).as_posix()
    words = " ".join(diagnostic.span.text.split())
    return f"{path}:{diagnostic.code}:{zlib.crc32(f'{words} {diagnostic.message}'.encode()):08x}"


def write_baseline(diagnostics: list[Diagnostic], path: Path) -> None:
    if path.exists():
        _known(path)  # so that a mistyped name never overwrites a draft
    known = sorted(fingerprint(diagnostic, path.parent) for diagnostic in diagnostics)
    path.write_text(json.dumps({"claimforge-baseline": 1, "known": known}, indent=2) + "\n", encoding="utf-8")


def beyond_baseline(diagnostics: list[Diagnostic], path: Path) -> list[Diagnostic]:
    known, new = _known(path), []
    for diagnostic in diagnostics:
        key = fingerprint(diagnostic, path.parent)
        known[key] -= 1
        if known[key] < 0:
            new.append(diagnostic)
    return new


def _known(path: Path) -> Counter[str]:
    try:
        return Counter(list(json.loads(load(path).text)["known"]))
    except (json.JSONDecodeError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a baseline that `claimforge lint --write-baseline` wrote") from None
