"""Ed25519 keys, and a signature over a bag's tag files: an in-toto Statement in a DSSE envelope."""

import base64
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from claimforge.archive.integrity import Contents
from claimforge.archive.problems import Problem
from claimforge.errors import InputError
from claimforge.evidence import bagit, layout
from claimforge.evidence.durable import write_file

KeyPath = str | os.PathLike[str]

PASSPHRASE = "CLAIMFORGE_PASSPHRASE"
PAYLOAD_TYPE = "application/vnd.in-toto+json"
# The manifest stands for the payload. The tag manifest lists the signature, so it cannot be signed.
SIGNED = (layout.MANIFEST, layout.DECLARATION, layout.INFO, layout.REDACTED_FROM)


def keygen(name: KeyPath, *, passphrase: str | None = None) -> tuple[Path, Path]:
    """Writes NAME.key, readable by its owner alone, and NAME.pub. Never replaces a key."""
    stem = str(Path(name).expanduser()).removesuffix(".key")
    private, public = Path(f"{stem}.key"), Path(f"{stem}.pub")
    for path in (private, public):
        if path.exists():
            raise InputError(f"{path} already exists, and a key is never replaced; choose another name")
    key = Ed25519PrivateKey.generate()
    lock = pem.BestAvailableEncryption(passphrase.encode()) if passphrase else pem.NoEncryption()
    private.parent.mkdir(parents=True, exist_ok=True)
    write_file(private, key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, lock), 0o600)
    write_file(public, key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo))
    return private, public


def private_key(path: KeyPath, passphrase: str | None = None) -> Ed25519PrivateKey:
    content = _read(path)
    password = passphrase.encode() if passphrase and b"ENCRYPTED" in content else None
    try:
        key = pem.load_pem_private_key(content, password)
    except TypeError:
        raise InputError(f"{path} is encrypted; give its passphrase, or set {PASSPHRASE}") from None
    except (ValueError, UnsupportedAlgorithm):
        if password:
            raise InputError(f"the passphrase does not open {path}") from None
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(
            f"{path} is not an Ed25519 private key in PEM, as the .key of `claimforge keygen` is"
        )
    return key


def public_key(path: KeyPath) -> Ed25519PublicKey:
    content = _read(path)
    try:
        key = pem.load_pem_public_key(content)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path} is not an Ed25519 public key in PEM, as the .pub of `claimforge keygen` is")
    return key


def _read(path: KeyPath) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(layout.MIB)
    except OSError as error:
        raise InputError(f"cannot read the key {path}: {error.strerror}") from error


def key_id(key: Ed25519PublicKey) -> str:
    return bagit.sha256(key.public_bytes_raw())


def sign(files: Mapping[str, bytes], key: Ed25519PrivateKey) -> bytes:
    """Ed25519 needs no random number, so the same files and key give the same envelope."""
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": _subjects(files),
        "predicateType": "urn:claimforge:bundle:1",
        "predicate": {},
    }
    payload = json.dumps(statement).encode()
    signature = {
        "keyid": key_id(key.public_key()),
        "sig": base64.b64encode(key.sign(_framed(payload))).decode(),
    }
    envelope = {
        "payloadType": PAYLOAD_TYPE,
        "payload": base64.b64encode(payload).decode(),
        "signatures": [signature],
    }
    return json.dumps(envelope, indent=2).encode() + b"\n"


def check(contents: Contents, key: Ed25519PublicKey) -> Iterator[Problem]:
    if layout.SIGNATURE not in contents.files:
        yield Problem(layout.SIGNATURE, "is missing: a key was given, but the bundle is not signed")
        return
    try:
        envelope = json.loads(contents.files[layout.SIGNATURE])
        payload = base64.b64decode(envelope["payload"], validate=True)
        (signature,) = envelope["signatures"]
        key.verify(
            base64.b64decode(signature["sig"], validate=True), _framed(payload, envelope["payloadType"])
        )
        signed = {subject["name"]: subject for subject in json.loads(payload)["subject"]}
    except InvalidSignature:
        yield Problem(layout.SIGNATURE, f"was not made by the key given ({key_id(key)[:16]})")
    except (ValueError, LookupError, TypeError, RecursionError):
        yield Problem(layout.SIGNATURE, "is not a DSSE envelope with one signature")
    else:
        present = {subject["name"]: subject for subject in _subjects(contents.files)}
        for name in SIGNED:
            if signed.get(name) != present.get(name):
                yield Problem(name, "is not as it was when the bundle was signed")


def covers(files: Mapping[str, bytes]) -> bool:
    """Whether the signature names these very files. Without the key, that says nothing of who made it."""
    try:
        statement = json.loads(
            base64.b64decode(json.loads(files[layout.SIGNATURE])["payload"], validate=True)
        )
        return bool(statement["subject"] == _subjects(files))
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def _subjects(files: Mapping[str, bytes]) -> list[dict[str, Any]]:
    return [
        {"name": name, "digest": {"sha256": bagit.sha256(files[name])}} for name in SIGNED if name in files
    ]


def _framed(payload: bytes, kind: str = PAYLOAD_TYPE) -> bytes:
    """DSSE's pre-authentication encoding."""
    return f"DSSEv1 {len(kind)} {kind} {len(payload)} ".encode() + payload
