"""From the ledger and the ladder at the end of an audit to the parts of a bundle."""

import platform
from datetime import UTC, datetime
from importlib import metadata

import numpy as np
import pandas as pd
import torch

from claimforge.adapters.behaviour import anchors_of
from claimforge.adapters.sample import Sample
from claimforge.claims import wording
from claimforge.claims.conclude import recount
from claimforge.evidence import codecs
from claimforge.evidence.bundle import Tensors
from claimforge.evidence.privacy import without_data
from claimforge.evidence.rows import completed, outcomes
from claimforge.evidence.schema import (
    Audited,
    Environment,
    Evidence,
    Finding,
    Observations,
    Rung,
    Settings,
    Source,
    Status,
)
from claimforge.judge.ledger import ATTACKS, AUDITED, OTHER_MODELS
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rungs.attack_effort import AttackEffort
from claimforge.ladder.rungs.budget_curve import BudgetCurve
from claimforge.ladder.rungs.contract import Contract
from claimforge.ladder.rungs.effort import RaisedEffort, search_curve
from claimforge.ladder.rungs.forced_success import ForcedSuccess
from claimforge.ladder.rungs.gradients import Gradients
from claimforge.ladder.rungs.proof import Proof
from claimforge.ladder.rungs.without_gradients import WithoutGradients
from claimforge.ladder.runner import Ladder
from claimforge.measures import plain
from claimforge.options import Options
from claimforge.search.searcher import SOURCES, SPARSE_NAMES

LIBRARIES = ("claimforge", "torch", "numpy", "adversarial-robustness-toolbox")
# The order in which a report lists the checks. Any other follows these.
CHECKS = (
    *("preflight", "forced-success", "contract", "controls"),
    *("effort", "without-gradients", "gradient-diagnostics", "budget-curve"),
)
WORST_FIRST: tuple[Status, ...] = ("crashed", "not run", "failed", "passed")


def row_table(audit: AuditContext, ladder: Ladder) -> pd.DataFrame:
    ledger = audit.ledger
    columns = {"row": audit.sample.positions(ledger.rows.numpy()), **ledger.columns()}
    if curve := ladder.find(BudgetCurve):
        columns["on_curve"] = torch.isin(ledger.rows, curve.rows).numpy()
    if output := ladder.find(Contract):
        columns["audited_distance"], columns["audited_prediction"] = (
            output.distance.numpy(),
            output.classes.numpy(),
        )
        columns["audited_invalid"] = output.invalid
    rows = pd.DataFrame(columns)
    rows["outcome"] = outcomes(rows, audit.space.limit)
    for name, listed in (proof._asdict() if (proof := ladder.find(Proof)) else {}).items():
        rows[name] = torch.isin(ledger.rows, listed).numpy() & (rows["outcome"] == "survivor")
    return completed(rows)


def audited(audit: AuditContext, ladder: Ladder, rows: pd.DataFrame) -> Audited | None:
    if (evaluation := audit.evaluation) is None:
        return None
    has_output = ladder.find(Contract) is not None
    return Audited(
        name=evaluation.name,
        form=evaluation.form,
        kind=evaluation.kind,
        settings=evaluation.attack.settings() if evaluation.attack else {},
        reported=evaluation.reported,
        completed=has_output,
        **(recount(audit.space.record(), rows) if has_output else {}),
    )


def observations(
    audit: AuditContext,
    ladder: Ladder,
    options: Options,
    findings: list[Finding],
    audited: Audited | None,
    seconds: float,
) -> Observations:
    served, space = audit.served, audit.space
    effort, gradients, gradient_free = (
        ladder.find(RaisedEffort),
        ladder.find(Gradients),
        ladder.find(WithoutGradients),
    )
    settled = (proof := ladder.find(Proof)) and len(proof.proved) == len(audit.ledger.standing)
    theirs = ladder.find(AttackEffort)
    precision = str(served.pipeline.dtype or space.dtype).removeprefix("torch.")
    if gradients and gradients.preferred == "exact" and audit.searcher.bf16_gradient:
        precision = f"bfloat16 screening, then {precision}"
    return Observations(
        findings=findings,
        audited=audited,
        rungs=[
            _check(name, ladder, findings)
            for name in dict.fromkeys([*CHECKS, *(done.rung.check for done in ladder.rungs)])
        ],
        sources=_sources(audit, ladder, findings, audited),
        still_climbing=bool(effort and effort.still_climbing and not settled),
        effort_curves=[search_curve(audit), *([theirs.curve] if theirs else [])] if effort else [],
        duels=list(gradient_free.comparisons if gradient_free else ()),
        probes=list(gradients.probes if gradients else ()),
        threat=space.record(),
        model=served.record(options.name, space.record()),
        data=audit.sample.record(options.dataset),
        settings=Settings(
            **options.model_dump(include={"effort", "seed", "store_inputs", "attack_space"}),
            device=space.device.type,
            batch_size=served.batch_size,
            precision=precision,
            cohort=audit.cohort,
            max_queries=served.max_queries,
        ),
        environment=_environment(space.device),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=round(seconds, 3),
    )


