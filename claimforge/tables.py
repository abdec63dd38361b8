"""Reads a table: CSV as people and spreadsheets save it, or Parquet."""

import csv
import io
import os
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from claimforge.errors import InputError, needs, one_line, suggestion
from claimforge.text import plain, read_text

MAX_BYTES = 200_000_000
HEADER_WITHIN = 100  # lines
SEPARATORS = "\t;|,"  # the comma is last because it also stands inside numbers
PARQUET = (".parquet", ".pq")

_COMMA_NUMBER = re.compile(r"[-+−]?(\d+|\d{1,3}([ \xa0\u202f]\d{3})+)(,\d+)?([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
Row = tuple[int, list[str]]


def read_table(path: str | os.PathLike[str], expect: Sequence[str] = ()) -> pd.DataFrame:
    """The columns in `expect` must exist; they match in any case, and come back under that spelling.

    A CSV column is int64, float64 or bool when every filled cell is one, and stripped text otherwise.
    Empty cells are NaN, and nothing else is: "NA" may be a category. The index holds each row's line in
    the file (its number, for Parquet), for use in messages.
    """
    file = Path(path)
    if not file.is_file():
        raise InputError(f"{path}: no such file")
    table = _parquet(file) if file.suffix.lower() in PARQUET else _csv(file, expect)
    if table.empty:
        raise InputError(f"{file.name} has no rows below its column names")
    return respell(table, expect, file.name)


def respell(table: pd.DataFrame, expect: Sequence[str], where: str) -> pd.DataFrame:
    """`table`, with the columns that `expect` names spelled as they are there."""
    spellings: dict[str, list[str]] = {}
    for column in table.columns:
        spellings.setdefault(plain(column), []).append(column)
    renamed = {}
    for name in expect:
        found = [name] if name in table.columns else spellings.get(plain(name), [])
        if not found:
            raise InputError(f"{where} has no column {name!r}{suggestion(name, map(str, table.columns))}")
        if len(found) > 1 or found[0] in renamed:
            raise InputError(f"{where}: cannot tell which column is {name!r}; spell the names exactly")
        renamed[found[0]] = name
    return table.rename(columns=renamed)


def _parquet(path: Path) -> pd.DataFrame:
    needs("pyarrow", "reading Parquet")
    try:
        table = pd.read_parquet(path)
    except (ValueError, OSError, NotImplementedError) as error:
        raise InputError(f"{path.name} is not a readable Parquet file ({one_line(error)})") from None
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _csv(path: Path, expect: Sequence[str]) -> pd.DataFrame:
    text = read_text(path, MAX_BYTES)
    if "\0" in text:
        raise InputError(f"{path.name} is not UTF-8 text: save it as UTF-8")
    top = list(islice(io.StringIO(text), HEADER_WITHIN))
    separator = max(SEPARATORS, key=lambda mark: sum(mark in line for line in top))
    rows = _rows(text, separator, path.name)
    if not rows:
        raise InputError(f"{path.name} is empty")
    start = _header(rows[:HEADER_WITHIN], expect, path.name)
    cells = _columns(rows[start:], path.name)
    lines = pd.Index([line for line, _ in rows[start + 1 :]], name="line")
    if separator != ",":
        cells |= _with_decimal_points(cells, separator, lines, path.name)
    return pd.DataFrame({name: _typed(column) for name, column in cells.items()}, index=lines)


def _rows(text: str, separator: str, where: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        stripped = ([cell.strip() for cell in row] for row in reader)
        return [(reader.line_num, row) for row in stripped if any(row)]
    except csv.Error as error:
        raise InputError(f"{where}, line {reader.line_num}: check the quotation marks ({error})") from None


def _header(top: list[Row], expect: Sequence[str], where: str) -> int:
    """Which row names the columns. What stands above it is a title."""
    filled = [sum(map(bool, row)) for _, row in top]
    usual = statistics.median_low(filled[len(top) // 2 :])
    # The cell above a column of row names is often empty.
    full = next(i for i, (_, row) in enumerate(top) if filled[i] + (not row[0]) >= usual)
    wanted = set(map(plain, expect))
    matches = [len(wanted & set(map(plain, row))) * (2 * filled[i] > usual) for i, (_, row) in enumerate(top)]
    if max(matches):
        return matches.index(max(matches))
    line, names = top[full]
    numbers = [name for name in names if _floats([name or "?"]) is not None]
    if 2 * len(numbers) > filled[full] and numbers != [str(i) for i in range(len(numbers))]:
        raise InputError(f"{where}, line {line}: expected a name for every column, and found numbers")
    return full


def _columns(rows: list[Row], where: str) -> dict[str, list[str]]:
    columns = [column for column in zip_longest(*(row for _, row in rows), fillvalue="") if any(column)]
    if not columns[0][0] and len(set(columns[0])) == len(rows):  # row names, as pandas and R write them
        del columns[0]
    for column in columns:
        if not column[0]:
            line, cell = next((line, cell) for (line, _), cell in zip(rows, column, strict=True) if cell)
            raise InputError(
                f"{where}, line {line}: {cell[:40]!r} stands in a column without a name; look for a stray "
                "separator, or name the column"
            )
    for name, count in Counter(column[0] for column in columns).items():
        if count > 1:
            raise InputError(f"{where} has {count} columns called {name!r}")
    return {column[0]: list(column[1:]) for column in columns}


def _with_decimal_points(
    cells: dict[str, list[str]], separator: str, lines: Iterable[int], where: str
) -> dict[str, list[str]]:
    """The columns of numbers such as 1 234,5, respelled. Where a comma may mean thousands, it stops."""
    found = {
        name: column
        for name, column in cells.items()
        if _floats(column) is None and all(_COMMA_NUMBER.fullmatch(cell) for cell in column if cell)
    }

    def holding(mark: str, columns: Iterable[list[str]]) -> list[tuple[int, str]]:
        return [
            (n, cell) for column in columns for n, cell in zip(lines, column, strict=True) if mark in cell
        ]

    if commas := holding(",", found.values()):
        doubtful = holding(".", (column for column in cells.values() if _floats(column) is not None))
        if separator != ";" and all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
            doubtful = commas
        if doubtful:
            raise InputError(
                f"{where}, line {doubtful[0][0]}: {doubtful[0][1]!r} may hold a decimal mark or a thousands "
                "separator; save the numbers with one decimal mark and no separators"
            )
    return {name: ["".join(c.split()).replace(",", ".") for c in column] for name, column in found.items()}


def _floats(cells: list[str]) -> np.ndarray | None:
    try:
        # float() would also read "1_2", which is a name and not twelve.
        return np.array([float(c.replace("−", "-").replace("_", "?") or "nan") for c in cells])
    except ValueError:
        return None


def _typed(cells: list[str]) -> np.ndarray:
    if (numbers := _floats(cells)) is not None:
        whole = all(len(cell) < 16 and cell.removeprefix("-").isdecimal() for cell in cells)
        return numbers.astype(np.int64) if whole else numbers
    if all(cell.lower() in ("true", "false") for cell in cells):
        return np.array([cell.lower() == "true" for cell in cells])
    return np.array([cell or np.nan for cell in cells], dtype=object)
