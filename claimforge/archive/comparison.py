"""The result of comparing two bundles, and the words for it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from claimforge.archive.problems import row_list
from claimforge.claims.wording import percent
from claimforge.evidence.stores import printable


@dataclass(frozen=True)
class Change:
    name: str
    old: str
    new: str


@dataclass(frozen=True)
class Paired:
    """One yes-or-no outcome, on the rows that both audits evaluated."""

    rows: int
    old: int
    new: int
    lost: list[int]
    gained: list[int]
    p_value: float
    """Exact McNemar, one-sided: the chance of so many losses if losing and gaining were equally likely."""

    def lines(self, title: str) -> Iterator[str]:
        old, new = (f"{count:,} ({percent(count / self.rows)})" for count in (self.old, self.new))
        yield f"{title}: {old} -> {new} of {self.rows:,} paired rows"
        for verb, rows in (("lost", self.lost), ("gained", self.gained)):
            if rows:
                yield f"  {verb} {len(rows):,}: {row_list(rows)}"
        if self.lost or self.gained:
            yield f"  paired test for a fall (exact McNemar, one-sided): p = {self.p_value:.2g}"


class Concluded(ABC):
    """How a comparison of audits or of studies ends."""

    obstacles: list[str]
    regressions: list[str]

    @property
    def comparable(self) -> bool:
        return not self.obstacles

    @property
    def regressed(self) -> bool:
        return bool(self.regressions)

    def __str__(self) -> str:
        return "\n".join(map(printable, [*self._lines(), *self._conclusion()]))

    @abstractmethod
    def _lines(self) -> Iterator[str]: ...

    def _conclusion(self) -> Iterator[str]:
        yield ""
        if self.obstacles:
            yield f"The results cannot be compared: {'; '.join(self.obstacles)}."
        if self.regressions:
            yield f"REGRESSION: {'; '.join(self.regressions)}."
        elif self.comparable:
            yield "No regression."


@dataclass(frozen=True)
class Comparison(Concluded):
    changes: list[Change]
    """In verdict, scope and model."""
    new_findings: list[str]
    resolved_findings: list[str]
    obstacles: list[str]
    """Why the rows cannot be compared; empty when they can."""
    survivors: Paired | None
    clean_correct: Paired | None
    changed_rows: dict[int, tuple[str, str]]
    """The old and the new outcome, by row."""
    cautions: list[str]
    regressions: list[str]

    def _lines(self) -> Iterator[str]:
        yield "Changes:" if self.changes else "No change in verdict, scope or model."
        for change in self.changes:
            if len(change.old + change.new) < 80:
                yield f"  {change.name}: {change.old} -> {change.new}"
            else:
                yield from (f"  {change.name}:", f"    - {change.old}", f"    + {change.new}")
        yield "Findings:" if self.new_findings or self.resolved_findings else "No change in findings."
        yield from (f"  new       {text}" for text in self.new_findings)
        yield from (f"  resolved  {text}" for text in self.resolved_findings)
        if self.survivors and self.clean_correct:
            yield from self.survivors.lines("Survivors")
            yield from self.clean_correct.lines("Correct before attack")
        yield from (f"Caution: {text}." for text in self.cautions)
