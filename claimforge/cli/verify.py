"""claimforge verify"""

import json
import re
from dataclasses import asdict

import click

from claimforge.errors import InputError
from claimforge.verification import verify


@click.command("verify")
@click.argument("bundle")
@click.option(
    "--model",
    "models",
    metavar="MODEL",
    multiple=True,
    help="Replay counterexamples and proofs on it, as in model.py:net. "
    "For a study: NAME=MODEL for each, or its audit.toml.",
)
@click.option(
    "--data", metavar="FILE", help="Check that this is what was audited. An audit.toml may name it."
)
@click.option("--labels", metavar="NAME", help="With --data: the labels' column, array or file.")
@click.option("--key", metavar="PUBLIC_KEY", help="Require a signature by this key, and no other.")
@click.option("--output-format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(bundle: str, models: tuple[str, ...], output_format: str, **given: str | None) -> None:
    """Check a BUNDLE or a study, as a folder or a zip: its files, and every number that follows from its rows.

    Passing with --model and --data shows that the counterexamples are real, never that none were removed.

    Exit status: 0 verified; 1 it has problems; 2 it could not be checked.
    """
    named = [re.fullmatch(r"([^=?:/]+)=(.+)", model) for model in models]
    by_name = {match[1]: match[2] for match in named if match}
    if len(models) > 1 and not all(named):
        raise InputError("give each of several models by name, as in --model Ours=model.py:net")
    found = verify(bundle, model=by_name or next(iter(models), None), **given)
    if output_format == "json":
        problems = [problem._asdict() for problem in found.problems]
        click.echo(json.dumps({"ok": found.ok, **asdict(found), "problems": problems}, indent=2))
    else:
        click.echo(found)
    raise SystemExit(0 if found else 1)
