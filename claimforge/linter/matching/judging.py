"""Decides, for each of the authors' results, which bundle it speaks of and whether that bundle supports it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from claimforge.claims.wording import percent
from claimforge.linter.diagnostic import Severity
from claimforge.linter.document import Source, Text
from claimforge.linter.language.draft import Paragraph, Statement
from claimforge.linter.language.notation import Part
from claimforge.linter.language.reading import Reading
from claimforge.linter.language.results import Result
from claimforge.linter.language.scope import Mention
from claimforge.linter.language.sentences import Sentence, split
from claimforge.linter.language.tables import read_label
from claimforge.linter.matching.comparing import Claimed, Disagreement, disagreements, is_clean_figure, plain
from claimforge.linter.matching.facts import Facts, Outcome, from_macros
from claimforge.linter.matching.ownership import belongs_elsewhere, is_refuted, names_model
from claimforge.linter.matching.rewriting import rewrite
from claimforge.linter.rules import evidence as rules
from claimforge.linter.rules.rule import Flag, Rule

Found = tuple[Rule, Flag]

ROBUST_ACCURACY = re.compile(
    r"(?i)(?<!not )(?<!not a )(?<!not its )(?:robust|adversarial) acc|accuracy under"
)
LABEL = re.compile(r"^(?:\([A-Z]\)|[A-Za-z ]{1,20}:) ")
RANKS = {"pooled": 0, "audited": 1, "source": 2, "curve": 3}
UNRELATED = 3  # with the number and this many parts in all astray, it is some other run
MAX_ALTERNATIVES = 50  # distinct values of one part that a document is searched for


@dataclass
class Match:
    result: Result
    facts: Facts
    outcome: Outcome
    differences: list[Disagreement]
    ambiguous: bool = False

    @property
    def has_number(self) -> bool:
        return all(part != "number" for part, _ in self.differences)


class Judge:
    def __init__(self, reading: Reading, bundles: list[Facts]) -> None:
        # A draft's own exported macros stand in for bundles that were not given, and never for one that was.
        exported = [
            facts for index, facts in from_macros(reading.document.macros).items() if index >= len(bundles)
        ]
        bundles = [*bundles, *exported]
        self.reading, self.bundles = reading, bundles
        texts = [Text(Source("", words), words) for facts in bundles for words in facts.own_words]
        self._own_words = {plain(sentence.string) for text in texts for sentence in split(text, Sentence)}
        self._settings: dict[Paragraph, dict[Part, list[Mention]]] = {}

    def vouches_for(self, statement: Statement | None) -> bool:
        """Whether a bundle says this itself, in its claim, a finding or a summary."""
        if statement is None:
            return False
        unlabelled = LABEL.sub("", statement.string)
        return not self._own_words.isdisjoint((plain(statement.string), plain(unlabelled)))

    def flags(self) -> Iterator[Found]:
        places: dict[object, list[Match]] = defaultdict(list)
        for result in self.reading.all_results if self.bundles else ():
            if result.own and result.metric != "detection" and (result.attacked or result.metric):
                places[result.statement or result.paragraph].append(self._best(result))
        supported = {m.result for matches in places.values() for m in matches if self._is_claim(m)}
        paragraphs = {result.paragraph for result in supported}
        for matches in places.values():
            if self.vouches_for(matches[0].result.statement):
                continue
            rows = {m.result.row for m in matches if read_label(m.result.row).has("SELF")}
            rows = rows or {m.result.row for m in matches if m.has_number and m.result.attacked}
            ours = [m for m in matches if not self._is_excused(m, rows, paragraphs)]
            found = [flag for match in ours if (flag := self._judge(match, matches))]
            yield from sorted(found, key=lambda pair: pair[1].severity)[
                : 1 if matches[0].result.statement else None
            ]

    @staticmethod
    def _is_claim(match: Match) -> bool:
        return match.result.attacked and match.outcome.kind == "pooled" and not match.differences

    def _is_excused(self, match: Match, our_rows: set[str], supported: set[Paragraph]) -> bool:
        if self._is_claim(match):
            return False
        result, statement = match.result, match.result.statement
        if statement and not statement.has("THREAT|ATTACKED|BUDGET") and is_clean_figure(result, match.facts):
            return True
        beside_ours = result.paragraph in supported
        if match.differences and belongs_elsewhere(result, self.bundles, our_rows, beside_ours=beside_ours):
            return True
        overturned = match.has_number and match.facts.verdict == "overturned"
        return is_refuted(result, corrected=beside_ours, overturned=overturned)

    def _best(self, result: Result) -> Match:
        claimed = Claimed(result, self._setting(result.paragraph))
        named = [facts for facts in self.bundles if names_model(result, facts)]
        matches = [
            Match(result, facts, outcome, disagreements(claimed, facts, outcome))
            for facts in named or self.bundles
            for outcome in (facts.outcomes if result.attacked else facts.outcomes[:1])
        ]
        matches = sorted(filter(_is_candidate, matches), key=_distance)
        rivals = [m for m in matches if m.facts.claim != matches[0].facts.claim]
        matches[0].ambiguous = bool(rivals) and _distance(rivals[0])[:2] == _distance(matches[0])[:2]
        return matches[0]

    def _setting(self, paragraph: Paragraph) -> dict[Part, list[Mention]]:
        """For each part: what the paragraph says apart from its results, or else what the document says."""
        if paragraph not in self._settings:
            setup = [s for s in paragraph.statements if s not in self._with_results]
            near = _by_part([mention for s in setup for mention in s.scope])
            self._settings[paragraph] = self._document_setting | near
        return self._settings[paragraph]

    @cached_property
    def _with_results(self) -> set[Statement | None]:
        return {result.statement for result in self.reading.all_results if result.attacked}

    @cached_property
    def _document_setting(self) -> dict[Part, list[Mention]]:
        """A sentence with a result speaks for that result only, and one about others' work for theirs."""
        apart = {
            id(m) for s in self.reading.statements if s in self._with_results or s.frame for m in s.scope
        }
        return _by_part([mention for mention in self.reading.scope if id(mention) not in apart])

    def _judge(self, match: Match, together: list[Match]) -> Found | None:
        result, facts, outcome = match.result, match.facts, match.outcome
        pooled = f"{round(facts.pooled.correct):,} of {facts.pooled.examples:,}"
        pooled += f" ({percent(facts.pooled.correct / max(1, facts.pooled.examples))})"
        said = "; ".join(text for _, text in match.differences)

        def flag(rule: Rule, message: str, severity: Severity = "error") -> Found:
            certain = (
                rule in (rules.MISMATCH, rules.OVERTURNED) and severity == "error" and _is_certain(match)
            )
            fix = rewrite([other.result for other in together], facts) if certain else None
            return rule, Flag(result.span, message, severity, facts.claim, fix, result.statement)

        if not result.attacked:
            checked = (
                match.differences
                and not match.has_number
                and re.search(r"(?i)clean|natural|before|without|unperturbed|benign|from", result.label)
            )
            return flag(rules.MISMATCH, f"before attack, {said}") if checked and facts.claim else None
        if facts.verdict == "withheld":
            return flag(
                rules.WITHHELD, f"the audit of {facts.model} withheld its claim, so it supports no number"
            )
        weaker = round(outcome.correct) != facts.pooled.correct
        if outcome.kind == "audited" and facts.verdict == "overturned" and weaker:
            return flag(rules.OVERTURNED, f"the audit overturned this number: {pooled} stayed correct")
        if not match.has_number and len(match.differences) >= UNRELATED:
            return flag(rules.UNSUPPORTED, f"this result matches no bundle; in the nearest, {said}")
        if match.differences:
            return flag(rules.MISMATCH, said)
        if facts.targeted and not self._says_targeted(result):
            return flag(rules.TARGETED, "the evidence is for a targeted goal, so this is not robust accuracy")
        if outcome.kind in ("audited", "source") and weaker and not any(map(self._is_claim, together)):
            return flag(
                rules.WEAKER, f"true of {outcome.attack} alone; all attacks together left {pooled}", "warning"
            )
        if outcome.kind == "audited" and not outcome.attacks and result.given("attack"):
            return flag(rules.MISMATCH, f"the evidence knows this attack only as {outcome.attack}", "warning")
        return None

    def _says_targeted(self, result: Result) -> bool:
        statement = result.statement
        text = statement.string if statement else f"{result.label} {result.paragraph.block.text.string}"
        return not ROBUST_ACCURACY.search(text) and self._mentions_target

    @cached_property
    def _mentions_target(self) -> bool:
        texts = (
            text.string
            for b in self.reading.document.blocks
            for text in (b.text, *(c for r in b.rows for c in r))
        )
        return any(re.search(r"(?i)\btarget(?!ed margin)", text) for text in texts)


