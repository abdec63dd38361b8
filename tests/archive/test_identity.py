"""Resuming, `diff` and `verify` tell two models apart by how they behave away from the data."""

from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import torch
from archive.tampering import said
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import claimforge as cf
from claimforge.adapters import behaviour
from claimforge.adapters.sample import read_sample
from claimforge.adapters.serving import serve
from claimforge.arguments import fitted_space
from claimforge.evidence.identity import compare_models
from claimforge.threat.probes import Probes

RNG = np.random.RandomState(0)
W = RNG.randn(6, 3).astype(np.float32)
X = (np.round(RNG.rand(30, 6) * 16) / 16).astype(np.float32)
Y = ((X - 0.5) @ W).argmax(1)
THREAT = cf.Threat("linf", 0.05, (0, 1))


def scores(x):
    return (x - 0.5) @ W


def labels(x):
    return scores(x).argmax(1)


def on_the_grid(model, levels=16):
    """The same on every clean row."""
    return lambda x: model(np.round(x * levels) / levels)


def noisy(model, size, seeded=False):
    draw = np.random if seeded else np.random.default_rng()
    return lambda x: model(x + size * draw.standard_normal(x.shape))


def record(model, threat=THREAT, x=X):
    sample = read_sample(x, Y, features=threat.features)
    domain = fitted_space(threat, sample, torch.device("cpu")).record()
    with ExitStack() as stack:
        served, _ = serve(stack, model, sample, None, None)
        before, anchors = served.forward_passes, sample.x.numpy()[behaviour.anchors_of(sample, domain)]
        served.behaviour = behaviour.observe(served, anchors, domain)
        assert served.forward_passes - before <= behaviour.most_queries(served.behaviour.varies)
        return served.record(None, domain)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (scores, on_the_grid(scores, 256)),
        (labels, on_the_grid(labels)),
        (labels, lambda x: labels(x + 0.002)),
        (scores, noisy(scores, 0.01)),
        (noisy(scores, 0.1, True), noisy(scores, 0.11, True)),
        (noisy(scores, 0.01), noisy(scores, 0.3)),
        (noisy(scores, 0.01), noisy(lambda x: -scores(x), 0.01)),
    ],
)
def test_another_model_is_told_apart(one, other):
    assert compare_models(record(one), record(other)).difference


@pytest.mark.parametrize("model", [scores, labels])
def test_the_last_digits_and_the_bound_make_no_difference(model):
    elsewhere = record(lambda x: model(x * np.float32(1 + 2e-7)), cf.Threat("l2", 1, (0, 1)))
    assert compare_models(record(model), elsewhere).same


@pytest.mark.parametrize(
    "model", [noisy(scores, 0.1, True), noisy(labels, 0.05, True), noisy(labels, 1e-4, True)]
)
def test_a_random_model_is_the_same_as_itself(model):
    def other_draws(x):
        np.random.rand(7)
        return model(x)

    first, second = record(model), record(other_draws)
    assert compare_models(first, record(model)).same
    elsewhere = second.behaviour.model_copy(update={"generator": "another device"})
    assert compare_models(first, second.model_copy(update={"behaviour": elsewhere})).same


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.sampled_from([(0, 1), (0, np.inf), (-np.inf, np.inf), (0, 1.03)]), st.sampled_from([None, 1 / 16]))
def test_probes_lie_in_the_box_and_on_the_grid_and_are_no_clean_rows(bounds, grid):
    space = fitted_space(cf.Threat("linf", 0.1, bounds, grid=grid), read_sample(X, Y), torch.device("cpu"))
    probes = Probes(X[:8], space.record(), (6,))
    points = np.concatenate([probes.scattered(), probes.along(np.full(8, 0.3))])
    assert not any(mask.any() for mask in space.outside(torch.tensor(points)).values())
    assert (points[-16:, None] != X).any(2).all()


def test_probes_of_a_table_are_valid_records():
    table = pd.DataFrame({"a": np.arange(30), "b": X[:, 0].astype(float), "kind": list("xyz") * 10})
    table["total"], seen = table["a"] + table["b"], []
    features = pd.DataFrame(
        [
            ("a", "int", True, 0, 40),
            ("b", "real", False, 0, 1),
            ("kind", "cat", True, None, None),
            ("total", "real", True, 0, 41),
        ],
        columns=["feature", "type", "mutable", "min", "max"],
    )

    def model(rows):
        seen.append(rows)
        return (rows["a"] > 12).to_numpy(int)

    record(model, cf.Threat("linf", 0.1, features=features, constraints=["total == a + b"]), table)
    asked = pd.concat(seen)
    assert np.allclose(asked["total"], asked["a"] + asked["b"])
    assert asked["a"].dtype == np.int64
    assert asked["b"].isin(table["b"]).all()


def test_a_layers_setting_stops_a_resume_and_shows_in_diff_and_verify(tmp_path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Hardtanh(0, 1), nn.Linear(6, 3)).eval()
    x = X / 2
    y = network(torch.tensor(x)).argmax(1).numpy()

    def audit(**more):
        return cf.audit(network, x, y, threat=THREAT, effort="quick", **more)

    def interrupt(run):
        raise KeyboardInterrupt

    before = audit()
    for out in ("same", "changed"):
        with pytest.raises(KeyboardInterrupt):
            audit(out=tmp_path / out, on_result=interrupt)
    assert audit(out=tmp_path / "same").result == before.result
    assert "points away from the data" in str(cf.verify(before, model=network))

    network[0].max_val = 0.5
    with pytest.raises(cf.InputError, match="it answers differently"):
        audit(out=tmp_path / "changed")
    after = audit(out=tmp_path / "changed", overwrite=True)
    assert after.table().equals(audit().table())
    assert "answers differently" in next(c.new for c in cf.diff(before, after).changes if c.name == "model")
    assert "answers differently" in said(cf.verify(before, model=network))
