"""Bold on a cell that loses to another in its column."""

import re
from collections import defaultdict
from collections.abc import Iterator

from claimforge.linter.draft import Draft
from claimforge.linter.results.result import Result, where
from claimforge.linter.results.tables import Table
from claimforge.linter.rules.rule import Flag, Rule

# Models that are shown for reference, and that bold usually passes over.
REFERENCE = re.compile(
    r"standard|natural|vanilla|nodefen|undefended|none|clean|baseline|normal|oracle|upperbound|teacher"
)
USUALLY = 2 / 3  # of a table's bold cells must be winners, unless its caption says that they are


def check(draft: Draft) -> Iterator[Flag]:
    for table in draft.tables:
        groups: dict[object, list[Result]] = defaultdict(list)
        for result in table.results:
            if result.get("model") and result.only("metric"):
                groups[result.key("model")].append(result)
        bold = {
            r: _winner(r, group, table)
            for group in groups.values()
            if len(group) > 1
            for r in group
            if _is_bold(r)
        }
        losers = {result: winner for result, winner in bold.items() if winner}
        declared = re.search(r"(?i)best[^.]*bold|bold[^.]*best", table.caption)
        counts = [len({result.value for result in group if _is_bold(result)}) for group in groups.values()]
        several_meanings = sum(count > 1 for count in counts) > max(1, len(groups) / 4)
        usually_best = len(bold) - len(losers) >= USUALLY * len(bold) and not _marks_a_model(table)
        if (declared or usually_best) and not several_meanings:
            for result, winner in losers.items():
                message = (
                    f"{result.written} is in bold, but {winner.written} at {where(winner.place)} is better"
                )
                yield Flag(RULE, result.place, message)


def _is_bold(result: Result) -> bool:
    return result.cell is not None and result.cell.bold


def _marks_a_model(table: Table) -> bool:
    """Whether bold picks out all the results of one model, and no others."""
    models = {result.only("model") for result in table.results if _is_bold(result)}
    return len(models) == 1 and all(
        _is_bold(result) for result in table.results if result.only("model") in models
    )


def _winner(result: Result, group: list[Result], table: Table) -> Result | None:
    """Where lines divide a table into blocks of several models, bold may be for the best of each."""

    def block(each: Result) -> int:
        return sum(each.cell is not None and rule <= each.cell.row for rule in table.block.rules)

    near = [other for other in group if block(other) == block(result)]
    spread = result.cell.deviation if result.cell else 0
    better = [
        other
        for other in (near if len(near) > 1 else group)
        if result.sign * (other.value - result.value) > spread + 1e-9
        and not REFERENCE.search(str(other.only("model")))
    ]
    return max(better, key=lambda other: result.sign * other.value, default=None)


RULE = Rule(
    code="CL305",
    name="bold-loser",
    summary="A cell is in bold, though another model does better in the same setting.",
    why="""Readers take bold for the best. It is checked where the caption says so, or where most of the table's bold
    cells are the best. A tie within the stated deviation passes, as does losing to an undefended model.""",
    help="Move the bold to the best cell, or say in the caption what it marks.",
    bad="The best is in bold.\n\n| Method | PGD accuracy |\n|---|---|\n| TRADES | 54.1 |\n| Ours | **53.5** |",
    good="The best is in bold.\n\n| Method | PGD accuracy |\n|---|---|\n| TRADES | **54.1** |\n| Ours | 53.5 |",
    status="contradicted",
)
