"""Faults that only an accelerator shows, each reproduced on the CPU, with the stand-in device or with a mock."""

import contextvars
import threading
import weakref
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from linear import linear_problem, worst_margin
from second_device import SEEN
from torch import nn

import claimforge as cf
from claimforge.adapters.adapt import adapt
from claimforge.adapters.defaults import as_in_this_thread
from claimforge.adapters.memory import out_of_memory
from claimforge.adapters.sample import read_sample
from claimforge.adapters.served import ServedModel
from claimforge.search import accelerate
from claimforge.search.gradient_sources import GradientSource, Objective
from claimforge.threat.goal import ANY_RIVAL, Goal

MODEL, X, Y = linear_problem(40)
THREAT = cf.Threat("linf", 0.04, (0, 1))
SURVIVORS = (worst_margin(MODEL, X, Y, "linf", 0.04) > 0).sum()


class Layer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def behind(function):
    return nn.Sequential(Layer(function), MODEL).eval()


def audit(model=MODEL, x=X, y=Y, **options):
    return cf.audit(model, x, y, **{"threat": THREAT, "effort": "quick", "proof_seconds": 0} | options)


def assert_sound(run):
    assert (run.verdict, run.result.survivors) == ("stands", SURVIVORS), str(run)
    assert {rung.status for rung in run.rungs if rung.name != "proof"} == {"passed"}, str(run)


def best_attack(x, y, eps, model=MODEL):
    """One step against each class: the optimum for a linear model."""
    found = x.clone()
    for rival in range(5):
        scores = model(start := x.clone().requires_grad_())
        (slope,) = torch.autograd.grad((scores[:, rival] - scores.gather(1, y[:, None])[:, 0]).sum(), start)
        moved = (x + eps * slope.sign()).clamp(0, 1)
        found = torch.where((model(moved).argmax(1) != y).reshape(-1, *[1] * (x.ndim - 1)), moved, found)
    return found


def rung(run, name):
    return next(each for each in run.rungs if each.name == name)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 4096 bytes."),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 4096 bytes."),
        RuntimeError("MPS backend out of memory"),
        type("ResourceExhaustedError", (Exception,), {})("OOM when allocating tensor"),
        ValueError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes."),
        MemoryError(),
    ],
    ids=str,
)
def test_each_wording_of_running_out_of_memory_is_known(error):
    wrapped = ValueError("the model failed")
    assert not out_of_memory(wrapped)
    wrapped.__cause__ = error
    assert out_of_memory(error) and out_of_memory(wrapped)


@pytest.mark.parametrize("most", [16, 3])
def test_a_model_that_fits_few_rows_is_not_padded_past_them(second_device, most):
    def small(x):
        if len(x) > most:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")
        return x

    run = audit(behind(small), device=second_device)
    assert_sound(run)
    assert most // 2 < run.evidence.settings.batch_size <= most


def test_a_failed_attempt_of_the_attack_frees_its_memory():
    held = weakref.WeakSet()

    def attack(x, y, eps):
        held.add(workspace := torch.empty(len(x)))
        if sum(map(len, held)) > 12:
            cycle = [workspace]
            cycle.append(cycle)
            raise torch.OutOfMemoryError("CUDA out of memory")
        return best_attack(x, y, eps)

    run = audit(attack=attack)
    assert (run.verdict, run.result.survivors) == ("stands", SURVIVORS)


def test_the_attacks_thread_keeps_the_gpu_autocast_and_context(monkeypatch):
    current, variable, seen = threading.local(), contextvars.ContextVar("variable", default=0), []
    current.gpu = 3
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: getattr(current, "gpu", 0))
    monkeypatch.setattr(torch.cuda, "set_device", lambda gpu: setattr(current, "gpu", gpu))
    variable.set(7)
    with torch.autocast("cpu"):
        work = as_in_this_thread(
            lambda: seen.extend(
                [torch.cuda.current_device(), torch.is_autocast_enabled("cpu"), variable.get()]
            )
        )
    (thread := threading.Thread(target=work)).start()
    thread.join()
    assert seen == [3, True, 7]


@contextmanager
def default_device(device):
    torch.set_default_device(device)
    try:
        yield
    finally:
        torch.set_default_device(None)


@pytest.mark.parametrize("setting", [default_device, torch.device])
def test_another_default_device_holds_for_the_users_code_alone(setting):
    """torch's own meta device holds no values, so claimforge cannot make a single tensor there."""
    defaults = {"model": set(), "attack": set()}

    def model(x):
        defaults["model"].add(torch.empty(0).device.type)
        return MODEL(x)

    def attack(x, y, eps):
        defaults["attack"].add(torch.empty(0).device.type)
        return best_attack(x, y, eps)

    with setting("meta"):
        assert_sound(run := audit(model, attack=attack))
        assert cf.verify(run, model=model, data=(X, Y))
        assert torch.get_default_device().type == "meta"
    assert defaults == {"model": {"meta"}, "attack": {"meta"}}


