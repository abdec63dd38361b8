"""Rejection, top-k, masks, sparse changes and patches, each against its exact answer on a linear model."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from linear import linear_problem, worst_margin
from scipy.optimize import linprog
from torch import nn

import claimforge as cf
from claimforge.threat.goal import Accepted
from claimforge.threat.norms import NORMS


class Opaque(nn.Module):
    """Hides that the model is linear, so that the search and not a solver must find the answer."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x).sinh().asinh()


def survivors(run):
    return (run.table()["outcome"] == "survivor").to_numpy()


def size(norm, changed):
    """Of one change, with its channels first."""
    places = np.argwhere(changed.reshape((1, 1, *changed.shape)[-3:]).any(0))
    return len(places) if norm == "l0" else (np.ptp(places, axis=0) + 1).max()


def assert_sparse_and_wrong(run, model, x, y, norm, eps):
    rows, points = run.counterexamples()
    assert len(rows)
    assert all(size(norm, point != x[row].numpy()) <= eps for row, point in zip(rows, points, strict=True))
    assert ((points >= 0) & (points <= 1)).all()
    assert (model(torch.tensor(points)).argmax(1) != y[rows]).all()


def best_lead(model, row, eps, winners, losers):
    """The most by which every winner can lead every loser, within L∞ eps of the row."""
    weight, bias = (p.detach().double().numpy() for p in model[1].parameters())
    up, down = np.array(list(itertools.product(winners, losers))).T
    box = [(max(value - eps, 0), min(value + eps, 1)) for value in row.flatten().tolist()]
    rules = np.c_[weight[down] - weight[up], np.ones(len(up))]
    return -linprog([0] * len(box) + [-1], rules, bias[up] - bias[down], bounds=[*box, (None, None)]).fun


SPARSE = [
    ("l0", (200,), 1),
    ("l0", (3, 16, 16), 1),
    ("l0", (30, 30), 2),
    ("patch", (1, 20, 20), 2),
    ("patch", (300,), 3),
]


@pytest.mark.parametrize(("norm", "shape", "eps"), SPARSE)
def test_sparse_threats_match_their_closed_form(norm, shape, eps):
    model, x, y = linear_problem(40, shape, classes=4)
    run = cf.audit(Opaque(model), x, y, threat=cf.Threat(norm, eps, (0, 1)))
    margin = worst_margin(model, x, y, norm, eps)
    assert 0 < (margin > 0).sum() < len(x)
    assert run.verdict == "stands"
    assert (survivors(run) == (margin > 0))[np.abs(margin) > 1e-3].all()
    assert_sparse_and_wrong(run, model, x, y, norm, eps)
    assert cf.verify(run, model=Opaque(model))


@pytest.mark.parametrize("norm", ["l0", "patch"])
@pytest.mark.parametrize(("access", "missed"), [("scores", 1), ("labels", 4)])
def test_sparse_threats_need_no_gradient(norm, access, missed):
    model, x, y = linear_problem(30, (1, 10, 10), classes=3)

    def served(points):
        scores = model(torch.tensor(points)).detach().numpy()
        return scores if access == "scores" else scores.argmax(1)

    run = cf.audit(served, x.numpy(), y.numpy(), threat=cf.Threat(norm, 2, (0, 1)))
    assert 0 <= run.result.survivors - (worst_margin(model, x, y, norm, 2) > 0).sum() <= missed
    assert_sparse_and_wrong(run, model, x, y, norm, 2)


def test_the_channels_of_a_pixel_are_one_position_wherever_they_stand():
    model, x, y = linear_problem(30, (3, 16, 16), classes=3)
    last = cf.audit(
        lambda images: model(images.permute(0, 3, 1, 2)),
        x.permute(0, 2, 3, 1),
        y,
        threat=cf.Threat("l0", 1, (0, 1)),
    )
    assert (survivors(last) == (worst_margin(model, x, y, "l0", 1) > 0)).all()


