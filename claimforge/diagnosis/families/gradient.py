"""Gradients that are missing, saturated or misleading."""

from __future__ import annotations

from typing import TYPE_CHECKING

from claimforge.claims.wording import listed, number, percent
from claimforge.diagnosis.families.crashes import crash_caused_by
from claimforge.diagnosis.families.labels import helps_the_model
from claimforge.diagnosis.symptom import ERROR, FAULT, SUSPECT, Symptom, Symptoms, diagnosis
from claimforge.measures import Count

if TYPE_CHECKING:
    from claimforge.ladder.rungs.attack_calls import AttackCalls
    from claimforge.ladder.rungs.attack_run import AttackRun
    from claimforge.ladder.rungs.attack_setup import AttackSetup
    from claimforge.ladder.rungs.contract import Contract
    from claimforge.ladder.rungs.gradients import Gradients
    from claimforge.ladder.rungs.missed_rows import MissedRows
    from claimforge.ladder.rungs.preflight import Preflight
    from claimforge.ladder.rungs.without_gradients import WithoutGradients

# Alignment is the share of our first-order gain that the attack's move makes. Noise has none.
RANDOM, ALIGNED, FULLY_ALIGNED = 0.25, 0.4, 0.85
# The model's gradient is not the obstacle if textbook PGD breaks more than this share of what our search does.
TEXTBOOK_WORKS = 0.5
# A dead gradient explains the misses only if it covers this share of them.
FEWEST_DEAD = 0.25
# It is a fault once the attack breaks at most this share of at least this many such rows.
STOPPED, FEWEST_STOPPED = 0.3, 3
# A repair that removes this much more of the margin shows that the model's own gradient misleads.
CLEARLY_BETTER = 0.15
MOSTLY_DEAD = 0.5
MORE_WINS = 3
# A gradient attack is off the gradient below this alignment, if one step breaks this share of what it missed.
WELL_ALIGNED, EASY = 0.65, 0.5


def _gradient_is_fine(missed_rows: MissedRows | None) -> bool:
    """A textbook attack would not have missed these rows, or the audited one did follow the gradient."""
    if not (missed_rows and (textbook := missed_rows.textbook)):
        return False
    return (
        textbook.broken > TEXTBOOK_WORKS * textbook.broken_by_search or missed_rows.alignment >= FULLY_ALIGNED
    )


def _obstacles(gradients: Gradients) -> str:
    return f" Its forward pass goes through {listed(gradients.obstacles)}." if gradients.obstacles else ""


def _beside_our_search(missed_rows: MissedRows | None) -> str | None:
    """How textbook PGD did, if it failed where our search succeeds."""
    if not (
        missed_rows and (textbook := missed_rows.textbook) and textbook.broken_by_search
    ) or _gradient_is_fine(missed_rows):
        return None
    return (
        f"breaks {Count(textbook.broken, missed_rows.rows)} rows that the attack missed; our search "
        f"breaks {textbook.broken_by_search}."
    )


def _dead(
    cause: str, what: str, gradients: Gradients, missed_rows: MissedRows | None, aligned: float = ALIGNED
) -> Symptom | None:
    missed = missed_rows.textbook.dead.get(cause) if missed_rows and missed_rows.textbook else None
    rows, of = gradients.dead.get(cause, Count(0, 0)), "rows tried"
    if not rows.hits and missed:
        rows, of = missed.rows, "rows that the attack missed"
    if not rows.hits:
        return None
    found = Symptom(SUSPECT, f"{what} on {rows} {of}.", None, {"rows": rows.rows, "affected": rows.hits})
    if _gradient_is_fine(missed_rows) or (
        missed and (missed.rows.share < FEWEST_DEAD or missed.alignment >= aligned)
    ):
        return found._replace(ruled_out=True)
    stopped = (
        missed and missed.broken_by_attack.rows >= FEWEST_STOPPED and missed.broken_by_attack.share <= STOPPED
    )
    return found._replace(certainty=FAULT) if missed and stopped and abs(missed.alignment) < RANDOM else found


@diagnosis(
    "gradient",
    "gradient-diagnostics",
    rank=280,
    explains=("weak",),
    follows=("wrapper-disagrees", "wrapper-normalisation", "wrong-direction", "one-logit", "clip-values"),
    white_box=True,
)
def zero_gradient(
    gradients: Gradients, missed_rows: MissedRows | None = None, attack_gradient_lost: Symptom | None = None
) -> Symptoms:
    """The model gives no gradient on some rows.

    Rounding, casts, detaching and NumPy code cut the gradient while the model stays as easy to fool as before.
    Gradient attacks then return the input, or their random start.

    Remedy: Attack with a straight-through backward pass (BPDA) for that step, and compare with a search that uses no
    gradients.
    """
    if found := _dead("zero", "The model's gradient is zero or missing", gradients, missed_rows):
        remedy = (
            "Let the attack's gradient pass straight through (BPDA) the step that loses it, which "
            "is probably the one with "
            f"{listed(gradients.obstacles)}."
        )
        crashed = attack_gradient_lost and attack_gradient_lost.certainty == ERROR
        yield found._replace(
            certainty=ERROR if crashed else found.certainty,
            message=found.message + _obstacles(gradients),
            remedy=remedy if gradients.obstacles else None,
        )


