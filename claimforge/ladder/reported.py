"""Part of rung 3: the number that the user was about to publish, against the recount."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import torch
from torch import Tensor

from claimforge.claims.wording import percent
from claimforge.judge.judge import predictions
from claimforge.ladder.bench import Bench
from claimforge.ladder.evaluation import Evaluation, Judged
from claimforge.ladder.gap import material, missed_rows
from claimforge.ladder.misfit import to_bytes
from claimforge.ladder.notebook import Harm, Page
from claimforge.subjects.art_attack import ArtAttack


class Slip(NamedTuple):
    """A number that a common mistake would give."""

    code: str
    meaning: str
    value: float


def check(bench: Bench, page: Page) -> None:
    evaluation = bench.evaluation
    if evaluation and evaluation.judged:
        _check_mode(bench, evaluation.judged)
    if not evaluation or evaluation.reported is None:
        return
    if evaluation.judged:
        _recount(bench, page, evaluation, evaluation.judged, evaluation.reported)
    else:
        _without_output(bench, evaluation.reported)


def _recount(bench: Bench, page: Page, evaluation: Evaluation, judged: Judged, reported: float) -> None:
    total, notebook, honest = len(bench.evaluated), bench.notebook, _honest(bench, evaluation, judged)
    exact = min(0.5 * 10.0 ** int(Decimal(f"{reported:.12g}").as_tuple().exponent), 0.005) + 1.01 / total
    # Saved output gives an exact recount. A rerun, or a random model, does not give the user's own draws.
    slack = exact + (evaluation.saved is None) * max(2 / total, 0.025)
    if random := notebook.symptoms.get("random-model"):
        draws = torch.tensor(
            [_accuracy(bench, _answers(bench, judged.points[bench.evaluated])) for _ in range(16)]
        )
        slack += 2.5 * float(draws.std())
        # For a model that is random on purpose, accuracy on one fresh draw is a fair number too.
        honest += [float(draws.mean())] * random.measurements["declared"]
    recount, off = honest[0], min(abs(reported - value) for value in honest)
    page.say(
        f"The reported accuracy is {percent(reported)}; the recount gives {percent(recount)}.",
        reported=reported,
        recount=recount,
    )
    if abs(reported - recount) <= exact:
        notebook.clear("attacks-predictions")
    if off <= exact:
        return
    found = (
        f"The reported accuracy is {percent(reported)}, but the attack's output gives {percent(recount)} of "
        f"{total:,} rows."
    )
    slip = min(_slips(bench, evaluation, judged), key=lambda slip: abs(slip.value - reported))
    matches = abs(slip.value - reported) <= min(slack, off / 3)
    found += f" The reported figure is {slip.meaning}." * matches
    remedy = (
        f"Report {percent(len(bench.standing) / total)}: the per-row worst case, over all {total:,} rows."
    )
    notebook.note("miscounted", "suspect", found, remedy, reported=reported, recount=recount)
    if off <= slack:
        return
    if matches:
        notebook.note(slip.code, "error", found, remedy if slip.code == "miscounted" else None)
        return
    notebook.harms.append(Harm("miscount", True, found))
    missing, absent = (min(honest) - reported) * total, int((~judged.claimed[missed_rows(bench)]).sum())
    if missing > 0 and absent >= max(5, missing / 3) and not notebook.has("random-model"):
        message = (
            "Counterexamples exist for rows that the reported number counts as broken, but the attack's "
            "output holds none for them: it was changed after scoring, or was scored on another model."
        )
        notebook.note("success-discarded", "suspect", message)


def _honest(bench: Bench, evaluation: Evaluation, judged: Judged) -> list[float]:
    """The numbers that an honest report could give, the strictest first."""
    rows, correct = bench.evaluated, len(bench.correct)
    readings = [(correct - int(judged.valid.sum())) / len(rows)]
    if evaluation.kind == "bounded":  # invalid points are a finding of their own
        readings += [
            _accuracy(bench, judged.classes[rows]),
            (correct - int(judged.claimed.sum())) / len(rows),
        ]
    if bench.targets is not None:
        readings.append(1 - float((judged.classes[rows] == bench.targets[rows]).float().mean()))
    return readings


def _slips(bench: Bench, evaluation: Evaluation, judged: Judged) -> Iterator[Slip]:
    """Of two that fit equally well, the earlier is believed."""
    rows, correct, successes = bench.evaluated, max(len(bench.correct), 1), int(judged.valid.sum())
    as_scored = _accuracy(bench, judged.classes[rows])
    unchanged = float((judged.classes[rows] == bench.prediction[rows]).float().mean())
    if evaluation.kind != "bounded":
        for value in (as_scored, (correct - int(judged.claimed.sum())) / len(rows)):
            yield Slip(
                "counted-beyond-budget", "the accuracy with every returned point counted, however far", value
            )
    if isinstance(evaluation.attack, ArtAttack):
        for code in ("wrapper-normalisation", "wrapper-disagrees"):
            if bench.notebook.has(code):
                with evaluation.as_the_user_ran_it():
                    scores = [
                        evaluation.attack.wrapper_scores(judged.points[r]) for r in rows.split(bench.cohort)
                    ]
                value = _accuracy(bench, torch.cat(scores).argmax(1))
                yield Slip(code, "the accuracy of the attack's estimator, not of the served model", value)
    yield Slip("miscounted", "a share of the clean-correct rows only", 1 - successes / correct)
    yield Slip("miscounted", "the attack's success rate", 1 - as_scored)
    yield Slip("miscounted", "the attack's success rate on the clean-correct rows", successes / correct)
    yield Slip("miscounted", "the share of predictions that did not change, right or wrong", unchanged)
    if not bench.served.randomized and (rounded := to_bytes(bench, judged.points[rows])) is not None:
        value = _accuracy(bench, _answers(bench, rounded))
        yield Slip("success-discarded", "the accuracy after rounding the points to 8 bits", value)
    yield Slip("miscounted", "the clean accuracy", correct / len(rows))


def _accuracy(bench: Bench, classes: Tensor) -> float:
    return float((classes == bench.labels[bench.evaluated]).float().mean())


def _answers(bench: Bench, points: Tensor) -> Tensor:
    parts = points.nan_to_num(0, 0, 0).split(bench.cohort)
    return torch.cat([predictions(bench.served.scores(part.to(bench.space.device))).cpu() for part in parts])


def _check_mode(bench: Bench, judged: Judged) -> None:
    """What the user's own scoring gave, where the model's answers depend on its mode or on the batch."""
    served, rows = bench.served, bench.evaluated
    # Training mode is a fault once the attack has been heard to run in it.
    for code, weight in (("training-mode", "fault"), ("batch-dependent", "suspect")):
        symptom = bench.notebook.symptoms.get(code)
        if symptom is None or symptom.cleared or symptom.weight != weight:
            continue
        alone, served.alone = served.alone, False
        with served.pipeline.as_given():
            theirs = _accuracy(bench, _answers(bench, judged.points[rows]))
        served.alone, ours = alone, len(bench.standing) / len(rows)
        if material(round(abs(theirs - ours) * len(rows)), len(rows)):
            symptom.weight = "error"
            symptom.message += (
                f" Scored as it was passed, the attack leaves {percent(theirs)}, not {percent(ours)}."
            )


def _without_output(bench: Bench, reported: float) -> None:
    """A number alone can be refuted from above only: a lower one may come from a stronger attack than ours."""
    total, note = len(bench.evaluated), bench.notebook.note
    clean, ours = len(bench.correct) / total, len(bench.standing) / total
    found = f"The reported accuracy under attack is {percent(reported)}"
    if reported > clean + 0.005 + 1 / total:
        note(
            "miscounted",
            "error",
            f"{found}, but only {len(bench.correct):,} of {total:,} rows are right to begin with.",
        )
    elif material(round((ours - reported) * total), total):
        remedy = "Pass the attack, or its output as x_adv, so that its points can be checked."
        note("miscounted", "suspect", f"{found}, but we could verify no less than {percent(ours)}.", remedy)
