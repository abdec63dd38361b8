"""A marker is planted in every input, and every output is searched for it."""

import base64
import getpass
import json
import re
import socket
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pypdfium2
import pytest
from PIL import Image, PngImagePlugin

import claimforge as cf
from claimforge.evidence.privacy import without_data
from claimforge.reports import PdfUnavailable

CODE = """
import numpy as np

def model(rows):
    return np.c_[rows.pay - 1000 * rows.risk, (rows.town == "MARKmutable0") - 0.5]

def flaky(rows):
    if len(rows) > 40:
        raise RuntimeError(f"MARKmodel at {__file__}: {rows.iloc[0].tolist()}")
    return model(rows)

def attack(x, y, eps, token="MARKdefault", key=None):
    return x.assign(pay=(x.pay + 1000 * eps).clip(0, 1000))

def crashes(x, y, eps, key=None):
    raise RuntimeError(f"MARKattack {key} at {__file__}: {x.iloc[0].tolist()}")
"""
SETTINGS = """
# MARKcomment
model = "marked.py:{model}"
attack = "marked.py:{attack}"
attack_kwargs = {{ key = "MARKargument" }}
data = "people.csv"
features = "features.csv"
constraints = ["rules.txt"]
norm = "linf"
eps = 0.05
rows = 12
effort = "quick"
batch_size = 64
"""
FEATURES = """feature,type,mutable,min,max,categories,note
pay,real,yes,0,1000,,MARKnote
risk,real,yes,0,1,,
email,cat,no,,,,
town,cat,yes,,,,
plan,cat,no,,,MARKdeclared0|MARKdeclared1,
"""
LOGO = """<svg xmlns="http://www.w3.org/2000/svg" xmlns:editor="urn:editor" editor:file="/home/MARKsvg">
<!-- MARKsvg --><metadata>MARKsvg</metadata><rect width="1" height="1"/></svg>"""
ROWS = 30
PAY = np.linspace(123.4567, 987.6543, ROWS)
# What a bundle or report may hold when it keeps inputs. Other markers are never allowed.
OF_THE_DATA = ("MARKfrozen", "MARKmutable", "MARKdeclared")


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "MARKfolder").mkdir()
    monkeypatch.chdir(folder)
    for name in ("CLAIMFORGE_TOKEN", "CLAIMFORGE_PASSPHRASE", "USER", "LOGNAME"):
        monkeypatch.setenv(name, "MARKenvironment")
    monkeypatch.setattr(socket, "gethostname", lambda: "MARKhost")
    assert getpass.getuser().startswith("MARK")
    rows = np.arange(ROWS)
    table = pd.DataFrame({"pay": PAY, "risk": PAY / 1000 + 0.04 * (rows % 4 - 1.5), "unused": "MARKunused"})
    table["risk"] = table["risk"].clip(0, 1)
    for name, marker, values in (
        ("email", "frozen", rows),
        ("town", "mutable", rows % 3),
        ("plan", "declared", rows % 2),
    ):
        table[name] = [f"MARK{marker}{value}" for value in values]
    table["label"] = (table["pay"] < 1000 * table["risk"]).astype(int)
    files = {
        "people.csv": "MARKtitle\n" + table.to_csv(index=False),
        "features.csv": FEATURES,
        "rules.txt": "# MARKrule\npay >= 0\n",
        "marked.py": CODE,
        "logo.svg": LOGO,
        "notes.md": "We met twice. <!-- MARKprivate -->\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    (notes := PngImagePlugin.PngInfo()).add_text("Author", "MARKpng")
    Image.new("RGB", (4, 4)).save("logo.png", pnginfo=notes)
    return folder


def contents(path):
    """Every byte of an output, with archives, attachments and embedded pictures opened."""
    if path.is_dir():
        return b"".join(map(contents, path.iterdir()))
    parts = [path.read_bytes()]
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            parts += map(archive.read, archive.namelist())
    elif path.suffix == ".pdf":
        with pypdfium2.PdfDocument(path) as pdf:
            assert pdf.count_attachments()
            parts += [bytes(pdf.get_attachment(i).get_data()) for i in range(pdf.count_attachments())]
            parts += [page.get_textpage().get_text_range().encode() for page in pdf]
            parts.append(repr(pdf.get_metadata_dict()).encode())
    return b"".join([*parts, *map(base64.b64decode, re.findall(rb"base64,([\w+/=]+)", parts[0]))])


def leaks(*paths):
    content = b"".join(contents(Path(path)) for path in paths)
    found = set(re.findall(r"MARK[a-z]+\d*", content.decode(errors="replace")))
    as_text = "|".join(re.escape(f"{value:.7g}"[:6]) for value in PAY)
    if re.search(rf"(?<![\d.])({as_text})".encode(), content) or any(v.tobytes() in content for v in PAY):
        found.add("a number")
    return found


def reports(source, stem, **options):
    written = []
    for suffix, logo in (
        ("html", "logo.svg"),
        ("htm", "logo.png"),
        ("md", None),
        ("tex", None),
        ("pdf", None),
    ):
        with suppress(PdfUnavailable):
            written.append(
                cf.report(source, f"{stem}.{suffix}", logo=logo, commentary=Path("notes.md"), **options)
            )
    return written


def audit(cli, monkeypatch, folder, model, attack, *flags):
    monkeypatch.setattr("claimforge.cli.finish.reports_beside", lambda bundle: [])
    Path("audit.toml").write_text(SETTINGS.format(model=model, attack=attack))
    done = cli("audit", folder / "audit.toml", "--out", folder / "run", *flags)
    assert done.exit_code in (0, 1), done.output


def test_redaction_leaves_no_marker_and_a_whole_bundle_only_its_own_records(project, cli, monkeypatch):
    audit(cli, monkeypatch, project, "model", "attack")
    whole = leaks("run")
    assert "a number" in whole
    assert all(marker.startswith(OF_THE_DATA) for marker in whole - {"a number"})
    held = {row for arrays in cf.load("run").bundle.tensors.values() for row in arrays["rows"].tolist()}
    assert {marker for marker in whole if "frozen" in marker} == {f"MARKfrozen{row}" for row in held}
    assert cf.verify("run", model="marked.py:model", data="people.csv").problems == []

    assert cli("keygen", "lab").exit_code == 0
    assert cli("pack", "run", "--out", "a.zip", "--redact", "--sign", "lab.key").exit_code == 0
    said = [
        cli("verify", "a.zip", "--data", "audit.toml", "--model", "audit.toml"),
        cli("diff", "run", "a.zip"),
    ]
    assert [done.exit_code for done in said] == [0, 0], said[0].output
    Path("said.txt").write_text(said[0].stdout + said[1].stdout)
    assert leaks("a.zip", "said.txt", *reports("run", "redacted", redact=True)) == set()
    with suppress(PdfUnavailable):
        assert not any("frozen" in marker for marker in leaks(cf.report("run", "whole.pdf")))


@pytest.mark.parametrize(("model", "attack"), [("model", "crashes"), ("flaky", "attack")])
def test_without_stored_inputs_no_marker_is_written_whatever_fails(project, cli, monkeypatch, model, attack):
    audit(cli, monkeypatch, project, model, attack, "--no-store-inputs")
    assert any(finding.kind == "crash" for finding in cf.load("run").findings)
    assert leaks("run", cf.pack("run", "a.zip").path, *reports("run", "report")) == set()


def test_the_first_formats_exceptions_are_redacted_too():
    with zipfile.ZipFile(Path(__file__).with_name("fixtures") / "format-1.zip") as archive:
        document = json.loads(content := archive.read("data/evidence.json"))
    assert without_data(content) == content
    document["rungs"][0]["summary"] = "It stopped: OSError: /home/MARK: denied."
    document["findings"] = [{"message": "The attack raised RuntimeError: key=MARK"}]
    redacted = without_data(json.dumps(document).encode())
    assert b"MARK" not in redacted
    assert b"raised RuntimeError" in redacted
