"""`claimforge report`"""

from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)


@click.command("report")
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True, type=PATH)
@click.option("--out", "-o", "outs", metavar="FILE", multiple=True, required=True, type=PATH,
              help="A .html, .pdf, .docx, .md or .tex file. Repeat it for several formats.")  # fmt: skip
@click.option("--title", help="The report's title.")
@click.option("--client", help="Whom the report is for.")
@click.option("--auditor", help="Whom the report is from.")
@click.option("--logo", metavar="FILE", type=PATH, help="A PNG, JPEG or SVG picture for the first page.")
@click.option(
    "--commentary", metavar="FILE", type=PATH, help="Your own Markdown, linted against the evidence."
)
@click.option("--redact", is_flag=True, help="Leave out every input and counterexample.")
@click.option(
    "--paper", type=click.Choice(["a4", "letter"], case_sensitive=False), default="a4", show_default=True
)
@click.option(
    "--templates", metavar="DIR", type=PATH, help="Files here replace built-in templates of the same name."
)
@click.option("--overwrite", is_flag=True, help="Replace a file that is not an unedited report.")
def command(bundles: tuple[Path, ...], outs: tuple[Path, ...], **options: Any) -> None:
    """Render a report from evidence alone. Several audits make one report that compares them.

    \b
    claimforge report runs/resnet --out audit.pdf --out audit.html
    claimforge report runs/before runs/after --out comparison.pdf
    """
    from claimforge.reports.destination import check_output
    from claimforge.reports.write import report

    for out in outs:
        check_output(out.expanduser(), options["overwrite"])
    for out in outs:
        click.echo(f"Wrote {report(bundles, out, **options)}")
