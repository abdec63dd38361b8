"""A study wherever a bundle is accepted, and from the command line."""

import json
import shutil

import bagit
import numpy as np
import pytest
from archive.tampering import reseal, said
from click.testing import CliRunner
from studied import noise, problem, small_study

import claimforge as cf
from claimforge.archive import keygen
from claimforge.cli.main import main


def invoke(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def test_one_archive_one_signature_one_verify(study, tmp_path):
    private, public = keygen(tmp_path / "lab")
    archive = cf.pack(study.path, tmp_path / "study.zip", sign=private)
    models, x, y = problem()
    assert bagit.Bag(str(study.path)).is_valid()
    assert cf.verify(archive, key=public, model=models, data=(x, y))
    assert cf.load(archive).table().equals(study.table())
    assert "Ours" in said(cf.verify(archive, model={"Ours": models["Base"]}))
    redacted = cf.pack(archive, tmp_path / "redacted.zip", redact=True)
    assert redacted.records == 0 < archive.records
    assert cf.verify(redacted) and cf.load(redacted).table().equals(study.table())


@pytest.mark.parametrize(
    ("forge", "problem"),
    [
        (lambda record: record.update(verdict="stands"), "the audits give"),
        (lambda record: record["cells"][1].update(attack="Other"), "not of the attack"),
        (lambda record: record["cells"].pop(), "belongs to no audit"),
        (lambda record: record["cells"][0].update(model="Ours"), "a cell twice"),
    ],
)
def test_a_forged_list_of_cells_is_caught(study, tmp_path, forge, problem):
    path = shutil.copytree(study.path, tmp_path / "study") / "data/study.json"
    forge(record := json.loads(path.read_bytes()))
    path.write_text(json.dumps(record))
    reseal(tmp_path / "study")
    assert problem in said(cf.verify(tmp_path / "study"))


def test_diff_names_the_cell_that_got_worse(study):
    assert not cf.diff(study, study.path).regressed
    models, x, y = problem()
    worse = cf.diff(study, small_study(attacks={"Exact": noise}))
    assert "Base at L∞ ε = 0.08 under Exact: the verdict went from stands to overturned" in worse.regressions
    assert len(worse.removed) == 6
    threat = cf.Threat("linf", 0.02, (0, 1))
    models["Ours"][1].bias.data[0] += 3
    swapped = cf.study({"Base": models["Ours"]}, x, y, threats=[threat], effort="quick")
    assert cf.diff(study, swapped).regressed


def test_a_study_from_audit_toml_and_from_flags(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("claimforge.cli.finish.reports_beside", lambda bundle: [])
    _, x, y = problem()
    np.savez("data.npz", x=x, y=y)
    (tmp_path / "code.py").write_text("from studied import *\nbase, ours = problem()[0].values()\n")
    (tmp_path / "table.csv").write_text("model,eps,Exact\nOurs,0.08,90%\n")
    (tmp_path / "audit.toml").write_text(
        'data = "data.npz"\nnorm = "linf"\neps = [0.02, 0.08]\nbounds = [0, 1]\neffort = "quick"\nout = "a"\n'
        'reported = "table.csv"\n[models]\nBase = "code.py:base"\nOurs = "code.py:ours"\n'
        '[attacks]\nExact = "code.py:exact"\n'
    )
    done = invoke("audit")
    assert done.exit_code == 1 and "90.0†" in done.output, done.output
    flags = "--model code.py:base --data data.npz --norm linf --eps 0.02,0.08 --bounds 0,1 --out b"
    assert invoke("audit", *flags.split()).exit_code == 0
    truth = study.table().query("attack == 'worst case' and eps != 0.04")["survivors"].tolist()
    assert cf.load("a").table().query("attack == 'worst case'")["survivors"].tolist() == truth
    assert cf.load("b").table()["survivors"].tolist() == truth[:2]
    assert invoke("verify", "a", "--model", "audit.toml", "--data", "data.npz").exit_code == 0
    assert invoke("pack", "a", "--out", "a.zip").exit_code == 0
    assert invoke("diff", "a", "a.zip").exit_code == 0
