"""Typst. Markup, `#let` values, tables and `#include` are read; other code is not run, but its content is read."""

import re
from collections.abc import Iterator
from pathlib import Path

from claimforge.errors import InputError
from claimforge.linter.document import CITATION, Document, Kind, Source, Span, Text
from claimforge.linter.readers.files import columns_spanned, load

MAX_NESTING = 60
MARKUP = re.compile(
    r"(?m)(?P<comment>(?<!:)//.*|/\*(?s:.*?)\*/)|(?P<raw>```(?s:.*?)```)|(?P<code>`[^`\n]*`)"
    r"|(?P<par>\r?\n(?:[ \t]*\r?\n)+)"
    r"|^[ \t]*(?:(?P<heading>=+) |(?P<item>[-+/]|\d+\.) )|\$(?P<maths>[^$]{1,500})\$|\\(?P<escaped>.)"
    r"|(?P<label><[\w:.-]+>)"
    r"|(?<!\w)@(?P<reference>[\w:-]+(?:\.[\w:-]+)*)|#(?P<call>[a-zA-Z][\w-]*(?:\.[a-z][\w-]*)*)|(?P<bold>\*)|(?P<mark>\b_|_\b)"
    r"|(?P<space>~|\r?\n)"
)
BRACKET = re.compile(r'\\.|"(?:[^"\\\n]|\\.)*"|\$[^$]{1,500}\$|[][(){},\n]')
CONTENT_BRACKET = re.compile(r"\\.|\$[^$]{1,500}\$|[][]")
ARGUMENT = re.compile(r"\s*(?:(?P<name>[\w-]+): *)?(?P<call>[\w.-]*)")
LET = re.compile(r" +(?P<name>[\w-]+) *= *")
SYMBOLS = {
    "epsilon": "ε",
    "ell": "ℓ",
    "infinity": "∞",
    "oo": "∞",
    "plus.minus": "±",
    "alpha": "α",
    "in": "∈",
    "times": "×",
}
SYMBOL = re.compile(rf"(?<![a-z])(?:{'|'.join(map(re.escape, SYMBOLS))})(?:\.alt)?(?![a-z])|[_\"\\]")
ASIDES: dict[str, Kind] = {"caption": "caption", "title": "heading", "abstract": "prose"}
BESIDE_CELLS = ("table.hline", "table.vline")

Range = tuple[int, int]


def read(source: Source) -> Document:
    document = Document()
    _Reader(source, document, {}).read()
    return document


