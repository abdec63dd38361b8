"""Proofs as a user meets them: in the result, the claim, the report and `verify`."""

import copy
import time

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from linear import linear_problem, worst_margin
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, PowerTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from solving import solve

import claimforge as cf
from claimforge.gallery import tables
from claimforge.proof import highs
from claimforge.proof.model import Unprovable
from claimforge.proof.readers import scikit
from claimforge.threat import norms

RANDOM = np.random.default_rng(0)
X = (RANDOM.integers(0, 11, (400, 3)) / 10).astype(np.float32)
Y = (np.sin(5 * X[:, 0]) + X[:, 1] - X[:, 2] + RANDOM.normal(0, 0.2, 400) > 0).astype(int)
THREAT = cf.Threat("l2", 0.13, (0, 1))


@pytest.fixture(scope="module")
def boosted():
    return GradientBoostingClassifier(n_estimators=15, random_state=0).fit(X[40:], Y[40:])


def audit(model, **options):
    return cf.audit(model, X[:40], Y[:40], **{"threat": THREAT, "effort": "quick"} | options)


def check(run):
    return next(rung for rung in run.rungs if rung.name == "proof")


@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.04), ("l2", 0.15), ("l1", 0.3)])
def test_a_linear_model_has_its_closed_form(norm, eps):
    model, x, y = linear_problem()
    safe = worst_margin(model, x, y, norm, eps) > 0
    assert 5 < safe.sum() < 55
    outcomes = solve(model, x, y, cf.Threat(norm, eps, (0, 1)))
    assert outcomes.tolist() == np.where(safe, "proved", "broken").tolist()


def test_a_linear_model_behind_a_normaliser():
    model, x, _ = linear_problem()
    y, folded = model((x - 0.1) / 0.8).argmax(1), copy.deepcopy(model)
    folded[1].weight.data /= 0.8
    folded[1].bias.data -= 0.1 * folded[1].weight.data.sum(1)
    outcomes = solve(model, x, y, cf.Threat("l2", 0.15, (0, 1)), normalize=(0.1, 0.8))
    assert ((outcomes == "proved") == (worst_margin(folded, x, y, "l2", 0.15) > 0)).all()


@pytest.mark.parametrize("kind", ["linear", "forest"])
@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.12), ("l2", 0.2), ("l1", 0.3)])
def test_real_fields_that_add_up(kind, norm, eps):
    model, x = tables.lender(kind), tables.applications(8)[0]
    threat = cf.Threat(norm, eps, features=tables.FEATURES, constraints=tables.CONSTRAINTS)
    assert set(solve(model, x, model.predict(x), threat)) == {"proved", "broken"}


def fitted(model):
    return model.fit(X[40:], Y[40:])


def stopped_early():
    model = xgboost.XGBClassifier(n_estimators=60, learning_rate=1, early_stopping_rounds=8, n_jobs=1)
    return model.fit(X[100:], Y[100:], eval_set=[(X[40:100], Y[40:100])], verbose=False)


FORMS = {
    "one tree": lambda: fitted(DecisionTreeClassifier(random_state=0)),
    "stopped early": stopped_early,
    "XGBoost booster": lambda: xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X, Y), 5),
    "LightGBM booster": lambda: lightgbm.train(
        {"objective": "binary", "verbose": -1, "sigmoid": 2}, lightgbm.Dataset(X, Y), 5
    ),
    "exponential loss": lambda: fitted(GradientBoostingClassifier(loss="exponential", n_estimators=9)),
    "searched": lambda: fitted(GridSearchCV(make_pipeline(StandardScaler(), LogisticRegression()), {}, cv=2)),
    "threshold": lambda: fitted(FixedThresholdClassifier(LogisticRegression(), threshold=0.3)),
    "forest threshold": lambda: fitted(
        FixedThresholdClassifier(RandomForestClassifier(5, random_state=0), threshold=0.3)
    ),
    "scorecard": lambda: fitted(make_pipeline(KBinsDiscretizer(4, strategy="uniform"), LogisticRegression())),
    "power": lambda: fitted(make_pipeline(PowerTransformer(), LogisticRegression())),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_model_on_a_grid(form):
    model = FORMS[form]()
    every = (np.stack(np.meshgrid(*[range(11)] * 3), -1).reshape(-1, 3) / 10).astype(np.float32)
    answers, y = (
        model.predict(xgboost.DMatrix(x) if isinstance(model, xgboost.Booster) else x) > 0.5
        for x in (every, X[:30])
    )
    near = np.linalg.norm(X[:30, None] - every, axis=2) <= 0.15
    exists = (near & (answers != y[:, None])).any(1)
    outcomes = solve(model, X[:30], y.astype(int), cf.Threat("l2", 0.15, (0, 1), grid=0.1))
    assert outcomes.tolist() == np.where(exists, "broken", "proved").tolist()


