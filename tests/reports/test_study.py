"""One report of a whole table."""

import json

import pypdfium2
import pytest
from studied import exact, noise, problem, small_study, threats

import claimforge as cf


def test_page_one_has_both_facts_the_table_and_the_causes(small, words):
    page_one, table = words(small).partition("Contents")[0], small.table()
    worst = table.query("attack == 'worst case' and eps == 0.08")
    broken = worst["clean_correct"] - worst["survivors"]
    assert "6 of the 12 figures cannot be relied on" in page_one
    assert f"An attacker changed up to {broken.max()} of" in page_one
    row = 100 * table.query("model == 'Ours' and eps == 0.04")["accuracy"]
    assert "0.04 {:.1f} † {:.1f} {:.1f}".format(*row) in page_one
    assert "Where: Noise on every model at every bound" in page_one


@pytest.mark.parametrize("suffix", ["html", "md"])
def test_details_appear_once_and_close_calls_are_named(small, render, suffix):
    text = render(small, suffix).partition("## Findings" if suffix == "md" else "1</span> Findings")[2]
    assert text.count("Remedy") == len(small.findings)
    close = (small.comparisons()["ahead"] == "too close to call").sum()
    assert render(small, suffix).count("too close to call |" if suffix == "md" else "call</td>") == close > 0


def test_a_redacted_study_shows_no_input(small, render):
    assert "Changed field" in render(small, "html")
    assert "Changed field" not in render(small, "html", redact=True)


def test_a_study_is_not_mixed_with_audits(small, bundles, render):
    with pytest.raises(cf.InputError, match="by itself"):
        render([small, bundles["stands"]], "html")


@pytest.mark.parametrize("suffix", ["html", "md", "tex", "docx"])
def test_withheld_cells_and_hostile_names(hostile_text, tmp_path, suffix):
    models, x, y = problem(40)
    wrong = {hostile_text: models["Base"], "Shifted": lambda batch: models["Base"](batch).roll(1, 1)}
    study = cf.study(wrong, x, y, threats=threats([0.04]), attacks={hostile_text: noise}, effort="quick")
    assert study.table().query("model == 'Shifted'")["survivors"].isna().all()
    content = study.report(tmp_path / f"r.{suffix}").read_bytes()
    assert b"<script>" not in content.replace(b"\\<", b"") or (
        suffix == "tex" and b"\\input{secret" not in content
    )
    assert b"cfResult|Shifted" not in content


@pytest.mark.usefixtures("pango")
def test_a_large_table_keeps_to_page_one_and_is_whole_further_on(tmp_path):
    bounds = [0.0002 * 1.7**n for n in range(14)]
    study = small_study(30, threats=threats(bounds), attacks={f"A{n}": exact for n in range(5)})
    pdf = pypdfium2.PdfDocument(study.report(tmp_path / "r.pdf"))
    pages = [page.get_textpage().get_text_range() for page in pdf]
    assert "Which model leads" in pages[0] and "The whole table is under" in pages[0]
    assert len(pages) <= 16
    assert len(json.loads(bytes(pdf.get_attachment(0).get_data()))["audits"]) == 2 * 14 * 6