@diagnosis(
    "gradient",
    "gradient-diagnostics",
    rank=290,
    explains=("weak",),
    follows=("wrapper-disagrees", "wrapper-normalisation", "wrong-direction", "one-logit", "clip-values"),
    white_box=True,
)
def nan_gradient(gradients: Gradients, missed_rows: MissedRows | None = None) -> Symptoms:
    """The model's gradient is NaN or infinite on some rows.

    Libraries replace such entries with zero and say nothing, so those coordinates are never attacked.

    Remedy: Look for a square root, logarithm or division at zero, also in the unused branch of torch.where.
    """
    if found := _dead(
        "nan", "The model's gradient holds NaN or infinite values", gradients, missed_rows, FULLY_ALIGNED
    ):
        yield found


def _flat_loss(preflight: Preflight, missed_rows: MissedRows | None) -> str | None:
    """Why cross-entropy may be useless on the missed rows even where its gradient is not exactly zero."""
    if preflight.output == "probabilities":
        return "The model returns probabilities."
    lead = missed_rows.textbook.saturated_lead if missed_rows and missed_rows.textbook else None
    return None if lead is None else f"The top logit leads by {number(lead)}, so its softmax rounds to 1."


@diagnosis(
    "gradient",
    "gradient-diagnostics",
    rank=300,
    explains=("weak",),
    follows=(
        "wrapper-disagrees",
        "wrapper-normalisation",
        "wrong-direction",
        "one-logit",
        "clip-values",
        "zero-gradient",
    ),
    white_box=True,
)
def saturated_loss(
    preflight: Preflight, gradients: Gradients, missed_rows: MissedRows | None = None
) -> Symptoms:
    """Cross-entropy is saturated.

    With very large logits, or a softmax inside the model as in distillation, the loss is flat to machine precision
    although the decision boundary has not moved.

    Remedy: Attack the logits, before any softmax, with a margin loss.
    """
    found = _dead(
        "saturation",
        "The gradient of cross-entropy on the model's output is exactly zero",
        gradients,
        missed_rows,
    )
    flat, outcome = _flat_loss(preflight, missed_rows), _beside_our_search(missed_rows)
    if flat and outcome and (not found or found.ruled_out):
        yield Symptom(SUSPECT, f"{flat} Cross-entropy on its output {outcome}")
    elif found:
        remedy = (
            "Use a margin loss on the logits, or divide them by "
            f"{max(gradients.logit_range / 10, 1):.2g} before cross-entropy."
        )
        yield found._replace(remedy=remedy if preflight.output == "logits" else None)


@diagnosis(
    "gradient",
    "gradient-diagnostics",
    rank=370,
    explains=("weak",),
    follows=(
        "zero-gradient",
        "nan-gradient",
        "saturated-loss",
        "wrapper-disagrees",
        "wrapper-normalisation",
        "wrong-direction",
        "one-logit",
        "clip-values",
    ),
    white_box=True,
)
def misleading_gradient(
    preflight: Preflight,
    gradients: Gradients,
    contract: Contract | None = None,
    missed_rows: MissedRows | None = None,
) -> Symptoms:
    """The gradient does not describe the model at the scale of eps.

    On a rough, stepped or partly detached surface the local slope points nowhere useful.

    Remedy: Smooth or replace the gradient, and have a specialist design an adaptive attack for this defence.
    """
    dead, fine, found = (
        {cause for cause, rows in gradients.dead.items() if rows.hits},
        _gradient_is_fine(missed_rows),
        [],
    )
    if fine and missed_rows and "top-k" in gradients.obstacles and missed_rows.alignment >= RANDOM:
        found.append(
            Symptom(
                SUSPECT, "The attack followed the gradient, but the model is not continuous, so that stalls."
            )
        )
    if not (dead or gradients.describes_model or preflight.changed_on_repeat or preflight.declared_random):
        found.append(
            Symptom(SUSPECT, gradients.agreement_text, None, {"agreement": gradients.agreement}, fine)
        )
    if gradients.gain_over_exact > CLEARLY_BETTER and not dead & {"zero", "nan"}:
        message = (
            f"A {gradients.preferred} backward pass lowers the margin much further than the model's own "
            "gradient does."
        )
        found.append(Symptom(SUSPECT, message, ruled_out=fine))
    if (
        gradients.obstacles
        and (outcome := _beside_our_search(missed_rows))
        and not _flat_loss(preflight, missed_rows)
    ):
        found.append(Symptom(SUSPECT, f"The model's own gradient {outcome}"))
    # An attack that helps the model by following its gradient faithfully was misled, not miswired.
    if missed_rows and missed_rows.output and missed_rows.output.own_alignment >= ALIGNED:
        in_doubt = found or missed_rows.alignment < -RANDOM
        if in_doubt and any(helps_the_model(contract, missed_rows)):
            found.append(
                Symptom(
                    ERROR,
                    "The attack followed the model's own gradient, which points away from the decision boundary.",
                )
            )
    yield from (each._replace(message=each.message + _obstacles(gradients)) for each in found)


