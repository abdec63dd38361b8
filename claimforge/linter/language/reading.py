"""Everything that the rules ask of a draft, worked out once and only when asked."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from claimforge.linter.document import Span
from claimforge.linter.language.draft import Draft, Paragraph, Statement
from claimforge.linter.language.results import Result, results
from claimforge.linter.language.scope import Mention, mentions
from claimforge.linter.language.tables import Table

FIXED_EFFORT = {"fgsm", "autoattack"}  # the name says how hard they try
NEED_NO_NORM = {"attack", "bound", "norm", "wrapper", "effort"}  # what an attack on words or patches settles
FIGURE_HINT = re.compile(
    r"%|cent|[./]\d| / |\b(?:[Oo]f|among|in|[Aa]ll) (?:[a-z]+ ){0,2}\d"
    r"|surviv|remain|stay|were|broke|flip|fool|succeeded|unbroken|correct|successful"
)
MAX_CODE_LINE = 300


def parts(scope: Iterable[Mention]) -> set[str]:
    """Which parts these mentions give: the six by name, and weaker ones such as "implied norm"."""
    found: set[str] = set()
    for mention in scope:
        if mention.implied:
            found |= {"implied norm", "norm in words"} if mention.written else {"implied norm"}
        elif mention.name != "normless":
            found.add(
                {"steps": "effort", "queries": "effort", "range": "wrapper"}.get(mention.part, mention.part)
            )
        if mention.name in FIXED_EFFORT:
            found.add("effort")
    return found


class Reading(Draft):
    @cached_property
    def tables(self) -> list[Table]:
        leads = ["", *(p.block.text.string if p.block.kind != "code" else "" for p in self.paragraphs)]
        return [Table(p, lead) for p, lead in zip(self.paragraphs, leads, strict=False) if p.block.rows]

    @cached_property
    def paragraph_scope(self) -> dict[Paragraph, list[Mention]]:
        scope: dict[Paragraph, list[Mention]] = defaultdict(list)
        for statement in self.statements:
            scope[statement.paragraph] += statement.scope
        for table in self.tables:
            scope[table.paragraph] += table.scope
        for paragraph in self.paragraphs:
            if paragraph.block.kind == "code":
                lines = paragraph.block.text.string.replace("--", " ").splitlines()
                scope[paragraph] += [mention for line in lines for mention in mentions(line[:MAX_CODE_LINE])]
        return scope

    @cached_property
    def scope(self) -> list[Mention]:
        """Of the whole document."""
        return [mention for found in self.paragraph_scope.values() for mention in found]

    @cached_property
    def parts(self) -> set[str]:
        """Of the whole document. Attacks that need no norm count when they are its main subject."""
        attacks = Counter(mention.name == "normless" for mention in self.scope if mention.part == "attack")
        mainly_normless = attacks[True] > attacks[False] and (self.is_fragment or attacks[True] > 2)
        return parts(self.scope) | (NEED_NO_NORM if mainly_normless else set())

    def may_hide_scope(self, span: Span) -> bool:
        """A PDF's tables, plots and maths are read poorly, and a paper often gives its scope only there."""
        return span.source.unit == "page" and not self.is_fragment

    def parts_for(self, result: Result) -> set[str]:
        normless = any(mention.name == "normless" for mention in self.paragraph_scope[result.paragraph])
        return self.parts | (NEED_NO_NORM if normless else set())

    @cached_property
    def all_results(self) -> list[Result]:
        """Whatever the topic. With evidence, the bundle settles that."""
        prose = (results(statement) for statement in self.statements if _may_hold_figures(statement))
        return [result for found in (*prose, *(table.results() for table in self.tables)) for result in found]

    @cached_property
    def results(self) -> list[Result]:
        if not (self.on_topic or self.tables):
            return []
        tables = {table.paragraph for table in self.tables if self._is_on_topic(table)}
        return [
            r for r in self.all_results if (r.statement.on_topic if r.statement else r.paragraph in tables)
        ]

    def _is_on_topic(self, table: Table) -> bool:
        named = any(column.has("FIELD") for column in table.columns) or "FIELD" in table.caption.present
        return named or self.is_in_the_field or (self.is_fragment and "ELSEWHERE" not in self.concepts)

    @cached_property
    def proofs(self) -> set[Paragraph]:
        """The paragraphs that name a theorem, a verifier or a certification procedure, and do not disown it."""
        return {
            statement.paragraph
            for statement in self.statements
            for start, _ in statement.find("PROOF")
            if statement.frame != "quoted"
            and not statement.has("NEG", max(statement.clause(start)[0], start - 4), start)
        }


def _may_hold_figures(statement: Statement) -> bool:
    return statement.has("FRACTION") or (statement.has("#") and bool(FIGURE_HINT.search(statement.string)))
