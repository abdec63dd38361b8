"""What the commands that audit do at the end: print the outcome, and put the reports beside the bundle."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from claimforge.run import Run


def finish(run: Run) -> None:
    from claimforge.reports import PdfUnavailable

    assert run.path is not None
    click.echo(f"{run}\n\nEvidence: {run.path}")
    folder = run.path if run.path.name not in ("", "..") else run.path.resolve()
    for suffix in (".html", ".pdf"):
        try:
            click.echo(f"Report:   {run.report(folder.with_name(folder.name + suffix))}")
        except PdfUnavailable as error:
            click.echo(f"No PDF:   {error}", err=True)
