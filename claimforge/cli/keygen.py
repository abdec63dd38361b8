"""claimforge keygen"""

import os

import click

from claimforge.archive import keygen
from claimforge.archive.signing import PASSPHRASE, key_id, public_key


@click.command("keygen")
@click.argument("name", default="claimforge")
def command(name: str) -> None:
    """Write an Ed25519 key pair: NAME.key for `pack --sign`, and NAME.pub for `verify --key`.

    The private key is encrypted if CLAIMFORGE_PASSPHRASE is set.
    """
    passphrase = os.environ.get(PASSPHRASE)
    private, public = keygen(name, passphrase=passphrase)
    click.echo(
        f"Private key: {private} ({'encrypted' if passphrase else 'not encrypted'}; keep it to yourself)"
    )
    click.echo(f"Public key:  {public} (id {key_id(public_key(public))[:16]}; give it to those who verify)")
