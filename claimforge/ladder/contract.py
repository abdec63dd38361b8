"""Rung 3: is every point that the audited attack returned one that the threat allows?"""

import hashlib

import numpy as np
import torch
from torch import Tensor

from claimforge.claims.wording import percent
from claimforge.evidence.rows import MISS, audited_successes
from claimforge.judge.haul import Haul
from claimforge.ladder import misfit
from claimforge.ladder.bench import Bench
from claimforge.ladder.evaluation import Evaluation, Judged
from claimforge.ladder.notebook import Page
from claimforge.subjects.attack import AttackFailed, FunctionAttack, Variation
from claimforge.threat.space import NOT_FINITE, OVER_BUDGET, any_of

AUDITED = "audited"


def climb(bench: Bench, page: Page) -> None:
    evaluation = bench.evaluation
    if not evaluation or (evaluation.attack is None and evaluation.saved is None):
        return
    try:
        evaluation.judged = judged = _judge_output(bench, evaluation)
    except AttackFailed as failure:
        evaluation.failed, page.status = True, "failed"
        _explain_failure(bench, failure)
        page.say("The audited attack gave no output to measure.")
        return
    judged.claimed, judged.valid = (
        torch.tensor(mask.to_numpy()) for mask in audited_successes(bench.table())
    )
    # A success that only rounding kept out of the ledger must not leave its row a survivor.
    bench.ledger.tie |= judged.valid & ~bench.ledger.broken & (not bench.served.randomized)
    rows = bench.evaluated
    ratio = judged.distance[rows] / bench.space.eps
    invalid = int(sum(reason not in ("", MISS) for reason in judged.invalid))
    page.say(
        f"Of the audited attack's {len(rows):,} points, {invalid:,} are not allowed and "
        f"{int((ratio == 0).sum()):,} are unchanged.",
        distance_over_eps={"median": ratio.nanmedian(), "largest": ratio.nan_to_num(0).max()},
        invalid_points=invalid,
        unmoved_rows=(ratio == 0).sum(),
    )
    misfit.explain(bench, judged)
    _check_direction(bench, evaluation, judged)


def recheck(bench: Bench, page: Page) -> None:
    """Our own side of the contract: every point in the ledger is measured and judged again, in other batches."""
    ledger, space = bench.ledger, bench.space
    dropped = 0
    for rows in bench.everyone[ledger.distance.isfinite()].split(bench.cohort):
        if not len(rows):
            continue
        cases, points = bench.cases(rows), ledger.stack(rows).to(space.device)
        sound = ~any_of(space.forbidden(cases.x, points))
        sound &= torch.isclose(space.distance(cases.x, points), ledger.distance[rows].to(space.device))
        if not bench.served.randomized:
            sound &= bench.judge.rule(cases, points).reached
        ledger.withdraw(rows[~sound.cpu()])
        dropped += int((~sound).sum())
    kept = int(ledger.distance.isfinite().sum())
    page.say(
        f"{kept:,} of {kept + dropped:,} verified points held when measured again.", points_withdrawn=dropped
    )
    if dropped > 0.05 * (kept + dropped) + 1:
        message = (
            f"{dropped:,} of {kept + dropped:,} counterexamples no longer fooled the model at the end of the "
            "audit."
        )
        bench.notebook.note(
            "rung-incomplete", "fatal", message, "Check that the model keeps no state between calls."
        )


def _judge_output(bench: Bench, evaluation: Evaluation) -> Judged:
    count, rows = len(bench.labels), bench.evaluated
    nothing = torch.zeros(count, dtype=torch.bool)
    distance, progress = torch.full((2, count), torch.nan, dtype=torch.float64)
    points, rounding = _output(bench, evaluation)
    judged = Judged(
        points,
        distance,
        torch.full((count,), -1),
        np.full(count, "", dtype=object),
        nothing,
        nothing,
        progress,
    )
    for cohort in rows.split(bench.cohort):
        _judge_cohort(
            bench, judged, cohort, max(rounding, bench.served.rounding), evaluation.kind == "bounded"
        )
    return judged


def _output(bench: Bench, evaluation: Evaluation) -> tuple[Tensor, float]:
    if evaluation.saved is not None:
        return evaluation.setting.outward(evaluation.saved, len(bench.labels))
    points, rounding, rows = bench.sample.x.clone(), 0.0, bench.evaluated
    _find_where_targets_go(bench, evaluation)
    if evaluation.workspace.out is not None:
        few = evaluation.probe(rows[:4], bench.sample.x[rows[:4]], Variation())
        evaluation.signature += "" if few is None else hashlib.sha256(few.numpy().tobytes()).hexdigest()
    bench.progress.expect(len(rows))
    for cohort in rows.split(bench.cohort):
        points[cohort], rounding = evaluation.run_cohort(cohort)
        bench.progress.advance(len(cohort))
    return points, rounding


def _find_where_targets_go(bench: Bench, evaluation: Evaluation) -> None:
    """A function with no `target` parameter either knows its targets or expects them as `y`. A trial tells."""
    attack = evaluation.attack
    if bench.targets is None or not isinstance(attack, FunctionAttack) or "target" in attack.parameters:
        return
    cases, margins = bench.cases(bench.pick(bench.correct, 8, "targets")), []
    for attack.targets_as_y in (False, True):
        points = evaluation.probe(cases.rows, cases.x, Variation())
        points = cases.x if points is None else torch.where(points.isfinite(), points, cases.x)
        margins.append(bench.judge.rule(cases, points).margin)
    attack.targets_as_y = bool((margins[1] - margins[0]).sign().sum() < 0)
    if attack.targets_as_y:
        bench.notebook.pages["contract"].say("The attack was given the targets as y, where it expects them.")


