"""The search by scores on trees, against the exact solver."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from xgboost import XGBClassifier

import claimforge as cf
from claimforge.ladder.context import AuditContext

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 41, (900, 12)).astype(np.float32)
Y = (np.sin(X / 9) @ RANDOM.normal(size=12) + RANDOM.normal(0, 0.3, 900) > 0).astype(int)
FEATURES = pd.DataFrame(
    {"feature": list("abcdefghijkl"), "type": "int", "mutable": True, "min": 0, "max": 40}
)


@pytest.fixture(scope="module")
def model():
    return GradientBoostingClassifier(n_estimators=40, random_state=0).fit(X[30:], Y[30:])


@pytest.mark.parametrize("threat", [cf.Threat("l2", 7, (0, 40)), cf.Threat("l1", 0.3, features=FEATURES)])
def test_annealing_alone_finds_nearly_all_that_the_solver_does(model, threat, monkeypatch):
    search, broken = AuditContext.search, []

    def annealing_alone(audit, job, rows, *share):
        found = search(audit, job, rows if job.method == "annealing" else rows[:0], *share)
        broken.extend(found[found].tolist())
        return found if len(found) else rows < 0

    monkeypatch.setattr(AuditContext, "search", annealing_alone)
    result = cf.audit(model, X[:30], Y[:30], threat=threat, effort="quick").result
    assert result.proved == result.survivors > 3
    assert len(broken) >= result.broken - 1 > 5


def test_without_a_cap_the_later_waves_take_their_share_of_the_rows(model):
    threat = cf.Threat("linf", 1, (0, 40))
    table = cf.audit(model, X[:30], Y[:30], threat=threat, effort="quick", proof_seconds=0).table()
    assert (table["queries"] > 2500).sum() >= 10


def test_thresholds_on_the_datas_own_values_still_count_as_steps():
    model = XGBClassifier(n_estimators=60, n_jobs=1).fit(X, Y)
    run = cf.audit(model, X[:10], Y[:10], threat=cf.Threat("linf", 2, (0, 40)), effort="quick")
    assert "fields" in run.result.attacks and "estimated-pgd" not in run.result.attacks
