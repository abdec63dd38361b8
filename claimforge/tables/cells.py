"""From the text of a table's cells to numbers, flags and words."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from claimforge.errors import InputError
from claimforge.text import plain

Cells = dict[str, list[str]]
# In a column of numbers these mean "no value". Among words they are words: "NA" may be a country.
MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "?"))
_SPACES = " \xa0\u202f'’"
_CODE = re.compile(r"0\d+|\d{16,}")  # a number would lose its zeros, or its last digits


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+"
    return re.compile(rf"[-+−]?(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_WITH_DECIMAL = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def floats(cells: Sequence[str]) -> np.ndarray | None:
    """None unless every cell is a plain number or missing."""
    try:
        # float() would also read "1_2", which is a name and not twelve.
        return np.array(
            [np.nan if c.lower() in MISSING else float(c.replace("−", "-").replace("_", "?")) for c in cells]
        )
    except ValueError:
        return None


def typed(
    cells: Cells, text: Collection[str], separator: str, lines: Sequence[int], where: str
) -> dict[str, np.ndarray]:
    """The columns named in `text` stay text."""
    words = {name for name in cells if plain(name) in set(map(plain, text))}
    numbers = {name: floats(column) for name, column in cells.items() if name not in words}
    respelled = _plain_numbers(cells, numbers, separator, lines, where)
    return {
        name: _typed(respelled[name], floats(respelled[name]))
        if name in respelled
        else _typed(column, numbers.get(name))
        for name, column in cells.items()
    }


def _typed(cells: list[str], numbers: np.ndarray | None) -> np.ndarray:
    if numbers is not None and not np.isnan(numbers).all():
        if any(map(_CODE.fullmatch, cells)) and all(c.isdecimal() or c.lower() in MISSING for c in cells):
            return np.array([cell if cell.isdecimal() else np.nan for cell in cells], dtype=object)
        whole = all(len(cell) < 16 and cell.lstrip("-+−").isdecimal() for cell in cells)
        return numbers.astype(np.int64) if whole else numbers
    if not any(cells):
        return np.full(len(cells), np.nan)
    if all(cell.lower() in ("true", "false", "") for cell in cells):
        flags = [cell.lower() == "true" if cell else np.nan for cell in cells]
        return np.array(flags, dtype=bool if all(cells) else object)
    return np.array([cell or np.nan for cell in cells], dtype=object)


def _plain_numbers(
    cells: Cells, numbers: dict[str, np.ndarray | None], separator: str, lines: Sequence[int], where: str
) -> Cells:
    """The columns of numbers such as 1,234.5 or 1 234,5, respelled. One file has one decimal mark."""
    marked = [name for name, read in numbers.items() if read is None and _all_numbers(cells[name])]
    if not marked:
        return {}
    columns = [*marked, *(name for name, read in numbers.items() if read is not None)]
    # For each mark the first cell in which it must be the decimal mark; for None, in which it may be.
    first: dict[str | None, tuple[int, str]] = {}
    for name in columns:
        for line, cell in zip(lines, cells[name], strict=True):
            if "," in cell or "." in cell:
                marks = [mark for mark, pattern in _WITH_DECIMAL.items() if pattern.fullmatch(cell)]
                first.setdefault(marks[0] if len(marks) == 1 else None, (line, cell))
    certain = [mark for mark in first if mark]
    if separator == "," and len(certain) == 2:  # a quoted "1,2" beside 0.5 is a list
        marked = [name for name in marked if _all_numbers(cells[name], ".")]
        columns, certain = marked, ["."]
    commas = any("," in cell for name in marked for cell in cells[name])
    mark = certain[0] if certain else {",": ".", ";": ","}.get(separator) if commas else "."
    # 1.000 is a thousand only where other cells show that the file groups its thousands with points.
    points = [
        (line, cell)
        for name in columns
        if mark == "," and name not in marked
        for line, cell in zip(lines, cells[name], strict=True)
        if "." in cell
    ]
    grouped = any("." in cell and "," in cell for name in marked for cell in cells[name])
    if mark is None or len(certain) == 2 or (points and not grouped):
        line, cell = points[0] if points else first[certain[-1] if certain else None]
        raise InputError(
            f"{where}, line {line}: {cell!r} may hold a decimal mark or a thousands separator; save the numbers "
            "with one decimal mark and no separators"
        )
    table = str.maketrans(mark, ".", _SPACES + ("," if mark == "." else "."))
    return {name: [cell.translate(table) for cell in cells[name]] for name in columns}


def _all_numbers(cells: list[str], marks: str = ".,") -> bool:
    return all(
        cell.lower() in MISSING or any(_WITH_DECIMAL[mark].fullmatch(cell) for mark in marks)
        for cell in cells
    )
