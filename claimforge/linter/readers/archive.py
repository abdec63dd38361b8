"""A LaTeX project in a zip, as Overleaf exports it. Its files are named as if the zip were a folder."""

import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from claimforge.errors import InputError, one_line
from claimforge.linter.document import Document
from claimforge.linter.readers import read_source
from claimforge.linter.readers.files import MAX_BYTES, load

TEXT = (".tex", ".ltx", ".sty", ".txt")
MAX_FILES = 5000


def read_archive(path: Path, macros: Mapping[str, str]) -> list[Document]:
    """One document for each main file, or for each LaTeX file if none is a main one."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _extract(path, folder)
        try:
            documents = _read(folder, macros)
        except InputError as error:
            raise InputError(str(error).replace(name, str(path))) from None
    if not documents:
        raise InputError(f"{path} holds no LaTeX file: unpack it, and lint the folder")
    for source in (source for document in documents for source in document.sources):
        source.path, source.format = str(path / Path(source.path).relative_to(folder)), ""
    return documents


def _extract(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith(TEXT) and not member.filename.startswith("__MACOSX/")
            ]
            if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_BYTES:
                raise InputError(
                    f"{path} holds more than {MAX_FILES:,} files or {MAX_BYTES // 1_000_000} MB of LaTeX"
                )
            archive.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(f"{path} is not a readable zip ({one_line(error)})") from None


def _read(folder: Path, macros: Mapping[str, str]) -> list[Document]:
    files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in TEXT[:2] and file.is_file())
    sources = [
        load(file) for file in [file for file in files if b"\\documentclass" in file.read_bytes()] or files
    ]
    for source in sources:
        source.within = folder
    return [read_source(source, "latex", macros) for source in sources]
