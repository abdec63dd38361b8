"""Missing values reach the model as they were, and nothing moves them."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingClassifier

import claimforge as cf

RNG = np.random.RandomState(0)
W = np.array([2, -1, 1, 0.5], np.float32)
X = (RNG.rand(40, 4) * 0.6 + 0.2).astype(np.float32)
X[RNG.rand(40, 4) < 0.2] = np.nan
MARGIN = np.nan_to_num(X - 0.5) @ W
Y, EPS = (MARGIN > 0).astype(int), 0.05
SURVIVORS = int((np.abs(MARGIN) > EPS * ~np.isnan(X) @ np.abs(W)).sum())
THREAT = cf.Threat("linf", EPS, (0, 1))


class Imputing(torch.nn.Module):
    def forward(self, x):
        margin = (x - 0.5).nan_to_num() @ torch.tensor(W)
        return torch.stack([-margin, margin], 1)


def step(x, y, eps):
    return x - eps * np.sign(W) * (2 * y[:, None] - 1).astype(np.float32)


@pytest.mark.parametrize("model", [Imputing(), lambda x: Imputing()(torch.tensor(x)).numpy()])
def test_a_linear_model_gives_the_closed_form(model):
    run = cf.audit(model, X, Y, threat=THREAT, attack=step, effort="quick")
    assert (run.verdict, run.result.survivors, run.result.excluded) == ("stands", SURVIVORS, 0)
    rows, points = run.counterexamples()
    assert np.array_equal(np.isnan(points), np.isnan(X[rows]))
    assert cf.verify(run, model=model, data=(X, Y)).problems == []


def test_an_attack_that_fills_them_in_is_at_fault():
    run = cf.audit(
        Imputing(), X, Y, threat=THREAT, x_adv=np.nan_to_num(step(X, Y, EPS), nan=0.5), effort="quick"
    )
    assert (
        run.audited.invalid["a missing value was filled in, or a value removed"] == np.isnan(X).any(1).sum()
    )
    assert (run.verdict, run.result.survivors) == ("overturned", SURVIVORS)


def test_a_model_that_cannot_take_them_is_not_audited():
    with pytest.raises(cf.InputError, match="and the model returns NaN for such a row"):
        cf.audit(torch.nn.Linear(4, 2), X, Y, threat=THREAT)


def test_a_file_with_gaps_in_numbers_categories_and_constraints(tmp_path):
    table = pd.DataFrame(
        {"a": X[:, 0].astype(float), "n": (10 * X[:, 1]).round(), "kind": ["x", "y", None, "x"] * 10}
    )
    table["total"] = table["a"] + table["n"]
    table.loc[::7, "total"] = np.nan
    table.assign(label=Y).to_csv(tmp_path / "t.csv", index=False)
    features = pd.DataFrame(
        [
            ("a", "real", True, 0, 1),
            ("n", "int", True, 0, 10),
            ("kind", "cat", True, None, None),
            ("total", "real", True, 0, 11),
        ],
        columns=["feature", "type", "mutable", "min", "max"],
    )
    trees = HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3).fit(table[["a", "n", "total"]], Y)
    patterns = set()

    def model(rows):
        patterns.update(map(tuple, rows.isna().to_numpy()))
        return trees.predict_proba(rows[["a", "n", "total"]])

    threat = cf.Threat("linf", 0.15, features=features, constraints=["total == a + n"])
    data = cf.load_data(tmp_path / "t.csv", features=features)
    run = cf.audit(model, data, threat=threat, effort="quick", out=tmp_path / "run")
    assert (run.verdict, run.result.excluded) == ("stands", 0)
    assert patterns == set(map(tuple, table.isna().to_numpy()))
    rows, points = run.counterexamples()
    assert table.iloc[rows].isna().any(axis=None)
    assert np.array_equal(np.isnan(points), table.iloc[rows].isna())
    assert cf.verify(tmp_path / "run", model=model, data=tmp_path / "t.csv").problems == []
    assert "Missing values" in run.report(tmp_path / "r.html").read_text("utf-8")
