"""The evidence, the row table and the tensors, to bytes and back. Decoding runs no code."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from pydantic_core import from_json

from claimforge.errors import InputError, one_line
from claimforge.evidence import layout
from claimforge.evidence.schema import FORMAT, Evidence, Record
from claimforge.evidence.stores import Damaged

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
# A spreadsheet runs a cell that starts with one of these, unless an apostrophe leads it.
_FORMULA = r"^[=+\-@\t\r']"


class NewerFormat(InputError):
    """The bundle may be sound, but this release cannot tell."""


def encode_evidence(evidence: Evidence) -> bytes:
    return evidence.model_dump_json(indent=2).encode() + b"\n"


def check_format(content: bytes, name: str = layout.EVIDENCE) -> None:
    try:
        document = from_json(content, allow_inf_nan=False)
    except ValueError as error:
        raise Damaged(name, f"is not valid JSON ({error})") from error
    number = document.get("format") if isinstance(document, dict) else None
    if not isinstance(number, int) or number < 1:
        raise Damaged(name, "has no format number")
    if number > FORMAT:
        raise NewerFormat(
            f"{name} is in format {number}, which is newer than this release of claimforge reads "
            f"(format {FORMAT}); upgrade claimforge"
        )


def decode_evidence(content: bytes) -> Evidence:
    check_format(content)
    try:
        evidence = Evidence.model_validate_json(content, strict=True)
    except ValidationError as error:
        raise misfit(layout.EVIDENCE, error) from error
    for name in _later_fields(evidence, evidence.format):
        raise Damaged(layout.EVIDENCE, f"has {name}, which is no part of format {evidence.format}")
    return evidence


def misfit(name: str, error: ValidationError) -> Damaged:
    faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:3]]
    return Damaged(name, f"does not fit the schema ({'; '.join(faults)})")


def _later_fields(value: object, format: int) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _later_fields(item, format)
    elif isinstance(value, Record):
        for name in sorted(value.model_fields_set):
            extra: Any = type(value).model_fields[name].json_schema_extra or {}
            yield from [name] if extra.get("since", 1) > format else _later_fields(value[name], format)


@cache
def json_schema() -> bytes:
    return json.dumps(DIALECT | Evidence.model_json_schema(), indent=2, ensure_ascii=False).encode() + b"\n"


def _column_types(format: int = FORMAT) -> dict[str, str]:
    from claimforge.evidence.rows import COLUMNS

    return {name: column.dtype for name, column in COLUMNS.items() if column.since <= format}


def _replace_in_text(rows: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    text = [name for name, dtype in _column_types().items() if dtype == "str"]
    hit = [name for name in text if rows[name].drop_duplicates().str.match(pattern).any()]
    return rows.assign(**{name: rows[name].str.replace(pattern, replacement, regex=True) for name in hit})


def encode_rows(rows: pd.DataFrame) -> bytes:
    types = _column_types()
    table = _replace_in_text(rows[list(types)].astype(types), _FORMULA, r"'\g<0>")
    return table.to_csv(index=False, lineterminator="\r\n").encode()


def decode_rows(content: bytes, format: int = FORMAT) -> pd.DataFrame:
    import pandas as pd

    from claimforge.evidence.rows import completed

    types = _column_types(format)
    if content.partition(b"\n")[0].rstrip(b"\r") != ",".join(types).encode():
        raise Damaged(layout.ROWS, f"does not start with the header {','.join(types)}")
    floats = [name for name, dtype in types.items() if dtype == "float64"]
    try:
        rows = pd.read_csv(
            io.BytesIO(content),
            # Python reads the floats: in some versions, pandas' own parser is off in the last digit.
            dtype=types | dict.fromkeys(floats, "object"),
            keep_default_na=False,
            na_values={name: [""] for name in floats},
        ).astype(dict.fromkeys(floats, "float64"))
    except (ValueError, TypeError, OverflowError) as error:
        raise Damaged(layout.ROWS, f"cannot be read ({one_line(error)})") from error
    # pandas takes surplus cells at the start of every line for an index.
    if not rows.index.equals(pd.RangeIndex(len(rows))):
        raise Damaged(layout.ROWS, "has more cells in a line than in its header")
    return _replace_in_text(completed(rows), "^'", "")


def encode_tensors(arrays: dict[str, np.ndarray]) -> bytes:
    import numpy as np
    from safetensors.numpy import save

    # safetensors writes memory as it lies, which scrambles a transposed array.
    return save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def decode_tensors(name: str, content: bytes) -> dict[str, np.ndarray]:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    try:
        return load(content)
    except (SafetensorError, KeyError, ValueError) as error:  # KeyError: a type that NumPy lacks
        raise Damaged(name, f"cannot be read ({one_line(error)})") from error
