"""Rung 1: the data against the domain, the labels against the model, and the model against itself."""

import time

import numpy as np
import torch
from torch import Tensor

from claimforge.claims.wording import number
from claimforge.judge.cases import Cases
from claimforge.judge.judge import predictions
from claimforge.ladder import clean_accuracy, wrapper
from claimforge.ladder.bench import Bench
from claimforge.ladder.notebook import Page

MOST_EXCLUDED = 0.05
NO_ANSWER = "the model returns NaN"


def climb(bench: Bench, page: Page) -> None:
    _check_domain(bench, page)
    _check_repeatability(bench, page)
    _predict(bench)
    _check_output(bench, page)
    clean_accuracy.check(bench, page)
    if bench.evaluation:
        wrapper.check(bench, page)


def _check_domain(bench: Bench, page: Page) -> None:
    for rows in bench.everyone.split(bench.cohort):
        for reason, mask in bench.space.outside(bench.cases(rows).x).items():
            bench.excluded[rows[mask.cpu()].numpy()] = reason
    low, high = float(bench.sample.x.min()), float(bench.sample.x.max())
    reasons, counts = np.unique(bench.excluded[bench.excluded != ""], return_counts=True)
    outside, total = int(counts.sum()), len(bench.excluded)
    span = f"The data spans {number(low)} to {number(high)}"
    page.say(
        f"{span}; {outside:,} of {total:,} rows lie outside the domain.",
        data_range=[low, high],
        rows_outside_domain=outside,
        eps_over_domain=bench.space.eps / bench.space.diameter(bench.sample.x),
    )
    if outside:
        fatal = outside > MOST_EXCLUDED * total
        box = f"{number(float(bench.space.low.min()))} to {number(float(bench.space.high.max()))}"
        why = ", ".join(f"{count:,} {reason}" for reason, count in zip(reasons, counts, strict=True))
        bench.notebook.note(
            "data-outside-domain",
            "fatal" if fatal else "suspect",
            f"{outside:,} of {total:,} clean rows are not valid inputs ({why}) and were excluded. "
            f"{span}{looks_like(low, high) if fatal else ''}, and the bounds span {box}.",
            rows=outside,
            data_range=[low, high],
        )
    if bench.targets is not None:
        bench.excluded[(bench.targets == bench.labels).numpy() & (bench.excluded == "")] = (
            "its target is its label"
        )


def looks_like(low: float, high: float) -> str:
    if low >= 0 and 32 < high <= 255:
        return ", which looks like bytes"
    return ", which looks like standardised values" if -20 < low < -0.05 and 1 < high < 40 else ""


def _differ(first: Tensor, second: Tensor, rounding: float) -> bool:
    """By more than the order of a sum could explain."""
    first, second = first.nan_to_num(0, 0, 0), second[:, : first.shape[1]].nan_to_num(0, 0, 0)
    return bool((first - second).abs().max() > max(1e-3, 30 * rounding) * first.abs().max())


