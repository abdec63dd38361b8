"""What the commands that audit do at the end: print the outcome, and put the reports beside the bundle."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from claimforge.errors import InputError
from claimforge.evidence import layout

if TYPE_CHECKING:
    from claimforge.run import Run


def reports_beside(bundle: Path) -> list[Path]:
    folder = bundle if bundle.name not in ("", "..") else bundle.resolve()
    return [folder.parent / (folder.name + suffix) for suffix in (".html", ".pdf")]


def require_room(bundle: Path, overwrite: bool) -> None:
    """Before any work: `--out paper` must not replace paper.pdf."""
    if overwrite:
        return
    choice = "choose another --out, or replace it with --overwrite"
    if (bundle / layout.PROGRESS[0]).exists():  # an audit to resume, which the workspace decides
        return
    if (bundle / layout.DECLARATION).exists():
        raise InputError(f"{bundle} already holds a finished bundle: {choice}")
    for report in filter(Path.exists, reports_beside(bundle)):
        raise InputError(f"{report} is where a report would go: {choice}")


def finish(run: Run) -> None:
    from claimforge.reports import PdfUnavailable

    assert run.path is not None
    click.echo(f"{run}\n\nEvidence: {run.path}")
    for report in reports_beside(run.path):
        try:
            click.echo(f"Report:   {run.report(report)}")
        except PdfUnavailable as error:
            click.echo(f"No PDF:   {error}", err=True)
