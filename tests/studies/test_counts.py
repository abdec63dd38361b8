"""A study's counts against closed forms, and what it shares between cells."""

import numpy as np
import pytest
import torch
from art.attacks.evasion import FastGradientMethod
from art.estimators.classification import PyTorchClassifier
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from studied import BOUNDS, exact, noise, problem, small_study, survive, threats
from torch import nn

import claimforge as cf
from claimforge.ladder.rungs import proof


def worst_cases(study):
    table = study.table()
    return table[table["attack"] == "worst case"].set_index(["model", "norm", "eps"])["survivors"]


def test_every_count_is_the_closed_form(study):
    models, x, y = problem()
    table = study.table().set_index(["model", "eps", "attack"])
    assert len(table) == 2 * 3 * 3
    for name, model in models.items():
        for eps in BOUNDS:
            truth, cells = survive(model, x, y, eps), table.loc[name].loc[eps]
            assert (study.run(name, eps).table()["outcome"] == "survivor").tolist() == truth.tolist()
            assert cells["survivors"]["Exact"] == truth.sum() < cells["survivors"]["Noise"]
            assert cells["verdict"].to_dict() == {
                "Exact": "stands",
                "Noise": "overturned",
                "worst case": "stands",
            }


def test_two_norms_without_attacks():
    models, x, y = problem(40)
    given = threats((0.05, 0.02)) + threats((0.1, 0.2), "l2")
    counts = worst_cases(cf.study(models, x, y, threats=given, effort="quick"))
    assert len(counts) == 8
    for (name, norm, eps), count in counts.items():
        assert count == survive(models[name], x, y, eps, norm).sum()


def test_one_cause_behind_many_cells_is_one_finding(study):
    errors = [finding for finding in study.findings if finding.severity == "error"]
    assert [finding.where for finding in errors] == ["Noise on every model at every bound"]


def test_a_difference_is_tested_on_pairs(study):
    models, x, y = problem()
    for row in study.comparisons().itertuples():
        first, second = (survive(models[name], x, y, row.eps) for name in (row.first, row.second))
        wins, losses = int((first & ~second).sum()), int((second & ~first).sum())
        assert row.difference == pytest.approx((wins - losses) / len(x))
        assert row.p_value == pytest.approx(binomtest(wins, wins + losses).pvalue)
        assert row.low < row.difference < row.high
        assert (row.ahead == "too close to call") == (row.p_value >= 0.05)


class Trapdoor(nn.Module):
    """Right everywhere, except at one point that no search would try, and far away."""

    def __init__(self, slope=0.0):
        super().__init__()
        self.slope = slope

    def forward(self, x):
        at_door = torch.tensor([max(map(abs, row)) < 1e-6 for row in (x - 0.5 - KEY).tolist()])
        lead = 1 - 2 * at_door.float() - self.slope * (x - 0.5) @ KEY.sign() - 40 * (x[:, 0] - 0.8).relu()
        return torch.stack([lead, torch.zeros_like(lead)], 1)


KEY = 0.01 * torch.tensor([1.0, -1, 1, 1, -1, -1] * 4)
CENTRES, ZEROS = torch.full((12, 24), 0.5), torch.zeros(12, dtype=torch.int64)


def test_a_point_from_a_smaller_bound_counts_at_every_larger_one():
    def lucky(x, y, eps):
        return torch.as_tensor(x) + KEY * (eps < 0.015)

    study = cf.study(
        Trapdoor(), CENTRES, ZEROS, threats=threats((0.005, 0.011, 0.05)), attacks={"Lucky": lucky}
    )
    assert [study.run("Trapdoor", eps).result.broken for eps in (0.005, 0.011, 0.05)] == [0, 12, 12]
    assert cf.verify(study)


def test_a_point_for_one_model_is_tried_on_the_others():
    models = {"Hidden": Trapdoor(), "Open": Trapdoor(slope=4.17)}
    alone = cf.audit(models["Hidden"], CENTRES, ZEROS, threat=threats([0.01])[0], effort="quick")
    study = cf.study(models, CENTRES, ZEROS, threats=threats([0.01]), effort="quick")
    assert (alone.result.broken, study.run("Hidden", 0.01).result.broken) == (0, 12)
    assert "the study's other models" in study.run("Hidden", 0.01).claim


def test_an_art_attack_is_built_again_for_each_model_and_bound():
    models, x, y = problem(40)

    def build(model, eps):
        wrapped = PyTorchClassifier(model, nn.CrossEntropyLoss(), (20,), 5, clip_values=(0, 1))
        return FastGradientMethod(wrapped, eps=eps)

    given = build(models["Base"], 0.02)
    attacks = {"Object": given, "Builder": build}
    study = cf.study(models, x, y, threats=threats((0.02, 0.06)), attacks=attacks, effort="quick")
    assert (given.eps, given.estimator.model) == (0.02, models["Base"])
    for row in study.table().query("attack != 'worst case'").itertuples():
        model = models[row.model]
        points = torch.tensor(build(model, row.eps).generate(x.numpy(), np.eye(5)[y]))
        assert row.survivors == ((model(x).argmax(1) == y) & (model(points).argmax(1) == y)).sum()


