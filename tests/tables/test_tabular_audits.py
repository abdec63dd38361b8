import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import SVC

import claimforge as cf
from claimforge.archive.points import check_points
from claimforge.gallery.tables import CONSTRAINTS, FEATURES, applications, lender

LOANS = cf.Threat("l2", 0.25, features=FEATURES, constraints=CONSTRAINTS)
COUNTS = pd.DataFrame({"feature": list("abcde"), "type": "int", "mutable": True, "min": 0, "max": 7})
GRID = np.array(list(itertools.product(range(8), repeat=5)), float)
X = GRID[np.random.default_rng(0).permutation(len(GRID))[:800]]
Y = (X[:, 0] + X[:, 1] - X[:, 2] + X[:, 3] * X[:, 4] / 7 > 5).astype(int)


def assert_exhaustive(model, predict, norm, eps, x=X[:30], y=Y[:30], **options):
    threat = cf.Threat(norm, eps, features=COUNTS, constraints="a + b <= 14 - (c > 8)")
    run = cf.audit(model, x, y, threat=threat, effort="quick", **options)
    answers, order = predict(GRID), {"l1": 1, "l2": 2, "linf": np.inf}[norm]
    breakable = [
        row
        for row, correct in enumerate(predict(X[:30]) == y)
        if correct and (answers[np.linalg.norm((GRID - X[row]) / 7, order, axis=1) <= eps] != y[row]).any()
    ]
    assert run.verdict == "stands" and 0 < len(breakable) < run.result.clean_correct
    assert run.counterexamples()[0].tolist() == breakable


@pytest.mark.parametrize(("norm", "eps"), [("l1", 0.45), ("l2", 0.3), ("linf", 0.15)])
@pytest.mark.parametrize("labels_only", [False, True])
def test_a_forest_is_searched_as_well_as_by_trying_everything(norm, eps, labels_only):
    forest = RandomForestClassifier(4, max_depth=6, random_state=0).fit(X, Y)
    assert_exhaustive(forest.predict if labels_only else forest, forest.predict, norm, eps)


def test_boosters_and_their_wrappers():
    xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
    first = xgboost.XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1).fit(X, Y)
    second = lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1).fit(X, Y)
    for model, booster in ((first, first.get_booster()), (second, second.booster_)):
        assert_exhaustive(model, model.predict, "l2", 0.3)
        assert_exhaustive(booster, model.predict, "l2", 0.3, pd.DataFrame(X[:30], columns=list("abcde")))


@pytest.mark.parametrize(
    "model", [FixedThresholdClassifier(LogisticRegression(C=0.01), threshold=0.7), SVC()]
)
def test_predict_has_the_last_word(model):
    y = 2 * Y - 1
    assert_exhaustive(model.fit(X, y), model.predict, "l2", 0.3, y=y[:30])


def test_a_torch_model():
    net = torch.nn.Linear(5, 1)
    net.load_state_dict({"weight": torch.tensor([[1, 1, -1, 0.5, 0.5]]), "bias": torch.tensor([-6.8])})
    assert_exhaustive(
        net, lambda x: (net(torch.tensor(x).float())[:, 0] > 0).numpy(), "l2", 0.3, X[:30].astype("f")
    )


@pytest.mark.parametrize("labels_only", [False, True])
def test_frames_keep_their_types_and_bundles_replay(tmp_path, labels_only):
    x, y = applications(20)
    x = x.astype({"housing": "category", "accounts": "int32"}).iloc[:, ::-1].set_axis(range(100, 120))
    seen = set()

    def service(batch):
        seen.add((tuple(batch.columns), tuple(map(str, batch.dtypes))))
        return lender("linear").predict(batch)

    model = service if labels_only else lender("linear")
    run = cf.audit(model, x, y, threat=LOANS, effort="quick", out=tmp_path / "run")
    assert run.verdict == "stands" and run.result.broken
    assert seen <= {(tuple(x.columns), tuple(map(str, x.dtypes)))}
    assert not cf.verify(tmp_path / "run", model=model).problems
    assert cf.verify(tmp_path / "run", model=lambda batch: np.full(len(batch), "repaid")).problems


def test_impossible_records_are_counted_by_rule_and_impossible_rows_excluded():
    x, y = applications(25)
    x.loc[3, "late_accounts"] = 19
    saved = x.assign(salary=x["salary"] + 1, age=x["age"] + (x.index < 5))
    run = cf.audit(lender("linear"), x, y, threat=LOANS, x_adv=saved, effort="quick")
    assert run.table()["excluded"][3] == CONSTRAINTS[1] and run.result.excluded == 1
    assert run.audited.invalid == {CONSTRAINTS[0]: 24, "a frozen feature changed": 4}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x.drop(columns="debt"), "no column 'debt'"),
        (lambda x: x.assign(id=1), "'id' that features does not list"),
        (lambda x: x.assign(debt="high"), "give the feature the type cat"),
        (lambda x: x.assign(debt=np.nan), "first for 'debt' in row 0, and the model raised"),
        (lambda x: np.zeros((5, 3)), "features lists 8 columns"),
    ],
)
def test_data_that_does_not_fit_the_features(change, cause):
    x, y = applications(5)
    with pytest.raises(cf.InputError, match=cause):
        cf.audit(lender("linear"), change(x), y, threat=LOANS)


def test_verification_rechecks_the_rules_without_the_model():
    forest = RandomForestClassifier(2, max_depth=4, random_state=0).fit(X, Y)
    bundle = cf.audit(
        forest, X[:10], Y[:10], threat=cf.Threat("l2", 0.6, features=COUNTS), effort="quick"
    ).bundle

    def problems(**changes):
        threat = bundle.evidence.threat.model_copy(update=changes)
        evidence = bundle.evidence.model_copy(update={"threat": threat})
        return " ".join(map(str, check_points(evidence, bundle.rows, bundle.tensors, False)))

    frozen = [feature.model_copy(update={"mutable": "no"}) for feature in bundle.evidence.threat.features]
    assert not problems()
    assert "a frozen feature changed" in problems(features=frozen)
    assert "a + b < 0" in problems(constraints=["a + b < 0"])
