"""A study on disk: one bag that holds an audit for each cell of a results table.

Each audit has its own evidence and row table. Audits that rest on the same points share one tensor file.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pydantic import Field, ValidationError

from claimforge.evidence import bagit, codecs, layout
from claimforge.evidence.bundle import (
    Bundle,
    BundleLike,
    StoredBag,
    StoredBundle,
    Tensors,
    bag,
    count_records,
    locate,
)
from claimforge.evidence.schema import FORMAT, VERDICTS, Evidence, NormName, Record, Verdict
from claimforge.evidence.stores import Damaged, Store, open_store

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

WORST_CASE = "worst case"
CLEAN = "clean"


class CellRecord(Record):
    """One audit. The first is in data/audits/000.json and 000.csv, and so on."""

    model: str
    norm: NormName
    eps: float
    attack: str
    """Its name in the study, or "worst case" for the count that pools every attack and search."""
    seed: int | None
    """With which the attack ran. None where none did."""
    tensors: dict[str, str] = Field(default_factory=dict)
    """The file of each group of tensors. A redacted study lacks them."""


class StudyRecord(Record):
    """The whole of study.json."""

    format: int
    verdict: Verdict
    """The worst of the audits' verdicts."""
    cells: list[CellRecord]
    reported_clean: dict[str, float] = Field(default_factory=dict)
    """By model: the clean accuracy in the user's table."""
    forward_passes: int
    """Of the whole study. Each audit also lists the passes of the checks that it shares with others."""
    gradient_passes: int
    created: str
    seconds: float


class Cell(NamedTuple):
    record: CellRecord
    bundle: Bundle

    @property
    def evidence(self) -> Evidence:
        return self.bundle.evidence


def worst_verdict(cells: Sequence[Cell]) -> Verdict:
    return min((cell.evidence.verdict for cell in cells), key=VERDICTS.index)


@cache
def json_schema() -> bytes:
    return json.dumps(codecs.DIALECT | StudyRecord.model_json_schema(), indent=2).encode() + b"\n"


def decode_study(content: bytes) -> StudyRecord:
    codecs.check_format(content, layout.STUDY)
    try:
        record = StudyRecord.model_validate_json(content, strict=True)
    except ValidationError as error:
        raise codecs.misfit(layout.STUDY, error) from error
    if not 0 < len(record.cells) <= layout.MAX_CELLS:
        raise Damaged(layout.STUDY, f"must list 1 to {layout.MAX_CELLS:,} audits")
    for cell in record.cells:
        if any(layout.kind(name) != layout.TENSORS.get(group) for group, name in cell.tensors.items()):
            raise Damaged(layout.STUDY, "names a tensor file that is no part of a study")
    return record


class StudyBundle:
    """Built in memory; `open_any` gives one that is read from disk as it is used."""

    path: Path | None = None
    redacted = False

    def __init__(self, record: StudyRecord, cells: list[Cell]) -> None:
        self.record, self.cells = record, cells

    @classmethod
    def of(cls, cells: Sequence[Cell], **fields: object) -> StudyBundle:
        """Gives each distinct group of tensors a file, and keeps one copy of it."""
        files: dict[tuple[str, str], tuple[str, dict[str, np.ndarray]]] = {}
        hashes: dict[int, tuple[str, object]] = {}
        stored = []
        for number, (record, bundle) in enumerate(cells):
            names, tensors = {}, {}
            for group, arrays in bundle.tensors.items():
                if id(arrays) not in hashes:
                    hashes[id(arrays)] = bagit.sha256(codecs.encode_tensors(arrays)), arrays
                first = layout.cell_tensors(number, group), arrays
                names[group], tensors[group] = files.setdefault((group, hashes[id(arrays)][0]), first)
            stored.append(
                Cell(
                    record.model_copy(update={"tensors": names}),
                    Bundle(bundle.evidence, bundle.rows, tensors),
                )
            )
        whole = {
            "format": FORMAT,
            "verdict": worst_verdict(stored),
            "cells": [cell.record for cell in stored],
        }
        return cls(StudyRecord.model_validate(whole | fields), stored)

    @property
    def created(self) -> str:
        return self.record.created

    @cached_property
    def study_json(self) -> bytes:
        return self.record.model_dump_json(indent=2).encode() + b"\n"

    @cached_property
    def digest(self) -> str:
        return bagit.sha256(self.files()[layout.MANIFEST])

    @cached_property
    def records(self) -> int:
        return count_records(self._tensor_files())

    def _tensor_files(self) -> Tensors:
        return {
            record.tensors[group]: arrays
            for record, bundle in self.cells
            for group, arrays in bundle.tensors.items()
        }

    def files(self) -> dict[str, bytes]:
        payload = {
            layout.STUDY: self.study_json,
            layout.STUDY_SCHEMA: json_schema(),
            layout.SCHEMA: codecs.json_schema(),
            **{name: codecs.encode_tensors(arrays) for name, arrays in self._tensor_files().items()},
        }
        for number, (_, bundle) in enumerate(self.cells):
            payload[layout.cell_evidence(number)] = bundle.evidence_json
            payload[layout.cell_rows(number)] = codecs.encode_rows(bundle.rows)
        return bag(payload, self.created, self.records)


