"""`claimforge lint`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from claimforge.claims.wording import counted
from claimforge.cli.drafts import CHECKER_OPTIONS, DRAFT_OPTIONS, PATH, STDIN, Checker, show, with_options
from claimforge.errors import InputError
from claimforge.linter import output
from claimforge.linter.baseline import beyond_baseline, write_baseline


@click.command()
@with_options(*DRAFT_OPTIONS, *CHECKER_OPTIONS)
@click.option("--strict", is_flag=True, help="Make warnings errors, which demands all six parts of a scope.")
@click.option(
    "--fix", is_flag=True, help="Correct a wrong value from the evidence, where the match is certain."
)
@click.option("--output-format", type=click.Choice(list(output.FORMATS)), default="full", show_default=True)
@click.option(
    "--select",
    multiple=True,
    metavar="RULES",
    help="Only these codes, prefixes or names, with commas between.",
)
@click.option("--ignore", multiple=True, metavar="RULES", help="Not these.")
@click.option("--baseline", type=PATH, help="Report only what this baseline does not hold.")
@click.option("--write-baseline", "new_baseline", type=PATH, help="Record today's diagnostics as a baseline.")
@click.option("--exit-zero", is_flag=True, help="Exit with 0 even when there are errors.")
def command(
    paths: tuple[Path, ...],
    format: str | None,
    stdin_filename: str,
    strict: bool,
    fix: bool,
    output_format: str,
    select: tuple[str, ...],
    ignore: tuple[str, ...],
    baseline: Path | None,
    new_baseline: Path | None,
    exit_zero: bool,
    **options: Any,
) -> None:
    """Check the robustness claims in drafts.

    PATHS are drafts, folders, or - for standard input.
    Exit status: 0 no errors; 1 errors; 2 a draft could not be read.
    """
    if fix and STDIN in paths:
        raise InputError("--fix rewrites files, so it cannot take standard input")
    checker = Checker(**options)
    checker.settings = settings = replace(
        checker.settings,
        select=_names(select) or checker.settings.select,
        ignore=[*checker.settings.ignore, *_names(ignore)],
        strict=strict or checker.settings.strict,
    )
    review = checker.review(paths, format, stdin_filename)
    if fix:
        from claimforge.linter.fixing import apply_fixes  # slow to import

        click.echo(f"Corrected {counted(fixed := apply_fixes(review.diagnostics), 'value')}.", err=True)
        if any(str(path).lower().endswith(".zip") for path in paths):
            click.echo("A zip is never changed: unpack it, and fix its folder.", err=True)
        review = checker.review(paths, format, stdin_filename) if fixed else review
    if new_baseline:
        checker.exit_if_unread()
        write_baseline(review.diagnostics, new_baseline)
        click.echo(f"Recorded {len(review.diagnostics)} in {new_baseline}.", err=True)
        return
    if baseline := baseline or (settings.root / settings.baseline if settings.baseline else None):
        review.diagnostics = beyond_baseline(review.diagnostics, baseline)
    if checker.documents or not checker.problems:
        show(output.FORMATS[output_format](review.diagnostics))
        if output_format in ("full", "concise"):
            click.echo(
                output.summary(review, sum(len(document.sources) for document in checker.documents)), err=True
            )
    checker.exit_if_unread()
    if not exit_zero and any(diagnostic.severity == "error" for diagnostic in review.diagnostics):
        sys.exit(1)


def _names(options: tuple[str, ...]) -> list[str]:
    return [name for option in options for name in option.split(",") if name.strip()]
