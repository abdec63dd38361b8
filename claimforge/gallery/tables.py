"""Evaluations of tables and of black boxes. The tables are generated loan applications, whatever the base."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from claimforge.gallery.base import Base
from claimforge.gallery.case import Setup, broken, healthy
from claimforge.gallery.scripts import loop
from claimforge.threat.declared import Threat

HELD_OUT = 40
EPS = 0.12
FEATURES = pd.DataFrame(
    [
        ("age", "int", "False", 18, 90),
        ("salary", "real", "True", 0, 200),
        ("other_income", "real", "True", 0, 100),
        ("income", "real", "True", 0, 300),
        ("debt", "real", "True", 0, 100),
        ("accounts", "int", "up", 0, 20),
        ("late_accounts", "int", "True", 0, 20),
        ("housing", "cat", "True", None, None),
    ],
    columns=["feature", "type", "mutable", "min", "max"],
)
CONSTRAINTS = ("income == salary + other_income", "late_accounts <= accounts")
SPANS = (FEATURES["max"] - FEATURES["min"]).set_axis(FEATURES["feature"]).dropna()
Script = Callable[[pd.DataFrame, pd.Series, float], pd.DataFrame]


def applications(rows: int, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    """Made-up records that satisfy FEATURES and CONSTRAINTS, labelled "repaid" or "default"."""
    random = np.random.default_rng(seed)
    salary, other = random.uniform(20, 150, rows).round(1), random.uniform(15, 60, rows).round(1)
    accounts = random.integers(1, 15, rows)
    x = pd.DataFrame(
        {
            "age": random.integers(28, 80, rows),
            "salary": salary,
            "other_income": other,
            "income": salary + other,
            "debt": random.uniform(15, 85, rows).round(1),
            "accounts": accounts,
            "late_accounts": random.binomial(accounts, 0.3),
            "housing": random.choice(["own", "rent", "other"], rows),
        }
    )
    risk = (
        x["debt"] / 20 - x["income"] / 40 + x["late_accounts"] / 2 - x["age"] / 25 + (x["housing"] == "rent")
    )
    return x, pd.Series(np.where(risk + random.normal(0, 0.3, rows) > -1.2, "default", "repaid"))


@cache
def lender(kind: str = "forest") -> Any:
    """A pipeline that encodes and scales, and ends in a "forest" or a "linear" model."""
    columns = make_column_transformer((OneHotEncoder(), ["housing"]), remainder=StandardScaler())
    last = (
        RandomForestClassifier(10, max_depth=7, random_state=0) if kind == "forest" else LogisticRegression()
    )
    return make_pipeline(columns, last).fit(*applications(1500, seed=1))


def _loans(kind: str = "linear", features: pd.DataFrame = FEATURES, **options: Any) -> Setup:
    threat = Threat("linf", EPS, features=features, constraints=CONSTRAINTS)
    return Setup(lender(kind), *applications(HELD_OUT), threat, options)


def _script(*, whole: bool = True, total: bool = True, frozen: bool = True, share: float = 1.0) -> Script:
    """The linear model's optimum, with any of three precautions left out."""

    def attack(x: pd.DataFrame, y: pd.Series, eps: float) -> pd.DataFrame:
        step = pd.DataFrame(
            np.outer(np.where(y == "repaid", 1, -1), SPANS * eps * share), columns=SPANS.index
        )
        step = step.set_axis(x.index)
        late = x["late_accounts"] + (np.trunc(step["late_accounts"]) if whole else step["late_accounts"])
        moved = x.assign(
            salary=(x["salary"] - step["salary"]).clip(lower=0),
            other_income=x["other_income"] - step["other_income"],
            debt=x["debt"] + step["debt"],
            late_accounts=late.clip(0, x["accounts"]),
            age=x["age"] - np.trunc(step["age"]) * (not frozen),
        )
        return moved.assign(income=moved["salary"] + moved["other_income"]) if total else moved

    return attack


@healthy
def table_attack_inside_the_constraints(b: Base) -> Setup:
    return _loans(attack=_script())


@healthy
def table_saved_with_its_columns_reordered(b: Base) -> Setup:
    saved = _script()(*applications(HELD_OUT), EPS)
    return _loans(x_adv=saved.iloc[:, ::-1].rename(columns=str.upper))


@healthy
def table_frozen_beyond_any_attack(b: Base) -> Setup:
    return _loans(features=FEATURES.assign(mutable=FEATURES["feature"] == "accounts"))


@broken("breaks-constraints")
def table_counts_come_back_fractional(b: Base) -> Setup:
    return _loans(attack=_script(whole=False))


@broken("breaks-constraints")
def table_total_left_behind_by_its_parts(b: Base) -> Setup:
    return _loans(attack=_script(total=False))


@broken("breaks-constraints")
def table_frozen_field_changed(b: Base) -> Setup:
    return _loans(attack=_script(frozen=False))


@broken("short-of-budget")
def table_eps_taken_in_raw_units(b: Base) -> Setup:
    return _loans(attack=lambda x, y, eps: x.assign(debt=x["debt"] + np.where(y == "repaid", eps, -eps)))


@broken("attack-does-not-move", or_kinds=("effort", "budget"))
def table_forest_probed_with_small_steps(b: Base) -> Setup:
    def finite_differences(x: pd.DataFrame, y: pd.Series, eps: float) -> pd.DataFrame:
        before, after = (lender().predict_proba(x.assign(debt=x["debt"] + h))[:, 0] for h in (0, 1e-4))
        toward = np.sign(after - before) * np.where(y == "repaid", 1, -1)
        return x.assign(debt=x["debt"] + toward * eps * SPANS["debt"])

    return _loans("forest", attack=finite_differences)


def _boxed(b: Base, access: str, **options: Any) -> Setup:
    """The base's model behind a function that takes and returns NumPy arrays."""

    @torch.no_grad()
    def service(batch: np.ndarray) -> np.ndarray:
        scores = b.model(torch.tensor(batch)).softmax(1).numpy()
        return scores.argmax(1) if access == "labels" else scores

    return Setup(service, b.x.numpy(), b.y.numpy(), b.threat(access=access), options)


@healthy
def black_box_attacked_through_its_twin(b: Base) -> Setup:
    return _boxed(b, "scores", x_adv=loop(b.model)(b.x, b.y, b.eps).numpy())


@healthy
def black_box_with_few_queries_allowed(b: Base) -> Setup:
    return _boxed(b, "labels", max_queries=200 * len(b.x))


@broken("weak-attack")
def black_box_attacked_with_noise(b: Base) -> Setup:
    def noise(x: np.ndarray, y: np.ndarray, eps: float) -> np.ndarray:
        return (x + eps * np.sign(np.random.standard_normal(x.shape))).clip(0, 1).astype(x.dtype)

    return _boxed(b, "labels", attack=noise)


@broken("weak-attack")
def black_box_attack_that_finds_no_start(b: Base) -> Setup:
    return _boxed(b, "labels", attack=lambda x, y, eps: x, attack_kind="minimum-norm")
