"""Whether a phrase is someone else's: reported, cited, or the title of a paper."""

from collections.abc import Iterator

from claimforge.linter.language.draft import Statement
from claimforge.linter.language.lazy import Lazy
from claimforge.linter.language.patterns import Match, Patterns

REPORTED = Patterns("OTHERS ~8 SAY", "SAY ~1 by ~3 OTHERS", "they|he|she ~2 SAY", "SAY that their|his|her")
OWN_CLAIM = Patterns(
    "we|i|our ~3 SAY|CONCLUDE",
    "support|supports|supporting|confirm|confirms|confirming|our ~1 claim|hypothesis",
)
OWN_VOICE = Patterns(
    "we|i|our|ours ~3 ASSERT",
    "OWN|SELF|FIELD|the|a|#|§ ASSERT",
    "this ~1 ASSERT",
    "the audit|assessment|report|review|thesis|study ASSERT",
)
PASSIVE = Patterns("been|was|were ~1 ASSERT as|to")
CITED_TITLE = Patterns('is|was "|“ ~20 [cite]')
BORROWED_METHOD = "checklist|checks|criteria|tests|protocol"  # citing these attributes no claim
REFERENCE = Lazy(
    r"\s*(?:\[\w{1,12}\]:? )?(?:[A-Z][\w-]{1,25},? [A-Z]\.|(?:[A-Z]\. ?){1,3}[A-Z]\w{1,25}(?:[,.]| and| et))"
    r".{0,400}?\b(?:19|20)\d\d\b"
)


def is_title(statement: Statement, match: Match) -> bool:
    """Several Words Running In Capitals, or an entry in a list of references."""
    if REFERENCE.match(statement.paragraph.block.text.string[:500]) or _is_in_contents(statement):
        return True
    if len(statement.words) <= 5 or statement.has("SELF", match.start - 3, match.end):
        return False
    around = range(max(0, match.start - 2), min(len(statement.words), match.end + 2))
    words = [word for at in around if len(word := statement.written(at, at + 1)) > 3 and word.isalpha()]
    return len(words) >= 3 and all(map(str.istitle, words))


def _is_in_contents(statement: Statement) -> bool:
    """Dots lead from a title to its page."""
    end = statement.start + len(statement.string)
    return ". . . ." in statement.text.string[statement.start : end + 8]


def is_attributed(statement: Statement, match: Match) -> bool:
    start, end = statement.statement(match.start)
    for voice in _voices(statement, start, end):
        if not OWN_CLAIM.occurs(statement, voice - 4, match.start):
            return True
    if statement.has("SELF", start, match.end):
        return CITED_TITLE.occurs(statement, match.end, end)
    if any(not statement.has(BORROWED_METHOD, at, at + 3) for _, at in statement.find("[cite]", start, end)):
        return not statement.has("SELF", start, end)
    subjects = statement.find("OTHERS", statement.clause(match.start)[0], min(match.start, start + 5))
    if any(_is_rival(statement, at) for at, _ in subjects):
        return True
    return statement.frame == "attributed" and not statement.has("SELF")


def _is_rival(statement: Statement, word: int) -> bool:
    """The subject of its clause, and not the customers to whom a claim is made."""
    governed = statement.has("FUNCTION|of|your", max(1, word - 2), word)
    return not governed and statement.words[word] not in ("customers", "clients", "[cite]")


def _voices(statement: Statement, start: int, end: int) -> Iterator[int]:
    """Where each phrase ends that hands the floor to someone else."""
    for _, after in statement.find("HEARSAY", start, end):
        if not statement.has("SELF|FIELD|results|table|figure|tests|these|§", after, after + 1):
            yield after
    yield from (found.end for found in REPORTED.search(statement, start, end))
    for at, after in statement.find("ASSERT", max(1, start), end):
        if PASSIVE.covers(statement, at) or not OWN_VOICE.covers(statement, at):
            yield after
