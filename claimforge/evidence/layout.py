"""The names of a bundle's files, and how large each may be."""

import re
from collections.abc import Collection

DECLARATION = "bagit.txt"
INFO = "bag-info.txt"
MANIFEST = "manifest-sha256.txt"
TAG_MANIFEST = "tagmanifest-sha256.txt"
SIGNATURE = "signature.dsse.json"
REDACTED_FROM = "redacted-from.txt"

EVIDENCE = "data/evidence.json"
SCHEMA = "data/evidence.schema.json"
ROWS = "data/rows.csv"
TENSORS = {group: f"data/{group}.safetensors" for group in ("counterexamples", "forced", "anchors", "proved")}

REQUIRED = (DECLARATION, INFO, MANIFEST, TAG_MANIFEST, EVIDENCE, SCHEMA, ROWS)
PAYLOAD = (EVIDENCE, SCHEMA, ROWS, *TENSORS.values())
FILES = (*REQUIRED, *TENSORS.values(), SIGNATURE, REDACTED_FROM)

STUDY = "data/study.json"
STUDY_SCHEMA = "data/study.schema.json"
_OF_A_CELL = re.compile(r"data/audits/\d{3,4}\.(json|csv)|data/inputs/\d{3,4}-(\w+)\.safetensors")

# Present only while an audit is unfinished. SQLite keeps the second beside the first.
PROGRESS = ("unfinished.sqlite", "unfinished.sqlite-journal")
STAGING = "unfinished.bundle"

MIB = 2**20
MAX_ENTRIES = 1000
MAX_CELLS = 2000
MAX_STUDY_ENTRIES = 4 * MAX_CELLS
MAX_TOTAL = 256 * 1024 * MIB
# A zip may expand to this many times its own size, or to FREE_EXPANSION if that is more.
MAX_EXPANSION = 100
FREE_EXPANSION = 64 * MIB
_MAX_SIZES = {
    EVIDENCE: 64 * MIB,
    STUDY: 8 * MIB,
    ROWS: 1024 * MIB,
    **dict.fromkeys(TENSORS.values(), MAX_TOTAL),
}


def max_size(name: str) -> int:
    """The most bytes of this file that will be read into memory."""
    return _MAX_SIZES.get(kind(name) or name, MIB)


def is_payload(name: str) -> bool:
    return name.startswith("data/")


def cell_evidence(number: int) -> str:
    return f"data/audits/{number:03}.json"


def cell_rows(number: int) -> str:
    return f"data/audits/{number:03}.csv"


def cell_tensors(number: int, group: str) -> str:
    return f"data/inputs/{number:03}-{group}.safetensors"


def kind(name: str) -> str | None:
    """For a file of a study's audit, its name in a single bundle. None for one that claimforge never writes."""
    if found := _OF_A_CELL.fullmatch(name):
        return {"json": EVIDENCE, "csv": ROWS}[found[1]] if found[1] else TENSORS.get(found[2])
    return name if name in (*FILES, STUDY, STUDY_SCHEMA) else None


def holds_inputs(name: str) -> bool:
    return kind(name) in TENSORS.values()


def is_study(names: Collection[str]) -> bool:
    return EVIDENCE not in names and (STUDY in names or STUDY_SCHEMA in names)


def required(names: Collection[str]) -> tuple[str, ...]:
    """The files that a bag with these names must have."""
    return (*REQUIRED[:4], STUDY, STUDY_SCHEMA, SCHEMA) if is_study(names) else REQUIRED


def known(names: Collection[str]) -> list[str]:
    """Those that belong in such a bag."""
    if is_study(names):
        return [name for name in names if kind(name) and (name not in PAYLOAD or name == SCHEMA)]
    return [name for name in FILES if name in names]
