"""reStructuredText. Directives are taken out, the rest is read as plain text, and its inline markup is removed."""

import re

from claimforge.linter.document import CITATION, Block, Document, Source, Span, Text
from claimforge.linter.readers import text as plain_text_reader

BODY = r"(?P<body>(?:(?:\r?\n[ \t]*(?=\r?\n))*\r?\n(?P=indent)[ \t]+\S.*)*)"
EXPLICIT = re.compile(
    r"(?m)^(?P<indent>[ \t]*)(?:\.\.(?: (?P<name>[\w:-]+)::|(?P<note> \[[^]\n]+\])|(?=\s))(?P<argument>.*)"
    rf"|(?P<lead>\S.*)::[ \t]*\r?$){BODY}"
)
CODE = {"code", "code-block", "sourcecode", "math", "raw", "doctest", "testcode", "toctree", "literalinclude"}
OPTION = re.compile(r"(?m)^[ \t]+:[\w-]+:(?: .*)?$")
LIST_CELL = re.compile(r"(?m)^[ \t]+(?P<row>\* +)?-(?: +(?P<cell>\S.*?))?[ \t\r]*$")
CSV_CELL = re.compile(r' *(?:"(?P<quoted>[^"\n]*)"|(?P<bare>[^,\r\n]+))')
INLINE = re.compile(
    r":(?P<role>[\w:]+):`(?P<content>[^`]{1,300})`|(?P<cited>\[[\w.-]+\]_)|(?P<code>``)|\*\*|(?<!\w)\*(?=\S)|(?<=\S)\*(?!\w)"
    r"|`(?P<link>[^`<]{1,200}?)(?: ?<[^>`]{0,500}>)?`__?|\\(?=[^a-zA-Z])"
)


def read(source: Source) -> Document:
    taken = Document(sources=[source])
    letters = list(source.text)
    for found in EXPLICIT.finditer(source.text):
        for start, end in _take(found, taken):
            letters[start:end] = re.sub(r"[^\r\n]", " ", source.text[start:end])
    written, source.text = source.text, "".join(letters)
    document = plain_text_reader.read(source)
    source.text = written
    document.comments, document.unread = taken.comments, taken.unread
    document.blocks = sorted([*document.blocks, *taken.blocks], key=_start)
    for block in (block for block in document.blocks if block.kind != "code"):
        block.text, block.rows = _plain(block.text), [list(map(_plain, row)) for row in block.rows]
    return document


def _start(block: Block) -> int:
    return next(
        (text.whole().start for text in (block.text, *(c for row in block.rows for c in row)) if text.string),
        0,
    )


def _take(found: re.Match[str], document: Document) -> list[tuple[int, int]]:
    """Adds what a directive, comment or literal block holds, and gives the stretches that are not prose."""
    source, name = document.sources[0], found["name"]
    if found["lead"] or name in CODE:
        document.add("code", Text(source, found["body"], found.start("body")))
        return [(found.end("lead") + 1 if found["lead"] else found.start(), found.end())]
    if name in ("list-table", "csv-table"):
        rows = (_list_rows if name == "list-table" else _csv_rows)(source, *found.span("body"))
        document.add("caption", caption := Text(source, found["argument"], found.start("argument")))
        document.add_table(rows, caption)
    elif name == "include":
        opening = Span(source, found.start(), found.end("argument"))
        document.unread.append((opening, "an included file is not followed: lint it too"))
    elif name or found["note"]:
        options = [option.span() for option in OPTION.finditer(source.text, *found.span("body"))]
        is_path = name in ("figure", "image")
        return [(found.start(), found.end("argument") if is_path else found.start("argument")), *options]
    else:
        document.comments.append(Span(source, found.start() + len(found["indent"]), found.end()))
    return [found.span()]


def _list_rows(source: Source, start: int, end: int) -> list[list[Text]]:
    rows: list[list[Text]] = [[]]
    for cell in LIST_CELL.finditer(source.text, start, end):
        rows += [[]] if cell["row"] else []
        rows[-1].append(Text(source, cell["cell"] or "", cell.start("cell")))
    return rows


def _csv_rows(source: Source, start: int, end: int) -> list[list[Text]]:
    lines = re.compile(r"(?m)^[ \t]+(?::header:|(?![:\s]))(.*)").finditer(source.text, start, end)
    cells = (CSV_CELL.finditer(source.text, *line.span(1)) for line in lines)
    return [
        [Text(source, cell[cell.lastindex or 0], cell.start(cell.lastindex or 0)) for cell in row]
        for row in cells
    ]


def _plain(text: Text) -> Text:
    text.bold = "**" in text.string
    return text.replaced(INLINE, _inline)


def _inline(found: re.Match[str]) -> str:
    if found["role"] == "math":
        from claimforge.linter.readers.latex import plain_text

        return plain_text(found["content"])
    if found["cited"] or "cite" in (found["role"] or ""):
        return CITATION
    return found["content"] or found["link"] or ("`" if found["code"] else "")
