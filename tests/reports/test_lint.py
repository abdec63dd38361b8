"""Reports are held to the linter's standard, and so is the auditor's commentary."""

from pathlib import Path

import pytest
from click.testing import CliRunner
from synthetic import make_bundle

from claimforge import InputError, load
from claimforge import lint as lint_text
from claimforge.cli.main import main
from claimforge.evidence.bundle import write_bundle
from claimforge.reports import report

AUDITS = {
    "stands": [{}],
    "overturned": [{"verdict": "overturned"}],
    "withheld": [{"verdict": "withheld"}],
    "all broken": [{"hardness": 0.001}],
    "true zero": [{"hardness": 20}],
    "no evaluation": [{"audited": False, "norm": "l2", "still_climbing": True}],
    "comparison": [
        {"verdict": "overturned"},
        {"name": "vit", "eps": 4 / 255},
        {"name": "mlp", "verdict": "withheld"},
    ],
}


def lint(path, folders):
    evidence = [word for folder in folders for word in ("--evidence", str(folder))]
    done = CliRunner().invoke(main, ["lint", "--strict", str(path), *evidence])
    assert done.exit_code == 0, done.output


@pytest.mark.parametrize("suffix", ["md", "html", "tex"])
@pytest.mark.parametrize("name", AUDITS)
def test_a_report_passes_strict_lint_against_its_evidence(tmp_path, name, suffix):
    folders = [
        write_bundle(make_bundle(**options), tmp_path / str(n)) for n, options in enumerate(AUDITS[name])
    ]
    path = report(folders, tmp_path / f"results.{suffix}")
    if suffix == "tex":  # definitions alone say nothing
        path = tmp_path / "paper.tex"
        path.write_text(
            r"\documentclass{article}\input{results}\begin{document}\cfResultsTable\end{document}"
        )
    lint(path, folders)


def test_overreaching_commentary_stops_the_report(bundles, tmp_path):
    notes = tmp_path / "notes.md"
    notes.write_text("# Opinion\n\nOur model is robust to adversarial attacks.\n")
    with pytest.raises(InputError, match=r"notes\.md:3:\d+: CL\d+ error"):
        report(bundles["stands"], tmp_path / "r.html", commentary=notes)
    assert list(tmp_path.iterdir()) == [notes]


def test_a_file_name_is_not_printed_as_commentary(bundles, render):
    with pytest.raises(InputError, match="for a file, pass Path"):
        render(bundles["stands"], "md", commentary="notes.md")


def test_commentary_is_checked_against_the_numbers(bundles, render):
    sentence = "Our model keeps {} robust accuracy under PGD at L∞ ε = 8/255 on 200 test inputs."
    assert "keeps 63.0%" in render(bundles["overturned"], "md", commentary=sentence.format("63.0%"))
    with pytest.raises(InputError, match="commentary:1:"):
        render(bundles["overturned"], "md", commentary=sentence.format("86.0%"))


@pytest.mark.parametrize("suffix", ["html", "md"])
def test_comments_are_private_but_suppressions_are_shown(bundles, render, suffix):
    commentary = (
        "<!-- fee unpaid -->\n\nSee <!-- chase them --> below.\n\n"
        "<!-- claimforge: ignore bare-robustness -- the wording of the contract -->\n"
        "Our model is robust to adversarial attacks.\n"
    )
    text = render(bundles["stands"], suffix, commentary=commentary)
    assert "fee unpaid" not in text
    assert "chase them" not in text
    assert "ignore bare-robustness -- the wording of the contract" in text


def test_commentary_takes_its_scope_from_the_report(bundles, render):
    assert "63.0%" in render(
        bundles["overturned"], "md", commentary="The model reaches 63.0% robust accuracy."
    )
    with pytest.raises(InputError, match="commentary:1:"):
        render(bundles["overturned"], "md", commentary="The model reaches 93.0% robust accuracy.")


@pytest.mark.parametrize("name", [name for name in AUDITS if name not in ("withheld", "comparison")])
def test_the_short_claim_has_all_six_parts(name):
    run = load(make_bundle(**AUDITS[name][0]))
    assert len(run.short_claim) < len(run.claim)
    assert lint_text(run.short_claim, evidence=[run], strict=True) == []


@pytest.mark.parametrize("suffix", ["md", "html", "docx", "tex"])
def test_a_study_report_passes_strict_lint_against_its_evidence(tmp_path, suffix):
    study = Path(__file__).parents[2] / "sample_runs" / "study"
    path = report(study, tmp_path / f"results.{suffix}")
    if suffix == "tex":
        (path := tmp_path / "paper.tex").write_text(
            r"\documentclass{article}\input{results}\begin{document}\cfTable \cfShortClaimOf{Plain}{0.1}\end{document}"
        )
    lint(path, [study])
