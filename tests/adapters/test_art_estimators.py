"""ART estimators as the served model."""

import numpy as np
import pytest
import torch
from art.defences.preprocessor import FeatureSqueezing, Preprocessor
from art.estimators.classification import EnsembleClassifier, PyTorchClassifier, SklearnClassifier
from linear import linear_problem, worst_margin
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from torch import nn

import claimforge as cf
from claimforge.gallery.layers import Apply

THREAT = cf.Threat("linf", 0.04, (0, 1))


class Mirrored(Preprocessor):
    """Pads and mirrors each input, so the identity would not do for its gradient."""

    def __call__(self, x, y=None):
        return np.hstack([np.zeros_like(x), x[:, ::-1]]), y

    def estimate_gradient(self, x, grad):
        return grad[:, ::-1][:, : x.shape[1]]


def unmirror(x):
    return x.flip(1)[:, :20]


@pytest.mark.parametrize("defence", ["squeezing", "mirrored"])
def test_a_numpy_defence_keeps_the_gradient(defence):
    model, x, y = linear_problem(40)
    step = FeatureSqueezing((0, 1), bit_depth=12) if defence == "squeezing" else Mirrored()
    # The standardisation that follows the defence is undone inside the network.
    scale = nn.Linear(20, 20)
    scale.load_state_dict({"weight": 0.5 * torch.eye(20), "bias": torch.full((20,), 0.25)})
    inner = nn.Sequential(Apply(torch.Tensor.float if defence == "squeezing" else unmirror), scale, model)
    served = PyTorchClassifier(
        inner,
        nn.CrossEntropyLoss(),
        (20,),
        5,
        preprocessing_defences=[step],
        preprocessing=(0.25, 0.5),
    )
    run = cf.audit(served, x.numpy(), y.numpy(), threat=THREAT, effort="quick")
    assert run.claim.startswith("Margin PGD") and "finite differences" not in run.claim
    assert run.result.survivors == (worst_margin(model, x, y, "linf", 0.04) > 0).sum()


def logistic_regression(model, kind=LogisticRegression):
    fitted = kind().fit(np.eye(5, 20), range(5))
    fitted.coef_, fitted.intercept_ = (p.detach().double().numpy() for p in model[1].parameters())
    return SklearnClassifier(fitted)


def support_vector_machine(model):
    return logistic_regression(model, LinearSVC)


def ensemble(model):
    """Its gradient is that of the mean loss, which depends on the size of the batch."""
    return EnsembleClassifier(
        [PyTorchClassifier(model, nn.CrossEntropyLoss(), (20,), 5) for _ in range(2)], channels_first=True
    )


@pytest.mark.parametrize("build", [logistic_regression, support_vector_machine, ensemble])
def test_any_estimator_with_a_loss_gradient_lends_it(build):
    model, x, y = linear_problem(40)
    run = cf.audit(build(model), x.numpy(), y.numpy(), threat=THREAT, effort="quick")
    assert run.claim.startswith("Margin PGD") and "finite differences" not in run.claim
    assert [probe.agreement for probe in run.evidence.probes] == pytest.approx([1, 1, 1], abs=0.05)
    assert run.result.survivors == (worst_margin(model, x, y, "linf", 0.04) > 0).sum()


def test_accuracy_after_an_attack_without_labels_is_named_as_such():
    """ART's examples call `generate(x)`, which can turn a wrong row right."""
    from art.attacks.evasion import FastGradientMethod
    from art.estimators.classification import PyTorchClassifier

    model, x, y = linear_problem(200, classes=5)
    y[:80] = model(x).topk(2).indices[:80, 1]
    y[80:120] = model(x).argmin(1)[80:120]
    estimator = PyTorchClassifier(model, torch.nn.CrossEntropyLoss(), (20,), 5, clip_values=(0, 1))
    attack, threat = FastGradientMethod(estimator, eps=0.05), cf.Threat("linf", 0.05, (0, 1))
    accuracy = (estimator.predict(attack.generate(x.numpy())).argmax(1) == y.numpy()).mean()
    run = cf.audit(model, x, y, threat=threat, attack=attack, reported=accuracy, effort="quick")
    (finding,) = [finding for finding in run.findings if finding.code == "miscounted"]
    assert run.verdict == "overturned" and "without labels" in finding.message
    assert f"which is {accuracy:.1%}" in finding.message
