"""Writes a zip whose bytes depend on nothing but the files in it.

Nothing is compressed, because deflate's output differs between libraries. The manifests cover the files;
a checksum in the zip's comment, the seal, covers the headers around them.
"""

import hashlib
import os
import stat
import zipfile
from collections.abc import Mapping
from pathlib import Path

MARK = b"claimforge headers sha256 "
DIGITS = 64
HEADER = 256  # more than any header of ours takes


def write_zip(path: Path, files: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(path, "x") as archive:
        for name in sorted(files):
            entry = zipfile.ZipInfo(name)  # dated 1980, the format's earliest
            entry.create_system, entry.external_attr = 3, (stat.S_IFREG | 0o644) << 16  # as on Unix
            archive.writestr(entry, files[name])
        archive.comment = MARK + b"0" * DIGITS
    seal = _seal(path)
    with path.open("r+b") as file:
        file.seek(-DIGITS, os.SEEK_END)
        file.write(seal)


def seal_holds(path: Path) -> bool:
    """Also true of a zip that another program made, which has no seal."""
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        file.seek(-len(MARK) - DIGITS, os.SEEK_END)
        tail = file.read()
        sealed = MARK in tail or len(archive.comment) == len(tail)
    return not sealed or tail == MARK + _seal(path)


def _seal(path: Path) -> bytes:
    """Hashes all but itself and the inner part of each file."""
    digest = hashlib.sha256()
    with zipfile.ZipFile(path) as archive, path.open("rb") as file:
        for entry in archive.infolist():
            digest.update(file.read(max(0, entry.header_offset + HEADER - file.tell())))
            file.seek(max(file.tell(), entry.header_offset + entry.compress_size))
        digest.update(file.read()[:-DIGITS])
    return digest.hexdigest().encode()
