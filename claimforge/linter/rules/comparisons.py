"""Differences and rankings in prose, computed again from the figures that they compare."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from claimforge.claims import mcnemar
from claimforge.linter.draft import Draft
from claimforge.linter.language.lazy import Lazy
from claimforge.linter.language.numbers import parse
from claimforge.linter.results.mentions import INTERVAL
from claimforge.linter.results.prose import Statement
from claimforge.linter.results.result import Result, Setting, Value, where
from claimforge.linter.results.terms import Term, setting_of
from claimforge.linter.rules.evidence import NOT_SIGNIFICANT
from claimforge.linter.rules.rule import Flag, Note, Rule

Pair = tuple[Result, Result]

# Between two models. "Better" speaks of the model, and "higher" of the figure.
RELATION = Lazy(
    r"(?i)\b(?:(?P<better>outperform\w*|beat(?:s|ing)?|surpass\w*|better|superior|more (?:robust|accurate)|improv\w+)"
    r"|(?P<worse>underperform\w*|trail\w*|worse|inferior|less (?:robust|accurate)|behind)"
    r"|(?P<higher>higher|above|exceed\w*|greater)|(?P<lower>lower|below))\b"
)
BEST = Lazy(
    r"(?i)\b(?:the|its) (?:(?P<best>best|strongest|most (?:robust|accurate))|(?P<highest>highest)"
    r"|(?P<lowest>lowest))\b(?! attack)"
)
TIED = Lazy(r"(?i)\b(?:tied?|ties|identical|the same (?:\w+ )?accuracy)\b")
UNSURE = Lazy(
    r"(?i)\b(?:not|no|never|nor|neither|except|second|almost|nearly|trade-?off|drop|loss|gap|degrad\w+|cost|time|faster)\b|n['’]t|\b0/"
)
CLAUSE = Lazy(r"[;:]|,? \b(?:while|whereas|but|although)\b|, and\b")
LOOSELY = Lazy(
    r"(?i)(?:(?P<about>about|around|nearly|almost|roughly|approximately|[~≈])|(?:more|less) than|over|at least) ?$"
)
POINTS_BACK = Lazy(
    r"(?i)^(?:here|there)\b(?! (?:is|are|we)\b)|\b(?:this|that|the same) (?:\w+ )?(?:budget|radius|bound|ε)"
)
OTHER_METHODS = Lazy(
    r"(?i)\b(?:(?:existing|other|competing|compared)(?: \S+)? (?:methods|defen[cs]es|models)|baselines)\b"
)
OF_SOME = Lazy(
    r"(?i)\b(?:its|with)\b|\b(?:among|of (?=the|these|all))"
    r"(?! ?(?:the |all )?(?:three|four|five)(?: models| methods)?[.,]| ?all[.,])"
)
SIGNIFICANT = Lazy(r"(?i)\bsignificant(?:ly)?\b")
ABOUT = 0.2  # of a difference: how far "about" may stretch
LEVEL, MAX_PAIRS = 0.05, 2000


def check(draft: Draft) -> Iterator[Flag | Note]:
    for statement in draft.statements:
        if statement.sentence in draft.vouched or not (statement.differences or statement.models):
            continue
        ends = [found.span() for found in INTERVAL.all(statement.string)] if statement.differences else []
        sizes = [found for found in statement.differences if not any(a < found.start() < b for a, b in ends)]
        edges = [0, *(found.end() for found in CLAUSE.all(statement.string)), len(statement.string)]
        for start, end in pairwise(edges):
            clause = _Clause(statement, start, end, draft)
            yield from (clause.difference(found) for found in sizes if start <= found.start() < end)
            if not statement.doubt and not UNSURE.search(statement.string, start, end):
                yield from filter(None, [clause.ranking() or clause.tie() or clause.best()])


class _Clause:
    def __init__(self, statement: Statement, start: int, end: int, draft: Draft) -> None:
        self.statement, self.start, self.end, self.draft = statement, start, end, draft
        self.sentence, self.string = statement.sentence, statement.string
        self.models = [term for term in statement.models if start <= term.start < end]
        self.rivals = [term for term in self.models if statement.is_rival(term)]

    @cached_property
    def _setting(self) -> Setting:
        """What the clause says, or else what the sentence has said before it."""
        terms = [term for term in self.statement.terms if term.facet != "model"]
        own = setting_of(term for term in terms if self.start <= term.start < self.end)
        before = self.statement.before
        referred = (
            before.results[0].setting if before and before.results and self.string.startswith("This") else {}
        )
        if before and POINTS_BACK.search(self.string):
            bounds = frozenset(term.value for term in before.terms if term.facet == "bound")
            referred = {**referred, "bound": bounds} if len(bounds) == 1 else referred
        return {**referred, **setting_of(term for term in terms if term.start < self.start), **own}

    def _known(self, model: Value | None) -> list[Result]:
        setting = {**self._setting, "model": frozenset([model] if model else [])}
        return self.draft.lookup.known(self.draft.completed(setting, self.sentence))

    def _said(self, model: Value) -> list[Result]:
        return [
            result for result in self.statement.results if result.only("model") == model and not result.free
        ]

    def _pairs(self, first: Value, second: Value) -> list[Pair]:
        """The two models' results in each setting that the words allow."""
        said = _alike(self._said(first), self._said(second))
        return said or _alike(self._known(first), self._known(second))

    def _subject(self, before: int) -> Value | None:
        named = [term.value for term in self.models if term.start < before and term not in self.rivals]
        return named[-1] if named else min(self.statement.subject, default=None, key=str)

    def _flag(self, rule: Rule, span: tuple[int, int], message: str) -> Flag:
        return Flag(rule, self.sentence.span(*span), message, sentence=self.sentence, group=self.sentence)

    def difference(self, found: re.Match[str]) -> Flag | Note:
        unit = found.lastgroup or ""
        said, span = parse(found[unit])[0], self.sentence.span(found.start(unit), found.end())
        results = [
            r
            for r in self.statement.results
            if not r.figure.tally and "interval" not in str(r.only("metric"))
        ]
        stated = [
            (a, b) for a in results for b in results if a is not b and a.get("metric") == b.get("metric")
        ]
        subject = self._subject(found.start())
        rival = min(self.rivals, key=lambda term: abs(term.start - found.start()), default=None)
        looked_up = self._pairs(subject, rival.value) if subject and rival else []
        words = self.string[max(0, found.start() - 40) : found.end() + 20].lower()
        relative, at_most = "relative" in words, "up to" in words
        unnamed = OTHER_METHODS.search(self.string, self.start, self.end)
        if at_most and unnamed and (subject := self._subject(unnamed.start())):
            others = [result for result in self._known(None) if result.only("model") != subject]
            looked_up = _alike(self._known(subject), others)
        pairs = [*looked_up, *stated]
        for pair in pairs:
            if any(
                abs(size - said.value) <= said.slack + slack + 1e-9
                for size, slack in _sizes(pair, unit, relative)
            ):
                return Note(span, "supported", _basis(pair))
        # Two figures side by side are what the difference is of, if it stands in their clause.
        beside = [r for r in results if self.start <= r.figure.percent.start < self.end]
        direct = len(results) == len(beside) == 2 and stated and not rival
        if direct and beside[0].is_clean != beside[1].is_clean:  # what it gains on is then something unnamed
            direct = not any(found["better"] for found in RELATION.all(self.string))
        direct = direct or self._has_its_ends(found, beside)
        loose = LOOSELY.search(self.string, max(0, found.start(unit) - 16), found.start(unit))
        if loose and loose["about"]:
            sizes_meant = (size for pair in pairs for size, _ in _sizes(pair, unit, relative))
            leeway = max(said.value * ABOUT, 2 * said.slack, 0 if unit == "ratio" else 1)
            loose = loose if any(abs(size - said.value) <= leeway for size in sizes_meant) else None
        if (
            self.statement.doubt
            or loose
            or not (direct or (looked_up and self._setting.keys() & {"attack", "metric"}))
        ):
            return Note(
                span, "unchecked", self.statement.doubt or "the two figures that it compares were not found"
            )
        pairs = looked_up or stated
        sizes = {pair: _sizes(pair, unit, relative)[0][0] for pair in pairs}
        if at_most and said.value < max(
            size for pair in pairs for size, _ in _sizes(pair, unit, relative)[:1]
        ):
            return Note(span, "unchecked", "it may be the largest difference among some of the results")
        nearest = (
            max(sizes, key=sizes.__getitem__)
            if at_most
            else min(sizes, key=lambda p: abs(sizes[p] - said.value))
        )
        what = "ratio" if unit == "ratio" else "relative difference" if relative else "difference"
        message = (
            f"the {'largest ' if at_most else ''}{what} is {sizes[nearest]:.3g}, not {found[unit]}: "
            f"{_basis(nearest)}"
        )
        return Flag(DIFFERENCE, span, message, sentence=self.sentence, group=self.sentence)

    def _has_its_ends(self, found: re.Match[str], beside: list[Result]) -> bool:
        """As in "by 4% (from 50% to 54%)"."""
        return any(
            self.statement.is_change(a.figure.percent[2:], b.figure.percent[2:])
            and re.fullmatch(r",? \(?from ", self.string[found.end() : a.figure.percent.start])
            and a.get("metric") == b.get("metric")
            for a, b in pairwise(beside)
        )

    def ranking(self) -> Flag | Note | None:
        rival = self.rivals[0] if self.rivals else None
        relations = [
            found
            for found in RELATION.all(self.string)
            if rival and self.start <= found.start() < rival.start
        ]
        if (
            not (rival and relations and (subject := self._subject(relations[-1].start())))
            or subject == rival.value
        ):
            return None
        found = relations[-1]
        pairs, sense = self._pairs(subject, rival.value), found.lastgroup
        measured = self._setting.keys() & {"attack", "metric", "bound"} or self._said(subject)
        if not (pairs and measured):
            return None
        direction = 1 if sense in ("better", "higher") else -1
        holding = [
            (a, b)
            for a, b in pairs
            if direction * (a.sign if sense in ("better", "worse") else 1) * (a.value - b.value) > 0
        ]
        if not holding:
            return self._flag(RANKING, found.span(), f'"{found[0]}" is not so: {_basis(pairs[0])}')
        if significant := SIGNIFICANT.search(self.string, self.start, self.end):
            tests = [
                p
                for pair in _alike(self._known(subject), self._known(rival.value))
                if (p := _paired_test(pair))
            ]
            if tests and min(tests) >= LEVEL:
                message = (
                    f"a two-sided paired test on the rows gives p = {min(tests):.2g}: {_basis(holding[0])}"
                )
                return self._flag(NOT_SIGNIFICANT, significant.span(), message)
        return Note(self.sentence.span(), "supported", _basis(holding[0]))

    def tie(self) -> Flag | Note | None:
        found = TIED.search(self.string, self.start, self.end)
        if (
            not found
            or len(self.models) != 2
            or not (pairs := _alike(*(self._known(term.value) for term in self.models)))
        ):
            return None
        if equal := [
            (a, b)
            for a, b in pairs
            if abs(a.value - b.value) <= a.slack + b.slack + _deviation(a) + _deviation(b)
        ]:
            return Note(self.sentence.span(), "supported", _basis(equal[0]))
        return self._flag(RANKING, found.span(), f'"{found[0]}" is not so: {_basis(pairs[0])}')

    def best(self) -> Flag | Note | None:
        found = BEST.search(self.string, self.start, self.end)
        models: list[Term] = [term for term in self.models if term.value != "baseline"]
        if not found or len(models) != 1 or self.rivals or "attack" not in self._setting:
            return None
        if OF_SOME.search(self.string, self.start, self.end):
            return None  # the best of some, or the model's own best
        others = [result for result in self._known(None) if result.only("model") != models[0].value]
        if re.search("baseline|competitor|prior|existing", self.string[found.start() : self.end]):
            others = [result for result in others if result.only("model") != self.draft.names.own]
        beaten: dict[Result, list[Pair]] = defaultdict(list)
        pairs = _alike(self._known(models[0].value), others)
        for own, other in pairs:
            direction = {"best": own.sign, "highest": 1, "lowest": -1}[found.lastgroup or "best"]
            beaten[own] += [(own, other)] if direction * (other.value - own.value) > 0 else []
        if not beaten or not all(beaten.values()):
            return Note(self.sentence.span(), "supported", _basis(pairs[0])) if pairs else None
        return self._flag(
            RANKING, found.span(), f'"{found[0]}" is not so: {_basis(next(iter(beaten.values()))[0])}'
        )


