"""A study's audits as a results table, and the comparisons between its models. It is derived, never stored."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from claimforge.claims import mcnemar
from claimforge.claims.wording import bound_text, eps_text, points, signed
from claimforge.evidence.schema import Evidence, NormName, Verdict
from claimforge.evidence.study import WORST_CASE, Cell, StudyBundle, worst_verdict

ALPHA = 0.05


class Bound(NamedTuple):
    norm: NormName
    eps: float

    def __str__(self) -> str:
        return bound_text(self.norm, self.eps)


def survivors(cell: Cell) -> int | None:
    """Of an attack: the correct rows that it did not validly break. None where that was not measured."""
    evidence = cell.evidence
    if evidence.verdict == "withheld":
        return None
    if cell.record.attack == WORST_CASE:
        return evidence.result.survivors
    valid = evidence.audited.valid_successes if evidence.audited else None
    return None if valid is None else evidence.result.clean_correct - valid


@dataclass(frozen=True)
class Entry:
    """One model under one attack at one bound, with an audit for each seed."""

    model: str
    bound: Bound
    attack: str
    cells: list[Cell]

    def __str__(self) -> str:
        return f"{self.model} at {self.bound}" + (
            "" if self.attack == WORST_CASE else f" under {self.attack}"
        )

    @property
    def evidence(self) -> Evidence:
        """Of the first seed that has the entry's verdict."""
        return next(cell.evidence for cell in self.cells if cell.evidence.verdict == self.verdict)

    @cached_property
    def verdict(self) -> Verdict:
        return worst_verdict(self.cells)

    @cached_property
    def shares(self) -> list[float]:
        """The accuracy that each seed leaves. Empty unless all were measured."""
        counts = [(survivors(cell), cell.evidence.result.examples) for cell in self.cells]
        shares = [count / rows for count, rows in counts if count is not None]
        return shares if len(shares) == len(counts) else []

    @property
    def share(self) -> float | None:
        return statistics.fmean(self.shares) if self.shares else None

    @property
    def deviation(self) -> float | None:
        """The standard deviation over the seeds."""
        return statistics.stdev(self.shares) if len(self.shares) > 1 else None

    @property
    def reported(self) -> float | None:
        figures = [
            a.reported for cell in self.cells if (a := cell.evidence.audited) and a.reported is not None
        ]
        return statistics.fmean(figures) if figures else None


class Difference(NamedTuple):
    """The first model's survivors less the second's, on the rows that both were evaluated on."""

    first: str
    second: str
    bound: Bound
    rows: int
    only_first: int
    only_second: int
    level: float = ALPHA
    """What `p_value` must be under. Holm's method lowers it where several pairs are compared at one bound."""

    @property
    def share(self) -> float:
        return (self.only_first - self.only_second) / self.rows

    @property
    def p_value(self) -> float:
        return mcnemar.two_sided(self.only_first, self.only_second)

    @property
    def interval(self) -> tuple[float, float]:
        """95%, by Bonett and Price's adjusted Wald method for paired proportions."""
        first, second = ((count + 1) / (self.rows + 2) for count in (self.only_first, self.only_second))
        half = 1.959964 * math.sqrt((first + second - (first - second) ** 2) / (self.rows + 2))
        return max(first - second - half, -1), min(first - second + half, 1)

    @property
    def interval_text(self) -> str:
        return f"{signed(self.interval[0])} to {points(self.interval[1])}"

    @property
    def p_text(self) -> str:
        return "< 0.001" if self.p_value < 0.001 else f"{self.p_value:.3f}"

    @property
    def ahead(self) -> str | None:
        """None when it is too close to call."""
        if self.p_value >= self.level:
            return None
        return self.first if self.share > 0 else self.second

    def reversed(self) -> Difference:
        return self._replace(
            first=self.second, second=self.first, only_first=self.only_second, only_second=self.only_first
        )


class ResultsTable:
    def __init__(self, study: StudyBundle) -> None:
        self.study = study
        self.entries: dict[tuple[str, Bound, str], Entry] = {}
        for cell in study.cells:
            key = cell.record.model, Bound(cell.record.norm, cell.record.eps), cell.record.attack
            self.entries.setdefault(key, Entry(*key, [])).cells.append(cell)
        self.models = list(dict.fromkeys(model for model, _, _ in self.entries))
        self.bounds = list(dict.fromkeys(bound for _, bound, _ in self.entries))
        self.attacks = list(dict.fromkeys(attack for _, _, attack in self.entries if attack != WORST_CASE))
        self.seeds = sorted({cell.record.seed for cell in study.cells if cell.record.seed is not None})

    def at(self, model: str, bound: Bound, attack: str = WORST_CASE) -> Entry | None:
        return self.entries.get((model, bound, attack))

    def worst(self, model: str, bound: Bound) -> Entry:
        return self.entries[model, bound, WORST_CASE]

    @property
    def audited(self) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.attack != WORST_CASE]

    def series(self) -> list[list[Bound]]:
        """The bounds of each norm, smallest first."""
        norms = dict.fromkeys(bound.norm for bound in self.bounds)
        return [sorted(bound for bound in self.bounds if bound.norm == norm) for norm in norms]

    def label(self, bound: Bound) -> str:
        """Without the norm, where there is only one."""
        return str(bound) if len(self.series()) > 1 else f"ε = {eps_text(bound.eps)}"

    def clean(self, model: str) -> float | None:
        evidence = self.worst(model, self.bounds[0]).evidence
        return None if evidence.claim is None else evidence.result.clean_correct / evidence.result.examples

    @cached_property
    def differences(self) -> list[Difference]:
        """In the worst case, for each pair of models at each bound."""
        return [each for bound in self.bounds for each in _holm(list(self._pairs(bound)))]

    def difference(self, first: str, second: str, bound: Bound) -> Difference | None:
        return self._both_ways.get((first, second, bound))

    @cached_property
    def _both_ways(self) -> dict[tuple[str, str, Bound], Difference]:
        return {each[:3]: each for found in self.differences for each in (found, found.reversed())}

    def _pairs(self, bound: Bound) -> Iterator[Difference]:
        entries = [entry for model in self.models if (entry := self.worst(model, bound)).shares]
        for first, second in combinations(entries, 2):
            a, b = (entry.cells[0].bundle.rows["outcome"] for entry in (first, second))
            both = (a != "excluded") & (b != "excluded")
            a, b = a[both] == "survivor", b[both] == "survivor"
            if both.any():
                yield Difference(
                    first.model, second.model, bound, len(a), int((a & ~b).sum()), int((b & ~a).sum())
                )


def _holm(pairs: Sequence[Difference]) -> list[Difference]:
    """Once one pair fails its level, so do all with a larger p."""
    levels, failed = {}, False
    for rank, pair in enumerate(sorted(pairs, key=lambda pair: pair.p_value)):
        levels[pair] = 0.0 if failed else ALPHA / (len(pairs) - rank)
        failed = pair.p_value >= levels[pair]
    return [pair._replace(level=levels[pair]) for pair in pairs]
