"""Reads LightGBM's dumped model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from claimforge.proof.model import LEAF, Input, Rebuilt, Tree, Trees, Unprovable, softmax
from claimforge.proof.readers.preprocessing import Transform, coded, kind_of, numbers

ZERO = float(np.float32(1e-35))  # it reads anything this small as zero


def read(model: Any, inputs: Sequence[Input], transform: Transform, example: Any) -> Rebuilt:
    if (kind := kind_of(model)) not in ("LGBMClassifier", "Booster"):
        raise Unprovable(f"the solver does not read {kind}")
    if kind != "Booster" and model.get_params().get("pred_early_stop"):
        raise Unprovable("it stops adding trees early when it predicts")
    dump = (model if kind == "Booster" else model.booster_).dump_model()
    objective, *settings = dump.get("objective", "custom").split()
    if objective not in ("binary", "multiclass", "cross_entropy"):
        raise Unprovable(f"the solver does not read the objective {objective}")
    outputs, infos = dump["num_tree_per_iteration"], dump["tree_info"]
    factor = float(dict(setting.split(":") for setting in settings).get("sigmoid", 1))
    factor /= len(infos) // outputs if dump["average_output"] else 1
    members = [
        _tree(info["tree_structure"], factor, index % outputs + (outputs == 1))
        for index, info in enumerate(infos)
    ]
    names = dump["pandas_categorical"]

    def prepare(points: np.ndarray) -> np.ndarray:
        batch = coded(transform(points), lambda _, rank: None if names is None else names[rank])
        whole = isinstance(batch, np.ndarray) and batch.dtype.kind in "biu"
        values = numbers(batch, np.float32 if whole else np.float64)
        return np.where(np.abs(values) <= ZERO, 0.0, values)

    classes = max(outputs, 2)
    return Rebuilt(inputs, prepare, np.zeros(classes), Trees(members, classes), softmax)


def _tree(root: dict[str, Any], factor: float, first_class: int) -> Tree:
    nodes, rows, members = [root], list[tuple[float, ...]](), {}
    for index, node in enumerate(nodes):  # the list grows as it is read
        if "leaf_const" in node:
            raise Unprovable("its leaves hold linear models")
        if "leaf_value" in node:
            rows.append((LEAF, 0, 0, False, np.nan, node["leaf_value"]))
            continue
        threshold, missing_left, missing = node["threshold"], node["default_left"], np.nan
        if node["decision_type"] == "==":
            members[index], threshold, missing_left = [int(c) for c in str(threshold).split("||")], 0, False
        elif node["missing_type"] == "None":  # NaN is read as zero
            missing_left = threshold >= 0
        elif node["missing_type"] == "Zero":
            missing = 0.0
        rows.append((len(nodes), node["split_feature"], threshold, missing_left, missing, 0))
        nodes += [node["left_child"], node["right_child"]]
    left, inputs, thresholds, missing_lefts, missings, values = np.array(rows, float).T
    return Tree(
        left,
        left + 1,
        inputs,
        thresholds,
        missing_lefts,
        factor * values[:, None],
        first_class,
        missings,
        members,
    )
