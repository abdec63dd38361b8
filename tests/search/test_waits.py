"""How often the main search waits for the stand-in device, and how full its batches are. This is no GPU test."""

from contextlib import suppress
from types import SimpleNamespace

import pytest
import torch
from linear import linear_problem
from second_device import SEEN
from torch import nn

import claimforge as cf
from claimforge.gallery import digits
from claimforge.ladder.context import AuditContext
from claimforge.search.gradient_sources import GradientSource


class Enough(BaseException):
    pass


@pytest.fixture
def main_search(second_device, monkeypatch):
    """Audits as far as the end of the main search, which includes entering its results in the ledger."""
    seen = SimpleNamespace(batches=[], waits=[], in_calls=[])
    search, call = AuditContext.search, GradientSource.__call__

    def counted_call(source, points, *rest):
        before, result = len(SEEN.waits), call(source, points, *rest)
        seen.batches.append(len(points))
        seen.in_calls += SEEN.waits[before:]
        return result

    def counted_search(audit, job, *rest):
        assert job.method == "ranked"
        SEEN.waits.clear()
        monkeypatch.setattr(GradientSource, "__call__", counted_call)
        seen.broken, seen.cohort = int(search(audit, job, *rest).sum()), audit.cohort
        seen.waits = list(SEEN.waits)
        raise Enough

    def run(*given, **options):
        monkeypatch.setattr(AuditContext, "search", counted_search)
        with suppress(Enough):
            cf.audit(*given, device=second_device, proof_seconds=0, **options)
        return seen

    return run


@pytest.fixture(scope="module")
def network():
    return digits.train(0.03), *digits.held_out_rows(200)


def test_the_stand_in_counts_what_makes_cuda_wait(second_device):
    values = torch.arange(4, device=second_device)
    values[values].where(values > 1, 0).to("cpu", non_blocking=True)
    assert SEEN.waits == []
    for wait in (
        lambda: values[values > 1],
        lambda: values[torch.arange(2)],
        lambda: int(values[0]),
        lambda: torch.ones(2).to(second_device),
        lambda: values.__setitem__(values * 1, 0),
        values.nonzero,
        values.unique,
        values.tolist,
        values.cpu,
    ):
        wait()
        assert SEEN.waits.pop() and not SEEN.waits


@pytest.mark.parametrize(
    ("threat", "options"),
    [
        (cf.Threat("linf", 0.1, (0, 1)), {}),
        (cf.Threat("l2", 0.5, (0, 1)), {"normalize": (0.01, 0.99)}),
        (cf.Threat("linf", 0.1, (0, 1)), {"effort": "quick", "batch_size": 32}),
    ],
)
def test_the_main_search_waits_at_most_once_in_five_gradient_calls(network, main_search, threat, options):
    seen = main_search(*network, threat=threat, **options)
    assert 10 < seen.broken < 190
    assert 0 < 5 * len(seen.waits) <= len(seen.batches)
    assert seen.in_calls == []


@pytest.mark.parametrize("goal", [{"top_k": 2}, {"reject": 5}, {"target": 1}])
def test_no_goal_makes_a_gradient_call_wait(main_search, goal):
    model, x, y = linear_problem(24, classes=6)
    threat = cf.Threat("l1", 0.3, (0, 1), **goal)
    seen = main_search(model, x[y < 5], y[y < 5], threat=threat, effort="quick")
    assert seen.batches and seen.in_calls == SEEN.unordered == []


def test_large_inputs_come_in_cohorts_that_fill_a_batch(main_search):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.AvgPool2d(19), nn.Flatten(), nn.Linear(48, 3)), torch.rand(256, 3, 76, 76)
    seen = main_search(model, x, model(x).argmax(1), threat=cf.Threat("linf", 1e-4, (0, 1)), effort="quick")
    assert seen.cohort >= 256 and seen.batches[:5] == [256] * 5
    assert min(seen.batches) >= 64


def test_a_small_device_gets_small_cohorts(main_search):
    SEEN.total_memory = 300_000
    seen = main_search(*linear_problem(100), threat=cf.Threat("linf", 0.04, (0, 1)), effort="quick")
    assert seen.cohort <= 64 and max(seen.batches) <= 64