def gradient_is_dead(attack_calls: AttackCalls | None) -> Count | None:
    dead = attack_calls.dead_gradients if attack_calls else None
    return dead if dead and dead.share >= MOSTLY_DEAD else None


@diagnosis(
    "gradient",
    "gradient-diagnostics",
    rank=320,
    explains=("weak",),
    follows=("zero-gradient", "nan-gradient", "saturated-loss", "one-logit", "wrapper-normalisation"),
    white_box=True,
)
def attack_gradient_lost(
    preflight: Preflight, attack_run: AttackRun, attack_calls: AttackCalls | None = None
) -> Symptoms:
    """The attack's own gradient is zero, NaN or missing.

    The loss or the code around it loses the gradient: a softmax applied twice, a mean loss that underflows in half
    precision, a detached tensor, or autograd switched off.

    Remedy: Use a summed margin loss on the logits, in float32, with autograd on.
    """
    yield from crash_caused_by("attack-gradient-lost", preflight, attack_run)
    if dead := gradient_is_dead(attack_calls):
        yield Symptom(
            SUSPECT,
            f"The gradient that the attack computed was zero or NaN for {percent(dead.share)} of the rows in its "
            "first steps, on rows that it missed.",
        )
    elif attack_calls and (flat := attack_calls.flat_loss) and flat.share >= MOSTLY_DEAD:
        message = f"The attack's loss has no slope in the model's scores on {flat} rows that it missed."
        if attack_calls.scores_below_zero:
            message += (
                " No score is above zero, as with log-probabilities. That defeats a margin loss that hides the "
                "label's score by multiplying it by 0."
            )
        yield Symptom(SUSPECT, message)


@diagnosis("gradient", "gradient-diagnostics", rank=422, explains=("weak",), vague=True, white_box=True)
def steps_off_gradient(
    missed_rows: MissedRows, attack_calls: AttackCalls | None = None, attack_setup: AttackSetup | None = None
) -> Symptoms:
    """The attack spends its budget, but not along the model's gradient.

    The usual causes are a loss that is not about the decision, a wrapper's hand-written gradient that is wrong, and
    a step that does not suit the norm: under L1 the best step changes only a few values.

    Remedy: Use a margin loss, compare its gradient with finite differences, and step as far along it as the norm
    allows: by its sign in L∞, and on its largest entries in L1.
    """
    follows_a_gradient = (attack_setup and attack_setup.fixed_step) or (
        attack_calls and attack_calls.flat_loss
    )
    output, by_one_step = missed_rows.output, missed_rows.one_step
    if (
        follows_a_gradient
        and output
        and output.distance_over_eps >= FULLY_ALIGNED
        and abs(output.own_alignment) < WELL_ALIGNED
        and by_one_step.at_least(FEWEST_STOPPED, EASY)
    ):
        yield Symptom(
            SUSPECT,
            f"On rows that it missed, the attack's move gains {percent(max(output.own_alignment, 0))} of what one "
            f"step of that size along the model's own gradient does, to first order. That step breaks {by_one_step}.",
        )


@diagnosis("gradient", "without-gradients", rank=450, vague=True)
def gradient_free_wins(without_gradients: WithoutGradients) -> Symptoms:
    """Searches without gradients beat the gradient attack.

    With a usable gradient that should not happen. Their points are in the count, but a tailored attack may find more.

    Remedy: Have a specialist design an adaptive attack for this model.
    """
    _, rows, wins, losses = without_gradients
    if wins - losses >= MORE_WINS:
        message = (
            f"On {rows} rows they broke {wins} that the model's own gradient could not, and missed "
            f"{losses} that it could."
        )
        yield Symptom(SUSPECT, message, None, {"wins": wins, "losses": losses})
