"""PDF drafts, located by page."""

import re
from itertools import accumulate
from pathlib import Path

from claimforge.errors import InputError, one_line
from claimforge.linter.document import Document, Source, Span
from claimforge.linter.readers import text

BROKEN_WORD = re.compile(r"[\x02\ufffe\xad](?:\r?\n)?|\u2010\r?\n")
LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
FULL_LINE = 0.8  # of a page's usual line: a sentence that ends on a shorter one ends its paragraph


def read(path: Path) -> Document:
    pages = [_paragraphs(BROKEN_WORD.sub("", page).translate(LIGATURES)) for page in _pages(path)]
    if not any(page.strip() for page in pages):
        raise InputError(f"{path} has no text to read: if it is a scan, run text recognition on it first")
    starts = list(accumulate(map(len, pages[:-1]), initial=0))
    source = Source(str(path), "".join(pages), "page", starts)
    document = text.read(source)
    for start, page in zip(starts, pages, strict=True):
        if not page.strip():
            document.unread.append((Span(source, start, start), "this page has no text that can be read"))
    return document


def _pages(path: Path) -> list[str]:
    try:
        import pypdfium2
    except ImportError:
        raise InputError(f"reading {path} needs pypdfium2: pip install pypdfium2") from None
    try:
        with pypdfium2.PdfDocument(path.read_bytes()) as pdf:
            return [page.get_textpage().get_text_range() for page in pdf]
    except pypdfium2.PdfiumError as error:
        raise InputError(f"{path} is not a readable PDF ({one_line(error)})") from None


def _paragraphs(page: str) -> str:
    lines = page.splitlines() or [""]
    usual = sorted(map(len, lines))[len(lines) * 3 // 4]
    ends = (line.endswith(".") and len(line) < FULL_LINE * usual for line in lines)
    return "".join(line + ("\n\n" if end else "\n") for line, end in zip(lines, ends, strict=True))
