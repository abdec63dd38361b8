"""Whether the authors assert a phrase in their own voice, or deny, wish, define, quote or attribute it."""

from typing import Literal

from claimforge.linter.language.draft import Statement
from claimforge.linter.language.patterns import Match, Patterns

Stance = Literal["asserted", "softened", "denied", "supposed", "defined", "quoted", "attributed"]

DISCLAIMER = Patterns("NEG ~5 WORTH|EPISTEMIC", "WORTH ~1 nothing|little|no")
REPORTED = Patterns("OTHERS ~8 SAY", "SAY ~1 by ~3 OTHERS", "they|he|she ~2 SAY")
OWN_CLAIM = Patterns(
    "SELF ~3 SAY|CONCLUDE", "support|supports|supporting|confirm|confirms|confirming|our ~1 claim|hypothesis"
)
FULFILLED = Patterns("WISH ~1 achieved|accomplished|met|confirmed", "achieved|met|confirm|confirms ~2 WISH")
SUCCEEDED = Patterns(
    "able|shown|found|proved|proven|out|enough|managed|manages|guaranteed|certified|pleased to"
)
PURPOSE = Patterns(
    "to ?be|SAY|MAKE|CONFER|RESIST|IMPROVE|REDUCE|GUARANTEE|SOLVE|COPE|build|train|evaluate|test"
)
NEGATION_REACH = 7


def stance(statement: Statement, match: Match) -> Stance:
    if statement.is_quoted(match.start, match.end) or statement.frame == "quoted":
        return "quoted"
    if is_attributed(statement, match):
        return "attributed"
    if _is_denied(statement, match):
        return "denied"
    if is_supposed(statement, match):
        return "supposed"
    start, end = statement.statement(match.start)
    if statement.has("DEFINE", start, end) or statement.frame == "defined":
        return "defined"
    return "softened" if _before(statement, match, "SOFTEN", start) else "asserted"


def _before(statement: Statement, match: Match, concepts: str, start: int) -> list[tuple[int, int]]:
    return [found for found in statement.find(concepts, start, match.end) if found[0] not in match.used]


def is_attributed(statement: Statement, match: Match) -> bool:
    start, end = statement.statement(match.start)
    voices = [
        end for _, end in statement.find("HEARSAY", start, end) if not statement.has("SELF", end, end + 1)
    ]
    voices += [found.end for found in REPORTED.search(statement, start, end)]
    if any(not OWN_CLAIM.occurs(statement, max(0, voice - 4), match.start) for voice in voices):
        return True
    if statement.has("SELF", start, match.end):
        return False
    if statement.has("[cite]", start, end):
        return not statement.has("SELF", start, end)
    subject = statement.find("OTHERS", statement.clause(match.start)[0], match.start)
    if any(
        not statement.has("FUNCTION|of|every|all|your|our", at - 2, at) or not at > 1 for at, _ in subject
    ):
        return True
    return statement.frame == "attributed" and not statement.has("SELF")


def _is_denied(statement: Statement, match: Match) -> bool:
    start, end = statement.statement(match.start)
    if statement.frame == "denied" or _before(statement, match, "DENY", start):
        return True
    if statement.has("REFUTED", match.end, end):
        return True
    clause = statement.clause(match.start)[0]
    for found in DISCLAIMER.search(statement, start, match.end):
        introduces = found.start >= clause or statement.has("that|:", found.end, found.end + 2)
        if introduces and found.start not in match.used and not statement.has(",", found.end, found.end + 1):
            return True
    return any(_negates(statement, *found, match) for found in _before(statement, match, "NEG", clause))


def _negates(statement: Statement, start: int, end: int, match: Match) -> bool:
    if start > match.start:
        return True
    if statement.has(",|(|)|and", end, match.start):
        return False
    determiner = statement.words[start] in ("no", "without", "zero")
    reach = 2 if determiner and not statement.has("MODEL|longer|one", end, end + 2) else NEGATION_REACH
    return match.start - end < reach


def is_supposed(statement: Statement, match: Match) -> bool:
    start, end = statement.statement(match.start)
    if statement.is_question or statement.has("SUPPOSE", start, end):
        return True
    if _before(statement, match, "MODAL", statement.clause(match.start)[0]):
        return True
    if FULFILLED.occurs(statement):
        return False
    wishes = _before(statement, match, "WISH", start)
    if any(not statement.has("INFERENCE|CONCLUDE|found|find", after, match.start) for _, after in wishes):
        return True
    return statement.frame == "supposed" or _is_purpose(statement, match)


def _is_purpose(statement: Statement, match: Match) -> bool:
    """An infinitive ("to resist attacks", "to make it robust") states an aim, not an outcome."""
    for found in PURPOSE.search(
        statement, max(statement.clause(match.start)[0], match.start - 6), match.start
    ):
        adjacent = found.start + 1 == match.start or found.end > found.start + 1
        reached = SUCCEEDED.occurs(statement, found.start - 1, found.start)
        reporting = statement.has("SAY", found.start + 1, found.end) and found.start > 0
        if adjacent and not reached and not reporting and not statement.has(",", found.end, match.start):
            return True
    return statement.has("for|of|at|on", match.start - 1, match.start) and statement.words[
        match.start
    ].endswith("ing")
