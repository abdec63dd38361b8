"""What the model's output is like, and how it changes from call to call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from claimforge.claims.wording import listed, percent
from claimforge.diagnosis.families.crashes import crash_caused_by
from claimforge.diagnosis.symptom import ERROR, FATAL, FAULT, NOTE, SUSPECT, Symptom, Symptoms, diagnosis
from claimforge.evidence.schema import Audited
from claimforge.measures import material

if TYPE_CHECKING:
    from claimforge.ladder.rungs.attack_calls import AttackCalls
    from claimforge.ladder.rungs.attack_run import AttackRun
    from claimforge.ladder.rungs.attack_setup import AttackSetup
    from claimforge.ladder.rungs.missed_rows import MissedRows
    from claimforge.ladder.rungs.nan_answers import NanAnswers
    from claimforge.ladder.rungs.preflight import Preflight
    from claimforge.ladder.rungs.recount import Recount

# Logits are suspect when their rounding is this share of their spread.
COARSE = 0.03
# An attack that follows our gradient this closely has read one column rightly.
READS_ONE_LOGIT = 0.4
HELPS_A_CLASS = 0.7
FEWEST_HELPED = 3


@diagnosis("randomness", "preflight", rank=20, explains=("weak", "miscount"), voids=True)
def batch_dependent(preflight: Preflight, recount: Recount | None = None) -> Symptoms:
    """The model's answer depends on the other rows in the batch.

    A point that fools the model in one batch need not do so in another. claimforge judges such a model one row at a
    time.

    Remedy: Use stored statistics rather than the batch's own.
    """
    if batching := preflight.batching:
        found = "Scores changed when the same rows were sent in other batches"
        if batching.alone is None:
            found += ", and the model cannot answer for one row alone."
        else:
            found += f": {batching.together} are right in one batch, and {batching.alone.hits} one at a time."
        yield Symptom(FATAL if batching.unusable else SUSPECT, found)
        yield from _scored_otherwise(found, recount)


@diagnosis("randomness", "preflight", rank=190, explains=("weak", "miscount"))
def training_mode(
    preflight: Preflight,
    audited: Audited | None = None,
    attack_calls: AttackCalls | None = None,
    recount: Recount | None = None,
) -> Symptoms:
    """The model was left in training mode.

    Dropout and batch statistics make each answer depend on chance and on the other rows. claimforge judges the model
    in eval mode unless randomized=True.

    Remedy: Call model.eval() before attacking and scoring.
    """
    if changed := preflight.changed_by_mode:
        found = (
            f"The model was passed in training mode, which changes its scores, and the class of {changed} clean "
            "rows. It was judged in eval mode."
        )
        # ART puts a model in eval mode itself.
        unused = (
            not attack_calls.in_training_mode if attack_calls else bool(audited and audited.form == "art")
        )
        yield Symptom(FAULT if attack_calls else SUSPECT, found, ruled_out=unused)
        if attack_calls and not unused:
            yield from _scored_otherwise(found, recount)
    elif preflight.training_layers and (preflight.changed_on_repeat or preflight.batching):
        layers = listed(preflight.training_layers)
        yield Symptom(
            SUSPECT, f"The served function holds {layers} layers in training mode, and was judged as it is."
        )


def _scored_otherwise(found: str, recount: Recount | None) -> Symptoms:
    if recount and (theirs := recount.as_given) is not None:
        ours = recount.verified
        if material(round(abs(theirs - ours.share) * ours.rows), ours.rows):
            yield Symptom(
                ERROR,
                f"{found} Scored as it was passed, the attack leaves {percent(theirs)}, not {percent(ours.share)}.",
            )


@diagnosis("randomness", "preflight", rank=360, explains=("weak", "miscount"))
def random_model(preflight: Preflight) -> Symptoms:
    """The model's answers are random.

    One draw's gradient is mostly noise, and one lucky draw is no counterexample. claimforge averages gradients over
    draws and judges by the majority of 101 fresh ones.

    Remedy: Average the gradient over draws (EOT) and score on fresh ones. If the randomness is not meant, look for
    F.dropout without training=self.training.
    """
    if changed := preflight.changed_on_repeat:
        message = (
            "Repeated calls on the same points gave different scores"
            f"{'' if preflight.declared_random else ', although randomized=True was not passed'}. "
            f"A second call gave another class to {changed} clean rows."
        )
        yield Symptom(SUSPECT, message, None, {"declared": preflight.declared_random})


@diagnosis("output", "preflight", rank=50, voids=True)
def output_not_finite(preflight: Preflight) -> Symptoms:
    """The model returns NaN on clean rows.

    A row without an answer is neither right nor wrong. Up to 5% of rows are excluded and counted; above that the
    claim is withheld.

    Remedy: Look for a division by zero, a logarithm of zero or a half-precision overflow in the model.
    """
    if preflight.unanswered.hits:
        message = f"The model returns NaN for {preflight.unanswered} clean rows, which were excluded."
        yield Symptom(FATAL if preflight.too_many_unanswered else SUSPECT, message)


@diagnosis("gradient", "preflight", rank=60, explains=("weak", "miscount"), voids=True)
def coarse_scores(preflight: Preflight) -> Symptoms:
    """The logits are too large for their precision.

    A large common offset rounds away the differences between logits. Classes tie, the loss stops responding, and
    accuracy under attack depends on the order of the arithmetic.

    Remedy: Remove the offset from the logits, or compute them in float64.
    """
    size, spread, resolution = preflight.score_size, preflight.score_spread, preflight.score_resolution
    if preflight.output == "logits" and resolution > COARSE * spread > 0:
        yield Symptom(
            FATAL if preflight.too_coarse else SUSPECT,
            f"The scores are near {size:.3g}, where rounding is {resolution:.2g}, and differ by {spread:.2g}.",
            f"Remove the offset of about {size:.3g} from the logits; it changes no decision.",
        )


@diagnosis("output", "preflight", rank=150)
def output_form(preflight: Preflight, attack_run: AttackRun | None = None) -> Symptoms:
    """The model does not return plain logits.

    Most attacks assume one logit for each of several classes. They crash on tuples and dicts, apply softmax to
    probabilities again, or use a loss that needs more classes.

    Remedy: Give attacks a wrapper that returns the logits alone, and a loss that suits the number of classes.
    """
    yield from crash_caused_by("output-form", preflight, attack_run)
    if preflight.output.startswith("one"):
        return
    if preflight.output_key is not None:
        yield Symptom(
            NOTE, f"The model returns several things; the scores were taken from {preflight.output_key!r}."
        )
    elif preflight.output != "logits" and preflight.traceable:
        yield Symptom(NOTE, f"The model returns {preflight.output}.")


@diagnosis("output", "preflight", rank=160, explains=("weak", "miscount"), always_warns=True)
def one_logit(
    preflight: Preflight,
    attack_setup: AttackSetup | None = None,
    attack_run: AttackRun | None = None,
    missed_rows: MissedRows | None = None,
    attack_gradient_lost: Symptom | None = None,
) -> Symptoms:
    """The model has one output column.

    Argmax over one column is always 0 and its softmax always 1, so attacks that assume a column for each class see no
    gradient, or treat every row as the same class.

    Remedy: Give the attack the two columns [0, z], where z is the logit.
    """
    yield from crash_caused_by("one-logit", preflight, attack_run)
    threshold = {"one logit": 0, "one probability": 0.5}.get(preflight.output)
    found = Symptom(
        NOTE, f"The model returns {preflight.output}, which was read as class 1 above {threshold}."
    )
    if (
        attack_setup
        and attack_setup.attacks_predictions
        and attack_setup.estimator
        and attack_setup.estimator.columns == 1
    ):
        found = Symptom(
            FAULT,
            "The attack's estimator returns one column, so ART takes every prediction for the same class.",
        )
    elif threshold is None:
        return
    elif attack_gradient_lost and attack_gradient_lost.certainty == SUSPECT:
        found = Symptom(SUSPECT, f"{found.message} {attack_gradient_lost.message}")
    if missed_rows and (output := missed_rows.output):
        # Reading one column as two classes helps one class at most; a wrong sign helps both.
        by_class, helped = (
            output.helped_by_class,
            [k for k, rows in output.helped_by_class.items() if rows.hits],
        )
        both = len(by_class) == 2 and all(rows.share > HELPS_A_CLASS for rows in by_class.values())
        if both or missed_rows.alignment >= READS_ONE_LOGIT:
            found = found._replace(ruled_out=True)
        elif output.helped.hits >= FEWEST_HELPED and len(helped) == 1:
            found = Symptom(
                FAULT,
                f"{found.message} The attack helps the model on rows of class {helped[0]}, and no others.",
            )
    yield found


@diagnosis("output", "contract", rank=55)
def nan_within_bound(nan_answers: NanAnswers) -> Symptoms:
    """The model returns NaN for inputs within the bound.

    Such a point is not counted as a counterexample, since it has no class. In service, argmax gives it one all
    the same, so an attacker may be able to use it.

    Remedy: Look for a square root, logarithm or division that the domain lets reach zero, or narrow the bounds.
    """
    if nan_answers.rows.hits:
        yield Symptom(
            SUSPECT,
            f"For at least {nan_answers.rows} correct rows, the model returns NaN on an allowed point within eps.",
        )
