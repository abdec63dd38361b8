"""Writes a zip whose bytes depend on nothing but the files in it.

Nothing is compressed, because deflate's output differs between libraries.
"""

import stat
import zipfile
from collections.abc import Mapping
from pathlib import Path


def write_zip(path: Path, files: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(path, "x") as archive:
        for name in sorted(files):
            entry = zipfile.ZipInfo(name)  # dated 1980, the format's earliest
            entry.create_system, entry.external_attr = 3, (stat.S_IFREG | 0o644) << 16  # as on Unix
            archive.writestr(entry, files[name])
