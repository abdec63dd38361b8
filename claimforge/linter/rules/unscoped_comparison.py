from collections.abc import Iterator
from functools import lru_cache

from claimforge.linter.language.assertions import is_threatened, names_threat
from claimforge.linter.language.draft import Statement
from claimforge.linter.language.patterns import Match, Patterns
from claimforge.linter.language.reading import Reading, parts
from claimforge.linter.rules.rule import Flag, Rule
from claimforge.linter.rules.verdicts import flag_verdicts

OF_ROBUSTNESS = Patterns(
    "MORE ?adversarially SAFE|COMPOUND",
    "twice|times|x|× as SAFE|HARD",
    "SAFER",
    "LESS ?easily VULNERABLE|FOOL",
    "IMPROVE ~4 SAFETY",
    "MORE ~2 SAFETY",
    "OUTDO ~6 SAFETY",
    "SAFETY ~4 IMPROVE|OUTDO|MORE",
    "REDUCE|LESS ~3 WEAKNESS",
    "HARDER ~3 FOOL|attack",
    "IMPROVE|OUTDO|MORE ~3 robust|adversarial accuracy|performance",
    "OUTDO ~1 SHIELD",
    "OUTDO ~4 defenses|defences|defense|defence",
    "OUTDO ~2 TRAINING",
    "MORE ~1 effort|work|queries|perturbation|perturbations|distortion|noise ~2 to FOOL|attack",
    "FOOL LESS ~1 often|easily",
    "LESS affected|sensitive|impacted|harmed|hurt ~3 THREAT",
    "bump|boost|uptick|increase|step ?up in ?adversarial SAFETY",
    "easier to FOOL|attack than",
    "MORE ?adversarial SHIELD|defenses|defences",
    "MORE VULNERABLE than SELF",
    "no ~2 MODEL|PRODUCT ~2 as ~1 as SELF",
    "state of the art ~2 robust",
    "the robust of ~3 COPULA ~1 MORE",
    "least|just as SAFE as",
    "fragile|brittle|vulnerable ~2 into ~2 SAFE",
    "FOOL ~1 HARDER",
)
UNDER_THREAT = Patterns(
    "OUTDO|HARDER ~9 against|under|on|facing|at|in ~3 THREAT",
    "RESIST|COPE ~4 THREAT ~4 better|best|more|longer",
    "better|best ~1 RESIST|COPE ~3 THREAT",
    "under|against ~2 THREAT ~9 OUTDO",
    "NEG ~3 MODEL|PRODUCT|RIVAL ~4 close|matches|rivals ~6 THREAT|SAFETY",
    "MORE|IMPROVE ~2 ACCURACY|SHIELD under|against ~3 THREAT",
    "REDUCE ~3 THREAT success",
    "THREAT ~4 LESS ~1 effective|successful|often|success|effect",
    "THREAT ~4 HARDER time",
    "YIELD|affected ?the less|least ~3 THREAT",
    "HARDER|MORE STEADY ~4 THREAT",
    "THREAT ~4 struggle|struggles|FIZZLE more",
    "MORE ~1 SHIELD ~4 THREAT",
    "RESIST|COPE MORE THREAT|of ~4 than",
    "THREAT ~3 HARDER to ALTER|FOOL",
)


SECURER_MODEL = Patterns("MODEL ~6 secure|resilient|resistant", "secure|resilient|resistant than ~3 MODEL")
OF_ATTACKS = Patterns(
    "our|this|proposed ?new attack ~2 MORE|OUTDO",
    "state of the art ?adversarial attack|attacks",
    "THREAT doing|do|does|perform|performs|performing better",
    "best SHIELD varies|depends|differs",
    "use|uses|used|using|adopt ?the|a OUTDO",
)


ITS_PAPER = Patterns(
    "code|codes|implementation|repository|repo|source ~6 paper",
    "official ~1 code|implementation|repository",
    "cite|citing|see|read our ~1 paper|work",
)


def comparisons(statement: Statement) -> Iterator[Match]:
    if OF_ATTACKS.occurs(statement):
        return
    for match in OF_ROBUSTNESS.search(statement):
        if statement.has("to|against|under|across|towards", match.end, match.end + 1):
            if names_threat(statement, match.end):
                yield match
        elif (
            is_threatened(statement)
            or SECURER_MODEL.occurs(statement)
            or statement.has("robust|robustness|FOOL|SHIELD|defenses|defences", match.start, match.end)
        ):
            yield match
    yield from UNDER_THREAT.search(statement)


def is_threat_model(given: set[str]) -> bool:
    return "bound" in given and not given.isdisjoint(("attack", "norm", "implied norm"))


@lru_cache(maxsize=1)
def states_threat_model(reading: Reading) -> bool:
    """Anywhere in the document. Most do so early, which spares reading the scope of the rest."""
    given: set[str] = set()
    for statement in reading.statements:
        given |= parts(statement.scope if statement.has("#") else [])
        if is_threat_model(given):
            return True
    return is_threat_model(reading.parts)


def check(reading: Reading) -> Iterator[Flag]:
    for flag in flag_verdicts(reading, _unscoped, "{} compares robustness without a threat model"):
        if states_threat_model(reading):
            if not reading.is_fragment:
                yield flag._replace(severity="warning", message=f"{flag.message} nearby")
        elif reading.is_fragment or _is_plainly_unscoped(reading, flag):
            yield flag
        else:
            yield flag._replace(severity="warning")


def _is_plainly_unscoped(reading: Reading, flag: Flag) -> bool:
    """Not what a known method is for, nor a place on a leaderboard, which has a threat model of its own."""
    statement = flag.statement
    if statement is None or _has_a_paper(reading) or reading.may_hide_scope(flag.span):
        return False
    is_own = statement.has("SELF") or statement.paragraph.concludes
    return is_own and not statement.has("robustbench|leaderboard") and "attack" not in parts(statement.scope)


@lru_cache(maxsize=1)
def _has_a_paper(reading: Reading) -> bool:
    """A README that sums up a paper leaves the threat model to it."""
    return any(ITS_PAPER.occurs(statement) for statement in reading.statements)


def _unscoped(statement: Statement) -> list[Match]:
    found = list(comparisons(statement))
    around = (mention for near in statement.nearby for mention in near.scope)
    return found if found and not is_threat_model(parts(around)) else []


RULE = Rule(
    code="CL106",
    name="unscoped-comparison",
    summary='"More robust", "improves robustness" or "state of the art", with no threat model.',
    why="""Rankings change with the attack, the norm and the bound. This is an error when the document gives no
    threat model at all. It is a warning when it gives one far from the comparison, or refers to its own paper.""",
    help="Give the attack, norm and bound, and both numbers.",
    bad="Our method is more robust to attacks than adversarial training.",
    good="Under PGD-100 at L∞ ε = 8/255, on 1,000 test images in [0, 1], ours keeps 54.1% and the baseline 51.0%.",
    check=check,
)
