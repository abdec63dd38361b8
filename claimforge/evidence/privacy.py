"""Takes out of evidence.json what is the client's data rather than a measurement.

It works on the JSON itself, so that a bundle of an earlier format stays in that format.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

_HIDDEN = re.compile(r"\(hidden \d+\)")
_LEFT_OUT = "(its text is left out)"
# Format 1 quoted exceptions, whose text can hold keys, paths and inputs.
_EXCEPTION = re.compile(r"((?:raised|stopped:) [A-Za-z_]\w*): .*", re.DOTALL)


def is_hidden(value: object) -> bool:
    return isinstance(value, str) and bool(_HIDDEN.fullmatch(value))


def without_data(content: bytes, records: np.ndarray | None = None) -> bytes:
    """Hides the values of text columns, except those that a constraint names. Unchanged bytes if there are none.

    `records` are the encoded rows that the bundle holds. With them, only what none of them could hold is hidden:
    the other values of a frozen column.
    """
    document, before = json.loads(content), json.loads(content)
    threat, columns = document["threat"], document["data"].get("columns")
    for index, feature in enumerate(threat.get("features") or ()):
        if not feature.get("categories"):
            continue
        column = columns[index] if columns else {}
        if records is not None and (feature["mutable"] != "no" or column.get("levels")):
            continue
        named = {word for text in threat.get("constraints", ()) for word in _literals(text)}
        held = set() if records is None else set(records[:, index].tolist())
        kept = [code in held or word in named for code, word in enumerate(feature["categories"])]
        for holder, key in ((feature, "categories"), (column, "values")):
            if holder.get(key):
                holder[key] = [v if kept[code] else f"(hidden {code})" for code, v in enumerate(holder[key])]
        if column.get("levels"):
            column["levels"] = column["values"]
    if document["format"] == 1:
        document |= {part: _without_exceptions(document[part]) for part in ("findings", "rungs")}
    return (
        content if document == before else json.dumps(document, indent=2, ensure_ascii=False).encode() + b"\n"
    )


def may_be_rewritten(content: bytes) -> bool:
    """Whether it shows that `without_data` took something out."""
    text = content.decode(errors="replace")
    return bool(_HIDDEN.search(text)) or _LEFT_OUT in text


def _literals(constraint: str) -> Iterator[str]:
    for found in re.finditer(r"""'([^']*)'|"([^"]*)"|\b(\d[\d.]*|True|False)\b""", constraint):
        yield found[found.lastindex or 0]


def _without_exceptions(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_exceptions(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_without_exceptions(part) for part in value]
    return _EXCEPTION.sub(rf"\1 {_LEFT_OUT}.", value) if isinstance(value, str) else value
