"""The ranked search spends by what its rounds gain, and its quicker convolutions give the same gradient."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from linear import linear_problem
from torch import nn

import claimforge as cf
from claimforge.search.convolutions import QuickConvolutions


class LateRival(nn.Module):
    """The last class ranks last after one step as well, and wins only near the middle of the box's upper half."""

    def forward(self, x):
        near = [-1 - 0.1 * rank + 0.1 * x[:, rank] for rank in range(5)]
        late = 0.4 - 60 * (x - 0.6).abs().mean(1)
        return torch.stack([0 * late, *near, late], 1)


def test_a_class_that_ranks_last_and_gains_late_is_found():
    x = 0.5 + 0.02 * torch.rand(80, 12, generator=torch.Generator().manual_seed(0))
    run = cf.audit(LateRival(), x, [0] * 80, threat=cf.Threat("linf", 0.2, (0, 1)))
    effort = next(rung for rung in run.rungs if rung.name == "effort")
    assert run.result.survivors == 0 and "broke 80 of 80" in effort.summary


def test_a_model_that_one_step_solves_gets_few():
    model, x, y = linear_problem(200, classes=10)
    table = cf.audit(model, x, y, threat=cf.Threat("linf", 0.02, (0, 1))).table()
    steps = table.loc[table["outcome"] == "survivor", "gradient_steps"]
    assert len(steps) > 50 and steps.median() < 40 and steps.max() < 400


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    channels=st.sampled_from([1, 3, 8, 20]),
    kernel=st.integers(1, 5),
    stride=st.integers(1, 4),
    padding=st.integers(0, 3),
    size=st.tuples(st.integers(5, 12), st.integers(5, 12)),
)
def test_quick_convolutions_give_torchs_gradient(channels, kernel, stride, padding, size):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(channels, 5, kernel, stride, padding), nn.ELU(inplace=True))
    x, quick = torch.randn(2, channels, *size, requires_grad=True), QuickConvolutions(model, fewest_rows=0)
    ours, theirs = (torch.autograd.grad(tracer(x).square().sum(), x)[0] for tracer in (quick, model))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    assert quick.replaced or channels > 1


@pytest.mark.parametrize("options", [{"dilation": 2}, {"padding": "same"}, {"stride": (1, 2)}])
def test_other_convolutions_are_left_alone(options):
    quick = QuickConvolutions(nn.Conv2d(1, 2, 3, **options), fewest_rows=0)
    assert quick(torch.rand(1, 1, 8, 8, requires_grad=True)).requires_grad and not quick.replaced
