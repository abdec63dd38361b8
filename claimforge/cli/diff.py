"""claimforge diff"""

import json
from dataclasses import asdict

import click

from claimforge.archive import diff


@click.command("diff")
@click.argument("old")
@click.argument("new")
@click.option("--alpha", default=0.05, show_default=True, help="The level of the paired test.")
@click.option("--strict", is_flag=True, help="Count any lost survivor as a regression.")
@click.option("--output-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(old: str, new: str, alpha: float, strict: bool, output_format: str) -> None:
    """Say what changed from OLD to NEW, two bundles or two studies: scope, model, findings and rows.

    A regression is a worse verdict, a new error finding, or a fall in survivors that a paired test does not
    put down to chance.

    Exit status: 0 no regression; 1 a regression; 2 the two cannot be compared.
    """
    found = diff(old, new, alpha=alpha, strict=strict)
    if output_format == "json":
        summary = {"regressed": found.regressed, "comparable": found.comparable}
        click.echo(json.dumps(summary | asdict(found), indent=2))
    else:
        click.echo(found)
    raise SystemExit(1 if found.regressed else 0 if found.comparable else 2)