def _is_certain(match: Match) -> bool:
    """Whether nothing but the number is wrong, and the evidence has one number to put in its place."""
    facts, named = match.facts, {mention.name for mention in match.result.given("attack")}
    rivals = [
        outcome
        for outcome in facts.outcomes
        if outcome.kind == "audited" and facts.verdict == "stands" and named & outcome.attacks
    ]
    return (
        match.result.attacked
        and not (match.ambiguous or facts.targeted)
        and all(part == "number" for part, _ in match.differences)
        and all(round(outcome.correct) == facts.pooled.correct for outcome in rivals)
    )


def _is_candidate(match: Match) -> bool:
    """A bundle's other numbers explain a result only when it is theirs, and not the claim's with one part changed."""
    outcome, pooled = match.outcome, match.facts.pooled
    if outcome.kind == "pooled":
        return True
    same = round(outcome.correct) * pooled.examples == pooled.correct * outcome.examples
    if outcome.kind == "audited":
        return match.has_number and not (
            same and match.result.statement and match.result.statement.has("median|surviving")
        )
    return (
        not match.differences
        and not same
        and bool(match.result.given("bound" if outcome.kind == "curve" else "attack"))
    )


def _distance(match: Match) -> tuple[int, bool, bool, int]:
    """The number counts double: it identifies a run better than any one part of the scope."""
    cost = len(match.differences) + (not match.has_number)
    if match.outcome.kind == "audited" and match.facts.verdict == "overturned":
        cost = min(cost, 1) if round(match.outcome.correct) != match.facts.pooled.correct else cost
    return cost, not match.has_number, match.facts.verdict == "withheld", RANKS[match.outcome.kind]


def _by_part(scope: list[Mention]) -> dict[Part, list[Mention]]:
    distinct: dict[Part, dict[object, Mention]] = defaultdict(dict)
    for mention in scope:
        if not mention.implied and len(distinct[mention.part]) < MAX_ALTERNATIVES:
            distinct[mention.part][mention.name, *(number.value for number in mention.numbers)] = mention
    return {part: list(found.values()) for part, found in distinct.items() if found}
