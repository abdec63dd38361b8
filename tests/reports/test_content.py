"""What a report says, and what it must not."""

import re

import pytest
from synthetic import FINDINGS, make_bundle

from claimforge.claims.wording import percent
from claimforge.evidence import schema
from claimforge.evidence.bundle import Bundle
from claimforge.reports import charts
from claimforge.reports.measurements import measured


def survivor_rate(bundle):
    return percent(bundle.evidence.result.survivors / bundle.evidence.result.examples)


def test_page_one_sets_the_reported_figure_against_the_verified_one(bundles, words):
    bundle = bundles["overturned"]
    page_one = words(bundle).partition("Contents")[0]
    assert "cannot be relied on" in page_one
    assert f"overturned; do not cite {percent(bundle.evidence.audited.reported)}" in page_one
    assert bundle.evidence.claim.replace("`", "") in page_one
    assert re.search("Attack .* Effort .* Bound .* Norm .* Sample .* Wrapper ", page_one)
    assert bundle.evidence.findings[0].remedy in page_one


def test_stands_is_not_called_safe(bundles, words):
    text = words(bundles["stands"])
    assert "It does not mean that the model is safe" in text.partition("Contents")[0]
    assert all(
        "not" in sentence for sentence in text.split(". ") if re.search("safe|secure|robust\\b", sentence)
    )


@pytest.mark.parametrize("suffix", ["html", "md", "tex"])
def test_a_withheld_report_gives_no_result(bundles, render, words, suffix):
    def text(verdict):
        found = words(bundles[verdict]) if suffix == "html" else render(bundles[verdict], suffix)
        return found.replace("\\%", "%")

    assert survivor_rate(bundles["withheld"]) in text("stands")
    assert not re.search(r"\d\.\d%|Survivors (against|\d)", text("withheld"))


def test_a_withheld_report_still_lists_its_counterexamples(bundles, words):
    assert "Verified counterexamples 6 of the 53" in words(bundles["withheld"])


def test_a_true_zero_has_an_undefined_mean(words):
    text = words(make_bundle(hardness=20))
    assert "Mean distance (none broken) undefined" in text
    assert "Mean distance (none valid) undefined" in text
    assert "placeholder" in text
    assert "Nearest wrong answers, beyond the bound" in text
    assert "Verified counterexamples" not in text
    assert not re.search(r"\b(nan|NaN|None|inf)\b(?! added)", text)


def test_an_audit_without_an_evaluation_reports_none(words):
    text = words(make_bundle(audited=False))
    assert "No earlier evaluation was submitted" in text
    assert "Reported" not in text


def test_a_minimum_norm_attack_is_not_blamed_for_points_beyond_the_bound(bundles, words):
    base = bundles["stands"]
    found = {"kind": "minimum-norm", "reported": None, "accuracy": 0.0, "claimed_successes": 179}
    audited = base.evidence.audited.model_copy(update=found)
    page_one = words(Bundle(base.evidence.model_copy(update={"audited": audited}), base.rows, {}))
    assert "It reported 179 successes, with 53 valid within the bound." in page_one
    assert " 0.0%" not in page_one


def test_a_check_that_did_not_run_is_listed_as_untested(bundles, words):
    rungs = [rung for rung in bundles["stands"].evidence.rungs if rung.name != "budget-curve"]
    rungs[3] = rungs[3].model_copy(update={"status": "crashed", "summary": "It ran out of memory."})
    untested = words(make_bundle(rungs=rungs)).partition("gives no evidence")[2]
    assert "Controls (crashed) It ran out of memory." in untested
    assert "Budget curve This check was not part of the audit." in untested


def test_records_show_only_their_changed_fields(tabular, words):
    text = words(tabular)
    assert "reported 94 successes, an apparent success rate of 94.0%" in text
    assert "but only 3 (3.0%) were valid records" in text
    assert "debt <= income 60 age changed 31" in text
    assert "Changed field Clean Altered job clerk pilot income 52,000.5 52,000.8 Row" in text


