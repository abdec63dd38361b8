"""Bundles for tests, made without torch.

The model is `predict`: the class whose share of the features has the largest sum. Its nearest boundary
has a closed form, so the stored counterexamples are real and a bundle from here passes verification.
"""

import hashlib

import numpy as np
import pandas as pd

from claimforge.claims.conclude import conclude
from claimforge.evidence import schema as s
from claimforge.evidence.bundle import Bundle
from claimforge.evidence.rows import completed, outcomes
from claimforge.reports.reference import RUNGS

CLASSES = 4
ORDERS = {"linf": np.inf, "l2": 2, "l1": 1}
SOURCES = [
    s.Source(id="pgd", name="targeted margin PGD", access="gradients", role="search", fired=True),
    s.Source(id="square", name="Square search", access="scores", role="search", fired=True),
    s.Source(id="noise", name="random noise", access="labels", role="baseline", fired=True),
]
AUDITED = s.Source(id="audited", name="the audited PGD", access="gradients", role="audited", fired=True)
FINDINGS = {
    "stands": s.Finding(
        code="no-random-start",
        kind="effort",
        severity="warning",
        title="The attack has no random start",
        message="Every run starts at the clean input, so restarts would repeat the same path.",
        remedy="Set num_random_init to 1 or more.",
        rung="preflight",
    ),
    "overturned": s.Finding(
        code="weak-attack",
        kind="effort",
        severity="error",
        title="The attack stopped too early",
        message="Its 10 steps cover a tenth of the budget, and our search broke rows that it left.",
        remedy="Raise the step size to eps / 4 and run at least 100 steps.",
        rung="effort",
        measurements={"steps": 10, "reach": 0.1},
    ),
    "withheld": s.Finding(
        code="labels-shifted",
        kind="labels",
        severity="error",
        title="The labels do not match the model's classes",
        message="Accuracy rises when 1 is subtracted from every label.",
        remedy="Number the classes from 0.",
        rung="preflight",
        withholds=True,
    ),
}


