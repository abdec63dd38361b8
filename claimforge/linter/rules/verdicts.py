"""What the rules on verdicts share: from phrases to at most one flag a statement."""

from collections.abc import Callable, Iterable, Iterator

from claimforge.linter.diagnostic import Severity
from claimforge.linter.language.draft import Statement
from claimforge.linter.language.patterns import Match, Patterns
from claimforge.linter.language.reading import Reading
from claimforge.linter.language.stance import stance
from claimforge.linter.rules.rule import Flag

Finder = Callable[[Statement], Iterable[Match]]

PRESENTS = Patterns("SELF", "present|presents|introducing|meet|COPULA a|an")
GENERIC = Patterns("a|an|any|some|every ~2 MODEL|PRODUCT", "MODEL|PRODUCT that|which")
OURS = Patterns("SELF", "DEICTIC ~3 MODEL|PRODUCT", "it", "results|experiments|findings")
ONLY_THOSE = Patterns("THREAT ~2 we|that|in|LISTED ~2 LISTED", "THREAT LISTED", "LISTED ~1 THREAT")


def flag_verdicts(reading: Reading, find: Finder, message: str, *, provable: bool = True) -> Iterator[Flag]:
    """`message` has a `{}` for the phrase. A `provable` verdict is in order beside a theorem or a verifier."""
    for statement in reading.on_topic:
        weighed = [
            (weight, match) for match in find(statement) if (weight := weigh(reading, statement, match))
        ]
        if weighed and not (provable and is_proven(reading, statement)):
            severity, match = min(weighed, key=lambda pair: (pair[0], pair[1].start - pair[1].end))
            phrase = " ".join(
                statement.string[statement.offsets[match.start] : statement.ends[match.end - 1]].split()
            )
            yield Flag(
                statement.word_span(match.start, match.end),
                message.format(f'"{phrase}"'),
                severity,
                statement=statement,
            )


def is_proven(reading: Reading, statement: Statement) -> bool:
    if statement.has("PROVABLY|CERTIFIED|GUARANTEE|CERTIFICATE") or reading.is_fragment:
        return bool(reading.proofs)
    return statement.paragraph in reading.proofs


def weigh(reading: Reading, statement: Statement, match: Match) -> Severity | None:
    """An error when the authors plainly say it of their own work, a warning when that is open to dispute."""
    attitude = stance(statement, match)
    if attitude not in ("asserted", "softened"):
        return None
    start = statement.clause(match.start)[0]
    if GENERIC.occurs(statement, start, match.start) and not PRESENTS.occurs(statement, start, match.start):
        subject = statement.has("a|an|any", start, start + 1) or not reading.is_fragment
        if subject and not statement.has("THREAT", start, match.start):
            return None
    if not reading.is_fragment and not OURS.occurs(statement, 0, match.end + 4):
        return "warning" if statement.paragraph.block.kind == "item" else None
    listed = ONLY_THOSE.occurs(statement, match.start, match.end + 4)
    return "warning" if attitude == "softened" or listed else "error"