def _check(name: str, ladder: Ladder, findings: list[Finding]) -> Rung:
    """The rungs of one check, as one entry of the bundle."""
    parts = [done for done in ladder.rungs if done.rung.check == name]
    errors = [
        finding for finding in findings if finding.severity == "error" and finding.code != "rung-incomplete"
    ]
    # That the attack misses planted points fails the controls even when it is only a consequence of the error.
    failing = errors + [finding for finding in findings if errors and finding.code == "attack-never-fires"]
    statuses: list[Status] = [done.result.status for done in parts] or ["not run"]
    said = [done.result.summary for done in parts]
    if codes := [finding.code for finding in failing if finding.rung == name]:
        statuses.append("failed")
        said.append(f"It fails on {wording.listed(codes)}.")
    return Rung(
        name=name,
        status=min(statuses, key=WORST_FIRST.index),
        summary=" ".join(dict.fromkeys(filter(None, said))) or "It did not apply.",
        measurements=plain({key: value for done in parts for key, value in done.result.shown.items()}),
        seconds=round(sum(done.seconds for done in parts), 3),
        forward_passes=sum(done.forward_passes for done in parts),
        gradient_passes=sum(done.gradient_passes for done in parts),
    )


def _sources(
    audit: AuditContext, ladder: Ladder, findings: list[Finding], audited: Audited | None
) -> list[Source]:
    fired = ladder.fired
    sources = [
        Source(
            id=key,
            name=SPARSE_NAMES.get(key, name) if audit.space.norm.sparse else name,
            access=access,
            role="baseline" if key in ("noise", "curve") else "search",
            fired=fired.get(key),
        )
        for key, (name, access) in SOURCES.items()
        if key in audit.ledger.broken_by or key in fired
    ]
    for key, name in (
        (ATTACKS, "the study's attacks"),
        (OTHER_MODELS, "transfer from the study's other models"),
    ):
        if key in audit.ledger.broken_by:
            sources.append(
                Source(id=key, name=name, access=audit.space.threat.access, role="pooled", fired=None)
            )
    if audited and audited.completed:
        # An attack that is at fault is not named among those that the claim rests on.
        sound = not any(finding.severity == "error" and not finding.withholds for finding in findings)
        tested = None if audited.form == "saved" else fired.get(AUDITED)
        access = audit.space.threat.access
        sources.append(
            Source(id=AUDITED, name=audited.name, access=access, role="audited", fired=tested and sound)
        )
    return sources


def tensors(audit: AuditContext, ladder: Ladder) -> Tensors:
    rows, shape = audit.ledger.with_point, (-1, *audit.space.shape)
    originals = audit.sample.x[rows]
    points = audit.ledger.stack(rows) if len(rows) else originals
    groups: dict[str, dict[str, np.ndarray]] = {
        "counterexamples": {
            "rows": rows.numpy(),
            "originals": originals.numpy().reshape(shape),
            "points": points.numpy().reshape(shape),
        }
    }
    if (proof := ladder.find(Proof)) and len(proof.proved):
        groups["proved"] = {
            "rows": proof.proved.numpy(),
            "originals": audit.sample.x[proof.proved].numpy().reshape(shape),
        }
    if (masks := audit.space.masks) is not None:
        for arrays in groups.values():
            arrays["mask"] = (masks.numpy()[arrays["rows"]] if len(masks) > 1 else masks.numpy()).reshape(
                shape
            )
    if audit.served.behaviour:
        anchors = anchors_of(audit.sample, audit.space.record())
        groups["anchors"] = {"rows": anchors, "originals": audit.sample.x.numpy()[anchors].reshape(shape)}
    if forced := ladder.find(ForcedSuccess):
        groups["forced"] = forced.artefact
    return {name: as_stored(audit.sample, arrays) for name, arrays in groups.items()}


def as_stored(sample: Sample, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With the user's row numbers, and NaN where values are missing."""
    inputs = {name: values for name, values in arrays.items() if values.dtype.kind == "f" and sample.missing}
    blanked = {name: sample.with_nan(torch.from_numpy(values)).numpy() for name, values in inputs.items()}
    return arrays | blanked | {"rows": sample.positions(arrays["rows"])}


def private(evidence: Evidence, stored: Tensors) -> Evidence:
    """A table's text is in the evidence only as far as the stored records need it."""
    if not any(feature.categories for feature in evidence.threat.features or ()):
        return evidence
    held = [values for arrays in stored.values() for values in arrays.values() if values.dtype.kind == "f"]
    records = np.concatenate(held) if held else None
    return codecs.decode_evidence(without_data(codecs.encode_evidence(evidence), records))


def _environment(device: torch.device) -> Environment:
    processor = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    return Environment(
        versions={"python": platform.python_version()} | {name: metadata.version(name) for name in LIBRARIES},
        hardware=torch.cuda.get_device_name(device) if device.type == "cuda" else processor,
    )
