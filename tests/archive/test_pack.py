import base64
import json
import os
import shutil
import zipfile

import pytest
from archive.tampering import forged_evidence, reseal, said
from cryptography.hazmat.primitives.serialization import load_pem_public_key

import claimforge as cf
from claimforge.archive import keygen


def unpacked(packed):
    shutil.unpack_archive(packed.path, packed.path.with_suffix(""))
    return packed.path.with_suffix("")


@pytest.mark.parametrize("redact", [False, True])
def test_the_same_bundle_gives_the_same_bytes(folder, keys, tmp_path, redact):
    copy = shutil.copytree(folder, tmp_path / "copy")
    os.utime(copy / "bagit.txt", (1e9, 1e9))
    (copy / "bagit.txt").chmod(0o600)
    sources = [folder, copy, cf.load(folder), cf.pack(folder, tmp_path / "plain.zip")]
    archives = [cf.pack(s, tmp_path / f"{i}.zip", sign=keys[0], redact=redact) for i, s in enumerate(sources)]
    assert len({packed.path.read_bytes() for packed in archives}) == 1


def test_only_the_key_given_is_trusted(folder, keys, tmp_path):
    other = keygen(tmp_path / "other")
    signed = cf.pack(folder, tmp_path / "a.zip", sign=keys[0])
    assert cf.verify(signed, key=keys[1])
    assert "not made by the key given" in said(cf.verify(signed, key=other[1]))
    assert "not signed" in said(cf.verify(folder, key=keys[1]))
    assert "not made by" in said(cf.verify(cf.pack(signed, tmp_path / "b.zip", sign=other[0]), key=keys[1]))
    assert any("signature" in text for text in cf.verify(signed).not_checked)


def test_a_signature_catches_what_arithmetic_cannot(folder, keys, tmp_path):
    bag = unpacked(cf.pack(folder, tmp_path / "a.zip", sign=keys[0]))
    with forged_evidence(bag) as evidence:
        evidence["findings"][0]["message"] = "Nothing much."
    assert cf.verify(bag)
    assert "manifest-sha256.txt: is not as it was" in said(cf.verify(bag, key=keys[1]))


@pytest.mark.parametrize(
    "envelope", ["", "[]", '{"payload": 1}', '{"payload": "", "signatures": []}', "[" * 9999]
)
def test_a_malformed_signature_fails(folder, keys, envelope):
    (folder / "signature.dsse.json").write_text(envelope)
    reseal(folder)
    assert "not a DSSE envelope" in said(cf.verify(folder, key=keys[1]))


def test_the_signature_is_plain_dsse(folder, keys, tmp_path):
    packed = cf.pack(folder, tmp_path / "a.zip", sign=keys[0])
    envelope = json.loads((unpacked(packed) / "signature.dsse.json").read_bytes())
    payload = base64.b64decode(envelope["payload"])
    message = b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload)
    load_pem_public_key(keys[1].read_bytes()).verify(
        base64.b64decode(envelope["signatures"][0]["sig"]), message
    )
    assert json.loads(payload)["subject"][0]["digest"] == {"sha256": packed.digest}


def test_redaction_leaves_no_input_behind(folder, keys, tmp_path):
    original = cf.load(folder).bundle
    record = original.tensors["forced"]["originals"][0].tobytes()
    whole = cf.pack(folder, tmp_path / "whole.zip", sign=keys[0])
    redacted = cf.pack(whole, tmp_path / "redacted.zip", redact=True)
    assert record in whole.path.read_bytes()
    assert record not in redacted.path.read_bytes()
    assert (whole.records, redacted.records) == (original.evidence.result.clean_correct, 0)
    assert not redacted.signed  # the old signature was for other contents
    assert original.digest in str(cf.verify(redacted))
    assert cf.load(redacted).claim == original.evidence.claim
    with pytest.raises(cf.InputError, match="redacted"):
        cf.load(redacted).counterexamples()
    with pytest.raises(cf.InputError, match="redacted"):
        cf.verify(redacted, model=lambda x: x)


def test_a_redacted_bundle_is_tied_to_its_original(folder, tmp_path):
    bag = unpacked(cf.pack(folder, tmp_path / "a.zip", redact=True))
    with forged_evidence(bag) as evidence:
        evidence["seconds"] = 9.0
    assert "differs from the original" in said(cf.verify(bag))


def test_a_damaged_bundle_is_not_packed(folder, tmp_path):
    with forged_evidence(folder) as evidence:
        evidence["result"]["survivors"] += 1
    with pytest.raises(cf.InputError, match=r"result\.survivors"):
        cf.pack(folder, tmp_path / "a.zip")
    assert list(tmp_path.iterdir()) == [folder]


def test_nothing_is_replaced_unasked(folder, tmp_path):
    out = cf.pack(folder, tmp_path / "a.zip").path
    before = out.read_bytes()
    cf.pack(folder, out)
    with pytest.raises(cf.InputError, match="already exists"):
        cf.pack(folder, out, redact=True)
    for source, destination in ((out, out), (folder, folder / "data/a.zip")):
        with pytest.raises(cf.InputError, match="would change the bundle"):
            cf.pack(source, destination, redact=True, overwrite=True)
    assert out.read_bytes() == before
    assert sorted(tmp_path.iterdir()) == [out, folder]
    cf.pack(folder, out, redact=True, overwrite=True)
    assert "redacted-from.txt" in zipfile.ZipFile(out).namelist()


def test_keys_are_private_and_never_replaced(keys, tmp_path):
    assert os.name == "nt" or keys[0].stat().st_mode & 0o077 == 0
    with pytest.raises(cf.InputError, match="never replaced"):
        keygen(tmp_path / "lab")


def test_the_wrong_half_of_a_key_is_named(folder, keys, tmp_path):
    with pytest.raises(cf.InputError, match="not an Ed25519 private key"):
        cf.pack(folder, tmp_path / "a.zip", sign=keys[1])
    with pytest.raises(cf.InputError, match="not an Ed25519 public key"):
        cf.verify(folder, key=keys[0])


def test_the_commands_with_an_encrypted_key(cli, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CLAIMFORGE_PASSPHRASE", "right")
    assert cli("keygen", "lab").exit_code == 0
    packing = ("pack", folder, "--out", "a.zip", "--sign", "lab.key")
    assert "53 records" in cli(*packing).output
    assert cli("verify", "a.zip", "--key", "lab.pub").exit_code == 0
    monkeypatch.setenv("CLAIMFORGE_PASSPHRASE", "wrong")
    assert "does not open" in cli(*packing).output
    monkeypatch.delenv("CLAIMFORGE_PASSPHRASE")
    assert "is encrypted" in cli(*packing).output


def test_signing_says_when_it_replaces_another_signature(folder, keys, tmp_path):
    first = cf.pack(folder, tmp_path / "first.zip", sign=keys[0])
    assert cf.pack(first, tmp_path / "same.zip", sign=keys[0]).earlier_signature is None
    other = cf.pack(first, tmp_path / "other.zip", sign=keygen(tmp_path / "archive")[0])
    assert "in place of the signature that it came with" in str(other)
