"""The committed samples are sound, and are what their README says they are."""

from pathlib import Path

import pypdfium2
import pytest

import claimforge as cf

SAMPLES = Path(__file__).parents[2] / "sample_runs"
VERDICTS = {
    "overturned": "overturned",
    "stands": "stands",
    "withheld": "withheld",
    "true-zero": "stands",
    "table": "overturned",
}


@pytest.mark.parametrize(("name", "verdict"), VERDICTS.items())
def test_a_sample_verifies_and_its_report_passes_strict_lint(render, name, verdict):
    bundle = SAMPLES / name
    checked = cf.verify(bundle)
    assert (checked.problems, checked.verdict) == ([], verdict)
    assert checked.digest in (SAMPLES / f"{name}.html").read_text("utf-8")
    for suffix, syntax in (("md", "markdown"), ("html", "html")):
        assert cf.lint(render(bundle, suffix), format=syntax, evidence=[bundle], strict=True) == []


def test_the_sample_study_verifies_and_fits_in_16_pages():
    checked = cf.verify(SAMPLES / "study")
    assert checked.problems == []
    assert checked.digest in (SAMPLES / "study.html").read_text("utf-8")
    assert len(pypdfium2.PdfDocument(SAMPLES / "study.pdf")) <= 16


def test_the_true_zero_is_one():
    run = cf.load(SAMPLES / "true-zero")
    assert run.result.survivors == run.result.clean_correct > 0


def test_the_draft_fails_before_correction_and_passes_after():
    before, after = (
        cf.lint((SAMPLES / "paper" / name).read_text("utf-8"), evidence=[SAMPLES / "overturned"], strict=True)
        for name in ("before.md", "after.md")
    )
    assert {"absence-as-proof", "masking-verdict"} <= {found.name for found in before}
    assert after == []
