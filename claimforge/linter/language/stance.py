"""Whether the authors assert a phrase in their own voice, or deny, wish, define, quote or attribute it."""

from typing import Literal

from claimforge.linter.language.attribution import is_attributed, is_title
from claimforge.linter.language.draft import Statement
from claimforge.linter.language.patterns import Match, Patterns
from claimforge.linter.language.supposition import is_supposed

Stance = Literal["asserted", "softened", "denied", "supposed", "defined", "quoted", "attributed"]

DISCLAIMER = Patterns("NEG ~5 WORTH|EPISTEMIC", "WORTH ~1 nothing|little")
FOUND_NONE = Patterns("FIND no ~1 HIT")  # in "that we found no bypass shows ...", nothing is denied
NO_MODEL = Patterns("no|none|neither ~3 MODEL|PRODUCT ~6 COPULA|CAN|RESIST")
GLOSS = Patterns("robust|secure|resistant|robustness ?MODEL :|— !#|achieved|solved|yes|confirmed|our|the|it")
NEGATION_REACH = 7  # words. "No" and "without" mostly govern just the noun after them.
DETERMINER_REACH = 2


def stance(statement: Statement, match: Match) -> Stance:
    if (
        statement.frame == "quoted"
        or statement.is_quoted(match.start, match.end)
        or is_title(statement, match)
    ):
        return "quoted"
    if is_attributed(statement, match):
        return "attributed"
    if statement.frame == "denied" or _is_disclaimed(statement, match) or _is_negated(statement, match):
        return "denied"
    if is_supposed(statement, match):
        return "supposed"
    start, end = statement.statement(match.start)
    if statement.frame == "defined" or statement.has("DEFINE", start, end) or GLOSS.occurs(statement, 0, 1):
        return "defined"
    return "softened" if match.skipped(statement, "SOFTEN", start) else "asserted"


def _is_disclaimed(statement: Statement, match: Match) -> bool:
    """As in "we do not claim that", "it is a myth that", and "... remains to be shown"."""
    start = statement.statement(match.start)[0]
    clause, clause_end = statement.clause(match.start)
    if match.skipped(statement, "DENY", start) or statement.has("REFUTED", match.end, clause_end):
        return True
    for found in DISCLAIMER.search(statement, start, match.end):
        if found.start in match.used or FOUND_NONE.covers(statement, found.start):
            continue
        introduces = found.start >= clause or statement.has("that|:", found.end, found.end + 2)
        if introduces and not statement.has(",", found.end, found.end + 1):
            return True
    return False


def _is_negated(statement: Statement, match: Match) -> bool:
    start, clause = statement.statement(match.start)[0], statement.clause(match.start)[0]
    if statement.has("not", clause - 1, clause) or NO_MODEL.occurs(statement, start, start + 1):
        return True
    return any(_reaches(statement, *found, match) for found in match.skipped(statement, "NEG", clause))


def _reaches(statement: Statement, start: int, end: int, match: Match) -> bool:
    if start > match.start:
        return True
    if FOUND_NONE.covers(statement, start) and statement.has("CONCLUDE", end, match.start):
        return False
    if statement.has(",|(|)|and", end, match.start):
        return False
    determiner = statement.words[start] in ("no", "without", "zero")
    is_short = determiner and not statement.has("MODEL|longer|one", start + 1, end + 2)
    return match.start - end < (DETERMINER_REACH if is_short else NEGATION_REACH)
