"""A real bundle of each format, which every later release must open, verify and replay."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from archive.tampering import forged_tensors, said

import claimforge as cf
from claimforge.evidence import codecs

FIXTURES = Path(__file__).with_name("fixtures")
MODEL = f"{Path(__file__).with_name('subject.py')}:model"


@pytest.fixture(params=sorted(FIXTURES.glob("format-*.zip")), ids=lambda path: path.stem)
def archive(request):
    return request.param


def test_it_opens_and_says_what_it_said(archive, tmp_path):
    with zipfile.ZipFile(archive) as files:
        written = json.loads(files.read("data/evidence.json"))
    run = cf.load(archive)
    assert (run.verdict, run.claim) == (written["verdict"], written["claim"])
    assert len(run.counterexamples()[0]) == written["result"]["broken"] > 0
    assert not cf.diff(archive, archive).changes
    run.report(tmp_path / "report.md")
    assert run.bundle.digest in (tmp_path / "report.md").read_text(encoding="utf-8")
    assert cf.lint(run.claim, evidence=[archive]) == []


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*-format-*.zip")), ids=lambda path: path.stem)
def test_every_part_of_a_format_still_verifies_and_renders(path, tmp_path):
    """`verify` derives each count, verdict and claim again, so this also holds their wording."""
    assert cf.verify(path).problems == []
    cf.load(path).report(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size > 10_000


def test_format_1_cannot_hold_what_a_later_format_added():
    with zipfile.ZipFile(FIXTURES / "format-1.zip") as files:
        written = json.loads(files.read("data/evidence.json"))
    written["threat"]["top_k"] = 5
    with pytest.raises(codecs.Damaged, match="top_k, which is no part of format 1"):
        codecs.decode_evidence(json.dumps(written).encode())


def test_it_verifies_and_replays(archive):
    assert cf.verify(archive, key=archive.with_suffix(".pub"), model=MODEL).problems == []


def test_another_model_is_noticed(archive):
    from archive.subject import Network

    other = Network().eval()
    other.first.data[0, 0] += 1e-3
    assert "fingerprint" in said(cf.verify(archive, model=other))


def test_only_the_model_can_tell_an_invented_counterexample(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    with forged_tensors(tmp_path) as arrays:
        # Keep the one coordinate that sets the distance, and undo the rest of the attack.
        size = np.abs(arrays["points"].astype(float) - arrays["originals"])
        rest = np.arange(size.shape[1]) != size.argmax(1)[:, None]
        arrays["points"][rest] = arrays["originals"][rest]
    assert cf.verify(tmp_path)
    assert "does not fool" in said(cf.verify(tmp_path, model=MODEL))
