import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import claimforge as cf
from claimforge.threat.norms import NORMS
from claimforge.threat.tabular.features import read_features
from claimforge.threat.tabular.repair import Repair
from claimforge.threat.tabular.rules import FROZEN, NOT_WHOLE, OUTSIDE_LIMITS, WRONG_WAY, Rules

TABLE = pd.DataFrame(
    [
        ("a", "int", True, 0, 20, None, None),
        ("b", "real", "up", 0, 10, None, None),
        ("total", "real", True, 0, 30, None, None),
        ("Page Rank", "int", False, 0, 10, None, None),
        ("red", "int", True, 0, 1, "colour", None),
        ("blue", "int", True, 0, 1, "colour", None),
        ("job", "cat", True, None, None, None, "none|paid|own"),
        ("ratio", "real", True, 0, 1, None, None),
    ],
    columns=["feature", "type", "mutable", "min", "max", "group", "categories"],
)
FEATURES = read_features(TABLE)
RULES = ["total == a + b", "(a <= 5) | (ratio > 0)", "job != 'none' or a <= `page rank`", "a * ratio <= 12"]
ROW = np.array([[4, 2.5, 6.5, 7, 1, 0, 0, 0]])


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("a <= 0 | b > 0", True),
        ("a > 0 & ~(b > 0)", False),
        ("1 < b < a <= 4", True),
        ("a - (b - 1) == 2.5", True),
        ("abs(b - a) / 3 == 0.5 and a % 3 == 1 and a ** 2 == 16", True),
        ("max(a, b, total) < 6.5", False),
        ("(a > 0) + (b > 0) + (ratio > 0) == 2", True),
        ("job in ['paid', 'own']", False),
        ("a not in (1, 2) and not blue", True),
        ("ratio / ratio <= 1", False),
        (" + ".join(["a"] * 400) + " == 1600", True),
    ],
)
def test_expressions(text, holds):
    assert any(mask[0] for mask in Rules(FEATURES, [text]).invalid(ROW).values()) != holds


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os').getcwd() > 0", "not allowed"),
        ("a.real > 0", "not allowed"),
        ("totl > 0", "did you mean 'total'"),
        ("a = b", "write =="),
        ("a + b", "not a comparison"),
        ("job == 'payd'", "did you mean 'paid'"),
        ("job + 1 > 0", "is a category"),
        ("-" * 5000 + "a > 0", "too deeply"),
        ("a" * 30_000, "the most is"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_constraints_name_the_cause(text, cause):
    with pytest.raises(cf.InputError, match=cause):
        cf.Threat("l2", 0.5, features=TABLE, constraints=[text])


@pytest.mark.parametrize(
    ("column", "value", "reason"),
    [
        (3, 6, FROZEN),
        (1, 2, WRONG_WAY),
        (0, 4.5, NOT_WHOLE),
        (7, 1.1, OUTSIDE_LIMITS),
        (5, 1, "colour is not one-hot"),
    ],
)
def test_each_fault_has_its_reason(column, value, reason):
    point = ROW.copy()
    point[0, column] = value
    assert [name for name, mask in Rules(FEATURES).forbidden(ROW, point).items() if mask[0]] == [reason]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.integers(0, 999),
    st.sampled_from([1, 2, np.inf]),
    st.floats(0.01, 3),
    st.sampled_from([np.float32, np.float64]),
)
def test_any_proposal_becomes_a_valid_record_and_stays_one(seed, order, eps, dtype):
    (norm,) = (norm for norm in NORMS.values() if norm.order == order and not norm.sparse)
    rules = Rules(FEATURES, RULES)
    repair, origin, budget = Repair(rules, norm, dtype), ROW.repeat(50, 0), np.full((50, 1), eps)
    wanted = origin + np.random.default_rng(seed).normal(size=origin.shape) * rules.scale
    points = repair(origin, wanted, budget)
    a, b, total, rank, red, blue, job, ratio = points.T
    assert (points.astype(dtype) == points).all() and (points != origin).any()
    assert (a == a.round()).all() and (b >= 2.5).all() and (rank == 7).all() and (red + blue == 1).all()
    assert np.allclose(total, a + b) and ((a <= 5) | (ratio > 0)).all() and (a * ratio <= 12).all()
    assert ((job != 0) | (a <= rank)).all() and (points >= rules.low).all() and (points <= rules.high).all()
    sizes = np.abs(points - origin) / rules.scale
    sizes[:, 6] = job != 0
    assert (np.linalg.norm(sizes, order, axis=1) <= eps * (1 + 1e-9)).all()
    assert np.allclose(repair(origin, points, budget), points)


def test_features_as_a_spreadsheet_saves_them(tmp_path):
    path = tmp_path / "features.csv"
    path.write_bytes(
        "\ufeffOur fields\r\nMax;MIN;Feature;Type;Mutable\r\n1,5;0;a;Real;TRUE\r\n9;1;b;INT;up\r\n".encode()
    )
    assert [(f.name, f.type, f.mutable, f.max) for f in read_features(path)] == [
        ("a", "real", "yes", 1.5),
        ("b", "int", "up", 9),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"type": "text"}, "type must be"),
        ({"mutable": "often"}, "mutable must be"),
        ({"max": -1}, "finite min and max"),
    ],
)
def test_bad_features_name_the_cause(change, cause):
    with pytest.raises(cf.InputError, match=cause):
        read_features(TABLE.assign(**change))
