"""claimforge pack"""

import os

import click

from claimforge.archive import pack
from claimforge.archive.signing import PASSPHRASE


@click.command("pack")
@click.argument("bundle")
@click.option("--out", required=True, metavar="FILE.zip", help="The archive to write.")
@click.option("--sign", metavar="PRIVATE_KEY", help=f"Sign with this key. Its passphrase: ${PASSPHRASE}.")
@click.option("--redact", is_flag=True, help="Leave out every input and counterexample.")
@click.option("--overwrite", is_flag=True, help="Replace a different file of that name.")
def command(bundle: str, out: str, sign: str | None, redact: bool, overwrite: bool) -> None:
    """Verify a BUNDLE and write it as one zip, which every command takes in place of the folder.

    The same bundle, key and options always give the same bytes.
    """
    passphrase = os.environ.get(PASSPHRASE)
    click.echo(pack(bundle, out, sign=sign, redact=redact, passphrase=passphrase, overwrite=overwrite))
