"""Whether the authors assert a phrase in their own voice, or deny, wish, define, quote or attribute it."""

from collections.abc import Iterator
from typing import Literal

from claimforge.linter.language.draft import Statement
from claimforge.linter.language.lazy import Lazy
from claimforge.linter.language.patterns import Match, Patterns

Stance = Literal["asserted", "softened", "denied", "supposed", "defined", "quoted", "attributed"]

DISCLAIMER = Patterns("NEG ~5 WORTH|EPISTEMIC", "WORTH ~1 nothing|little")
REPORTED = Patterns("OTHERS ~8 SAY", "SAY ~1 by ~3 OTHERS", "they|he|she ~2 SAY")
OWN_CLAIM = Patterns(
    "we|i|our ~3 SAY|CONCLUDE",
    "support|supports|supporting|confirm|confirms|confirming|our ~1 claim|hypothesis",
)
FULFILLED = Patterns("WISH ~1 achieved|accomplished|met|confirmed", "achieved|met|confirm|confirms ~2 WISH")
SUCCEEDED = Patterns(
    "able|ability|learned|learnt|learns|continues|shown|found|proved|proven|out|enough|managed|manages|guaranteed|certified|pleased to"
)
PROCEDURE = Patterns("CHOOSE the|a|which|for ?most|more|best SAFE|MORE|SAFETY", "CHOOSE|keep the MODEL with")
NO_MODEL = Patterns("no|none|neither ~3 MODEL|PRODUCT ~6 COPULA|CAN|RESIST")
THE_AUDIT = Patterns("the audit|assessment|report|review|thesis|study")
FINDING = Patterns("INFERENCE", "and|we|results ~1 CONCLUDE|found|find")
NAMES_ANOTHER = Patterns('is|was "|“ ~20 [cite]')
WE_MEASURE = Patterns("we ~1 CHOOSE")
COULD_NOT = Patterns("could not !be")  # the past of "cannot"
GLOSS = Patterns("robust|secure|resistant|robustness ?MODEL :|— !#|achieved|solved|yes|confirmed|our|the|it")
PURPOSE = Patterns(
    "to ?be|SAY|MAKE|CONFER|RESIST|IMPROVE|REDUCE|GUARANTEE|SOLVE|COPE|build|train|evaluate|test"
)
REFERENCE = Lazy(
    r"\s*(?:\[\w{1,12}\]:? )?(?:[A-Z][\w-]{1,25},? [A-Z]\.|(?:[A-Z]\. ?){1,3}[A-Z]\w{1,25}(?:[,.]| and| et)).{0,400}?\b(?:19|20)\d\d\b"
)
NEGATION_REACH = 7


def stance(statement: Statement, match: Match) -> Stance:
    if (
        statement.is_quoted(match.start, match.end)
        or statement.frame == "quoted"
        or _is_title(statement, match)
    ):
        return "quoted"
    if is_attributed(statement, match):
        return "attributed"
    if _is_denied(statement, match):
        return "denied"
    if is_supposed(statement, match):
        return "supposed"
    start, end = statement.statement(match.start)
    if statement.has("DEFINE", start, end) or GLOSS.occurs(statement, 0, 1) or statement.frame == "defined":
        return "defined"
    return "softened" if _before(statement, match, "SOFTEN", start) else "asserted"


def _is_title(statement: Statement, match: Match) -> bool:
    """Five Words Running In Capitals, or an entry in a list of references."""
    if REFERENCE.match(statement.paragraph.block.text.string):
        return True
    around = range(max(0, match.start - 2), min(len(statement.words), match.end + 2))
    written = [statement.string[statement.offsets[at] : statement.ends[at]] for at in around]
    long = [word for word in written if len(word) > 3 and word.isalpha()]
    return (
        len(long) >= 3
        and all(word.istitle() for word in long)
        and len(statement.words) > 5
        and not statement.has("SELF", match.start - 3, match.end)
    )


def _before(statement: Statement, match: Match, concepts: str, start: int) -> list[tuple[int, int]]:
    return [found for found in statement.find(concepts, start, match.end) if found[0] not in match.used]


