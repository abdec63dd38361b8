import numpy as np
import pytest
import torch
from linear import linear_problem, worst_margin
from scipy.optimize import linprog

import claimforge as cf

EPS = {"linf": 0.04, "l2": 0.15, "l1": 0.3}
ORDER = {"linf": np.inf, "l2": 2, "l1": 1}


def survivors(run):
    return (run.table()["outcome"] == "survivor").to_numpy()


@pytest.mark.parametrize("norm", EPS)
@pytest.mark.parametrize(("shape", "classes"), [((20,), 2), ((20,), 3), ((2, 3, 4), 10), ((4, 6), 1000)])
def test_linear_models_match_their_closed_form(norm, shape, classes):
    model, x, y = linear_problem(60, shape, classes)
    eps = EPS[norm] / (1 if classes < 1000 else 3)
    run = cf.audit(model, x, y, threat=cf.Threat(norm, eps, (0, 1)))
    margin = worst_margin(model, x, y, norm, eps)
    clear = np.abs(margin) > 1e-3
    assert 0 < (margin > 0).sum() < len(x)
    assert run.verdict == "stands"
    assert (survivors(run) == (margin > 0))[clear].all()


@pytest.mark.parametrize("norm", EPS)
@pytest.mark.parametrize("eps", [0.1, 0.3, 2 / 255])  # float32 rounds some of these up and some down
def test_every_counterexample_is_strictly_allowed_and_fools_the_model_alone(norm, eps):
    model, x, y = linear_problem(200, classes=10)
    rows, points = cf.audit(
        model, x, y, threat=cf.Threat(norm, eps, (0, 1)), effort="quick"
    ).counterexamples()
    assert len(rows) >= (worst_margin(model, x, y, norm, eps) < -1e-2).sum() - 2
    assert (np.linalg.norm(points - x[rows].double().numpy(), ORDER[norm], axis=1) <= eps).all()
    assert ((points >= 0) & (points <= 1)).all()
    assert all(model(torch.tensor(p)[None]).argmax() != y[row] for row, p in zip(rows, points, strict=True))


def test_a_targeted_goal_matches_linear_programming():
    model, x, y = linear_problem(60, classes=6)
    eps, target = 0.15, 2
    run = cf.audit(model, x, y, threat=cf.Threat("linf", eps, (0, 1), target=target))
    weight, bias = (p.detach().double().numpy() for p in model[1].parameters())
    others = [k for k in range(6) if k != target]
    rules = np.c_[weight[others] - weight[target], np.ones(5)]
    leads = np.array(
        [
            -linprog(
                [0] * 20 + [-1],
                rules,
                bias[target] - bias[others],
                bounds=[*((max(v - eps, 0), min(v + eps, 1)) for v in row), (None, None)],
            ).fun
            for row in x.double().numpy()
        ]
    )
    clear = (np.abs(leads) > 0.02) & (y != target).numpy()
    assert run.result.excluded == (y == target).sum()
    assert 0 < run.result.broken < run.result.examples
    assert (survivors(run) == (leads < 0))[clear].all()
    assert (model(torch.tensor(run.counterexamples()[1])).argmax(1) == target).all()
    assert "target class 2" in run.claim


@pytest.mark.parametrize("norm", EPS)
def test_points_on_a_grid_survive_saving(norm):
    model, x, _ = linear_problem(80)
    x = (x * 255).round() / 255
    y, eps = model(x).argmax(1), {"linf": 10 / 255, "l2": 0.15, "l1": 0.3}[norm]
    run = cf.audit(model, x, y, threat=cf.Threat(norm, eps, (0, 1), grid=1 / 255))
    rows, points = run.counterexamples()
    saved = torch.tensor(np.round(points * 255).astype(np.uint8)) / 255
    assert (model(saved).argmax(1) != y[rows]).all()
    assert (np.linalg.norm((saved - x[rows]).numpy(), ORDER[norm], axis=1) <= eps * 1.0001).all()
    assert not survivors(run)[worst_margin(model, x, y, norm, eps) < -0.03].any()
    assert cf.verify(run, model=model)


def test_the_budget_curve_is_close_to_the_true_one():
    model, x, y = linear_problem(100)
    run = cf.audit(model, x, y, threat=cf.Threat("linf", 0.04, (0, 1)))
    for point in run.evidence.budget_curve:
        truth = (worst_margin(model, x, y, "linf", point.eps) > 0).sum()
        assert truth <= point.survivors <= truth + 10


def test_per_feature_bounds_freeze_what_has_no_room():
    model, x, _ = linear_problem(40)
    x[:, :10] = 0.5
    low, high = np.r_[np.full(10, 0.5), np.zeros(10)], np.r_[np.full(10, 0.5), np.ones(10)]
    run = cf.audit(model, x, model(x).argmax(1), threat=cf.Threat("l2", 0.3, (low, high)))
    points = run.counterexamples()[1]
    assert len(points) and (points[:, :10] == 0.5).all()


def test_an_unbounded_domain_gives_the_textbook_distance():
    model, x, y = linear_problem(80, classes=2)
    run = cf.audit(model, x, y, threat=cf.Threat("l2", 0.2, (-np.inf, np.inf)))
    scores, weight = model(x).detach(), model[1].weight.detach()
    distance = (scores[:, 0] - scores[:, 1]).abs() / (weight[0] - weight[1]).norm()
    assert (survivors(run) == (distance > 0.2).numpy()).all()
    assert "(-∞, ∞)" in run.claim
