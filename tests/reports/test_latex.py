"""The macros and the table compile, and say what the evidence says."""

import subprocess

import pypdfium2
import pytest

from claimforge.reports import report


@pytest.fixture
def compiled(tmp_path, program):
    def run(runs, body, preamble=""):
        report(runs, tmp_path / "results.tex")
        source = (
            rf"\documentclass{{article}}\input{{results}}{preamble}\begin{{document}}{body}\end{{document}}"
        )
        (tmp_path / "paper.tex").write_text(source)
        command = [program("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise RuntimeError(done.stdout)
        pages = pypdfium2.PdfDocument(tmp_path / "paper.pdf")
        return " ".join(" ".join(page.get_textpage().get_text_range() for page in pages).split()), done.stdout

    return run


@pytest.mark.parametrize("preamble", ["", r"\usepackage{booktabs}"])
def test_macros_and_table_compile(bundles, compiled, preamble):
    body = r"Left: \cfSurvivors{} of \cfExamples{} (\cfBSurvivorRate), \cfCVerdict. \cfResultsTable"
    text, log = compiled(list(bundles.values()), body, preamble)
    assert "Left: 126 of 200 (63.0%), withheld." in text
    assert "89.5% 63.0% 55.9%–69.7%" in text
    assert "Overfull" not in log


def test_citing_a_withheld_result_does_not_compile(bundles, compiled):
    with pytest.raises(RuntimeError, match="Undefined control sequence"):
        compiled(bundles["withheld"], r"\cfSurvivorRate")


def test_names_stay_text(hostile, compiled):
    text, _ = compiled(hostile, r"\raggedright\cfModel \par\cfClaim \cfResultsTable")
    assert r"\input{secret} 100% $x" in text
    assert "[U+6A21][U+578B]" in text
