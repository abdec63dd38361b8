"""When the audited attack missed rows that we broke, experiments on those rows tell which symptom is the cause."""

import torch
from torch import Tensor

from claimforge.claims.wording import percent
from claimforge.judge.cases import Cases
from claimforge.ladder.bench import Bench
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.gradients import dead_rows, note_dead_rows
from claimforge.ladder.notebook import Page
from claimforge.ladder.trials import audited_hits
from claimforge.ladder.wrapper import same_function
from claimforge.search.arsenal import SOURCES, Job
from claimforge.subjects.attack import Variation
from claimforge.subjects.tap import Call, tapped

ROWS = 32
MODEL_SIDE = ("zero-gradient", "nan-gradient", "saturated-loss", "misleading-gradient", "one-logit")
SEES = {"labels": ("labels",), "scores": ("labels", "scores"), "gradients": ("labels", "scores", "gradients")}


def missed_rows(bench: Bench) -> Tensor:
    """Broken by a search of ours that sees no more than the declared attacker, but not by the audited attack."""
    fair = [source for source, (_, access) in SOURCES.items() if access in SEES[bench.space.threat.access]]
    judged = bench.evaluation.judged if bench.evaluation else None
    return bench.everyone[bench.ledger.by(fair) & ~judged.valid if judged else bench.ledger.by(fair)]


def climb(bench: Bench, page: Page) -> None:
    evaluation = bench.evaluation
    if not evaluation or (evaluation.failed and not evaluation.judged):
        return
    rows = missed_rows(bench)
    if evaluation.judged:
        rows = rows[~evaluation.judged.claimed[rows]]
    dead = "attack-never-fires" in bench.notebook.symptoms
    if len(rows) < 2 and not dead:
        return
    cases = bench.cases(bench.pick(rows if len(rows) >= 2 else bench.correct, ROWS, "causes"))
    if bench.arsenal.paths.keys() & {"exact", "straight-through"}:
        _test_gradient(bench, evaluation, cases)
    if evaluation.judged:
        _test_output(bench, evaluation, cases)
    if evaluation.runnable and evaluation.runnable.form == "function":
        _listen(bench, evaluation, cases)


def _test_gradient(bench: Bench, evaluation: Evaluation, cases: Cases) -> None:
    """Would a textbook attack on the model as it stands have missed these rows too?"""
    symptoms, dead = bench.notebook.symptoms, dead_rows(bench, cases)
    note_dead_rows(bench, dead, "rows that the attack missed")
    ours = bench.arsenal.run(bench.job(10), cases).found
    textbook = torch.zeros_like(ours)
    if "cross-entropy" in bench.arsenal.paths:
        textbook = bench.arsenal.run(Job("even", "cross-entropy", 10), cases).found
    hampered = int(textbook.sum()) <= 0.5 * int(ours.sum())
    if hampered and ours.any() and bench.served.reader.form == "probabilities":
        message = (
            f"The model returns probabilities. Cross-entropy on them breaks {int(textbook.sum())} of "
            f"{len(cases)} rows that the attack missed; the margin of the logits breaks {int(ours.sum())}."
        )
        bench.notebook.note("saturated-loss", "suspect", message)
    for code in MODEL_SIDE:
        if code in symptoms and symptoms[code].weight in ("note", "suspect"):
            rare = (
                code in dead
                and dead[code].float().mean() < 0.25
                and bench.served.reader.form != "probabilities"
            )
            symptoms[code].cleared = (
                rare or (not hampered and code != "one-logit") or bench.space.threat.access != "gradients"
            )
    if evaluation.judged:
        _test_dead_rows(bench, evaluation.judged.valid)


def _test_dead_rows(bench: Bench, valid: Tensor) -> None:
    """An attack that gets through a dead gradient breaks such rows about as often as we do."""
    cases = bench.cases(bench.pick(bench.everyone[bench.ledger.broken], 2 * ROWS, "dead"))
    for code, dead in dead_rows(bench, cases).items() if len(cases) else ():
        hits, symptom = int(valid[cases.rows[dead]].sum()), bench.notebook.symptoms.get(code)
        if symptom and not symptom.cleared and int(dead.sum()) >= 3 and hits <= 0.3 * int(dead.sum()):
            symptom.weight = "fault"


