"""Asks a model again what a bundle records of it: its behaviour, its clean answers and every counterexample."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters import behaviour
from claimforge.adapters.arithmetic import exact_arithmetic
from claimforge.adapters.defaults import cpu_by_default
from claimforge.adapters.normaliser import Normaliser
from claimforge.adapters.sample import FrameForm, Sample, read_sample
from claimforge.adapters.served import CALIBRATION_ROWS, ModelError, OutOfQueries, ServedModel, Traits
from claimforge.adapters.serving import serve
from claimforge.adapters.state import seeded
from claimforge.claims.wording import counted, listed
from claimforge.errors import InputError
from claimforge.evidence.bundle import Bundle
from claimforge.evidence.identity import compare_models
from claimforge.evidence.schema import Evidence
from claimforge.judge.cases import Cases
from claimforge.judge.judge import rule
from claimforge.judge.voting import DECISIVE_LEAD, DRAWS
from claimforge.loaders.models import as_recorded
from claimforge.threat.goal import goal_of

# A clean row that the bundle calls wrong must be right by this much to count against it.
CLEAR_MARGIN = 1e-3


@dataclass
class Replay:
    problems: list[str] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)


def reopened(evidence: Evidence, model: Any) -> Any:
    """An object or a spec, ready to be served as in the audit."""
    return as_recorded(model, evidence.model.output_key, _declared_random(evidence))


def _declared_random(evidence: Evidence) -> bool:
    """A model that only turned out to be random was audited in eval mode."""
    preflight = next(rung.measurements for rung in evidence.rungs if rung.name == "preflight")
    return bool(preflight.get("declared_random", evidence.model.randomized))


Check = Callable[[Bundle, ServedModel, np.ndarray, Sample, Replay], None]


@cpu_by_default()
def replay(bundle: Bundle, model: Any, data: Sample | None = None, last: Check | None = None) -> Replay:
    """With `data`, every row's clean answer is checked, and not only those that the bundle holds.

    `last` runs if nothing else is wrong.
    """
    found = Replay()
    rows, sample = _clean_rows(bundle, data)
    try:
        with ExitStack() as stack, seeded("replay"), exact_arithmetic():
            served = _served(stack, bundle.evidence, model, sample)
            _check_identity(bundle, served, sample if data is None else data, found)
            for check in (_check_answers, last):
                if check and not found.problems:
                    check(bundle, served, rows, sample, found)
    except OutOfQueries:
        raise InputError("the replay was stopped: the endpoint needed too many requests sent again") from None
    return found


def _clean_rows(bundle: Bundle, data: Sample | None) -> tuple[np.ndarray, Sample]:
    """The evaluated rows whose inputs are at hand."""
    record, table = bundle.evidence.model, bundle.rows.set_index("row")
    if data is None:
        groups = list(bundle.tensors.values())
        rows, first = np.unique(np.concatenate([group["rows"] for group in groups]), return_index=True)
        x = np.concatenate([group["originals"] for group in groups])[first]
    else:
        rows, x = table.index.to_numpy(), data.x.numpy().reshape(-1, *data.form.shape)
    if (evaluated := (table.loc[rows, "excluded"] == "").to_numpy()).any():
        rows, x = rows[evaluated], x[evaluated]
    labels = table.loc[rows, "label"].to_numpy(copy=True)
    names = record.class_names
    sample = read_sample(
        torch.tensor(x) if record.takes == "tensor" else x,
        np.array(names).take(labels, mode="clip") if names else labels,
    )
    if record.takes == "frame" and (columns := bundle.evidence.data.columns):
        sample = replace(
            sample, form=data.form if data else FrameForm(sample.form.shape, None, tuple(columns))
        )
    return rows, sample


def _served(stack: ExitStack, evidence: Evidence, model: Any, sample: Sample) -> ServedModel:
    record, normaliser = evidence.model, None
    if record.mean and record.std and record.normalization_shape is not None:
        ends = [np.reshape(values, record.normalization_shape) for values in (record.mean, record.std)]
        normaliser = Normaliser(ends, sample.form.shape)
    needed = (
        2 * len(sample.x) * (DRAWS if record.randomized else 1)
        + CALIBRATION_ROWS
        + behaviour.most_queries(True)
    )
    # Twice that leaves an endpoint room for padding and retries.
    served, _ = serve(stack, model, sample, normaliser, None, _declared_random(evidence), 2 * needed)
    served.reader.adopt(record)
    return served


def _check_identity(bundle: Bundle, served: ServedModel, sample: Sample, found: Replay) -> None:
    record, threat = bundle.evidence.model, bundle.evidence.threat
    if not _answers_alike(served, sample.x[:1]):
        found.problems.append(
            f"it is not the audited model, which returned {record.output} for {record.classes:,} classes"
        )
        return
    if record.behaviour:
        stored = bundle.tensors.get("anchors")
        anchors = stored["originals"] if stored else sample.x.numpy()[behaviour.anchors_of(sample, threat)]
        served.traits = Traits(record.behaviour.varies)
        served.behaviour = behaviour.observe(served, anchors.reshape(-1, sample.x.shape[1]), threat)
    if bundle.evidence.format == 1:
        served.weights_digest = served.pipeline.released_digest()
    identity = compare_models(record, served.record(None, threat))
    if identity.difference:
        found.problems.append(
            f"it is not the audited model, whose fingerprint is {record.sha256[:12]}…: {identity.difference}"
        )
    elif identity.alike:
        found.checked.append(f"it has {listed(identity.alike)}")
    if record.fingerprint_of == "weights" and served.weights_digest is None:
        found.not_checked.append("the model's weights: they cannot be read from the model as it was given")
    if not identity.behaviour_compared and not identity.difference:
        why = (
            "its points could not be built again" if record.behaviour else "the bundle has no record of that"
        )
        found.not_checked.append(f"that the model behaves as the audited one did on other inputs: {why}")


def _answers_alike(served: ServedModel, point: Tensor) -> bool:
    """Whether its output can be read as the audited model's was."""
    try:
        return served.scores(point).shape[1] == served.classes
    except (LookupError, RuntimeError, TypeError, ModelError):  # no such output, or one of another width
        return False


