"""The whole ladder with the model and the search on another device than the ledger. This is no GPU test."""

import pytest
import torch
from linear import linear_problem, worst_margin
from torch import nn

import claimforge as cf
from claimforge.gallery.digits import Rounding


def test_the_stand_in_refuses_to_mix_devices(second_device):
    there, here = torch.ones(3, device=second_device), torch.ones(3)
    assert there[here.long()].cpu().tolist() == [1, 1, 1]
    for mistake in (lambda: there + here, lambda: here[there.long()]):
        with pytest.raises(RuntimeError, match="same device"):
            mistake()


@pytest.mark.parametrize(
    ("norm", "eps", "rounded"), [("linf", 0.06, True), ("l2", 0.2, False), ("l1", 0.4, False)]
)
def test_every_rung_keeps_its_tensors_on_the_right_device(second_device, norm, eps, rounded):
    model, x, y = linear_problem(24)
    served = nn.Sequential(Rounding(4096), model).eval() if rounded else model
    threat = cf.Threat(norm, eps, (0, 1))
    run = cf.audit(
        served, x, y, threat=threat, attack=lambda x, y, eps: x, device=second_device, effort="quick"
    )
    assert run.evidence.settings.device == "meta"
    assert {rung.status for rung in run.rungs} <= {"passed", "failed"}
    assert run.verdict == "overturned"
    assert run.result.survivors == (worst_margin(model, x, y, norm, eps) > 0).sum()
