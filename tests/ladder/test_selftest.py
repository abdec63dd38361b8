from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest
import torch
from click.testing import CliRunner

from claimforge.cli.main import main
from claimforge.diagnosis import catalogue
from claimforge.evidence.schema import Kind
from claimforge.gallery import scoring
from claimforge.gallery.base import digits_base
from claimforge.gallery.case import cases


@pytest.fixture(scope="module")
def hundred():
    return digits_base()


@pytest.mark.parametrize("case", cases(), ids=lambda case: case.name)
def test_the_gallery(case, hundred):
    outcome = scoring.examine(case, hundred)
    assert outcome.problem is None, str(outcome.run)
    assert case.kinds or outcome.run.verdict == "stands"


def test_the_gallery_is_large_and_covers_every_kind():
    assert len(scoring.chosen(("broken",))) >= 60
    assert len(scoring.chosen(("healthy",))) >= 25
    assert {case.kinds[0] for case in cases() if case.kinds} >= set(get_args(Kind)) - {"constraints"}


def test_the_command_picks_cases():
    result = CliRunner().invoke(main, ["selftest", "no-attack", "loop-descends", "--rows", "50"])
    assert result.exit_code == 0
    assert [line.split()[:3] for line in result.output.splitlines()[:2]] == [
        ["ok", "no-attack", "stands"],
        ["ok", "loop-descends-the-loss", "overturned"],
    ]
    assert "Misses: 0. False alarms: 0." in result.output


def test_the_command_fails_on_a_miss_and_on_a_false_alarm(monkeypatch):
    (case,) = scoring.chosen(("loop-descends",))
    monkeypatch.setattr(scoring, "cases", lambda: [replace(case, kinds=("budget",)), replace(case, kinds=())])
    result = CliRunner().invoke(main, ["selftest", "--rows", "50"])
    assert result.exit_code == 1
    assert "Misses: 1. False alarms: 1." in result.output


@pytest.mark.parametrize("arguments", [["no-such-case"], ["no-attack", "--device", "abacus"]])
def test_bad_arguments_get_one_line(arguments):
    result = CliRunner().invoke(main, ["selftest", *arguments])
    assert result.exit_code == 2
    assert result.output.startswith("error: ") and result.output.count("\n") == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_the_gallery_on_cuda():
    result = CliRunner().invoke(main, ["selftest", "--device", "cuda"])
    assert result.exit_code == 0, result.output


def test_the_findings_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "findings.md"
    assert page.read_text("utf-8") == CliRunner().invoke(main, ["explain", "findings"]).output


def test_consequences_follow_from_known_findings():
    for entry in catalogue.CATALOGUE.values():
        assert set(entry.follows) <= catalogue.CATALOGUE.keys() - {entry.code}
        assert not any(entry.code in catalogue.CATALOGUE[cause].follows for cause in entry.follows)
