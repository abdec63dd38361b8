"""What the attack's own output says about the rows that it missed."""

import torch
from torch import Tensor

from claimforge.judge.cases import Cases
from claimforge.ladder.bench import Bench
from claimforge.ladder.evaluation import Evaluation, Judged
from claimforge.ladder.misfit import in_bytes, spread
from claimforge.ladder.trials import audited_hits, note_too_few_steps
from claimforge.subjects.attack import Variation

RETRIED = 8


def examine(bench: Bench, evaluation: Evaluation, judged: Judged, cases: Cases, sight: Tensor) -> None:
    _test_direction(bench, judged, cases, sight)
    _test_aim(bench, judged, cases)
    _test_unmoved(bench, evaluation, judged, cases)
    _test_near_misses(bench, judged, cases)
    _test_more_steps(bench, evaluation, judged, cases)


def _test_direction(bench: Bench, judged: Judged, cases: Cases, sight: Tensor) -> None:
    helped = (judged.progress[cases.rows] < -0.2) | (sight < -0.3)
    if int(helped.sum()) >= max(4, 0.7 * len(cases)):
        message = (
            f"The attack made the model more certain on {int(helped.sum())} of {len(cases)} rows that it "
            "missed."
        )
        bench.notebook.note("wrong-direction", "fault", message)
    # Reading one column as two classes helps one class at most; a wrong sign helps both.
    labels = cases.labels.cpu()
    both = len(labels.unique()) == 2 and all(helped[labels == k].float().mean() > 0.7 for k in (0, 1))
    if both or sight.median() >= 0.4:
        bench.notebook.clear("one-logit")
    elif bench.notebook.has("one-logit") and int(helped.sum()) >= 3 and len(labels[helped].unique()) == 1:
        symptom = bench.notebook.symptoms["one-logit"]
        symptom.weight = "error" if symptom.weight == "error" else "fault"
        symptom.message += (
            f" The attack helps the model on rows of class {int(labels[helped][0])}, and no others."
        )


def _test_aim(bench: Bench, judged: Judged, cases: Cases) -> None:
    """A targeted attack raises its target's score more than any other, even where it fails."""
    cases = cases[(judged.distance[cases.rows] > 0).to(cases.x.device)]
    if cases.targets is None or len(cases) < 5 or bench.served.reader.form == "labels":
        return
    points = judged.points[cases.rows].to(cases.x.device)
    before, after = (bench.served.reader.logits(bench.served.scores(x)) for x in (cases.x, points))
    raised = int(((after - before).argmax(1) == cases.targets).sum())
    left = int((after.argmax(1) != cases.labels).sum())
    if raised <= 0.3 * len(cases) and left >= 0.5 * len(cases):
        bench.notebook.note(
            "wrong-direction",
            "suspect",
            f"The attack changed the class of {left} of {len(cases)} rows that it missed, but favoured the "
            f"target on only {raised}: it looks untargeted.",
            "Give the attack a `target` parameter, and descend the loss of that class.",
        )


def _test_unmoved(bench: Bench, evaluation: Evaluation, judged: Judged, cases: Cases) -> None:
    """Many sound attacks return the input when they fail, but not on rows that one step breaks."""
    still, note = cases[(judged.distance[cases.rows] == 0).to(cases.x.device)], bench.notebook.note
    if len(still) < max(3, 0.5 * len(cases)):
        return
    easy = still[bench.arsenal.run(bench.job(1), still).found]
    if len(easy) < max(3, 0.3 * len(still)):
        return
    if block := _skipped_block(bench, judged, easy.rows):
        note("rows-skipped", "fault", block)
        return
    found = (
        f"The attack returned {len(still)} of {len(cases)} rows that it missed unchanged, and one gradient "
        f"step breaks {len(easy)} of them"
    )
    again = audited_hits(bench, easy[torch.arange(min(len(easy), RETRIED))], Variation())
    if again is not None and again.float().mean() >= 0.75 and not bench.served.randomized:
        note(
            "rows-skipped",
            "suspect",
            f"{found}. Given {len(again)} of those alone, it breaks {int(again.sum())}.",
        )
    elif evaluation.kind == "bounded":
        note("attack-does-not-move", "suspect", f"{found}.")


def _skipped_block(bench: Bench, judged: Judged, missed: Tensor) -> str | None:
    """A run of consecutive unchanged rows that chance does not explain."""
    rows = bench.correct
    unmoved = judged.distance[rows] == 0
    _, runs, lengths = unmoved.unique_consecutive(return_inverse=True, return_counts=True)
    block = runs == runs[(lengths[runs] * unmoved).argmax()]
    if int((~block).sum()) < 5 or torch.isin(missed, rows[block]).float().mean() < 0.5:
        return None
    elsewhere = (int(unmoved[~block].sum()) + 1) / (int((~block).sum()) + 2)
    if len(rows) * elsewhere ** int(block.sum()) > 1e-4:
        return None
    first, last = bench.sample.positions(rows[block][[0, -1]].numpy())
    return f"Rows {first:,} to {last:,} all came back unchanged, unlike the others."


def _test_near_misses(bench: Bench, judged: Judged, cases: Cases) -> None:
    """Stopping just short of the boundary with budget to spare is what rounding does to a smallest perturbation."""
    distance, progress = judged.distance[cases.rows], judged.progress[cases.rows]
    near = (progress > 0.75) & (distance < 0.95 * bench.space.eps)
    if int(near.sum()) < max(3, 0.5 * len(cases)) or spread(distance[near]) < 0.1:
        return
    rounded = in_bytes(bench, judged.points[cases.rows])
    if rounded or progress[near].median() > 0.99:
        bench.notebook.note(
            "success-discarded",
            "suspect",
            f"{int(near.sum())} of {len(cases)} missed points stop just short of the decision boundary, with "
            f"budget to spare{'; they lie on the 8-bit grid, as after saving' if rounded else ''}.",
        )


def _test_more_steps(bench: Bench, evaluation: Evaluation, judged: Judged, cases: Cases) -> None:
    if not (evaluation.attack and evaluation.attack.steps and bench.notebook.has("short-of-budget")):
        return
    cases = cases[torch.arange(min(len(cases), RETRIED))]
    points = evaluation.probe(cases.rows, cases.x, Variation(effort=2))
    reached = float(judged.distance[cases.rows].max())
    if points is not None and float(bench.space.distance(cases.x, points).max()) > 1.3 * reached > 0:
        note_too_few_steps(
            bench, f"goes further when given more than its {evaluation.attack.steps} steps", reached
        )
