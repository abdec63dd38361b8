"""The `claimforge` command: finds the subcommand, and turns bad input into one line and status 2."""

from importlib import import_module
from typing import Any

import click

from claimforge.errors import InputError

COMMANDS = {
    "demo": "Run the whole job on embedded data, offline.",
    "init": "Write a commented audit.toml.",
    "audit": "Audit an evaluation; write the evidence and the reports.",
    "report": "Render a report from evidence bundles.",
    "lint": "Check the robustness claims in drafts.",
    "claims": "List every claim and result in drafts, with its status.",
    "server": "Run the linter as a language server, for editors.",
    "explain": "Show the page for a finding or a lint rule.",
    "verify": "Check a bundle's integrity and arithmetic.",
    "pack": "Make one archive of a bundle, optionally signed.",
    "keygen": "Make a key pair for signing archives.",
    "diff": "Compare two bundles row by row.",
    "selftest": "Run the gallery of broken and healthy evaluations.",
}


class Commands(click.Group):
    """Imports only the subcommand that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"claimforge.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except InputError as error:
            problem = str(error)
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        except KeyboardInterrupt:
            problem = "interrupted"
        click.echo(f"error: {problem}", err=True)
        raise click.exceptions.Exit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="claimforge")
def main() -> None:
    """Test an adversarial evaluation, keep the evidence, and lint what is claimed of it.

    Exit status: 0 all is well; 1 something was found; 2 the command could not run.
    """
