"""The cells of an Excel workbook, as text."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any

from claimforge.errors import InputError, one_line

Row = tuple[int, list[str]]
MAX_EXPANDED = 500_000_000  # bytes of XML, which is some ten million cells


def read_sheets(path: Path) -> dict[str, list[Row]]:
    """The filled rows of each visible sheet that has any, with their numbers."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_EXPANDED:
                raise InputError(
                    f"{path.name} expands to more than {MAX_EXPANDED // 10**6} MB: save it as CSV"
                )
        sheets = dict(_sheets(path, computed=False))
        if any(cell.startswith("=") for rows in sheets.values() for _, row in rows for cell in row):
            formulas, sheets = sheets, dict(_sheets(path, computed=True))
            _require_results(formulas, sheets, path.name)
    except InputError:
        raise
    except (zipfile.BadZipFile, LookupError, ValueError, TypeError, SyntaxError, OSError) as error:
        raise InputError(f"{path.name} is not a readable Excel workbook ({one_line(error)})") from None
    filled = {name: [(line, row) for line, row in rows if any(row)] for name, rows in sheets.items()}
    return {name: rows for name, rows in filled.items() if rows}


def _sheets(path: Path, computed: bool) -> Iterator[tuple[str, list[Row]]]:
    from openpyxl import load_workbook

    # It warns of each style and extension that it would lose on saving.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        for sheet in load_workbook(file, read_only=True, data_only=computed).worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # some programs state them wrongly
                yield sheet.title, [(n, [_text(cell) for cell in row]) for n, row in enumerate(sheet.rows, 1)]


def _require_results(formulas: dict[str, list[Row]], results: dict[str, list[Row]], where: str) -> None:
    """A workbook that a script wrote holds formulas without results, which would pass for missing values."""
    found = [
        (line, result)
        for name, rows in formulas.items()
        for (line, row), (_, computed) in zip(rows, results[name], strict=True)
        for cell, result in zip(row, computed, strict=True)
        if cell.startswith("=")
    ]
    if not any(result for _, result in found):
        raise InputError(
            f"{where}, line {found[0][0]}: its formulas were never computed; open it in a spreadsheet and save it"
        )


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):  # how Excel shows a postcode
        return str(value).zfill(len(cell.number_format))
    if cell.data_type == "f" and not isinstance(value, str):  # an array formula
        return "="
    return str(value).strip()
