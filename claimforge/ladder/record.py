"""From the bench at the end of an audit to a bundle."""

import platform
from datetime import UTC, datetime
from importlib import metadata
from typing import Any, Literal

import numpy as np
import torch

from claimforge.claims.conclude import conclude
from claimforge.evidence.bundle import Bundle
from claimforge.evidence.rows import recount
from claimforge.evidence.schema import Audited, Environment, Finding, Observations, Rung, Source
from claimforge.ladder.bench import Bench
from claimforge.ladder.blame import findings
from claimforge.ladder.notebook import plain
from claimforge.search.arsenal import SOURCES

LIBRARIES = ("claimforge", "torch", "numpy", "adversarial-robustness-toolbox")


def bundle(bench: Bench, store_inputs: bool, **records: Any) -> Bundle:
    """`records` are the fields of Observations that were settled before the ladder was climbed."""
    found, rows = findings(bench.notebook), bench.table()
    rows["row"] = bench.sample.positions(rows["row"].to_numpy())
    notebook = bench.notebook
    seen = Observations(
        findings=found,
        audited=_audited(bench, rows),
        rungs=_rungs(bench, found),
        sources=_sources(bench),
        still_climbing=notebook.still_climbing,
        effort_curves=notebook.effort_curves,
        duels=notebook.duels,
        probes=notebook.probes,
        environment=_environment(bench.space.device),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        **records,
    )
    return Bundle(conclude(seen, rows), rows, _tensors(bench) if store_inputs else {})


def _audited(bench: Bench, rows: Any) -> Audited | None:
    evaluation = bench.evaluation
    if evaluation is None:
        return None
    attack = evaluation.attack
    form: Literal["art", "function", "saved", "number"] = "number" if evaluation.saved is None else "saved"
    return Audited(
        name=evaluation.name,
        form=attack.form if attack else form,
        kind=evaluation.kind,
        settings=attack.settings() if attack else {},
        reported=evaluation.reported,
        completed=evaluation.judged is not None,
        **(recount(rows) if evaluation.judged else {}),
    )


def _rungs(bench: Bench, found: list[Finding]) -> list[Rung]:
    faulted = {
        finding.rung for finding in found if finding.severity == "error" and finding.code != "rung-incomplete"
    }
    if faulted and "attack-never-fires" in bench.notebook.symptoms:
        faulted.add("controls")
    return [
        Rung(
            name=name,
            status="failed" if name in faulted and page.status == "passed" else page.status,
            summary=" ".join(page.sentences),
            measurements=plain(page.measurements),
            seconds=round(page.seconds, 3),
            forward_passes=page.forward_passes,
            gradient_passes=page.gradient_passes,
        )
        for name, page in bench.notebook.pages.items()
    ]


def _sources(bench: Bench) -> list[Source]:
    fired, evaluation = bench.notebook.fired, bench.evaluation
    sources = [
        Source(
            id=id_,
            name=name,
            access=access,
            role="baseline" if id_ in ("noise", "curve") else "search",
            fired=fired.get(id_),
        )
        for id_, (name, access) in SOURCES.items()
        if id_ in bench.ledger.broken_by or id_ in fired
    ]
    if evaluation and evaluation.judged:
        # An attack that is at fault is not named among those that the claim rests on.
        sound = not any(symptom.weight == "error" for symptom in bench.notebook.symptoms.values())
        tested = fired.get("audited") if evaluation.attack else None
        access = bench.space.threat.access
        sources.append(
            Source(id="audited", name=evaluation.name, access=access, role="audited", fired=tested and sound)
        )
    return sources


def _tensors(bench: Bench) -> dict[str, dict[str, np.ndarray]]:
    rows = bench.everyone[bench.ledger.distance.isfinite()]
    shape = (-1, *bench.space.shape)
    originals = bench.sample.x[rows]
    points = bench.ledger.stack(rows) if len(rows) else originals
    stored = {
        "rows": rows.numpy(),
        "originals": originals.numpy().reshape(shape),
        "points": points.numpy().reshape(shape),
    }
    groups = {"counterexamples": stored, "forced": bench.notebook.forced}
    return {
        name: arrays | {"rows": bench.sample.positions(arrays["rows"])}
        for name, arrays in groups.items()
        if "originals" in arrays
    }


def _environment(device: torch.device) -> Environment:
    processor = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    return Environment(
        versions={"python": platform.python_version()} | {name: metadata.version(name) for name in LIBRARIES},
        hardware=torch.cuda.get_device_name(device) if device.type == "cuda" else processor,
    )
