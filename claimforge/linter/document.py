"""What every reader produces: blocks of plain text that remember where they came from."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

LINE_END = re.compile(r"\r\n|\r|\n")
CITATION = "[cite]"  # how readers spell a citation, whatever its markup was

Kind = Literal["prose", "item", "heading", "caption", "quote", "code", "table"]
Unit = Literal["line", "paragraph", "page"]


@dataclass(eq=False)
class Source:
    """One file. `starts` holds the offset of each line, or of each paragraph or page where lines mean nothing."""

    path: str
    text: str
    unit: Unit = "line"
    starts: list[int] = field(default_factory=list)
    format: str = ""  # set for markup that can be edited in place

    def __post_init__(self) -> None:
        self.starts = self.starts or [0, *(end.end() for end in LINE_END.finditer(self.text))]

    def locate(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self.starts, offset)
        return line, offset - self.starts[line - 1] + 1

    def line_span(self, line: int) -> tuple[int, int]:
        """The offsets of a line, counted from 1, with its line end."""
        return self.starts[line - 1], self.starts[line] if line < len(self.starts) else len(self.text)


class Span(NamedTuple):
    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]


class Text:
    """Plain text, built piece by piece, each piece with the offsets of the markup that it stands for."""

    def __init__(self, source: Source, string: str = "", start: int = 0) -> None:
        self.source = source
        self._parts: list[str] = []
        self._offsets: list[int] = []
        self._origins: list[tuple[int, int, bool]] = []
        self._length = 0
        self.add(string, start, start + len(string))

    def add(self, string: str, start: int, end: int) -> None:
        if string:
            self._parts.append(string)
            self._offsets.append(self._length)
            self._origins.append((start, end, len(string) == end - start))
            self._length += len(string)

    @property
    def string(self) -> str:
        if len(self._parts) > 1:
            self._parts = ["".join(self._parts)]
        return self._parts[0] if self._parts else ""

    def span(self, start: int, end: int) -> Span:
        """Where `string[start:end]` stands in the source."""
        first, last = self._origin(start)[0], self._origin(max(start, end - 1))[1]
        return Span(self.source, min(first, last), max(first, last))  # a macro may reorder its arguments

    def whole(self) -> Span:
        string = self.string
        return self.span(len(string) - len(string.lstrip()), len(string.rstrip()))

    def _origin(self, index: int) -> tuple[int, int]:
        piece = bisect_right(self._offsets, index) - 1
        start, end, letter_for_letter = self._origins[piece]
        if not letter_for_letter:
            return start, end
        start += index - self._offsets[piece]
        return start, start + 1


@dataclass(eq=False)
class Block:
    """A paragraph or its like. A table has `rows`, with a spanning cell repeated, and its caption as `text`."""

    kind: Kind
    text: Text
    rows: list[list[Text]] = field(default_factory=list)


@dataclass
class Document:
    blocks: list[Block] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    comments: list[Span] = field(default_factory=list)
    macros: dict[str, str] = field(default_factory=dict)  # exported from bundles, as plain text by name
    unread: list[tuple[Span, str]] = field(default_factory=list)  # what a reader could not read, and why

    def add(self, kind: Kind, text: Text) -> None:
        if text.string.strip():
            self.blocks.append(Block(kind, text))

    def add_table(self, rows: list[list[Text]], caption: Text) -> None:
        rows = [row for row in rows if any(cell.string.strip() for cell in row)]
        if rows:
            self.blocks.append(Block("table", caption, rows))
