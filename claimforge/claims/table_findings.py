"""A study's findings: one for each cause behind its cells, and those that only a whole table shows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

from claimforge.claims.table import Bound, Entry, ResultsTable
from claimforge.claims.wording import counted, listed, percent, points
from claimforge.evidence.schema import Finding, Kind, Severity
from claimforge.evidence.study import WORST_CASE

SEVERITIES = ("error", "warning", "note")
# A figure must be off by this many rows, since a random start alone moves one or two.
FEWEST_ROWS = 3
ONE_STEP = re.compile(r"fgs?m|fast.?gradient", re.IGNORECASE)
MANUALS: dict[str, tuple[Kind, str, str]] = {
    "rises-with-bound": (
        "effort",
        "Accuracy rises with the bound",
        "A larger bound allows every smaller change, so the attack got worse and the model no better. Scale the step "
        "with the bound, and count each counterexample at every larger one.",
    ),
    "one-step-beats-many": (
        "gradient",
        "One step does better than many",
        "Check the iterative attack's step size and loss, and whether the model hides its gradient. Report the worst "
        "case over all attacks.",
    ),
    "ranking-reversed": (
        "aggregation",
        "The verified counts reverse a ranking",
        "Rank the models by their worst case, and only where the paired test separates them.",
    ),
    "clean-misreported": (
        "aggregation",
        "A reported clean accuracy is not the measured one",
        "Measure it again on this sample, through the model as it is served.",
    ),
}


@dataclass(frozen=True)
class StudyFinding:
    finding: Finding
    """For a cause, as the audit of the first entry states it."""
    entries: list[Entry]
    where: str
    consequences: tuple[Finding, ...] = ()
    of_table: bool = False
    """No single audit shows it."""

    @property
    def evidence_text(self) -> str:
        """The finding's message, and for a cause behind several cells, which of them it is about."""
        if self.of_table or len(self.entries) == 1:
            return self.finding.message
        return f"For example, {self.entries[0]}: {self.finding.message}"

    def __getattr__(self, name: str) -> object:
        if name in Finding.model_fields:
            return self.finding[name]
        raise AttributeError(name)


def findings(table: ResultsTable) -> list[StudyFinding]:
    """Errors first. Within a severity the table's own come first, then the cause behind most cells."""
    found = [*_of_table(table), *sorted(_causes(table), key=lambda each: -len(each.entries))]
    return sorted(
        found, key=lambda each: (not each.finding.withholds, SEVERITIES.index(each.finding.severity))
    )


def _causes(table: ResultsTable) -> Iterator[StudyFinding]:
    seen: dict[str, list[tuple[Finding, Entry, list[Finding]]]] = {}
    explained = {
        (entry.model, entry.bound, WORST_CASE, finding.code)
        for entry in table.audited
        for finding in entry.evidence.findings
        if finding.follows
    }
    for key, entry in table.entries.items():
        for cell in entry.cells:
            for finding in cell.evidence.findings:
                if finding.follows or (finding.severity != "error" and (*key, finding.code) in explained):
                    continue
                following = [each for each in cell.evidence.findings if each.follows == finding.code]
                seen.setdefault(finding.code, []).append((finding, entry, following))
    for cases in seen.values():
        severity = min((finding.severity for finding, _, _ in cases), key=SEVERITIES.index)
        cases = [case for case in cases if case[0].severity == severity]
        # The plainest example has no other error, and lies furthest from the worst case.
        cases.sort(key=lambda case: (_errors(case[1]), -_gap(table, case[1])))
        entries = list({id(entry): entry for _, entry, _ in cases}.values())
        yield StudyFinding(cases[0][0], entries, where(table, entries), tuple(cases[0][2]))


def _errors(entry: Entry) -> int:
    return sum(finding.severity == "error" for finding in entry.evidence.findings)


def _gap(table: ResultsTable, entry: Entry) -> float:
    worst, said = table.worst(entry.model, entry.bound).share, figure(entry)
    return 0.0 if worst is None or said is None else abs(said - worst)


def figure(entry: Entry) -> float | None:
    """What the user reported, or would have."""
    return entry.share if entry.reported is None else entry.reported


def where(table: ResultsTable, entries: list[Entry]) -> str:
    """Such as "FGSM on every model at every bound; PGD on Ours at ε = 8/255"."""
    covered = {(entry.model, entry.bound) for entry in entries if entry.attack != WORST_CASE}
    chosen = {id(e) for e in entries if e.attack != WORST_CASE or (e.model, e.bound) not in covered}
    bounds: dict[tuple[str, str], list[Bound]] = {}
    for entry in table.entries.values():
        if id(entry) in chosen:
            bounds.setdefault((entry.attack, entry.model), []).append(entry.bound)
    models: dict[tuple[str, str], list[str]] = {}
    for (attack, model), found in bounds.items():
        models.setdefault((attack, _bounds_text(table, found)), []).append(model)
    attacks: dict[tuple[str, str], list[str]] = {}
    for (attack, at), names in models.items():
        attacks.setdefault((_some(names, len(table.models), "every model"), at), []).append(attack)
    places = []
    for (on, at), names in attacks.items():
        by = _some([name for name in names if name != WORST_CASE], len(table.attacks), "every attack")
        places.append(
            f"{by if by and len(table.models) == 1 else ' on '.join(filter(None, (by, on)))} at {at}"
        )
    return "; ".join(places)


