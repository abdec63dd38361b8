"""A study's table of reported against verified, and its verdict in words. The terminal and every report show these."""

from typing import NamedTuple

from claimforge.claims.outcome import can_reject
from claimforge.claims.table import Bound, Entry, ResultsTable
from claimforge.claims.wording import counted, eps_text, percent
from claimforge.evidence.study import WORST_CASE

MARKS = {"stands": "", "overturned": "†", "withheld": "‡"}


class Field(NamedTuple):
    figure: str
    kind: str = "label"
    """label, clean, a verdict, or worst."""
    beside: str = ""
    """The recount beside a reported figure, or the spread over seeds."""

    @property
    def mark(self) -> str:
        return MARKS.get(self.kind, "")

    @property
    def text(self) -> str:
        return f"{self.figure}{self.mark} {self.beside}".strip()


class Grid(NamedTuple):
    """A row for each model and bound, and a column for each attack."""

    head: list[str]
    rows: list[list[Field]]
    legend: str


def bare(share: float | None) -> str:
    """A percentage without its sign."""
    return "–" if share is None else percent(share).removesuffix("%")


def grid_of(table: ResultsTable, bounds: list[Bound] | None = None, attacks: list[str] | None = None) -> Grid:
    attacks = table.attacks if attacks is None else attacks
    one_norm, rows = len(table.series()) == 1, []
    for model in table.models:
        for number, bound in enumerate(bounds or table.bounds):
            clean = _beside(table.study.record.reported_clean.get(model), table.clean(model), "clean")
            rows.append(
                [
                    Field("" if number else model),
                    Field("", "clean") if number else clean,
                    Field(eps_text(bound.eps) if one_norm else str(bound)),
                    *(_field(table.at(model, bound, attack)) for attack in attacks),
                    _worst(table.worst(model, bound)),
                ]
            )
    bound_heading = str(table.bounds[0]).partition(" =")[0] if one_norm else "Bound"
    return Grid(["Model", "Clean", bound_heading, *attacks, "Verified"], rows, _legend(table))


def _beside(reported: float | None, measured: float | None, kind: str) -> Field:
    if reported is None:
        return Field(bare(measured), kind)
    return Field(bare(reported), kind, "" if bare(measured) == bare(reported) else f"({bare(measured)})")


def _field(entry: Entry | None) -> Field:
    if entry is None:
        return Field("–", "stands")
    field = _beside(entry.reported, entry.share, entry.verdict)
    if entry.reported is None and entry.deviation is not None:
        return field._replace(beside=f"± {100 * entry.deviation:.1f}")
    return field if entry.shares else field._replace(beside="")


def _worst(entry: Entry) -> Field:
    return Field(bare(entry.share), "worst" if entry.shares else "withheld")


def _legend(table: ResultsTable) -> str:
    entries, sample = (
        table.entries.values(),
        table.worst(table.models[0], table.bounds[0]).evidence.scope.sample,
    )
    threat = next(iter(entries)).evidence.threat
    what = "still answered correctly" + f" among the top {threat.top_k}" * (threat.top_k > 1)
    if threat.targeted:
        what = "correct and not led to the target"
    elif any(can_reject(entry.evidence) for entry in entries):
        what = f"correct before attack, and then {what.removeprefix('still ')} or rejected"
    said = [f"Each figure is the percentage {what}, of {sample}."]
    means = f", as the mean of {len(table.seeds)} seeds" if len(table.seeds) > 1 else ""
    if any(entry.reported is not None for entry in entries):
        said.append(
            f"An attack's column has the reported figure, and in brackets the recount where it differs{means}."
        )
    elif table.attacks:
        spread = " ± their standard deviation" if means else ""
        said.append(f"An attack's column has what its valid successes leave{means}{spread}.")
    said.append(f"Verified is the {WORST_CASE} of each input over every attack and search.")
    results = [table.worst(model, bound).evidence.result for model in table.models for bound in table.bounds]
    if exact := sum(0 < result.proved == result.survivors for result in results):
        said.append(
            f"A solver settled every survivor in {exact:,} of those {len(results):,}, so they are exact."
        )
    verdicts = {entry.verdict for entry in entries}
    if "overturned" in verdicts:
        said.append("† Overturned: cite the verified figure in its place.")
    if "withheld" in verdicts:
        said.append("‡ Withheld: no figure can be given.")
    return " ".join(said)


def headline(table: ResultsTable) -> str:
    """Whether the evaluation can be trusted."""
    entries = table.audited or list(table.entries.values())
    faulty, noun = (
        sum(entry.verdict != "stands" for entry in entries),
        "figure" if table.audited else "measurement",
    )
    if all(entry.verdict == "withheld" for entry in table.entries.values()):
        return "No result can be given"
    if not faulty:
        return f"No error was found in {'the' if len(entries) == 1 else 'any of the'} {counted(len(entries), noun)}"
    if len(entries) == 1:
        return f"The {noun} cannot be relied on"
    if faulty == len(entries):
        return f"None of the {counted(faulty, noun)} can be relied on"
    return f"{faulty:,} of the {counted(len(entries), noun)} cannot be relied on"