def _alike(firsts: list[Result], seconds: list[Result]) -> list[Pair]:
    by_setting: dict[object, list[Result]] = defaultdict(list)
    for second in seconds:
        by_setting[second.key("model"), second.block].append(second)
    return [(first, second) for first in firsts for second in by_setting[first.key("model"), first.block]][
        :MAX_PAIRS
    ]


def _deviation(result: Result) -> float:
    return result.cell.deviation if result.cell else 0


def _sizes(pair: Pair, unit: str, relative: bool) -> list[tuple[float, float]]:
    """Each size that the words may mean, the usual one first, with the slack that rounding leaves it."""
    first, second = pair
    gap, slack, base = abs(first.value - second.value), first.slack + second.slack, max(second.value, 1e-9)
    shares = [(100 * gap / value, 200 * slack / value) for value in (base, max(first.value, 1e-9))]
    if unit == "ratio":
        ratio = max(first.value, base) / max(min(first.value, base), 1e-9)
        return [(ratio, ratio * 0.05), (ratio - 1, ratio * 0.05)]
    return [(gap, slack)] if unit == "points" else shares if relative else [(gap, slack), *shares]


def _basis(pair: Pair) -> str:
    def one(result: Result) -> str:
        return f"{result.value:.4g}% ({where(result.span) if result.span else result.source})"

    return f"{one(pair[0])} against {one(pair[1])}"


