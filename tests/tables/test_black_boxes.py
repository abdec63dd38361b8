import re

import numpy as np
import pandas as pd
import pytest

import claimforge as cf

RANDOM = np.random.default_rng(0)
WEIGHTS, X = RANDOM.normal(size=16), RANDOM.uniform(0.2, 0.8, (40, 16))
Y = ((X - 0.5) @ WEIGHTS > 0).astype(int)
NEAREST = np.abs((X - 0.5) @ WEIGHTS) / np.abs(WEIGHTS).sum()
BOX = cf.Threat("linf", 0.04, (0, 1))
FEATURES = pd.DataFrame(
    {"feature": [f"f{i}" for i in range(16)], "type": "real", "mutable": True, "min": 0, "max": 1}
)


class Service:
    def __init__(self, form):
        self.form, self.asked = form, 0

    def __call__(self, batch):
        self.asked += len(batch)
        logit = (batch - 0.5) @ WEIGHTS + (self.form == "random") * np.random.normal(0, 0.02, len(batch))
        return (logit > 0).astype(int) if self.form == "labels" else np.stack([-logit, logit], 1)


@pytest.mark.parametrize("form", ["scores", "labels"])
@pytest.mark.parametrize("threat", [BOX, cf.Threat("linf", 0.04, features=FEATURES)])
def test_a_linear_model_falls_where_it_must(form, threat):
    broken = (cf.audit(Service(form), X, Y, threat=threat).table()["outcome"] == "broken").to_numpy()
    assert broken[NEAREST < 0.97 * 0.04].all() and not broken[NEAREST > 0.04].any()


@pytest.mark.parametrize("form", ["scores", "labels", "random"])
@pytest.mark.parametrize("threat", [BOX, cf.Threat("l2", 0.12, features=FEATURES)])
@pytest.mark.parametrize("saved", [None, X])
def test_a_cap_is_refused_at_once_or_else_is_enough(form, threat, saved):
    service = Service(form)
    options = {"threat": threat, "randomized": form == "random", "x_adv": saved}
    with pytest.raises(cf.InputError, match="needs at least") as refusal:
        cf.audit(service, X, Y, max_queries=100, **options)
    assert service.asked == 0
    least = int(re.search(r"at least ([\d,]+\d)", str(refusal.value))[1].replace(",", ""))
    for cap in (least, 3 * least)[: 1 if form == "random" else 2]:
        service = Service(form)
        run = cf.audit(service, X, Y, max_queries=cap, **options)
        assert service.asked <= cap
        assert run.claim and run.result.broken
        assert "rung-incomplete" not in [finding.code for finding in run.findings]
