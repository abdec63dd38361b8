"""`claimforge audit`."""

import tomllib
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from claimforge.cli.finish import finish, require_room
from claimforge.config.keys import GROUPS, Config, keys_of
from claimforge.config.reading import configure, flag
from claimforge.errors import InputError

METAVARS = {
    **dict.fromkeys(("model", "surrogate", "control"), "MODEL"),
    **dict.fromkeys(("weights", "data", "features", "mask", "x_adv"), "FILE"),
    **dict.fromkeys(("rows", "request_rows", "retries", "seed", "top_k", "batch_size", "max_queries"), "N"),
    **dict.fromkeys(("eps", "grid", "divide", "reported"), "NUMBER"),
    **dict.fromkeys(("columns", "classes"), "A,B,…"),
    **dict.fromkeys(("timeout", "attack_timeout", "proof_seconds"), "SECONDS"),
    "attack": "FILE.py:NAME",
    "attack_kwargs": "NAME=VALUE",
    "attacks": "NAME=FILE.py:NAME",
    "models": "NAME=MODEL",
    "seeds": "N,N,…",
    "bounds": "LOW,HIGH",
    "headers_env": "HEADER=VARIABLE",
    "normalize": "MEAN STD",
    "out": "FOLDER",
    "scheduler": "ADDRESS",
    "size": "H,W",
}
TABLES = ("attack_kwargs", "headers_env", "models", "attacks")
SINGULAR = {"labels": "--label", "constraints": "--constraint"}


def _option(name: str) -> click.Option:
    field = Config.model_fields[name]
    if field.annotation is bool:
        return click.Option([f"{flag(name)}/{flag('no_' + name)}"], help=field.description)
    return click.Option(
        [flag(name), *filter(None, [SINGULAR.get(name)]), name],
        help=field.description,
        metavar=METAVARS.get(name),
        multiple=name in (*TABLES, "constraints"),
        nargs=2 if name == "normalize" else 1,
    )


class Grouped(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {param.name: param.get_help_record(ctx) for param in self.params}
        for group in GROUPS:
            with formatter.section((group.__doc__ or "").split(".")[0]):
                formatter.write_dl([records[name] or ("", "") for name in keys_of(group)])


@click.command(cls=Grouped, params=[_option(name) for name in Config.model_fields])
@click.argument("file", type=Path, required=False)
@click.pass_context
def command(ctx: click.Context, /, file: Path | None, **options: Any) -> None:
    """Audit an evaluation; write the evidence to --out and the reports beside it.

    FILE is an audit.toml, which flags override; `claimforge init` writes one. Without FILE and --model, the
    audit.toml in this folder is read.

    \b
      claimforge audit --model model.py:net --data test.npz \\
        --norm linf --eps 8/255 --bounds 0,1 --out runs/net

    Several bounds (--eps 2/255,4/255), --models, --attacks or --seeds make it a study of a whole table.

    Exit status: 0 the evaluation stands; 1 it is overturned or withheld; 2 the audit could not run.
    """
    flags = {n: v for n, v in options.items() if ctx.get_parameter_source(n) is ParameterSource.COMMANDLINE}
    flags |= {name: dict(_assignment(name, text) for text in flags[name]) for name in TABLES if name in flags}
    if file is None and not flags.keys() & {"model", "models"} and Path("audit.toml").is_file():
        file = Path("audit.toml")
    config = configure(file, flags)
    require_room(Path(config.out or "").expanduser(), config.overwrite)

    from claimforge.configured import run

    done = run(config, finish)
    raise SystemExit(0 if done.verdict == "stands" else 1)


def _assignment(option: str, text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{flag(option)} takes {METAVARS[option]}, and may be given several times")
    try:
        return name, tomllib.loads(f"value = {value.lower() if value in ('True', 'False') else value}")[
            "value"
        ]
    except tomllib.TOMLDecodeError:  # text needs no quotes here
        return name, value
