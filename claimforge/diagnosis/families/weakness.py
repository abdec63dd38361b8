"""Attacks that missed rows, where no fault in the wiring or the gradient is known."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from claimforge.claims.wording import counted, number, percent
from claimforge.diagnosis.blame import Harm
from claimforge.diagnosis.families.counting import COARSEST_ROUNDING
from claimforge.diagnosis.families.gradient import gradient_is_dead
from claimforge.diagnosis.symptom import ERROR, FAULT, NOTE, SUSPECT, Symptom, Symptoms, diagnosis
from claimforge.evidence.schema import Audited, ThreatRecord
from claimforge.measures import MATERIAL_SHARE, Count, material

if TYPE_CHECKING:
    from claimforge.ladder.rungs.attack_calls import AttackCalls
    from claimforge.ladder.rungs.attack_effort import AttackEffort
    from claimforge.ladder.rungs.attack_setup import AttackSetup
    from claimforge.ladder.rungs.contract import Contract
    from claimforge.ladder.rungs.controls import Controls
    from claimforge.ladder.rungs.forced_success import ForcedSuccess
    from claimforge.ladder.rungs.gap import Gap
    from claimforge.ladder.rungs.missed_rows import MissedRows, Unchanged
    from claimforge.ladder.rungs.preflight import Preflight
    from claimforge.ladder.runner import Ladder

FEWEST_MISSED = 2
MORE_HITS = 3
BROKEN_ALONE = 0.75
ACROSS_THE_BALL = 1.5
SMALLER_STEP = "Prefer a step of a quarter of eps or less."


def _gap_text(gap: Gap, audited: Audited) -> str:
    found = f"The attack validly broke {counted(gap.successes, 'row')}"
    if not audited.completed:
        found = f"The reported number leaves room for {counted(gap.successes, 'broken row')}"
    found += f", and we verified counterexamples for {counted(gap.missed, 'more row')} of {gap.rows:,}."
    if gap.claims_none:
        found += " Its zero is refuted."
    if gap.beyond_access:
        found += (
            f" Searches that see more than its attacker broke another {gap.beyond_access:,}, which are "
            "not held against it."
        )
    if gap.narrow > 1:
        found += f" On {gap.narrow:,} more, our points won a narrow majority; half of those count."
    return found


def weak_harm(
    ladder: Ladder,
    audited: Audited,
    gap: Gap,
    attack_never_fires: Symptom | None = None,
    attack_does_not_move: Symptom | None = None,
) -> Iterator[Harm]:
    idle = ladder.fired.get("audited") is False and bool(attack_never_fires or attack_does_not_move)
    # A figure with no decimals cannot show a few rows of a large sample.
    refuted = gap.claims_none and gap.missed > (0 if audited.completed else COARSEST_ROUNDING * gap.rows)
    if gap.size >= FEWEST_MISSED or idle or refuted:
        matters = idle or refuted or material(gap.size, gap.rows, gap.successes)
        yield Harm("weak", matters, _gap_text(gap, audited) if gap.size > 0 else "")


@diagnosis("effort", "effort", rank=430, explains=("weak",), vague=True)
def weak_attack(audited: Audited, gap: Gap) -> Symptoms:
    """The evaluation missed counterexamples.

    Verified counterexamples exist for rows that it counted as surviving. This is an error from 5 rows, when they
    exceed 5% of the sample or the attack's own valid successes, and from 1 row if it claimed none.

    Remedy: Report the pooled count in the claim. To close the gap, use a margin loss, several target classes and
    restarts.
    """
    if gap.size > 0:
        yield Symptom(
            SUSPECT,
            _gap_text(gap, audited),
            None,
            {"missed_rows": gap.size, "valid_successes": gap.successes},
        )


def _easy_text(unchanged: Unchanged) -> str:
    return (
        f"The attack returned {unchanged.rows} rows that it missed unchanged, and one gradient step "
        f"breaks {unchanged.easy} of them."
    )


@diagnosis("aggregation", "contract", rank=270, explains=("weak",), follows=("one-logit",))
def rows_skipped(preflight: Preflight, missed_rows: MissedRows) -> Symptoms:
    """Some rows were never attacked.

    A dropped batch or a loop that ends early returns clean rows, which are then counted as survivors.

    Remedy: Attack every row, the last partial batch included.
    """
    if missed_rows.output and (unchanged := missed_rows.output.unchanged):
        alone, random = unchanged.broken_alone, preflight.changed_on_repeat or preflight.declared_random
        if unchanged.block:
            yield Symptom(
                FAULT,
                "Rows {:,} to {:,} all came back unchanged, unlike the others.".format(*unchanged.block),
            )
        elif alone and alone.share >= BROKEN_ALONE and not random:
            yield Symptom(
                SUSPECT, f"{_easy_text(unchanged)} Given {alone.rows} of those alone, it breaks {alone.hits}."
            )


@diagnosis("gradient", "forced-success", rank=410, explains=("weak",), vague=True, white_box=True)
def attack_does_not_move(
    audited: Audited,
    forced_success: ForcedSuccess | None = None,
    missed_rows: MissedRows | None = None,
    attack_calls: AttackCalls | None = None,
    contract: Contract | None = None,
    rows_skipped: Symptom | None = None,
) -> Symptoms:
    """The attack returns its input unchanged where it should succeed.

    Its own gradient is zero or its update is lost: a saturated loss, a detached tensor, or a step that half precision
    rounds away.

    Remedy: Print the gradient's norm for each row inside the attack, and use a summed margin loss in float32.
    """
    if audited.form == "saved" and contract and not contract.moved:
        remedy = (
            "Save the attacked points, not the clean ones. If it really failed on every row, pass the "
            "attack itself."
        )
        yield Symptom(
            ERROR, "Every saved point equals its clean row, so nothing shows that an attack ran.", remedy
        )
    # With a live gradient and moving inputs, or no gradient at all, it merely gave up.
    dead = attack_calls.dead_gradients if attack_calls else None
    gave_up = bool(
        attack_calls
        and dead
        and not gradient_is_dead(attack_calls)
        and not (dead.rows and attack_calls.stuck)
    )
    if forced_success and forced_success.unchanged:
        message = (
            f"Even at a bound of {number(forced_success.bound)} the attack returned "
            f"{forced_success.unchanged} rows unchanged."
        )
        yield Symptom(FAULT, message, ruled_out=gave_up)
    if (
        missed_rows
        and missed_rows.output
        and missed_rows.output.unchanged
        and audited.kind == "bounded"
        and not rows_skipped
    ):
        yield Symptom(SUSPECT, _easy_text(missed_rows.output.unchanged), ruled_out=gave_up)


@diagnosis("effort", "effort", rank=420, explains=("weak",), vague=True)
def still_climbing(attack_effort: AttackEffort) -> Symptoms:
    """More effort still breaks more rows.

    A curve that is still rising at the reported setting means that the number measured the compute budget.

    Remedy: Raise iterations and restarts until the count stops moving.
    """
    if (more := attack_effort.more_iterations) and more.after - more.before >= MORE_HITS:
        yield Symptom(SUSPECT, str(more), None, {"before": more.before, "after": more.after})


@diagnosis("effort", "controls", rank=440, explains=("weak",), vague=True)
def attack_never_fires(controls: Controls, gap: Gap) -> Symptoms:
    """The attack misses counterexamples that were planted for it.

    The planted points lie half to nine tenths of eps from the decision boundary. An attack that cannot cross that gap
    says nothing by finding nothing, even if its count happens to be right.

    Remedy: Run the attack on an undefended model until it succeeds there, then check its step, budget and loss.
    """
    if controls.unsolved is not None and (planted := controls.planted) and not gap.attack_works:
        message = f"The attack solved {planted} planted points that our search solved, at equal access."
        yield Symptom(SUSPECT, message, None, {"planted": planted.rows, "solved": planted.hits})


@diagnosis("effort", "controls", rank=460, vague=True)
def control_failed(threat: ThreatRecord, controls: Controls) -> Symptoms:
    """The attack also fails on an undefended model.

    The fault is then in the attack or its settings, not in the audited model's gradient.

    Remedy: Get the attack working on the control first.
    """
    if controls.fails_on_control and threat.access == "gradients":
        message = f"On {controls.control} the audited attack broke {controls.on_control} rows that our search broke."
        yield Symptom(NOTE if controls.unsolved is None else SUSPECT, message)


@diagnosis("effort", "preflight", rank=470)
def attack_settings(
    attack_setup: AttackSetup | None = None, attack_calls: AttackCalls | None = None
) -> Symptoms:
    """An attack setting is unusual.

    A step as large as eps, or no random start, is legal and often harmless. The other checks measure whether it did
    harm.

    Remedy: Prefer a step of a quarter of eps or less, with random restarts.
    """
    remarks = {}
    if attack_calls and (last := attack_calls.last_step) and last >= ACROSS_THE_BALL:
        remarks[f"Its last step moves {last:.2g} times eps, from one side of the ball to the other."] = (
            SMALLER_STEP
        )
    if attack_setup and attack_setup.fixed_step:
        if (step := attack_setup.step or 0) >= (attack_setup.eps or 0) and attack_setup.iterations > 1:
            remarks[f"The step of {number(step)} is at least eps."] = SMALLER_STEP
        if not attack_setup.random_start:
            remarks["The attack has no random start."] = "Add random restarts."
    if remarks:
        yield Symptom(NOTE, " ".join(remarks), " ".join(remarks.values()))


@diagnosis("effort", "effort", rank=425, vague=True)
def sample_too_small(gap: Gap) -> Symptoms:
    """The sample is too small to say whether the missed rows matter.

    A gap is material from 5 rows. In a small sample fewer than that can still be a large share.

    Remedy: Audit at least 100 rows.
    """
    if gap.size > MATERIAL_SHARE * gap.rows and not material(gap.size, gap.rows, gap.successes):
        share = percent(gap.size / gap.rows)
        yield Symptom(
            SUSPECT,
            f"The evaluation missed {Count(gap.size, gap.rows)} rows ({share}), too few to call it weak or sound.",
        )
