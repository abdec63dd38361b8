"""Attacks on something other than what is served, or that return something other than what they found."""

from __future__ import annotations

from typing import TYPE_CHECKING

from claimforge.claims.wording import number, percent
from claimforge.diagnosis.families.counting import discrepancy, miscounted_by
from claimforge.diagnosis.symptom import ERROR, FAULT, NOTE, SUSPECT, Symptom, Symptoms, diagnosis
from claimforge.evidence.schema import Audited, ThreatRecord
from claimforge.measures import MATERIAL_ROWS

if TYPE_CHECKING:
    from claimforge.ladder.model_match import Rescaling
    from claimforge.ladder.rungs.attack_calls import AttackCalls
    from claimforge.ladder.rungs.attack_setup import AttackSetup
    from claimforge.ladder.rungs.gap import Gap
    from claimforge.ladder.rungs.missed_rows import MissedRows
    from claimforge.ladder.rungs.perturbations import Perturbations
    from claimforge.ladder.rungs.preflight import Preflight
    from claimforge.ladder.rungs.recount import Recount

# Below these shares of clean rows in agreement, ART's estimator is another classifier, and a fault.
ANOTHER_CLASSIFIER, DIFFERS_CLEARLY = 0.8, 0.95
# Altered inputs are suspect if, on at least this many rows, the model is right no more often than this.
FEWEST_ALTERED, HALF_RIGHT = 4, 0.5
MOST_ROWS = 3, 0.5  # rows, share
MANY_LOST = 2, 0.35  # rows, share
AT_THE_BOUNDARY = 0.99  # of the clean margin


def _estimator_differs(attack_setup: AttackSetup | None) -> Symptom | None:
    if not (attack_setup and attack_setup.estimator and attack_setup.estimator.differs):
        return None
    share, rows = attack_setup.estimator.agreement.share, attack_setup.estimator.agreement.rows
    message = (
        f"The attack's estimator gives other scores than the served model, and the same class on {percent(share)} "
        f"of {rows} clean rows."
    )
    certainty = ERROR if share < ANOTHER_CLASSIFIER else FAULT if share < DIFFERS_CLEARLY else SUSPECT
    return Symptom(certainty, message, None, {"agreement": share})


def _altered_inputs(attack_calls: AttackCalls | None, rearranged: bool) -> Symptoms:
    altered = attack_calls and attack_calls.altered_inputs
    if (
        altered
        and altered.rearranged == rearranged
        and altered.correct.rows >= FEWEST_ALTERED
        and altered.correct.share <= HALF_RIGHT
    ):
        yield Symptom(
            SUSPECT,
            f"The attack first calls the model on altered inputs that span {altered.span}, where it gives the "
            f"served class on {altered.correct} rows.",
        )


def _rescaled(found: Rescaling) -> Symptom:
    return Symptom(
        FAULT,
        f"In the attack, the model's first {found.layer} gets values from {found.in_attack}; as "
        f"served, it gets {found.as_served}.",
        f"The attack's inputs are {found.slope:.3g} times the served ones, plus {found.offset:.3g}. Normalise exactly "
        "once, as the served model does; if the attack works on normalised inputs, pass attack_space='normalized'.",
    )


@diagnosis("input-space", "preflight", rank=120, explains=("weak", "miscount"), follows=("inputs-rescaled",))
def wrapper_normalisation(
    audited: Audited,
    attack_setup: AttackSetup | None = None,
    attack_calls: AttackCalls | None = None,
    recount: Recount | None = None,
) -> Symptoms:
    """The attack feeds the model differently scaled inputs than it is served.

    Normalisation applied twice, or not at all, makes the attack follow the gradient of a model that nobody serves.

    Remedy: Normalise in exactly one place. If the attack works on normalised inputs, pass attack_space='normalized'.
    """
    if (
        attack_setup
        and attack_setup.estimator
        and attack_setup.estimator.rescaling
        and (differs := _estimator_differs(attack_setup))
    ):
        scale = _rescaled(attack_setup.estimator.rescaling)
        yield Symptom(
            max(differs.certainty, FAULT),
            f"{differs.message} {scale.message}",
            scale.remedy,
            differs.measurements,
        )
    if attack_calls and attack_calls.rescaling:
        yield _rescaled(attack_calls.rescaling)
    yield from _altered_inputs(attack_calls, rearranged=False)
    yield from miscounted_by("wrapper-normalisation", audited, recount)


