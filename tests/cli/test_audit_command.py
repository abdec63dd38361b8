"""`claimforge audit` and `claimforge init`, as a user runs them."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import linear_subject as subject
import numpy as np
import pytest
from click.testing import CliRunner
from linear_subject import BYTES, EPS, Y
from safetensors.torch import save_file

import claimforge as cf
from claimforge.cli.main import main
from claimforge.config.keys import Config
from claimforge.config.reading import configure, read_file

CODE = """
import torch
from linear_subject import network, skeleton

def still(x, y, eps, model):
    model(x)
    return x
"""
SETTINGS = f"""
model = "model.py:skeleton"
weights = "net.safetensors"
data = "data.npz"
norm = "Linf"
eps = {EPS}
bounds = [0, 1]
effort = "quick"
out = "runs/first"
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The files lie in a folder below the working one."""
    monkeypatch.chdir(tmp_path)
    (folder := Path("project")).mkdir()
    (folder / "model.py").write_text(CODE)
    (folder / "audit.toml").write_text(SETTINGS)
    save_file(subject.network().state_dict(), folder / "net.safetensors")
    np.savez(folder / "data.npz", x=BYTES.transpose(0, 2, 3, 1), y=Y)
    return folder


def invoke(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.fixture
def passed(monkeypatch):
    """What the command hands to `audit`, which is not run."""
    found = {}

    def audit(model, data, **options):
        found.update(options, model=model, data=data)
        raise cf.InputError("recorded")

    monkeypatch.setattr("claimforge.auditing.audit", audit)
    return found


def test_an_audit_from_a_file_in_another_folder(project):
    done = invoke("audit project/audit.toml")
    assert done.exit_code == 0, done.output
    run = cf.load("project/runs/first")
    assert run.result.survivors == subject.survivors()
    assert "Bytes were divided by 255" in Path("project/runs/first.html").read_text()
    assert len(run.evidence.data.preparation) == 2
    for model in ("project/audit.toml", "project/model.py:skeleton@project/net.safetensors"):
        assert invoke(f"verify project/runs/first --model {model}").exit_code == 0
    assert "already holds a finished bundle" in invoke("audit project/audit.toml").stderr


def test_an_attack_that_does_nothing_is_overturned_and_gets_the_batches_that_it_needs(project):
    done = invoke("audit project/audit.toml --attack project/model.py:still --rows 20 --out second")
    run = cf.load("second")
    assert (done.exit_code, run.verdict, run.audited.completed) == (1, "overturned", True)
    assert run.evidence.data.drawn_from == len(Y)


def test_flags_override_the_file_and_reach_the_audit(project, passed):
    np.save("adv.npy", BYTES.transpose(0, 2, 3, 1))
    np.save("mask.npy", np.ones(3))
    invoke(
        "audit project/audit.toml --eps 8/255 --target 2 --no-store-inputs --device all --scheduler ADDRESS "
        "--normalize 0.1,0.2,0.3 0.5 --x-adv adv.npy --reported 45% --bounds 0,1 "
        "--attack-kwargs steps=5 --attack-kwargs y=None --attack-kwargs mask=mask.npy"
    )
    assert (passed["threat"].eps, passed["threat"].target, passed["threat"].norm) == (8 / 255, 2, "linf")
    assert (passed["store_inputs"], passed["device"], passed["scheduler"]) == (False, "all", "ADDRESS")
    assert (passed["normalize"], passed["reported"]) == (([0.1, 0.2, 0.3], [0.5]), "45%")
    assert passed["attack_kwargs"].pop("mask").tolist() == [1, 1, 1]
    assert passed["attack_kwargs"] == {"steps": 5, "y": None}
    assert np.array_equal(passed["x_adv"], passed["data"].x)


def test_another_model_does_not_get_the_files_weights(project):
    assert configure(project / "audit.toml", {"model": "project/model.py:network"}).weights is None


def test_every_argument_of_audit_and_threat_is_a_key_and_every_key_is_documented():
    arguments = {*inspect.signature(cf.audit).parameters, *inspect.signature(cf.Threat).parameters}
    assert arguments - set(Config.model_fields) == {"x", "y", "threat", "progress", "on_result"}
    page = (Path(__file__).parents[2] / "docs" / "audit-toml.md").read_text()
    assert [key for key in Config.model_fields if f"`{key}`" not in page] == []


def test_init_writes_every_key_with_a_valid_example_and_never_overwrites(tmp_path):
    path = tmp_path / "audit.toml"
    assert CliRunner().invoke(main, ["init", str(tmp_path)]).exit_code == 0
    assert set(read_file(path)) == {"model", "data", "norm", "eps", "bounds", "out"}
    path.write_text(edited := re.sub(r"^# (?=\w+ = )", "", path.read_text(), flags=re.MULTILINE))
    assert set(read_file(path)) == set(Config.model_fields)
    assert CliRunner().invoke(main, ["init", str(path)]).exit_code == 2
    assert path.read_text() == edited


def test_the_file_as_people_save_it(project):
    expected = read_file(path := project / "audit.toml")
    threat = (
        SETTINGS.replace("norm =", "[threat]\nNorm =").replace("[0, 1]", '"0, 1"').replace("quick", "Quick")
    )
    for text in ("\ufeff" + SETTINGS.replace("\n", "\r\n"), threat):
        path.write_bytes(text.encode())
        assert read_file(path) == expected


@pytest.mark.parametrize(
    ("line", "flags", "message"),
    [
        ("max_querys = 5", "", "unknown key 'max_querys'; did you mean 'max_queries'?"),
        ("epsilon = 5", "", "did you mean 'eps'?"),
        ("grid = 1/255", "", "fractions need quotes"),
        ("seed = true", "", "audit.toml: seed must be like 0"),
        ("", "--effort fast", "--effort must be 'quick', 'standard' or 'thorough'"),
        ("", "--bounds 1", "--bounds must be like 0,1"),
        ("", "--rows 0", "greater than 0"),
        ("", "--norm l7", "unknown norm"),
        ("", "--data none.npz", "none.npz: no such file"),
        ("", "--attack pgd", "file.py:name"),
        ("", "--attack project/model.py:stil", "did you mean 'still'?"),
        ("", "--weights none.pt", "none.pt: no such file"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(project, line, flags, message):
    (project / "audit.toml").write_text(SETTINGS + line)
    done = invoke(f"audit project/audit.toml {flags}")
    assert (done.exit_code, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
    assert not (project / "runs").exists()


@pytest.mark.parametrize("how", ["new", "resumed", "--overwrite"])
def test_a_users_file_where_a_report_would_go_is_kept(project, how):
    Path("paper.pdf").write_text("mine")
    if how == "resumed":
        Path("paper").mkdir()
        Path("paper/unfinished.sqlite").touch()
    done = invoke(f"audit project/audit.toml --out paper {how if how.startswith('--') else ''}")
    assert (done.exit_code, "is not a report" in done.stderr) == (2, True)
    assert Path("paper.pdf").read_text() == "mine"


def test_the_demo_replaces_its_own_files_until_they_are_edited(tmp_path):
    from claimforge.gallery.demo import Demo

    Demo(tmp_path)
    Demo(tmp_path)
    for name in ("model.py", "model.safetensors", "digits.npz"):
        before = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(before + b"# mine")
        with pytest.raises(cf.InputError, match=name):
            Demo(tmp_path)
        (tmp_path / name).write_bytes(before)
    (tmp_path / "draft.md").write_text("My corrected draft.")
    with pytest.raises(cf.InputError, match=r"draft\.md"):
        Demo(tmp_path)


@pytest.mark.parametrize("line", ["audit --eps 1", "audit project/audit.toml --norm l7"])
def test_argument_errors_come_before_torch_loads(project, line):
    script = "import sys; sys.modules['torch'] = None; from claimforge.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr


def test_a_spreadsheets_table_with_features_and_constraints(project):
    rows = [
        f"{'late' if debt > 5 else 'paid'};{debt},5;9;{'rare' if debt == 6 else 'town'}" for debt in range(9)
    ]
    Path("loans.csv").write_text("Loans\n\nStatus;Debt;Income;Area\n" + "\n".join(rows), "utf-8-sig")
    Path("features.csv").write_text(
        "feature,type,mutable,min,max\nincome,int,no,0,10\ndebt,real,yes,0,10\narea,cat,yes,,\n"
    )
    Path("rules.txt").write_text("# Nobody lends more\ndebt <= income\n")
    Path("lender.py").write_text("def late(table):\n    return (table['debt'] > 6).to_numpy(int)\n")
    done = invoke(
        "audit --model lender.py:late --data loans.csv --classes paid,late --features features.csv --rows 8 "
        "--constraints rules.txt --norm linf --eps 0.1 --effort quick --out loans"
    )
    assert done.exit_code == 0, done.output
    run = cf.load("loans")
    assert run.counterexamples()[0].tolist() == [5]  # row 6 is as near, and is not drawn
    assert run.evidence.threat.constraints == ["debt <= income"]
    assert run.evidence.threat.features[2].categories == ["rare", "town"]
    assert invoke("verify loans --model lender.py:late").exit_code == 0
