"""Quantised torch and ONNX models get a float twin, and hard thresholds a smooth backward pass."""

import copy

import numpy as np
import onnx
import pytest
import torch
from onnxruntime import quantization as onnx_quantisation
from torch import nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

import claimforge as cf
from claimforge.adapters.adapt import adapt
from claimforge.adapters.sample import Form, read_sample
from claimforge.adapters.served import ServedModel
from claimforge.gallery import digits
from claimforge.search.float_twin import FloatTwin
from claimforge.search.gradient_sources import Objective
from claimforge.search.repairs import repaired_gradients
from claimforge.threat.goal import Goal

pytestmark = [pytest.mark.filterwarnings(f"ignore::{kind}") for kind in ("DeprecationWarning", "UserWarning")]


class Branched(nn.Module):
    def __init__(self, activation=None):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU())
        self.branch = nn.Sequential(nn.Conv2d(8, 8, 3, 1, 2, 2, groups=2), activation or nn.Sigmoid())
        self.head = nn.Sequential(nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(64, 5))

    def forward(self, x):
        x = self.stem(x)
        other = self.branch(x)
        return self.head(torch.cat([torch.relu(x + other), x * other], 1))


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layers, self.head = kind(48, 8, 2, batch_first=True, bidirectional=True), nn.Linear(16, 5)

    def forward(self, x):
        return self.head(self.layers(x.reshape(len(x), 16, 48))[0][:, -1])


def static(net, x):
    prepared = quantize_fx.prepare_fx(net, quantization.get_default_qconfig_mapping(), (x,))
    prepared(x)
    return quantize_fx.convert_fx(prepared)


def dynamic(net, x):
    return quantization.quantize_dynamic(net)


def half(net, x):
    return quantization.quantize_dynamic(net, dtype=torch.float16)


def gradient(model, x):
    x = x.clone().requires_grad_()
    scores = model(x)
    return scores.detach(), torch.autograd.grad((scores[:, 0] - scores[:, 1]).sum(), x)[0].flatten(1)


def assert_twin(found, served, plain):
    scores, direction = found
    assert (scores - served).abs().mean() < 0.03 * served.abs().max()
    assert torch.cosine_similarity(direction, plain).median() > 0.8


ACTIVATIONS = [
    nn.Sigmoid(),
    nn.Hardswish(),
    nn.LeakyReLU(0.2),
    nn.ELU(),
    nn.ReLU6(),
    nn.Dropout(),
]
NORMS = [nn.LayerNorm(8), nn.GroupNorm(2, 8), nn.InstanceNorm2d(8, affine=True)]
NETWORKS = {
    **{type(part).__name__: (static, lambda part=part: Branched(part)) for part in ACTIVATIONS + NORMS},
    "BatchNorm2d": (static, lambda: Branched(nn.Sequential(nn.ReLU(), nn.BatchNorm2d(8)))),
    "Conv1d": (static, lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(3, 2, 5, 4), nn.Flatten())),
    "LSTM": (dynamic, lambda: Recurrent(nn.LSTM)),
    "GRU": (dynamic, lambda: Recurrent(nn.GRU)),
    "float16": (half, Branched),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_twin_has_the_quantised_scores_and_the_float_gradient(name):
    torch.manual_seed(0)
    quantise, build = NETWORKS[name]
    net, x = build().eval(), torch.rand(16, 3, 16, 16)
    model = quantise(copy.deepcopy(net), x)
    with FloatTwin() as twin:
        found = gradient(model, x)
    assert twin.used
    assert_twin(found, model(x), gradient(net, x)[1])


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("layout", ["QDQ", "QOperator", "dynamic"])
def test_a_quantised_onnx_file_has_a_twin(layout, per_channel, tmp_path):
    torch.manual_seed(0)
    net, x, plain, path = (
        Branched().eval(),
        torch.rand(16, 3, 16, 16),
        tmp_path / "a.onnx",
        tmp_path / "b.onnx",
    )
    torch.onnx.export(net, x, plain, input_names=["x"], dynamo=False)
    options = {
        "per_channel": per_channel,
        "reduce_range": True,
        "weight_type": onnx_quantisation.QuantType.QUInt8,
    }
    if layout == "dynamic":
        onnx_quantisation.quantize_dynamic(plain, path, **options)
    else:
        batches = iter([{"x": x.numpy()}])
        reader = type("Reader", (), {"get_next": lambda _: next(batches, None)})()
        options["activation_type"] = options["weight_type"]
        onnx_quantisation.quantize_static(
            plain, path, reader, onnx_quantisation.QuantFormat[layout], **options
        )
    assert any("Quantize" in node.op_type for node in onnx.load(path).graph.node)
    pipeline = adapt(cf.load_model(path), Form((3, 16, 16), None))
    served = torch.tensor(np.array(pipeline(x)))
    assert pipeline.traceable
    assert_twin(gradient(pipeline.trace, x), served, gradient(net, x)[1])


def test_an_int8_network_is_searched_as_hard_as_the_float_one():
    net, (x, y) = digits.train(0.03), digits.held_out_rows(60)
    model, threat = static(copy.deepcopy(net), x), cf.Threat("linf", 0.12, (0, 1))
    plain, run = (cf.audit(each, x, y, threat=threat, effort="quick") for each in (net, model))
    assert run.result.survivors <= plain.result.survivors + 1
    assert "float twin" in next(rung.summary for rung in run.rungs if rung.name == "gradient-diagnostics")
    assert cf.verify(run, model=model)


@pytest.mark.parametrize("quantise", [static, dynamic])
def test_the_fingerprint_covers_packed_weights(quantise):
    x, net = torch.rand(8, 3, 16, 16), (Branched() if quantise is static else Recurrent(nn.LSTM)).eval()
    other = copy.deepcopy(net)
    list(other.parameters())[-2].data[0, 0] += 0.05
    first, again, changed = (
        adapt(quantise(copy.deepcopy(each), x), Form((3, 16, 16), None)).weights_digest()
        for each in (net, net, other)
    )
    assert first == again != changed


class Spiking(nn.Module):
    """Leaky integrate-and-fire neurons, whose spike rates are close to the ReLUs of the network that it copies."""

    def __init__(self, first, last, fire):
        super().__init__()
        self.first, self.last, self.fire = first, last, fire

    def forward(self, x):
        current, potential, spikes = self.first(x), 0, 0
        for _ in range(12):
            potential = potential + current
            spike = self.fire(potential - 1)
            potential, spikes = potential - spike, spikes + spike
        return self.last(spikes / 12)


@pytest.mark.parametrize(
    "fire", [lambda lead: (lead > 0).float(), lambda lead: torch.heaviside(lead, torch.zeros(()))]
)
def test_a_spiking_network_gets_a_smooth_backward_pass(fire):
    torch.manual_seed(0)
    first, last, x = nn.Linear(20, 200), nn.Linear(200, 5), torch.rand(16, 20)
    sample = read_sample(x, np.zeros(16))
    served = ServedModel(adapt(Spiking(first, last, fire), sample.form), sample)
    objective = Objective(Goal(), torch.zeros(16, dtype=torch.long), torch.ones(16, dtype=torch.long))
    value, direction = repaired_gradients(served, x, objective)[0]["smooth-steps"](x, objective, x)
    rates = gradient(lambda batch: last(first(batch).clamp(0, 1)), x)[1]
    torch.testing.assert_close(value, objective.value(served.scores(x)), check_dtype=False)
    assert torch.cosine_similarity(direction, -rates).median() > 0.8