def test_the_bracket_is_in_the_claim_and_the_reports(boosted, tmp_path):
    run = audit(boosted)
    count = run.result.survivors
    assert 0 < count == run.result.proved == run.table()["proved"].sum()
    bracket = f"proved for {count}, not broken for {count}"
    assert run.claim.endswith(f"{bracket}.")
    for name in ("report.md", "report.html"):
        run.report(tmp_path / name)
        assert bracket in (tmp_path / name).read_text()


@pytest.mark.parametrize("mask", [None, [1, 0, 1], RANDOM.random((40, 3)) < 0.7])
def test_verify_proves_again(boosted, tmp_path, mask):
    run = audit(boosted, threat=cf.Threat("l2", 0.13, (0, 1), mask=mask), out=tmp_path / "run")
    assert any("the proofs" in text for text in cf.verify(tmp_path / "run").not_checked)
    found = cf.verify(tmp_path / "run", model=boosted)
    assert found and f"model: {run.result.proved} rows proved again" in found.checked


def test_verify_proves_records_again():
    threat = cf.Threat("linf", 0.1, features=tables.FEATURES, constraints=tables.CONSTRAINTS)
    run = cf.audit(tables.lender(), *tables.applications(20), threat=threat, effort="quick")
    assert f"model: {run.result.proved} rows proved again" in cf.verify(run, model=tables.lender()).checked


def test_verify_refutes_a_false_proof(boosted):
    run = audit(boosted)
    stored = run.bundle.tensors
    first = np.flatnonzero(np.isin(stored["counterexamples"]["rows"], run.counterexamples()[0]))[0]
    label = run.table()["label"]
    proved = stored["proved"]["rows"]
    held_twice = np.isin(proved, np.concatenate([stored[g]["rows"] for g in stored if g != "proved"]))
    same = np.flatnonzero((label[proved] == label[stored["counterexamples"]["rows"][first]]) & ~held_twice)[0]
    stored["proved"]["originals"][same] = stored["counterexamples"]["originals"][first]
    assert "listed as proved has a counterexample" in str(cf.verify(run, model=boosted))


def test_time_that_runs_out_is_said(boosted):
    run = audit(boosted, proof_seconds=1e-9)
    assert run.result.proved == 0 and run.result.timed_out == run.result.survivors > 0
    assert f"(time ran out on {run.result.survivors})" in run.claim and cf.verify(run)
    assert check(audit(boosted, proof_seconds=0)).status == "not run"


def test_a_rebuilt_model_that_disagrees_proves_nothing(boosted, monkeypatch):
    monkeypatch.setattr(
        scikit, "_prior", lambda model: np.array([0, 0.01]) + np.log(model.init_.class_prior_)
    )
    run = audit(boosted)
    assert run.result.proved == 0 and "does not agree" in check(run).summary and "proved" not in run.claim


def test_a_solver_that_misses_known_counterexamples_proves_nothing(boosted, monkeypatch):
    monkeypatch.setattr(highs.Program, "solve", lambda *arguments, **options: None)
    run = audit(boosted)
    assert run.result.proved == 0 and "missed a counterexample" in check(run).summary


def test_a_malformed_program_is_no_proof():
    program = highs.Program()
    program.require([(program.variables(2, whole=True), [1e20, 1])], high=1)
    with pytest.raises(highs.Unsettled):
        program.solve([], 0, time.monotonic() + 60)


class Cautious(LogisticRegression):
    pass