def test_float64_as_the_default_type():
    torch.set_default_dtype(torch.float64)
    try:
        assert_sound(audit(attack=best_attack))
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_device_without_float64_runs_only_the_model(second_device, capsys, dtype):
    SEEN.has_float64, places = False, set()
    model = nn.Sequential(Layer(lambda x: places.add(x.device) or x), *linear_problem(40)[0]).to(
        second_device
    )

    def attack(x, y, eps, model):
        return best_attack(x.float().to(second_device), y.to(second_device), eps, model)

    run = audit(model.eval(), X.to(dtype), attack=attack, normalize=(0, 1), surrogate=MODEL)
    assert_sound(run)
    assert "meta has no float64, so only the model runs there" in capsys.readouterr().err
    assert places == {second_device} and run.evidence.settings.device == "cpu"
    assert "control_broken_by_audited" in rung(run, "controls").measurements
    assert cf.verify(run, model=model)


@pytest.mark.parametrize("form", ["art", "function"])
def test_the_control_stays_where_it_is_and_meets_the_attack_on_its_device(second_device, form):
    from art.attacks.evasion import FastGradientMethod
    from art.estimators.classification import PyTorchClassifier

    control = linear_problem(40)[0].to(second_device)
    estimator = PyTorchClassifier(MODEL, nn.CrossEntropyLoss(), X.shape[1:], 5, clip_values=(0, 1))
    attack = (
        FastGradientMethod(estimator, eps=0.04)
        if form == "art"
        else lambda x, y, eps, model: best_attack(x, y, eps, model)
    )
    run = audit(attack=attack, control=control, device=second_device)
    assert rung(run, "controls").measurements["control_broken_by_audited"] > 0
    assert {weight.device for weight in control.parameters()} == {second_device}


def test_a_recurrent_network_keeps_its_gradient_and_is_judged_with_cudnn():
    judged_with = set()

    def refuse(gradient):
        raise RuntimeError("cudnn RNN backward can only be called in training mode")

    def layer(x):
        if not torch.is_grad_enabled():
            judged_with.add(torch.backends.cudnn.enabled)
        elif x.requires_grad and torch.backends.cudnn.enabled:
            x.register_hook(refuse)
        return x

    run = audit(behind(layer))
    assert_sound(run)
    assert "The search used" not in rung(run, "gradient-diagnostics").summary
    assert True in judged_with and torch.backends.cudnn.enabled


def test_a_failed_capture_leaves_the_stream_as_it_was(monkeypatch):
    """The mock of `torch.cuda.graph` fails as torch's does: before it has left its stream."""
    current = ["default"]

    class Stream:
        def wait_stream(self, other):
            pass

    @contextmanager
    def on_stream(stream):
        before, current[0] = current[0], stream
        try:
            yield
        finally:
            current[0] = before

    @contextmanager
    def graph(_, pool, stream, mode):
        current[0] = stream
        yield
        raise RuntimeError("operation failed due to a previous error during capture")

    current[0] = ours = Stream()
    mocks = {"stream": on_stream, "graph": graph, "current_stream": lambda: current[0], "CUDAGraph": object}
    mocks |= {"device": nullcontext, "get_sync_debug_mode": int, "set_sync_debug_mode": lambda _: None}
    for name, mock in mocks.items():
        monkeypatch.setattr(torch.cuda, name, mock)
    monkeypatch.setattr(accelerate, "can_capture", lambda _: True)
    monkeypatch.setattr(accelerate, "_side_stream", lambda _: Stream())
    sample = read_sample(X, Y)
    served = ServedModel(adapt(MODEL, sample.form), sample)
    eager, objective = GradientSource(served.trace), Objective(Goal(), Y, torch.full_like(Y, ANY_RIVAL))
    captured = accelerate.Captured(eager, served)
    for _ in range(accelerate.CAPTURE_AFTER + 1):
        torch.testing.assert_close(captured(sample.x, objective, X), eager(sample.x, objective, X))
    assert current == [ours] and not captured.graphs


def test_the_searches_without_gradients_add_up_in_a_fixed_order(second_device):
    torch.ones(2, device=second_device).index_add_(
        0, Y[:3].to(second_device) * 0, X[0].ravel()[:3].to(second_device)
    )
    assert SEEN.unordered.pop() == "index_add"
    model, x, y = linear_problem(8)
    run = audit(model, x, y, device=second_device, attack=lambda x, y, eps: x)
    assert {"field-by-field search", "boundary search"} <= {source.name for source in run.evidence.sources}
    assert SEEN.unordered == []
    assert not torch.are_deterministic_algorithms_enabled()


def test_tf32_stays_on_for_the_search_and_the_attack_but_not_for_the_judge(second_device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    seen, judging, scores = set(), [], ServedModel.scores

    def judged(served, *given):
        judging.append(True)
        try:
            return scores(served, *given)
        finally:
            judging.pop()

    def layer(x):
        seen.add(("judge" if judging else "search", torch.backends.cudnn.allow_tf32))
        return x

    def attack(x, y, eps):
        seen.add(("attack", torch.backends.cudnn.allow_tf32))
        return best_attack(x, y, eps)

    monkeypatch.setattr(ServedModel, "scores", judged)
    audit(behind(layer), attack=attack, device=second_device)
    assert {("search", True), ("attack", True), ("judge", False)} <= seen and ("judge", True) not in seen


def test_missing_values_are_not_copied_to_the_device_on_every_pass(second_device):
    x = X.flatten(1).clone()
    x[0, 0] = np.nan
    sample = read_sample(x, Y).with_placeholders()
    points = sample.x.to(second_device)
    sample.missing.as_nan(points)
    SEEN.waits.clear()
    batch = sample.missing.as_nan(points)
    assert SEEN.waits == [] and int(batch.isnan().sum()) == 1
