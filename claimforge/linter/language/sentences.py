"""Sentences, with their words, concepts and clauses."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cache, cached_property
from typing import TypeVar

from claimforge.linter.document import Span, Text
from claimforge.linter.language.lexicon import Range, tag

BREAK = re.compile(r"(?<![.!?])[.!?]++[\"”’')\]]*+\s++(?![a-z,;)]|\[cite)|\n")
ABBREVIATION = re.compile(
    r"(?i:\b(?:e\.g|i\.e|et al|cf|vs|figs?|tab|sec|eqs?|eqn|approx|resp|w\.r\.t|app|alg|thm|acc|adv|avg|rob|dr|prof))$"
    r"|\b(?<![-&])[A-Z]$"
)
RECORD = re.compile(r"[^\s:=]{1,25}(?: [^\s:=]{1,25}){0,4} ?[:=] ")
RUNS_ON = re.compile(
    r"(?:[,(=]|\b(?:the|an?|of|and|or|to|in|on|at|by|with|under|against|for|is|are|than|that))\s*$"
)
SHORT_LINE = 45  # no editor wraps this early, so the line was ended on purpose
MAX_SENTENCE = 1200  # longer runs are cut at a space, which keeps every later step linear

WORD = re.compile(
    r"(?!et al|[Cc]annot)[A-Za-z]++(?![\w'’/:-]|\.\w)"  # most words are this simple
    r"|(?P<cite>\[cite\]|\[(?!0)\d{1,3}(?:[,–-] ?\d{1,3}){0,9}\]|\[@[^\]]{1,200}\]|\bet al\b\.?"
    r"|\([A-Z][^()\d]{2,80}(?:19|20)\d\d[a-z]?[);]|(?<=[a-z] )\((?:19|20)\d\d[a-z]?\))"
    r"|(?P<address>\b(?:https?://|www\.)\S+|\b\w[\w/-]{0,80}\.(?:py|md|pth?|txt|json|csv|sh|ipynb|ya?ml)\b)"
    r"|(?P<slug>\b[a-z]{2,12}(?:-(?!of-|the-|in-|to-)[a-z]{2,12}){3,6}\b)|\b(?i:i\.e|e\.g)\."
    r"|(?P<range>[\[(] ?[-−]?\d[\d.]{0,8} ?, ?\d[\d.]{0,8} ?[\])])"
    r"|(?P<number>\d+(?:[.,]\d+)*)"
    r"|(?i:\b(?:can(?=not\b)|[a-z]{2,6}(?=n['’]t\b)))|(?i:n['’]t\b)|(?<=\w)['’](?:s|re|ve|ll|d|m)\b"
    r"|[^\W\d_]\w*|(?<=\s)[-–](?=\s)|[^\s\-‐‑–_*]"
)
ADVERBS = "therefore|thus|hence|consequently|accordingly|thereby"  # "is therefore robust" is one clause
MARKS = {"cite": "[cite]", "number": "#", "address": "@", "slug": "@", "range": "[range]"}
CONTRACTIONS = {"n't": "not", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would", "'s": "'s"}
SPELLED_OUT = {"ca": "can", "wo": "will", "-": "—", "–": "—", **CONTRACTIONS}
SPELLED_OUT |= {short.replace("'", "’"): word for short, word in CONTRACTIONS.items()}
QUOTATION = re.compile(r"“[^“”]*”|\"[^\"]*\"|`[^`]*[`']|«[^«»]*»|(?<!\w)['‘][^'‘’]{4,}['’](?!\w)")


@cache
def _names(concepts: str) -> frozenset[str]:
    return frozenset(concepts.split("|"))


class Sentence:
    """`words` are in lower case, with contractions spelled out, `#` for a number and `[cite]` for a citation."""

    def __init__(self, text: Text, start: int, end: int) -> None:
        self.text, self.start = text, start
        self.string = text.string[start:end].replace("\n", " ").replace("\r", " ").replace("\xa0", " ")
        found = list(WORD.finditer(self.string))
        self.offsets = [match.start() for match in found]
        self.ends = [match.end() for match in found]
        words = [MARKS[match.lastgroup] if match.lastgroup else match[0].lower() for match in found]
        self.words = list(map(SPELLED_OUT.get, words, words))
        self.concepts = tag(self.words)
        self.present = frozenset(self.concepts)

    def span(self, start: int = 0, end: int | None = None) -> Span:
        """Where these characters of the sentence stand in the source."""
        return self.text.span(self.start + start, self.start + (len(self.string) if end is None else end))

    def word_span(self, start: int, end: int) -> Span:
        return self.span(self.offsets[start], self.ends[end - 1])

    def written(self, start: int, end: int) -> str:
        """These words as they stand in the text."""
        return self.string[self.offsets[start] : self.ends[end - 1]]

    def word_at(self, offset: int) -> int:
        return bisect_left(self.offsets, offset)

    def find(self, concepts: str, start: int = 0, end: int = MAX_SENTENCE) -> list[Range]:
        """The occurrences of `A|B` that start in this range of words."""
        names = self.present.intersection(_names(concepts))
        return (
            sorted([at for name in names for at in self.concepts[name] if start <= at[0] < end])
            if names
            else []
        )

    def has(self, concepts: str, start: int = 0, end: int = MAX_SENTENCE) -> bool:
        if self.present.isdisjoint(_names(concepts)):
            return False
        return (start, end) == (0, MAX_SENTENCE) or bool(self.find(concepts, start, end))

    def clause(self, word: int) -> Range:
        return _around(self._clause_starts, word)

    def statement(self, word: int) -> Range:
        """The clauses that stand or fall with this word: a contrast or a semicolon starts afresh."""
        return _around(self._statement_starts, word)

    def is_quoted(self, start: int, end: int) -> bool:
        """Whether these words end inside quotation marks or code."""
        return any(left < self.offsets[end - 1] < right for left, right in self._quotations)

    @cached_property
    def _quotations(self) -> list[Range]:
        before = self.text.string[max(0, self.start - 400) : self.start]
        reopened = "“" * (before.count("“") > before.count("”")) + '"' * (before.count('"') % 2)
        closed = reopened + self.string
        closed += "”" * (closed.count("“") > closed.count("”")) + '"' * (
            closed.count('"') % 2 and ' "' in closed
        )
        return [(m.start() - len(reopened), m.end() - len(reopened)) for m in QUOTATION.finditer(closed)]

    @cached_property
    def _statement_starts(self) -> list[int]:
        starts = {start for start, _ in self.find("CONTRAST|CONCESSION|;") if start}
        starts -= {
            end for _, end in self.find(",") if self.has(",", end + 1, end + 2)
        }  # "not, however, claim"
        starts |= self._commas_after("CONCESSION")
        return sorted({0, *starts, len(self.words)})

    @cached_property
    def _clause_starts(self) -> list[int]:
        starts = {start for start, _ in self.find("INFERENCE|CAUSE|:|—|=|→")}
        starts -= {at for at, _ in self.find(ADVERBS) if at and self.words[at - 1] not in (",", ";", "and")}
        starts |= {end for _, end in self.find(",") if self.has("and|which|as", end, end + 1)}
        starts |= {start for start, end in self.find("and") if self.has("COPULA|we|it|our|the", end, end + 1)}
        return sorted({*self._statement_starts, *starts, *self._commas_after("CAUSE")})

    def _commas_after(self, concept: str) -> set[int]:
        return {commas[0][1] for _, end in self.find(concept) if (commas := self.find(",", end))}


S = TypeVar("S", bound=Sentence)


def _around(starts: list[int], word: int) -> Range:
    index = min(bisect_right(starts, word), len(starts) - 1)
    return starts[index - 1], starts[index]


def split(text: Text, kind: type[S]) -> list[S]:
    string, start, sentences = text.string, 0, []
    for end in (*_breaks(string), len(string)):
        while start < end:
            stop = end if end - start <= MAX_SENTENCE else _last_space(string, start)
            piece = string[start:stop]
            if piece.strip():
                left, right = len(piece) - len(piece.lstrip()), len(piece.rstrip())
                sentences.append(kind(text, start + left, start + right))
            start = stop
    return [sentence for sentence in sentences if sentence.words]


def _last_space(string: str, start: int) -> int:
    return max(string.rfind(" ", start, start + MAX_SENTENCE), start + MAX_SENTENCE // 2)


def _breaks(string: str) -> Iterator[int]:
    for match in BREAK.finditer(string):
        before = string[max(0, match.start() - SHORT_LINE) : match.start()]
        if match[0] != "\n":
            if match[0][0] != "." or not ABBREVIATION.search(before[-8:]):
                yield match.end()
        elif not RUNS_ON.search(before[-12:]):
            short = "\n" in before or len(before) < SHORT_LINE
            if RECORD.match(string, match.end()) or (
                short and string[match.end() : match.end() + 1].isupper()
            ):
                yield match.end()
