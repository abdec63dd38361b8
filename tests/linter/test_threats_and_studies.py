"""Evidence of narrower threats, of proofs, and of studies."""

from functools import partial

import pytest
from studied import small_study
from synthetic import make_bundle

import claimforge as cf
from claimforge.claims.table import ResultsTable
from claimforge.evidence.schema import MaskRecord

lint = partial(cf.lint, reader="stock")
SETUP = "We attack 200 test images in [0, 1] with PGD at L∞ ε = 8/255.\n\n"
RESULT = "Our model keeps 63.0% robust accuracy."


def errors(text, evidence, **options):
    return [d.code for d in lint(text, evidence=[evidence], **options) if d.severity == "error"]


def bundle_with(part, **fields):
    bundle = make_bundle("stands", 200)
    changed = getattr(bundle.evidence, part).model_copy(update=fields)
    bundle.evidence = bundle.evidence.model_copy(update={part: changed})
    return bundle


@pytest.mark.parametrize(
    ("fields", "statement"),
    [
        ({"top_k": 5}, "We report top-5 accuracy."),
        (
            {"mask": MaskRecord.model_construct(least_free=9, most_free=9, values=64, per_row=False)},
            "A mask keeps the border fixed.",
        ),
        ({"reject": -1}, "A rejected input is no counterexample."),
    ],
)
def test_a_narrower_threat_must_be_stated(fields, statement):
    bundle = bundle_with("threat", **fields)
    assert errors(SETUP + RESULT, bundle) == ["CL408"]
    assert errors(f"{SETUP}{statement} {RESULT}", bundle) == []


def test_top_k_is_not_top_1():
    bundle, wording = (
        bundle_with("threat", top_k=5),
        SETUP + "Our model keeps {}% top-{} accuracy under attack.",
    )
    assert errors(wording.format(63.0, 5), bundle) == []
    assert errors(wording.format(66.0, 5), bundle) == ["CL401"]
    assert errors(wording.format(63.0, 1), bundle) == ["CL408"]
    assert errors(wording.format(41.0, 1), bundle) == []


@pytest.mark.parametrize(
    ("norm", "wording"),
    [
        ("patch", "Under a {0}×{0} patch attack, our model keeps 63.0% accuracy."),
        ("patch", "Our model keeps 63.0% robust accuracy against a patch of side {0}."),
        ("l0", "At L0 ε = {0}, our model keeps 63.0% accuracy."),
        ("l0", "With an L0 attack that changes at most {0} pixels, our model keeps 63.0% accuracy."),
    ],
)
def test_patches_and_sparse_changes(norm, wording):
    bundle = bundle_with("threat", norm=norm, eps=3)
    assert [(c.text, c.status) for c in cf.claims(wording.format(3), evidence=[bundle], reader="stock")] == [
        ("63.0%", "supported")
    ]
    assert "CL401" not in errors(wording.format(3), bundle)
    assert "CL401" in errors(wording.format(5), bundle)
    assert "CL401" in errors(wording.format(3), bundle_with("threat", norm="l2", eps=3))


@pytest.mark.parametrize(
    "wording",
    [
        "Our model has a certified accuracy of {share}% at L∞ ε = {eps}.",
        "At L∞ ε = {eps}, a solver proved that no counterexample exists for {count} of 200 images.",
        "Our model is provably robust on {count} of 200 images at L∞ ε = {eps}.",
    ],
)
def test_proved_stands_for_exactly_that_count_and_threat(wording):
    bundle, true = bundle_with("result", proved=100), {"share": 50.0, "count": 100, "eps": "8/255"}
    assert errors(SETUP + wording.format(**true), bundle) == []
    assert errors(SETUP + wording.format(**true | {"share": 63.0, "count": 126}), bundle) == ["CL401"]
    assert errors(SETUP + wording.format(**true | {"eps": "16/255"}), bundle) == ["CL401"]
    assert "CL401" in errors(SETUP + wording.format(**true), bundle_with("result", proved=0))


def test_a_proof_for_some_inputs_is_none_for_the_model():
    text = SETUP + "We use a MILP solver. Our model is provably robust."
    (found,) = (d for d in lint(text, evidence=[bundle_with("result", proved=100)]) if d.severity == "error")
    assert (found.code, "100 of 200" in found.message) == ("CL104", True)


def test_a_certificate_of_the_authors_own_is_not_held_against_the_evidence():
    text = SETUP + "With randomised smoothing, our model has a certified accuracy of 31.0%."
    assert errors(text, make_bundle("stands", 200)) == []


@pytest.fixture(scope="module")
def study():
    return small_study(seeds=[0, 1, 2])


@pytest.fixture(scope="module")
def table(study):
    return ResultsTable(study.bundle)


def figure(table, model, attack):
    return f"{100 * table.at(model, table.bounds[1], attack).share:.1f}"


def test_a_study_checks_each_cell_and_the_mean_over_seeds(study, table, tmp_path):
    assert any(len(set(entry.shares)) > 1 for entry in table.audited)
    columns = ["Exact", "Noise", "worst case"]
    rows = [f"| {m} | {' | '.join(figure(table, m, attack) for attack in columns)} |\n" for m in table.models]
    text = (
        f"Accuracy at L∞ ε = 0.04:\n\n| Model | {' | '.join(columns)} |\n|---|---|---|---|\n{''.join(rows)}"
    )
    study.report(tmp_path / "results.tex")
    for evidence in (study, tmp_path / "results.tex"):
        assert [c.status for c in cf.claims(text, evidence=[evidence], reader="stock")] == ["supported"] * 6
        wrong = text.replace(f"| {figure(table, 'Ours', 'Noise')} |", "| 12.3 |")
        assert "CL401" in errors(wrong, evidence)
    wording = "At L∞ ε = 0.04, Base keeps {}% accuracy under Noise."
    assert "CL401" not in errors(wording.format(figure(table, "Base", "Noise")), study)
    assert "CL401" in errors(wording.format(figure(table, "Base", "worst case")), study)


@pytest.mark.parametrize("inputs", [True, False])
def test_named_macros_are_read_as_their_values(study, tmp_path, inputs):
    study.report(tmp_path / "results.tex")
    preamble = (tmp_path / "results.tex").read_text("utf-8") if inputs else ""

    def codes(body):
        text = rf"\documentclass{{article}}{preamble}\begin{{document}}\cfShortClaimOf{{Ours}}{{0.04}} {body}"
        return [d.code for d in lint(text, format="latex", evidence=[study])]

    wording = r"At $\epsilon=0.04$, Base keeps \cfResult%s{Base}{worst case}{%s} accuracy in the worst case."
    assert codes(wording % ("", "0.04")) == codes(wording % ("[results]", "0.04")) == []
    assert codes(wording % ("", "0.08")) == ["CL401"]
    assert codes(wording % ("", "0.5")) == ["CL903"]
    assert codes(r"\cfClaimOf{Base}{0.02} \cfTable") == []
    gain = r"In the worst case at $\epsilon=0.04$, Base is \cfDifference{Base}{Ours}{%s} above Ours."
    assert codes(gain % "0.04") == []