def test_results_by_class_add_up(bundles, words):
    bundle = bundles["stands"]
    rows = re.findall(r"class \d (\d+) (\d+) (\d+)", words(bundle).partition("Results by class")[2])
    result = bundle.evidence.result
    totals = [sum(map(int, column)) for column in zip(*rows, strict=True)]
    assert totals == [result.examples, result.clean_correct, result.survivors]


def test_the_distance_chart_splits_at_the_bound(bundles):
    bundle = bundles["stands"]
    beyond = (bundle.rows["distance"] > bundle.evidence.threat.eps).sum()
    alt = charts.distances(bundle.evidence, bundle.rows).alt
    assert "audited attack: 200 within the bound, 0 beyond" in alt
    assert f"{bundle.evidence.result.broken} within the bound, {beyond} beyond" in alt


def test_an_undefined_probe_is_not_drawn_as_zero():
    probes = [
        schema.Probe(path="exact", scale=0.1, agreement=None),
        schema.Probe(path="smooth", scale=0.1, agreement=0.9),
    ]
    chart = charts.probes(make_bundle(probes=probes).evidence)
    assert chart.alt == "Line chart of agreement. smooth: 0.9 to 0.9."
    assert any(key.label.startswith("exact: undefined") for key in chart.legend)
    assert charts.probes(make_bundle(probes=probes[:1]).evidence) is None


def test_measurements_of_any_shape_are_laid_out():
    found = measured(
        {
            "mean_distance": None,
            "by_source": {"pgd": {"rows": 2000, "fired": True}, "square": {"rows": 3, "fired": False}},
            "range": {"low": 0.123456, "eps_steps": list(range(14))},
        }
    )
    assert found.values == [
        ("Mean distance", "undefined"),
        ("Range: low", "0.1235"),
        ("Range: ε steps", "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 and 2 more"),
    ]
    assert found.tables[0].rows == [["PGD", "2,000", "yes"], ["Square", "3", "no"]]
    assert measured({f"key_{n}": n for n in range(500)}).cut


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"name": "vit", "hardness": 2}, "can be read side by side"),
        ({"eps": 4 / 255}, "These audits of one model differ in the bound."),
        ({"name": "vit", "seed": 1}, "differ in the sample, so their figures do not rank the models"),
        ({"verdict": "withheld"}, "nothing to compare"),
    ],
)
def test_a_comparison_says_whether_its_figures_compare(render, other, expected):
    assert expected in render([make_bundle(), make_bundle(**other)], "md")


def test_a_report_does_not_grow_with_the_rows(bundles, render):
    assert len(render(make_bundle(rows=10_000), "html")) < 1.1 * len(render(bundles["stands"], "html"))


def test_page_one_says_what_happened_to_the_model(bundles, words):
    fallen = make_bundle(hardness=0.001)
    result, page_one = fallen.evidence.result, words(fallen).partition("Contents")[0]
    assert (fallen.evidence.verdict, result.survivors) == ("stands", 0)
    assert f"An attacker changed {result.broken} of {result.clean_correct} correct answers" in page_one
    assert "Do not rely on this model" in page_one and "found no counterexample" not in page_one
    assert "These attacks changed no correct" in words(make_bundle(hardness=20)).partition("Contents")[0]
    assert "An attacker changed 53 of 179" in words(list(bundles.values())).partition("Contents")[0]
    assert "An attacker changed" not in words(bundles["withheld"])


def test_a_note_that_follows_from_the_cause_stands_under_it(render):
    cause = FINDINGS["overturned"]
    note = cause.model_copy(
        update={"code": "echo", "title": "Echo", "severity": "note", "follows": cause.code}
    )
    bundle = make_bundle("overturned", findings=[cause, note])
    page = render(bundle, "html")
    assert page.count('<article class="finding') == 1 and "<li>Echo" in page
    assert "Findings: 1 error." in page
    assert "\n  - Follows from it: Echo." in render(bundle, "md")
