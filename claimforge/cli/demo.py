"""`claimforge demo`."""

from pathlib import Path

import click

from claimforge.cli.finish import finish
from claimforge.cli.lint import command as lint


@click.command()
@click.option("--out", type=Path, default="claimforge-demo", show_default=True, help="Where everything goes.")
def command(out: Path) -> None:
    """Run the whole job on embedded data, offline. Running it again replaces its own earlier output."""
    from claimforge.gallery.demo import Demo

    demo = Demo(out)
    click.secho("1. ART's PGD on a model behind a rounding layer. It reports no successes.\n", bold=True)
    finish(overturned := demo.audit("overturned"))
    click.secho("\n2. The same attack on the model alone.\n", bold=True)
    finish(demo.audit("stands"))
    click.secho("\n3. A draft that trusts the first evaluation, linted against its evidence.\n", bold=True)
    try:
        arguments = [str(demo.draft(overturned)), "--evidence", str(overturned.path), "--reader", "stock"]
        lint.main(arguments, standalone_mode=False)
    except SystemExit:  # its errors are what the demo is there to show
        return