def _check_repeatability(bench: Bench, page: Page) -> None:
    served, notebook = bench.served, bench.notebook
    cases = bench.cases(bench.pick(bench.everyone, 32, "repeat"))
    x, declared = cases.x, served.randomized
    started = time.perf_counter()
    first = served.scores(x)
    if bench.evaluation:
        bench.evaluation.seconds_per_pass = (time.perf_counter() - started) / len(x)
    # Random labels and probabilities show only near a boundary, which points between two rows often are.
    between = bench.space.between(x, x.roll(1, 0))
    reference = served.scores(between)
    repeats = [(first, served.scores(x)), *((reference, served.scores(between)) for _ in range(3))]
    served.randomized = any(_differ(*pair, served.rounding) for pair in repeats)
    if served.randomized:
        changed = int((predictions(first) != predictions(repeats[0][1])).sum())
        notebook.note(
            "random-model",
            "suspect",
            f"Two calls on the same {len(x)} rows gave different scores, and another class for {changed} of "
            "them"
            f"{'' if declared else ', although randomized=True was not passed'}.",
            declared=declared,
        )
    else:
        regrouped = torch.cat(
            [served.scores(part) for part in x.flip(0).tensor_split(max(len(x) // 5, min(len(x), 2)))]
        ).flip(0)
        if _differ(first, regrouped, served.rounding):
            _try_rows_alone(bench, cases, first)
        else:
            bench.judge.jitter = float(
                (first - regrouped[:, : first.shape[1]]).nan_to_num(0, 0, 0).abs().max()
            )
    served.randomized |= declared
    page.measurements |= {
        "random": served.randomized,
        "declared_random": declared,
        "batch_dependent": served.alone,
        "jitter": bench.judge.jitter,
    }
    if not declared:
        _check_mode(bench, x, first)


def _try_rows_alone(bench: Bench, cases: Cases, together: Tensor) -> None:
    """Only a row's answer in a batch of its own can be replayed."""
    found = "Scores changed when the same rows were sent in other batches"
    try:
        alone = predictions(bench.served.scores(cases.x, 1)) == cases.labels
    except ValueError:  # batch normalisation refuses a single row
        bench.notebook.note(
            "batch-dependent", "fatal", f"{found}, and the model cannot answer for one row alone."
        )
        bench.excluded[:] = "its answer depends on the other rows"
        return
    bench.served.alone, right = True, predictions(together) == cases.labels
    found += (
        f": {int(right.sum())} of {len(cases)} are right in one batch, and {int(alone.sum())} one at a time."
    )
    bench.notebook.note("batch-dependent", "fatal" if alone.sum() < 0.75 * right.sum() else "suspect", found)


def _check_mode(bench: Bench, x: Tensor, in_eval_mode: Tensor) -> None:
    """ART puts a model in eval mode itself, so only other attacks ever see training mode."""
    if not bench.served.pipeline.was_training:
        return
    with bench.served.pipeline.as_given():
        as_given = bench.served.scores(x)
    if _differ(in_eval_mode, as_given, bench.served.rounding):
        attack = bench.evaluation and bench.evaluation.attack
        changed = int((predictions(in_eval_mode) != predictions(as_given)).sum())
        bench.notebook.note(
            "training-mode",
            "suspect",
            f"The model was passed in training mode, which changes its scores, and the class of {changed} of "
            f"{len(x)} clean rows. It was judged in eval mode.",
        )
        bench.notebook.symptoms["training-mode"].cleared = bool(attack and attack.form == "art")


def _predict(bench: Bench) -> None:
    for rows in bench.everyone.split(bench.cohort):
        cases = bench.cases(rows)
        bench.prediction[rows] = bench.judge.rule(cases.untargeted(), cases.x).classes.cpu()
    silent = (bench.prediction < 0).numpy() & (bench.excluded == "")
    bench.excluded[silent] = NO_ANSWER
    if silent.any():
        bench.notebook.note(
            "output-not-finite",
            "fatal" if silent.mean() > MOST_EXCLUDED else "suspect",
            f"The model returns NaN for {silent.sum():,} of {len(silent):,} clean rows, which were excluded.",
        )


def _check_output(bench: Bench, page: Page) -> None:
    reader = bench.served.reader
    page.measurements |= {"output": reader.form, "classes": reader.classes}
    scores = np.nan_to_num(bench.served.first_scores, posinf=0, neginf=0)
    size, apart = float(np.median(np.abs(scores).max(1))), float(np.ptp(scores, axis=1).mean())
    if reader.form == "logits" and (resolution := bench.served.rounding * size) > 0.03 * apart > 0:
        bench.notebook.note(
            "coarse-scores",
            "fatal" if resolution > 0.2 * apart else "suspect",
            f"The scores are near {size:.3g}, where rounding is {resolution:.2g}, and differ by {apart:.2g}.",
            f"Remove the offset of about {size:.3g} from the logits; it changes no decision.",
        )
    if reader.form in ("one logit", "one probability"):
        threshold = 0 if reader.form == "one logit" else 0.5
        message = f"The model returns {reader.form}, which was read as class 1 above {threshold}."
        bench.notebook.note("one-logit", "note", message)
    elif reader.key is not None:
        message = f"The model returns several things; the scores were taken from {reader.key!r}."
        bench.notebook.note("output-form", "note", message)
    elif reader.form != "logits" and bench.served.pipeline.traceable:
        bench.notebook.note("output-form", "note", f"The model returns {reader.form}.")
