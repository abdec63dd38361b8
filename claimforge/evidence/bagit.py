"""The tag files of a BagIt 1.0 bag (RFC 8493)."""

import hashlib
import re
from collections.abc import Mapping

from claimforge.evidence import layout
from claimforge.evidence.stores import Damaged, escapes

DECLARATION = b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"
RECORDS = "Claimforge-Records"
OXUM = "Payload-Oxum"

_LINE = re.compile(r"([0-9a-f]{64}) {1,2}(\S.*)")


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def manifest(digests: Mapping[str, str]) -> bytes:
    """In the form that `sha256sum -c` reads."""
    return "".join(f"{digests[name]}  {name}\n" for name in sorted(digests)).encode()


def read_manifest(name: str, content: bytes) -> dict[str, str]:
    """Digests by path."""
    digests = {}
    for number, line in enumerate(content.decode(errors="replace").removesuffix("\n").split("\n"), 1):
        if line.endswith("\r"):
            raise Damaged(name, "has Windows line endings: git or a text-mode transfer converted the bundle")
        if not (match := _LINE.fullmatch(line)):
            raise Damaged(name, f"line {number} is not a SHA-256 checksum and a path")
        digest, path = match.groups()
        if escapes(path):
            raise Damaged(name, f"line {number} has a path that leads out of the bundle: {path}")
        if path in digests:
            raise Damaged(name, f"lists {path} twice")
        digests[path] = digest
    if not content.endswith(b"\n"):
        raise Damaged(name, "ends in the middle of a line")
    return digests


def oxum(sizes: Mapping[str, int]) -> str:
    payload = [size for name, size in sizes.items() if layout.is_payload(name)]
    return f"{sum(payload)}.{len(payload)}"


def info(sizes: Mapping[str, int], created: str, records: int) -> bytes:
    """Dated by the audit and not by the clock, so that the same evidence gives the same bytes."""
    fields = {
        "Bag-Software-Agent": "claimforge",
        "Bagging-Date": created[:10],
        "External-Description": "Evidence from an audit of an adversarial-robustness evaluation",
        RECORDS: records,
        OXUM: oxum(sizes),
    }
    return "".join(f"{label}: {value}\n" for label, value in fields.items()).encode()


def read_info(content: bytes) -> dict[str, str]:
    fields = (line.partition(":") for line in content.decode(errors="replace").splitlines())
    return {label: value.strip() for label, _, value in fields}


def tag_manifest(files: Mapping[str, bytes]) -> bytes:
    tags = [name for name in files if not layout.is_payload(name) and name != layout.TAG_MANIFEST]
    return manifest({name: sha256(files[name]) for name in tags})
