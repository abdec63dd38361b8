"""Asks a model again about every counterexample in a bundle."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from claimforge.adapters.arithmetic import exact_arithmetic
from claimforge.adapters.normaliser import Normaliser
from claimforge.adapters.sample import FrameForm, read_sample
from claimforge.adapters.served import CALIBRATION_ROWS, ModelError, OutOfQueries, ServedModel, Traits
from claimforge.adapters.serving import serve
from claimforge.adapters.state import seeded
from claimforge.errors import InputError
from claimforge.evidence.bundle import Bundle
from claimforge.judge.cases import Cases
from claimforge.judge.judge import rule
from claimforge.judge.voting import DECISIVE_LEAD, DRAWS
from claimforge.loaders.models import as_recorded
from claimforge.threat.goal import goal_of


def replay(bundle: Bundle, model: Any) -> list[str]:
    """The problems found: none when the fingerprint matches and every stored point reaches its goal."""
    try:
        return _replay(bundle, model)
    except OutOfQueries:
        raise InputError("the replay was stopped: the endpoint needed too many requests sent again") from None


def _replay(bundle: Bundle, model: Any) -> list[str]:
    record, shape = bundle.evidence.model, tuple(bundle.evidence.data.shape)
    stored = bundle.tensors["counterexamples"]
    # The forced-success rows stand in when nothing was broken, so that the fingerprint is still checked.
    known = stored if len(stored["rows"]) else bundle.tensors.get("forced", stored)
    if not len(known["rows"]):
        return ["the bundle holds no input on which to run the model"]
    table = bundle.rows.set_index("row").loc[known["rows"]]
    labels = table["label"].to_numpy(copy=True)
    preflight = next(rung.measurements for rung in bundle.evidence.rungs if rung.name == "preflight")
    # A model that only turned out to be random was audited in eval mode.
    declared = bool(preflight.get("declared_random", record.randomized))
    model = as_recorded(model, record.output_key, declared)
    originals = torch.tensor(known["originals"]) if record.takes == "tensor" else known["originals"]
    with ExitStack() as stack, seeded("replay"), exact_arithmetic():
        sample = read_sample(
            originals, np.array(record.class_names)[labels] if record.class_names else labels
        )
        if record.takes == "frame" and (columns := bundle.evidence.data.columns):
            sample = replace(sample, form=FrameForm(shape, None, tuple(columns)))
        normaliser = None
        if record.mean and record.std and record.normalization_shape is not None:
            normaliser = Normaliser(
                [np.reshape(v, record.normalization_shape) for v in (record.mean, record.std)], shape
            )
        # Twice what the replay needs, which leaves an endpoint room for padding and retries.
        most = 2 * (len(labels) * (1 + 2 * (DRAWS if record.randomized else 1)) + CALIBRATION_ROWS)
        served, _ = serve(stack, model, sample, normaliser, None, declared, most)
        if record.fingerprint_of == "weights" and served.weights_digest != record.sha256:
            return [f"it is not the audited model, whose fingerprint is {record.sha256[:12]}…"]
        served.reader.adopt(record)
        if not _answers_alike(served, sample.x[:1]):
            return [
                f"it is not the audited model, which returned {record.output} for {record.classes:,} classes"
            ]
        served.traits = Traits(record.randomized, record.batch_dependent)
        targets = torch.tensor(table["target"].to_numpy()) if bundle.evidence.threat.targeted else None
        cases = Cases(
            torch.tensor(known["rows"]),
            sample.x,
            torch.tensor(labels),
            goal_of(bundle.evidence.threat),
            targets,
        )
        # A random model's vote may go either way near a tie, so only a clear one counts against the bundle.
        slack = DECISIVE_LEAD if record.randomized else 0
        clean = rule(served, cases.untargeted(), cases.x)
        faults = {"the clean input is misclassified": clean.reached & (clean.margin < -slack)}
        if known is stored:
            attacked = rule(served, cases, torch.tensor(stored["points"]).flatten(1))
            faults["the stored point does not fool it"] = ~attacked.reached & (attacked.margin >= slack)
    return [
        f"{fault} in {int(mask.sum()):,} of {len(mask):,} rows, first in row {int(cases.rows[mask][0])}"
        for fault, mask in faults.items()
        if mask.any()
    ]


def _answers_alike(served: ServedModel, point: torch.Tensor) -> bool:
    """Whether its output can be read as the audited model's was."""
    try:
        return served.scores(point).shape[1] == served.classes
    except (LookupError, RuntimeError, TypeError, ModelError):  # no such output, or one of another width
        return False
