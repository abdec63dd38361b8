"""`claimforge lint`."""

import gc
import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from claimforge.claims.wording import counted
from claimforge.errors import InputError
from claimforge.linter import output
from claimforge.linter.baseline import beyond_baseline, write_baseline
from claimforge.linter.diagnostic import Diagnostic
from claimforge.linter.document import Document
from claimforge.linter.matching.loading import Shelf, load_evidence
from claimforge.linter.project import lint_drafts, read_drafts
from claimforge.linter.readers import FORMATS, SUFFIXES, read_source
from claimforge.linter.readers.files import MAX_BYTES, decode
from claimforge.linter.settings import Settings, find_settings

PATH = click.Path(path_type=Path, allow_dash=True)
STDIN = Path("-")


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH)
@click.option(
    "--evidence",
    multiple=True,
    type=PATH,
    metavar="BUNDLE",
    help="Check results against this bundle. Repeatable.",
)
@click.option("--strict", is_flag=True, help="Make warnings errors, which demands all six parts of a scope.")
@click.option(
    "--fix",
    is_flag=True,
    help="Correct a wrong value from the evidence, where the match is certain.",
)
@click.option("--output-format", type=click.Choice(list(output.FORMATS)), default="full", show_default=True)
@click.option("--format", type=click.Choice(FORMATS), help="Read drafts as this, whatever their suffix.")
@click.option(
    "--stdin-filename",
    default="<stdin>",
    metavar="NAME",
    help="What to call standard input. Its suffix sets the format.",
)
@click.option(
    "--select",
    multiple=True,
    metavar="RULES",
    help="Only these codes, prefixes or names, with commas between.",
)
@click.option("--ignore", multiple=True, metavar="RULES", help="Not these.")
@click.option(
    "--config", type=PATH, help="Settings file, in place of the nearest claimforge.toml or pyproject.toml."
)
@click.option("--baseline", type=PATH, help="Report only what this baseline does not hold.")
@click.option("--write-baseline", "new_baseline", type=PATH, help="Record today's diagnostics as a baseline.")
@click.option("--exit-zero", is_flag=True, help="Exit with 0 even when there are errors.")
def command(
    paths: tuple[Path, ...],
    evidence: tuple[Path, ...],
    strict: bool,
    fix: bool,
    output_format: str,
    format: str | None,
    stdin_filename: str,
    select: tuple[str, ...],
    ignore: tuple[str, ...],
    config: Path | None,
    baseline: Path | None,
    new_baseline: Path | None,
    exit_zero: bool,
) -> None:
    """Check the robustness claims in drafts.

    PATHS are Markdown, LaTeX, text, HTML, Word or PDF files, folders, or - for standard input.
    Exit status: 0 no errors; 1 errors; 2 the drafts could not be read.
    """
    gc.set_threshold(
        500_000
    )  # a draft is many small objects and no garbage; looking costs a tenth of the run
    settings = find_settings(config)
    settings = replace(
        settings,
        select=_names(select) or settings.select,
        ignore=[*settings.ignore, *_names(ignore)],
        strict=strict or settings.strict,
    )
    if fix and STDIN in paths:
        raise InputError("--fix rewrites files, so it cannot take standard input")
    shelf = load_evidence(evidence or [settings.root / path for path in settings.evidence])
    documents = _read(paths, settings, shelf, format, stdin_filename)
    diagnostics = lint_drafts(documents, settings, shelf)
    if fix and _fix(diagnostics):
        diagnostics = lint_drafts(_read(paths, settings, shelf, format, stdin_filename), settings, shelf)
    if new_baseline:
        write_baseline(diagnostics, new_baseline)
        click.echo(f"Recorded {len(diagnostics)} in {new_baseline}.", err=True)
        return
    if baseline := baseline or (settings.root / settings.baseline if settings.baseline else None):
        diagnostics = beyond_baseline(diagnostics, baseline)
    if text := output.FORMATS[output_format](diagnostics):
        click.echo(text, color=False if os.environ.get("NO_COLOR") else None)
    if output_format in ("full", "concise"):
        click.echo(
            output.summary(diagnostics, sum(len(document.sources) for document in documents)), err=True
        )
    if not exit_zero and any(diagnostic.severity == "error" for diagnostic in diagnostics):
        sys.exit(1)


def _fix(diagnostics: list[Diagnostic]) -> int:
    from claimforge.linter.fixing import apply_fixes  # slow to import

    fixed = apply_fixes(diagnostics)
    click.echo(f"Corrected {counted(fixed, 'value')}.", err=True)
    return fixed


def _names(options: tuple[str, ...]) -> list[str]:
    return [name for option in options for name in option.split(",") if name.strip()]


def _read(
    paths: tuple[Path, ...], settings: Settings, shelf: Shelf, format: str | None, stdin_name: str
) -> list[Document]:
    documents = read_drafts([path for path in paths if path != STDIN], settings, shelf, format)
    if STDIN in paths:
        source = decode(sys.stdin.buffer.read(MAX_BYTES + 1), stdin_name)
        format = format or SUFFIXES.get(Path(stdin_name).suffix.lower(), "markdown")
        documents.append(read_source(source, format, shelf.macros))
    return documents
