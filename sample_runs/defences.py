"""A paper's results table: three digit classifiers under three attacks at three bounds."""

from pathlib import Path

import pandas as pd
from art.attacks.evasion import FastGradientMethod, ProjectedGradientDescent
from torch import nn

import claimforge as cf
from claimforge.gallery import digits
from claimforge.gallery.demo import pgd

BOUNDS = (0.05, 0.1, 0.15)


def fgsm(model: nn.Module, eps: float) -> FastGradientMethod:
    return FastGradientMethod(pgd(model).estimator, eps=eps, batch_size=100)


def pgd_20(model: nn.Module, eps: float) -> ProjectedGradientDescent:
    attack = pgd(model)
    attack.set_params(eps=eps, eps_step=eps / 4)
    return attack


def pgd_small_steps(model: nn.Module, eps: float) -> ProjectedGradientDescent:
    """Its steps were set for the smallest bound, and never changed."""
    attack = pgd(model)
    attack.set_params(eps=eps, eps_step=0.01, max_iter=7)
    return attack


def study(out: Path) -> cf.Study:
    """With the accuracies that its author would have reported."""
    x, y = (part.numpy() for part in digits.held_out_rows(100))
    models = {
        "Plain": digits.train(),
        "FGSM-trained": digits.train(0.1),
        "Rounded": nn.Sequential(digits.Rounding(256), digits.train()).eval(),
    }
    attacks = {"FGSM": fgsm, "PGD-7": pgd_small_steps, "PGD-20": pgd_20}
    figures = []
    for name, model in models.items():
        for eps in BOUNDS:
            for title, build in attacks.items():
                attack = build(model, eps)
                answers = attack.estimator.predict(attack.generate(x, y)).argmax(1)
                figures.append((name, eps, title, (answers == y).mean()))
    return cf.study(
        models,
        x,
        y,
        threats=[cf.Threat("linf", eps, (0, 1)) for eps in BOUNDS],
        attacks=attacks,
        reported=pd.DataFrame(figures, columns=["model", "eps", "attack", "accuracy"]),
        dataset="held-out digit",
        out=out,
        overwrite=True,
    )
