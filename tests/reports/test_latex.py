"""The macros and the table compile, and say what the evidence says."""

import subprocess

import pypdfium2
import pytest
from synthetic import make_bundle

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


def test_a_study_is_cited_by_name(small, compiled):
    table = small.table().set_index(["model", "eps", "attack"])["accuracy"]
    ours, base = (100 * table[model, 0.02, "worst case"] for model in ("Ours", "Base"))
    body = (
        r"\newcommand{\ours}{Ours}A \cfResult{\ours}{Noise}{0.08}. B \cfResult{Ours}{worst case}{0.02}. "
        r"C \cfDifference{Base}{Ours}{0.02}. \section{\cfClean{Base}} \cfShortClaimOf{Base}{0.04} \cfTable"
    )
    text, log = compiled(small, body, r"\usepackage{booktabs}")
    assert (
        f"A {table['Ours', 0.08, 'Noise']:.1%}. B {ours:.1f}%. C {base - ours:.1f} points. 1 100.0%" in text
    )
    assert f"Model Clean Exact Noise Worst case 0.02 Base 100.0 {base:.1f}" in text
    assert "Overfull" not in log
    with pytest.raises(RuntimeError, match="No value for"):
        compiled(small, r"\cfResult{Ours}{Noise}{0.5}")


def test_two_exports_share_a_document(small, compiled, tmp_path):
    first, second = (make_bundle(name="my_net 5% é", eps=eps) for eps in (8 / 255, 2 / 255))
    report(second, tmp_path / "other.tex")
    report(small, tmp_path / "study.tex")
    preamble, rates = (
        r"\input{other}\input{study}",
        [b.evidence.result.survivors / len(b.rows) for b in (first, second)],
    )
    body = (
        r"\cfResult{my_net 5\% é}{worst case}{8/255} \cfResult{my\_net 5\% é}{worst case}{2/255} "
        r"\cfClean{Base} \cfTable[results] \cfTable[other] \cfTable[study]"
    )
    text, log = compiled(first, body, preamble)
    assert f"{rates[0]:.1%} {rates[1]:.1%} 100.0%" in text
    assert "Table 3" in text and "multiply defined" not in log
    for ambiguous in (r"\cfClaim", r"\cfTable"):
        with pytest.raises(RuntimeError, match="Two exports"):
            compiled(first, ambiguous, preamble)
