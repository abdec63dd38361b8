"""Attacks that gave no usable output, and checks that did not complete."""

from __future__ import annotations

from typing import TYPE_CHECKING

from claimforge.claims.format2 import REQUIRED_RUNGS
from claimforge.claims.wording import number
from claimforge.diagnosis.symptom import ERROR, FATAL, SUSPECT, Symptom, Symptoms, diagnosis

if TYPE_CHECKING:
    from claimforge.ladder.rungs.attack_calls import AttackCalls
    from claimforge.ladder.rungs.attack_run import AttackRun, Failure
    from claimforge.ladder.rungs.contract import Contract
    from claimforge.ladder.rungs.forced_success import ForcedSuccess
    from claimforge.ladder.rungs.preflight import Preflight
    from claimforge.ladder.rungs.recheck import Recheck
    from claimforge.ladder.runner import Ladder

# More than this share of the counterexamples, and one, must fail to replay before the model is suspected.
MOST_WITHDRAWN = 0.05
FEWEST_CLASSES_FOR_DLR = 4


def crash_caused_by(code: str, preflight: Preflight, attack_run: AttackRun | None) -> Symptoms:
    """The symptom of `code`, if the attack's exception fits something that the model or the data is known to do."""
    if attack_run and attack_run.failure and attack_run.failure.code == "attack-crashes":
        cause, symptom = _cause(preflight, attack_run.failure)
        if cause == code:
            yield symptom


def _cause(preflight: Preflight, failure: Failure) -> tuple[str, Symptom]:
    def mentions(*words: str) -> bool:
        return any(word in failure.detail.lower() for word in words)

    key, span = preflight.output_key, failure.data_range
    if key is not None and mentions("tuple", "dict", "list", "attribute"):
        remedy = f"Give the attack a model that returns output[{key!r}] alone."
        return "output-form", Symptom(
            ERROR,
            "The model returns several things, and the attack's error suggests that it expects logits alone.",
            remedy,
        )
    if preflight.output.startswith("one") and mentions(
        "index", "bounds", "size", "shape", "dimension", "classes"
    ):
        return "one-logit", Symptom(
            ERROR,
            f"The model returns {preflight.output}, and the attack's error suggests that it expects "
            "a column per class.",
        )
    if preflight.classes < FEWEST_CLASSES_FOR_DLR and mentions("index", "bounds", "classes"):
        remedy = "Use cross-entropy or a margin loss: DLR needs three classes, and targeted DLR four."
        return "output-form", Symptom(
            ERROR,
            f"The model has only {preflight.classes} classes, and the attack's error suggests that it needs more.",
            remedy,
        )
    if preflight.output == "probabilities" and mentions("probabilit", "logits"):
        return "output-form", Symptom(
            ERROR, "The model returns probabilities, and the attack's error suggests that it expects logits."
        )
    if mentions("require grad", "requires grad", "requires_grad", "grad_fn", "gradient", "in the graph"):
        remedy = "Call the attack outside torch.no_grad(), on a model that neither detaches nor goes through NumPy."
        return "attack-gradient-lost", Symptom(
            ERROR, "By its error, the attack asked for a gradient and there was none.", remedy
        )
    if mentions("assertionerror", "bounds", "range") and span and (span.low < 0 or span.high > 1):
        remedy = (
            "Declare that range to the attack, or give it inputs in [0, 1] and normalise inside the model."
        )
        return "clip-values", Symptom(
            ERROR, f"The attack seems to refuse the data, which spans {span}.", remedy
        )
    remedy = ""
    if mentions("numpy") and failure.batch_type == "array":
        remedy = (
            "The attack gets batches of the type that x has. If it needs tensors, pass x and y as tensors."
        )
    elif mentions("dtype", "double", "half", "scalar type", "float64"):
        remedy = "Cast at the model's boundary: convert to the dtype of its weights inside its forward."
    return "attack-crashes", Symptom(ERROR, failure.message, remedy)


def _failed_with(code: str, attack_run: AttackRun) -> Symptoms:
    if attack_run.failure and attack_run.failure.code == code:
        yield Symptom(ERROR, attack_run.failure.message)


@diagnosis("crash", "contract", rank=330, explains=("weak", "miscount"))
def attack_hangs(attack_run: AttackRun) -> Symptoms:
    """The audited attack did not finish.

    An attack that never returned has measured nothing. The rest of the audit goes on without it.

    Remedy: Look for a loop that only ends on success. If the attack is merely slow, raise attack_timeout.
    """
    yield from _failed_with("attack-hangs", attack_run)


@diagnosis("crash", "contract", rank=340, explains=("weak", "miscount"))
def attack_crashes(
    preflight: Preflight, attack_run: AttackRun, attack_calls: AttackCalls | None = None
) -> Symptoms:
    """The audited attack raised an exception.

    A harness that catches the exception and keeps the clean rows reports clean accuracy as robust accuracy. The rest
    of the audit goes on without the attack.

    Remedy: Fix the exception, whose text is logged but never stored, and never count a row that was not
    attacked as one that survived.
    """
    yield from crash_caused_by("attack-crashes", preflight, attack_run)
    yield from _failed_with("attack-crashes", attack_run)
    if attack_calls and attack_calls.swallowed:
        yield Symptom(
            ERROR,
            f"The attack's call to the model raised {attack_calls.swallowed}. It caught that, and returned its input.",
        )


@diagnosis("crash", "contract", rank=350, explains=("weak", "miscount"))
def attack_output(attack_run: AttackRun, contract: Contract | None = None) -> Symptoms:
    """The audited attack did not return one finite point for each row.

    A NaN input gets an arbitrary class, which is then counted as a success or a survivor. Output of another shape
    cannot be paired with the clean rows.

    Remedy: Return an array with the shape of x. For NaN, look for a zero gradient divided by its own norm.
    """
    yield from _failed_with("attack-output", attack_run)
    if contract and contract.not_finite.hits:
        yield Symptom(ERROR, f"{contract.not_finite} returned points hold NaN or infinite values.")


@diagnosis("crash", "preflight", rank=80)
def rung_incomplete(ladder: Ladder, recheck: Recheck | None = None) -> Symptoms:
    """A check did not complete.

    A check that did not run never counts as passed. Without preflight, forced success, contract, effort and the
    search without gradients, the claim is withheld.

    Remedy: Fix the cause that the message names and run the audit again.
    """
    for done in ladder.rungs:
        if done.stopped_by:
            certainty = FATAL if done.rung.check in REQUIRED_RUNGS else SUSPECT
            yield Symptom(certainty, f"The {done.rung.check} check stopped: {done.stopped_by}.")
    if recheck and recheck.withdrawn.hits > MOST_WITHDRAWN * recheck.withdrawn.rows + 1:
        message = f"{recheck.withdrawn} counterexamples no longer fooled the model at the end of the audit."
        yield Symptom(FATAL, message, "Check that the model keeps no state between calls.")


@diagnosis("effort", "forced-success", rank=70)
def search_never_fired(ladder: Ladder, forced_success: ForcedSuccess) -> Symptoms:
    """No search could change the model's answer, even with the whole domain to move in.

    Finding nothing is evidence only from an instrument that is known to work. The model may ignore its input, or the
    domain may leave nothing to change.

    Remedy: Check that the model's output depends on its input, and that the bounds leave room to move.
    """
    if not any(fired for source, fired in ladder.fired.items() if source != "audited"):
        yield Symptom(
            FATAL,
            f"At a bound of {number(forced_success.bound)}, our search flipped {forced_success.flipped} rows.",
        )
