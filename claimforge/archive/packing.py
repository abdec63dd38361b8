"""One reproducible zip of a verified bundle."""

import filecmp
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from claimforge.archive import signing
from claimforge.archive.checking import verify
from claimforge.archive.zips import write_zip
from claimforge.claims.wording import counted
from claimforge.errors import InputError
from claimforge.evidence import bagit, layout
from claimforge.evidence.bundle import BundleLike, bag
from claimforge.evidence.durable import replacing
from claimforge.evidence.privacy import without_data
from claimforge.evidence.study import locate_any


@dataclass(frozen=True)
class Packed:
    """The archive that was written. It can be used as a path."""

    path: Path
    digest: str
    records: int
    """How many of the audited inputs are inside."""
    redacted: bool
    signed: bool
    """By the key that was given."""
    earlier_signature: Literal["kept", "dropped", "replaced"] | None = None
    """One that the bundle came with is kept only if it names these files. Who made it is not checked."""

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        if self.records:
            held = f"{counted(self.records, 'record')} of the audited data; --redact leaves them out"
        else:
            held = f"0 records of the audited data{' (redacted)' * self.redacted}; labels stay in rows.csv"
        signed = {
            None: "signed" if self.signed else "not signed",
            "kept": "with the signature that it came with, which only `verify --key` can check",
            "dropped": "not signed: the signature that it came with was not made for these files",
            "replaced": "signed, in place of the signature that it came with: keep the original too",
        }[self.earlier_signature]
        return f"Wrote {self.path} ({signed})\nDigest {self.digest}\nIt holds {held}."


def pack(
    bundle: BundleLike,
    out: str | os.PathLike[str],
    *,
    sign: signing.KeyPath | None = None,
    redact: bool = False,
    passphrase: str | None = None,
    overwrite: bool = False,
) -> Packed:
    """`sign` is the path of a private key. `redact` leaves out every input and counterexample.

    A bundle that fails verification is refused, so that a signature never vouches for one.
    """
    source, out = locate_any(bundle), Path(out).expanduser()
    key = None if sign is None else signing.private_key(sign, passphrase)
    _check_destination(out, getattr(bundle, "path", source.path))
    if not (found := verify(source)):
        raise InputError(f"{found.bundle} fails verification, so it was not packed: {found.problems[0]}")
    files = source.files()
    earlier: Literal["kept", "dropped", "replaced"] | None = None
    if redact:
        files = _redacted(files, source.created)
    if key is not None:
        signature = signing.sign(files, key)
        earlier = "replaced" if files.get(layout.SIGNATURE, signature) != signature else None
        files[layout.SIGNATURE] = signature
    elif (
        layout.SIGNATURE in files and (earlier := "kept" if signing.covers(files) else "dropped") == "dropped"
    ):
        del files[layout.SIGNATURE]
    files[layout.TAG_MANIFEST] = bagit.tag_manifest(files)
    _write(out, files, overwrite)
    return Packed(
        path=out,
        digest=bagit.sha256(files[layout.MANIFEST]),
        records=0 if redact else found.records or 0,
        redacted=layout.REDACTED_FROM in files,
        signed=key is not None,
        earlier_signature=earlier,
    )


def _check_destination(out: Path, source: Path | None) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder; name the archive itself, such as {out / 'evidence.zip'}")
    if source is not None and out.resolve().is_relative_to(Path(source).resolve()):
        raise InputError(f"writing {out} would change the bundle that is being packed; choose another place")


def _redacted(files: dict[str, bytes], created: str) -> dict[str, bytes]:
    """The original's manifest stays, so that what is left can still be tied to the original's digest."""
    payload = {name: content for name, content in files.items() if layout.is_payload(name)}
    kept = {
        name: without_data(content) if layout.kind(name) == layout.EVIDENCE else content
        for name, content in payload.items()
        if not layout.holds_inputs(name)
    }
    if kept == payload:
        return files
    original = files.get(layout.REDACTED_FROM, files[layout.MANIFEST])
    return bag(kept, created, records=0) | {layout.REDACTED_FROM: original}


def _write(out: Path, files: dict[str, bytes], overwrite: bool) -> None:
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as draft:
            write_zip(draft, files)
            if out.exists() and not overwrite and not filecmp.cmp(draft, out, shallow=False):
                raise InputError(f"{out} already exists and differs; choose another name, or use --overwrite")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from error