def hooked():
    layer = torch.nn.Linear(3, 2)
    layer.register_forward_hook(lambda *_: None)
    return layer


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: fitted(make_pipeline(PCA(2), LogisticRegression())), "the step PCA"),
        (lambda: fitted(make_pipeline(PowerTransformer(), LogisticRegression())), "not a plain scaler"),
        (lambda: fitted(Cautious()), "does not read Cautious"),
        (lambda: fitted(GradientBoostingClassifier(init=LogisticRegression(), n_estimators=2)), "another"),
        (
            lambda: fitted(lightgbm.LGBMClassifier(n_estimators=2, linear_tree=True, verbose=-1)),
            "linear models",
        ),
        (hooked, "hooks"),
    ],
)
def test_what_the_solver_cannot_express_is_refused(build, reason):
    with pytest.raises(Unprovable, match=reason):
        solve(build(), X[:4], Y[:4], THREAT)


def test_an_unknown_norm_has_no_proof(boosted, monkeypatch):
    monkeypatch.setitem(norms.NORMS, "l2", type("Unknown", (norms.L2,), {})())
    run = audit(boosted)
    assert run.result.proved == 0 and "does not express this threat's norm" in check(run).summary


@pytest.mark.parametrize("threshold", [0.999, 0.9999, 0.99999])
def test_a_threshold_that_float32_blurs_gives_no_false_proof(threshold):
    linear = LogisticRegression().fit(X[:, :1], Y)
    linear.coef_, linear.intercept_ = np.float32([[1]]), np.float32([0])
    model = FixedThresholdClassifier(FrozenEstimator(linear), threshold=threshold).fit(X[:, :1], Y)
    ends = np.float32(np.log(threshold / (1 - threshold)) + np.linspace(-1e-6, 1e-6, 21) / (1 - threshold))
    for label, way in enumerate((1, -1)):
        ends_there = ends[model.predict(ends[:, None]) != label, None]
        rows = (ends_there + way * np.linspace(-0.5, -0.4999, 3)).reshape(-1, 1).astype(np.float32)
        assert "proved" not in solve(model, rows, [label] * len(rows), cf.Threat("linf", 0.500001, (0, 20)))


def test_a_network_has_no_proof():
    model, x, y = linear_problem(20)
    run = cf.audit(torch.nn.Sequential(model, torch.nn.ELU()), x, y, threat=THREAT, effort="quick")
    assert run.result.proved == 0 and "proof" not in [rung.name for rung in run.rungs]


def test_a_constraint_that_is_left_out_never_gives_a_false_proof():
    """The model wants a and b both raised, and the rule forbids that."""
    x = pd.DataFrame({"a": [0, 1, 0, 1] * 5, "b": [0, 0, 1, 1] * 5})
    model = DecisionTreeClassifier().fit(x, x["a"] * x["b"])
    features = pd.DataFrame({"feature": ["a", "b"], "type": "bool", "mutable": True, "min": 0, "max": 1})
    outcomes = {
        rule: solve(model, x[:1], [0], cf.Threat("linf", 1, features=features, constraints=[rule]))[0]
        for rule in ("a + b <= 1", "a * b == 0", "a * b <= 1")
    }
    assert list(outcomes.values()) == ["proved", "undecided", "broken"]


@pytest.mark.parametrize(
    "model",
    [
        xgboost.XGBClassifier(n_estimators=8, n_jobs=1),
        lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
        RandomForestClassifier(5, random_state=0),
        make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), LogisticRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_missing_values_stay_missing(model):
    x = np.where(np.random.default_rng(1).random(X.shape) < 0.2, np.nan, X)
    y, x = model.fit(x, Y).predict(x[:20]), x[:20]
    steps = np.stack(np.meshgrid(*[(-1, 0, 1)] * 3), -1).reshape(-1, 3)
    near = ((np.rint(10 * x[:, None]) + steps).clip(0, 10) / 10).astype(np.float32)
    exists = (model.predict(near.reshape(-1, 3)).reshape(20, -1) != y[:, None]).any(1)
    threat = cf.Threat("linf", 0.1, (0, 1), grid=0.1)
    assert solve(model, x, y, threat).tolist() == np.where(exists, "broken", "proved").tolist()
    if isinstance(model, RandomForestClassifier):
        run = cf.audit(model, x, y, threat=threat, effort="quick", store_inputs=False)
        assert (
            f"model: {(~exists).sum()} rows proved again" in cf.verify(run, model=model, data=(x, y)).checked
        )
