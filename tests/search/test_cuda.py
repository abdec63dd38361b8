import pandas as pd
import pytest
import torch
from linear import linear_problem, worst_margin
from torch import nn

import claimforge as cf
from claimforge.adapters.adapt import adapt
from claimforge.adapters.sample import read_sample
from claimforge.adapters.served import ServedModel
from claimforge.search.accelerate import CAPTURE_AFTER, Captured
from claimforge.search.gradient_sources import GradientSource, Objective
from claimforge.threat.goal import ANY_RIVAL, Goal

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class Waits(nn.Module):
    """Reads a value on the host, which a CUDA graph cannot hold."""

    def forward(self, x):
        return x if x.sum().item() > -1 else -x


@pytest.mark.parametrize(
    ("device", "waits"),
    [
        ("cpu", False),
        pytest.param("cuda", False, marks=needs_cuda),
        pytest.param("cuda", True, marks=needs_cuda),
    ],
)
def test_capture_gives_the_eager_gradient_or_falls_back(device, waits):
    model, x, y = linear_problem(50)
    model = nn.Sequential(Waits(), model) if waits else model
    sample = read_sample(x, y)
    served = ServedModel(adapt(model.to(device), sample.form), sample)
    eager, x, y = GradientSource(served.trace), x.to(device), y.to(device)
    captured, objective = Captured(eager, served), Objective(Goal(), y, torch.full_like(y, ANY_RIVAL))
    for shift in range(CAPTURE_AFTER + 2):
        points = x.roll(shift, 0)
        torch.testing.assert_close(captured(points, objective, points), eager(points, objective, points))
    assert any(captured.graphs.values()) == (device == "cuda" and not waits)
    assert served.gradient_passes == 2 * 50 * (CAPTURE_AFTER + 2)


@needs_cuda
@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.04), ("l2", 0.15), ("l1", 0.3)])
def test_cuda_matches_the_closed_form_and_repeats(norm, eps):
    model, x, y = linear_problem(200, (2, 3, 4), 10)
    first, again = (cf.audit(model, x, y, threat=cf.Threat(norm, eps, (0, 1))) for _ in range(2))
    assert first.evidence.settings.device == "cuda"
    assert [rung.status for rung in first.rungs] == ["passed"] * 8
    assert abs(first.result.survivors - (worst_margin(model, x, y, norm, eps) > 0).sum()) <= 1
    assert next(model.parameters()).device.type == "cpu"
    pd.testing.assert_frame_equal(first.table(), again.table())
