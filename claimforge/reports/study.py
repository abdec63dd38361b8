"""A study as the templates see it: page one, and each detail once. All of it is plain text."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from itertools import islice

from pydantic import JsonValue

from claimforge.claims import table_findings
from claimforge.claims.grid import Grid, grid_of, headline
from claimforge.claims.outcome import changed, outcome
from claimforge.claims.table import Bound, Difference, Entry, ResultsTable
from claimforge.claims.table_findings import StudyFinding
from claimforge.claims.wording import counted, listed, points
from claimforge.evidence.privacy import without_data
from claimforge.evidence.study import StudyBundle
from claimforge.reports import facts, reference, study_charts, summary
from claimforge.reports.canvas import Chart
from claimforge.reports.facts import Facts
from claimforge.reports.measurements import value_text
from claimforge.reports.part import Part
from claimforge.threat import norms

# What page one has room for.
MOST_ROWS, MOST_ATTACKS, MOST_CAUSES, MOST_NAMED = 10, 6, 4, 4
MOST_ROWS_UNRANKED = 14
# Later pages.
MOST_PICTURED, MOST_DIFFERENCES = 6, 60
STATUSES = ("crashed", "not run", "failed", "passed")


class StudyView:
    def __init__(self, bundle: StudyBundle, *, redact: bool) -> None:
        self.record, self.digest = bundle.record, bundle.digest
        self._bundle, self._redact = bundle, redact or bundle.redacted
        self.table = ResultsTable(bundle)
        self.parts = [self._part(self._pictured(model)) for model in self.table.models]
        """For each model, its worst case at the smallest bound that broke a row."""
        self.evidence = self.parts[0].evidence
        """For what all cells share: the sample, the domain and the settings."""
        self.findings = table_findings.findings(self.table)

    def _part(self, entry: Entry) -> Part:
        return Part(entry.cells[0].bundle, "", redact=self._redact)

    def _pictured(self, model: str) -> Entry:
        entries = [self.table.worst(model, bound) for bound in self.table.bounds]
        return next((entry for entry in entries if entry.evidence.result.broken), entries[-1])

    @property
    def attachment(self) -> bytes:
        """study.json and the evidence of each cell, as they may leave the auditor's hands."""
        audits = b",".join(without_data(cell.bundle.evidence_json) for cell in self._bundle.cells)
        return b'{"study": %b, "audits": [%b]}\n' % (self._bundle.study_json, audits)

    @property
    def headline(self) -> str:
        return headline(self.table)

    @cached_property
    def _series(self) -> list[Bound]:
        """The bounds of the norm in which a model lost most."""

        def most_broken(series: list[Bound]) -> int:
            return max(
                self.table.worst(model, series[-1]).evidence.result.broken for model in self.table.models
            )

        return max(self.table.series(), key=most_broken)

    @property
    def _largest(self) -> list[Entry]:
        """Each model's worst case at the largest of those bounds, most broken first."""
        entries = [self.table.worst(model, self._series[-1]) for model in self.table.models]
        return sorted((e for e in entries if e.shares), key=lambda entry: -entry.evidence.result.broken)

    @property
    def outcome(self) -> str:
        if not self._largest:
            return "No figure can be given at the largest bound"
        worst = self._largest[0].evidence
        text = outcome(worst)
        if len(self.table.models) > 1 and worst.result.broken:
            return text.replace(changed(worst), f"up to {changed(worst)}")
        return text

    @property
    def alarm(self) -> bool:
        return any(summary.mostly_broken(entry.evidence) for entry in self._largest)

    @property
    def outcome_by_model(self) -> str:
        entries, bound = self._largest, self._series[-1]
        counts = [
            f"{entry.evidence.result.broken:,} of {entry.evidence.result.clean_correct:,} for {entry.model}"
            for entry in entries[:MOST_NAMED]
        ]
        more = [f"fewer for {counted(len(entries) - MOST_NAMED, 'other')}"] * (len(entries) > MOST_NAMED)
        if not entries:
            return ""
        series, several = self._series, len(self.table.models) > 1
        largest = f", the largest bound{' in that norm' * (len(self.table.series()) > 1)}" * (len(series) > 1)
        said = (
            f"Within {bound}{largest}{',' if largest else ''} the counts are {listed([*counts, *more])}."
            if several
            else f"That is with changes to the inputs within {bound}{largest}."
        )
        smallest = (self.table.worst(model, series[0]) for model in self.table.models)
        most = max((entry.evidence.result.broken for entry in smallest if entry.shares), default=None)
        if largest and most is not None:
            said += f" Within the smallest, the {'highest ' * several}count is {most:,}."
        return said

    @property
    def explanation(self) -> str:
        done = (
            "Each figure of the evaluation was checked against a new search."
            if self.table.audited
            else "No evaluation was submitted, so the study checked its own search."
        )
        return f"{done} The verdict is about the test. It does not mean that a model is safe."

    @cached_property
    def front(self) -> Grid:
        """As much of the table as page one holds. The largest bound is always there."""
        bounds, room = self.table.bounds, max(1, MOST_ROWS // len(self.table.models))
        room = MOST_ROWS_UNRANKED if len(self.table.models) == 1 else room
        if len(bounds) > room:
            places = {round((len(bounds) - 1) * (1 - n / max(room - 1, 1))) for n in range(room)}
            bounds = [bounds[place] for place in sorted(places)]
        return grid_of(self.table, bounds, self.table.attacks[:MOST_ATTACKS])

    @cached_property
    def rest(self) -> list[Grid]:
        """The whole table, in as many parts as the page's width needs. Empty if page one has it all."""
        attacks = self.table.attacks
        starts = range(0, len(attacks) or 1, MOST_ATTACKS)
        grids = [grid_of(self.table, None, attacks[start : start + MOST_ATTACKS]) for start in starts]
        return [] if grids == [self.front] else grids

    @property
    def causes(self) -> list[tuple[int, StudyFinding]]:
        """Page one's findings, with their numbers."""
        serious = (
            (number, each)
            for number, each in enumerate(self.findings, 1)
            if each.finding.severity != "note" or each.finding.withholds
        )
        return list(islice(serious, MOST_CAUSES))

    @property
    def tallies(self) -> str:
        severities = Counter(each.finding.severity for each in self.findings)
        return ", ".join(counted(count, severity) for severity, count in severities.items())

    @property
    def ranking(self) -> str:
        """The best two models at the largest bound."""
        entries = sorted(self._largest, key=lambda entry: -(entry.share or 0))
        if len(entries) < 2:
            return ""
        if not (found := self.table.difference(entries[0].model, entries[1].model, entries[0].bound)):
            return ""
        close = sum(each.ahead is None for each in self.table.differences)
        call = "" if found.ahead else ", which is too close to call"
        total = len(self.table.differences)
        others = f" Too close to call: {close:,} of all {total:,} comparisons." * (total > 1)
        return (
            f"At {found.bound}, the worst case of {found.first} is {points(found.share)} above that of "
            f"{found.second} (95% interval {found.interval_text}){call}.{others}"
        )

    @property
    def differences(self) -> list[Difference]:
        """The model with more survivors comes first."""
        return [each.reversed() if each.share < 0 else each for each in self.table.differences][
            :MOST_DIFFERENCES
        ]

    @cached_property
    def curves(self) -> list[Chart]:
        return [study_charts.models(self.table, series) for series in self.table.series()]

    @cached_property
    def attack_curves(self) -> list[Chart]:
        table = self.table
        return [
            study_charts.attacks(table, model, series)
            for model in table.models[:MOST_PICTURED]
            for series in table.series()
            if table.attacks and len(series) > 1
        ]

    @property
    def worst_cases(self) -> list[Entry]:
        return [self.table.worst(model, bound) for model in self.table.models for bound in self.table.bounds]

    @property
    def attacker(self) -> Facts:
        bounds = "; ".join(
            f"{self._bounds(series)}, on {norms.NORMS[series[0].norm].meaning}"
            for series in self.table.series()
        )
        return [
            (label, bounds if label == "Bound" else text) for label, text in facts.attacker(self.evidence)
        ]

    def _bounds(self, series: list[Bound]) -> str:
        return listed([str(series[0]), *(str(bound).rpartition("= ")[2] for bound in series[1:])])

    def searches(self, model: str) -> str:
        """Those that were shown to work at some bound."""
        cases = (self.table.worst(model, bound).evidence for bound in self.table.bounds)
        names = (s.name for e in cases for s in e.sources if s.fired and s.role == "search")
        return listed(list(dict.fromkeys(names))) or "none"

    @property
    def attacks(self) -> Facts:
        """Each attack's form and settings. One that differs between cells is given as its range."""
        found = []
        for attack in self.table.attacks:
            runs = [a for e in self.table.audited if e.attack == attack and (a := e.evidence.audited)]
            names = dict.fromkeys(name for run in runs for name in run.settings)
            settings = [f"{name} {_spread([run.settings.get(name) for run in runs])}" for name in names]
            found.append(
                (attack, ". ".join(filter(None, [reference.FORMS[runs[0].form], ", ".join(settings)])))
            )
        return found

    @cached_property
    def checks(self) -> list[tuple[str, str, str, str]]:
        """Title, question, worst status, and where each status other than passed was met."""
        entries: dict[str, dict[str, list[Entry]]] = {}
        for entry in self.table.entries.values():
            for name, status in {(r.name, r.status): 0 for c in entry.cells for r in c.evidence.rungs}:
                entries.setdefault(name, {}).setdefault(status, []).append(entry)
        return [
            (
                *reference.check(name),
                min(by_status, key=STATUSES.index),
                " ".join(
                    f"{status.capitalize()}: {table_findings.where(self.table, by_status[status])}."
                    for status in STATUSES[:-1]
                    if status in by_status
                ),
            )
            for name, by_status in entries.items()
        ]

    @property
    def not_tested(self) -> Facts:
        gaps = {
            f"{reference.check(rung.name)[0]} ({rung.status})": rung.summary
            for cell in self._bundle.cells
            for rung in cell.evidence.rungs
            if rung.status in ("not run", "crashed")
        }
        return [*gaps.items(), *reference.beyond_the_audit({bound.norm for bound in self.table.bounds})]

    @property
    def settings(self) -> Facts:
        record, seeds = self.record, self.table.seeds
        own = {
            "Seed": f"{self.evidence.settings.seed}"
            + f"; attacks: {value_text([*seeds])}" * (len(seeds) > 1),
            "Run": f"{record.created}, in {facts.duration(record.seconds)}; {record.forward_passes:,} model passes",
        }
        by_model = ("Batch and cohort size", "Precision of the search")
        each = [dict(facts.settings(part.evidence)) for part in self.parts]
        own |= {label: "; ".join(dict.fromkeys(one[label] for one in each)) for label in by_model}
        return list((each[0] | own).items())

    @property
    def hashes(self) -> Facts:
        models = [(f"{p.evidence.model.name}", p.evidence.model.sha256) for p in self.parts]
        return [("Bundle", self.digest), ("Data", self.evidence.data.sha256), *models]


def _spread(values: list[JsonValue]) -> str:
    numbers = [value for value in values if isinstance(value, int | float) and not isinstance(value, bool)]
    if len(numbers) == len(values) and min(numbers) < max(numbers):
        return f"{value_text(min(numbers))} to {value_text(max(numbers))}"
    return " or ".join(dict.fromkeys(map(value_text, values)))
