"""`claimforge init`."""

from pathlib import Path

import click

from claimforge.config.template import template
from claimforge.errors import InputError


@click.command()
@click.argument("file", type=Path, default="audit.toml")
def command(file: Path) -> None:
    """Write a commented audit.toml, to FILE if one is given. With - for FILE, print it."""
    if file == Path("-"):
        click.echo(template(), nl=False)
        return
    file = file / "audit.toml" if file.is_dir() else file
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(template())
    except FileExistsError:
        raise InputError(f"{file} is already there, and is left alone; name another file") from None
    click.echo(f"Wrote {file}. Name your model, data and threat in it, then run: claimforge audit {file}")