def _paired_test(pair: Pair) -> float | None:
    """McNemar's exact test. None unless both results come from bundles of the same rows."""
    first, second = pair
    if not (first.rows and second.rows and first.rows.data == second.rows.data):
        return None
    only = [a - b for a, b in zip(first.rows.read(), second.rows.read(), strict=True) if a != b]
    return mcnemar.two_sided(only.count(1), only.count(-1))


DIFFERENCE = Rule(
    code="CL303",
    name="wrong-difference",
    summary='A difference, a ratio or an "up to" is not what its two figures give.',
    why="""The figures come from the same sentence, from the evidence or from the tables. Rounding is allowed for, and
    "by 5%" may be absolute or relative. A difference is left unchecked unless both of its figures are found.""",
    help="Compute it again from the figures that the paper now gives.",
    bad="Under PGD, MixAT (53.5%) improves accuracy by 12.5 points over StrongAT (48.0%).",
    good="Under PGD, MixAT (53.5%) improves accuracy by 5.5 points over StrongAT (48.0%).",
    status="contradicted",
)
RANKING = Rule(
    code="CL304",
    name="wrong-ranking",
    summary='"Best", "outperforms", "higher" or "tied" is not what the figures show.',
    why="It is flagged only when it fails in every setting that the sentence could mean.",
    help="Say what the figures show, and under which attack and bound.",
    bad="Under PGD, StrongAT (48.0%) has higher accuracy than MixAT (53.5%).",
    good="Under PGD, StrongAT (48.0%) has lower accuracy than MixAT (53.5%).",
    status="contradicted",
)
