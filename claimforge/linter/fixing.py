"""Applies the fixes that diagnostics carry."""

import codecs
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

from claimforge.errors import InputError
from claimforge.linter.diagnostic import Diagnostic, Fix
from claimforge.linter.document import Source


def apply_fixes(diagnostics: list[Diagnostic]) -> int:
    """Rewrite the files, and say how many values changed."""
    fixes: dict[Source, dict[int, Fix]] = defaultdict(dict)
    for fix in filter(None, (diagnostic.fix for diagnostic in diagnostics)):
        fixes[fix.span.source][fix.span.start] = fix
    for source, by_start in fixes.items():
        pieces, position = [], 0
        for start, fix in sorted(by_start.items()):
            pieces += [source.text[position:start], fix.text]
            position = fix.span.end
        _rewrite(source, "".join(pieces) + source.text[position:])
    return sum(map(len, fixes.values()))


def _rewrite(source: Source, text: str) -> None:
    path = Path(source.path).resolve()
    before = path.read_bytes()
    if before.removeprefix(codecs.BOM_UTF8) != source.text.encode():
        raise InputError(f"{source.path} changed while it was being linted, so it was not fixed")
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".claimforge-", delete=False) as file:
        file.write(codecs.BOM_UTF8 * before.startswith(codecs.BOM_UTF8) + text.encode())
    shutil.copymode(path, file.name)
    Path(file.name).replace(path)
