"""`report`: from bundles and the auditor's options to one file."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from string import ascii_uppercase

from claimforge.archive.consistency import require_consistent
from claimforge.errors import InputError
from claimforge.evidence.bundle import Bundle, BundleLike, open_bundle
from claimforge.evidence.stamps import BLANK
from claimforge.reports import destination, pdf
from claimforge.reports.commentary import Commentary, checked
from claimforge.reports.engine import render
from claimforge.reports.options import read_commentary, read_logo
from claimforge.reports.part import Part

PAPERS = {"a4": "A4", "letter": "letter"}
TITLE = "Adversarial evaluation audit"
COMMENTS = {"html": "<!-- {} -->\n", "md": "\n[//]: # ({})\n", "tex": "% {}\n"}

StrPath = str | os.PathLike[str]


def report(
    runs: BundleLike | Sequence[BundleLike],
    path: StrPath,
    *,
    title: str | None = None,
    client: str | None = None,
    auditor: str | None = None,
    logo: StrPath | None = None,
    commentary: StrPath | None = None,
    redact: bool = False,
    paper: str = "a4",
    templates: StrPath | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a report of one run or bundle, or a comparison of a list of them. The suffix picks the format.

    `commentary` is Markdown: a str is the text, a Path a file. It is linted against the evidence, and an
    error there raises InputError. `redact` leaves out every input. On any failure `path` is left as it was.
    Without `overwrite`, only a report that nobody has edited is replaced.
    """
    path = Path(path).expanduser()
    format = destination.check_output(path, overwrite)
    if paper.lower() not in PAPERS:
        raise InputError(f"paper must be a4 or letter, not {paper!r}")
    if templates is not None and not Path(templates).is_dir():
        raise InputError(f"{templates}: no such folder of templates")
    sources = list(runs) if isinstance(runs, Sequence) and not isinstance(runs, str) else [runs]
    if not 0 < len(sources) <= len(ascii_uppercase):
        raise InputError(f"a report takes 1 to {len(ascii_uppercase)} bundles, not {len(sources)}")
    bundles = [_open(source) for source in sources]
    letters = ascii_uppercase[: len(bundles)] if len(bundles) > 1 else [""]
    parts = [Part(bundle, letter, redact=redact) for bundle, letter in zip(bundles, letters, strict=True)]
    created = max(part.evidence.created for part in parts)
    context = {
        "parts": parts,
        "title": title or TITLE,
        "client": client,
        "auditor": auditor,
        "logo": read_logo(Path(logo)) if logo else None,
        "commentary": _commentary(commentary, sources),
        "created": created,
        "version": version("claimforge"),
        "paper": PAPERS[paper.lower()],
        "pdf": format == "pdf",
    }
    text = render(
        "html" if format == "pdf" else format, context, None if templates is None else Path(templates)
    )
    if format == "pdf":
        names = [f"evidence-{letter}.json" if letter else "evidence.json" for letter in letters]
        attachments = {name: part.attachment for name, part in zip(names, parts, strict=True)}
        content = pdf.to_pdf(text, attachments, datetime.fromisoformat(created))
    else:
        content = (text.removesuffix("\n") + "\n" + COMMENTS[format].format(BLANK)).encode()
    destination.write(path, content, overwrite)
    return path


def _open(source: BundleLike) -> Bundle:
    bundle = open_bundle(source)
    if bundle.path:
        require_consistent(bundle)
    return bundle


def _commentary(given: StrPath | None, sources: Sequence[BundleLike]) -> Commentary | None:
    if given is None:
        return None
    if isinstance(given, str) and re.fullmatch(r"\S+\.(md|markdown|txt)", given):
        raise InputError(f"commentary as a str is the text itself; for a file, pass Path({given!r})")
    text = given if isinstance(given, str) else read_commentary(Path(given))
    return (
        checked(text, "commentary" if isinstance(given, str) else str(given), sources)
        if text.strip()
        else None
    )
