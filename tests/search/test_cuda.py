"""What only a GPU can show. Each test runs on the CPU too, so that its own code is known to work."""

import copy

import pandas as pd
import pytest
import torch
from linear import linear_problem, worst_margin
from torch import nn

import claimforge as cf
from claimforge.adapters.adapt import adapt
from claimforge.adapters.normaliser import Normaliser
from claimforge.adapters.sample import read_sample
from claimforge.adapters.served import ServedModel
from claimforge.search.accelerate import CAPTURE_AFTER, Captured
from claimforge.search.gradient_sources import GradientSource, Objective
from claimforge.threat.goal import ANY_RIVAL, Goal

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])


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
    served = ServedModel(
        adapt(model.to(device), sample.form), sample, Normaliser((0.1, 0.9), sample.form.shape)
    )
    served.batch_size = 64
    eager, x, y = GradientSource(served.trace), x.to(device), y.to(device)
    captured, objective = Captured(eager, served), Objective(Goal(), y, torch.full_like(y, ANY_RIVAL))
    for shift in range(CAPTURE_AFTER + 2):
        points = x.roll(shift, 0)
        torch.testing.assert_close(captured(points, objective, points), eager(points, objective, points))
    assert any(captured.graphs.values()) == (device == "cuda" and not waits)
    assert served.gradient_passes == 2 * 50 * (CAPTURE_AFTER + 2)


def audit(model, x, y, device, norm="linf", eps=0.04, **options):
    threat = cf.Threat(norm, eps, (0, 1))
    run = cf.audit(model, x, y, threat=threat, device=device, effort="quick", proof_seconds=0, **options)
    assert run.evidence.settings.device == device
    assert {rung.status for rung in run.rungs if rung.name != "proof"} == {"passed"}, str(run)
    return run


def exact_survivors(model, x, y, norm="linf", eps=0.04):
    return (worst_margin(model, x, y, norm, eps) > 0).sum()


@on_each_device
@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.04), ("l2", 0.15), ("l1", 0.3)])
def test_the_closed_form_is_matched_and_a_run_repeats(device, norm, eps):
    model, x, y = linear_problem(200, (2, 3, 4), 10)
    first, again = (audit(model, x, y, device, norm, eps) for _ in range(2))
    assert abs(first.result.survivors - exact_survivors(model, x, y, norm, eps)) <= 1
    assert next(model.parameters()).device.type == "cpu"
    pd.testing.assert_frame_equal(first.table(), again.table())


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.head = nn.LSTM(4, 16, batch_first=True), nn.Linear(16, 3, bias=False)

    def forward(self, x):
        return self.head(self.layer(8 * x[:, 0] - 4)[0][:, -1])


def convolutional():
    layers = nn.Conv2d(1, 8, 3), nn.InstanceNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(16, 3))


@on_each_device
@pytest.mark.parametrize("build", [Recurrent, convolutional])
def test_a_network_keeps_its_gradient_and_its_points_replay_on_the_host(device, build):
    torch.manual_seed(0)
    model, x = build().eval(), torch.rand(60, 1, 6, 4)
    y = model(x).argmax(1)
    run, on_host = (audit(model, x, y, place, eps=0.02) for place in (device, "cpu"))
    assert run.result.broken and abs(run.result.survivors - on_host.result.survivors) <= 2
    rows, points = run.counterexamples()[:2]
    assert (model(torch.tensor(points)).argmax(1) != y[rows]).all()


@on_each_device
def test_a_default_device_and_an_art_attack_with_a_control(device):
    from art.attacks.evasion import ProjectedGradientDescent
    from art.estimators.classification import PyTorchClassifier

    model, x, y = linear_problem(60)
    served, place = copy.deepcopy(model).to(device), device.replace("cuda", "gpu")
    estimator = PyTorchClassifier(
        served, nn.CrossEntropyLoss(), (20,), 5, clip_values=(0, 1), device_type=place
    )
    attack = ProjectedGradientDescent(estimator, eps=0.04, eps_step=0.01, max_iter=10, verbose=False)
    with torch.device(device):
        run = audit(served, x, y, device, attack=attack, control=model)
    assert run.result.survivors == exact_survivors(model, x, y)
    assert next(model.parameters()).device.type == "cpu"


@on_each_device
def test_really_running_out_of_memory_halves_the_batch(device):
    class Hungry(nn.Module):
        def forward(self, x):
            x.new_empty(1 << 50 if len(x) > 16 else 1)
            return x

    model, x, y = linear_problem(60)
    run = audit(nn.Sequential(Hungry(), model).eval(), x, y, device)
    assert run.evidence.settings.batch_size <= 16 and run.result.survivors == exact_survivors(model, x, y)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_every_cuda_device_together_gives_the_result_of_one():
    model, x, y = linear_problem(5000)
    runs = [cf.audit(model, x, y, threat=cf.Threat("linf", 0.04, (0, 1)), device=d) for d in ("all", "cuda")]
    pd.testing.assert_frame_equal(*(run.table() for run in runs))
