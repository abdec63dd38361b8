"""Proves the rows of a bundle again, on the model that the verifier was given."""

import time

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from claimforge.adapters.sample import Sample
from claimforge.adapters.served import ServedModel
from claimforge.archive.problems import row_list
from claimforge.claims.wording import counted
from claimforge.evidence.bundle import Bundle
from claimforge.evidence.schema import Evidence
from claimforge.judge.cases import Cases
from claimforge.judge.judge import Judge
from claimforge.judge.replay import Replay
from claimforge.proof.model import Unprovable
from claimforge.proof.prover import Outcome, Prover, default_seconds
from claimforge.proof.readers import rebuild
from claimforge.threat.declared import Threat
from claimforge.threat.goal import goal_of
from claimforge.threat.missing import BoxWithMissing, Missing, TableWithMissing
from claimforge.threat.space import Space
from claimforge.threat.tabular.space import TableSpace

COHORT = 512
FAULTS = {
    "broken": "a row that is listed as proved has a counterexample",
    "undecided": "the solver does not prove a row that is listed as proved",
}


def prove_again(bundle: Bundle, served: ServedModel, rows: np.ndarray, sample: Sample, found: Replay) -> None:
    """`sample` holds the clean inputs of `rows`, which include every proved one."""
    table = bundle.rows.set_index("row").loc[rows]
    if not (proved := table["proved"].to_numpy(copy=True)).any():
        return
    mask = bundle.tensors.get("proved", {}).get("mask")
    if bundle.evidence.threat.mask and mask is None:
        found.not_checked.append("the proofs: the bundle does not hold the threat's mask")
        return
    try:
        outcomes = np.array(_outcomes(bundle.evidence, served, table[proved], sample.x[proved], mask))
    except Unprovable as reason:
        found.problems.append(f"the proofs cannot be repeated, because {reason}")
        return
    for outcome, fault in FAULTS.items():
        if hit := rows[proved][outcomes == outcome].tolist():
            found.problems.append(f"{fault}, in {row_list(hit)}")
    if late := int((outcomes == "timed out").sum()):
        found.not_checked.append(f"the proofs of {counted(late, 'row')}: the solver's time ran out")
    if late < len(outcomes):
        found.checked.append(f"{counted(len(outcomes) - late, 'row')} proved again")


def _outcomes(
    evidence: Evidence, served: ServedModel, table: pd.DataFrame, x: Tensor, mask: np.ndarray | None
) -> list[Outcome]:
    if x.isnan().any():
        served.missing = Missing.of(x)
        x = served.missing.filled(x)
    space, everyone = _space(evidence, x.dtype, served.missing), torch.arange(len(x))
    if mask is not None:
        space.fit_mask(mask, len(x))
    labels, targets = (torch.tensor(table[name].to_numpy()) for name in ("label", "target"))
    goal, targeted = goal_of(evidence.threat), evidence.threat.targeted
    cases = Cases(everyone, x, labels, goal, targets if targeted else None, space.mask_of(everyone))
    judge, model = Judge(served, space), rebuild(served, x[:1])
    served.max_queries = None  # the replay's cap is for endpoints, and this model is none
    # The verifier's machine may be slower than the auditor's.
    spent = sum(rung.seconds for rung in evidence.rungs if rung.name == "proof")
    deadline = time.monotonic() + max(default_seconds(len(x), "standard"), 4 * spent)
    outcomes: list[Outcome] = []
    for index in everyone.split(COHORT):
        seconds = (deadline - time.monotonic()) * len(index) / (len(x) - len(outcomes))
        outcomes += Prover(judge, model, cases[index], evidence.settings.seed).settle_all(seconds)
    return outcomes


def _space(evidence: Evidence, dtype: torch.dtype, missing: Missing | None) -> Space:
    record, cpu = evidence.threat, torch.device("cpu")
    bounds = [
        np.reshape(np.array([endless if v is None else v for v in end]), record.bounds_shape)
        for end, endless in ((record.low, -np.inf), (record.high, np.inf))
    ]
    threat = Threat(record.norm, record.eps, bounds, grid=record.grid)
    if record.features is None:
        space = (BoxWithMissing if missing else Space)(threat, tuple(evidence.data.shape), dtype, cpu)
    else:
        space = (TableWithMissing if missing else TableSpace)(
            threat, record.features, dtype, cpu, record.constraints
        )
    if isinstance(space, BoxWithMissing) and missing:
        space.missing = missing
    return space
