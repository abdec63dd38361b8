"""One reader for each format. Each turns markup into a `Document`, so that rules never see any."""

from importlib import import_module
from pathlib import Path

from claimforge.errors import InputError
from claimforge.linter.document import Document, Source
from claimforge.linter.readers.files import load

FORMATS = ("markdown", "latex", "text", "html")
SUFFIXES = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".qmd", ".rmd"), "markdown"),
    **dict.fromkeys((".tex", ".ltx"), "latex"),
    **dict.fromkeys((".txt", ".rst"), "text"),
    **dict.fromkeys((".html", ".htm"), "html"),
    ".docx": "word",
    ".pdf": "pdf",
}


def read_source(source: Source, format: str) -> Document:
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}: use one of {', '.join(FORMATS)}")
    return import_module(f"{__name__}.{format}").read(source)


def read_file(path: Path, format: str | None = None) -> Document:
    """Read a draft in the given format, else in that of its suffix, else as plain text."""
    format = format or SUFFIXES.get(path.suffix.lower(), "text")
    if format in FORMATS:
        return read_source(load(path), format)
    return import_module(f"{__name__}.{format}").read(path)
