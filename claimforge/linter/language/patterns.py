"""Patterns over the concepts of a sentence.

Parts are separated by spaces: `A|b` is a concept or a word, `?A` may be absent, `!A` must not come next,
`~3` skips up to three words within the clause, and `$` is the end of a phrase.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from claimforge.linter.language.sentences import Sentence


class Match(NamedTuple):
    start: int
    end: int
    used: frozenset[int]  # the words that the pattern named, as against those that it skipped

    def skipped(self, sentence: "Sentence", concepts: str, start: int) -> list[tuple[int, int]]:
        """Where these concepts occur from `start` to the end of the match, other than as part of it."""
        return [found for found in sentence.find(concepts, start, self.end) if found[0] not in self.used]


class Patterns:
    def __init__(self, *patterns: str) -> None:
        self._written = patterns

    @cached_property
    def _patterns(self) -> list[tuple[list[str], list[set[str]]]]:
        """The parts of each, and the concepts that it needs. The last is usually the rarest, so comes first."""
        split = map(str.split, self._written)
        return [(parts, [set(p.split("|")) for p in parts[::-1] if p[0] not in "?!~$"]) for parts in split]

    def search(self, sentence: "Sentence", start: int = 0, end: int = 10_000) -> Iterator[Match]:
        """The shortest match from each word in the range, pattern by pattern."""
        lacks = sentence.present.isdisjoint
        for parts, needs in self._patterns:
            if lacks(needs[0]) or lacks(needs[-1]) or any(map(lacks, needs)):
                continue
            for first, last in sentence.find(parts[0], start, end):
                if (used := _follow(sentence, parts[1:], last, 0, set())) is not None:
                    words = frozenset((*range(first, last), *used))
                    yield Match(first, max(words) + 1, words)

    def covers(self, sentence: "Sentence", word: int) -> bool:
        """Whether this word is part of a match that starts shortly before it."""
        return any(word in match.used for match in self.search(sentence, word - 5, word + 1))

    def occurs(self, sentence: "Sentence", start: int = 0, end: int = 10_000) -> bool:
        return next(self.search(sentence, start, end), None) is not None


def _follow(
    sentence: "Sentence", parts: list[str], at: int, gap: int, failed: set[tuple[int, int]]
) -> list[int] | None:
    if not parts:
        return []
    if (len(parts), at) in failed:
        return None
    failed.add((len(parts), at))
    part, rest = parts[0], parts[1:]
    if part[0] == "~":
        return _follow(sentence, rest, at, min(int(part[1:]), sentence.clause(at - 1)[1] - at - 1), failed)
    if part[0] == "!":
        return None if sentence.has(part[1:], at, at + 1) else _follow(sentence, rest, at, gap, failed)
    if part == "$":
        return [] if ends_phrase(sentence, at) else None
    for first, last in reversed(sentence.find(part.lstrip("?"), at, at + 1)):
        if (used := _follow(sentence, rest, last, 0, failed)) is not None:
            return [*range(first, last), *used]
    for first, last in sentence.find(part.lstrip("?"), at + 1, at + gap + 1):
        if (used := _follow(sentence, rest, last, 0, failed)) is not None:
            return [*range(first, last), *used]
    return _follow(sentence, rest, at, gap, failed) if part[0] == "?" else None


def ends_phrase(sentence: "Sentence", at: int) -> bool:
    """Whether no noun follows: the word before is then a predicate, not part of a name."""
    following = sentence.words[at] if at < len(sentence.words) else "."
    return (
        not following[0].isalpha()
        or following.endswith("ly")
        or sentence.has("FUNCTION|INFERENCE", at, at + 1)
    )