def _bounds_text(table: ResultsTable, bounds: list[Bound]) -> str:
    if len(bounds) == len(table.bounds) > 1:
        return "every bound"
    labels = [table.label(bounds[0]), *(table.label(bound).removeprefix("ε = ") for bound in bounds[1:])]
    start = table.bounds.index(bounds[0])
    in_a_row = table.bounds[start : start + len(bounds)] == bounds and bounds[0].norm == bounds[-1].norm
    return f"{labels[0]} to {labels[-1]}" if in_a_row and len(bounds) > 3 else listed(labels)


def _some(names: list[str], total: int, everything: str) -> str:
    return everything if len(names) == total > 1 else listed(names)


def _of_table(table: ResultsTable) -> Iterator[StudyFinding]:
    checks = {
        "ranking-reversed": _reversals,
        "rises-with-bound": _rises,
        "one-step-beats-many": _one_step_wins,
        "clean-misreported": _clean_figures,
    }
    for code, check in checks.items():
        if cases := sorted(check(table), key=lambda case: -case[0]):
            kind, title, remedy = MANUALS[code]
            more = f" The table has {counted(len(cases) - 1, 'more such case')}." if len(cases) > 1 else ""
            severity: Severity = "warning"
            finding = Finding(
                code=code,
                kind=kind,
                severity=severity,
                title=title,
                message=cases[0][2] + more,
                remedy=remedy,
                rung="table",
            )
            entries = list({id(entry): entry for _, entry, _ in cases}.values())
            yield StudyFinding(finding, entries, where(table, entries), of_table=True)


Cases = Iterator[tuple[float, Entry, str]]
"""Each with its size, the entry at fault, and a sentence."""


def _excess(higher: Entry, lower: Entry) -> tuple[float, str, str] | None:
    """Where the first figure exceeds the second by more than noise: as reported if so, or else as recounted."""
    rows = higher.evidence.result.examples
    for high, low in ((higher.reported, lower.reported), (higher.share, lower.share)):
        if high is not None and low is not None and (high - low) * rows >= FEWEST_ROWS - 1e-6:
            return high - low, percent(high), percent(low)
    return None


def _rises(table: ResultsTable) -> Cases:
    for series in table.series():
        for model in table.models:
            for attack in table.attacks:
                entries = [entry for bound in series if (entry := table.at(model, bound, attack))]
                for number, larger in enumerate(entries):
                    rises = [
                        (found, smaller)
                        for smaller in entries[:number]
                        if (found := _excess(larger, smaller))
                    ]
                    if rises:
                        (size, high, low), smaller = max(rises, key=lambda rise: rise[0][0])
                        said = f"{low} at {table.label(smaller.bound)}, but {high} at {table.label(larger.bound)}"
                        yield size, larger, f"Under {attack}, the figure for {model} is {said}."


def _steps(entry: Entry) -> int | None:
    audited = entry.evidence.audited
    settings = audited.settings if audited else {}
    stated = next(
        (settings[name] for name in ("max_iter", "steps") if isinstance(settings.get(name), int)), None
    )
    if isinstance(stated, int):
        return stated
    iterative = re.search(r"pgd|bim|iterat|\b[a-z]{1,2}-?fgsm", entry.attack, re.IGNORECASE) and not re.match(
        r"[rnf]\W?fgsm", entry.attack, re.IGNORECASE
    )
    return (
        2
        if iterative
        else 1
        if ONE_STEP.search(entry.attack) or (audited and "minimal" in settings)
        else None
    )


def _one_step_wins(table: ResultsTable) -> Cases:
    for many in table.audited:
        for attack in table.attacks if (_steps(many) or 0) > 1 else ():
            one = table.at(many.model, many.bound, attack)
            if one and _steps(one) == 1 and (found := _excess(many, one)):
                size, high, low = found
                place = f"{many.model} at {table.label(many.bound)}"
                yield (
                    size,
                    many,
                    f"For {place}, the figure is {low} under {attack}, but {high} under {many.attack}.",
                )


def _reversals(table: ResultsTable) -> Cases:
    """Each model is ranked by its lowest figure, as a reader would rank it."""
    for bound in table.bounds:
        for first, second in permutations(table.models, 2):
            pairs = [
                (table.at(first, bound, attack), table.at(second, bound, attack)) for attack in table.attacks
            ]
            both = [(a, b) for a, b in pairs if a and b and figure(a) is not None and figure(b) is not None]
            difference = table.difference(first, second, bound)
            if not both or difference is None or difference.share >= 0:
                continue
            ahead, behind = (
                min(side, key=lambda entry: figure(entry) or 0) for side in zip(*both, strict=True)
            )
            if (lead := (figure(ahead) or 0) - (figure(behind) or 0)) > 1e-9:
                call = "" if difference.ahead else ", which is too close to call"
                yield (
                    lead - difference.share,
                    table.worst(first, bound),
                    f"At {table.label(bound)} the attacks' figures put {first} {points(lead)} ahead of {second}, but "
                    f"the verified counts put it {points(-difference.share)} behind{call}.",
                )


def _clean_figures(table: ResultsTable) -> Cases:
    for model, reported in table.study.record.reported_clean.items():
        entry, measured = table.worst(model, table.bounds[0]), table.clean(model)
        data = entry.evidence.data
        # A figure for the whole data differs from that of a subsample by chance.
        chance = (
            3 * (max(reported * (1 - reported), 1 / data.rows) / data.rows) ** 0.5 if data.drawn_from else 0
        )
        if measured is not None and (off := abs(reported - measured)) > 0.005 + 1 / data.rows + chance:
            said = f"is reported as {percent(reported)}, but is {percent(measured)} on this sample"
            yield off, entry, f"The clean accuracy of {model} {said}."
