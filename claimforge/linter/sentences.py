"""A document's sentences, each with its heading and its neighbours."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from claimforge.linter.document import Block, Document, Span, Text

# A citation after a full stop opens the next sentence if a verb follows it, and else closes this one.
BREAK = re.compile(
    r"(?<![.!?])[.!?]++[\"”’')\]]*+(?: ?\[cite\](?! ?[a-z,]))?\s++(?![a-z,;)]|\[cite\](?! [a-z]))|\n"
)
ABBREVIATION = re.compile(
    r"(?i:\b(?:e\.g|i\.e|et al|cf|vs|figs?|tab|sec|eqs?|eqn|approx|resp|w\.r\.t|app|alg|thm|acc|adv|avg|rob|dr|prof))$"
    r"|(?:^|[.,(] ?|\band |\bby )[A-Z]$"
)
RECORD = re.compile(r"[^\s:=]{1,25}(?: [^\s:=.]{1,25}){0,4} ?[:=] ")
RUNS_ON = re.compile(
    r"(?:[,(=]|\b(?:the|an?|of|and|or|to|in|on|at|by|with|under|against|for|is|are|than|that))\s*$"
)
SPACES = str.maketrans(dict.fromkeys("\n\r\t\xa0\u2009\u202f", " "))
SHORT_LINE = 45  # no editor wraps this early, so the line was ended on purpose
MAX_SENTENCE = 1200  # longer runs are cut at a space, which keeps every later step linear


@dataclass(eq=False)
class Sentence:
    """`string` is plain text, and stands at `start` in `text`."""

    text: Text
    start: int
    string: str
    block: Block
    heading: str = ""
    previous: "Sentence | None" = None
    following: "Sentence | None" = None

    def span(self, start: int = 0, end: int | None = None) -> Span:
        """Where these characters of the sentence stand in the source."""
        return self.text.span(self.start + start, self.start + (len(self.string) if end is None else end))

    @property
    def words(self) -> str:
        """The sentence with single spaces, as it is quoted and classified."""
        return " ".join(self.string.split())

    @property
    def nearby(self) -> list["Sentence"]:
        """Itself and up to two sentences on either side, in order."""
        found = [self]
        for _ in range(2):
            found = [*filter(None, [found[0].previous]), *found, *filter(None, [found[-1].following])]
        return found


def read_sentences(document: Document) -> list[Sentence]:
    """Code has none. A table's cell is read when it holds a few words."""
    sentences: list[Sentence] = []
    heading = ""
    for block in document.blocks:
        cells = dict.fromkeys(cell for row in block.rows for cell in row if len(cell.string.split()) > 3)
        for text in cells if block.kind in ("code", "table") else [block.text]:
            for start, string in split(text.string):
                previous = sentences[-1] if sentences else None
                sentences.append(Sentence(text, start, string, block, heading, previous))
                if previous:
                    previous.following = sentences[-1]
        if block.kind == "heading":
            heading = " ".join(block.text.string.split())
    return sentences


def split(string: str) -> Iterator[tuple[int, str]]:
    """Each sentence with its offset."""
    start = 0
    for end in (*_breaks(string), len(string)):
        while start < end:
            stop = end if end - start <= MAX_SENTENCE else _last_space(string, start)
            piece = string[start:stop]
            if piece.strip():
                yield start + len(piece) - len(piece.lstrip()), piece.strip().translate(SPACES)
            start = stop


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