def _check_answers(
    bundle: Bundle, served: ServedModel, rows: np.ndarray, sample: Sample, found: Replay
) -> None:
    record, threat, table = (
        bundle.evidence.model,
        bundle.evidence.threat,
        bundle.rows.set_index("row").loc[rows],
    )
    served.traits = Traits(record.randomized, record.batch_dependent)
    labels, predictions, targets = (
        torch.tensor(table[name].to_numpy()) for name in ("label", "prediction", "target")
    )
    cases = Cases(
        torch.tensor(rows),
        sample.x,
        labels.clamp(0, served.classes - 1),
        goal_of(threat),
        targets if threat.targeted else None,
    )

    def report(fault: str, among: Cases, mask: Tensor) -> None:
        if mask.any():
            first = int(among.rows[mask][0])
            found.problems.append(
                f"{fault} in {int(mask.sum()):,} of {len(mask):,} rows, first in row {first}"
            )

    # A random model's vote may go either way near a tie, so only a clear one counts against the bundle.
    slack = DECISIVE_LEAD if record.randomized else 0
    clean, correct = rule(served, cases.untargeted(), cases.x), predictions == labels
    report("the clean input is misclassified", cases, correct & clean.decisive & (clean.margin < -slack))
    right = (clean.classes == labels) & (clean.margin > max(2 * slack, CLEAR_MARGIN))
    report(
        "the clean input is listed as wrong but answered correctly",
        cases,
        ~correct & right & (predictions >= 0),
    )
    replayed = f"it answers {counted(len(rows), 'clean input')} as listed"
    if (stored := bundle.tensors.get("counterexamples")) and len(stored["rows"]):
        attacked = cases[torch.tensor(np.searchsorted(rows, stored["rows"]))]
        ruling = rule(served, attacked, torch.tensor(stored["points"]).flatten(1))
        report("the stored point does not fool it", attacked, ~ruling.reached & (ruling.margin >= slack))
        replayed += f", and {counted(len(attacked), 'counterexample')} replayed"
    found.checked.append(replayed)
