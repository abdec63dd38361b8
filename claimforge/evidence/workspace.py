"""The folder that an audit works in: locked, resumable, and at last a whole bundle.

The bundle is written to a staging folder inside it and moved up with bagit.txt last. Deleting the journal
is the one step that ends the audit, so until then the same audit can always resume.
"""

import copy
import errno
import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import numpy as np

from claimforge.errors import InputError
from claimforge.evidence import layout
from claimforge.evidence.bundle import Bag, write_bundle
from claimforge.evidence.durable import sync_folder
from claimforge.evidence.identity import compare_models
from claimforge.evidence.journal import Journal
from claimforge.evidence.schema import ModelRecord
from claimforge.evidence.stores import printable

# Once this is in the journal, any bundle files in the folder are this audit's to replace.
_INSTALLING = "workspace/installing"
_FOLDERS = ("data", "data/audits", "data/inputs")
_MODELS = "workspace/models"
_CHOICE = "choose another folder, or replace it with --overwrite (overwrite=True in Python)"


class Workspace:
    """Only an audit with the same `identity` and the same `models` resumes. With `out=None` nothing is stored."""

    def __init__(
        self,
        out: str | os.PathLike[str] | None,
        identity: str,
        overwrite: bool = False,
        models: Sequence[ModelRecord] = (),
    ) -> None:
        self.out = None if out is None else Path(out).expanduser()
        self.resumed = False
        self._folder = (self.out or Path()).absolute()  # the user's model may change directory
        self._identity, self._overwrite, self._models = identity, overwrite, models
        self._prefix = ""
        self._journal: Journal | None = None
        self._created: list[Path] = []

    def __enter__(self) -> Self:
        if self.out is None:
            return self
        try:
            with self._explaining_failures():
                self._acquire()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        if journal := self._journal:
            self._journal = None
            with suppress(sqlite3.Error, OSError):
                if not journal.identities():
                    journal.delete()
            journal.close()
        for folder in self._created:
            with suppress(OSError):  # not empty
                folder.rmdir()

    def within(self, *part: object) -> "Workspace":
        """The same journal with keys of its own, for one part of a study. Only the whole is entered and finished."""
        view = copy.copy(self)
        view._prefix = f"{part!r}/"
        return view

    def recall(self, key: str) -> dict[str, np.ndarray] | None:
        with self._explaining_failures():
            return self._journal.get(self._prefix + key) if self._journal else None

    def remember(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        """On return the arrays are on disk."""
        if self._journal:
            with self._explaining_failures():
                self._put(self._journal, self._prefix + key, arrays)

    def _put(self, journal: Journal, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        """The first entry says whose the others are."""
        if journal.get(_MODELS) is None:
            encoded = (np.frombuffer(model.model_dump_json().encode(), np.uint8) for model in self._models)
            journal.put(_MODELS, {str(number): content for number, content in enumerate(encoded)})
        journal.put(key, arrays)

    def _other_model(self, journal: Journal) -> str | None:
        """How the models of the saved progress differ from this audit's."""
        saved = journal.get(_MODELS) or {}
        for number, model in enumerate(self._models):
            if str(number) not in saved:
                return "the progress does not say which it was"
            earlier = ModelRecord.model_validate_json(saved[str(number)].tobytes())
            identity = compare_models(earlier, model)
            if identity.difference or (model.behaviour and not identity.same):
                return identity.difference or "it was asked at other points"
        return None

    def finish(self, bundle: Bag) -> None:
        if not self._journal:
            return
        staging = self._folder / layout.STAGING
        with self._explaining_failures():
            self._put(self._journal, "workspace/finishing", {})  # the staging folder never lacks an owner
            shutil.rmtree(staging, ignore_errors=True)
            try:
                write_bundle(bundle, staging)
                self._journal.put(_INSTALLING, {})
                self._install(staging)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
            sync_folder(self._folder)
            self._journal.delete()
            self._journal = None
            sync_folder(self._folder)

    def _install(self, staging: Path) -> None:
        """bagit.txt is the first to go and the last to come."""
        for name in sorted(
            filter(layout.kind, _names(self._folder)), key=lambda name: name != layout.DECLARATION
        ):
            (self._folder / name).unlink()
        for name in sorted(_names(staging), key=lambda name: name == layout.DECLARATION):
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).rename(self._folder / name)
        for folder in reversed(_FOLDERS):
            sync_folder(self._folder / folder)
            with suppress(OSError):  # it is in use, or was never there
                (self._folder / folder).rmdir()

    def _acquire(self) -> None:
        folder = self._folder
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{self.out} is a file; the bundle needs a folder")
        self._created = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        if any((folder / name).is_symlink() for name in (*_FOLDERS, layout.STAGING, *layout.PROGRESS)):
            raise InputError(f"{self.out} holds a link where claimforge would write; choose another folder")
        if not (folder / layout.PROGRESS[0]).exists():
            self._check_contents(installing=False)  # a folder that is refused is not even touched
        self._journal = Journal(folder, self._identity)
        owners = self._journal.identities()
        self.resumed = self._identity in owners
        if self.resumed and (difference := self._other_model(self._journal)):
            if not self._overwrite:
                raise InputError(
                    f"{self.out} holds the progress of a different audit, of another model ({difference}). Run "
                    f"that one again to resume it, {_CHOICE}"
                )
            self._journal.forget()
            self.resumed = False
        if owners - {self._identity} and not self._overwrite:
            raise InputError(
                f"{self.out} holds the progress of a different audit (the model, data, threat, attack or "
                f"settings differ). Run that one again to resume it, {_CHOICE}"
            )
        if not owners or self.resumed:
            self._check_contents(installing=self._journal.get(_INSTALLING) is not None)

    def _check_contents(self, installing: bool) -> None:
        if installing:
            return
        names = _names(self._folder) - set(layout.PROGRESS)
        finished = bool(
            names & {layout.EVIDENCE, layout.STUDY} and names & {layout.DECLARATION, layout.MANIFEST}
        )
        if finished and not self._overwrite:
            raise InputError(
                f"{self.out} already holds a finished bundle. Render it with `claimforge report`, {_CHOICE}"
            )
        foreign = sorted(names - set(layout.known(names)) if finished else names)
        if self.resumed:  # a log must not stand between a user and a night's progress
            foreign = [name for name in foreign if layout.kind(name)]
        if foreign:
            raise InputError(
                f"{self.out} holds files that claimforge did not write, such as {printable(foreign[0])}, "
                "and they are never replaced; choose a new or empty folder"
            )

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise InputError(self._explain(error)) from error

    def _explain(self, error: OSError | sqlite3.Error) -> str:
        code = getattr(error, "sqlite_errorname", "")
        resume = "then run the same audit again: it resumes from what was saved"
        if code == "SQLITE_BUSY":
            return f"another audit is running in {self.out}; wait for it, or choose another folder"
        if code in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            return f"the progress in {self.out} is damaged; delete {layout.PROGRESS[0]} there to start again"
        if code == "SQLITE_FULL" or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return f"the disk that holds {self.out} is full. Free some space, {resume}"
        cause = getattr(error, "strerror", None) or error
        return f"cannot write to {self.out} ({cause}). Check its permissions, space and quota, {resume}"


def _names(folder: Path) -> set[str]:
    """What is in a bag's folders. Any other folder counts as one entry."""
    parents = [folder, *(folder / name for name in _FOLDERS if (folder / name).is_dir())]
    return {
        path.relative_to(folder).as_posix()
        for parent in parents
        for path in parent.iterdir()
        if path not in parents
    }
