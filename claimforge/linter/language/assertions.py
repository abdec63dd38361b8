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
    "WHOLLY ?adversarial SAFETY against|to",
    "SAFETY ~3 COPULA ?now|WHOLLY GENUINE|achieved|confirmed|established|assured|demonstrated|solved|WHOLLY",
    "CONCLUDE|DISPLAY ?to|of the|its|our ?WHOLLY|MODEL ?'s ?adversarial|effectiveness ?and SAFETY",
    "adversarially SAFE $",
    "SAFETY ?: achieved|solved|confirmed|unlocked|accomplished|done",
    "WHOLLY degree|level|levels of ?adversarial SAFETY",
    "MODEL with WHOLLY ?adversarial SAFETY",
    "no security|robustness problem|problems|issue|issues|risk",
)
NAMED_MODELS = Patterns(
    "COPULA ?now|INFERENCE a|an ~2 SAFE ~2 MODEL|PRODUCT",
    "truly|fully|completely|inherently|genuinely|perfectly|highly ?adversarially SAFE ~1 MODEL|PRODUCT",
    "COMPOUND",
    "COPULA a|an adversarially SAFE",
)
WITH_THREAT = Patterns(
    "SAFE to|against|from ~4 THREAT",
    "STEADY to|against|under|by|from|despite ~4 THREAT",
    "STEADY ~1 in the face|presence of ~3 THREAT",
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
    "no|zero|without ~2 WEAKNESS",
    "NEG have|exhibit|show|suffer ~2 WEAKNESS",
    "free of|from ~2 THREAT|WEAKNESS",
    "out|beyond of|the|any ~3 THREAT ~1 reach",
    "OUT_OF_REACH ~3 THREAT",
    "STEADY ~4 when|if|while|despite|amid ~4 THREAT",
    "STEADY ~4 even ~5 THREAT",
    "THREAT ~3 leave|leaves ~4 STEADY",
    "THREAT ~6 ALTER|have|has|find|finds|accomplish|accomplishes nothing|nowhere",
    "THREAT ~3 fare|fares|do|does no better",
    "leaving|leaves|leave ~2 THREAT ~2 nothing|nowhere|no|FUTILE|SEARCH_FAILED",
    "under|against|despite ~3 THREAT ~5 stays|stay|remains|remain|holds ~1 STEADY",
    "PRESERVE ~3 ACCURACY|prediction|predictions|working ~3 under|against|despite|when|even ~4 THREAT",
    "SAFE|STEADY in ~2 THREAT",
    "no match ~3 THREAT",
    "nothing ~2 THREAT ~3 does|do|tries|throws ~4 ALTER|FOOL",
    "immunity|invulnerability to|against|from ~3 THREAT",
    "THREAT ~9 CAN FIZZLE",
    "THREAT|attempt ~6 COPULA doomed|futile|hopeless",
    "FOOL ~3 COPULA ~1 FUTILE",
    "RESIST ~4 THREAT",
    "RESIST ~5 from|against|to|under ~4 THREAT",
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
    "MODEL|defenses|defences ~2 FIZZLE|FUTILE",
    "THREAT ~1 defeats|defeat|survive|survives",
    "THREAT ~1 FOOL|bypasses ~2 MODEL|PRODUCT ~2 RESIST|SAFE",
    "we|to RESIST ~3 by",
    "THREAT that|which ?CAN NEG",
    "THREAT ~6 without ?the|any ALTER|CONCERN",
    "when|whether|which ?the|an|every THREAT",
    "THREAT ~2 COPULA ~1 HARD to see|notice|perceive|detect|spot|defend",
    "RESIST at|from|when",
    "THREAT that|which ~1 nothing|FIZZLE",
    "secure MODEL|SHIELD to|against",
    "humans|people|observers ~2 NEG",
    "MASKING ~8 RESIST",
)
PAST_ENDINGS = ("ed", "stood", "held", "broke", "fell", "got", "found")
AS_SAFE = Patterns("as SAFE|HARD as", "NEG as VULNERABLE", "more|less SAFE and|or SAFE")


def safety_claims(statement: Statement) -> Iterator[Match]:
    """Phrases that call a model safe from attack, without the number that would make them a measurement."""
    found = [match for match in PREDICATES.search(statement) if _is_about_attack(statement, match)]
    found += [m for m in NAMED_MODELS.search(statement) if _is_about_attack(statement, m, named=True)]
    found += [
        m
        for patterns in (WITH_THREAT, UNFOOLED)
        for m in patterns.search(statement)
        if _is_general(statement, m)
    ]
    for match in found:
        if not _is_comparison(statement, match) and not MEASURED.occurs(
            statement, *statement.clause(match.start)
        ):
            yield match


def _is_comparison(statement: Statement, match: Match) -> bool:
    degrees = statement.find(
        "more|less|most|least|better|than|how|equally|improved", match.start - 1, match.end + 1
    )
    by_degree = any(start not in match.used for start, _ in degrees)
    return by_degree or AS_SAFE.occurs(statement, match.start - 3, match.end)


def _is_about_attack(statement: Statement, match: Match, *, named: bool = False) -> bool:
    if statement.has("the|its|their", match.start - 1, match.start) and statement.words[match.start].endswith(
        "ed"
    ):
        return False  # "the achieved robustness" names it
    if statement.has("of", match.end, match.end + 1) and statement.has(
        "each|all|various|different|a", match.end + 1, match.end + 2
    ):
        return False  # "shows the robustness of each model" is what a table does
    if statement.has("to|against|under|across|from|towards|with", match.end, match.end + 1):
        return names_threat(statement, match.end)
    complete = ends_phrase(statement, match.end) or statement.has("of", match.end, match.end + 1)
    if not (named or complete or statement.has("ABSOLUTE|to|against", match.end - 2, match.end)):
        return False
    return is_threatened(statement) or any(near.has("MODEL") for near in statement.nearby)


def is_threatened(statement: Statement) -> bool:
    return any(near.has("THREAT|FIELD") for near in statement.nearby)


def names_threat(statement: Statement, start: int) -> bool:
    """Whether the complement that starts here is an attack, rather than accents, noise or outliers."""
    end = min(statement.clause(start)[1], start + 10)
    return statement.has("THREAT|FOOL|BUDGET|∞|anything|everything|them|deploy|ship", start, end)


def _is_general(statement: Statement, match: Match) -> bool:
    """What happened in one run ("PGD did not fool it") is an observation. What happens is a verdict."""
    start, end = statement.clause(match.start)
    if statement.has("ACCESS", match.end - 1, end) and statement.has("NEG", match.start, match.end):
        return False
    return not is_past(statement, match) and not ATTACKER_WINS.occurs(
        statement, max(start, match.start - 3), match.end
    )


def is_past(statement: Statement, match: Match) -> bool:
    start = statement.clause(match.start)[0]
    if statement.has("did|was|were|had|could|failed", max(start, match.start - 2), match.end):
        return True
    if any(
        statement.words[at - 1].endswith(PAST_ENDINGS)
        for at, _ in statement.find("no|nothing", match.start + 1, match.end)
    ):
        return True
    verbs = [
        at
        for at, _ in statement.find("RESIST|FOOL|ALTER|YIELD|COPE|FIND", match.start, match.end)
        if at in match.used and not statement.has("THREAT", at, at + 1)
    ]
    if verbs and statement.has("be|is|are|been|get|gets|has|have", max(start, verbs[-1] - 4), verbs[-1]):
        return False
    return any(statement.words[at].endswith(PAST_ENDINGS) for at in verbs[-1:])
