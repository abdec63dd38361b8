"""Compares two studies cell by cell."""

from collections.abc import Iterator
from dataclasses import dataclass

from claimforge.archive.comparing import compare
from claimforge.archive.comparison import Comparison, Concluded
from claimforge.claims.table import Entry, ResultsTable
from claimforge.claims.wording import counted, percent
from claimforge.evidence.schema import VERDICTS
from claimforge.evidence.study import WORST_CASE, StudyBundle


@dataclass(frozen=True)
class StudyComparison(Concluded):
    worst_cases: dict[str, Comparison]
    """For each model and bound that both studies have."""
    changed_attacks: list[str]
    added: list[str]
    removed: list[str]
    obstacles: list[str]
    regressions: list[str]
    alpha: float
    """The level of each test: the one given, divided by the number of worst cases."""

    def _lines(self) -> Iterator[str]:
        if self.worst_cases:
            yield f"Survivors in the worst case (exact McNemar for a fall, each at alpha = {self.alpha:.2g}):"
        for name, found in self.worst_cases.items():
            if paired := found.survivors:
                rows = f"; lost {len(paired.lost):,}, gained {len(paired.gained):,}, p = {paired.p_value:.2g}"
                moved = rows if paired.lost or paired.gained else ""
                yield f"  {name}: {paired.old:,} -> {paired.new:,} of {paired.rows:,}{moved}"
        changes = (
            c
            for found in self.worst_cases.values()
            for c in found.changes
            if c.name not in ("attack", "effort", "verdict")
        )
        sections = {
            "Changes": list(
                dict.fromkeys(f"{change.name}: {change.old} -> {change.new}" for change in changes)
            ),
            "Attacks": self.changed_attacks,
            "Only in the new study": self.added,
            "Only in the old study": self.removed,
            "Cautions": list(
                dict.fromkeys(text for found in self.worst_cases.values() for text in found.cautions)
            ),
        }
        for title, lines in sections.items():
            yield from [f"{title}:", *(f"  {line}" for line in lines)] if lines else ()


def compare_studies(old: StudyBundle, new: StudyBundle, alpha: float, strict: bool) -> StudyComparison:
    """Cells are matched by their names. Where each study has one model, its name does not matter."""
    tables = ResultsTable(old), ResultsTable(new)
    unnamed = all(len(table.models) == 1 for table in tables)
    before, after = (
        {("" if unnamed else e.model, str(e.bound), e.attack): e for e in table.entries.values()}
        for table in tables
    )
    pairs = [(before[key], after[key]) for key in after if key in before]
    worst = [(a, b) for a, b in pairs if a.attack == WORST_CASE]
    level = alpha / max(len(worst), 1)
    found = {str(b): compare(a.cells[0].bundle, b.cells[0].bundle, level, strict) for a, b in worst}
    regressions = [f"{name}: {text}" for name, each in found.items() for text in each.regressions]
    attacks = [(a, b) for a, b in pairs if a.attack != WORST_CASE]
    regressions += [f"{b}: {text}" for a, b in attacks if (text := _worsening(a, b))]
    obstacles = list(dict.fromkeys(text for each in found.values() for text in each.obstacles))
    return StudyComparison(
        worst_cases=found,
        changed_attacks=[f"{b}: {_state(a)} -> {_state(b)}" for a, b in attacks if _state(a) != _state(b)],
        added=[str(entry) for key, entry in after.items() if key not in before],
        removed=[str(entry) for key, entry in before.items() if key not in after],
        obstacles=obstacles if worst else ["they have no model and bound in common"],
        regressions=regressions,
        alpha=level,
    )


def _errors(entry: Entry) -> set[str]:
    return {f.code for cell in entry.cells for f in cell.evidence.findings if f.severity == "error"}


def _state(entry: Entry) -> str:
    causes = f" ({', '.join(sorted(_errors(entry)))})" if _errors(entry) else ""
    return f"{percent(entry.share)}, {entry.verdict}{causes}"


def _worsening(old: Entry, new: Entry) -> str | None:
    if VERDICTS.index(new.verdict) < VERDICTS.index(old.verdict):
        return f"the verdict went from {old.verdict} to {new.verdict}"
    added = sorted(_errors(new) - _errors(old))
    return f"{counted(len(added), 'new error')} ({', '.join(added)})" if added else None
