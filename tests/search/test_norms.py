import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from linear import best_gain

import claimforge as cf
from claimforge.threat.norms import NORMS
from claimforge.threat.space import Space

draws = given(
    st.sampled_from(["linf", "l2", "l1"]), st.integers(0, 10**6), st.integers(1, 60), st.floats(1e-3, 5)
)
seeded = settings(derandomize=True, max_examples=120, deadline=None)


def problem(seed, size, eps):
    generator = torch.Generator().manual_seed(seed)
    x = (1.4 * torch.rand(4, size, generator=generator, dtype=torch.float64) - 0.2).clamp(0, 1)
    v = torch.randn(4, size, generator=generator, dtype=torch.float64)
    return x, v, torch.full((4, 1), eps, dtype=torch.float64)


def allowed(norm, delta, x, eps):
    in_box = ((x + delta >= -1e-12) & (x + delta <= 1 + 1e-12)).all()
    return in_box and (norm.measure(delta) <= eps * (1 + 1e-9)).all()


@seeded
@draws
def test_extreme_is_the_linear_optimum(name, seed, size, eps):
    x, v, budget = problem(seed, size, eps)
    delta = NORMS[name].linear_maximiser(v, budget, -x, 1 - x)
    assert allowed(NORMS[name], delta, x, eps)
    np.testing.assert_allclose((delta * v).sum(1), best_gain(v.numpy(), x.numpy(), name, eps), 1e-4, 1e-9)


@seeded
@draws
def test_projection_is_the_nearest_allowed_point(name, seed, size, eps):
    x, v, budget = problem(seed, size, eps)
    delta = NORMS[name].project(v, budget, -x, 1 - x)
    assert allowed(NORMS[name], delta, x, eps)
    # A point is the projection exactly when no allowed point lies further along what is left over.
    rest = (v - delta).numpy()
    assert (best_gain(rest, x.numpy(), name, eps) <= (rest * delta.numpy()).sum(1) + 1e-3).all()


@seeded
@draws
def test_a_step_stays_allowed(name, seed, size, eps):
    x, v, budget = problem(seed, size, eps)
    norm, low, high = NORMS[name], (-x).clamp_min(-eps), (1 - x).clamp_max(eps)
    start = norm.project(v.flip(1), budget, low, high)
    assert allowed(norm, norm.step(start, v, torch.full_like(budget, 0.7), budget, low, high), x, eps)


@seeded
@draws
def test_settled_points_are_within_eps_to_the_last_bit(name, seed, size, eps):
    x, v, budget = problem(seed, size, eps)
    x = (x * 50_000).float()
    space = Space(cf.Threat(name, eps, (0, 50_000)), (size,), torch.float32, torch.device("cpu"))
    assert (space.distance(x, space.project(x, x + 3 * v.float(), budget)) <= eps).all()


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("Linf", "linf"),
        ("inf", "linf"),
        (np.inf, "linf"),
        ("L∞", "linf"),
        (r"\ell_\infty", "linf"),
        (2, "l2"),
        ("L-2", "l2"),
        (1.0, "l1"),
    ],
)
def test_usual_spellings_of_a_norm(spelling, name):
    assert cf.Threat(spelling, "8/255").norm == name


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("l3", 0.1), "unknown norm"),
        (("l2", "8/0"), "eps must be a number"),
        (("l2", -1), "above zero"),
        (("l2", float("nan")), "finite"),
        (("l2", 1, (1, 0)), "low below high"),
        (("l2", 1, 5), "bounds must be"),
    ],
)
def test_a_bad_threat_names_its_cause(arguments, cause):
    with pytest.raises(cf.InputError, match=cause):
        cf.Threat(*arguments)
