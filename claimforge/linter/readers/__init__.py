"""One reader for each format. Each turns markup into a `Document`, so that rules never see any."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

from claimforge.errors import InputError
from claimforge.linter.document import Document, Source
from claimforge.linter.readers.files import load

FORMATS = ("markdown", "latex", "text", "html", "rst", "typst")
SUFFIXES = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".qmd", ".rmd"), "markdown"),
    **dict.fromkeys((".tex", ".ltx"), "latex"),
    ".txt": "text",
    ".rst": "rst",
    ".typ": "typst",
    ".ipynb": "notebook",
    **dict.fromkeys((".html", ".htm"), "html"),
    ".docx": "word",
    ".pdf": "pdf",
}
# Read as plain text, these would hide their prose and seem clean.
UNREADABLE = {".doc", ".odt", ".rtf", ".pages", ".pptx", ".epub", ".lyx", ".json", ".xml", ".ps", ".dvi"}


def read_source(source: Source, format: str, macros: Mapping[str, str] | None = None) -> Document:
    """`macros` gives LaTeX the values of macros that the draft uses without defining them."""
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}: use one of {', '.join(FORMATS)}")
    source.format = format
    reader = import_module(f"{__name__}.{format}")
    return reader.read(source, macros) if format == "latex" else reader.read(source)


def read_file(path: Path, format: str | None = None, macros: Mapping[str, str] | None = None) -> Document:
    """Read a draft in the given format, else in that of its suffix, else as plain text."""
    if not format and path.suffix.lower() in UNREADABLE:
        raise InputError(
            f"{path}: {path.suffix} files cannot be read; export it as Word, Markdown, LaTeX or PDF"
        )
    format = format or SUFFIXES.get(path.suffix.lower(), "text")
    if format in FORMATS:
        return read_source(load(path), format, macros)
    return import_module(f"{__name__}.{format}").read(path)
