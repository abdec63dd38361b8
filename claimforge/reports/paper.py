"""What a paper takes from a study: its table in the usual shape, and values under names that TeX can read."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from claimforge.claims.grid import MARKS, bare
from claimforge.claims.macros import named
from claimforge.claims.outcome import attack_in_short, wrapper_in_short
from claimforge.claims.table import Bound, Entry, ResultsTable
from claimforge.claims.wording import NORMS, eps_text, listed
from claimforge.reports.escaping import Written, visible

ARGUMENTS = {
    **dict.fromkeys(("cfResult", "cfSpread", "cfDifference", "cfDifferenceInterval", "cfPValue"), 3),
    **dict.fromkeys(("cfInterval", "cfClaimOf", "cfShortClaimOf"), 2),
    "cfClean": 1,
    "cfTable": 0,
}
# TeX acts on these before a macro sees them.
UNTYPABLE = re.compile(r"[\\{}%#^~]")


class Figure(NamedTuple):
    text: str
    mark: str = ""
    bold: bool = False


def key(*parts: str) -> Written:
    return Written("|".join(" ".join(UNTYPABLE.sub("", visible(part)).split()) for part in parts))


def definitions(tables: Sequence[ResultsTable]) -> list[tuple[Written, str]]:
    return [(key(*name), value) for table in tables for name, value in named(table).items()]


def rows(table: ResultsTable, bound: Bound) -> list[list[Figure]]:
    """For each model: its name, the clean accuracy, each attack, and the worst case."""
    found = []
    for model in table.models:
        rivals = [table.difference(model, other, bound) for other in table.models if other != model]
        best = bool(rivals) and all(each and each.ahead == model for each in rivals)
        attacks = [_figure(table.at(model, bound, attack)) for attack in table.attacks]
        worst = Figure(bare(table.worst(model, bound).share), bold=best)
        found.append([Figure(model), Figure(bare(table.clean(model))), *attacks, worst])
    return found


def _figure(entry: Entry | None) -> Figure:
    if entry is None or entry.share is None:
        return Figure(bare(None))
    spread = "" if entry.deviation is None else f" ± {100 * entry.deviation:.1f}"
    return Figure(bare(entry.share) + spread, MARKS[entry.verdict])


def bound_heading(table: ResultsTable) -> str:
    return "Bound" if len(table.series()) > 1 else f"{NORMS[table.bounds[0].norm]} ε"


def bound_label(table: ResultsTable, bound: Bound) -> str:
    return str(bound) if len(table.series()) > 1 else eps_text(bound.eps)


def caption(table: ResultsTable) -> str:
    """With the parts of the claim that the table's headings do not give."""
    entries = [table.worst(model, bound) for model in table.models for bound in table.bounds]
    if not (cases := [entry.evidence for entry in entries if entry.shares]):
        return "No result can be given."
    first, threat = cases[0], cases[0].threat
    what = (
        "Share of inputs (%) short of the target under a targeted goal,"
        if threat.targeted
        else "Accuracy (%)"
    )
    if threat.top_k > 1:
        what = f"Top-{threat.top_k} accuracy (%)"
    efforts = []
    for unit in dict.fromkeys(case.scope.effort.unit for case in cases):
        medians = sorted({case.scope.effort.median for case in cases if case.scope.effort.unit == unit})
        efforts.append(f"{' to '.join(dict.fromkeys(f'{n:,}' for n in (medians[0], medians[-1])))} {unit}")
    searches = listed(
        list(dict.fromkeys(re.sub(r" and \d+ other attacks?$", "", attack_in_short(c)) for c in cases))
    )
    said = [f"{what} on {first.scope.sample} ({wrapper_in_short(first)})."]
    if len(table.seeds) > 1:
        said.append(f"Attacks give the mean ± standard deviation of {len(table.seeds)} seeds.")
    said.append(
        f"The worst case is taken for each input over all the attacks that were run, with {searches} (median "
        f"{' or '.join(efforts)} per survivor)."
    )
    if any(row[-1].bold for bound in table.bounds for row in rows(table, bound)):
        said.append("Bold: above every other model in a paired test at 0.05.")
    if any(entry.verdict == "overturned" and entry.shares for entry in table.audited):
        said.append("† The audit found an error in this attack’s evaluation.")
    return " ".join(said)
