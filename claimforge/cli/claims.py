"""`claimforge claims`."""

from pathlib import Path
from typing import Any

import click

from claimforge.cli.drafts import CHECKER_OPTIONS, DRAFT_OPTIONS, Checker, show, with_options
from claimforge.errors import InputError
from claimforge.linter import output
from claimforge.linter.rules.housekeeping import NO_MODEL, UNREAD


@click.command()
@with_options(*DRAFT_OPTIONS, *CHECKER_OPTIONS)
@click.option("--output-format", type=click.Choice(["full", "json"]), default="full", show_default=True)
@click.option(
    "--out", type=Path, metavar="FILE.html", help="Write the drafts as a web page, with each claim marked."
)
def command(
    paths: tuple[Path, ...],
    format: str | None,
    stdin_filename: str,
    output_format: str,
    out: Path | None,
    **options: Any,
) -> None:
    """List every claim and result in drafts, flagged or not, with its status.

    Exit status: 0, or 2 if a draft could not be read.
    """
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out writes a web page, so {out} must end in .html")
    checker = Checker(**options)
    review = checker.review(paths, format, stdin_filename)
    if checker.documents or not checker.problems:
        gaps = [each for each in review.diagnostics if each.code in (NO_MODEL.code, UNREAD.code)]
        if out:
            from claimforge.linter.review_page import write_page

            write_page(
                out, checker.documents, review.claims, [*(gap.message for gap in gaps), *checker.problems]
            )
        if output_format == "json" or not out:
            show((output.claims_json if output_format == "json" else output.claims_text)(review.claims))
        if gaps:
            click.echo(output.concise(gaps), err=True)
        if output_format == "full":
            click.echo(output.claims_summary(review.claims), err=True)
    checker.exit_if_unread()
