"""What the commands that audit do at the end: print the outcome, and put the reports beside the bundle."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from claimforge.errors import InputError
from claimforge.evidence import layout

if TYPE_CHECKING:
    from claimforge.run import Run, Study


def reports_beside(bundle: Path) -> list[Path]:
    folder = bundle if bundle.name not in ("", "..") else bundle.resolve()
    return [folder.parent / (folder.name + suffix) for suffix in (".html", ".pdf")]


def require_room(bundle: Path, overwrite: bool) -> None:
    """Before any work: `--out paper` must not replace paper.pdf, not even with --overwrite."""
    from claimforge.reports.destination import why_kept

    for report in reports_beside(bundle):
        if reason := why_kept(report):
            raise InputError(
                f"{report} is where a report would go, and {reason}: move it, or choose another --out"
            )
    if overwrite or (bundle / layout.PROGRESS[0]).exists():  # the workspace decides whether to resume
        return
    choice = "choose another --out, or replace it with --overwrite"
    if (bundle / layout.DECLARATION).exists():
        raise InputError(f"{bundle} already holds a finished bundle: {choice}")
    for report in filter(Path.exists, reports_beside(bundle)):
        raise InputError(f"{report} is the report of an earlier audit: {choice}")


def finish(run: Run | Study) -> None:
    from claimforge.reports import PdfUnavailable
    from claimforge.reports.destination import Occupied

    assert run.path is not None
    click.echo(f"{run}\n\nEvidence: {run.path}")
    for report in reports_beside(run.path):
        try:
            click.echo(f"Report:   {run.report(report)}")
        except PdfUnavailable as error:
            click.echo(f"No PDF:   {error}", err=True)
        except Occupied as error:  # the file appeared while the audit ran
            click.echo(f"No report: {error}", err=True)
