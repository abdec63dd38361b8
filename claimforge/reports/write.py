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
from claimforge.claims.table import ResultsTable
from claimforge.errors import InputError
from claimforge.evidence.bundle import Bundle, BundleLike
from claimforge.evidence.stamps import BLANK
from claimforge.evidence.study import StudyBundle, as_study, open_any
from claimforge.reports import destination, pdf
from claimforge.reports.canvas import RASTER
from claimforge.reports.commentary import Commentary, checked
from claimforge.reports.engine import render
from claimforge.reports.options import read_commentary, read_logo
from claimforge.reports.paper import key
from claimforge.reports.part import Part
from claimforge.reports.study import StudyView

PAPERS = {"a4": "A4", "letter": "letter"}
TITLE = "Adversarial evaluation audit"
STUDY_TITLE = "Adversarial evaluation study"
SYNTAXES = {"pdf": "html", "docx": "html"}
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
    """Write a report of one run or study, or a comparison of a list of runs. The suffix picks the format.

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
    study, parts = _views(bundles, redact)
    created = study.record.created if study else max(part.evidence.created for part in parts)
    context = {
        "study": study,
        "parts": parts,
        "tables": [ResultsTable(as_study(bundle)) for bundle in bundles] if format == "tex" else [],
        "export": key(path.stem),
        "title": title or (STUDY_TITLE if study else TITLE),
        "client": client,
        "auditor": auditor,
        "logo": read_logo(Path(logo)) if logo else None,
        "commentary": _commentary(commentary, sources),
        "created": created,
        "version": version("claimforge"),
        "paper": PAPERS[paper.lower()],
        "pdf": format == "pdf",
    }
    earlier = RASTER.set(format == "docx")
    try:
        text = render(SYNTAXES.get(format, format), context, None if templates is None else Path(templates))
    finally:
        RASTER.reset(earlier)
    if format == "pdf":
        attachments = {"-".join(filter(None, ["evidence", p.letter])) + ".json": p.attachment for p in parts}
        attachments = {"evidence.json": study.attachment} if study else attachments
        content = pdf.to_pdf(text, attachments, datetime.fromisoformat(created))
    elif format == "docx":
        from claimforge.reports.word import to_word

        content = to_word(text, PAPERS[paper.lower()], datetime.fromisoformat(created))
    else:
        content = (text.removesuffix("\n") + "\n" + COMMENTS[format].format(BLANK)).encode()
    destination.write(path, content, overwrite)
    return path


def _open(source: BundleLike) -> Bundle | StudyBundle:
    bundle = open_any(source)
    if bundle.path:
        require_consistent(bundle)
    return bundle


def _views(bundles: list[Bundle | StudyBundle], redact: bool) -> tuple[StudyView | None, list[Part]]:
    if len(bundles) == 1 and isinstance(bundles[0], StudyBundle):
        study = StudyView(bundles[0], redact=redact)
        return study, study.parts
    audits = [bundle for bundle in bundles if isinstance(bundle, Bundle)]
    if len(audits) < len(bundles):
        raise InputError(
            "a study makes a report by itself; to compare it with another, use `claimforge diff`"
        )
    letters = ascii_uppercase[: len(audits)] if len(audits) > 1 else [""]
    return None, [Part(audit, letter, redact=redact) for audit, letter in zip(audits, letters, strict=True)]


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
