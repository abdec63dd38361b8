"""The solver against every point there is, on small models. The enumeration shares no code with claimforge."""

import itertools

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble, linear_model, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from solving import solve

import claimforge as cf

ROWS = 8
ORDERS = {"linf": np.inf, "l2": 2, "l1": 1}
SMALL = {"n_estimators": 6, "max_depth": 3, "random_state": 0}
LIGHT = SMALL | {"verbose": -1, "n_jobs": 1, "learning_rate": 0.5, "min_child_samples": 5}
TREES = {
    "forest": lambda: ensemble.RandomForestClassifier(**SMALL),
    "votes": lambda: ensemble.ExtraTreesClassifier(4, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(learning_rate=0.5, **SMALL),
    "adaboost": lambda: ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=6),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=6, max_depth=3, learning_rate=0.5),
    "xgboost": lambda: xgboost.XGBClassifier(n_jobs=1, enable_categorical=True, **SMALL),
    "xgboost, zero missing": lambda: xgboost.XGBClassifier(n_jobs=1, missing=0, **SMALL),
    "lightgbm": lambda: lightgbm.LGBMClassifier(min_data_per_group=5, cat_smooth=1, **LIGHT),
    "lightgbm, zero missing": lambda: lightgbm.LGBMClassifier(zero_as_missing=True, **LIGHT),
}
LINEAR = {
    "logistic": lambda: linear_model.LogisticRegression(max_iter=500),
    "svm": LinearSVC,
    "discriminant": LinearDiscriminantAnalysis,
}
NATIVE = ("histogram", "xgboost", "lightgbm")
SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    SimpleImputer,
)
VALUES = {"a": range(-3, 5), "b": range(8), "c": range(6), "town": ["Ayr", "Bath", "Cork", "Deal"]}
RULES = ["a + b <= 8", "b >= c - 2", "2 * c == b + a", "a < b + 2"]
examples = settings(max_examples=2, deadline=None, derandomize=True)
seeds = st.integers(0, 2**16)


def labels(features, random, classes):
    scores = np.sin(features @ random.normal(size=(features.shape[1], classes))) + random.normal(
        0, 0.2, (len(features), classes)
    )
    answers = scores.argmax(1)
    answers[: 2 * classes] = np.arange(2 * classes) % classes
    return answers


def goal(random, y, classes):
    """Some arguments of the threat, and whether scores reach the goal of a row."""
    kind = random.integers(5) if classes > 2 else 0
    if kind == 2:
        target = (y + random.integers(1, classes, len(y))) % classes
        return {"target": target}, lambda scores, row: scores.argmax(1) == target[row]
    if kind == 3:
        return {"reject": 2}, lambda scores, row: ~np.isin(scores.argmax(1), [y[row], 2])
    if kind == 4:
        return {"top_k": 2}, lambda scores, row: (scores > scores[:, [y[row]]]).sum(1) >= 2
    return {}, lambda scores, row: scores.argmax(1) != y[row]


def scores_of(model, x):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(x)
    scores = model.decision_function(x)
    return scores if scores.ndim == 2 else np.stack([-scores, scores], 1)


def accepted(y, aim):
    return np.where(y == aim.get("reject"), 0, y)


def agree(outcomes, exists, y, aim):
    attacked = y != aim.get("reject")
    outcomes, exists = outcomes[attacked], exists[attacked]
    assert not (exists & (outcomes == "proved")).any(), "a false proof"
    if "top_k" in aim:  # a tie with the label is left undecided
        outcomes, exists = outcomes[outcomes != "undecided"], exists[outcomes != "undecided"]
    assert outcomes.tolist() == np.where(exists, "broken", "proved").tolist()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", TREES | LINEAR)
