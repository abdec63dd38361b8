"""Bytes to a source, within the size that the linter accepts."""

from pathlib import Path

from claimforge.errors import InputError
from claimforge.linter.document import Source

MAX_BYTES = 20_000_000  # a long thesis is under 2 MB
MAX_COLUMNS = 100  # that one table cell may span
UNSAVED: dict[Path, str] = {}  # the language server's open files, which stand in for those on disk


def decode(data: bytes, name: str) -> Source:
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} holds more than {MAX_BYTES // 1_000_000} MB of text: split it")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name} is not UTF-8 text (line {line}): save it as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{name} is not UTF-8 text (it has NUL bytes): save it as UTF-8")
    return Source(name, text)


def load(path: Path) -> Source:
    if UNSAVED and (text := UNSAVED.get(path.resolve())) is not None:
        return Source(str(path), text)
    with path.open("rb") as file:
        return decode(file.read(MAX_BYTES + 1), str(path))


def columns_spanned(written: str | None) -> int:
    digits = (written or "").strip()
    return max(1, min(int(digits[:4]), MAX_COLUMNS)) if digits.isdecimal() else 1
