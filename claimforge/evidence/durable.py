"""Writes that have reached the disk when they return."""

import os
from contextlib import suppress
from pathlib import Path


def write_file(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Creates the file; never replaces one."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
