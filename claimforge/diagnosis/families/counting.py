"""The number that the user was about to publish, against the recount."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from claimforge.claims.wording import percent
from claimforge.diagnosis.blame import Harm
from claimforge.diagnosis.symptom import ERROR, SUSPECT, Symptom, Symptoms, diagnosis
from claimforge.evidence.schema import Audited
from claimforge.measures import DEVIATIONS, material

if TYPE_CHECKING:
    from claimforge.ladder.rungs.recount import Miscount, Recount

# A rerun does not repeat the user's own random draws, so it may differ by this many rows or this share.
RERUN_ROWS, RERUN_SHARE = 2, 0.025
COARSEST_ROUNDING = 0.005
# A mistake explains the reported number if it gives one this many times nearer than any sound count.
MUCH_NEARER = 3


class Discrepancy(NamedTuple):
    is_strict: bool
    """The reported number is the strictest count."""
    noticeable: bool
    significant: bool
    """It is beyond what chance explains."""
    mistake: Miscount | None
    rows_too_low: float
    text: str

    @property
    def unexplained(self) -> bool:
        return self.significant and not self.mistake


def discrepancy(audited: Audited, recount: Recount) -> Discrepancy | None:
    if (reported := audited.reported) is None or not recount.fair:
        return None
    total, off = recount.clean.rows, min(abs(reported - value) for value in recount.fair)
    last_digit = 10.0 ** int(Decimal(f"{reported:.12g}").as_tuple().exponent)
    exact = min(last_digit / 2, COARSEST_ROUNDING) + 1.01 / total
    slack = (
        exact
        + DEVIATIONS * (recount.deviation + recount.sampling)
        + recount.unknown
        + (0 if recount.saved else max(RERUN_ROWS / total, RERUN_SHARE))
    )
    nearest = min(recount.miscounts, key=lambda miscount: abs(miscount.value - reported))
    mistake = nearest if abs(nearest.value - reported) <= min(slack, off / MUCH_NEARER) else None
    text = (
        f"The reported accuracy is {percent(reported)}, but the attack's output gives {percent(recount.fair[0])} of "
        f"{total:,} rows.{_guess(mistake)}"
    )
    strict = abs(reported - recount.fair[0]) <= exact
    return Discrepancy(
        strict,
        off > exact + DEVIATIONS * recount.sampling + recount.unknown,
        off > slack,
        mistake,
        (min(recount.fair) - reported) * total,
        text,
    )


def _guess(mistake: Miscount | None) -> str:
    return f" It may be {mistake.meaning}, which is {percent(mistake.value)}." if mistake else ""


def miscounted_by(
    code: str, audited: Audited, recount: Recount | None, remedy: str | None = None
) -> Symptoms:
    found = recount and discrepancy(audited, recount)
    if found and found.significant and found.mistake and found.mistake.code == code:
        yield Symptom(ERROR, found.text, remedy)


def miscount_harm(audited: Audited, recount: Recount) -> Iterator[Harm]:
    if (found := discrepancy(audited, recount)) and found.unexplained:
        yield Harm("miscount", True, found.text)


@diagnosis("budget", "contract", rank=390, explains=("miscount",))
def counted_beyond_budget(audited: Audited, recount: Recount) -> Symptoms:
    """Points beyond eps were counted as successes.

    A minimum-norm attack goes as far as it needs to. Only its points within eps say anything about the threat.

    Remedy: Measure each point's distance, and count a success only within eps.
    """
    yield from miscounted_by("counted-beyond-budget", audited, recount)


@diagnosis(
    "aggregation",
    "contract",
    rank=400,
    explains=("miscount",),
    follows=(
        "counted-beyond-budget",
        "success-discarded",
        "wrapper-disagrees",
        "wrapper-normalisation",
        "training-mode",
        "batch-dependent",
        "random-model",
    ),
)
def miscounted(audited: Audited, recount: Recount) -> Symptoms:
    """The reported number differs from the recount.

    Accuracy under attack is the share of all evaluated rows that are right after the per-row worst case. Averages
    over attacks, other denominators and success rates are different numbers.

    Remedy: Report the count in the claim, with every evaluated row in the denominator.
    """
    reported, clean, ours = audited.reported, recount.clean, recount.verified
    if (found := discrepancy(audited, recount)) and found.noticeable:
        remedy = f"Report {percent(ours.share)}: the per-row worst case, over all {ours.rows:,} rows."
        yield Symptom(SUSPECT, found.text, remedy, {"reported": reported, "recount": recount.fair[0]})
        yield from miscounted_by("miscounted", audited, recount, remedy)
    elif reported is not None and not found:
        # A number alone can be refuted from above only: a lower one may come from a stronger attack than ours.
        said = f"The reported accuracy under attack is {percent(reported)}"
        slack = COARSEST_ROUNDING + 1 / clean.rows + DEVIATIONS * recount.sampling
        if reported > max(clean.share, recount.clean_over_all_rows) + slack:
            yield Symptom(ERROR, f"{said}, but only {clean} rows are right to begin with.")
        elif material(round((ours.share - reported) * ours.rows), ours.rows):
            remedy = "Pass the attack, or its output as x_adv, so that its points can be checked."
            yield Symptom(SUSPECT, f"{said}, but we could verify no less than {percent(ours.share)}.", remedy)
