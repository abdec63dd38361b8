"""Results: the numbers in a sentence that say how a model did, each with the scope that belongs to it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from claimforge.linter.document import Span
from claimforge.linter.language.draft import Paragraph, Statement
from claimforge.linter.language.numbers import COUNT, DECIMAL, Number, parse
from claimforge.linter.language.patterns import Match
from claimforge.linter.language.scope import Mention, Part
from claimforge.linter.language.stance import is_attributed, is_supposed

Metric = Literal["accuracy", "success", "error", "detection"]
METRICS: dict[str, Metric] = {
    "SUCCESS": "success",
    "ERROR": "error",
    "DETECTION": "detection",
    "ACCURACY": "accuracy",
}

FIGURE = re.compile(
    rf"(?i)(?P<count>{COUNT}|\bnone|\ball(?= of))(?: (?:[a-z-]{{2,12}} ){{0,2}}?(?:out )?(?:of|among|(?<=[a-z\d] )in(?= (?:ten|10|five|four|three|100|a hundred)\b)) (?:(?:the|our|its|all|these|those|first) ){{0,2}}| ?/ ?(?!25[56]\b))(?P<total>{COUNT})"
    rf"|^(?:out )?of (?:the |our )?(?P<whole>\d[\d,]{{1,8}}) (?:[^,%\[]|\[[^]]{{1,12}}\]){{1,60}}, (?:only |just )?(?P<some>{COUNT})(?! ?%|-)"
    rf"|(?<![\w.])(?P<percent>{DECIMAL})(?: ?± ?[\d.]{{1,6}})?\)? ?(?:%|per ?cent\b(?!age|ile))"
    r"|\b(?P<fraction>half|(?:a|one|two|three)[- ](?:third|quarter|fifth)s?)(?= of)"
    r"|(?<![\w.,/])(?P<share>0?\.\d{1,6}|1\.0{1,4})(?![\w/]|\.\d| ?%)"
    r"|(?<![\w.,/±])(?P<bare>\d{1,2}\.\d{1,2})(?![\w/]|\.\d)"
)
BOUNDED = re.compile(
    r"(?i)(?:(?P<above>over|above|more than|at least|exceed\w*|>|≥)|(?P<below>under|below|less than|at most|no more than|<|≤)|(?P<about>about|around|roughly|nearly|almost|approximately|close to|some|~|≈)) ?$"
)
FRACTIONS = {"half": 2, "third": 3, "quarter": 4, "fifth": 5}
SEPARATORS = ",|;|and|but|while|whereas|versus|vs|compared|(|)|to"


@dataclass(eq=False)
class Result:
    """`percent` is on the scale 0 to 100 however it was written. `count` is (k, n) for "k of n"."""

    span: Span
    paragraph: Paragraph
    percent: Number
    metric: Metric | None
    attacked: bool
    own: bool = True  # not cited, quoted or supposed
    count: tuple[int, int] | None = None
    hedge: str | None = None  # "above", "below" or "about"
    mentions: list[Mention] = field(default_factory=list)  # of its own sentence, or of its row and column
    statement: Statement | None = None
    label: str = ""  # the words that go with it alone
    column: str = ""  # in a table: its header, unless that only gives a setting
    row: str = ""  # in a table: what it has in common with the other results of its model

    def given(self, part: Part) -> list[Mention]:
        return [mention for mention in self.mentions if mention.part == part]


def results(statement: Statement, scope: list[Mention]) -> list[Result]:
    figures = list(_figures(statement, scope))
    found: list[Result] = []
    places = [(statement.word_at(_start(match)), statement.word_at(match.end())) for match in figures]
    for index, match in enumerate(figures):
        left = places[index - 1][1] if index else 0
        right = places[index + 1][0] if index + 1 < len(places) else len(statement.words)
        window = _Window(statement, left, *places[index], right)
        if result := _result(window, match, found[-1] if found else None):
            found.append(result)
    _mark_starting_points(statement, found)
    return _bind(found, scope)


def _start(match: re.Match[str]) -> int:
    return match.start("some") if match["some"] else match.start()


def _figures(statement: Statement, scope: list[Mention]) -> Iterator[re.Match[str]]:
    settings = {number.start for mention in scope if mention.part != "sample" for number in mention.numbers}
    for match in FIGURE.finditer(statement.string):
        if match.start() not in settings and not (match["total"] and match.start("total") in settings):
            yield match


@dataclass
class _Window:
    """The words between a figure and its neighbours, and among them those of its own phrase."""

    statement: Statement
    left: int
    start: int
    end: int
    right: int

    def __post_init__(self) -> None:
        stops = self.statement.find(SEPARATORS, self.end, self.right)
        self.close = stops[0][0] if stops else self.right
        stops = self.statement.find(SEPARATORS.replace("(|", ""), self.left, self.start) if self.left else []
        self.open = stops[0][0] if stops else self.left

    def nearest(self, concepts: list[str]) -> str | None:
        """Words just after a figure name it; failing that, the closest ones before it do."""
        after = [
            (at - self.end, -end, c)
            for c in concepts
            for at, end in self.statement.find(c, self.end, self.close)
        ]
        before = [
            (self.start - end + 2.5, at, c)
            for c in concepts
            for at, end in self.statement.find(c, self.open, self.start)
        ]
        return min(after + before, key=lambda found: found[:2], default=(0, 0, None))[2]

    def is_difference(self) -> bool:
        has = self.statement.has
        before = (
            self.start - 1 - has("about|around|nearly|over|roughly|almost|~|≈", self.start - 1, self.start)
        )
        by = any(end == before + 1 for _, end in self.statement.find("DIFFERENCE", before - 1, before + 1))
        return (
            by
            or (has("by", before - 2, before) and has("up|more|least", before - 1, before + 1))
            or (has("RELATIVE", self.end, self.end + 1) and not has("over", self.end, self.end + 1))
        )


def _result(window: _Window, match: re.Match[str], previous: Result | None) -> Result | None:
    statement = window.statement
    cue = window.nearest([*METRICS, "INCIDENTAL"])
    if cue == "INCIDENTAL" or window.is_difference():
        return None
    if match["share"] or match["bare"]:
        named = statement.has(
            "accuracy|acc|rate|error|asr|auc", max(window.left, window.start - 7), window.end + 2
        )
        if not (named or (previous and not cue and match["share"])) or statement.has(
            "table|section|figure|fig|v|version", window.start - 1, window.start
        ):
            return None
    value = _value(match)
    if value is None:
        return None
    metric = METRICS[cue] if cue else previous.metric if previous else None
    if metric is None and (match["fraction"] or (match["count"] or "").lower() == "none"):
        return None
    place = Match(window.start, window.end, frozenset())
    bounded = BOUNDED.search(statement.string[max(0, match.start() - 16) : match.start()])
    quoted = statement.is_quoted(window.start, window.end) and not statement.has(
        '`|"|“', window.start - 1, window.start
    )
    restates = (
        previous is not None and not cue and window.start - window.left <= 2 and previous.count is not None
    )
    return Result(
        span=statement.span(_start(match), match.end()),
        paragraph=statement.paragraph,
        percent=replace(value[0], start=_start(match), end=match.end()),
        count=value[1],
        metric=metric,
        attacked=previous.attacked if restates and previous else _is_attacked(window, metric),
        own=not (
            quoted
            or statement.frame == "quoted"
            or is_attributed(statement, place)
            or _is_imagined(statement, place)
        ),
        hedge=bounded.lastgroup if bounded else None,
        statement=statement,
        label=statement.string[statement.offsets[window.open] : statement.ends[window.close - 1]],
    )


def _is_imagined(statement: Statement, place: Match) -> bool:
    marked = (
        statement.is_question
        or statement.has("SUPPOSE|MODAL|WISH|target|example|say|DEFINE")
        or statement.frame
    )
    return bool(marked) and (
        is_supposed(statement, place) or statement.has("target|DEFINE", 0, place.end + 4)
    )


def _value(match: re.Match[str]) -> tuple[Number, tuple[int, int] | None] | None:
    if match["some"]:
        total, count = (int(parse(match[group].lower())[0].value) for group in ("whole", "some"))
        return (Number(100 * count / total, 0, 0, 0), (count, total)) if total else None
    if match["fraction"]:
        *parts, whole = re.split("[- ]", match["fraction"].lower().removesuffix("s"))
        return Number(100 * (parse(parts[0])[0].value if parts else 1) / FRACTIONS[whole], 5, 0, 0), None
    if match["count"]:
        total = int(parse(match["total"].lower())[0].value)
        count = total if match["count"].lower() == "all" else int(parse(match["count"].lower())[0].value)
        return (Number(100 * count / total, 0, 0, 0), (count, total)) if total >= 10 else None
    return parse(match["percent"] or match["share"] or match["bare"])[0].scaled(
        100 if match["share"] else 1
    ), None


def _is_attacked(window: _Window, metric: Metric | None) -> bool:
    statement = window.statement
    labelled = statement.has("(", window.end, window.end + 1) and statement.has(
        "CLEAN", window.end + 1, window.end + 2
    )
    if labelled or (window.nearest(["CLEAN", "ATTACKED", "THREAT"]) == "CLEAN" and metric != "success"):
        return False
    if statement.has("ATTACKED|THREAT|fool|fools|fooled|BUDGET|∞"):
        return metric is not None or not statement.has("TRAINING|training|train")
    before = statement.previous
    follows_attack = (
        before is not None and before.has("THREAT") and not statement.has("TRAINING|training|test")
    )
    return (
        follows_attack and metric is not None and (metric == "success" or statement.has("FALL|it|was|that|:"))
    )


def _mark_starting_points(statement: Statement, found: list[Result]) -> None:
    """In "PGD takes accuracy from 90% to 3%", the first is the clean figure."""
    for first, second in zip(found, found[1:], strict=False):
        word = statement.word_at(first.percent.start)
        moves = statement.has("from", word - 2, word) and statement.has(
            "to", word, statement.word_at(second.percent.start)
        )
        defended = statement.has(
            "ATTACKED|TRAINING|defense|defence|training|IMPROVE", 0, word
        ) and not statement.has("under", 0, 2)
        varied = statement.has("at|as|with", word + 1, word + 4) or statement.has("as", word)
        if moves and first.metric == "accuracy" and not defended and not varied:
            first.attacked = False


def _bind(found: list[Result], scope: list[Mention]) -> list[Result]:
    """As many attacks, bounds or norms as results pair off in order. Otherwise all belong to all."""
    attacked = [result for result in found if result.attacked]
    groups: list[list[Result]] = []
    for result in attacked:
        restates = (
            groups and (groups[-1][-1].count is None) != (result.count is None) and len(groups[-1]) == 1
        )
        if restates:
            groups[-1].append(result)
        else:
            groups.append([result])
    for part in {mention.part for mention in scope}:
        same = [mention for mention in scope if mention.part == part and not mention.implied]
        paired = len(same) == len(groups) > 1
        for index, group in enumerate(groups):
            for result in group:
                result.mentions += [same[index]] if paired else [m for m in scope if m.part == part]
    for result in found:
        if not result.attacked:
            result.mentions = [mention for mention in scope if mention.part == "sample"]
    return found