def test_seeds_rerun_the_attack_and_repeat():
    first, second = (
        small_study(attacks={"Noise": noise}, threats=threats([0.2]), seeds=[0, 1, 2]).table()
        for _ in range(2)
    )
    assert first.equals(second)
    runs = first.query("attack == 'Noise' and model == 'Base'")
    assert runs["seed"].tolist() == [0, 1, 2] and runs["survivors"].nunique() > 1


def test_a_stopped_study_resumes_from_what_it_saved(study, tmp_path, monkeypatch):
    from claimforge.studies.measuring import Table

    def stop(self):
        raise KeyboardInterrupt

    calls, forward = [], nn.Linear.forward
    monkeypatch.setattr(nn.Linear, "forward", lambda self, x: calls.append(len(x)) or forward(self, x))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Table, "_pool", stop)
        small_study(out=tmp_path / "run")
    with pytest.raises(cf.InputError, match="unfinished"):
        cf.load(tmp_path / "run")
    with pytest.raises(cf.InputError, match="different audit"):
        small_study(out=tmp_path / "run", threats=threats([0.02]))
    calls.clear()
    resumed = small_study(out=tmp_path / "run")
    assert resumed.table().equals(study.table())
    saved = sum(calls)
    calls.clear()
    small_study()
    assert saved < sum(calls) - 1000


def test_max_queries_holds_for_each_model():
    models, x, y = problem(30)
    asked = dict.fromkeys(models, 0)

    def counting(name):
        def answer(batch):
            asked[name] += len(batch)
            return models[name](torch.as_tensor(batch)).detach().numpy()

        return answer

    given = {name: counting(name) for name in models}
    study = cf.study(given, x.numpy(), y.numpy(), threats=threats((0.02, 0.08)), max_queries=30_000)
    assert study.verdict == "stands" and 5000 < max(asked.values()) <= 30_000
    with pytest.raises(cf.InputError, match="needs at least"):
        cf.study(given, x.numpy(), y.numpy(), threats=threats(), max_queries=4000)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"attacks": {"Fixed": lambda x, y, eps: x}}, "same model every time"),
        ({"attacks": {"worst case": exact}}, "column of the study's own"),
        ({"attacks": {"PGD": exact, "pgd": exact}}, "name of its own"),
        ({"threats": threats((0.1, 0.1))}, "2 times"),
        ({"threats": [cf.Threat("linf", 0.1, (0, 1)), cf.Threat("linf", 0.2, (0, 2))]}, "differ in"),
        ({"threats": []}, "list of claimforge.Threat"),
        ({"seeds": 3}, "list of different whole numbers"),
        ({"x_adv": np.zeros((80, 20))}, "one attack at one bound"),
    ],
)
def test_a_table_that_makes_no_sense_is_refused(options, said):
    with pytest.raises(cf.InputError, match=said):
        small_study(**options)


def test_proofs_hold_at_each_bound_and_verify():
    models, x, y = problem(40)
    x, y, truth = x.double().numpy(), y.numpy(), [survive(models["Base"], x, y, eps).sum() for eps in BOUNDS]
    model = LogisticRegression()
    model.coef_, model.intercept_ = (
        part.detach().double().numpy() for part in models["Base"][1].parameters()
    )
    model.classes_ = np.arange(5)
    study = cf.study(model, x, y, threats=threats(), attacks={"Still": lambda x, y, eps: x}, effort="quick")
    assert study.table()["proved"].tolist() == np.repeat(truth, 2).tolist()
    assert cf.verify(study, model=model).problems == []
    (smallest,) = (rung for rung in study.run("LogisticRegression", BOUNDS[0]).rungs if rung.name == "proof")
    assert f"For {truth[1]}, that follows from the proof at a larger bound" in smallest.summary


def test_a_pooled_counterexample_withdraws_the_proofs_that_it_contradicts(monkeypatch):
    monkeypatch.setattr(proof, "is_candidate", lambda served: True)
    monkeypatch.setattr(proof, "rebuild", lambda served, x: None)
    monkeypatch.setattr(proof, "_settle", lambda audit, model, rows, seconds: np.zeros(len(rows), np.int64))
    given = {"threats": threats((0.005, 0.011)), "effort": "quick"}
    assert cf.study(Trapdoor(), CENTRES, ZEROS, **given).table()["proved"].tolist() == [12, 12]
    study = cf.study(Trapdoor(), CENTRES, ZEROS, attacks={"Key": lambda x, y, eps: x + KEY}, **given)
    assert not study.table()["proved"].any() and cf.verify(study)


def test_an_art_attack_with_a_foreign_eps_is_announced_once(capsys):
    wrapped = PyTorchClassifier(problem()[0]["Base"], nn.CrossEntropyLoss(), (20,), 5, clip_values=(0, 1))
    small_study(20, attacks={"FGSM": FastGradientMethod(wrapped, eps=8)}, threats=threats((0.02, 0.04)))
    assert capsys.readouterr().err.count("FGSM has eps=8, which is none of the study's bounds") == 1