@examples
@given(seed=seeds)
def test_on_tables(kind, seed):
    random = np.random.default_rng([seed, *kind.encode()])
    classes, norm = random.integers(2, 4), random.choice(list(ORDERS))
    every = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES)).astype(
        {"town": "category"}
    )
    numbers = every.assign(town=every["town"].cat.codes).to_numpy(float)
    train = random.choice(len(every), 200, replace=False)
    model = (TREES | LINEAR)[kind]()
    if kind not in NATIVE or random.random() < 0.4:
        encoder = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder)[random.integers(2)]
        scaler = SCALERS[random.integers(len(SCALERS))]
        dense = kind == "discriminant" or kind == "histogram" or random.random() < 0.5
        columns = make_column_transformer(
            (scaler(), ["c", "a"]),
            (encoder(), ["town"]),
            remainder="passthrough",
            sparse_threshold=1.0 - dense,
        )
        model = make_pipeline(columns, model)
    model.fit(every.iloc[train], labels(numbers[train] / 3, random, classes))

    rules = [rule for rule in RULES if random.random() < 0.3]
    valid = np.all([np.ones(len(every), bool), *(every.eval(rule) for rule in rules)], 0)
    every, numbers = every[valid], numbers[valid]
    ways = [*random.choice(["yes", "yes", "no", "up", "down"], 3), "yes"]
    features = pd.DataFrame({"feature": list(VALUES), "type": ["int"] * 3 + ["cat"], "mutable": ways})
    features = features.assign(min=[-3, 0, 0, None], max=[4, 7, 5, None])
    eps = random.choice([1 / 7, 0.2, 2 / 7, 0.45, 1.0, 1.2])
    rows, scores = random.choice(len(every), ROWS), scores_of(model, every)
    y, mask = model.predict(every.iloc[rows]), random.random((ROWS, 4)) < 0.9
    aim, reached = goal(random, y, classes)
    exists = np.zeros(ROWS, bool)
    for row, origin in enumerate(numbers[rows]):
        change = numbers - origin
        allowed = ~(
            (change > 0) & np.isin(ways, ["no", "down"]) | (change < 0) & np.isin(ways, ["no", "up"])
        ).any(1)
        allowed &= ~change[:, ~mask[row]].any(1)
        sizes = np.column_stack([change[:, :3] / [7, 7, 5], change[:, 3] != 0])
        allowed &= np.linalg.norm(sizes, ORDERS[norm], axis=1) <= eps * (1 + 1e-12)
        exists[row] = reached(scores[allowed], row).any()
    threat = cf.Threat(norm, eps, features=features, constraints=rules, mask=mask, **aim)
    agree(solve(model, every.iloc[rows], accepted(y, aim), threat), exists, y, aim)


def thresholds(model, column):
    if isinstance(model, xgboost.XGBClassifier):
        nodes = model.get_booster().trees_to_dataframe()
        return nodes.loc[nodes["Feature"] == f"f{column}", "Split"]
    if isinstance(model, lightgbm.LGBMClassifier):
        nodes = model.booster_.trees_to_dataframe()
        return nodes.loc[nodes["split_feature"] == f"Column_{column}", "threshold"]
    if isinstance(model, ensemble.HistGradientBoostingClassifier):
        return model._bin_mapper.bin_thresholds_[column]
    return np.concatenate([m.tree_.threshold[m.tree_.feature == column] for m in np.ravel(model.estimators_)])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [kind for kind in TREES if kind != "votes"])
@examples
@given(seed=seeds)
def test_on_real_values(kind, seed):
    """The best point has each value unchanged, or on a float32 next to a threshold."""
    random = np.random.default_rng([seed, *kind.encode()])
    classes, norm, eps = (
        random.integers(2, 4),
        random.choice(list(ORDERS)),
        random.choice([0.117, 0.263, 0.431]),
    )
    x = (random.integers(-5, 6, (200, 3)) / 10).astype(np.float32)  # on and between the thresholds
    model = TREES[kind]().fit(x, labels(4 * x, random, classes))
    x, y = x[:ROWS], model.predict(x[:ROWS])
    aim, reached = goal(random, y, classes)
    edges = [np.unique(np.float32([0, *thresholds(model, column)])) for column in range(3)]
    edges = [
        np.concatenate([e, np.nextafter(e, np.float32(9)), np.nextafter(e, np.float32(-9))]) for e in edges
    ]
    exists = np.zeros(ROWS, bool)
    for row, origin in enumerate(x):
        near = [
            np.append(e[(np.abs(e - float(value)) <= 1.01 * eps) & (np.abs(e) <= 0.5)], value)
            for e, value in zip(edges, origin, strict=True)
        ]
        points = np.stack(np.meshgrid(*near), -1).reshape(-1, 3)
        points = points[np.linalg.norm(points.astype(float) - origin, ORDERS[norm], axis=1) <= eps]
        exists[row] = reached(scores_of(model, points), row).any()
    agree(solve(model, x, accepted(y, aim), cf.Threat(norm, eps, (-0.5, 0.5), **aim)), exists, y, aim)