@diagnosis(
    "mismatch",
    "preflight",
    rank=200,
    explains=("weak", "miscount"),
    follows=("inputs-rescaled", "rows-reordered"),
    white_box=True,
)
def wrapper_disagrees(
    threat: ThreatRecord,
    audited: Audited,
    attack_setup: AttackSetup | None = None,
    attack_calls: AttackCalls | None = None,
    recount: Recount | None = None,
) -> Symptoms:
    """The attack ran against another function than the one that is served.

    Points made against an undefended, older or differently wrapped model transfer only in part, so the served model
    looks stronger than it is.

    Remedy: Attack the whole pipeline as it is served, defences included.
    """
    if (
        attack_setup
        and attack_setup.estimator
        and not attack_setup.estimator.rescaling
        and (differs := _estimator_differs(attack_setup))
    ):
        # An attacker without gradients can only ever attack a stand-in.
        yield differs if threat.access == "gradients" else differs._replace(certainty=NOTE)
    if attack_calls and (share := attack_calls.agreement) is not None:
        message = (
            "The model that the attack calls gives other scores than the served one, and the same class on "
            f"{percent(share)} of the points that it tried."
        )
        yield Symptom(SUSPECT, message, None, {"agreement": share})
    yield from _altered_inputs(attack_calls, rearranged=True)
    yield from miscounted_by("wrapper-disagrees", audited, recount)


@diagnosis(
    "mismatch",
    "gradient-diagnostics",
    rank=210,
    explains=("weak", "miscount"),
    follows=(
        "wrapper-disagrees",
        "wrapper-normalisation",
        "inputs-rescaled",
        "rows-reordered",
        "clip-values",
    ),
)
def success_discarded(
    preflight: Preflight,
    audited: Audited,
    gap: Gap,
    perturbations: Perturbations | None = None,
    missed_rows: MissedRows | None = None,
    attack_calls: AttackCalls | None = None,
    recount: Recount | None = None,
) -> Symptoms:
    """The attack finds counterexamples but returns something else.

    Rounding, compressing or resizing after the attack, returning the wrong variable, or comparing a float32 distance
    with eps without any tolerance, loses what it found.

    Remedy: Put every later step inside the attacked pipeline, and return the best point that was seen.
    """
    if perturbations and perturbations.saved_as_bytes:
        yield Symptom(SUSPECT, "The returned points lie on the 8-bit grid, as after saving.")
    output = missed_rows and missed_rows.output
    if (
        output
        and output.near_misses.at_least(*MOST_ROWS)
        and (output.in_bytes or output.near_miss_progress > AT_THE_BOUNDARY)
    ):
        yield Symptom(
            SUSPECT,
            f"{output.near_misses} missed points stop just short of the decision boundary, with budget to "
            f"spare{'; they lie on the 8-bit grid, as after saving' if output.in_bytes else ''}.",
        )
    if attack_calls and attack_calls.resampled_by and perturbations and perturbations.too_far:
        yield Symptom(
            ERROR,
            f"The attack keeps within eps while it works, but returns points {number(attack_calls.resampled_by)} away "
            "from its last ones, and beyond eps.",
        )
    if attack_calls and attack_calls.lost and attack_calls.lost.at_least(*MANY_LOST):
        yield Symptom(
            SUSPECT,
            f"On {attack_calls.lost} rows that it missed, the attack asked the model about a "
            "verified counterexample, and then returned a point that is none.",
        )
    yield from miscounted_by("success-discarded", audited, recount)
    found = recount and discrepancy(audited, recount)
    if (
        found
        and found.unexplained
        and not preflight.changed_on_repeat
        and found.rows_too_low > 0
        and len(gap.unclaimed) >= max(MATERIAL_ROWS, found.rows_too_low / 3)
    ):
        yield Symptom(
            SUSPECT,
            "Counterexamples exist for rows that the reported number counts as broken, but the attack's output "
            "holds none for them. It may have been changed after scoring, or scored on another model.",
        )
