"""Part of rung 1: what an ART attack's settings and estimator say, before it is run."""

import math

import numpy as np
import torch

from claimforge.claims.wording import number, percent
from claimforge.ladder import likeness
from claimforge.ladder.bench import Bench
from claimforge.ladder.notebook import Page, Weight
from claimforge.subjects.art_attack import ArtAttack
from claimforge.subjects.tap import tapped

# Below this agreement on clean rows, the wrapper is another classifier whatever the attack then achieves.
PLAINLY_DIFFERENT = 0.8
FIXED_STEP = ("ProjectedGradientDescent", "BasicIterativeMethod", "MomentumIterativeMethod")


def check(bench: Bench, page: Page) -> None:
    attack = bench.evaluation.attack if bench.evaluation else None
    if isinstance(attack, ArtAttack) and len(bench.evaluated):
        _check_clip_values(bench, attack)
        _check_agreement(bench, page, attack)
        _check_goal(bench, attack)
        _check_steps(bench, attack)


def _check_clip_values(bench: Bench, attack: ArtAttack) -> None:
    if attack.estimator.clip_values is None:
        return
    data = attack.setting.inward(bench.sample.x[bench.pick(bench.evaluated, bench.cohort, "clip")]).numpy()
    low, high = attack.estimator.clip_values
    slack = 0.01 * (data.max() - data.min())
    outside = ((data < low - slack) | (data > high + slack)).reshape(len(data), -1).any(1)
    if outside.any():
        box = attack.setting.inward(torch.cat([bench.space.low, bench.space.high]).cpu())
        bench.notebook.note(
            "clip-values",
            "error" if outside.mean() > 0.05 else "suspect",
            f"clip_values is ({number(np.min(low))}, {number(np.max(high))}) but the data spans "
            f"{number(data.min())} to {number(data.max())}; {percent(outside.mean())} of the rows lie "
            "outside it.",
            f"Pass clip_values=({number(float(box.min()))}, {number(float(box.max()))}).",
            clip_values=[np.min(low), np.max(high)],
            data_range=[data.min(), data.max()],
        )


def _check_agreement(bench: Bench, page: Page, attack: ArtAttack) -> None:
    assert bench.evaluation is not None
    if bench.served.randomized or bench.served.alone:
        return
    cases = bench.cases(bench.pick(bench.evaluated, 64, "wrapper"))
    space, generator = bench.space, torch.Generator(bench.space.device).manual_seed(bench.seed)
    # A defence such as rounding may leave clean rows alone, so moved rows are compared too.
    delta = space.norm.extreme(
        space.norm.noise(cases.x, generator), space.budget(cases.x), *space.room(cases.x)
    )
    points = torch.cat([cases.x, space.move(cases.x, delta)])
    try:
        with bench.evaluation.as_the_user_ran_it():
            theirs = attack.wrapper_scores(points)
            with tapped((len(few := cases.x[:8]), *space.shape), bench.served.classes) as heard:
                attack.wrapper_scores(few)
    except Exception:  # the attack will then fail too, and be reported for that
        return
    if theirs.shape[1] == 1:
        if "y" in attack.setting.kwargs and attack.setting.kwargs["y"] is None:
            message = (
                "The attack's estimator returns one column, so ART takes every prediction for the same class."
            )
            bench.notebook.note("one-logit", "fault", message)
        return
    ours = bench.served.scores(points).cpu()
    agreement = likeness.agreement(theirs[: len(cases)], ours[: len(cases)])
    page.say(
        f"The attack's estimator agrees with it on {percent(agreement)} of {len(cases)} rows.",
        wrapper_agreement=agreement,
    )
    if likeness.same_function(theirs, ours, bench.served.rounding):
        return
    weight: Weight = "error" if agreement < PLAINLY_DIFFERENT else "fault" if agreement < 0.95 else "suspect"
    found = (
        "The attack's estimator gives other scores than the served model, and the same class on "
        f"{percent(agreement)} of {len(cases)} clean rows."
    )
    if heard.calls and (rescaled := likeness.rescaling(bench, heard.calls[-1], few)):
        weight = "error" if weight == "error" else "fault"
        bench.notebook.note(
            "wrapper-normalisation", weight, f"{found} {rescaled[0]}", rescaled[1], agreement=agreement
        )
    else:
        # An attacker without gradients can only ever attack a stand-in.
        weight = weight if space.threat.access == "gradients" else "note"
        bench.notebook.note("wrapper-disagrees", weight, found, agreement=agreement)


def _check_goal(bench: Bench, attack: ArtAttack) -> None:
    targeted, given = bool(getattr(attack.attack, "targeted", False)), "y" in attack.setting.kwargs
    if targeted and bench.targets is None and not given and "AutoAttack" not in attack.name:
        bench.notebook.note(
            "wrong-direction",
            "error",
            "The attack is targeted and its targets are the true labels, so it helps the model.",
            "Construct the attack with targeted=False, or declare the targets in the threat.",
        )
    elif not targeted and bench.targets is not None:
        bench.notebook.note(
            "wrong-direction",
            "fault",
            "The threat has a target, but the attack is untargeted.",
            "Construct the attack with targeted=True.",
        )
    elif not targeted and attack.setting.kwargs.get("y") is not None:
        labels = np.asarray(attack.setting.kwargs["y"])
        labels = labels.argmax(1) if labels.ndim == 2 and labels.shape[1] > 1 else labels.ravel()
        differing = float((labels != bench.labels.numpy()).mean()) if len(labels) == len(bench.labels) else 0
        if differing and (labels != bench.prediction.numpy()).any():
            message = (
                f"The y passed to generate differs from the scored labels on {percent(differing)} of the "
                "rows."
            )
            bench.notebook.note("attack-labels", "fault", message)


def _check_steps(bench: Bench, attack: ArtAttack) -> None:
    if attack.effective("minimal") and np.max(attack.effective("eps_step")) > np.max(attack.effective("eps")):
        remedy = f"Pass eps_step={number(float(np.max(attack.effective('eps'))) / 20)}."
        message = "With minimal=True and an eps_step above eps, ART's search never takes its first step."
        bench.notebook.note("too-few-steps", "fault", message, remedy)
    if not any(c.__name__.startswith(FIXED_STEP) for c in type(attack.attack).__mro__):
        return
    eps, step = float(np.max(attack.effective("eps"))), float(np.max(attack.effective("eps_step")))
    reach = step * (attack.steps or 0)
    if reach < 0.95 * eps and math.isfinite(eps):
        bench.notebook.note(
            "too-few-steps",
            "fault" if reach < 0.75 * eps else "suspect",
            f"{attack.steps} steps of {number(step)} reach {number(reach)}, which is {percent(reach / eps)} "
            f"of the attack's eps of {number(eps)}.",
            f"Pass eps_step={number(2.5 * eps / max(attack.steps or 0, 10))} with at least "
            f"{max(attack.steps or 0, 10)} iterations.",
            reach_over_eps=reach / eps,
        )
    remarks = {
        f"The step of {number(step)} is at least eps.": step >= eps and (attack.steps or 0) > 1,
        "The attack has no random start.": not attack.effective("num_random_init"),
    }
    if any(remarks.values()):
        bench.notebook.note(
            "attack-settings", "note", " ".join(text for text, holds in remarks.items() if holds)
        )
