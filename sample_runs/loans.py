"""The tabular sample: ART's PGD, which knows nothing of valid records, against a model of made-up loans."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

import claimforge as cf
from claimforge.gallery.digits import fit

EPS = 0.1
FEATURES = pd.DataFrame(
    [
        ("income", "real", "yes", 10_000, 150_000),
        ("loan", "real", "yes", 1_000, 40_000),
        ("accounts", "int", "up", 1, 20),
        ("open_accounts", "int", "yes", 0, 20),
        ("late_payments", "int", "no", 0, 10),
        ("age", "int", "no", 18, 80),
    ],
    columns=["feature", "type", "mutable", "min", "max"],
)
CONSTRAINTS = ["open_accounts <= accounts", "loan <= income / 2"]
LOW, HIGH = (FEATURES[edge].to_numpy(np.float32) for edge in ("min", "max"))


class Scaling(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return (x - torch.tensor(LOW)) / torch.tensor(HIGH - LOW) - 0.5


def records(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Valid records, and whether each loan is refused."""
    x = np.random.default_rng(0).uniform(LOW, HIGH, (5 * count, len(FEATURES))).round().astype(np.float32)
    x = x[(x[:, 3] <= x[:, 2]) & (x[:, 1] <= x[:, 0] / 2)][:count]
    risk = ((x - LOW) / (HIGH - LOW)) @ [-1, 1, -0.3, 0.6, 2, -0.5]
    return x, (risk > np.median(risk)).astype(np.int64)


def audit(out: Path) -> cf.Run:
    x, y = records(1200)
    torch.manual_seed(0)
    model = nn.Sequential(Scaling(), nn.Linear(len(FEATURES), 16), nn.ReLU(), nn.Linear(16, 2))
    fit(model, torch.tensor(x[200:]), torch.tensor(y[200:]))
    x, y = x[:200], y[:200]
    estimator = PyTorchClassifier(model, nn.CrossEntropyLoss(), x.shape[1:], 2, clip_values=(LOW, HIGH))
    bound = EPS * (HIGH - LOW)
    attack = ProjectedGradientDescent(estimator, eps=bound, eps_step=bound / 4, max_iter=20, verbose=False)
    return cf.audit(
        model,
        x,
        y,
        threat=cf.Threat("linf", EPS, features=FEATURES, constraints=CONSTRAINTS),
        attack=attack,
        reported=float((estimator.predict(attack.generate(x, y)).argmax(1) == y).mean()),
        name="loans-mlp",
        dataset="synthetic loan",
        out=out,
        overwrite=True,
    )
