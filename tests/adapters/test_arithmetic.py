"""The judge computes in full float32, and everything else as the user set it."""

from contextlib import suppress

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from linear import linear_problem, worst_margin
from torch import backends

import claimforge as cf
from claimforge.adapters.arithmetic import Arithmetic, arithmetic, exact_arithmetic, users_arithmetic

CUDA = (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)
CPU = (backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn)
CHANGES = [
    *((owner, "fp32_precision", p) for owner in (backends, backends.cudnn, *CUDA) for p in ("tf32", "ieee")),
    *((owner, "fp32_precision", "bf16") for owner in (backends, *CPU)),
    *((owner, "allow_tf32", on) for owner in (backends.cuda.matmul, backends.cudnn) for on in (True, False)),
    *("highest", "high", "medium"),
]


def change(setting):
    torch.set_float32_matmul_precision(setting) if isinstance(setting, str) else setattr(*setting)


def reduced(owners):
    return any(owner.fp32_precision in ("tf32", "bf16") for owner in owners)


def readings():
    found = {i: owner.fp32_precision for i, owner in enumerate((backends, backends.cudnn, *CUDA, *CPU))}
    with suppress(RuntimeError):
        found["matmul"] = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        found["cudnn"] = backends.cudnn.allow_tf32
    return found


def reset(to):
    backends.fp32_precision = backends.cudnn.fp32_precision = "none"
    to.apply()


@pytest.fixture(autouse=True, scope="module")
def start():
    found = Arithmetic.current()
    yield found
    reset(found)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(CHANGES), max_size=4))
def test_any_mix_of_old_and_new_settings_is_lifted_and_put_back(start, changes):
    reset(start)
    for setting in changes:
        change(setting)
    before = readings()
    with exact_arithmetic():
        assert not reduced(CUDA + CPU)
        assert readings().keys() >= before.keys()
        with arithmetic(users_arithmetic()):
            assert readings() == before
            with exact_arithmetic():
                assert not reduced(CUDA + CPU)
        assert not reduced(CUDA + CPU)
    assert readings() == before


def test_an_inherited_setting_still_follows_its_group(start):
    reset(start)
    backends.fp32_precision = "tf32"
    with exact_arithmetic():
        pass
    backends.fp32_precision = "none"
    assert not reduced((backends.cuda.matmul, *CPU))


@pytest.mark.parametrize("setting", ["medium", (backends, "fp32_precision", "tf32")])
def test_only_the_judge_loses_tf32(start, setting, second_device):
    model, x, y = linear_problem(30)
    survivors = (worst_margin(model, x, y, "linf", 0.04) > 0).sum()
    seen = set()

    def spoil(_, inputs, scores):
        """A pass without a gradient that is not in full float32 answers class 0."""
        seen.add(("gradient" if scores.requires_grad else "scores", reduced(CUDA)))
        first = torch.eye(5, device=scores.device)[0]
        return scores + 100 * first * (reduced(CUDA + CPU) and not scores.requires_grad)

    def attack(x, y, eps):
        seen.add(("attack", reduced(CUDA)))
        return x

    model.register_forward_hook(spoil)
    reset(start)
    change(setting)
    before, threat = readings(), cf.Threat("linf", 0.04, (0, 1))
    run = cf.audit(model, x, y, threat=threat, attack=attack, effort="quick", device=second_device)
    assert readings() == before
    assert {("attack", True), ("gradient", True)} <= seen
    assert (run.result.clean_correct, run.result.survivors) == (30, survivors)
