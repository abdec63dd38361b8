"""`claimforge selftest`."""

import click


@click.command()
@click.argument("patterns", metavar="[CASE]...", nargs=-1)
@click.option("--device", default="cpu", show_default=True, help="Where the audits run, such as cuda.")
@click.option(
    "--rows", type=click.IntRange(50, 400), default=100, show_default=True, help="Rows in each case."
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="Picks the rows and models."
)
@click.option("--list", "only_list", is_flag=True, help="Name the cases and what is expected of each.")
@click.option("--verbose", "-v", is_flag=True, help="Show each audit's summary.")
def command(
    patterns: tuple[str, ...], device: str, rows: int, seed: int, only_list: bool, verbose: bool
) -> None:
    """Audit evaluations whose faults are known, and exit with 1 on any miss or false alarm.

    CASE is part of a case's name, a kind of finding, `healthy` or `broken`. Without one, every case runs.
    """
    from claimforge.gallery import scoring
    from claimforge.gallery.base import digits_base

    cases = scoring.chosen(patterns)
    if only_list:
        click.echo("\n".join(f"{case.name:<42}{' or '.join(case.kinds) or 'healthy'}" for case in cases))
        return
    base, outcomes = digits_base(rows, seed), []
    for case in cases:
        outcomes.append(outcome := scoring.examine(case, base, device, seed))
        click.secho(scoring.line(outcome), fg="red" if outcome.problem else None)
        if verbose:
            click.echo(f"\n{outcome.run}\n")
    click.echo(f"\n{scoring.tally(outcomes)}")
    if any(outcome.problem for outcome in outcomes):
        raise SystemExit(1)
