"""A document as the rules see it: statements in paragraphs, each knowing its subject matter and its frame."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from claimforge.linter.document import Block, Document, Text
from claimforge.linter.language.patterns import Patterns
from claimforge.linter.language.scope import Mention, mentions
from claimforge.linter.language.sentences import Sentence, split

# What a heading, or the line that introduces a list, makes of everything under it.
Frame = Literal["attributed", "denied", "supposed", "defined", "quoted"] | None
HEADINGS: dict[Frame, re.Pattern[str]] = {
    "quoted": re.compile(
        r"(?i)^\W*[\d. ]*(references?|bibliography|citations?|works cited|further reading|papers)\W*$"
    ),
    "attributed": re.compile(r"(?i)\b(related|prior|previous) (work|research|art)|literature|background"),
    "supposed": re.compile(
        r"(?i)^(?!.*conclu).*\b(future|roadmap|to ?do|goals?"
        r"|objectives?|aims|hypothes[ei]s|next steps|requirements|questions)\b"
    ),
    "denied": re.compile(r"(?i)\b(not? claim|non-claims|not (say|show|mean)|myths|to avoid|misconceptions)"),
    "defined": re.compile(r"(?i)\b(glossary|definitions|terminology|notation)\b"),
}
SUMMING_UP = re.compile(
    r"(?i)conclu|finding|takeaway|highlight|\bfeatures|insight|observation|\bresults|summary|tl;?dr|contribution|verdict|achievement"
)
TICKED = re.compile("[Yy]es|[✓✔✅]\ufe0f?")
DISCLAIMS = Patterns("NEG ~3 WORTH|EPISTEMIC", "DENY", "avoid")
REPORTS = Patterns("OTHERS ~8 SAY", "HEARSAY", "[cite]")
CONTINUES = "they|their|he|she|his|her|its|it|this|these|that|such|the"
HINTS_OF_THE_FIELD = ("THREAT", "MODEL", "MASKING", "FOOL", "LEARNING", "ATTACKED")
ONE_SENTENCE_IN = 40  # must use the field's own words, for a whole document to be about it
FRAGMENT = 150  # words. A text this short may not get round to naming its subject.


class Statement(Sentence):
    """A sentence in its place."""

    paragraph: "Paragraph"
    previous: "Statement | None" = None
    following: "Statement | None" = None
    frame: Frame = None
    on_topic = False

    @cached_property
    def scope(self) -> list[Mention]:
        may_have_any = self.has("#|FIELD|SCOPE|∞") or not self.string[1:].islower()
        return mentions(self.string) if may_have_any and self.frame != "quoted" else []

    @property
    def is_question(self) -> bool:
        answered = self.following is not None and self.following.has("YES", 0, 1)
        return self.has("?", len(self.words) - 2) and not answered

    @property
    def earlier(self) -> list["Statement"]:
        return self.nearby[: self.nearby.index(self)]

    @cached_property
    def nearby(self) -> list["Statement"]:
        """Itself and up to three statements on either side, in order."""
        found = [self]
        for _ in range(3):
            found = [*filter(None, [found[0].previous]), *found, *filter(None, [found[-1].following])]
        return found


@dataclass(eq=False)
class Paragraph:
    block: Block
    section: int
    statements: list[Statement]
    concepts: set[str] = field(default_factory=set)
    concludes: bool = False  # it stands where authors sum up their own work


class Draft:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.paragraphs: list[Paragraph] = []
        section = 0
        for block in document.blocks:
            section += block.kind == "heading"
            self.paragraphs.append(_paragraph(block, section))
        self.statements = [statement for paragraph in self.paragraphs for statement in paragraph.statements]
        for earlier, later in zip(self.statements, self.statements[1:], strict=False):
            earlier.following, later.previous = later, earlier
        self._frame()
        self._mark_topic()

    @cached_property
    def on_topic(self) -> list[Statement]:
        return [statement for statement in self.statements if statement.on_topic]

    @cached_property
    def length(self) -> int:
        return sum(len(statement.words) for statement in self.statements)

    @cached_property
    def is_fragment(self) -> bool:
        return self.length < FRAGMENT

    @cached_property
    def concepts(self) -> set[str]:
        return set().union(*(paragraph.concepts for paragraph in self.paragraphs))

    @cached_property
    def is_in_the_field(self) -> bool:
        telling = sum(statement.has("FIELD") for statement in self.statements)
        attack_run = any(statement.has("pgd|fgsm|autoattack|apgd") for statement in self.statements)
        return "MACHINE" in self.concepts and (
            attack_run or telling * ONE_SENTENCE_IN >= len(self.statements)
        )

    def _frame(self) -> None:
        heading: Frame = None
        lead: Frame = None
        title = ""
        for paragraph in self.paragraphs:
            block = paragraph.block
            if block.kind == "heading":
                title = block.text.string.strip()[:100]
                heading = next((frame for frame, words in HEADINGS.items() if words.search(title)), None)
            paragraph.concludes = bool(SUMMING_UP.search(title))
            frame = heading or (lead if block.kind in ("item", "quote", "table") else None)
            if block.kind == "quote" and any(
                REPORTS.occurs(s) or s.has("—", 0, 1) for s in paragraph.statements
            ):
                frame = "quoted"
            for statement in paragraph.statements:
                statement.frame = frame or _carried_over(statement)
            if block.kind not in ("item", "quote") and paragraph.statements:
                lead = _introduces(paragraph.statements[-1])

    def _mark_topic(self) -> None:
        for paragraph in self.paragraphs:
            around = self.concepts if self.is_fragment else paragraph.concepts
            for statement in paragraph.statements:
                statement.on_topic = self._is_about_attacks(statement, around)

    def _is_about_attacks(self, statement: Statement, around: set[str]) -> bool:
        """The document sets the topic. Where it touches on the field only in passing, the paragraph does."""
        if "MACHINE" not in self.concepts and "ELSEWHERE" in self.concepts:
            return False
        if statement.has("FIELD"):
            return True
        if self.is_in_the_field:
            return not statement.has("ELSEWHERE") or statement.has("LEARNING")
        if "FIELD" in around:
            return True
        if "ELSEWHERE" in around:
            return statement.has("FOOL") and statement.has("LEARNING")
        if statement.has("MODEL") and statement.has("THREAT|MASKING"):
            return True
        return self.is_fragment and not around.isdisjoint(HINTS_OF_THE_FIELD)


def _paragraph(block: Block, section: int) -> Paragraph:
    texts: list[Text] = [] if block.kind in ("code", "table") else [block.text]
    worded = [cell for row in block.rows for cell in row if cell.string.count(" ") > 2]
    ticked = [row[0] for row in block.rows if TICKED.fullmatch(row[-1].string.strip())]  # | Robust | yes |
    texts += dict.fromkeys([*worded, *ticked])
    paragraph = Paragraph(
        block, section, [statement for text in texts for statement in split(text, Statement)]
    )
    for statement in paragraph.statements:
        statement.paragraph = paragraph
        paragraph.concepts |= statement.present
    return paragraph


def _introduces(statement: Statement) -> Frame:
    if statement.words[-1] != ":":
        return None
    if DISCLAIMS.occurs(statement):
        return "denied"
    if statement.has("WISH|SUPPOSE|MODAL"):
        return "supposed"
    return "attributed" if REPORTS.occurs(statement) and not statement.has("SELF") else None


def _carried_over(statement: Statement) -> Frame:
    """ "Lee et al. propose X. It is robust." is still about Lee's model."""
    before = statement.previous
    if before is None or before.paragraph is not statement.paragraph or before.has("SELF"):
        return None
    cited = before.frame == "attributed" or REPORTS.occurs(before) or before.has("OTHERS", 0, 2)
    return "attributed" if cited and statement.has(CONTINUES, 0, 3) else _introduces(before)