def scores(x):
    return x.reshape(len(x), np.prod(x.shape[1:]) // CLASSES, CLASSES).mean(1)


def predict(x):
    return scores(x).argmax(1)


def distances(points, originals, norm):
    difference = points.astype(np.float64) - originals
    return np.linalg.norm(difference.reshape(len(points), np.prod(points.shape[1:])), ORDERS[norm], axis=1)


def make_bundle(
    verdict="stands",
    rows=60,
    *,
    seed=0,
    eps=None,
    norm="linf",
    shape=(1, 8, 8),
    name="resnet18",
    audited=True,
    store_inputs=True,
    hardness=1.0,
    **observations,
):
    """`seed` picks the data. `hardness` stands for the model: a larger one leaves more survivors.

    Further keywords replace fields of `Observations`, such as `findings=[...]`.
    """
    size = int(np.prod(shape))
    step = 8 / 255
    eps = step * (size / 2) ** (1 / ORDERS[norm]) if eps is None else eps
    x, points, label, rival = _sample(rows, size, step * hardness, seed)
    x, points = x.reshape(rows, *shape), points.reshape(rows, *shape)
    table = _table(x, points, label, rival, eps, norm)
    if audited:
        _add_audited(table, eps, weak=verdict == "overturned")
    table = completed(table)
    seen = _observations(table, verdict, eps, norm, shape, name, audited, store_inputs, seed, hardness)
    evidence = conclude(s.Observations(**seen | observations), table)
    return Bundle(evidence, table, _tensors(table, x, points, rival, audited) if store_inputs else {})


def _sample(rows, size, step, seed):
    """Inputs, points just past their nearest boundary, labels, and the class beyond that boundary."""
    rng = np.random.default_rng(seed)
    top = rng.integers(CLASSES, size=rows)
    rival = (top + rng.integers(1, CLASSES, size=rows)) % CLASSES
    label = np.where((rng.random(rows) < 0.1) & (np.arange(rows) > 0), rival, top)
    gap = (step * rng.uniform(0.2, 2.6, rows)).clip(max=0.15)[:, None].astype(np.float32)
    owner = np.arange(size) % CLASSES
    is_top, is_rival = owner == top[:, None], owner == rival[:, None]
    direction = is_rival.astype(np.float32) - is_top
    texture = 0.3 + 0.2 * rng.random((rows, size // CLASSES), np.float32).repeat(CLASSES, 1)
    x = texture + np.float32(0.2) * (is_top | is_rival) - gap * direction
    return x, x + np.float32(1.01) * gap * direction, label, rival


def _table(x, points, label, rival, eps, norm):
    row = np.arange(len(x))
    correct = predict(x) == label
    distance = distances(points, x, norm)
    broken = correct & (distance <= eps)
    found = broken | correct & (row < 100)
    source = np.where(found, np.where(row % 7 == 6, "square", "pgd"), "")
    table = pd.DataFrame(
        {
            "row": row,
            "label": label,
            "target": -1,
            "prediction": predict(x),
            "excluded": "",
            "distance": np.where(found, distance, np.nan),
            "source": source,
            "adversarial_class": np.where(found, rival, -1),
            "tie": False,
            "broken_by": np.where(broken, source, ""),
            "gradient_steps": np.select([broken, correct], [10, 60 + 90 * (row % 5)], 0),
            "queries": np.where(correct & ~broken, 500, 0),
            "on_curve": row < 100,
            "audited_distance": np.nan,
            "audited_prediction": -1,
            "audited_invalid": "",
        }
    )
    return table.assign(outcome=outcomes(table, eps))


def _add_audited(table, eps, weak):
    hit = (table["outcome"] == "broken") & (table["row"] % 5 == 0 if weak else True)
    table["audited_distance"] = eps
    table["audited_prediction"] = table["adversarial_class"].where(hit, table["prediction"])
    table.loc[hit, "broken_by"] += ";audited"


def _audited(table, eps):
    accuracy = float((table["audited_prediction"] == table["label"]).mean())
    successes = int(table["broken_by"].str.contains("audited").sum())
    return s.Audited(
        name="ProjectedGradientDescent",
        form="art",
        settings={"eps": eps, "eps_step": eps / 4, "max_iter": 10},
        reported=round(accuracy, 3),
        completed=True,
        accuracy=accuracy,
        claimed_successes=successes,
        valid_successes=successes,
        unmoved=0,
        mean_distance=eps if successes else None,
    )


def _observations(table, verdict, eps, norm, shape, name, audited, store_inputs, seed, hardness):
    finding = FINDINGS[verdict]
    broken, attacked = int((table["outcome"] == "broken").sum()), int(table["gradient_steps"].gt(0).sum())
    rungs = [
        s.Rung(
            name=rung,
            status="failed" if rung == finding.rung and finding.severity == "error" else "passed",
            summary=f"The {rung} check ran on {min(len(table), 20)} rows.",
            seconds=0.5,
            forward_passes=400,
            gradient_passes=200,
        )
        for rung in RUNGS
    ]
    climb = [(10.0, broken // 2), (50.0, broken * 9 // 10), (200.0, broken), (400.0, broken)]
    return {
        "findings": [finding],
        "audited": _audited(table, eps) if audited else None,
        "rungs": rungs,
        "sources": [*SOURCES, AUDITED] if audited else SOURCES,
        "effort_curves": [s.EffortCurve(source="pgd", unit="gradient steps", rows=attacked, points=climb)],
        "duels": [
            s.MethodComparison(source="square", rows=attacked, both=broken, only_this=0, only_gradient=0)
        ],
        "probes": [s.Probe(path="exact", scale=scale, agreement=1 - scale / 9) for scale in (0.01, 0.1, 1)],
        "threat": s.ThreatRecord(norm=norm, eps=eps, limit=eps, low=[0.0], high=[1.0], bounds_shape=[]),
        "model": s.ModelRecord(
            name=name,
            kind="torch module",
            sha256=_sha256(name, hardness),
            fingerprint_of="weights",
            wrapper_sha256=_sha256("wrapper"),
            classes=CLASSES,
            output="logits",
            dtype="float32",
        ),
        "data": s.DataRecord(
            name="test",
            sha256=_sha256(seed, len(table), shape),
            rows=len(table),
            shape=list(shape),
            dtype="float32",
        ),
        "settings": s.Settings(
            effort="standard",
            seed=0,
            device="cpu",
            batch_size=128,
            precision="float32",
            cohort=256,
            store_inputs=store_inputs,
        ),
        "environment": s.Environment(versions={"claimforge": "0.1.0", "numpy": "2.4.6"}, hardware="x86_64"),
        "created": "2027-01-02T09:00:00Z",
        "seconds": 4.0,
    }


def _tensors(table, x, points, rival, audited):
    found = np.flatnonzero(table["distance"].notna())
    few = np.flatnonzero(table["outcome"] != "misclassified")[:20]
    forced = {"rows": few, "originals": x[few], "search": points[few], "search_class": rival[few]}
    if audited:
        forced |= {"audited": points[few], "audited_class": rival[few]}
    stored = {"rows": found, "originals": x[found], "points": points[found]}
    return {
        "counterexamples": stored,
        "forced": forced,
        "anchors": {"rows": few[:8], "originals": x[few[:8]]},
    }


def _sha256(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()
