"""Seeds, cohorts, memory and the shortcuts that proposals may take."""

import numpy as np
import pandas as pd
import pytest
import torch
from linear import linear_problem, worst_margin
from torch import nn

import claimforge as cf
from claimforge.gallery import digits
from claimforge.search import searcher

THREAT = cf.Threat("linf", 0.04, (0, 1))


def test_the_same_seed_gives_the_same_rows_and_points():
    model, (x, y) = digits.train(0.1), digits.held_out_rows(80)
    first, again, other = (
        cf.audit(model, x, y, threat=cf.Threat("l2", 0.5, (0, 1)), seed=s) for s in (1, 1, 2)
    )
    pd.testing.assert_frame_equal(first.table(), again.table())
    np.testing.assert_array_equal(first.counterexamples()[1], again.counterexamples()[1])
    assert not first.table().equals(other.table())


def test_several_cohorts_cover_every_row():
    model, x, y = linear_problem(1300)
    run = cf.audit(model, x, y, threat=THREAT)
    assert run.evidence.settings.cohort < 1300
    assert run.result.survivors == (worst_margin(model, x, y, "linf", 0.04) > 0).sum()


def test_more_effort_spends_more_on_each_survivor():
    model, x, y = linear_problem(20)
    spent = [
        cf.audit(model, x, y, threat=THREAT, effort=e).scope.effort.least
        for e in ("quick", "standard", "thorough")
    ]
    assert 0 < spent[0] < spent[1] < spent[2]


def test_a_subsample_is_recorded_under_the_original_row_numbers():
    model, x, y = linear_problem(300)
    run = cf.audit(model, x, y, threat=THREAT, rows=50)
    rows, points = run.counterexamples()
    assert "50 inputs drawn at random from 300" in run.claim
    assert np.abs(points - x[rows].numpy()).max() <= 0.04 + 1e-7
    assert cf.verify(run, model=model)


class Cramped(nn.Module):
    def __init__(self, model, most):
        super().__init__()
        self.model, self.most = model, most

    def forward(self, x):
        if len(x) > self.most:
            raise torch.OutOfMemoryError("out of memory")
        return self.model(x)


@pytest.mark.parametrize("most", [100, 6])
def test_running_out_of_memory_halves_the_batch_and_goes_on(most):
    model, x, y = linear_problem(150)
    run = cf.audit(Cramped(model, most).eval(), x, y, threat=THREAT, effort="quick")
    assert [rung.status for rung in run.rungs] == ["passed"] * 8
    assert most // 2 <= run.evidence.settings.batch_size <= most
    assert run.result.survivors <= (worst_margin(model, x, y, "linf", 0.04) > 0).sum() + 1


def test_bfloat16_proposals_leave_the_count_alone(monkeypatch):
    monkeypatch.setattr(searcher, "gains_by_bfloat16", lambda *_: True)
    model, x, y = linear_problem(100, classes=10)
    run = cf.audit(model, x, y, threat=THREAT)
    assert "bfloat16" in run.evidence.settings.precision
    assert run.result.survivors == (worst_margin(model, x, y, "linf", 0.04) > 0).sum()


def test_a_model_that_squeezes_away_a_batch_of_one():
    model, x, y = linear_problem()
    run = cf.audit(lambda batch: model(batch).squeeze(), x, y, threat=THREAT, batch_size=1, effort="quick")
    assert [rung.status for rung in run.rungs] == ["passed"] * 8


def test_a_tie_is_borderline_and_no_survivor():
    layer = nn.Linear(1, 2)
    layer.load_state_dict({"weight": torch.tensor([[0.0], [1.0]]), "bias": torch.tensor([0.5, 0.0])})
    x = torch.tensor([[0.75], [0.625], [1.0], [0.0], [0.125]])
    run = cf.audit(layer, x, layer(x).argmax(1), threat=cf.Threat("linf", 0.25, (0, 1)))
    assert run.table()["outcome"].tolist() == ["borderline", "broken", "survivor", "survivor", "survivor"]
    assert "1 borderline" in run.claim


def test_a_resumed_audit_does_not_reuse_another_attacks_output(tmp_path):
    model, x, y = linear_problem(60)

    def attack(x, y, eps, only=60):
        x = x.requires_grad_()
        (slope,) = torch.autograd.grad(nn.functional.cross_entropy(model(x), y), x)
        return (x + eps * slope.sign() * (torch.arange(len(x)) < only)[:, None]).clamp(0, 1).detach()

    def interrupt(run):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cf.audit(
            model,
            x,
            y,
            threat=THREAT,
            attack=attack,
            attack_kwargs={"only": 4},
            out=tmp_path,
            on_result=interrupt,
        )
    resumed = cf.audit(model, x, y, threat=THREAT, attack=attack, out=tmp_path)
    assert resumed.audited == cf.audit(model, x, y, threat=THREAT, attack=attack).audited


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": torch.full((60, 20), torch.nan)}, "NaN"),
        ({"x": torch.zeros(60, 7)}, r"cannot take inputs of shape \(7,\)"),
        ({"x": torch.zeros(0, 20), "y": []}, "at least one row"),
        ({"y": [0, 1]}, "60 rows but y has 2"),
        ({"y": np.full(60, 0.5)}, "whole class numbers"),
        ({"model": 3}, "the model must be"),
        ({"threat": cf.Threat("linf", 0.1)}, "needs bounds"),
        ({"threat": cf.Threat("linf", 0.1, (np.zeros(3), np.ones(3)))}, "does not fit"),
        ({"threat": cf.Threat("linf", 0.1, (0, 1), target=9)}, "target must lie"),
        ({"x_adv": torch.zeros(5, 20)}, "x_adv has 5 rows"),
        ({"control": nn.Linear(20, 3)}, "control has 3 classes"),
        ({"surrogate": lambda x: np.zeros((len(x), 5))}, "must give gradients"),
        ({"effort": "huge"}, "unknown effort"),
        ({"device": "abacus"}, "cannot be used"),
        ({"reported": "most"}, "reported must be"),
    ],
)
def test_input_that_cannot_be_audited_names_its_cause(change, cause):
    model, x, y = linear_problem()
    with pytest.raises(cf.InputError, match=cause):
        cf.audit(**{"model": model, "x": x, "y": y, "threat": THREAT} | change)