def test_a_category_is_one_position_and_a_frozen_field_none():
    generator = np.random.default_rng(0)
    table = pd.DataFrame({name: generator.random(60) for name in "abc"})
    table["kind"] = generator.choice(["low", "middle", "high"], 60)
    worth = {"low": -0.4, "middle": 0.0, "high": 0.4}

    def score(rows):
        return (0.3 * rows["a"] + 0.2 * rows["b"] + 3 * rows["c"] + rows["kind"].map(worth) - 1.75).to_numpy(
            float
        )

    def model(rows):
        return np.c_[-score(rows), score(rows)]

    features = pd.DataFrame(
        {
            "feature": list(table),
            "type": ["real", "real", "real", "cat"],
            "mutable": [True, True, False, True],
            "min": [0, 0, 0, None],
            "max": [1, 1, 1, None],
        }
    )
    y = model(table).argmax(1)
    run = cf.audit(model, table, y, threat=cf.Threat("l0", 1, features=features))
    changes = [{"a": 0}, {"a": 1}, {"b": 0}, {"b": 1}, *({"kind": kind} for kind in worth)]
    exact = np.all([model(table.assign(**change)).argmax(1) == y for change in changes], axis=0)
    assert 0 < exact.sum() < 60
    assert (survivors(run) == exact).all()
    assert cf.verify(run, model=model)


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.03), ("l2", 0.2), ("l1", 0.8), ("l0", 1), ("patch", 2)])
@pytest.mark.parametrize("per_row", [False, True])
def test_masks_match_their_closed_form(norm, eps, per_row):
    model, x, y = linear_problem(40, (1, 12, 12), classes=4)
    mask = np.random.default_rng(0).random(x.shape if per_row else x.shape[1:]) < 0.4
    run = cf.audit(Opaque(model), x, y, threat=cf.Threat(norm, eps, (0, 1), mask=mask))
    margin = worst_margin(model, x, y, norm, eps, mask)
    assert 0 < (margin > 0).sum() < len(x)
    assert (survivors(run) == (margin > 0))[np.abs(margin) > 1e-3].all()
    rows, points = run.counterexamples()
    assert (points == x[rows].numpy())[~np.broadcast_to(mask, x.shape)[rows]].all()
    assert cf.verify(run)


def test_rejection_matches_linear_programming():
    model, x, y = linear_problem(60, classes=4)
    rejected, y = (y == 3).numpy(), model(x)[:, :3].argmax(1)
    run = cf.audit(Opaque(model), x, y, threat=cf.Threat("linf", 0.08, (0, 1), reject=3))
    lead = np.array(
        [
            max(best_lead(model, row, 0.08, [rival], {0, 1, 2, 3} - {rival}) for rival in {0, 1, 2} - {label})
            for row, label in zip(x, y.tolist(), strict=True)
        ]
    )
    assert run.result.rejected == rejected.sum() > 0
    assert (survivors(run) == (~rejected & (lead < 0)))[np.abs(lead) > 0.02].all()
    rows, points = run.counterexamples()
    answers = model(torch.tensor(points)).argmax(1)
    assert len(rows)
    assert ((answers != y[rows]) & (answers != 3)).all()


