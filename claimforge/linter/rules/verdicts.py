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
# In a document, a loose match is an error only above the first. With no owner named, it is dropped below the second.
PROBABLE, SURE = 0.7, 0.85
UNOWNED_WORDS = 32  # a longer sentence that names no owner is background
PRESENTS = Patterns(
    "we|i|our|ours|paper|work|proposed",
    "present|presents|introducing|meet|yields|yielding|produces|get|gives|is|delivers|indicate|to a|an",
)
SLOGAN = Patterns("a|an ~3 that ~9 ,|!")  # "A defence that stops every attack, forever."
INDEFINITE = Patterns("a|an|any|some|every ~2 MODEL|PRODUCT|input|point")
LABELS_A_NUMBER = Patterns(": # %|of")
RELATIVE = Patterns("MODEL|PRODUCT that|which")
WHICH_THREAT = Patterns(
    "THREAT that|which the|our|it|they"
)  # "the attack that the model was hardened against"
OUR_FINDINGS = Patterns("the|these ?experimental results|experiments|findings")
OWN_NAME = re.compile(
    r"(?:\w{1,15}, )?(?!It|Th|\w+(?:s|ing) )[A-Z][\w-]{2,30} (?:is|has|can|cannot|can.t|will|never|[a-z]{2,15}s) "
)
PLAIN_WORDS = 14  # a shorter sentence has little room for a pattern to match by accident
CLAIMING_VERBS = (
    "COPULA|CONFER|IMPROVE|REDUCE|OUTPERFORM|RESIST|MAKE|PRESERVE|CONCLUDE|GUARANTEE"
    "|ABSENT|NEG|FIZZLE|COPE|with"
)
SUBJECT_WORDS = 8
EMPTY_IT = Patterns("it is|was ~3 to|that")
THE_MODEL = Patterns("the|this|these ~3 MODEL|method|approach|system|technique|architecture|framework")
STOCK_VERDICT = Patterns(
    "COPULA|MAKE ~2 SAFE|ABSOLUTE",
    "SAFE|ABSOLUTE to|against",
    "CONFER ?WHOLLY ?adversarial SAFETY",
    "PROVABLY|CERTIFIED|GUARANTEE ~2 SAFE|SAFETY",
    "ABSENT|NEG ~3 gradient MASKING",
    "NEG be FOOL",
    "COPULA NEG VULNERABLE to",
    "MASKING ~3 ABSENT",
    "does|do NEG MASKING",
    "gradients COPULA NEG MASKED",
    "CERTIFICATE of SAFETY",
    "COPULA ?a CERTIFIED",
    "COPULA PROVABLY",
    "there COPULA no ~1 THREAT",
    "resists|withstands ~2 THREAT",
)
ONE_MODEL = Patterns(
    "the|this|your ~4 model|classifier|network|detector|defense|defence|checkpoint|filter|system",
    "ourmethod|ourmodel",
)
IN_GENERAL = Patterns(
    "help|helps ~7 RESIST|SAFE",
    "which are|make|remain",
    "how ~5 can|to",
    "models|networks|systems|classifiers can be",
)
ONLY_THOSE = Patterns(
    "attack|attacks we|that|in ~2 LISTED", "attack|attacks LISTED", "to|against|all ?the LISTED ~1 attacks"
)


@lru_cache(maxsize=1)
def candidates(reading: Reading) -> list[Statement]:
    """Most of a paper is background. A verdict of its own names the authors, their model or their findings."""
    return [s for s in reading.on_topic if reading.is_fragment or _may_be_own(s) or _is_unowned(s)]


def _may_be_own(statement: Statement) -> bool:
    paragraph = statement.paragraph
    follows_own = statement.previous is not None and statement.previous.has("SELF")
    if "[cite]" in paragraph.concepts and not (follows_own or statement.has("SELF")):
        return OUR_FINDINGS.occurs(statement)
    opens = paragraph.section <= 1 and paragraph.block.kind != "heading"
    return opens or paragraph.concludes or _names_own_work(statement)


def _is_unowned(statement: Statement) -> bool:
    """Nobody is cited, so a plain verdict here is the authors' even if it does not say so."""
    paragraph = statement.paragraph
    is_prose = paragraph.block.kind != "heading" and len(statement.words) <= UNOWNED_WORDS
    return (
        is_prose
        and "[cite]" not in paragraph.concepts
        and statement.has("THREAT|MASKING|FOOL|SAFE|SAFETY|ABSOLUTE")
    )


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
    if not reading.is_fragment and _is_stock(statement, match):
        return likelihood < UNLIKELY and len(statement.words) > PLAIN_WORDS
    if not (reading.is_fragment or _may_be_own(statement)):
        return likelihood < (PROBABLE if ONE_MODEL.occurs(statement) else SURE)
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
    return "error" if reading.is_fragment or _is_plain(statement, match) else "warning"


def _is_plain(statement: Statement, match: Match) -> bool:
    """Whether a reviewer who reads the whole document would stop at this phrase."""
    is_stock, is_probable = _is_stock(statement, match), hunch(statement) >= PROBABLE
    if statement.has("PARTLY", match.start - 2, match.end) or not (is_stock or is_probable):
        return False
    if IN_GENERAL.occurs(statement, statement.clause(match.start)[0], match.start + 1):
        return False
    is_short = len(statement.words) <= PLAIN_WORDS
    if _is_a_task(statement, match) or not (is_short or _is_the_point(statement, match)):
        return False
    if _names_own_work(statement) or (is_short and _may_be_own(statement)):
        return True
    return (is_stock and is_probable) or ONE_MODEL.occurs(statement, 0, match.end + 1)


def _is_a_task(statement: Statement, match: Match) -> bool:
    """ "Limits in handling attacks" and the bullet "Resist attacks" name a job. They do not say that it is done."""
    at, verb = match.start, statement.words[match.start]
    if verb.endswith("ing"):
        return statement.has("in|by|while|when", at - 1, at) and not statement.has("GOOD|SUCCESS", at - 3, at)
    opens = not any(word.isalpha() for word in statement.words[:at])
    return opens and statement.has("RESIST|PRESERVE", at, at + 1) and not verb.endswith(("s", "ed"))


def _is_stock(statement: Statement, match: Match) -> bool:
    """These words are a verdict wherever they stand, so they need less of the classifier."""
    return STOCK_VERDICT.occurs(statement, match.start - 1, match.end)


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
        or WHICH_THREAT.occurs(statement, match.start - 5, match.start - 1)
        or (restricts and not reading.is_fragment)
    )