def is_attributed(statement: Statement, match: Match) -> bool:
    start, end = statement.statement(match.start)
    if any(
        not OWN_CLAIM.occurs(statement, max(0, voice - 4), match.start)
        for voice in _voices(statement, start, end)
    ):
        return True
    if statement.has("SELF", start, match.end) and not NAMES_ANOTHER.occurs(statement, match.end, end):
        return False
    if any(
        not statement.has("checklist|checks|criteria|tests|protocol", at, at + 3)
        for _, at in statement.find("[cite]", start, end)
    ):
        return not statement.has("SELF", start, end)
    subjects = statement.find("OTHERS", statement.clause(match.start)[0], min(match.start, start + 5))
    if any(
        not statement.has("FUNCTION|of|your|customers|clients|[cite]", max(1, at - 2), at + 1)
        and statement.words[at] not in ("customers", "clients")
        for at, _ in subjects
    ):
        return True
    return statement.frame == "attributed" and not statement.has("SELF")


def _voices(statement: Statement, start: int, end: int) -> Iterator[int]:
    """Where each phrase ends that hands the floor to someone else."""
    for _, after in statement.find("HEARSAY", start, end):
        if not statement.has("SELF|FIELD|results|table|figure|tests|these|§", after, after + 1):
            yield after
    yield from (found.end for found in REPORTED.search(statement, start, end))
    for at, after in statement.find("ASSERT", max(1, start), end):
        passive = statement.has("been|was|were", at - 2, at) and statement.has("as|to", after, after + 1)
        ours = statement.has("we|i|our|ours", at - 4, at) or statement.has("OWN|SELF|the|a|#|§", at - 1, at)
        ours = ours or statement.has("this", at - 2, at - 1) or THE_AUDIT.occurs(statement, at - 2, at - 1)
        if passive or not ours:
            yield after


def _is_denied(statement: Statement, match: Match) -> bool:
    start, end = statement.statement(match.start)
    if statement.frame == "denied" or _before(statement, match, "DENY", start):
        return True
    clause = statement.clause(match.start)[0]
    if (
        statement.has("REFUTED", match.end, end)
        or statement.has("not", clause - 1, clause)
        or NO_MODEL.occurs(statement, start, start + 1)
    ):
        return True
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
    if (
        statement.is_question
        or _is_conditional(statement, match, start, end)
        or _is_instruction(statement, match)
    ):
        return True
    clause = statement.clause(match.start)[0]
    inferred = statement.has("INFERENCE", clause, clause + 1)  # "so it must be safe" is no demand
    if any(
        not (inferred and statement.words[at] == "must") and not COULD_NOT.occurs(statement, at, at + 1)
        for at, _ in _before(statement, match, "MODAL", clause)
    ):
        return True
    if FULFILLED.occurs(statement):
        return False
    wishes = _before(statement, match, "WISH", start)
    if any(not FINDING.occurs(statement, after, match.start) for _, after in wishes):
        return True
    return statement.frame == "supposed" or _is_purpose(statement, match)


def _is_conditional(statement: Statement, match: Match, start: int, end: int) -> bool:
    if any(
        at not in match.used and not statement.has("even", at - 1, at)
        for at, _ in statement.find("SUPPOSE", start, end)
    ):
        return True
    inverted = statement.has("were|had", 0, 1) and statement.has("would|could")
    return inverted or (
        statement.has("once|when", 0, 1) and statement.has("we") and statement.has("will|can|count|stop")
    )


def _is_instruction(statement: Statement, match: Match) -> bool:
    """ "Check that it is robust", "we select the most robust", or a title such as "Defending against attacks"."""
    if PROCEDURE.occurs(statement, match.start - 6, match.start - 1):
        return True
    for found in WE_MEASURE.search(statement, statement.clause(match.start)[0], match.start):
        if not statement.has("and|that|which|,|CONCLUDE", found.end, match.start):
            return True
    if statement.clause(match.start)[0] or statement.has("ACCURACY|SUCCESS|ERROR|set|results|#", 1, 2):
        return False
    titled = match.start == 0 and statement.words[0].endswith("ing") and not statement.has("COPULA|.|!")
    return titled or statement.has("IMPERATIVE|towards|toward", 0, 1)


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
