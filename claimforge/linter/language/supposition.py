"""Whether a phrase is only asked, wished, supposed, demanded or aimed at."""

from claimforge.linter.language.draft import Statement
from claimforge.linter.language.patterns import Match, Patterns

FULFILLED = Patterns("WISH ~1 achieved|accomplished|met|confirmed", "achieved|met|confirm|confirms ~2 WISH")
FINDING = Patterns("INFERENCE", "and|we|results ~1 CONCLUDE|found|find")
# "Could not" is the past of "cannot", and "so it must be safe" is no demand.
NO_HEDGE = Patterns("could not !be", "INFERENCE ~4 must", "even if")
PROCEDURE = Patterns("CHOOSE the|a|which|for ?most|more|best SAFE|MORE|SAFETY", "CHOOSE|keep the MODEL with")
WE_MEASURE = Patterns("we ~1 CHOOSE")
PURPOSE = Patterns(
    "to ?be|SAY|MAKE|CONFER|RESIST|IMPROVE|REDUCE|GUARANTEE|SOLVE|COPE|build|train|evaluate|test"
)


AIM = Patterns("to PRESERVE|CONFER|IMPROVE")


def is_supposed(statement: Statement, match: Match) -> bool:
    if statement.is_question or _is_conditional(statement, match) or _is_instruction(statement, match):
        return True
    modals = match.skipped(statement, "MODAL", statement.clause(match.start)[0])
    if any(not NO_HEDGE.covers(statement, at) for at, _ in modals):
        return True
    if FULFILLED.occurs(statement):
        return False
    wishes = match.skipped(statement, "WISH", statement.statement(match.start)[0])
    if any(not FINDING.occurs(statement, after, match.start) for _, after in wishes):
        return True
    return statement.frame == "supposed" or _is_purpose(statement, match)


def _is_conditional(statement: Statement, match: Match) -> bool:
    conditions = statement.find("SUPPOSE", *statement.statement(match.start))
    if any(at not in match.used and not NO_HEDGE.covers(statement, at) for at, _ in conditions):
        return True
    if statement.has("were|had", 0, 1):
        return statement.has("would|could")
    return statement.has("once|when", 0, 1) and statement.has("we") and statement.has("will|can|count|stop")


def _is_instruction(statement: Statement, match: Match) -> bool:
    """As "check that it is robust", "we select the most robust", or the title "Defending against attacks"."""
    clause = statement.clause(match.start)[0]
    if PROCEDURE.occurs(statement, match.start - 6, match.start - 1):
        return True
    for found in WE_MEASURE.search(statement, clause, match.start):
        if not statement.has("and|that|which|,|CONCLUDE", found.end, match.start):
            return True
    if match.start == 0 and statement.words[0].endswith("ing") and not statement.has("COPULA|.|!"):
        return True
    is_a_label = statement.has("ACCURACY|SUCCESS|ERROR|set|results|#", 1, 2)
    return not (clause or is_a_label) and statement.has("IMPERATIVE|towards|toward", 0, 1)


def _is_purpose(statement: Statement, match: Match) -> bool:
    """An infinitive ("to resist attacks", "to make it robust") states an aim, not an outcome."""
    start = max(statement.clause(match.start)[0], match.start - 6)
    if statement.has("while", start, start + 1) and AIM.occurs(statement, start - 8, start):
        return True  # "to keep accuracy while resisting attacks"
    for found in PURPOSE.search(statement, start, match.start):
        adjacent = found.start + 1 == match.start or found.end > found.start + 1
        reached = statement.has("MANAGED", found.start - 1, found.start)
        reporting = statement.has("that", found.end, found.end + 1) and found.start > 0
        if adjacent and not reached and not reporting and not statement.has(",", found.end, match.start):
            return True
    if statement.has("for", match.start - 1, match.start) and statement.has(
        "MORE", match.start, match.start + 1
    ):
        return True
    is_gerund = statement.words[match.start].endswith("ing")
    return is_gerund and statement.has("for|of|at|on", match.start - 1, match.start)