def _test_output(bench: Bench, evaluation: Evaluation, cases: Cases) -> None:
    judged, notebook = evaluation.judged, bench.notebook
    assert judged is not None
    helped = int((judged.progress[cases.rows] < -0.2).sum())
    if helped >= max(4, 0.7 * len(cases)):
        notebook.note(
            "wrong-direction",
            "fault",
            f"The attack made the model much more certain on {helped} of {len(cases)} rows that it missed.",
        )
    still = cases[(judged.distance[cases.rows] == 0).to(cases.x.device)]
    if len(still) < max(3, 0.5 * len(cases)):
        return
    # Many sound attacks return the input when they fail, but not on rows that one step breaks.
    easy = still[bench.arsenal.run(bench.job(1), still).found]
    if (
        len(easy) < max(3, 0.3 * len(still))
        or bench.space.threat.access != "gradients"
        or evaluation.kind != "bounded"
    ):
        return
    again = audited_hits(bench, easy[torch.arange(min(len(easy), 8))], Variation())
    found = (
        f"The attack returned {len(still)} of {len(cases)} rows that it missed unchanged, and one gradient "
        f"step breaks {len(easy)} of them"
    )
    if again is not None and again.float().mean() >= 0.6:
        notebook.note(
            "rows-skipped",
            "fault",
            f"{found}. Given {len(again)} of those on their own, it breaks {int(again.sum())}.",
        )
    else:
        notebook.note("attack-does-not-move", "suspect", f"{found}.")


def _listen(bench: Bench, evaluation: Evaluation, cases: Cases) -> None:
    """Runs a function once more, and compares the model calls that it makes with the served pipeline."""
    cases = cases[torch.arange(min(len(cases), 16))]
    with tapped((len(cases), *bench.space.shape), bench.served.classes) as calls:
        returned = evaluation.probe(cases.rows, cases.x, Variation())
    if returned is None or not calls:
        return
    space, note = bench.space, bench.notebook.note
    seen = [_as_raw(bench, call, cases) for call in calls]
    if (
        seen[0] is None
    ):  # it rescales before the call, which is right if the answers are still the served ones
        agreement = float((calls[0].scores.argmax(1) == cases.labels.cpu()).float().mean())
        if agreement < 0.75:
            inputs = calls[0].inputs
            flipped = torch.isclose(inputs.std(), cases.x.cpu().std().to(inputs), rtol=0.1)
            note(
                "wrapper-disagrees" if flipped else "wrapper-normalisation",
                "fault",
                f"The attack calls the model on altered inputs that span {float(inputs.min()):.3g} to "
                f"{float(inputs.max()):.3g}, where it gives the served class on {percent(agreement)} of "
                f"{len(cases)} rows.",
            )
        return
    pairs = [(call, points) for call, points in zip(calls, seen, strict=True) if points is not None]
    theirs, ours = (
        torch.cat([c.scores for c, _ in pairs]),
        bench.served.scores(torch.cat([p for _, p in pairs])).cpu(),
    )
    unsteady = bench.served.randomized or bench.served.alone or "training-mode" in bench.notebook.symptoms
    if not unsteady and not same_function(theirs, ours):
        agreement = float((theirs.argmax(1) == ours.argmax(1)).float().mean())
        clean = float((calls[0].scores.argmax(1) == cases.labels.cpu()).float().mean())
        unscaled = clean < 0.75 and (bench.served.normaliser or bench.served.pipeline.std()) is not None
        message = (
            "The model that the attack calls gives other scores than the served one, and the same class on "
            f"{percent(agreement)} of the points that it tried."
        )
        note(
            "wrapper-normalisation" if unscaled else "wrapper-disagrees",
            "suspect",
            message,
            agreement=agreement,
        )
    elif not unsteady and not bench.notebook.symptoms.keys() & {"over-budget", "outside-box"}:
        had = cases.reached(pairs[-1][0].scores.argmax(1).to(space.device))
        lost = int((had & ~bench.judge.rule(cases, returned).reached).sum())
        if lost >= max(3, 0.5 * len(cases)):
            note(
                "success-discarded",
                "fault",
                f"On {lost} of {len(cases)} missed rows, the attack's last call to the model was a success "
                "but the point that it returned is not.",
            )
    _test_reach(bench, cases, [points for _, points in pairs])


def _as_raw(bench: Bench, call: Call, cases: Cases) -> Tensor | None:
    """The raw points behind a call, if its inputs are what the served model would be given near these rows."""
    inputs, normaliser = call.inputs.to(cases.x), bench.served.normaliser
    forms = [
        inputs,
        *([normaliser.undo(inputs.reshape(-1, *bench.space.shape)).flatten(1)] if normaliser else []),
    ]
    return next(
        (p for p in forms if (bench.space.distance(cases.x, p) <= 1.05 * bench.space.eps + 1e-6).all()), None
    )


def _test_reach(bench: Bench, cases: Cases, visited: list[Tensor]) -> None:
    """Short of eps and still moving outward at the last step: the steps ran out, not the budget."""
    if len(visited) < 2:
        return
    before, last = (float(bench.space.distance(cases.x, points).max()) for points in visited[-2:])
    short = bench.notebook.symptoms.get("short-of-budget")
    if short and before * (1 + 1e-4) < last:
        message = (
            "The attack was still moving outward at its last step, having covered "
            f"{percent(last / bench.space.eps)} of eps."
        )
        bench.notebook.note("too-few-steps", short.weight, message)
