from functools import cache
from itertools import pairwise

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import claimforge as cf
from claimforge.gallery.adaptive import strongest
from claimforge.gallery.base import digits_base

few = settings(max_examples=4, derandomize=True, deadline=None, database=None)
norms = st.sampled_from(["linf", "l2", "l1"])


@cache
def base_in(norm):
    return digits_base(30).in_norm(norm)


def audit(base, **options):
    return cf.audit(base.model, base.x, base.y, threat=base.threat(), effort="quick", device="cpu", **options)


@few
@given(norms, st.floats(1.5, 5), st.lists(st.sampled_from(["far", "box", "nan"]), min_size=30, max_size=30))
def test_no_invalid_candidate_moves_a_count(norm, factor, flaws):
    base = base_in(norm)
    points, _ = strongest(base.model, base.model, base.x, base.y, factor * base.eps, norm)
    distance = (points - base.x).flatten(1).norm({"linf": torch.inf, "l2": 2, "l1": 1}[norm], 1)
    for row, flaw in enumerate(flaws):
        if flaw != "far" or distance[row] <= 1.01 * base.eps:
            points[row, 0, 0, 0] = torch.nan if flaw == "nan" else -0.01
    run, untouched = audit(base, x_adv=points), audit(base, x_adv=base.x)
    assert run.audited.valid_successes == 0 < run.audited.claimed_successes
    assert run.result == untouched.result


@few
@given(norms, st.floats(0.01, 4), st.integers(0, 100))
def test_the_budget_curve_never_rises(norm, factor, seed):
    base = base_in(norm)
    run = audit(base.at(factor * base.eps), seed=seed)
    curve = run.evidence.budget_curve
    assert all(a.eps < b.eps and a.survivors >= b.survivors for a, b in pairwise(curve))
    assert (curve[0].survivors, curve[-1].survivors) == (run.result.clean_correct, 0)
