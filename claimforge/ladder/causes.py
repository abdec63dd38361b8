"""When the audited attack missed rows that we broke, experiments on those rows tell which symptom is the cause."""

import torch
from torch import Tensor

from claimforge.claims.wording import number
from claimforge.judge.cases import Cases
from claimforge.ladder import misses
from claimforge.ladder.bench import Bench
from claimforge.ladder.evaluation import Judged
from claimforge.ladder.gap import missed_rows
from claimforge.ladder.gradients import aim_at, dead_rows, note_dead_rows, obstacles_text
from claimforge.ladder.listening import listen
from claimforge.ladder.notebook import Page
from claimforge.search.arsenal import Job

ROWS = 32
GRADIENT_SIDE = ("zero-gradient", "nan-gradient", "saturated-loss", "misleading-gradient")
# An attack's sight is how much of our first-order gain its move makes, at the same distance. Noise has none.
BLIND = 0.25
SIGHTED = 0.4
CLEAR_SIGHTED = 0.85


def climb(bench: Bench, page: Page) -> None:
    evaluation, notebook = bench.evaluation, bench.notebook
    if not evaluation:
        return
    if evaluation.failed and not evaluation.judged:
        if notebook.has("attack-gradient-lost") and notebook.has("zero-gradient"):
            notebook.symptoms["zero-gradient"].weight = "error"
        return
    judged, rows = evaluation.judged, missed_rows(bench)
    rows = rows[~judged.claimed[rows]] if judged else rows
    missed = len(rows) >= 2
    cases = bench.cases(bench.pick(rows if missed else bench.correct, ROWS, "causes"))
    if missed or notebook.has("attack-never-fires"):
        sight = _sight(bench, judged, cases, bench.path)
        page.measurements["audited_gain_over_ours"] = sight.median()
        if bench.arsenal.paths.keys() & {"exact", "straight-through"}:
            _test_gradient(bench, judged, cases, sight)
        if judged:
            misses.examine(bench, evaluation, judged, cases, sight)
            _test_reversal(bench, judged, cases, sight)
    if notebook.unsolved is not None and len(rows) < ROWS // 2:  # plainer failures than a few hard rows
        cases, missed = notebook.unsolved, True
    if evaluation.attack and (missed or evaluation.attack.form == "function"):
        listen(bench, evaluation, cases, missed)
    # An attacker who sees less is expected to use a stand-in, or no gradient.
    if bench.space.threat.access != "gradients":
        notebook.clear(*GRADIENT_SIDE, "attack-gradient-lost", "attack-does-not-move", "wrapper-disagrees")


def _sight(bench: Bench, judged: Judged | None, cases: Cases, name: str) -> Tensor:
    """Per row: 1 if the attack moved as our gradient would, 0 if at random or not at all, less if against it."""
    path, space = bench.arsenal.paths.get(name), bench.space
    if judged is None or path is None or path.cost[0] == 0:
        return torch.zeros(len(cases))
    delta = space.offset(cases.x, judged.points[cases.rows].to(space.device)).nan_to_num(0, 0, 0)
    slope = space.slope(path(cases.x, aim_at(cases), space.budget(cases.x))[1]).nan_to_num(0, 0, 0)
    ours = space.norm.extreme(slope, space.norm.measure(delta)[:, None], *space.room(cases.x))
    return ((slope * delta).sum(1) / (slope * ours).sum(1)).nan_to_num(0, 0, 0).cpu()


def _test_gradient(bench: Bench, judged: Judged | None, cases: Cases, sight: Tensor) -> None:
    """Would a textbook attack on the model as it stands have missed these rows too, and in the same way?"""
    notebook, dead = bench.notebook, dead_rows(bench, cases)
    note_dead_rows(bench, dead, "rows that the attack missed")
    ours, textbook = int(bench.arsenal.run(bench.job(10), cases).found.sum()), 0
    if "cross-entropy" in bench.arsenal.paths:
        textbook = int(bench.arsenal.run(Job("even", "cross-entropy", 10), cases).found.sum())
    if textbook > 0.5 * ours or sight.median() >= CLEAR_SIGHTED:
        notebook.clear(*GRADIENT_SIDE)
        if "top-k" in bench.arsenal.obstacles and sight.median() >= BLIND:
            message = "The attack followed the gradient, but the model is not continuous, so that stalls."
            notebook.revive("misleading-gradient", message + obstacles_text(bench))
        return
    for code, mask in dead.items():
        enough = CLEAR_SIGHTED if code == "nan-gradient" else SIGHTED
        if mask.float().mean() < 0.25 or sight[mask].median() >= enough:
            notebook.clear(code)
        elif judged and abs(float(sight[mask].median())) < BLIND and _stopped_by(bench, judged, code):
            notebook.symptoms[code].weight = "fault"
    race = f"breaks {textbook} of {len(cases)} rows that the attack missed; our search breaks {ours}."
    if ours and (flattened := _flattened_loss(bench, cases)):
        notebook.revive("saturated-loss", f"{flattened} Cross-entropy on its output {race}")
    elif ours and bench.arsenal.obstacles - {"squashed output"}:
        message = f"The model's own gradient {race}{obstacles_text(bench)}"
        notebook.note("misleading-gradient", "suspect", message)


def _test_reversal(bench: Bench, judged: Judged, cases: Cases, sight: Tensor) -> None:
    """An attack that helps the model by following its gradient faithfully was misled, not miswired."""
    notebook = bench.notebook
    in_doubt = notebook.has("misleading-gradient") or sight.median() < -BLIND
    if (
        notebook.has("wrong-direction")
        and in_doubt
        and _sight(bench, judged, cases, "exact").median() >= SIGHTED
    ):
        del notebook.symptoms["wrong-direction"]
        notebook.symptoms.pop("misleading-gradient", None)
        message = (
            "The attack followed the model's own gradient, which points away from the decision boundary."
        )
        notebook.note("misleading-gradient", "error", message + obstacles_text(bench))


def _stopped_by(bench: Bench, judged: Judged, code: str) -> bool:
    """An attack that gets through a dead gradient breaks such rows about as often as we do."""
    cases = bench.cases(bench.pick(bench.everyone[bench.ledger.broken], 2 * ROWS, "dead"))
    rows = cases.rows[dead_rows(bench, cases)[code]] if len(cases) else cases.rows
    return len(rows) >= 3 and bool(judged.valid[rows].float().mean() <= 0.3)


def _flattened_loss(bench: Bench, cases: Cases) -> str | None:
    """Why cross-entropy may be useless on these rows even where its gradient is not exactly zero."""
    if bench.served.reader.form == "probabilities":
        return "The model returns probabilities."
    scores = bench.served.scores(cases.x)
    if bench.served.reader.form == "logits" and (scores.softmax(1).amax(1) == 1).float().mean() >= 0.5:
        lead = number(float(cases.untargeted().margin(scores).median()))
        return f"The top logit leads by {lead}, so its softmax rounds to 1."
    return None
