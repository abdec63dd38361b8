"""From a bag's files to a bundle or a study, more strictly than opening one does."""

import json
from collections import Counter
from functools import partial
from typing import Any

from claimforge.evidence import codecs, layout
from claimforge.evidence.bundle import Bundle, Tensors
from claimforge.evidence.stores import Damaged
from claimforge.evidence.study import Cell, CellRecord, StudyBundle, decode_study


def decode_bundle(files: dict[str, bytes], redacted: bool) -> Bundle:
    tensors = {
        group: codecs.decode_tensors(name, files[name])
        for group, name in layout.TENSORS.items()
        if name in files
    }
    return _decoded(files[layout.EVIDENCE], files[layout.ROWS], tensors, redacted)


def _decoded(evidence_json: bytes, rows: bytes, tensors: Tensors, redacted: bool) -> Bundle:
    from claimforge.archive.points import check_shapes

    evidence = codecs.decode_evidence(evidence_json)
    json.loads(evidence_json, object_pairs_hook=partial(_refuse_repeats, layout.EVIDENCE))
    bundle = Bundle(evidence, codecs.decode_rows(rows, evidence.format), tensors)
    bundle.redacted = redacted
    check_shapes(evidence, tensors)
    return bundle


def decode_whole_study(files: dict[str, bytes], redacted: bool) -> StudyBundle:
    record, cells, unused = (
        decode_study(files[layout.STUDY]),
        [],
        {n for n in files if layout.kind(n) not in (n, None)},
    )
    json.loads(files[layout.STUDY], object_pairs_hook=partial(_refuse_repeats, layout.STUDY))
    arrays = {name: codecs.decode_tensors(name, files[name]) for name in filter(layout.holds_inputs, files)}
    for number, cell in enumerate(record.cells):
        names = cell_files(number, cell)
        for name in names.values():
            if name not in files and not (redacted and layout.holds_inputs(name)):
                raise Damaged(name, f"is listed in {layout.STUDY} but missing")
        unused -= set(names.values())
        tensors = {group: arrays[name] for group, name in cell.tensors.items() if name in arrays}
        try:
            bundle = _decoded(files[names[layout.EVIDENCE]], files[names[layout.ROWS]], tensors, redacted)
        except Damaged as error:
            raise Damaged(names.get(error.file, error.file), error.problem) from error
        cells.append(Cell(cell, bundle))
    if unused:
        raise Damaged(min(unused), f"belongs to no audit that {layout.STUDY} lists")
    return StudyBundle(record, cells)


def cell_files(number: int, cell: CellRecord) -> dict[str, str]:
    """The study's files for one audit, by their names in a single bundle."""
    own = {layout.EVIDENCE: layout.cell_evidence(number), layout.ROWS: layout.cell_rows(number)}
    return own | {layout.TENSORS[group]: name for group, name in cell.tensors.items()}


def _refuse_repeats(file: str, pairs: list[tuple[str, Any]]) -> None:
    """Readers disagree on which of two values counts, so a person could be shown the one not verified."""
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise Damaged(file, f"gives {name!r} twice")
