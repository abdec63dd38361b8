"""Everything that the rules ask of a draft, worked out once."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from claimforge.linter.language.draft import Draft, Paragraph, Statement
from claimforge.linter.language.patterns import Match
from claimforge.linter.language.results import Result, results
from claimforge.linter.language.scope import Mention, mentions
from claimforge.linter.language.stance import stance
from claimforge.linter.language.tables import Table

EFFORT = {"steps", "queries"}
FIXED_EFFORT = {"fgsm", "autoattack"}  # the name says how hard they try


def parts(scope: Iterable[Mention]) -> set[str]:
    """Which of the six parts these mentions give. "implied norm" is a weaker seventh."""
    found: set[str] = set()
    for mention in scope:
        found.add("implied norm" if mention.implied else mention.part)
        if mention.part in EFFORT or mention.name in FIXED_EFFORT:
            found.add("effort")
        if mention.part == "range":
            found.add("wrapper")
        if mention.name == "normless":
            found |= {"bound", "norm", "wrapper", "effort"}
    return found


class Reading(Draft):
    @cached_property
    def scope_of(self) -> dict[Statement, list[Mention]]:
        return {
            s: [] if s.frame == "quoted" else mentions(s.string) for s in self.statements if _may_scope(s)
        }

    @cached_property
    def tables(self) -> list[Table]:
        leads = ["", *(p.block.text.string if p.block.kind != "code" else "" for p in self.paragraphs)]
        return [Table(p, lead) for p, lead in zip(self.paragraphs, leads, strict=False) if p.block.rows]

    @cached_property
    def paragraph_scope(self) -> dict[Paragraph, list[Mention]]:
        scope: dict[Paragraph, list[Mention]] = defaultdict(list)
        for statement, found in self.scope_of.items():
            scope[statement.paragraph] += found
        for table in self.tables:
            scope[table.paragraph] += table.scope
        for paragraph in self.paragraphs:
            if paragraph.block.kind == "code":
                lines = paragraph.block.text.string.replace("--", " ").splitlines()[:200]
                scope[paragraph] += [mention for line in lines for mention in mentions(line[:300])]
        return scope

    @cached_property
    def scope(self) -> list[Mention]:
        """Of the whole document."""
        return [mention for found in self.paragraph_scope.values() for mention in found]

    @cached_property
    def parts(self) -> set[str]:
        return parts(self.scope)

    @cached_property
    def all_results(self) -> list[Result]:
        """Whatever the topic. With evidence, the bundle settles that."""
        prose = (results(s, self.scope_of.get(s, [])) for s in self.statements if s.has("#|none|of|in"))
        return [result for found in (*prose, *(table.results() for table in self.tables)) for result in found]

    @cached_property
    def results(self) -> list[Result]:
        tables = {table.paragraph for table in self.tables if self._is_on_topic(table)}
        return [
            r for r in self.all_results if (r.statement.on_topic if r.statement else r.paragraph in tables)
        ]

    def _is_on_topic(self, table: Table) -> bool:
        named = any(mention.part == "attack" for mention in self.paragraph_scope[table.paragraph])
        return named or self._has_field_words or (self.is_fragment and not self._is_elsewhere)

    @cached_property
    def _has_field_words(self) -> bool:
        return any(statement.has("FIELD") for statement in self.statements)

    @cached_property
    def _is_elsewhere(self) -> bool:
        return any(statement.has("ELSEWHERE") for statement in self.statements)

    @cached_property
    def proofs(self) -> set[Paragraph]:
        """The paragraphs that name a theorem, a verifier or a certification procedure, and do not disown it."""
        return {
            statement.paragraph
            for statement in self.statements
            for start, end in statement.find("PROOF")
            if not statement.has(
                "no|without|not|never|neither|nor", max(statement.clause(start)[0], start - 4), start
            )
            and stance(statement, Match(start, end, frozenset())) != "quoted"
        }


def _may_scope(statement: Statement) -> bool:
    """Most sentences give no scope, and this is far quicker than finding that out."""
    return statement.has("#|THREAT|FIELD|BUDGET|SCOPE|∞") or not statement.string[1:].islower()
