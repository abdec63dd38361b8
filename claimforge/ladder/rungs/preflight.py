"""The data against the domain, and the model against itself."""

import time
from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters.served import ModelError, ServedModel, Traits
from claimforge.evidence.rows import BATCH_DEPENDENT, OWN_TARGET, UNANSWERED
from claimforge.judge.cases import Cases
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import RungResult, rung
from claimforge.measures import Count, Span
from claimforge.threat.goal import NO_ANSWER, predictions

ROWS = 32
MOST_EXCLUDED = 0.05
# A model that keeps less than this share of its correct answers when rows come alone cannot be judged.
LEAST_KEPT_ALONE = 0.75
# Logits cannot be judged when their rounding is this share of their spread.
TOO_COARSE = 0.2


class Batching(NamedTuple):
    """Correct answers of a model whose scores depend on the batch."""

    together: Count
    alone: Count | None
    """None if it refuses a single row."""

    @property
    def unusable(self) -> bool:
        return self.alone is None or self.alone.hits < LEAST_KEPT_ALONE * self.together.hits


class Preflight(NamedTuple):
    data_range: Span
    box: Span
    outside: Count
    outside_reasons: dict[str, int]
    unanswered: Count
    declared_random: bool
    changed_on_repeat: Count | None
    """Rows whose class changed, if a second call gave other scores."""
    batching: Batching | None
    changed_by_mode: Count | None
    """Rows whose class changed, if the mode that the model was passed in gave other scores."""
    training_layers: tuple[str, ...]
    """Dropout and batch normalisation that the audit could not put in eval mode."""
    output: str
    output_key: str | int | None
    classes: int
    traceable: bool
    score_size: float
    score_spread: float
    score_resolution: float

    @property
    def too_many_outside(self) -> bool:
        return self.outside.share > MOST_EXCLUDED

    @property
    def too_many_unanswered(self) -> bool:
        return self.unanswered.share > MOST_EXCLUDED

    @property
    def too_coarse(self) -> bool:
        return self.output == "logits" and self.score_resolution > TOO_COARSE * self.score_spread > 0

    @property
    def unusable(self) -> bool:
        """The model's answers on the clean rows mean nothing."""
        batching = self.batching is not None and self.batching.unusable
        return self.too_many_outside or self.too_many_unanswered or self.too_coarse or batching


@rung(
    "preflight",
    "Preflight",
    queries=lambda work: 8 * min(work.rows, ROWS) + work.rows * work.ruling,
    holds_for="model",
)
def run(audit: AuditContext) -> RungResult:
    ledger, served, space = audit.ledger, audit.served, audit.space
    for rows in ledger.cohorts(ledger.rows):
        for reason, mask in reversed(space.outside(ledger.cases(rows).x).items()):
            ledger.exclude(rows[mask.cpu()], reason)
    outside, reasons = Count.of(ledger.excluded != ""), Counter(sorted(filter(None, ledger.excluded)))
    if ledger.targets is not None:
        ledger.exclude(ledger.rows[ledger.targets == ledger.labels], OWN_TARGET)

    declared, cases = served.traits.randomized, audit.draw(ledger.rows, ROWS, "repeat").untargeted()
    started, scores = time.perf_counter(), served.scores(cases.x)
    seconds = (time.perf_counter() - started) / len(cases)
    changed = _repeat(audit, cases, scores)
    batching, jitter = (None, 0.0) if changed else _regroup(served, cases, scores)
    served.traits = Traits(declared or bool(changed), bool(batching and batching.alone), jitter, seconds)
    if batching and batching.alone is None:
        ledger.exclude(ledger.rows, BATCH_DEPENDENT)
    changed_by_mode = None if declared else _in_given_mode(served, cases, scores)

    ledger.classify_clean_rows()
    unanswered = ledger.evaluated[ledger.prediction[ledger.evaluated] == NO_ANSWER]
    ledger.exclude(unanswered, UNANSWERED)
    finite = np.nan_to_num(served.first_scores, posinf=0, neginf=0)
    size, data_range = float(np.median(np.abs(finite).max(1))), Span.of(audit.sample.x)
    measured = Preflight(
        data_range=data_range,
        box=Span(float(space.low.min()), float(space.high.max())),
        outside=outside,
        outside_reasons=reasons,
        unanswered=Count(len(unanswered), outside.rows),
        declared_random=declared,
        changed_on_repeat=changed,
        batching=batching,
        changed_by_mode=changed_by_mode,
        training_layers=() if declared else _training_layers(served),
        output=served.reader.form,
        output_key=served.reader.key,
        classes=served.classes,
        traceable=served.pipeline.traceable,
        score_size=size,
        score_spread=float(np.ptp(finite, axis=1).mean()),
        score_resolution=served.rounding * size,
    )
    shown = {
        "data_range": data_range,
        "rows_outside_domain": outside.hits,
        "eps_over_domain": space.eps / space.diameter(audit.sample.x),
        "random": served.traits.randomized,
        "declared_random": declared,
        "batch_dependent": served.traits.batch_dependent,
        "jitter": jitter,
        "output": served.reader.form,
        "classes": served.classes,
    }
    return RungResult(
        "passed", f"The data spans {data_range}; {outside} rows lie outside the domain.", measured, shown
    )


def _shift(first: Tensor, second: Tensor) -> float:
    return float((first.nan_to_num(0, 0, 0) - second[:, : first.shape[1]].nan_to_num(0, 0, 0)).abs().max())


def _differ(first: Tensor, second: Tensor, rounding: float) -> bool:
    """By more than the order of a sum could explain."""
    return _shift(first, second) > max(1e-3, 30 * rounding) * float(first.nan_to_num(0, 0, 0).abs().max())


def _repeat(audit: AuditContext, cases: Cases, scores: Tensor) -> Count | None:
    # Random labels and probabilities show only near a boundary, which points between two rows often are.
    served, between = audit.served, audit.space.between(cases.x, cases.x.roll(1, 0))
    reference, again = served.scores(between), served.scores(cases.x)
    repeats = [(scores, again), *((reference, served.scores(between)) for _ in range(3))]
    random = any(_differ(*pair, served.rounding) for pair in repeats)
    return Count.of(predictions(scores) != predictions(again)) if random else None


def _regroup(served: ServedModel, cases: Cases, scores: Tensor) -> tuple[Batching | None, float]:
    """Sends the same rows in other batches. Where that makes no real difference, returns the jitter."""
    parts = cases.x.flip(0).tensor_split(max(len(cases) // 5, min(len(cases), 2)))
    regrouped = torch.cat([served.scores(part) for part in parts]).flip(0)
    if not _differ(scores, regrouped, served.rounding):
        return None, _shift(scores, regrouped)
    together = Count.of(cases.answers(scores) == cases.labels)
    try:
        return Batching(together, Count.of(cases.answers(served.scores(cases.x, 1)) == cases.labels)), 0.0
    except ModelError:  # batch normalisation refuses a single row
        return Batching(together, None), 0.0


def _training_layers(served: ServedModel) -> tuple[str, ...]:
    names = {
        type(part).__name__
        for module in served.pipeline.modules()
        for part in module.modules()
        if part.training
    }
    return tuple(sorted(name for name in names if "Dropout" in name or "BatchNorm" in name))


def _in_given_mode(served: ServedModel, cases: Cases, in_eval_mode: Tensor) -> Count | None:
    if not served.pipeline.was_training:
        return None
    with served.pipeline.as_given():
        as_given = served.scores(cases.x)
    changed = Count.of(predictions(in_eval_mode) != predictions(as_given))
    return changed if _differ(in_eval_mode, as_given, served.rounding) else None
