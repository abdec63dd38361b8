"""Attacks that use the wrong labels, or push the wrong way."""

from __future__ import annotations

from typing import TYPE_CHECKING

from claimforge.claims.wording import percent
from claimforge.diagnosis.families.counting import discrepancy
from claimforge.diagnosis.symptom import ERROR, FAULT, SUSPECT, Symptom, Symptoms, diagnosis
from claimforge.evidence.schema import Audited, ThreatRecord
from claimforge.measures import Count, material

if TYPE_CHECKING:
    from claimforge.ladder.rungs.attack_calls import AttackCalls
    from claimforge.ladder.rungs.attack_setup import AttackSetup
    from claimforge.ladder.rungs.contract import Contract
    from claimforge.ladder.rungs.controls import Controls
    from claimforge.ladder.rungs.gap import Gap
    from claimforge.ladder.rungs.missed_rows import MissedRows
    from claimforge.ladder.rungs.recount import Recount

# Noise raises the margin on about half of the rows. An attack that does so this much more often is reversed.
FEWEST_HELPED, HELPED_PER_HARMED = 10, 9
MOST_MISSED_HELPED = 4, 0.7  # rows, share
# An attack looks untargeted if, on this many rows, it favours the target this rarely and leaves the label this often.
FEWEST_AIMED, RARELY_FAVOURS, OFTEN_LEAVES = 5, 0.3, 0.5
MOSTLY_AIMED, ONE_CLASS = (2, 0.6), (5, 0.8)  # rows, share
SOLVED_WITH_SHIFT = 0.7
MANY_REPAIRED = 2, 0.25  # rows, share


def helps_the_model(contract: Contract | None, missed_rows: MissedRows | None) -> Symptoms:
    if contract and contract.helped.hits >= max(FEWEST_HELPED, HELPED_PER_HARMED * contract.harmed):
        message = f"The attack made the model more certain on {contract.helped} correct rows that it moved."
        yield Symptom(ERROR, message, None, {"rows_helped": contract.helped.hits})
    if missed_rows and (output := missed_rows.output) and output.helped.at_least(*MOST_MISSED_HELPED):
        yield Symptom(
            FAULT, f"The attack made the model more certain on {output.helped} rows that it missed."
        )


@diagnosis(
    "labels",
    "contract",
    rank=180,
    explains=("weak",),
    follows=(
        "clip-values",
        "rows-reordered",
        "inputs-rescaled",
        "one-logit",
        "attack-labels",
        "wrapper-normalisation",
    ),
)
def wrong_direction(
    threat: ThreatRecord,
    attack_setup: AttackSetup | None = None,
    contract: Contract | None = None,
    missed_rows: MissedRows | None = None,
    misleading_gradient: Symptom | None = None,
) -> Symptoms:
    """The attack pushes the wrong way.

    A targeted attack that is given the true labels, or a step that descends the loss, helps the model. An untargeted
    one that is given targets moves away from them.

    Remedy: Check the sign of the step, the targeted flag, and which labels the attack receives.
    """
    if attack_setup and attack_setup.targeted and not threat.targeted and not attack_setup.chooses_targets:
        yield Symptom(
            ERROR,
            "The attack is targeted and its targets are the true labels, so it helps the model.",
            "Construct the attack with targeted=False, or declare the targets in the threat.",
        )
    if attack_setup and threat.targeted and not attack_setup.targeted:
        yield Symptom(
            FAULT,
            "The threat has a target, but the attack is untargeted.",
            "Construct the attack with targeted=True.",
        )
    if not (misleading_gradient and misleading_gradient.certainty == ERROR):
        yield from helps_the_model(contract, missed_rows)
    if missed_rows and (output := missed_rows.output) and (favoured := output.favoured_target):
        left = Count(output.left_label, favoured.rows)
        if favoured.rows >= FEWEST_AIMED and favoured.share <= RARELY_FAVOURS and left.share >= OFTEN_LEAVES:
            yield Symptom(
                SUSPECT,
                f"The attack changed the class of {left} rows that it missed, but favoured the target on only "
                f"{favoured.hits}: it looks untargeted.",
                "Give the attack a `target` parameter, and descend the loss of that class.",
            )


