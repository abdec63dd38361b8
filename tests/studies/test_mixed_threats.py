import pytest
from linear import linear_problem
from torch import nn

import claimforge as cf


@pytest.fixture(scope="module")
def mixed():
    model, x, y = linear_problem(30)
    threats = [cf.Threat(norm, 0.3, (0, 1)) for norm in ("l1", "linf")]
    return cf.study({"Net": model}, x, y, threats=threats, effort="quick")


def test_page_one_leads_with_the_norm_that_broke_most(mixed, tmp_path):
    mild, harsh = (mixed.run("Net", 0.3, norm=norm).result.broken for norm in ("l1", "linf"))
    mixed.report(tmp_path / "study.md")
    assert mild < harsh
    assert f"An attacker changed {harsh} of 30" in (tmp_path / "study.md").read_text("utf-8")


def test_the_summary_says_which_figures_are_exact(mixed):
    assert "settled every survivor in 1 of those 2" in " ".join(str(mixed).split())


def test_a_bound_that_two_norms_share_needs_its_norm(mixed):
    with pytest.raises(cf.InputError, match="l1 and linf"):
        mixed.run("Net", 0.3)


def test_a_dense_art_attack_is_refused_under_a_sparse_threat():
    from art.attacks.evasion import FastGradientMethod
    from art.estimators.classification import PyTorchClassifier

    model, x, y = linear_problem(10)
    attack = FastGradientMethod(PyTorchClassifier(model, nn.CrossEntropyLoss(), (20,), 5), eps=0.1)
    with pytest.raises(cf.InputError, match="cannot run under L0"):
        cf.study(model, x, y, threats=[cf.Threat("l0", 2, (0, 1))], attacks={"FGSM": attack}, effort="quick")
