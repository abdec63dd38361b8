"""Reads XGBoost's JSON model."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from claimforge.proof.model import FLOAT32, Input, Rebuilt, Tree, Trees, Unprovable, softmax
from claimforge.proof.readers.preprocessing import Transform, coded, kind_of, numbers

BINARY = ("binary:logistic", "reg:logistic")
MULTICLASS = ("multi:softprob", "multi:softmax")


def read(model: Any, inputs: Sequence[Input], transform: Transform, example: Any) -> Rebuilt:
    if (kind := kind_of(model)) not in ("XGBClassifier", "XGBRFClassifier", "Booster"):
        raise Unprovable(f"the solver does not read {kind}")
    booster, missing = (model, np.nan) if kind == "Booster" else (model.get_booster(), model.missing)
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
    if learner["gradient_booster"]["name"] != "gbtree" or objective not in (*BINARY, *MULTICLASS):
        raise Unprovable(f"the solver does not read {learner['gradient_booster']['name']} with {objective}")
    if int(sizes["num_target"]) > 1:
        raise Unprovable("the model has several targets")
    if sparse.issparse(example):  # XGBoost takes whatever a sparse matrix leaves out as missing
        if not np.isnan(missing) and missing != 0:
            raise Unprovable("two values count as missing")
        missing = 0.0

    forest = learner["gradient_booster"]["model"]
    count = len(forest["trees"])
    if kind != "Booster" and (best := learner["attributes"].get("best_iteration")) is not None:
        count = forest["iteration_indptr"][int(best) + 1]
    binary, start = objective in BINARY, np.array(json.loads(sizes["base_score"]), float)
    bias = np.log(np.append(1 - start, start)) if binary else np.broadcast_to(start, int(sizes["num_class"]))
    members = [
        _tree(tree, output + binary, float(np.float32(missing)))
        for tree, output in zip(forest["trees"][:count], forest["tree_info"], strict=False)
    ]
    names = [_categories(column) for column in forest.get("cats", {}).get("enc", [])]
    if isinstance(example, pd.DataFrame):
        for known, dtype in zip(names, example.dtypes, strict=False):
            if isinstance(dtype, pd.CategoricalDtype) and not set(dtype.categories) <= set(known):
                raise Unprovable("the data's categories cannot be matched to the model's")

    def prepare(points: np.ndarray) -> np.ndarray:
        batch = transform(points)
        if sparse.issparse(batch) and (batch.data == 0).any():
            raise Unprovable("its sparse inputs hold zeros that are not missing")
        return numbers(coded(batch, lambda place, _: names[place] if names else None), np.float32)

    return Rebuilt(inputs, prepare, bias, Trees(members, len(bias)), softmax, FLOAT32)


def _tree(tree: dict[str, Any], first_class: int, missing: float) -> Tree:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise Unprovable("its leaves hold vectors")
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    missing_left, listed = np.array(tree["default_left"], bool), tree["categories_nodes"]
    # Its listed categories go right, so those splits are mirrored.
    left[listed], right[listed], missing_left[listed] = right[listed], left[listed], ~missing_left[listed]
    spans = zip(listed, tree["categories_segments"], tree["categories_sizes"], strict=True)
    # One list holds thresholds and leaf values. A value goes left when it is below the threshold.
    conditions = np.array(tree["split_conditions"], np.float32).astype(float)
    return Tree(
        left,
        right,
        np.array(tree["split_indices"]),
        np.nextafter(conditions, -np.inf),
        missing_left,
        conditions[:, None],
        first_class,
        missing,
        {node: tree["categories"][start : start + size] for node, start, size in spans},
    )


def _categories(column: dict[str, Any]) -> list[Any]:
    """A column's categories as they were in training, to which XGBoost recodes the data's."""
    if "offsets" not in column:
        return column["values"]
    text = bytes(value % 256 for value in column["values"])
    return [text[start:end].decode(errors="replace") for start, end in pairwise(column["offsets"])]
