from collections.abc import Iterator

from claimforge.linter.language.assertions import MEASURED, is_past, safety_claims
from claimforge.linter.language.draft import Statement
from claimforge.linter.language.patterns import Match, Patterns
from claimforge.linter.language.reading import Reading
from claimforge.linter.rules.rule import SCOPED, Flag, Rule
from claimforge.linter.rules.verdicts import flag_verdicts

EVERY_THREAT = Patterns(
    "EVERY ~3 THREAT|BUDGET",
    "UNBOUNDED ~5 THREAT|BUDGET|throw|throws|thrown",
    "THREAT !that|which ~4 UNBOUNDED",
    "THREAT ~4 yet|future|tomorrow|unknown|invented|devised|come",
    "no ~1 THREAT ~8 CAN",
    "universally|universal ~1 SAFE|SAFETY|SHIELD",
    "future proof",
    "BUDGET ~2 as ~2 as you",
    "UNBOUNDED ~5 size|strength|strategy",
    "THREAT !that|which ~2 always|never",
    "never ~2 THREAT",
)
HOLDS = Patterns(
    "COPE|RESIST|SAFE|ABSOLUTE|FIZZLE|FUTILE",
    "SAFETY|SHIELD against|to|across|for",
    "SAFETY COPE",
    "SAFETY UNBOUNDED",
    "universal ~1 SAFETY|SHIELD",
    "PRESERVE|stay|stays|remain|remains ~3 STEADY|ACCURACY",
    "NEG ~2 FOOL|ALTER|YIELD",
    "SAFETY|ACCURACY ~2 COPULA ~1 STEADY|independent|UNBOUNDED",
    "keeps|keep ~2 STEADY",
    "never misses|lets|fails",
)
PROCEDURE = Patterns(
    "we|you ?also|then|first COPE",
    "over EVERY",
    "THREAT ~2 COPULA ~1 applied|run|evaluated|held",
    "TOOL ~3 COPE|supports|accepts",
)


NAMES = Patterns("this|our|the|future|prior|of COPE", "SAFE ACCURACY|MODEL|ERROR", "transfer attack|attacks")


def universals(statement: Statement) -> Iterator[Match]:
    threats = [match for match in EVERY_THREAT.search(statement) if not _is_listed(statement, match)]
    if not threats or (MEASURED.occurs(statement) and not statement.has("INFERENCE|CONCLUDE|will")):
        return
    claims = list(safety_claims(statement))
    if not (PROCEDURE.occurs(statement) or statement.has("for", 0, 1)):
        claims += [m for m in HOLDS.search(statement) if _is_predicate(statement, m)]
    for threat in threats:
        for claim in claims:
            if statement.statement(claim.start) == statement.statement(threat.start):
                used = claim.used | threat.used
                yield Match(min(used), max(used) + 1, used)
                break


def _is_listed(statement: Statement, match: Match) -> bool:
    """ "All three attacks" and "every attack that we ran" are a finite list."""
    if statement.has("future|unseen|unknown|yet|ever|UNBOUNDED|>|budget|ε", match.start, match.end + 6):
        return False
    return statement.has("LISTED|the|our|#", match.start, match.end) or statement.has(
        "LISTED|we", match.end, match.end + 4
    )


def _is_predicate(statement: Statement, match: Match) -> bool:
    """Not part of a name ("this work", "robust accuracy", "transfer attack"), and not what happened in one run."""
    return not NAMES.occurs(statement, match.start - 1, match.start + 1) and not is_past(statement, match)


def check(reading: Reading) -> Iterator[Flag]:
    return flag_verdicts(reading, universals, "{} covers attacks or budgets that were never run")


RULE = Rule(
    code="CL103",
    name="universal",
    summary='The claim is made of "any attack", "all attacks", "unseen attacks" or "any budget".',
    why="""An evaluation runs a few attacks at a few bounds. It says nothing of the rest, and at a large enough
    bound every useful classifier fails. "All attacks" passes when it means a list that the text gives.""",
    help="Name the attacks and bounds that were run.",
    bad="The defence withstands any attack, at any budget.",
    good=SCOPED,
    check=check,
)
