"""An audit leaves the user's things alone, and outlives whatever their attack does."""

import copy
import random
import time

import numpy as np
import pytest
import torch
from torch import nn

from claimforge.gallery.scripts import art_pgd, estimator, loop


def random_state():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


@pytest.mark.parametrize("form", ["art", "function"])
def test_the_users_objects_come_back_as_they_were(form, base, audit):
    model = nn.Sequential(nn.BatchNorm2d(1), copy.deepcopy(base.model), nn.Dropout(0.1)).train()
    model[0].weight.requires_grad_(False)
    model[0].bias.grad = torch.full((1,), 7.0)

    def careless(x, y, eps):
        model(x).sum().backward()
        model[0].bias.data += 1
        points = loop(model.eval(), random_start=True)(x, y, eps + 0 * random.random() * np.random.rand())
        x.zero_()
        return points

    attack = art_pgd(base, estimator(base, model), num_random_init=1) if form == "art" else careless
    settings = lambda: [dict(vars(part)) for part in (attack, getattr(attack, "_attack", attack))]  # noqa: E731
    x, weights, before = base.x.clone(), copy.deepcopy(model.state_dict()), (settings(), random_state())

    assert audit(model=model, x=x, attack=attack).audited.completed

    assert (settings(), random_state()) == before
    assert torch.equal(x, base.x)
    assert all(torch.equal(value, weights[name]) for name, value in model.state_dict().items())
    assert model.training and model[0].training and not model[0].weight.requires_grad
    assert [p.grad.item() for p in model.parameters() if p.grad is not None] == [7.0]
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in model.modules())
    assert not nn.modules.module._global_forward_hooks


def hangs(x, y, eps):
    while True:
        time.sleep(0.01)


def exits(x, y, eps):
    raise SystemExit(3)


@pytest.mark.parametrize(
    ("attack", "code", "words"),
    [
        (lambda x, y, eps: 1 / 0, "attack-crashes", "ZeroDivisionError"),
        (exits, "attack-crashes", "SystemExit"),
        (hangs, "attack-hangs", "0.3 seconds"),
        (lambda x, y, eps: x[1:], "attack-output", "shape (49, 1, 8, 8)"),
        (lambda x, y, eps: None, "attack-output", "NoneType"),
        (lambda x, y, eps: x * torch.nan, "attack-output", "50 of 50"),
    ],
)
def test_a_failing_attack_is_a_finding_and_the_audit_completes(attack, code, words, base, audit):
    run = audit(attack=attack, attack_timeout=0.3 if attack is hangs else None)
    assert run.verdict == "overturned"
    assert [f.code for f in run.findings if f.severity == "error"] == [code]
    assert words in run.findings[0].message
    assert {rung.status for rung in run.rungs} <= {"passed", "failed"}
    assert abs(run.result.survivors - base.best) <= 1


def test_a_true_zero_stands_with_its_forced_success(base, audit):
    base = base.at(1e-4)
    run = audit(base, attack=art_pgd(base))
    assert (run.verdict, run.result.broken, run.audited.valid_successes) == ("stands", 0, 0)
    assert run.result.mean_distance is None and run.audited.mean_distance is None
    forced = run.bundle.tensors["forced"]
    for instrument in ("search", "audited"):
        assert (base.model(torch.tensor(forced[instrument])).argmax(1) != base.y[forced["rows"]]).all()
