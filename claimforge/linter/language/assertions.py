"""The shapes that a verdict takes. Each function finds phrases; `stance` says who stands behind them."""

from collections.abc import Iterator

from claimforge.linter.language.draft import Statement
from claimforge.linter.language.patterns import Match, Patterns, ends_phrase

# The predicate may go without its threat: "is robust". A complement that it does have must be a threat.
PREDICATES = Patterns(
    "COPULA ~3 SAFE|OUT_OF_REACH",
    "MAKE ~5 SAFE",
    ":|—|=|→ ?WHOLLY ?adversarially SAFE",
    "ABSOLUTE",
    "NEG ~2 VULNERABLE",
    "CONFER ?WHOLLY ?WHOLLY|and ?adversarial SAFETY",
    "confirm|confirms|confirming|prove|proves|proving|demonstrate|demonstrates|demonstrating|establishes ~2 SAFETY",
    "WHOLLY ?adversarial SAFETY against|to",
    "SAFETY ~3 COPULA ?now|WHOLLY GENUINE|achieved|confirmed|established|assured|demonstrated|solved|WHOLLY",
)
NAMED_MODELS = Patterns(
    "COPULA ?now a|an|the ~2 SAFE ~2 MODEL|PRODUCT",
    "truly|fully|completely|inherently|genuinely|perfectly|highly ?adversarially SAFE ~1 MODEL|PRODUCT",
    "COMPOUND",
)
WITH_THREAT = Patterns(
    "SAFE to|against|from ~4 THREAT",
    "STEADY to|against|under|by|from|despite ~4 THREAT",
    "STEADY ~1 in the face|presence of ~3 THREAT",
    "STEADY ~1 when|if ~4 THREAT",
    "RESIST ~5 THREAT",
    "THREAT ~3 is|are|get|gets ~1 RESIST",
    "SOLVE ~4 THREAT ~2 problem|threat|WEAKNESS",
    "SOLVE ~2 problem|threat|WEAKNESS|risk ~3 THREAT",
    "WHOLLY|reliable|robust SHIELD against|to ~3 THREAT",
    "keep|keeps ~3 THREAT ~2 out|bay|away",
    "THREAT ~4 COPULA ~2 FUTILE",
    "MAKE ~3 THREAT ~3 FUTILE",
    "THREAT ~3 FIZZLE",
    "THREAT ~4 NEG ~3 CONCERN",
    "NEG ~3 CONCERN ~4 THREAT",
    "forget|goodbye|farewell ~3 THREAT",
    "no more THREAT",
    "NEG YIELD ~4 THREAT",
    "THREAT ~6 NEG ~2 ALTER|FOOL",
    "NEG ~4 THREAT ~6 CAN ~2 ALTER|FOOL",
    "no ~3 THREAT ~5 exists|exist|works|succeeds|fools|breaks|gets|changes|flips",
    "there is|are|exist|exists no ~2 THREAT",
    "NEG ~2 ALTER ~2 by|under ~3 THREAT",
    "THREAT ~5 NEG ~1 FIND ~3 THREAT|WEAKNESS|anything",
    "NEG ~2 WEAKNESS",
    "free of|from ~2 THREAT|WEAKNESS",
    "out|beyond of|the|any ~3 THREAT ~1 reach",
    "OUT_OF_REACH ~3 THREAT",
)
UNFOOLED = Patterns(
    "NEG ~2 be|get|gets ~1 FOOL",
    "is|are NEG ~1 fooled|tricked|deceived|misled|duped|swayed",
    "nothing|nobody|NEG ~2 CAN ~2 FOOL",
    "nothing|nobody fools|breaks|tricks|gets",
    "CAN NEG ~1 FOOL it|this|our|the|us",
    "HARD ~4 to FOOL|attack",
    "no way ~4 to FOOL|attack",
    "refuses|refuse to be FOOL",
    "good luck ~2 FOOL",
)
MEASURED = Patterns("# %|percent", "# ?out of ?the #", "# / # !/ LEARNING|examples|samples|inputs")
ATTACKER_WINS = Patterns(
    "MODEL|defenses|defences ~2 FIZZLE|FUTILE", "THREAT ~1 defeats|defeat|survive|survives"
)
COMPARED = "MORE|LESS|as|how|equally|similarly|IMPROVE"


def safety_claims(statement: Statement) -> Iterator[Match]:
    """Phrases that call a model safe from attack, without the number that would make them a measurement."""
    threatened = any(near.has("THREAT|FIELD") for near in statement.nearby)
    found = [
        match for match in PREDICATES.search(statement) if _is_about_attack(statement, match, threatened)
    ]
    found += [
        m for m in NAMED_MODELS.search(statement) if _is_about_attack(statement, m, threatened, named=True)
    ]
    found += [match for match in WITH_THREAT.search(statement) if _is_general(statement, match)]
    found += [match for match in UNFOOLED.search(statement) if _is_general(statement, match)]
    for match in found:
        compared = statement.has(COMPARED, match.start - 1, match.end) and not statement.has(
            "MAKE|no", match.start - 1, match.start + 1
        )
        compared = (
            compared
            or (statement.has("more|less|most|better|than", match.start + 1, match.end + 1)
            and "no more" not in statement.string.lower())
        )
        if not compared and not MEASURED.occurs(statement, *statement.clause(match.start)):
            yield match


def _is_about_attack(statement: Statement, match: Match, threatened: bool, *, named: bool = False) -> bool:
    end = statement.clause(match.start)[1]
    if statement.has("to|against|under|across|from|towards|with", match.end, match.end + 1):
        return names_threat(statement, match.end, end)
    if not (
        named
        or ends_phrase(statement, match.end)
        or statement.has("ABSOLUTE|to|against", match.end - 2, match.end)
    ):
        return False
    return threatened or statement.has("MODEL")


def names_threat(statement: Statement, start: int, end: int) -> bool:
    """Whether the complement that starts here is an attack, rather than accents, noise or outliers."""
    return statement.has("THREAT|FOOL|BUDGET|∞|anything|everything|them|deploy", start, min(end, start + 10))


def _is_general(statement: Statement, match: Match) -> bool:
    """What happened in one run ("PGD did not fool it") is an observation. What happens is a verdict."""
    start = statement.clause(match.start)[0]
    verbs = [
        statement.words[word]
        for word in match.used
        if statement.has("RESIST|FOOL|ALTER|FIZZLE|YIELD", word, word + 1)
    ]
    past = statement.has("did|was|were|had|could|failed|found", max(start, match.start - 2), match.end)
    past = past or statement.has("withstood|held|stood|broke|survived|resisted", match.start, match.end)
    present = statement.has("be|is|are|been|get|gets|has|have", start, match.end) or statement.has(
        "SAFE", match.start, match.end
    )
    past = past or (any(verb.endswith("ed") for verb in verbs) and not present)
    return not past and not ATTACKER_WINS.occurs(statement, match.start, match.end)
