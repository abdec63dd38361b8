"""Reads a stranger's folder or zip as named bytes. Nothing is extracted, and no link is followed."""

import io
import os
import stat
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path, PureWindowsPath
from typing import IO

from claimforge.errors import InputError, one_line
from claimforge.evidence import layout

# All that zipfile raises on damaged bytes.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, OverflowError)


class Damaged(InputError):
    """One file of a bundle is not as it should be."""

    def __init__(self, file: str, problem: str) -> None:
        super().__init__(file, problem)
        self.file, self.problem = file, problem

    def __str__(self) -> str:
        return f"{printable(self.file)}: {printable(self.problem)}"


def printable(text: str) -> str:
    """A stranger's text, unable to move a terminal's cursor or start a line of its own."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def escapes(name: str) -> bool:
    """Whether a path could lead out of the bundle on any system."""
    path = PureWindowsPath(name)
    return bool(path.anchor) or ".." in path.parts


class Store(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.location = path.absolute()  # files are read lazily, perhaps after a change of directory
        self.sizes = self._list()
        if sum(self.sizes.values()) > layout.MAX_TOTAL:
            raise self._refusal(f"it is larger than the limit of {layout.MAX_TOTAL // 2**30} GiB")

    @abstractmethod
    def _list(self) -> dict[str, int]: ...

    @abstractmethod
    def _open(self, name: str) -> AbstractContextManager[IO[bytes]]: ...

    def afresh(self) -> "Store":
        """The same place, with the files that are there now."""
        store = type(self)(self.location)
        store.path = self.path
        return store

    def read(self, name: str) -> bytes:
        if name not in self.sizes:
            raise Damaged(name, "is missing")
        if self.sizes[name] > layout.max_size(name):
            raise Damaged(name, f"is larger than the limit of {layout.max_size(name) // layout.MIB:,} MiB")
        with self._open(name) as file:
            return file.read(self.sizes[name])

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"{self.path} is refused: {printable(reason)}")

    def _check_count(self, entries: int, study: bool) -> None:
        if entries > (most := layout.MAX_STUDY_ENTRIES if study else layout.MAX_ENTRIES):
            raise self._refusal(f"it has more than {most:,} entries, so it is not a bundle")


class Memory(Store):
    """A bundle that was never written, so that it is checked by the same code as one that was."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files
        super().__init__(Path("(in memory)"))

    def _list(self) -> dict[str, int]:
        return {name: len(content) for name, content in self._files.items()}

    def _open(self, name: str) -> IO[bytes]:
        return io.BytesIO(self._files[name])


class Folder(Store):
    def _list(self) -> dict[str, int]:
        sizes, pending, entries = {}, [""], 0
        study = (self.location / layout.STUDY).exists()
        while pending:
            prefix = pending.pop()
            with os.scandir(self.location / prefix) as listing:
                for entry in listing:
                    self._check_count(entries := entries + 1, study)
                    name = prefix + entry.name
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(f"{name}/")
                    elif entry.is_file(follow_symlinks=False):
                        sizes[name] = entry.stat().st_size
                    else:
                        raise self._refusal(f"{name} is a link or a special file")
        return sizes

    def _open(self, name: str) -> IO[bytes]:
        return (self.location / name).open("rb")


class Zip(Store):
    """The bag is at the top of the archive, or inside one folder as when someone zips it by hand."""

    def _list(self) -> dict[str, int]:
        try:
            with zipfile.ZipFile(self.location) as archive:
                entries = archive.infolist()
        except PermissionError:
            raise
        except _ZIP_ERRORS as error:
            raise InputError(
                f"{self.path} is neither a bundle's folder nor a readable zip ({one_line(error)})"
            ) from error
        self._check_count(len(entries), any(entry.filename.endswith(layout.STUDY) for entry in entries))
        for entry in entries:
            self._check_entry(entry)
        allowed = max(layout.FREE_EXPANSION, layout.MAX_EXPANSION * self.location.stat().st_size)
        if (expanded := sum(entry.file_size for entry in entries)) > allowed:
            raise self._refusal(f"it expands to {expanded:,} bytes, past the limit of {allowed:,}")
        files = [entry for entry in entries if not entry.filename.endswith("/")]
        root = _enclosing_folder([entry.filename for entry in files])
        # Opening it reads the whole list of entries, which a large study cannot afford for each of its files.
        self._kept_open = zipfile.ZipFile(self.location) if len(files) > 200 else None
        self._entries: dict[str, zipfile.ZipInfo] = {}
        for entry in files:
            if self._entries.setdefault(entry.filename.removeprefix(root), entry) is not entry:
                raise self._refusal(f"it holds {entry.filename} twice")
        return {name: entry.file_size for name, entry in self._entries.items()}

    def _check_entry(self, entry: zipfile.ZipInfo) -> None:
        if escapes(entry.filename):
            raise self._refusal(f"the path {entry.filename} leads out of the archive")
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR):
            raise self._refusal(f"{entry.filename} is a link or a special file")
        # zipfile bounds the output of no other method.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self._refusal(f"{entry.filename} is compressed by a method other than deflate")

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        try:
            opened = nullcontext(self._kept_open) if self._kept_open else zipfile.ZipFile(self.location)
            with opened as archive, archive.open(self._entries[name]) as file:
                yield file
        except _ZIP_ERRORS as error:
            raise Damaged(name, f"cannot be read from the zip ({one_line(error)})") from error


def _enclosing_folder(names: list[str]) -> str:
    tops = {name.partition("/")[0] + "/" for name in names} - {"__MACOSX/"}
    return tops.pop() if len(tops) == 1 and tops != {"data/"} else ""


def open_store(path: Path) -> Store:
    """Raises InputError unless `path` holds a bundle, or what is left of one."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_dir() and not path.is_file():
        raise InputError(f"{path} is neither a bundle's folder nor a zip")
    if path.name in ("evidence.json", "study.json"):
        raise InputError(f"{path} is one file of a bundle; give the folder that holds data/{path.name}")
    store = Folder(path) if path.is_dir() else Zip(path)
    if layout.PROGRESS[0] in store.sizes and layout.DECLARATION not in store.sizes:
        raise InputError(f"{path} holds an unfinished audit; run the same audit again to resume it")
    if not store.sizes.keys() & set(layout.REQUIRED):
        inner = sorted(n.removesuffix(layout.EVIDENCE) for n in store.sizes if n.endswith(layout.EVIDENCE))
        hint = f"; there is one in {printable(inner[0])}" if inner else ""
        raise InputError(f"{path} is not a bundle: it has no {layout.EVIDENCE}{hint}")
    return store
