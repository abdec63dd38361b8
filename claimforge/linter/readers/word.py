"""Word drafts, located by paragraph. Tracked insertions are read and tracked deletions are not."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

from claimforge.errors import InputError, one_line
from claimforge.linter.document import Document, Kind, Source, Span, Text
from claimforge.linter.readers.files import columns_spanned
from claimforge.linter.readers.text import COMMENT

PARTS = ("word/document.xml", "word/footnotes.xml", "word/endnotes.xml")
MAX_XML_BYTES = 100_000_000
SPACING = {"tab": " ", "br": "\n", "noBreakHyphen": "-"}
STYLES: dict[str, Kind] = {
    "heading": "heading",
    "title": "heading",
    "caption": "caption",
    "quote": "quote",
    "code": "code",
    "list": "item",
}


def read(path: Path) -> Document:
    try:
        with zipfile.ZipFile(path) as archive:
            parts = [
                archive.getinfo(name) for name in PARTS if name == PARTS[0] or name in archive.namelist()
            ]
            if sum(part.file_size for part in parts) > MAX_XML_BYTES:
                raise InputError(f"{path} holds more than {MAX_XML_BYTES // 1_000_000} MB of text: split it")
            roots = [fromstring(archive.read(part)) for part in parts]
        return _Reader(str(path)).read(roots)
    except (zipfile.BadZipFile, zlib.error, KeyError, ParseError, RuntimeError) as error:
        raise InputError(f"{path} is not a readable Word document ({one_line(error)})") from None


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _within(element: Element, *names: str) -> Iterator[Element]:
    """The outermost descendants with one of these names."""
    for child in element:
        if _name(child) in names:
            yield child
        elif _name(child) not in ("del", "moveFrom", "Fallback"):
            yield from _within(child, *names)


def _property(element: Element, name: str) -> str:
    found = element.find(f"./*/{{*}}{name}")
    return "" if found is None else next(iter(found.attrib.values()), "")


class _Reader:
    def __init__(self, path: str) -> None:
        self.source = Source(path, "", "paragraph")
        self.document = Document(sources=[self.source])
        self.paragraphs: list[str] = []

    def read(self, roots: list[Element]) -> Document:
        for element in (element for root in roots for element in _within(root, "p", "tbl")):
            if _name(element) == "tbl":
                self.document.add_table([self._row(row) for row in _within(element, "tr")], Text(self.source))
                continue
            text, style = self._text([element]), _property(element, "pStyle").lower()
            if COMMENT.match(text.string):
                self.document.comments.append(Span(self.source, *self.source.starts[-2:]))
            else:
                self.document.add(next((kind for key, kind in STYLES.items() if key in style), "prose"), text)
        self.source.text = "".join(self.paragraphs)
        return self.document

    def _row(self, row: Element) -> list[Text]:
        cells: list[Text] = []
        for cell in _within(row, "tc"):
            cells += [self._text(list(_within(cell, "p")))] * columns_spanned(_property(cell, "gridSpan"))
        return cells

    def _text(self, paragraphs: list[Element]) -> Text:
        text = Text(self.source)
        for paragraph in paragraphs:
            runs = _within(paragraph, "t", *SPACING)
            string = "".join(SPACING.get(_name(run)) or run.text or "" for run in runs) + "\n"
            text.bold |= any(not {"0", "false"} & {*bold.attrib.values()} for bold in _within(paragraph, "b"))
            start = self.source.starts[-1]
            text.add(string, start, start + len(string))
            self.paragraphs.append(string)
            self.source.starts.append(start + len(string))
        return text
