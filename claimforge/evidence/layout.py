"""The names of a bundle's files, and how large each may be."""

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

# Present only while an audit is unfinished. SQLite keeps the second beside the first.
PROGRESS = ("unfinished.sqlite", "unfinished.sqlite-journal")
STAGING = "unfinished.bundle"

MIB = 2**20
MAX_ENTRIES = 1000
MAX_TOTAL = 256 * 1024 * MIB
# A zip may expand to this many times its own size, or to FREE_EXPANSION if that is more.
MAX_EXPANSION = 100
FREE_EXPANSION = 64 * MIB
_MAX_SIZES = {EVIDENCE: 64 * MIB, ROWS: 1024 * MIB, **dict.fromkeys(TENSORS.values(), MAX_TOTAL)}


def max_size(name: str) -> int:
    """The most bytes of this file that will be read into memory."""
    return _MAX_SIZES.get(name, MIB)


def is_payload(name: str) -> bool:
    return name.startswith("data/")
