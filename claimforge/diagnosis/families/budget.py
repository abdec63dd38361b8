"""Points beyond the bound or the domain, and attacks that fall short of the bound."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from claimforge.claims.wording import NORMS, eps_text, number, percent
from claimforge.diagnosis.symptom import ERROR, FAULT, SUSPECT, Certainty, Symptom, Symptoms, diagnosis
from claimforge.evidence.schema import Audited, ThreatRecord

if TYPE_CHECKING:
    from claimforge.ladder.rungs.attack_calls import AttackCalls
    from claimforge.ladder.rungs.attack_run import AttackRun
    from claimforge.ladder.rungs.attack_setup import AttackSetup
    from claimforge.ladder.rungs.contract import Contract
    from claimforge.ladder.rungs.missed_rows import MissedRows
    from claimforge.ladder.rungs.perturbations import Perturbations
    from claimforge.ladder.rungs.preflight import Preflight

# Steps that cover less than these shares of eps are suspect, and a fault.
SHORT_REACH, TOO_SHORT_REACH = 0.95, 0.75
# A distance under this share of the least that a sound attack uses is a fault.
CLEARLY_SHORT = 0.9
SAME_FACTOR = 0.03
# Steps vanish if confidence and distance have this rank correlation, and a missed row uses under this share of eps.
SURER_MEANS_SHORTER, MOSTLY_UNUSED = -0.6, 0.5


def distance_text(contract: Contract, perturbations: Perturbations) -> str:
    if perturbations.too_far:
        return (
            f"{contract.over_budget} returned points lie beyond eps, typically at "
            f"{perturbations.ratio:.4g} times eps"
        )
    if perturbations.too_near:
        return f"No returned point lies further than {percent(perturbations.ratio)} of eps"
    return f"The returned points typically lie at {percent(perturbations.ratio)} of eps"


def _certainty(found: Perturbations) -> Certainty:
    if found.too_far:
        return ERROR
    return SUSPECT if found.too_near and found.ratio >= CLEARLY_SHORT * found.least_used else FAULT


def _units(ratio: float, threat: ThreatRecord, setup: AttackSetup | None) -> str:
    text = ""
    if math.isclose(max(ratio, 1 / ratio), 255, rel_tol=SAME_FACTOR):
        text = ": a factor of 255, as between bytes and the unit range"
    if setup and setup.eps is not None:
        text += f". The attack runs with eps {number(setup.eps)} against the declared {number(threat.eps)}"
        if setup.eps_attribute is not None and not math.isclose(setup.eps, setup.eps_attribute):
            text += (
                f"; its eps attribute says {number(setup.eps_attribute)}, but setting that does not "
                "reach the inner attack"
            )
    return text


@diagnosis(
    "budget",
    "contract",
    rank=220,
    explains=("weak",),
    follows=(
        "clip-values",
        "rows-reordered",
        "inputs-rescaled",
        "eps-in-normalised-units",
        "wrong-norm",
        "success-discarded",
    ),
)
def over_budget(
    threat: ThreatRecord,
    contract: Contract,
    perturbations: Perturbations | None = None,
    attack_setup: AttackSetup | None = None,
) -> Symptoms:
    """The attack goes beyond the budget.

    Points beyond eps say nothing about the declared threat, and make the model look fragile.

    Remedy: Project onto the ball around the clean input after every step, with eps in the units of x. For an attack
    that minimises distance, pass attack_kind='minimum-norm'.
    """
    if perturbations and perturbations.too_far:
        yield Symptom(
            ERROR,
            f"{distance_text(contract, perturbations)}{_units(perturbations.ratio, threat, attack_setup)}."
            + (" With more steps they go further still." if perturbations.drifts else ""),
            f"Give the attack eps={number(threat.eps)}, and project onto the ball around the clean input after "
            "every step. For an attack that minimises distance, pass attack_kind='minimum-norm'.",
            {"distance_over_eps": perturbations.ratio},
        )


@diagnosis(
    "budget",
    "contract",
    rank=310,
    explains=("weak",),
    follows=(
        "steps-vanish",
        "overwrites-input",
        "too-few-steps",
        "wrong-norm",
        "eps-in-normalised-units",
        "success-discarded",
        "clip-values",
        "zero-gradient",
        "nan-gradient",
        "saturated-loss",
    ),
)
def short_of_budget(
    threat: ThreatRecord,
    contract: Contract,
    perturbations: Perturbations,
    attack_setup: AttackSetup | None = None,
) -> Symptoms:
    """The attack uses a smaller budget than the threat declares.

    The number then describes a weaker attacker than the claim names. Common causes are an eps divided by 255 once too
    often, and assigning attack.eps in ART, which does not reach the inner attack.

    Remedy: Give the attack the declared eps, in the units of x; in ART, construct it anew.
    """
    if perturbations.too_near:
        yield Symptom(
            _certainty(perturbations),
            f"{distance_text(contract, perturbations)}{_units(perturbations.ratio, threat, attack_setup)}.",
            f"Give the attack eps={number(threat.eps)} ({1 / perturbations.ratio:.3g} times what it uses) and steps "
            "that can cover it; in ART, construct the attack anew.",
            {"distance_over_eps": perturbations.ratio},
        )


@diagnosis("budget", "contract", rank=140, explains=("weak",), follows=("too-few-steps",))
def wrong_norm(threat: ThreatRecord, contract: Contract, perturbations: Perturbations) -> Symptoms:
    """The attack bounds another norm than the threat's.

    The same number is a very different budget in each norm: with 3,072 features, an L∞ ball reaches 55 times as far
    as the L2 ball.

    Remedy: Run the attack in the norm that the claim names.
    """
    if other := perturbations.other_norm:
        size = "at eps" if other.size is None else f"all at {other.size:.3g}"
        yield Symptom(
            _certainty(perturbations),
            f"{distance_text(contract, perturbations)}, but {size} in the {other.label} norm.",
            f"Run the attack in the {NORMS[threat.norm]} norm, with eps={number(threat.eps)}.",
        )


@diagnosis("input-space", "contract", rank=130, explains=("weak",), follows=("too-few-steps",))
def eps_in_normalised_units(contract: Contract, perturbations: Perturbations) -> Symptoms:
    """The budget was applied on the wrong side of the normalisation.

    Dividing inputs by std rescales every distance. A raw eps applied to standardised inputs is several times too
    small, and a converted one applied to raw inputs several times too large.

    Remedy: Move the normalisation inside the model and attack raw inputs, or divide eps and the step by std.
    """
    if perturbations.std:
        yield Symptom(
            _certainty(perturbations),
            f"{distance_text(contract, perturbations)}: the factor of a normalisation whose std is "
            f"{perturbations.std:.3g}.",
            f"Multiply the attack's eps and step by {1 / perturbations.ratio:.3g}, or move the normalisation inside "
            "the model and attack raw inputs.",
        )


@diagnosis("effort", "preflight", rank=260, explains=("weak",))
def too_few_steps(
    threat: ThreatRecord,
    attack_setup: AttackSetup | None = None,
    missed_rows: MissedRows | None = None,
    attack_calls: AttackCalls | None = None,
    short_of_budget: Symptom | None = None,
) -> Symptoms:
    """The attack's steps cannot reach the bound.

    An iterative attack gets no further than its step times its iterations, whatever eps says.

    Remedy: Use a step of about 2.5 eps divided by the iterations, or more.
    """
    if attack_setup and (eps := attack_setup.eps) and (step := attack_setup.step):
        steps = attack_setup.iterations
        if attack_setup.minimal and step > eps:
            message = "With minimal=True and an eps_step above eps, ART's search never takes its first step."
            yield Symptom(FAULT, message, f"Pass eps_step={number(eps / 20)}.")
        if attack_setup.fixed_step and math.isfinite(eps) and (reach := step * steps / eps) < SHORT_REACH:
            yield Symptom(
                FAULT if reach < TOO_SHORT_REACH else SUSPECT,
                f"{steps} steps of {number(step)} reach {number(step * steps)}, which is {percent(reach)} of the "
                f"attack's eps of {number(eps)}.",
                f"Pass eps_step={number(2.5 * eps / max(steps, 10))} with at least {max(steps, 10)} iterations.",
                {"reach_over_eps": reach},
            )
    signs = {
        "goes further when given more steps": missed_rows
        and missed_rows.output
        and missed_rows.output.limited_by_steps,
        "was still moving outward at its last step": attack_calls and attack_calls.moving_outward_at,
    }
    for sign, distance in signs.items():
        if short_of_budget and distance:
            yield Symptom(
                short_of_budget.certainty,
                f"The attack {sign}, having covered {percent(distance / threat.eps)} of eps.",
                f"Multiply the step, or the number of steps, by about {2.5 * threat.eps / distance:.2g}.",
            )


@diagnosis(
    "input-space", "contract", rank=230, explains=("weak",), follows=("clip-values", "inputs-rescaled")
)
def outside_box(preflight: Preflight, contract: Contract) -> Symptoms:
    """The attack leaves the range of valid inputs.

    Values that no real input can have give the attacker more than the threat allows.

    Remedy: Clip to the bounds after every step; in ART, set clip_values.
    """
    if contract.outside_box.hits:
        box = preflight.box.pair
        message = (
            f"{contract.outside_box} returned points lie outside the bounds {box}: they span "
            f"{contract.point_range}."
        )
        yield Symptom(ERROR, message, f"Clip to {box} after every step; in ART, pass clip_values={box}.")


@diagnosis("mismatch", "contract", rank=240, explains=("weak",), follows=("steps-vanish",))
def off_grid(threat: ThreatRecord, contract: Contract) -> Symptoms:
    """The attack's points would not survive saving.

    The threat allows only values on a grid. Rounding afterwards removes part of the perturbation, or all of it.

    Remedy: Round the points to the grid, within eps, and score the rounded points.
    """
    if threat.grid and contract.off_grid.hits:
        yield Symptom(
            ERROR, f"{contract.off_grid} returned points do not lie on the grid of {eps_text(threat.grid)}."
        )


@diagnosis("constraints", "contract", rank=250, explains=("weak",))
def breaks_constraints(contract: Contract) -> Symptoms:
    """The attack returns records that cannot exist.

    A fractional count, a changed frozen field or a broken relation is not an input that an attacker could submit.

    Remedy: Search inside the constraints, or repair each record and score it again.
    """
    if rules := contract.broken_rules:
        worst = ", ".join(f"{reason} ({count:,})" for reason, count in rules.most_common(4))
        message = f"Of {contract.over_budget.rows:,} returned records, these break a rule: {worst}."
        yield Symptom(ERROR, message, None, {"by_rule": rules})


@diagnosis(
    "budget",
    "gradient-diagnostics",
    rank=233,
    explains=("weak",),
    follows=("zero-gradient", "nan-gradient", "saturated-loss", "wrong-direction"),
)
def steps_vanish(audited: Audited, missed_rows: MissedRows) -> Symptoms:
    """The attack hardly moves where the model is confident.

    The gradient of cross-entropy shrinks as confidence grows. A step in proportion to it leaves most of the
    budget unused on exactly the rows that need it.

    Remedy: Step along the sign of the gradient, or along the gradient divided by each row's own norm.
    """
    output = missed_rows.output
    if (
        output
        and audited.kind == "bounded"
        and output.confidence_against_distance <= SURER_MEANS_SHORTER
        and 0 < output.distance_over_eps < MOSTLY_UNUSED
    ):
        yield Symptom(
            FAULT,
            "The surer the model is of a row, the less the attack moves it (rank correlation "
            f"{output.confidence_against_distance:.2f}). On rows that it missed, it typically uses "
            f"{percent(output.distance_over_eps)} of eps.",
        )


@diagnosis("budget", "contract", rank=85, explains=("weak", "miscount"), always_warns=True)
def overwrites_input(
    audited: Audited, attack_run: AttackRun, perturbations: Perturbations | None = None
) -> Symptoms:
    """The attack overwrites its input.

    The clean batch is then gone: the ball moves along with each step, and whatever is scored as clean afterwards
    is not. The audit gives the attack a copy.

    Remedy: Start from x.clone(), and never update x in place.
    """
    if attack_run.overwrites_input and audited.form == "saved":
        yield Symptom(
            ERROR, "x_adv and x are one array in memory, as when an attack overwrites its input in place."
        )
    elif attack_run.overwrites_input:
        misplaced = bool(perturbations and (perturbations.too_far or perturbations.too_near))
        yield Symptom(
            FAULT if misplaced else SUSPECT,
            "The attack overwrote the batch that it was given, in place.",
            ruled_out=not misplaced,
        )
        if (
            perturbations
            and perturbations.too_far
            and not (perturbations.misplaced or perturbations.rescaled)
        ):
            yield Symptom(
                ERROR,
                "The attack overwrote the batch that it was given, in place, and its points lie beyond eps.",
            )
