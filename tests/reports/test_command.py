"""`claimforge report`, its options, and its refusals."""

import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

from claimforge.cli.main import main
from claimforge.evidence.bundle import Bundle, write_bundle


@pytest.fixture
def run(bundles, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_bundle(bundles["overturned"], "run")
    return lambda *arguments: CliRunner().invoke(main, ["report", *arguments])


def test_it_never_loads_torch(run):
    code = "import sys, claimforge; claimforge.report('run', 'r.html'); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert run("run", "--out", "again.html").exit_code == 0
    assert Path("r.html").read_bytes() == Path("again.html").read_bytes()


def test_the_auditors_own_details_appear(run):
    Image.new("CMYK", (40, 20)).save("logo.jpg")
    Path("notes.md").write_bytes("\ufeff# Scope\r\n\r\nAgreed with the *client*.\r\n".encode())
    options = "--title Q3 --client Bank --auditor Firm --logo logo.jpg --commentary notes.md"
    assert run("run", "-o", "out/r.HTML", "-o", "r.md", *options.split()).exit_code == 0
    page = Path("out/r.HTML").read_text("utf-8")
    for part in (
        "<h1>Q3</h1>",
        "For <b>Bank",
        "By <b>Firm",
        'class="logo"',
        "<h3>Scope</h3>",
        "<em>client</em>",
    ):
        assert part in page
    assert "### Scope\n\nAgreed with the *client*." in Path("r.md").read_text("utf-8")


def test_an_edited_verdict_is_refused(run, bundles):
    real = bundles["overturned"]
    write_bundle(
        Bundle(real.evidence.model_copy(update={"verdict": "stands"}), real.rows, real.tensors), "forged"
    )
    done = run("forged", "-o", "r.html")
    assert done.exit_code == 2
    assert "fails verification: data/evidence.json: verdict" in done.output


def test_templates_replace_or_extend_the_built_in_ones(run):
    Path("mine").mkdir()
    Path("mine/theme.css").write_text(":root { --brand: teal; }")
    Path("mine/report.html").write_text(
        '{% extends "builtin/report.html" %}{% block footer %}Only for {{ client }}{% endblock %}'
    )
    assert run("run", "-o", "r.html", "--templates", "mine", "--client", "A & B").exit_code == 0
    page = Path("r.html").read_text("utf-8")
    assert page.index("--accent:") < page.index("--brand: teal")  # what a theme leaves out keeps its default
    assert "Only for A &amp; B" in page
    assert "cannot be relied on" in page


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run -o r.odt", "must end in .html, .pdf, .docx, .md or .tex"),
        ("nowhere", "nowhere"),
        ("run -o run/data/r.html", "inside the bundle"),
        ("run --logo r.html", "must be a PNG, JPEG or SVG"),
        ("run --logo none.png", "no such logo file"),
        ("run --commentary latin.md", "saved as UTF-8"),
        ("run --templates nowhere", "no such folder"),
        ("run --templates broken", "report.html:2: the template failed with UndefinedError"),
        ("run " * 27, "1 to 26 bundles"),
    ],
)
def test_bad_input_gives_one_line_and_changes_nothing(run, arguments, cause):
    Path("r.html").write_text("before")
    Path("latin.md").write_bytes("é".encode("latin-1"))
    Path("broken").mkdir()
    Path("broken/report.html").write_text("\n{{ nothing }}")
    done = run("--overwrite", "-o", "r.html", *arguments.split())
    assert (done.exit_code, done.output.count("\n")) == (2, 1)
    assert cause in done.output
    assert Path("r.html").read_text() == "before"
