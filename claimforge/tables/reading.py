"""Finds the table in a file: its separator or sheet, its header and its columns."""

import csv
import io
import os
import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice, zip_longest
from pathlib import Path

import pandas as pd

from claimforge.errors import InputError, needs, one_line, suggestion
from claimforge.tables.cells import MISSING, floats, typed
from claimforge.tables.sheets import Row, read_sheets
from claimforge.text import plain, read_text

MAX_BYTES = 200_000_000
HEADER_WITHIN = 100  # lines
SEPARATORS = "\t;|,"  # the comma is last because it also stands inside numbers
PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm")


def read_table(
    path: str | os.PathLike[str], expect: Sequence[str] = (), text: Collection[str] = ()
) -> pd.DataFrame:
    """The columns in `expect` must exist; they match in any case, and come back under that spelling.

    A column of a CSV file or a sheet is int64, float64 or bool when every filled cell is one, and stripped text
    otherwise. Codes such as 02134 are text, as are the columns in `text`. The index holds each row's line in the
    file (its number, for Parquet), for use in messages.
    """
    if (file := _existing(path)).suffix.lower() in PARQUET:
        table = _parquet(file)
    else:
        rows, separator = (_sheet(file, expect), "") if file.suffix.lower() in EXCEL else _csv(file)
        table = _table(rows, separator, expect, text, file.name)
    if table.empty:
        raise InputError(f"{file.name} has no rows below its column names")
    return respell(table, expect, file.name)


def read_grid(path: str | os.PathLike[str]) -> list[list[str]]:
    """The filled rows and columns of a CSV file or a sheet as text, with no guess at which are headings."""
    file = _existing(path)
    rows = _sheet(file, ()) if file.suffix.lower() in EXCEL else _csv(file)[0]
    columns = [column for column in zip_longest(*(row for _, row in rows), fillvalue="") if any(column)]
    return [list(row) for row in zip(*columns, strict=True)]


def _existing(path: str | os.PathLike[str]) -> Path:
    if not (file := Path(path).expanduser()).is_file():
        raise InputError(f"{path}: no such file")
    return file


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


def _sheet(path: Path, expect: Sequence[str]) -> list[Row]:
    """The only sheet that has the expected columns."""
    sheets, wanted = read_sheets(path), set(map(plain, expect))
    fitting = [
        name
        for name, rows in sheets.items()
        if any(wanted <= set(map(plain, row)) for _, row in rows[:HEADER_WITHIN])
    ]
    if len(sheets) > 1 and len(fitting) != 1:
        raise InputError(
            f"cannot tell which sheet of {path.name} is meant ({', '.join(map(repr, fitting or sheets))}): "
            "hide the others, or save that one by itself"
        )
    return sheets[fitting[0]] if fitting else next(iter(sheets.values()), [])


def _csv(path: Path) -> tuple[list[Row], str]:
    text = read_text(path, MAX_BYTES)
    if "\0" in text:
        raise InputError(f"{path.name} is not UTF-8 text: save it as UTF-8")
    top = list(islice(io.StringIO(text), HEADER_WITHIN))
    separator = max(SEPARATORS, key=lambda mark: sum(mark in line for line in top))
    return _rows(text, separator, path.name), separator


def _table(
    rows: list[Row], separator: str, expect: Sequence[str], text: Collection[str], where: str
) -> pd.DataFrame:
    if not rows:
        raise InputError(f"{where} is empty")
    start = _header(rows[:HEADER_WITHIN], expect, where)
    lines = [line for line, _ in rows[start + 1 :]]
    columns = typed(_columns(rows[start:], where), text, separator, lines, where)
    return pd.DataFrame(columns, index=pd.Index(lines, name="line"))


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
    numbers = [name for name in names if name.lower() not in MISSING and floats([name]) is not None]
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
