"""`claimforge explain`."""

import difflib

import click

from claimforge import linter
from claimforge.claims.table_findings import MANUALS
from claimforge.diagnosis import catalogue
from claimforge.errors import InputError


@click.command()
@click.argument("code", required=False)
def command(code: str | None) -> None:
    """Show the page for a finding or a lint rule. With no CODE, list them; `findings` shows them all."""
    codes = [*catalogue.CATALOGUE, *MANUALS, *linter.rule_codes()]
    if code is None:
        click.echo("\n".join(codes))
    elif code == "findings":
        click.echo(catalogue.manual(), nl=False)
    elif entry := catalogue.CATALOGUE.get(code.lower()):
        click.echo(entry.page(), nl=False)
    elif code.lower() in MANUALS:
        kind, title, remedy = MANUALS[code.lower()]
        click.echo(
            f"## {code.lower()}\n\n**{title}.** Kind `{kind}`, from a study's whole table.\n\nRemedy: {remedy}"
        )
    elif page := linter.explain(code):
        click.echo(page)
    else:
        near = difflib.get_close_matches(code, codes, n=1)
        hint = f"did you mean {near[0]}?" if near else "`claimforge explain` lists them"
        raise InputError(f"no finding or rule is called {code!r}; {hint}")
