"""Reads scikit-learn's trees, forests, boosting and linear classifiers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from claimforge.proof.model import (
    FLOAT32,
    FLOAT64,
    LEAF,
    Input,
    Rebuilt,
    Tree,
    Trees,
    Unprovable,
    shares,
    softmax,
    unchanged,
)
from claimforge.proof.readers.preprocessing import Transform, kind_of, numbers

SINGLE = ("DecisionTreeClassifier", "ExtraTreeClassifier")
FORESTS = ("RandomForestClassifier", "ExtraTreesClassifier")
LINEAR = (
    *("LogisticRegression", "LogisticRegressionCV", "LinearDiscriminantAnalysis", "LinearSVC"),
    *("RidgeClassifier", "RidgeClassifierCV", "SGDClassifier", "Perceptron", "PassiveAggressiveClassifier"),
)


def read(model: Any, inputs: Sequence[Input], transform: Transform, example: Any) -> Rebuilt:
    kind, classes = kind_of(model), len(getattr(model, "classes_", ()))
    if kind in LINEAR:
        return _linear(model, inputs, transform, _is_single(example))
    if kind == "HistGradientBoostingClassifier":
        return _histogram_boosting(model, inputs, transform)

    def prepare(points: np.ndarray) -> np.ndarray:
        return numbers(transform(points), np.float32)

    if kind in (*SINGLE, *FORESTS) and model.n_outputs_ == 1:
        members = [model] if kind in SINGLE else model.estimators_
        trees = Trees([_tree(member, member.tree_.value[:, 0]) for member in members], classes)
        return Rebuilt(inputs, prepare, np.zeros(classes), trees, shares, votes=True)
    if kind == "GradientBoostingClassifier":
        rate = model.learning_rate * (2 if model.loss == "exponential" else 1)
        members = [
            _tree(member, rate * member.tree_.value[:, 0], index + (classes == 2))
            for stage in model.estimators_
            for index, member in enumerate(stage)
        ]
        return Rebuilt(inputs, prepare, _prior(model), Trees(members, classes), softmax)
    if kind == "AdaBoostClassifier" and all(kind_of(m, "sklearn.") in SINGLE for m in model.estimators_):
        weights = model.estimator_weights_ / model.estimator_weights_.sum() * classes / (classes - 1) ** 2
        members = [
            _tree(member, weight * np.eye(classes)[member.tree_.value[:, 0].argmax(1)])
            for member, weight in zip(model.estimators_, weights, strict=False)
        ]
        return Rebuilt(inputs, prepare, np.zeros(classes), Trees(members, classes), softmax)
    raise Unprovable(f"the solver does not read this {kind}")


def _tree(member: Any, values: np.ndarray, first_class: int = 0) -> Tree:
    if not kind_of(member, "sklearn."):
        raise Unprovable(f"the solver does not read this {type(member).__name__}")
    tree = member.tree_
    return Tree(
        tree.children_left,
        tree.children_right,
        tree.feature,
        tree.threshold,
        tree.missing_go_to_left,
        values,
        first_class,
    )


def _prior(model: Any) -> np.ndarray:
    if model.init_ == "zero":
        return np.zeros(model.n_classes_)
    if model.init is not None:
        raise Unprovable("its boosting starts from another estimator")
    return np.log(model.init_.class_prior_.clip(FLOAT32, 1 - FLOAT32))


def _is_single(example: Any) -> bool:
    dtypes = example.dtypes if hasattr(example, "columns") else [example.dtype]
    return any(str(dtype).lower() == "float32" for dtype in dtypes)


def _linear(model: Any, inputs: Sequence[Input], transform: Transform, single: bool) -> Rebuilt:
    weights = np.atleast_2d(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_).T
    rounding = FLOAT32 if single or weights.dtype == np.float32 else FLOAT64
    weights, bias = weights.astype(float), np.broadcast_to(model.intercept_, weights.shape[1]).astype(float)
    probabilities = hasattr(model, "predict_proba")
    if len(bias) == 1:
        sides = np.array([0.0 if probabilities else -1.0, 1.0])
        weights, bias = weights * sides, bias * sides
    link = softmax if probabilities else unchanged
    trees = Trees([], len(bias))
    return Rebuilt(inputs, lambda points: numbers(transform(points)), bias, trees, link, rounding, weights)


def _histogram_boosting(model: Any, inputs: Sequence[Input], transform: Transform) -> Rebuilt:
    classes, encoder = len(model.classes_), model._preprocessor
    if encoder is not None:  # it encodes the categorical columns and moves them to the front
        pairs = list(zip(inputs, model.is_categorical_, strict=True))
        inputs = [each.encoded() for each, listed in pairs if listed]
        inputs += [each for each, listed in pairs if not listed]

    def prepare(points: np.ndarray) -> np.ndarray:
        return numbers(transform(points) if encoder is None else encoder.transform(transform(points)))

    members = [
        _histogram_tree(predictor, index + (classes == 2))
        for stage in model._predictors
        for index, predictor in enumerate(stage)
    ]
    bias = np.concatenate([np.zeros(int(classes == 2)), np.ravel(model._baseline_prediction)])
    return Rebuilt(inputs, prepare, bias, Trees(members, classes), softmax)


def _histogram_tree(predictor: Any, first_class: int) -> Tree:
    nodes = predictor.nodes
    bits = (predictor.raw_left_cat_bitsets[:, :, None] >> np.arange(32, dtype=np.uint32)) & 1
    categorical = np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"] & 1)
    return Tree(
        np.where(nodes["is_leaf"], LEAF, nodes["left"].astype(int)),
        nodes["right"],
        nodes["feature_idx"],
        nodes["num_threshold"],
        nodes["missing_go_to_left"],
        nodes["value"][:, None],
        first_class,
        members={int(node): np.flatnonzero(bits[nodes["bitset_idx"][node]]).tolist() for node in categorical},
    )
