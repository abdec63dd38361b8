"""The rules without evidence. The labelled passages beside the benchmarks are the regression suite."""

import runpy
from pathlib import Path

import pytest

import claimforge as cf
from claimforge.linter import explain, rule_codes
from claimforge.linter.rules import RULES, evidence

ROOT = Path(__file__).parents[2]
read_passages = runpy.run_path(str(ROOT / "benchmarks/lint_passages.py"))["read_passages"]

SETUP = "We evaluate with 100-step PGD at L∞ ε = 8/255 on 1,000 test images in [0, 1].\n\n"
FILLER = "The network has ten layers and takes an hour to fit on the usual split of the data. " * 12 + "\n\n"


def found(text, **options):
    return [(d.name, d.severity) for d in cf.lint(text, **options)]


@pytest.mark.parametrize(
    "rule", [rule for rule in RULES if rule not in evidence.RULES], ids=lambda rule: rule.name
)
def test_the_examples_on_each_page_are_true(rule):
    assert rule.code in [d.code for d in cf.lint(rule.bad)]
    assert cf.lint(rule.good, strict=True) == []


@pytest.mark.parametrize(("name", "least"), [("flag", 0.94), ("pass", 0.99)])
def test_labelled_passages(name, least):
    """The rules were tuned on these, so this guards against regressions and measures nothing."""
    passages = list(read_passages(ROOT / f"benchmarks/lint_sentences/{name}.txt"))
    errors = [any(d.severity == "error" for d in cf.lint(p["text"], format=p["format"])) for p in passages]
    assert errors.count(name == "flag") >= least * len(passages) > 500


def test_a_setup_section_scopes_a_number_but_no_verdict():
    result = "## Results\n\nOur model keeps 52.1% robust accuracy."
    assert found(FILLER + result) == [("missing-scope", "error")]
    assert found(SETUP + FILLER + result, strict=True) == []
    assert found(SETUP + FILLER + result + " It is robust to adversarial attacks.") == [
        ("bare-robustness", "error")
    ]


@pytest.mark.parametrize(
    "verdict",
    [
        "Our model is robust to adversarial examples.",
        "TarnNet cannot be fooled by small perturbations.",
        "The classifier is therefore secure against any attack.",
        "These results rule out gradient masking.",
        "We conclude that the defence is provably robust.",
        "PGD found no adversarial example, so the network is safe.",
        "Thanks to its wide first layer, the tumour classifier is immune to gradient-based attacks.",
        "Gradient masking is thereby ruled out.",
        "We saw no warning signs, and conclude that the gradients are not masked.",
    ],
)
def test_a_verdict_is_found_deep_in_a_paper(verdict):
    paper = f"# Title\n\n{FILLER}## Setup\n\n{SETUP}## Analysis\n\n{FILLER}{verdict}\n\n{FILLER}"
    (diagnostic,) = cf.lint(paper)
    assert diagnostic.severity == "error"
    assert paper.splitlines()[diagnostic.line - 1] == verdict


@pytest.mark.parametrize(
    "remark",
    [
        "We have built a proof of concept for black-box attacks on the classifier.",
        "Our filter blocks the majority of adversarial examples.",
        "We discuss the weakness of linear models in resisting adversarial examples.",
        "Our second network is not as vulnerable to adversarial examples.",
        "We reuse the attack that the model was hardened against.",
        "Left: a stop sign with adversarial stickers.",
        "4 Defending against adversarial attacks . . . . . . . . 12",
    ],
)
def test_a_passing_remark_in_a_paper_is_no_error(remark):
    assert "error" not in dict(found(f"{SETUP}{FILLER}## Results\n\n{remark}")).values()


def test_a_readme_leaves_the_threat_model_to_its_paper():
    text = f"This is the code for our paper.\n\n{FILLER}Our method improves adversarial robustness."
    assert found(text) == [("unscoped-comparison", "warning")]


@pytest.mark.parametrize(
    "result",
    ["PGD takes our detector's recall to 0.64.", "Our word error rate under adversarial audio is 14%."],
)
def test_other_metrics_need_scope_too(result):
    assert found(result) == [("missing-scope", "error")]


def test_training_settings_scope_nothing():
    assert found("We train with PGD-7 at L∞ ε = 8/255.\n\nRobust accuracy is 45%.") == [
        ("missing-scope", "error")
    ]


def test_a_passing_mention_of_poisoning_does_not_excuse_the_norm():
    text = f"Poisoning is out of scope.\n\n{FILLER}Robust accuracy is 45% under PGD."
    assert found(text) == [("missing-scope", "error")]


@pytest.mark.parametrize(
    ("missing", "text"),
    [
        ("effort", "PGD at L∞ ε = 8/255 leaves 45% of 500 test images in [0, 1] correct."),
        ("sample", "PGD-20 at L∞ ε = 8/255 leaves 45% accuracy, with pixels in [0, 1]."),
        ("wrapper", "PGD-20 at L∞ ε = 8/255 leaves 45% of 500 test images correct."),
    ],
)
def test_strict_demands_all_six_parts(missing, text):
    (warning,) = cf.lint(text)
    assert (warning.severity, missing in warning.message) == ("warning", True)
    assert found(text, strict=True) == [("partial-scope", "error")]


def test_disputable_cases_are_warnings():
    assert found("The model appears robust to adversarial attacks.") == [("bare-robustness", "warning")]
    comparison = "Our method improves adversarial robustness."
    assert found(FILLER + comparison) == [("unscoped-comparison", "error")]
    assert found(SETUP + FILLER + comparison) == [("unscoped-comparison", "warning")]


def test_a_large_step_is_a_fault_only_when_it_is_fixed():
    assert found("We run PGD with ε = 8/255 and step size 16/255.") == [("inconsistent", "error")]
    assert found("We run APGD with ε = 8/255 and step size 16/255.") == []


def test_a_table_is_reported_once():
    table = "| Model | Clean | PGD | FGSM |\n|---|---|---|---|\n| A | 90 | 40 | 50 |\n| B | 91 | 41 | 51 |\n"
    assert found(table) == [("missing-scope", "error")]


@pytest.mark.parametrize("heading", ["Related work", "Future work", "References", "What we do not claim"])
def test_a_heading_frames_what_is_under_it(heading):
    item = "\n\n- The detector is immune to adversarial attacks."
    assert found(f"## {heading}{item}") == []
    assert found(f"## Features{item}") == [("bare-robustness", "error")]


@pytest.mark.parametrize(
    "text",
    [
        "The hash table is resistant to adversarial inputs. It is secure against any attacker.",
        "Our model is robust. Standard errors are clustered, and the robust regression agrees in 95% of draws.",
        "The server is protected against all attacks, and guarantees that no session can be hijacked.",
    ],
)
def test_other_subjects_are_left_alone(text):
    assert found(text) == found(FILLER.replace("network", "program") + text) == []


def test_explain_takes_codes_and_names_in_any_case():
    assert explain("cl101") == explain("Bare-Robustness") == RULES[0].page()
    assert explain("CL999") is None
    assert all(explain(code).startswith(f"# {code} ") for code in rule_codes())


def test_the_page_of_rules_is_current():
    """To refresh it: python -m claimforge.linter.rules > docs/rules.md"""
    manual = runpy.run_module("claimforge.linter.rules.__main__")["manual"]
    assert (ROOT / "docs/rules.md").read_text(encoding="utf-8") == manual()
