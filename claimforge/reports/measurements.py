"""Free-form JSON measurements as labelled values and small tables, of bounded size."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from pydantic import JsonValue

from claimforge.claims.wording import NORMS, number

MOST_VALUES = 40
MOST_ITEMS = 12
MOST_COLUMNS = 7
LONGEST_TEXT = 400
SPELLINGS = {
    "eps": "ε",
    "nan": "non-finite",
    "art": "ART",
    "pgd": "PGD",
    **NORMS,
}


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Measured:
    values: list[tuple[str, str]]
    tables: list[Table]
    cut: bool
    """Whether more is in evidence.json than is shown."""


def measured(measurements: Mapping[str, JsonValue], *, verbatim: bool = False) -> Measured:
    """`verbatim` keeps the keys as they are, for the names of parameters."""
    named = ((key, value_text(value)) for key, value in measurements.items())
    entries = list(islice(named if verbatim else _walk(measurements, ""), MOST_VALUES + 1))
    shown = entries[:MOST_VALUES]
    tables = [entry for entry in shown if isinstance(entry, Table)]
    return Measured(
        values=[entry for entry in shown if not isinstance(entry, Table)],
        tables=[Table(table.title, table.columns, table.rows[:MOST_ITEMS]) for table in tables],
        cut=len(entries) > MOST_VALUES or any(len(table.rows) > MOST_ITEMS for table in tables),
    )


def value_text(value: JsonValue) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
        case str():
            return value if len(value) <= LONGEST_TEXT else f"{value[:LONGEST_TEXT]}…"
        case list():
            return _joined([_nested(item) for item in value[:MOST_ITEMS]], len(value))
        case dict():
            pairs = islice(value.items(), MOST_ITEMS)
            return _joined([f"{_words(key)}: {_nested(item)}" for key, item in pairs], len(value))
    return number(value)


def _nested(value: JsonValue) -> str:
    return f"({value_text(value)})" if isinstance(value, list | dict) else value_text(value)


def _joined(items: list[str], total: int) -> str:
    more = f" and {total - len(items):,} more" if total > len(items) else ""
    return (", ".join(items) or "none") + more


def _words(key: str) -> str:
    """A snake_case key as words. Any other is someone's own text, such as a constraint, and stays."""
    return " ".join(SPELLINGS.get(word, word) for word in key.split("_")) if key.isidentifier() else key


def _sentence_case(text: str) -> str:
    return text[0].upper() + text[1:] if text[:1].isascii() and text[:1].isalpha() else text


def _walk(measurements: Mapping[str, JsonValue], parent: str) -> Iterator[tuple[str, str] | Table]:
    for key, value in measurements.items():
        label = f"{parent}: {_words(key)}" if parent else _sentence_case(_words(key))
        if table := _table(label, value):
            yield table
        elif isinstance(value, dict) and value:
            yield from _walk(value, label)
        else:
            yield label, value_text(value)


def _table(title: str, value: JsonValue) -> Table | None:
    """Records with the same few fields, listed or keyed."""
    items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    records = [item for item in items if isinstance(item, dict)]
    if not records or len(records) < len(items):
        return None
    fields = list(records[0])
    if not 0 < len(fields) <= MOST_COLUMNS or any(record.keys() != records[0].keys() for record in records):
        return None
    columns = [_sentence_case(_words(field)) for field in fields]
    rows = [[value_text(record[field]) for field in fields] for record in records]
    if isinstance(value, dict):
        named = [[_sentence_case(_words(key)), *row] for key, row in zip(value, rows, strict=True)]
        return Table(title, ["Name", *columns], named)
    return Table(title, columns, rows)
