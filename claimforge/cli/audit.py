"""`claimforge audit`."""

from pathlib import Path
from typing import Any

import click

from claimforge.cli.finish import finish
from claimforge.errors import InputError


@click.command()
@click.option("--model", required=True, metavar="FILE.py:NAME", help="The model as it is served.")
@click.option("--data", required=True, type=Path, help="An .npz file with arrays x and y.")
@click.option("--norm", required=True, help="linf, l2 or l1.")
@click.option("--eps", required=True, help="The budget, in the units of the data, such as 8/255.")
@click.option("--bounds", required=True, metavar="LOW,HIGH", help="The range of valid input values.")
@click.option("--attack", metavar="FILE.py:NAME", help="The attack to audit.")
@click.option("--reported", help="The accuracy under attack that you were about to publish.")
@click.option("--effort", default="standard", help="quick, standard or thorough.")
@click.option("--seed", default=0)
@click.option("--device")
@click.option("--batch-size", type=int)
@click.option("--out", required=True, type=Path, help="The bundle's folder; the reports go beside it.")
@click.option("--overwrite", is_flag=True, help="Replace a bundle that is already there.")
def command(
    model: str, data: Path, norm: str, eps: str, bounds: str, attack: str | None, **options: Any
) -> None:
    """Audit an evaluation; write the evidence and the reports."""
    from claimforge import Threat, audit
    from claimforge.subjects.loading import load_data, load_object

    try:
        low, high = map(float, bounds.split(","))
    except ValueError:
        raise InputError(f"bounds must be two numbers, such as 0,1; not {bounds!r}") from None
    threat = Threat(norm, eps, (low, high))
    x, y = load_data(data)
    served = load_object(model)
    audited = load_object(attack, served) if attack else None
    run = audit(served, x, y, threat=threat, attack=audited, dataset=data.stem, progress=True, **options)
    finish(run)
    raise SystemExit(0 if run.verdict == "stands" else 1)