@diagnosis("labels", "controls", rank=170, explains=("weak",), follows=("one-logit",))
def attack_labels(
    threat: ThreatRecord, attack_setup: AttackSetup | None = None, controls: Controls | None = None
) -> Symptoms:
    """The attack uses other labels than the ones that are scored.

    Moving a row away from a class that it is not in does little to the class that it is in.

    Remedy: Pass the attack the same labels, in the same numbering, that accuracy is computed with.
    """
    if attack_setup and attack_setup.other_labels and not (attack_setup.targeted or threat.targeted):
        share = percent(attack_setup.other_labels)
        yield Symptom(
            FAULT, f"The y passed to generate differs from the scored labels on {share} of the rows."
        )
    for shift, solved in controls.with_shifted_labels.items() if controls else ():
        if solved.share >= SOLVED_WITH_SHIFT:
            yield Symptom(
                FAULT,
                f"Given labels shifted by {shift:+d}, the attack solves {solved} planted points "
                "that it otherwise misses.",
            )


@diagnosis(
    "labels",
    "contract",
    rank=380,
    explains=("miscount",),
    follows=(
        "wrong-direction",
        "attack-labels",
        "one-logit",
        "rows-reordered",
        "inputs-rescaled",
        "over-budget",
        "clip-values",
        "zero-gradient",
        "nan-gradient",
        "saturated-loss",
    ),
)
def attacks_predictions(
    threat: ThreatRecord, audited: Audited, contract: Contract, gap: Gap, recount: Recount | None = None
) -> Symptoms:
    """The attack corrects rows that the model had wrong.

    Without labels an attack moves away from the prediction, which repairs mistakes. Accuracy on its output then
    counts rows that were wrong to begin with.

    Remedy: Pass the true labels, and count a row as surviving only if it is right both before and after.
    """
    repaired = contract.repaired
    # A minimum-norm attack takes no labels, and always moves away from the prediction.
    if not threat.targeted and audited.kind == "bounded" and repaired.at_least(*MANY_REPAIRED):
        message = (
            f"{repaired} rows that the model had wrong are right after the attack, which adds "
            f"{percent(repaired.hits / gap.rows)} to accuracy on its output."
        )
        uncounted = bool(recount and (found := discrepancy(audited, recount)) and found.is_strict)
        harmful = repaired.hits >= gap.size and material(gap.size + repaired.hits, gap.rows) and not uncounted
        yield Symptom(
            ERROR if harmful else SUSPECT, message, None, {"rows_repaired": repaired.hits}, uncounted
        )


@diagnosis(
    "labels",
    "gradient-diagnostics",
    rank=155,
    explains=("weak",),
    follows=(
        "attack-labels",
        "wrong-direction",
        "one-logit",
        "rows-reordered",
        "inputs-rescaled",
        "wrapper-normalisation",
    ),
)
def attack_targeted(
    threat: ThreatRecord,
    attack_setup: AttackSetup | None = None,
    missed_rows: MissedRows | None = None,
    attack_calls: AttackCalls | None = None,
) -> Symptoms:
    """The attack aims at a target class, but the threat allows any wrong class.

    A random, fixed or least likely class is much harder to reach than the nearest one, so such a number is not
    accuracy under an untargeted attack.

    Remedy: Ascend the loss of the true label, try every target, or declare the targets in the threat.
    """
    if threat.targeted or not missed_rows:
        return
    if (
        attack_setup
        and attack_setup.targeted
        and (attack_setup.given_targets or attack_setup.attacks_predictions)
    ):
        yield Symptom(SUSPECT, "The attack is a targeted one, with one target for each row.")
    if attack_calls and attack_calls.aimed and attack_calls.aimed.at_least(*MOSTLY_AIMED):
        yield Symptom(
            SUSPECT,
            f"On {attack_calls.aimed} rows that it missed, the attack's loss raises one target class from its first "
            "step to its last, and that is not the nearest class.",
        )
    if missed_rows.output and missed_rows.output.one_class:
        target, successes = missed_rows.output.one_class
        if successes.at_least(*ONE_CLASS):
            yield Symptom(
                SUSPECT,
                f"{successes} of the attack's successes are of class {target}, which suggests that it aims there.",
            )