def test_top_k_matches_linear_programming():
    model, x, y = linear_problem(40, classes=5)
    run = cf.audit(Opaque(model), x, y, threat=cf.Threat("linf", 0.1, (0, 1), top_k=2))
    lead = np.array(
        [
            max(
                best_lead(model, row, 0.1, pair, [label])
                for pair in itertools.combinations({*range(5)} - {label}, 2)
            )
            for row, label in zip(x, y.tolist(), strict=True)
        ]
    )
    assert 0 < (lead < 0).sum() < 40
    assert (survivors(run) == (lead < 0))[np.abs(lead) > 0.02].all()
    rows, points = run.counterexamples()
    assert (model(torch.tensor(points)).topk(2).indices != y[rows, None]).all()


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    st.sampled_from(["l0", "patch"]),
    st.sampled_from([(9,), (4, 6), (1, 5, 5), (3, 6, 4)]),
    st.integers(1, 7),
    st.integers(0, 10**6),
)
def test_every_move_of_a_sparse_norm_stays_within_it(name, shape, eps, seed):
    norm, generator = NORMS[name].fitted(shape, None), torch.Generator().manual_seed(seed)
    x, delta, direction = torch.rand(3, 4, int(np.prod(shape)), generator=generator)
    limits = torch.full((4, 1), float(eps)), -x, 1 - x
    best = norm.linear_maximiser(direction - 0.5, *limits)
    moves = [
        best,
        norm.project(2 * delta - 1, *limits),
        norm.shrink(delta - x, limits[0]),
        norm.neighbour(best, 1 - x, direction, 1.0, limits[0], generator),
    ]
    for move in moves:
        sizes = [size(name, row.reshape(shape).numpy() != 0) for row in move]
        assert norm.measure(move).tolist() == norm.total(move.abs().numpy()).tolist() == sizes
        assert max(sizes) <= eps
        assert ((x + move >= 0) & (x + move <= 1 + 1e-6)).all()


@pytest.mark.parametrize(
    ("threat", "message"),
    [(("l0", 0.5, (0, 1)), "whole number"), (("patch", 2, (0, np.inf)), "must be finite")],
)
def test_a_sparse_threat_that_means_nothing_is_refused(threat, message):
    with pytest.raises(cf.InputError, match=message):
        cf.audit(*linear_problem(5), threat=cf.Threat(*threat))


class Smoothed(nn.Module):
    """Randomised smoothing of a linear model of two classes, which has the model's own boundary."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        votes = self.model((x + 0.05 * torch.randn(40, *x.shape)).flatten(0, 1)).argmax(1)
        share = votes.reshape(40, -1).float().mean(0)
        return (share > 0.5).long().masked_fill((share - 0.5).abs() < 0.25, -1)


def art_smoothing(model):
    from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing

    return PyTorchRandomizedSmoothing(
        model, nn.CrossEntropyLoss(), (20,), 2, sample_size=40, scale=0.05, device_type="cpu"
    )


@pytest.mark.parametrize("smoothed", [Smoothed, art_smoothing])
def test_smoothing_is_searched_by_its_gradient_and_an_abstention_breaks_no_row(smoothed):
    model, x, y = linear_problem(16, classes=2)
    threat = cf.Threat("l2", 0.3, (0, 1))
    run = cf.audit(smoothed(model), x, y, threat=threat, effort="quick", randomized=smoothed is Smoothed)
    answered = run.table()["prediction"].to_numpy() >= 0
    assert run.evidence.model.randomized
    assert run.table()["gradient_steps"][answered].all()
    # Leaving the band in which it abstains takes about 0.03 beyond the boundary.
    assert survivors(run)[answered & (worst_margin(model, x, y, "l2", 0.31) > 0)].all()
    assert not survivors(run)[worst_margin(model, x, y, "l2", 0.24) < 0].any()
    assert 0 < run.result.survivors < answered.sum()


def test_a_tie_for_the_last_of_the_top_k_goes_to_the_earlier_class():
    scores = torch.tensor([[0.0, 0.0, 0.0, 1.0]]).repeat(4, 1)
    assert Accepted(None, 2).answers(scores, torch.arange(4)).tolist() == [0, 3, 3, 3]


def test_an_attack_can_call_a_model_with_a_detector():
    model, x, _ = linear_problem(20, classes=3)
    guarded = cf.WithDetector(model, lambda points: points[:, 0], threshold=0.5)
    scores = guarded(x.requires_grad_())
    assert scores.requires_grad
    assert scores.argmax(1).tolist() == model(x).argmax(1).masked_fill(x[:, 0] > 0.5, 3).tolist()
