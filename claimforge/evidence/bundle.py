"""A bundle: the evidence, the row table and the tensors, in memory or in a folder or zip."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from claimforge.errors import InputError
from claimforge.evidence import bagit, codecs, layout
from claimforge.evidence.durable import sync_folder, write_file
from claimforge.evidence.schema import Evidence
from claimforge.evidence.stores import Damaged, Store, open_store

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

Tensors: TypeAlias = "dict[str, dict[str, np.ndarray]]"


class Bundle:
    """Built in memory; `open_bundle` gives one that is read from disk as it is used."""

    path: Path | None = None
    redacted = False

    def __init__(self, evidence: Evidence, rows: pd.DataFrame, tensors: Tensors) -> None:
        self.evidence, self.rows, self.tensors = evidence, rows, tensors

    @property
    def created(self) -> str:
        return self.evidence.created

    @cached_property
    def evidence_json(self) -> bytes:
        return codecs.encode_evidence(self.evidence)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the manifest, which names this evidence wherever it is copied."""
        return bagit.sha256(self.files()[layout.MANIFEST])

    @cached_property
    def records(self) -> int:
        """How many of the audited inputs are inside."""
        return count_records(self.tensors)

    def files(self) -> dict[str, bytes]:
        """Every file of the bag, by path."""
        payload = {
            layout.EVIDENCE: self.evidence_json,
            layout.SCHEMA: codecs.json_schema(),
            layout.ROWS: codecs.encode_rows(self.rows),
            **{layout.TENSORS[name]: codecs.encode_tensors(arrays) for name, arrays in self.tensors.items()},
        }
        return bag(payload, self.evidence.created, self.records)


class StoredBag:
    """Checks each file against the manifest as it is first read. Only `verify` checks the rest."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.path: Path | None = store.path
        self.redacted = layout.REDACTED_FROM in store.sizes

    @contextmanager
    def naming_the_bundle(self, file: str | None = None) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            raise InputError(
                f"{self.path} is damaged: {Damaged(file or error.file, error.problem)}"
            ) from error
        except codecs.NewerFormat as error:
            raise codecs.NewerFormat(f"{self.path}: {error}") from error

    @cached_property
    def _manifest(self) -> dict[str, str]:
        return bagit.read_manifest(layout.MANIFEST, self.store.read(layout.MANIFEST))

    def _checked(self, name: str, content: bytes) -> bytes:
        if bagit.sha256(content) != self._manifest.get(name):
            raise Damaged(name, f"does not match its checksum in {layout.MANIFEST}")
        return content

    def payload(self, name: str) -> bytes:
        return self._checked(name, self.store.read(name))

    def first_file(self, name: str) -> bytes:
        """The one that says which format the others are in."""
        with self.naming_the_bundle():
            content = self.store.read(name)
            codecs.check_format(content, name)  # first: a later format may keep its checksums in another way
            if layout.DECLARATION not in self.store.sizes:
                raise Damaged(layout.DECLARATION, "is missing")
            return self._checked(name, content)

    @cached_property
    def digest(self) -> str:
        with self.naming_the_bundle():
            return bagit.sha256(self.store.read(layout.MANIFEST))

    def files(self) -> dict[str, bytes]:
        with self.naming_the_bundle():
            return {name: self.store.read(name) for name in layout.known(self.store.sizes)}


class StoredBundle(StoredBag, Bundle):
    @cached_property
    def evidence_json(self) -> bytes:
        return self.first_file(layout.EVIDENCE)

    @cached_property
    def evidence(self) -> Evidence:  # type: ignore[override]
        with self.naming_the_bundle():
            return codecs.decode_evidence(self.evidence_json)

    @cached_property
    def rows(self) -> pd.DataFrame:  # type: ignore[override]
        with self.naming_the_bundle():
            return codecs.decode_rows(self.payload(layout.ROWS), self.evidence.format)

    @cached_property
    def tensors(self) -> Tensors:  # type: ignore[override]
        with self.naming_the_bundle():
            return {
                group: codecs.decode_tensors(name, self.payload(name))
                for group, name in layout.TENSORS.items()
                if name in self._manifest
            }


class Bag(Protocol):
    """A bundle or a study."""

    def files(self) -> dict[str, bytes]: ...


class HasBundle(Protocol):
    @property
    def bundle(self) -> Bag: ...


BundleLike: TypeAlias = str | os.PathLike[str] | Bag | HasBundle


def locate(source: BundleLike) -> Bundle:
    """As `open_bundle`, but reads no file, so that a damaged bundle can be examined."""
    if isinstance(source, str | os.PathLike):
        if layout.is_study((store := open_store(Path(source).expanduser())).sizes):
            raise InputError(f"{source} is a study, and one audit is needed here")
        return StoredBundle(store)
    bundle = getattr(source, "bundle", source)
    if not isinstance(bundle, Bundle):
        raise InputError(f"expected a run or the path of a bundle, not {type(source).__name__}")
    return bundle


def open_bundle(source: BundleLike) -> Bundle:
    """Takes the path of a folder or zip, a bundle, or a run. Raises InputError if it is unreadable."""
    bundle = locate(source)
    _ = bundle.evidence
    return bundle


def count_records(tensors: Tensors) -> int:
    return len({row for arrays in tensors.values() for row in arrays["rows"].tolist()})


def bag(payload: Mapping[str, bytes], created: str, records: int) -> dict[str, bytes]:
    """The payload with its tag files."""
    files = {
        **payload,
        layout.DECLARATION: bagit.DECLARATION,
        layout.INFO: bagit.info({name: len(content) for name, content in payload.items()}, created, records),
        layout.MANIFEST: bagit.manifest({name: bagit.sha256(content) for name, content in payload.items()}),
    }
    return files | {layout.TAG_MANIFEST: bagit.tag_manifest(files)}


def write_bundle(bundle: Bag, folder: str | os.PathLike[str]) -> Path:
    """Writes into a new or empty folder. bagit.txt comes last, so a part is never taken for the whole."""
    folder = Path(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not an empty folder")
    files = bundle.files()
    folders = sorted({(folder / name).parent for name in files})
    for each in folders:
        each.mkdir(parents=True, exist_ok=True)
    for name in sorted(files, key=lambda name: name == layout.DECLARATION):
        write_file(folder / name, files[name])
    for each in reversed(folders):
        sync_folder(each)
    return folder
