"""What the rules on verdicts share: from phrases to at most one flag a statement."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from claimforge.linter.diagnostic import Severity
from claimforge.linter.language.draft import Statement
from claimforge.linter.language.hunch import hunch
from claimforge.linter.language.patterns import Match, Patterns
from claimforge.linter.language.reading import Reading
from claimforge.linter.language.stance import stance
from claimforge.linter.rules.rule import Flag

Finder = Callable[[Statement], Iterable[Match]]

# Below these the classifier overrules a match. A document has many more sentences that only look like verdicts.
UNLIKELY, UNLIKELY_IN_A_DOCUMENT = 0.11, 0.2
PRESENTS = Patterns(
    "we|i|our|ours|paper|work|proposed",
    "present|presents|introducing|meet|yields|yielding|produces|get|gives|is|delivers|indicate|to a|an",
)
SLOGAN = Patterns("a|an ~3 that ~9 ,|!")  # "A defence that stops every attack, forever."
INDEFINITE = Patterns("a|an|any|some|every ~2 MODEL|PRODUCT|input|point")
LABELS_A_NUMBER = Patterns(": # %|of")
RELATIVE = Patterns("MODEL|PRODUCT that|which")
OUR_FINDINGS = Patterns("the|these ?experimental results|experiments|findings")
OWN_NAME = re.compile(
    r"(?:\w{1,15}, )?(?!It|Th|\w+(?:s|ing) )[A-Z][\w-]{2,30} (?:is|has|can|cannot|can.t|will|never|[a-z]{2,15}s) "
)
PLAIN_WORDS = 14  # a shorter sentence has little room for a pattern to match by accident
CLAIMING_VERBS = (
    "COPULA|CONFER|IMPROVE|REDUCE|OUTPERFORM|RESIST|MAKE|PRESERVE|CONCLUDE|GUARANTEE|ABSENT|NEG|with"
)
SUBJECT_WORDS = 8
EMPTY_IT = Patterns("it is|was ~3 to|that")
THE_MODEL = Patterns("the|this|these ~3 MODEL|method|approach|system|technique|architecture|framework")
ONLY_THOSE = Patterns(
    "attack|attacks we|that|in ~2 LISTED", "attack|attacks LISTED", "to|against|all ?the LISTED ~1 attacks"
)


@lru_cache(maxsize=1)
def candidates(reading: Reading) -> list[Statement]:
    """Most of a paper is background. A verdict of its own names the authors, their model or their findings."""
    return [statement for statement in reading.on_topic if reading.is_fragment or _may_be_own(statement)]


def _may_be_own(statement: Statement) -> bool:
    paragraph = statement.paragraph
    follows_own = statement.previous is not None and statement.previous.has("SELF")
    if "[cite]" in paragraph.concepts and not (follows_own or statement.has("SELF")):
        return OUR_FINDINGS.occurs(statement)
    opens = paragraph.section <= 1 and paragraph.block.kind != "heading"
    return opens or paragraph.concludes or _names_own_work(statement)


def _names_own_work(statement: Statement) -> bool:
    if statement.has("SELF") or OUR_FINDINGS.occurs(statement) or OWN_NAME.match(statement.string):
        return True
    refers_back = statement.has("it", 0, 3) and not EMPTY_IT.occurs(statement, 0, 3)
    return refers_back or THE_MODEL.occurs(statement, 0, SUBJECT_WORDS)


def flag_verdicts(reading: Reading, find: Finder, message: str, *, provable: bool = True) -> Iterator[Flag]:
    """`message` has a `{}` for the phrase. A `provable` verdict is in order beside a theorem or a verifier."""
    for statement in candidates(reading):
        weighed = [
            (weight, match) for match in find(statement) if (weight := weigh(reading, statement, match))
        ]
        if not weighed or (provable and is_proven(reading, statement)):
            continue
        severity, match = min(weighed, key=lambda pair: (pair[0], pair[1].start - pair[1].end))
        if not _is_overruled(reading, statement, match):
            phrase = " ".join(statement.written(match.start, match.end).split())
            span = statement.word_span(match.start, match.end)
            yield Flag(span, message.format(f'"{phrase}"'), severity, statement=statement)


def _is_overruled(reading: Reading, statement: Statement, match: Match) -> bool:
    likelihood = max(hunch(statement), hunch(statement, match.end) / 2)  # what follows may be an aside
    if not reading.is_fragment and len(statement.words) > PLAIN_WORDS:
        return likelihood < UNLIKELY_IN_A_DOCUMENT
    return likelihood < UNLIKELY and not statement.has("SELF")


def is_proven(reading: Reading, statement: Statement) -> bool:
    if statement.has("PROVABLY|CERTIFIED|GUARANTEE|CERTIFICATE|radius|radii") or reading.is_fragment:
        return bool(reading.proofs)
    return statement.paragraph in reading.proofs


def weigh(reading: Reading, statement: Statement, match: Match) -> Severity | None:
    """An error when the authors plainly say it of their own work, a warning when that is open to dispute."""
    attitude = stance(statement, match)
    if attitude not in ("asserted", "softened") or _is_generic(reading, statement, match):
        return None
    if statement.has("STEADY", match.start, match.end) and LABELS_A_NUMBER.occurs(
        statement, match.end, match.end + 2
    ):
        return None
    if attitude == "softened" or ONLY_THOSE.occurs(statement, match.start, match.end + 4):
        return "warning"
    if (
        statement.paragraph.block.kind == "heading"
        and statement.following
        and not statement.has("COPULA|SELF")
    ):
        return "warning"  # a title
    if reading.is_fragment or len(statement.words) <= PLAIN_WORDS:
        return "error"
    return "error" if _names_own_work(statement) and _is_the_point(statement, match) else "warning"


def _is_the_point(statement: Statement, match: Match) -> bool:
    """In a long sentence, a phrase in brackets or without a verb of its own is only said in passing."""
    in_brackets = len(statement.find("(", 0, match.start)) > len(statement.find(")", 0, match.start))
    return not in_brackets and statement.has(CLAIMING_VERBS, match.start - 4, match.end)


def _is_generic(reading: Reading, statement: Statement, match: Match) -> bool:
    """ "A robust model resists attack" describes a kind of model. "We present a model that..." does not."""
    start = statement.clause(match.start)[0]
    if PRESENTS.occurs(statement, max(start, match.start - 10), match.start):
        return False
    if SLOGAN.occurs(statement, 0, 1) and not statement.has("COPULA|MODAL"):
        return False
    subjects = [start, *(end for _, end in statement.find(",", start, match.start))]
    indefinite = any(INDEFINITE.occurs(statement, at, at + 1) for at in subjects)
    indefinite = indefinite or (not reading.is_fragment and INDEFINITE.occurs(statement, start, match.start))
    restricts = statement.has("that", match.start - 2, match.start) and not statement.has(
        "SAY|CONCLUDE|clear", match.start - 4, match.start
    )
    return (
        indefinite
        or RELATIVE.occurs(statement, match.start - 3, match.start)
        or (restricts and not reading.is_fragment)
    )
