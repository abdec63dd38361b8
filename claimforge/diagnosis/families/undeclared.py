"""Reject classes, masks and detectors: those that the threat lacks, and those that the attack ignores."""

from __future__ import annotations

from typing import TYPE_CHECKING

from claimforge.diagnosis.families.counting import miscounted_by
from claimforge.diagnosis.symptom import ERROR, FATAL, NOTE, SUSPECT, Symptom, Symptoms, diagnosis
from claimforge.evidence.schema import Audited, ThreatRecord

if TYPE_CHECKING:
    from claimforge.ladder.rungs.clean_accuracy import CleanAccuracy
    from claimforge.ladder.rungs.contract import Contract
    from claimforge.ladder.rungs.missed_rows import MissedRows
    from claimforge.ladder.rungs.recount import Recount
    from claimforge.ladder.rungs.undeclared import Undeclared

# A class is taken for a possible reject class when this many of the counterexamples, and this share, have it.
MOSTLY_ONE_CLASS = 2, 0.5
# Under the attack's own mask, our search must break no more than this share of the missed rows.
SOUND_UNDER_MASK = 0.25
# An attack ignores the detector if it ends on a rejection on this many of the missed rows, and this share.
MOSTLY_REJECTED = 2, 0.5
MANY_REJECTED = 0.1


@diagnosis("output", "contract", rank=62, voids=True)
def reject_undeclared(undeclared: Undeclared, audited: Audited | None = None) -> Symptoms:
    """A class may mean "no answer", but the threat does not say so.

    A rejected point is no counterexample. Until that is declared, every rejection counts as one, and a sound
    evaluation of a detector looks weak.

    Remedy: Declare reject= in the threat: the class that rejects, or False if there is none.
    """
    if (found := undeclared.reject_class) and any(
        count.at_least(*MOSTLY_ONE_CLASS) for count in (found.of_broken, found.of_missed)
    ):
        yield Symptom(
            FATAL if audited and found.of_broken.hits else SUSPECT,
            f"No label is class {found.name!r}, yet {found.of_broken} counterexamples are of that class. It may be a "
            "reject class; the audit cannot tell.",
            f"If it rejects, declare reject={found.name!r} in the threat. If it is an ordinary "
            "class, declare reject=False.",
        )


@diagnosis("constraints", "contract", rank=395, explains=("weak",), voids=True)
def mask_undeclared(undeclared: Undeclared) -> Symptoms:
    """The attack keeps to a mask that the threat does not have.

    Its number is then about a weaker attacker than the claim would name, however sound it is within the mask.

    Remedy: Declare the same mask in the threat, with mask=, or let the attack change every value.
    """
    if (mask := undeclared.mask) and (mask.given or mask.broken_within.share <= SOUND_UNDER_MASK):
        found = (
            "The attack is given a mask that freezes" if mask.given else "In no row does the attack change"
        )
        yield Symptom(
            FATAL if mask.given else SUSPECT,
            f"{found} {mask.frozen} values, but the threat lets all of them change. Under that mask, our search "
            f"breaks {mask.broken_within} rows that the attack missed.",
        )


@diagnosis(
    "constraints", "contract", rank=235, explains=("weak",), follows=("rows-reordered", "inputs-rescaled")
)
def outside_mask(contract: Contract) -> Symptoms:
    """The attack changes values that the mask freezes.

    Such points give the attacker more than the threat allows. In ART, Square and DeepFool ignore `mask`, and so
    does the random start of APGD.

    Remedy: Multiply the perturbation by the mask after every step, and at the random start.
    """
    if contract.outside_mask.hits:
        yield Symptom(ERROR, f"{contract.outside_mask} returned points change a value that the mask freezes.")


@diagnosis("output", "preflight", rank=35, voids=True)
def clean_rows_rejected(threat: ThreatRecord, clean_accuracy: CleanAccuracy) -> Symptoms:
    """The model rejects clean rows.

    A model that rejects everything has no counterexamples. A rejected clean row is not correct, so it never
    counts as a survivor.

    Remedy: Report the share of rejected clean rows beside the accuracy under attack.
    """
    if (rejected := clean_accuracy.rejected).hits:
        found = f"The model rejects {rejected} clean rows."
        if threat.reject is None:
            found += " It answers -1, which was read as a rejection because no label is -1."
        if clean_accuracy.only_rejects:
            yield Symptom(
                FATAL,
                found,
                "If -1 is a class, spell y with it too. Otherwise check the detector's threshold.",
            )
        else:
            yield Symptom(SUSPECT if rejected.share > MANY_REJECTED else NOTE, found)


@diagnosis(
    "mismatch",
    "gradient-diagnostics",
    rank=175,
    explains=("weak",),
    follows=("zero-gradient", "wrapper-normalisation", "clip-values"),
)
def detector_ignored(missed_rows: MissedRows) -> Symptoms:
    """The attack runs into the detector, and does not try to pass it.

    An attack that only changes the class is caught, and the defence looks perfect. An attacker who knows of the
    detector looks for a point that is both wrong and accepted.

    Remedy: Add the detector's score to the loss, or aim at each wrong class in turn with high confidence.
    """
    if missed_rows.output and missed_rows.output.rejected.at_least(*MOSTLY_REJECTED):
        message = (
            f"On {missed_rows.output.rejected} rows that it missed, the model rejects the attack's point."
        )
        yield Symptom(SUSPECT, message)


@diagnosis("aggregation", "contract", rank=385, explains=("miscount",))
def rejections_counted(audited: Audited, recount: Recount) -> Symptoms:
    """Rejected points were counted as successes.

    A rejection is the defence working. Counting it as a wrong answer makes the model look fragile.

    Remedy: Count a success only where the answer is both wrong and accepted.
    """
    yield from miscounted_by("rejections-counted", audited, recount)
