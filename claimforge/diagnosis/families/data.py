"""Data, labels and input scales that do not fit the model or the threat."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from claimforge.claims.wording import percent
from claimforge.diagnosis.families.budget import distance_text
from claimforge.diagnosis.families.crashes import crash_caused_by
from claimforge.diagnosis.symptom import ERROR, FATAL, FAULT, SUSPECT, Symptom, Symptoms, diagnosis
from claimforge.measures import Span

if TYPE_CHECKING:
    from claimforge.ladder.rungs.attack_run import AttackRun
    from claimforge.ladder.rungs.attack_setup import AttackSetup
    from claimforge.ladder.rungs.clean_accuracy import CleanAccuracy
    from claimforge.ladder.rungs.contract import Contract
    from claimforge.ladder.rungs.perturbations import Perturbations
    from claimforge.ladder.rungs.preflight import Preflight

# Any change that makes the answers constant beats labels that are always wrong, so it must beat chance by this.
CLEARLY_ABOVE_CHANCE = 0.1
# Limits on Cohen's kappa, the share of the way from chance to perfect, below which a model is only guessing.
# The upper one is divided by the square root of the number of classes.
LEAST_KAPPA, MOST_KAPPA = 0.035, 0.33
# ART's box is plainly wrong when it misses this share of the rows.
MOST_OUTSIDE_CLIP_VALUES = 0.05


@diagnosis("input-space", "preflight", rank=10, voids=True)
def data_outside_domain(preflight: Preflight) -> Symptoms:
    """Clean data lies outside the declared domain.

    A budget means nothing around a point that is itself not a valid input. Up to 5% of rows are excluded and counted;
    above that the claim is withheld, because the bounds or the data are in the wrong units.

    Remedy: Declare the bounds, the grid and eps in the units of x, or convert x to the units that you meant.
    """
    outside, span, fatal = preflight.outside, preflight.data_range, preflight.too_many_outside
    if outside.hits:
        why = ", ".join(f"{count:,} {reason}" for reason, count in preflight.outside_reasons.items())
        message = (
            f"{outside} clean rows are not valid inputs ({why}) and were excluded. The data spans "
            f"{span}{_looks_like(span) if fatal else ''}, and the bounds span {preflight.box}."
        )
        yield Symptom(FATAL if fatal else SUSPECT, message, None, {"rows": outside.hits, "data_range": span})


def _looks_like(span: Span) -> str:
    if span.low >= 0 and 32 < span.high <= 255:
        return ", which looks like bytes"
    return ", which looks like standardised values" if -20 < span.low < -0.05 and 1 < span.high < 40 else ""


@diagnosis("input-space", "preflight", rank=30, voids=True)
def model_input_mismatch(clean_accuracy: CleanAccuracy) -> Symptoms:
    """The model expects its inputs in another form.

    Clean accuracy is far higher after a simple change of scale, normalisation or channel order. The model is being
    fed data that it was not trained on, so any accuracy under attack describes the wiring, not the model.

    Remedy: Put the preprocessing that the model was trained with inside it, exactly once, or pass normalize=(mean,
    std).
    """
    inputs, labels, accuracy = (
        clean_accuracy.better_inputs,
        clean_accuracy.better_labels,
        clean_accuracy.accuracy,
    )
    to_beat = max(labels.accuracy if labels else 0, _luck(clean_accuracy) + CLEARLY_ABOVE_CHANCE)
    if inputs and inputs.accuracy > to_beat:
        some = f", over {inputs.rows} of the rows" if inputs.rows < clean_accuracy.rows else ""
        message = (
            f"Clean accuracy is {percent(accuracy)}; "
            f"on inputs {inputs.change} it is {percent(inputs.accuracy)}{some}."
        )
        remedy = (
            f"Serve the model inputs {inputs.change}: put that step inside it, or pass normalize=(mean, std)."
        )
        yield Symptom(FATAL, message, remedy, {"accuracy": accuracy})


@diagnosis("labels", "preflight", rank=40, voids=True)
def labels_mismatch(clean_accuracy: CleanAccuracy, model_input_mismatch: Symptom | None = None) -> Symptoms:
    """The labels do not match the model's classes.

    Attacks skip rows that are already wrong, so shifted, permuted or unrelated labels make a model look fragile or an
    attack look idle.

    Remedy: Number the labels from 0 in the order of the model's outputs, and check that x and y are in the same row
    order.
    """
    clean, better = clean_accuracy, clean_accuracy.better_labels
    found = (
        f"Clean accuracy{' on the accepted rows' if clean.rejected.hits else ''} is {percent(clean.accuracy)}"
    )
    if clean.stray_labels:
        found += (
            f", and {clean.stray_labels:,} labels lie outside the model's classes 0 to {clean.classes - 1}"
        )
    if better:
        found += f"; with {better.change} it is {percent(better.accuracy)}"
    elif not clean.stray_labels and clean.accuracy <= _luck(clean):
        found += (
            f", which is no better than the {percent(clean.chance)} that guessing gives with these classes"
        )
        if not clean.tried_other_ranges:
            found += ". Missing normalisation would look the same, and cannot be tried on this kind of model"
    elif not clean.attackable:
        found += ", and no correct row is left to attack"
    elif not clean.stray_labels:
        return
    if not (model_input_mismatch or clean.only_rejects):
        yield Symptom(FATAL, f"{found}.", None, {"accuracy": clean.accuracy})


def _luck(clean: CleanAccuracy) -> float:
    """The most accuracy that luck explains, capped so that a small sample of a modest model is not refused."""
    chance = clean.chance
    room = min(
        max(2.5 * math.sqrt(chance / (1 - chance) / max(clean.rows, 1)), LEAST_KAPPA),
        MOST_KAPPA / clean.classes**0.5,
    )
    return chance + room * (1 - chance)


@diagnosis("input-space", "preflight", rank=90, explains=("weak", "miscount"))
def clip_values(
    preflight: Preflight,
    attack_setup: AttackSetup | None = None,
    attack_run: AttackRun | None = None,
    perturbations: Perturbations | None = None,
) -> Symptoms:
    """The attack's box does not contain the data.

    ART never compares the data with the box. PGD then moves every value the same way whatever the gradient says, and
    other attacks crush the input. The distance can still measure exactly eps.

    Remedy: Set clip_values, or the clamp, to the range of the inputs that the attack is given.
    """
    if attack_setup and (clip := attack_setup.clipping) and clip.outside.hits:
        yield Symptom(
            ERROR if clip.outside.share > MOST_OUTSIDE_CLIP_VALUES else SUSPECT,
            f"clip_values is {clip.clip_values.pair} but the data spans {clip.data_range}; "
            f"{percent(clip.outside.share)} of the rows lie outside it.",
            f"Pass clip_values={clip.box.pair}.",
            {"clip_values": clip.clip_values, "data_range": clip.data_range},
        )
    if perturbations and (pull := perturbations.pull):
        yield Symptom(
            FAULT,
            f"The data spans {pull.data_range}, and {percent(pull.share)} of the values outside {pull.box.pair} "
            "moved toward that range, whatever the gradient said.",
            f"Clamp to the range of the data, {pull.data_range}, not to {pull.box.pair}.",
        )
    yield from crash_caused_by("clip-values", preflight, attack_run)


@diagnosis("input-space", "contract", rank=110, explains=("weak", "miscount"), follows=("clip-values",))
def inputs_rescaled(contract: Contract, perturbations: Perturbations) -> Symptoms:
    """The attack returns points in another range than the data's.

    Many attacks clamp to [0, 1] last of all. On standardised or 0-255 data that alone destroys the input, and the
    damage is counted as success.

    Remedy: Give the attack inputs in the range that it assumes, with normalisation inside the model, and return
    points in the units of x.
    """
    if perturbations.rescaled:
        clean, returned = perturbations.rescaled
        message = (
            f"{distance_text(contract, perturbations)}: the clean rows span {clean}, the returned ones "
            f"{returned}."
        )
        yield Symptom(
            ERROR, message, f"Clamp to the range of the data, {clean}, and return points in its units."
        )


@diagnosis("mismatch", "contract", rank=100, explains=("weak", "miscount"))
def rows_reordered(contract: Contract, perturbations: Perturbations) -> Symptoms:
    """The returned points are not in the order or layout of the clean rows.

    Each point is then scored against another row's label, or with its channels swapped, which makes the model look
    fragile.

    Remedy: Do not shuffle the loader that feeds the attack, and return points in the layout of x.
    """
    if perturbations.misplaced:
        yield Symptom(
            ERROR, f"{distance_text(contract, perturbations)}, but within eps of {perturbations.misplaced}."
        )