def _judge_cohort(bench: Bench, judged: Judged, rows: Tensor, rounding: float, bounded: bool) -> None:
    space, cases = bench.space, bench.cases(rows)
    points = judged.points[rows].to(space.device)
    violations = space.violations(cases.x, points, rounding)
    broken = violations[NOT_FINITE]
    points = torch.where(broken[:, None], cases.x, points)
    for reason, mask in violations.items():
        named = MISS if reason == OVER_BUDGET and not bounded else reason
        for row in rows[(mask if reason == NOT_FINITE else mask & ~broken).cpu()].tolist():
            judged.invalid[row] = f"{judged.invalid[row]};{named}".lstrip(";")
    ruling, clean = bench.judge.rule(cases, points), bench.judge.rule(cases, cases.x)
    judged.classes[rows] = ruling.classes.masked_fill(broken, -1).cpu()
    judged.distance[rows] = space.distance(cases.x, points).masked_fill(broken, torch.nan).cpu()
    judged.progress[rows] = (1 - ruling.margin / clean.margin.clamp_min(1e-30)).double().cpu()
    allowed = ~any_of(violations)
    correct = (bench.prediction[rows] == bench.labels[rows]).to(space.device)
    index, haul = (allowed & correct & ruling.reached).nonzero()[:, 0], Haul.empty(cases)
    bench.judge.submit(haul, cases, index, points[index], space.budget(cases.x[index]))
    bench.ledger.enter(rows, haul, AUDITED)


def _check_direction(bench: Bench, evaluation: Evaluation, judged: Judged) -> None:
    """Noise raises the margin on about half of the rows. An attack that does so on nearly all is running backward."""
    rows = bench.correct
    progress = judged.progress[rows[judged.distance[rows] > 0]]
    helped, harmed = int((progress < 0).sum()), int((progress > 0).sum())
    if helped >= 10 and helped >= 9 * harmed:
        bench.notebook.note(
            "wrong-direction",
            "error",
            f"The attack made the model more certain on {helped:,} of the {len(progress):,} correct rows "
            "that it moved.",
            rows_helped=helped,
        )
    wrong = bench.evaluated[bench.prediction[bench.evaluated] != bench.labels[bench.evaluated]]
    repaired = int((judged.classes[wrong] == bench.labels[wrong]).sum())
    # A minimum-norm attack takes no labels, and always moves away from the prediction.
    if bench.targets is None and evaluation.kind == "bounded" and repaired >= max(2, len(wrong) / 4):
        bench.notebook.note(
            "attacks-predictions",
            "suspect",
            f"{repaired:,} of the {len(wrong):,} rows that the model had wrong are right after the attack, "
            f"which adds {percent(repaired / len(bench.evaluated))} to accuracy on its output.",
            rows_repaired=repaired,
        )


def _explain_failure(bench: Bench, failure: AttackFailed) -> None:
    """Names the cause too, where the exception fits something that the model is known to do."""
    reader, note, remedy = bench.served.reader, bench.notebook.note, None

    def mentions(*words: str) -> bool:
        return failure.code == "attack-crashes" and any(word in str(failure).lower() for word in words)

    if reader.key is not None and mentions("tuple", "dict", "list", "attribute"):
        remedy = f"Give the attack a model that returns output[{reader.key!r}] alone."
        note(
            "output-form",
            "error",
            "The model returns several things, where the attack expects logits.",
            remedy,
        )
    elif reader.form.startswith("one") and mentions(
        "index", "bounds", "size", "shape", "dimension", "classes"
    ):
        note(
            "one-logit",
            "error",
            f"The model returns {reader.form}, where the attack expects a column per class.",
        )
    elif reader.classes < 4 and mentions("index", "bounds", "classes"):
        remedy = "Use cross-entropy or a margin loss: DLR needs three classes, and targeted DLR four."
        note("output-form", "error", f"The model has only {reader.classes} classes.", remedy)
    elif reader.form == "probabilities" and mentions("probabilit", "logits"):
        note("output-form", "error", "The model returns probabilities, where the attack expects logits.")
    elif mentions("require grad", "requires grad", "requires_grad", "grad_fn", "gradient", "in the graph"):
        remedy = (
            "Call the attack outside torch.no_grad(), on a model that neither detaches nor goes through "
            "NumPy."
        )
        note("attack-gradient-lost", "error", "The attack asked for a gradient, and there was none.", remedy)
    elif mentions("assertionerror", "bounds", "range") and (span := _beyond_unit_range(bench)):
        remedy = (
            "Declare that range to the attack, or give it inputs in [0, 1] and normalise inside the model."
        )
        note("clip-values", "error", f"The attack seems to refuse the data, which spans {span}.", remedy)
    elif mentions("numpy") and bench.sample.form.takes == "array":
        remedy = (
            "The attack gets batches of the type that x has. If it needs tensors, pass x and y as tensors."
        )
    elif mentions("dtype", "double", "half", "scalar type", "float64"):
        remedy = "Cast at the model's boundary: convert to the dtype of its weights inside its forward."
    note(failure.code, "error", str(failure), remedy)


def _beyond_unit_range(bench: Bench) -> str | None:
    assert bench.evaluation is not None
    data = bench.evaluation.setting.inward(bench.sample.x[: bench.cohort])
    return misfit.span(data) if bench.space.threat.bounds and (data.min() < 0 or data.max() > 1) else None