class _Reader:
    def __init__(self, source: Source, document: Document, values: dict[str, str]) -> None:
        self.source, self.string, self.document, self.values = source, source.text, document, values
        self.kind: Kind = "prose"
        self.text = Text(source)
        self.depth = 0
        self.in_cell = False

    def read(self) -> None:
        self.document.sources.append(self.source)
        self._markup(0, len(self.string))
        self._flush()

    def _flush(self, kind: Kind = "prose") -> None:
        if not self.in_cell:
            self.document.add(self.kind, self.text)
            self.kind, self.text = kind, Text(self.source)

    def _markup(self, position: int, end: int) -> None:
        while found := MARKUP.search(self.string, position, end):
            self.text.add(self.string[position : found.start()], position, found.start())
            position = self._call(found, end) if found["call"] else self._mark(found)
        self.text.add(self.string[position:end], position, end)

    def _mark(self, found: re.Match[str]) -> int:
        name = found.lastgroup
        if name == "comment":
            self.document.comments.append(Span(self.source, *found.span()))
        elif name == "raw":
            self.document.add("code", Text(self.source, found[0], found.start()))
        elif name in ("par", "heading", "item") or (found[0].endswith("\n") and self.kind == "heading"):
            self._flush("heading" if name == "heading" else "item" if name == "item" else "prose")
        elif name == "maths":
            self.text.add(
                SYMBOL.sub(lambda m: SYMBOLS.get(m[0].removesuffix(".alt"), ""), found["maths"]),
                *found.span(),
            )
        elif name == "reference":
            inner = re.match(r"(fig|tab|sec|eq)", found["reference"])
            self.text.add(f"{inner[1].title()}. §" if inner else CITATION, *found.span())
        else:
            self.text.bold |= name == "bold"
            self.text.add(
                {"code": found[0], "escaped": found[0][1:], "space": " "}.get(name or "", ""), *found.span()
            )
        return found.end()

    def _stop(self, position: int, end: int, stops: str) -> int:
        """The first of `stops` outside any bracket, or `end`. Within content, only square brackets count."""
        open_: list[str] = []
        while found := (CONTENT_BRACKET if (open_ or [stops])[-1] in ("[", "]") else BRACKET).search(
            self.string, position, end
        ):
            if not open_ and found[0] in stops:
                return found.start()
            if found[0] in "([{":
                open_.append(found[0])
            elif found[0] in ")]}" and open_:
                open_.pop()
            position = found.end()
        return end

    def _call(self, found: re.Match[str], end: int) -> int:
        name, position = found["call"], found.end()
        if name in ("let", "set", "show", "import", "include"):
            stop = self._stop(position, end, "\n")
            self._statement(name, found.start(), position, stop)
            return stop
        if name in self.values and self.string[position : position + 1] not in ("(", "["):
            self.text.add(self.values[name], *found.span())
            return position
        return self._apply(name, position, end)

    def _statement(self, name: str, start: int, position: int, end: int) -> None:
        if (
            end == len(self.string)
            and self.string.count("\n", start, end) > 1
            and self.string.rstrip()[-1] not in ")]}"
        ):
            self.document.unread.append(
                (Span(self.source, start, position), "this is never closed, so the rest was not read")
            )
        elif name == "let" and (let := LET.match(self.string, position, end)):
            value = self._content(let.end(), end).string.strip()
            self.values[let["name"]] = (value or self.string[let.end() : end].strip())[:2000]
        elif name == "show" and (opening := self.string.find("(", position, end)) >= 0:
            self._apply("", opening, end)
        elif name == "include":
            self._flush()
            path = Path(self.source.path).parent / self.string[position:end].strip().strip('"')
            if not (self.source.path and path.is_file()):
                self.document.unread.append(
                    (Span(self.source, start, end), f"{path.name} was not found, so it was not read")
                )
            elif all(Path(source.path).resolve() != path.resolve() for source in self.document.sources):
                included = load(path)
                included.format = self.source.format
                _Reader(included, self.document, self.values).read()

    def _apply(self, name: str, position: int, end: int) -> int:
        """Reads the arguments and content blocks of a call, and says where they end."""
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise InputError(f"{self.source.path}: calls are nested more than {MAX_NESTING} deep")
        self.text.bold |= name == "strong"
        self.text.add(CITATION if name == "cite" else "", position, position)
        first = len(self.document.blocks)
        while position < end and (opening := self.string[position]) in "([":
            close = self._stop(position + 1, end, ")" if opening == "(" else "]")
            if opening == "[" or close == end:
                self._markup(position + 1, close)
            elif name == "table":
                self._table(position + 1, close)
            else:
                for key, start, stop in self._arguments(position + 1, close):
                    self._argument(key, start, stop)
            position = min(close + 1, end)
        blocks = self.document.blocks[first:] if name == "figure" else []
        for block in (block for block in blocks if block.rows):
            block.text = next((each.text for each in blocks if each.kind == "caption"), block.text)
        self.depth -= 1
        return position

    def _arguments(self, position: int, end: int) -> Iterator[tuple[str, int, int]]:
        while position < end:
            stop = self._stop(position, end, ",")
            if (found := ARGUMENT.match(self.string, position, stop)) and self.string[position:stop].strip():
                yield found["name"] or "", found.start("call"), stop
            position = stop + 1

    def _argument(self, key: str, start: int, end: int) -> None:
        if key in ASIDES:
            self.document.add(ASIDES[key], self._content(start, end))
        elif not key and (found := ARGUMENT.match(self.string, start, end)):
            self._apply(found["call"], found.end(), end)

    def _content(self, start: int, end: int) -> Text:
        """A value as text: a content block, a string, maths, a name or a call."""
        outer = self.text, self.in_cell
        self.text, self.in_cell = Text(self.source), True
        written = self.string[start:end].rstrip()
        if written.startswith('"'):
            self.text.add(written[1:-1], start + 1, start + len(written) - 1)
        elif written.startswith("$"):
            self._markup(start, end)
        elif written in self.values:
            self.text.add(self.values[written], start, start + len(written))
        else:
            self._argument("", start, end)
        text, (self.text, self.in_cell) = self.text, outer
        return text

    def _table(self, start: int, end: int) -> None:
        self._flush()
        width, cells = 1, []
        for key, first, last in self._arguments(start, end):
            if key == "columns":
                listed = self.string.startswith("(", first)
                count = (
                    len(list(self._arguments(first + 1, self._stop(first + 1, last, ")")))) if listed else 0
                )
                width = columns_spanned(
                    str(count) if count > 1 else self.string[first:last].rpartition("*")[2]
                )
            elif self.string.startswith(("table.header(", "table.footer("), first):
                inner = self._arguments(
                    self.string.index("(", first) + 1, self.string.rindex(")", first, last)
                )
                cells += [(left, right) for name, left, right in inner if not name]
            elif not key:
                cells.append((first, last))
        self.document.add_table(self._rows(cells, width), Text(self.source))

    def _rows(self, cells: list[Range], width: int) -> list[list[Text]]:
        grid: dict[int, Text] = {}
        place = 0
        for start, end in (cell for cell in cells if not self.string.startswith(BESIDE_CELLS, cell[0])):
            spans = dict(re.findall(r"(col|row)span: *(\d+)", self.string[start:end]))
            text = self._content(start, end)
            while place in grid:
                place += 1
            for down in range(columns_spanned(spans.get("row"))):
                grid |= dict.fromkeys(
                    range(at := place + down * width, at + columns_spanned(spans.get("col"))), text
                )
        rows = range(0, max(grid, default=-1) + 1, width)
        return [[grid.get(row + column) or Text(self.source) for column in range(width)] for row in rows]
