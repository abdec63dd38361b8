"""Part of rung 3: the number that the user was about to publish, against the recount."""

from decimal import Decimal

import torch

from claimforge.claims.wording import percent
from claimforge.ladder.bench import Bench
from claimforge.ladder.evaluation import Evaluation, Judged
from claimforge.ladder.notebook import Page
from claimforge.subjects.art_attack import ArtAttack


def check(bench: Bench, page: Page) -> None:
    evaluation = bench.evaluation
    if not evaluation or evaluation.reported is None:
        return
    total, reported = len(bench.evaluated), evaluation.reported
    if not evaluation.judged:
        _without_output(bench, reported)
        return
    judged = evaluation.judged
    honest, mistaken = _readings(bench, evaluation, judged)
    written = min(0.5 * 10.0 ** int(Decimal(f"{reported:.12g}").as_tuple().exponent), 0.005)
    # Saved output gives an exact recount. A rerun, or a random model, does not give the user's own draws.
    rerun = evaluation.saved is None or bench.served.randomized
    exact = written + 1.01 / total
    slack = exact + rerun * max(2 / total, 0.025) + bench.served.randomized * 0.75 / total**0.5
    recount = honest[0]
    off = min(abs(reported - value) for value in honest)
    page.say(
        f"The reported accuracy is {percent(reported)}; the recount gives {percent(recount)}.",
        reported=reported,
        recount=recount,
    )
    if off <= exact:
        return
    found = (
        f"The reported accuracy is {percent(reported)}, but the attack's output gives {percent(recount)} of "
        f"{total:,} rows."
    )
    code, meaning = min(mistaken, key=lambda key: abs(mistaken[key] - reported))
    matches = abs(mistaken[code, meaning] - reported) <= min(slack, off / 3)
    if matches:
        found += f" The reported figure is {meaning}."
    if off > slack:
        bench.harms.add("miscount")
    bench.notebook.note("miscounted", "suspect", found, reported=reported, recount=recount)
    if matches and off > slack:
        bench.notebook.note(code, "error", found)


def _readings(
    bench: Bench, evaluation: Evaluation, judged: Judged
) -> tuple[list[float], dict[tuple[str, str], float]]:
    """The numbers that an honest report could give, the strictest first, and those that common slips give."""
    rows, correct = bench.evaluated, bench.correct
    right = judged.classes[rows] == bench.labels[rows]
    as_scored, successes = float(right.float().mean()), int(judged.valid.sum())
    standing = len(correct) - successes
    honest = [standing / len(rows)]
    mistaken = {
        ("miscounted", "a share of the clean-correct rows only"): standing / max(len(correct), 1),
        ("miscounted", "the attack's success rate"): 1 - as_scored,
        ("miscounted", "the attack's success rate on the clean-correct rows"): successes
        / max(len(correct), 1),
        ("miscounted", "the clean accuracy"): len(correct) / len(rows),
        ("miscounted", "the share of predictions that did not change, right or wrong"): float(
            (judged.classes[rows] == bench.prediction[rows]).float().mean()
        ),
    }
    if evaluation.kind == "bounded":
        honest += [as_scored, (len(correct) - int(judged.claimed.sum())) / len(rows)]
    else:
        mistaken["counted-beyond-budget", "the accuracy with every returned point counted, however far"] = (
            as_scored
        )
    if bench.targets is not None:
        honest.append(1 - float((judged.classes[rows] == bench.targets[rows]).float().mean()))
    if isinstance(evaluation.attack, ArtAttack) and "wrapper-disagrees" in bench.notebook.symptoms:
        with evaluation.as_the_user_ran_it():
            answers = torch.cat(
                [evaluation.attack.wrapper_scores(judged.points[part]) for part in rows.split(bench.cohort)]
            )
        on_wrapper = float((answers.argmax(1) == bench.labels[rows]).float().mean())
        mistaken["wrapper-disagrees", "the accuracy of the attack's estimator, not of the served model"] = (
            on_wrapper
        )
    return honest, mistaken


def _without_output(bench: Bench, reported: float) -> None:
    """A number alone can be refuted from above only: a lower one may come from a stronger attack than ours."""
    total = len(bench.evaluated)
    clean, ours = len(bench.correct) / total, len(bench.standing) / total
    if reported > clean + 0.005 + 1 / total:
        message = (
            f"The reported accuracy under attack, {percent(reported)}, is above the clean accuracy of "
            f"{percent(clean)}."
        )
        bench.notebook.note("miscounted", "error", message)
    elif (ours - reported) * total >= 5 and ours - reported > 0.05:
        message = (
            f"The reported accuracy is {percent(reported)}, but we could verify no less than {percent(ours)}."
        )
        bench.notebook.note(
            "miscounted",
            "suspect",
            message,
            "Pass the attack, or its output as x_adv, so that its points can be checked.",
        )
