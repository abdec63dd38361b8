from dataclasses import replace
from pathlib import Path

import pytest
import torch
from agreement import check_that_the_numbers_agree
from click.testing import CliRunner

import claimforge as cf
from claimforge import arguments
from claimforge.adapters.served import ServedModel
from claimforge.cli.main import main
from claimforge.diagnosis import catalogue
from claimforge.gallery import scoring
from claimforge.gallery.base import digits_base
from claimforge.gallery.case import cases


@pytest.fixture(scope="module")
def hundred():
    return digits_base()


@pytest.fixture
def outside_the_domain(monkeypatch):
    """Collects how far beyond its box the served model is asked. A private copy has no `clip`."""
    excess, prepare, fitted = [], ServedModel.prepare, arguments.fitted_space
    spaces = []

    def guarded(served, points):
        if served.clip:
            low, high = spaces[-1].low, spaces[-1].high
            excess.append(float(torch.maximum(low - points, points - high).detach().max()))
        return prepare(served, points)

    monkeypatch.setattr(arguments, "fitted_space", lambda *given: spaces.append(fitted(*given)) or spaces[-1])
    monkeypatch.setattr(ServedModel, "prepare", guarded)
    return excess


@pytest.mark.parametrize("case", cases(), ids=lambda case: case.name)
def test_the_gallery(case, hundred, outside_the_domain):
    outcome = scoring.examine(case, hundred)
    run, codes = outcome.run, [finding.code for finding in outcome.run.findings]
    assert outcome.problem is None, str(run)
    assert set(case.codes) <= set(codes), str(run)
    assert codes[0] == case.codes[0] if case.kinds else run.verdict == "stands", str(run)
    assert max(outside_the_domain) <= 0
    assert cf.verify(run).problems == []
    check_that_the_numbers_agree(run)


def test_the_gallery_expects_every_finding():
    assert {code for case in cases() for code in case.codes} == catalogue.CATALOGUE.keys()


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


@pytest.mark.parametrize("words", [["no-such-case"], ["no-attack", "--device", "abacus"]])
def test_bad_arguments_get_one_line(words):
    result = CliRunner().invoke(main, ["selftest", *words])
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