class StoredStudy(StoredBag, StudyBundle):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.arrays = cache(lambda name: codecs.decode_tensors(name, self.payload(name)))

    @cached_property
    def study_json(self) -> bytes:
        return self.first_file(layout.STUDY)

    @cached_property
    def record(self) -> StudyRecord:  # type: ignore[override]
        with self.naming_the_bundle():
            return decode_study(self.study_json)

    @cached_property
    def cells(self) -> list[Cell]:  # type: ignore[override]
        return [Cell(record, _StoredCell(self, number)) for number, record in enumerate(self.record.cells)]


class _StoredCell(Bundle):
    def __init__(self, study: StoredStudy, number: int) -> None:
        self._study, self._number, self.redacted = study, number, study.redacted

    @cached_property
    def evidence_json(self) -> bytes:
        with self._study.naming_the_bundle():
            return self._study.payload(layout.cell_evidence(self._number))

    @cached_property
    def evidence(self) -> Evidence:  # type: ignore[override]
        with self._study.naming_the_bundle(layout.cell_evidence(self._number)):
            return codecs.decode_evidence(self.evidence_json)

    @cached_property
    def rows(self) -> pd.DataFrame:  # type: ignore[override]
        with self._study.naming_the_bundle(name := layout.cell_rows(self._number)):
            return codecs.decode_rows(self._study.payload(name), self.evidence.format)

    @cached_property
    def tensors(self) -> Tensors:  # type: ignore[override]
        names = {} if self.redacted else self._study.record.cells[self._number].tensors
        with self._study.naming_the_bundle():
            return {group: self._study.arrays(name) for group, name in names.items()}


def locate_any(source: BundleLike) -> Bundle | StudyBundle:
    """As `locate`, for one audit or a study."""
    if isinstance(source, str | os.PathLike):
        store = open_store(Path(source).expanduser())
        return StoredStudy(store) if layout.is_study(store.sizes) else StoredBundle(store)
    bundle = getattr(source, "bundle", source)
    return bundle if isinstance(bundle, StudyBundle) else locate(source)


def open_any(source: BundleLike) -> Bundle | StudyBundle:
    """Raises InputError if it is unreadable."""
    found = locate_any(source)
    _ = found.record if isinstance(found, StudyBundle) else found.evidence
    return found


def as_study(bundle: Bundle | StudyBundle) -> StudyBundle:
    """One audit is a table of one cell."""
    if isinstance(bundle, StudyBundle):
        return bundle
    evidence = bundle.evidence
    record = CellRecord(
        model=evidence.model.name,
        norm=evidence.threat.norm,
        eps=evidence.threat.eps,
        attack=WORST_CASE,
        seed=None,
    )
    whole = StudyRecord(
        format=evidence.format,
        verdict=evidence.verdict,
        cells=[record],
        forward_passes=sum(rung.forward_passes for rung in evidence.rungs),
        gradient_passes=sum(rung.gradient_passes for rung in evidence.rungs),
        created=evidence.created,
        seconds=evidence.seconds,
    )
    return StudyBundle(whole, [Cell(record, bundle)])
