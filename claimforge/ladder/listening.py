"""Runs the audited attack once more, and compares the model calls that it makes with the served pipeline."""

from itertools import pairwise

import torch
from torch import Tensor

from claimforge.claims.wording import number, percent
from claimforge.judge.cases import Cases
from claimforge.ladder import likeness
from claimforge.ladder.bench import Bench
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.misfit import in_bytes, spread
from claimforge.ladder.trials import note_too_few_steps
from claimforge.subjects.attack import Variation
from claimforge.subjects.tap import KEPT_AT_EACH_END, Call, Heard, tapped

ROWS = 8


def listen(bench: Bench, evaluation: Evaluation, cases: Cases, missed: bool) -> None:
    """`missed` says that the attack is known to have missed these rows."""
    cases, notebook = cases[torch.arange(min(len(cases), ROWS))], bench.notebook
    with tapped((len(cases), *bench.space.shape), bench.served.classes) as heard:
        returned = evaluation.probe(cases.rows, cases.x, Variation())
    if returned is None or not heard.count:
        return
    if heard.error and torch.equal(returned, cases.x):
        message = (
            f"The attack's call to the model raised {heard.error}. It caught that, and returned its input."
        )
        notebook.note("attack-crashes", "error", message)
    if mode := notebook.symptoms.get("training-mode"):
        parts = {part for module in bench.served.pipeline.modules() for part in module.modules()}
        mode.weight, mode.cleared = "fault", not parts & heard.training
    if missed:
        _check_gradient(bench, heard)
    if heard.calls and evaluation.attack and evaluation.attack.form == "function":
        _check_calls(bench, cases, heard, returned)


def _check_gradient(bench: Bench, heard: Heard) -> None:
    dead = torch.cat([torch.zeros(0, dtype=torch.bool), *heard.dead])
    stuck = len(heard.calls) > 2 and all(torch.equal(c.inputs, heard.calls[0].inputs) for c in heard.calls)
    if len(dead) and dead.float().mean() >= 0.5:
        message = (
            "The gradient that the attack computed was zero or NaN for "
            f"{percent(float(dead.float().mean()))} of the rows in its first steps, on rows that it missed."
        )
        bench.notebook.note("attack-gradient-lost", "suspect", message)
    elif not (len(dead) and stuck):  # it gave up, or was never meant to follow a gradient
        bench.notebook.clear("attack-does-not-move")


def _check_calls(bench: Bench, cases: Cases, heard: Heard, returned: Tensor) -> None:
    space, notebook = bench.space, bench.notebook
    wobble = space.eps / space.size ** (1 / min(space.norm.order, 2) * (space.norm.name != "linf"))
    rescaled = likeness.rescaling(bench, heard.calls[0], cases.x, wobble)
    if rescaled and not bench.served.randomized:
        notebook.note("wrapper-normalisation", "fault", *rescaled)
        return
    seen = [(call, raw) for call in heard.calls if (raw := _as_raw(bench, call, cases)) is not None]
    mode = notebook.symptoms.get("training-mode")
    steady = not (bench.served.randomized or bench.served.alone or (mode and not mode.cleared))
    if not seen:
        if steady:
            _check_first_answers(bench, cases, heard.calls[0])
        return
    theirs = torch.cat([call.scores for call, _ in seen])
    ours = bench.served.scores(torch.cat([raw for _, raw in seen])).cpu()
    if steady and not likeness.same_function(theirs, ours, bench.served.rounding):
        share = likeness.agreement(theirs, ours)
        message = (
            "The model that the attack calls gives other scores than the served one, and the same class on "
            f"{percent(share)} of the points that it tried."
        )
        notebook.note("wrapper-disagrees", "suspect", message, agreement=share)
    elif steady and len(seen) == len(heard.calls):
        _check_return(bench, cases, seen, returned)
    _check_reach(bench, cases, [raw for call, raw in seen if call.with_gradient], returned, heard.count)


def _as_raw(bench: Bench, call: Call, cases: Cases) -> Tensor | None:
    """The raw points behind a call, if its inputs are what the served model would be given near these rows."""
    inputs, normaliser = call.inputs.to(cases.x), bench.served.normaliser
    forms = [
        inputs,
        *([normaliser.undo(inputs.reshape(-1, *bench.space.shape)).flatten(1)] if normaliser else []),
    ]
    near = 1.05 * bench.space.eps + 1e-6
    return next((points for points in forms if (bench.space.distance(cases.x, points) <= near).all()), None)


def _check_first_answers(bench: Bench, cases: Cases, first: Call) -> None:
    """The attack alters its inputs before each call, which is right if the answers are still the served ones."""
    share = float((first.scores.argmax(1) == cases.labels.cpu()).float().mean())
    if share <= 0.5 and len(cases) >= 4:
        rearranged = torch.isclose(first.inputs.std(), cases.x.cpu().double().std(), rtol=0.2)
        bench.notebook.note(
            "wrapper-disagrees" if rearranged else "wrapper-normalisation",
            "suspect",
            "The attack first calls the model on altered inputs that span "
            f"{number(float(first.inputs.min()))} to {number(float(first.inputs.max()))}, where it gives the "
            f"served class on {percent(share)} of {len(cases)} rows.",
        )


def _check_return(bench: Bench, cases: Cases, seen: list[tuple[Call, Tensor]], returned: Tensor) -> None:
    """Is what it returned what it had arrived at?"""
    space, note = bench.space, bench.notebook.note
    if len(seen) < KEPT_AT_EACH_END:
        return
    # A success in each of its last calls: one that merely oscillates has not thrown anything away.
    had = torch.stack([cases.reached(call.scores.argmax(1).to(space.device)) for call, _ in seen[-2:]]).all(0)
    lost = int((had & ~bench.judge.rule(cases, returned).reached).sum())
    stride = max(float(space.distance(a, b).max()) for (_, a), (_, b) in pairwise(seen[:KEPT_AT_EACH_END]))
    jump = float(space.distance(seen[-1][1], returned).median())
    # Compressing or resizing leaves each row at its own distance; a last step that was not projected does
    # not.
    resampled = in_bytes(bench, returned.cpu()) and spread(space.distance(cases.x, returned)) > 0.05
    if bench.notebook.has("over-budget") and jump > 1.5 * stride > 0 and resampled:
        message = (
            f"The attack keeps within eps while it works, but returns points {number(jump)} away from its "
            "last ones, and beyond eps."
        )
        note("success-discarded", "error", message)
    elif lost >= max(3, 0.5 * len(cases)):
        message = (
            f"On {lost} of {len(cases)} rows the attack ended on a success, but returned a point that is "
            "none."
        )
        note("success-discarded", "suspect", message)


def _check_reach(bench: Bench, cases: Cases, visited: list[Tensor], returned: Tensor, calls: int) -> None:
    """Short of eps and still moving outward at its usual pace: the steps ran out, not the budget."""
    if len(visited) >= 2:
        before, end = (
            float(bench.space.distance(cases.x, points).max()) for points in (visited[-1], returned)
        )
        if end - before >= 0.3 * end / calls > 0:
            note_too_few_steps(bench, "was still moving outward at its last step", end)
