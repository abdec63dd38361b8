"""Results: the figures that say how a model did, each with the scope that belongs to it."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from claimforge.linter.document import Span
from claimforge.linter.language.attribution import is_attributed
from claimforge.linter.language.draft import Paragraph, Statement
from claimforge.linter.language.figures import Figure, figures
from claimforge.linter.language.notation import Part
from claimforge.linter.language.numbers import Number
from claimforge.linter.language.patterns import Match, Patterns
from claimforge.linter.language.scope import Mention
from claimforge.linter.language.supposition import is_supposed

Metric = Literal["accuracy", "success", "error", "detection"]
METRICS: dict[str, Metric] = {
    "SUCCESS": "success",
    "ERROR": "error",
    "DETECTION": "detection",
    "ACCURACY": "accuracy",
}
OPENERS = ",|;|and|but|while|whereas|versus|vs|compared|)"
CLOSERS = f"{OPENERS}|(|to"
DIFFERENCE = Patterns(
    "DIFFERENCE ?about|around|nearly|over|roughly|almost|only|just|~|≈ #",
    "by up|more|at to|than|least|most #",
)
SUBSET = Patterns(
    "on|use|used|using|sample|sampled|draw|drew|select|selected|take|took ?a|the ?random|first # of"
)
SCORES = Patterns("we|ours|MODEL ~1 reach|reaches|attain|attains|obtain|obtains|achieve|achieves|scores|gets")
UNDER_ATTACK = Patterns("under|against ~2 THREAT")
A_GOOD_MODEL = Patterns("a|an # % accurate|accuracy MODEL")
SMALL = 15  # percent. After "outperforms", so small a figure is the margin.
AXIS = Patterns("# % # % # %")
NEGATED_SUCCESS = Patterns("NEG ~4 SUCCESS|ERROR", "failed|fails|fail|unsuccessful")


@dataclass(eq=False)
class Result:
    span: Span
    paragraph: Paragraph
    figure: Figure
    metric: Metric | None
    attacked: bool
    own: bool = True  # not cited, quoted or supposed
    mentions: list[Mention] = field(default_factory=list)  # of its own sentence, or of its row and column
    statement: Statement | None = None
    label: str = ""  # the words that go with it alone
    column: str = ""  # in a table: its header, unless that only gives a setting
    row: str = ""  # in a table: what it has in common with the other results of its model

    @property
    def percent(self) -> Number:
        return self.figure.percent

    @property
    def count(self) -> tuple[int, int] | None:
        return self.figure.tally

    def given(self, part: Part) -> list[Mention]:
        return [mention for mention in self.mentions if mention.part == part]


def results(statement: Statement) -> list[Result]:
    scope = statement.scope
    has_sample = any(mention.part == "sample" for mention in scope)
    earlier = (
        [] if has_sample else [m for near in statement.earlier for m in near.scope if m.part == "sample"]
    )
    written = list(figures(statement.string, scope, earlier))
    places = [(statement.word_at(f.percent.start), statement.word_at(f.percent.end)) for f in written]
    edges = [(0, 0), *places, (len(statement.words), 0)]
    found: list[Result] = []
    bounded = any(mention.part in ("attack", "bound", "norm") for mention in scope)
    for index, figure in enumerate(written):
        window = _Window(statement, edges[index][1], *places[index], edges[index + 2][0])
        if result := _result(window, figure, found[-1] if found else None, bounded=bounded):
            found.append(result)
    for first, second in pairwise(found):
        first.attacked &= not _is_starting_point(statement, first, second)
    _bind(statement, found, scope)
    return found


class _Window:
    """A figure's words (`start` to `end`), its phrase (`open` to `close`) and the end of the figure before."""

    def __init__(self, statement: Statement, left: int, start: int, end: int, right: int) -> None:
        self.statement, self.left, self.start, self.end = statement, left, start, end
        self.open = next((at for at, _ in statement.find(OPENERS, left, start) if left), left)
        self.close = next((at for at, _ in statement.find(CLOSERS, end, right)), right)

    def nearest(self, *concepts: str) -> str | None:
        """Words within or just after a figure name it; failing that, the closest ones before it do."""
        found = []
        for concept in concepts:
            for start, end in self.statement.find(concept, self.open, self.close):
                distance = start - self.end if start >= self.start else self.start - end + 2.5
                if concept != "INCIDENTAL" or not self._has_own_number(start, end):
                    found.append((distance, start - end, concept))
        return min(found, key=lambda cue: cue[:2], default=(0, 0, None))[2]

    def _has_own_number(self, start: int, end: int) -> bool:
        """As "size" has in "of size 8/255", and "queries" in "5,000 queries"."""
        return any(not self.start <= at < self.end for at, _ in self.statement.find("#", start - 1, end + 2))

    def precedes(self, concepts: str, skip: int = 0) -> bool:
        return self.statement.has(concepts, self.end + skip, self.end + skip + 1)


def _result(window: _Window, figure: Figure, previous: Result | None, *, bounded: bool) -> Result | None:
    statement = window.statement
    restates = previous is not None and previous.count is not None and not figure.tally
    restates = restates and statement.has("(", window.start - 1, window.start)
    cue = None if restates else window.nearest(*METRICS, "INCIDENTAL")
    if (
        cue == "INCIDENTAL"
        or DIFFERENCE.covers(window.statement, window.start)
        or window.precedes("RELATIVE")
    ):
        return None
    metric = METRICS[cue] if cue else previous.metric if previous else _implied_metric(window)
    if not _is_measurement(window, figure, metric, continues=previous is not None and not cue):
        return None
    negated = NEGATED_SUCCESS.occurs(
        statement, max(window.open, statement.clause(window.start)[0]), window.close
    )
    if negated and metric != "accuracy" and not restates and figure.percent.value:
        metric = "accuracy"  # "PGD failed to flip 71%"
    return Result(
        span=statement.span(figure.percent.start, figure.percent.end),
        paragraph=statement.paragraph,
        figure=figure,
        metric=metric,
        attacked=previous.attacked
        if restates and previous
        else _is_attacked(window, metric, bounded=bounded),
        own=_is_own(window),
        statement=statement,
        label=statement.written(window.open, window.close),
    )


def _implied_metric(window: _Window) -> Metric | None:
    """From a verb that comes after an aside, or from the habit of giving one's own model's accuracy."""
    statement = window.statement
    end = statement.statement(window.start)[1]
    later = [
        (at, metric)
        for concept, metric in METRICS.items()
        for at, _ in statement.find(concept, window.close, end)
    ]
    if later and statement.has("(", window.close, window.close + 1):
        return min(later)[1]
    return "accuracy" if SCORES.occurs(statement, 0, window.start) else None


def _is_measurement(window: _Window, figure: Figure, metric: Metric | None, *, continues: bool) -> bool:
    """A percentage is one unless it is said to be something else. Other forms must be named as one."""
    has, start = window.statement.has, window.start
    if figure.form == "percent":
        portion = window.precedes("of") and has(
            "use|uses|used|replace|sample|select|keep|hold", start - 2, start
        )
        margin = (
            figure.percent.value < SMALL
            and has("OUTPERFORM", 0, start)
            and not has("to|from|only", start - 2, start)
        )
        return not (portion or margin or AXIS.occurs(window.statement, start - 4, start + 1))
    if figure.form in ("share", "bare"):
        named = has(
            "accuracy|acc|rate|error|asr|auc|auroc|f1|recall|precision|map",
            max(window.left, start - 14),
            window.end + 2,
        )
        numbering = has("table|section|figure|fig|v|version|BUDGET", start - 1, start)
        return (named or (continues and figure.form == "share")) and not numbering
    if SUBSET.covers(window.statement, window.start) and not has("SUCCESS|ACCURACY|failed", start - 8, start):
        return False
    counts_inputs = any(
        m.part == "sample" and figure.percent.start < m.start < figure.percent.end
        for m in window.statement.scope
    )
    return (
        metric is not None
        or has("fail|fails|failed")
        or (counts_inputs and has("under|against|after") and has("THREAT"))
    )


def _is_own(window: _Window) -> bool:
    statement, start = window.statement, window.start
    place = Match(start, window.end, frozenset())
    quoted = statement.is_quoted(start, window.end) and not statement.has('`|"|“', start - 1, start)
    if quoted or statement.frame == "quoted" or is_attributed(statement, place):
        return False
    if statement.has("DEFINE|TARGET", statement.clause(start)[0], window.end + 4) or statement.has(
        "would", window.end, window.end + 1
    ):
        return False
    imagined = statement.is_question or statement.frame or statement.has("SUPPOSE|MODAL|WISH")
    return not (imagined and is_supposed(statement, place))


def _is_attacked(window: _Window, metric: Metric | None, *, bounded: bool) -> bool:
    statement = window.statement
    labelled_clean = (window.precedes("(") and window.precedes("CLEAN", skip=1)) or A_GOOD_MODEL.covers(
        statement, window.start
    )
    if labelled_clean or (window.nearest("CLEAN", "ATTACKED", "THREAT") == "CLEAN" and metric != "success"):
        return False
    about_training = statement.has("TRAINING|training|train") and not UNDER_ATTACK.occurs(statement)
    if statement.has("ATTACKED|THREAT|fool|fools|fooled|survive|survived|survivors") or bounded:
        return metric is not None or not about_training
    before = statement.previous
    if before is None or not before.has("THREAT") or about_training or metric is None:
        return False
    after_it = statement.has("FALL|it|was|that|:|remain|remained|still|stay|stayed|left|kept|keeps|retains")
    same_run = before.paragraph is statement.paragraph and any(m.part == "bound" for m in before.scope)
    return metric == "success" or after_it or same_run


def _is_starting_point(statement: Statement, first: Result, second: Result) -> bool:
    """In "PGD takes accuracy from 90% to 3%" the first is the clean figure. Not so if a defence or ε moves it."""
    word, next_word = statement.word_at(first.percent.start), statement.word_at(second.percent.start)
    moves = statement.has("from", word - 2, word) and statement.has("to", word, next_word)
    defended = statement.has("ATTACKED|TRAINING|defense|defence|training|IMPROVE", 0, word)
    varied = (
        statement.has("at|with", word + 1, word + 4)
        or statement.has("as|from", 0, word - 2)
        or statement.has("as", word)
    )
    return (
        moves and first.metric == "accuracy" and not varied and (not defended or statement.has("under", 0, 1))
    )


def _bind(statement: Statement, found: list[Result], scope: list[Mention]) -> None:
    """As many attacks, bounds or norms as results pair off in order. Otherwise all belong to all."""
    groups: list[list[Result]] = []  # a count and its percentage are one result
    for result in found:
        if not result.attacked:
            result.mentions = [mention for mention in scope if mention.part == "sample"]
        elif groups and len(groups[-1]) == 1 and bool(groups[-1][0].count) != bool(result.count):
            groups[-1].append(result)
        else:
            groups.append([result])
    sides = [statement.statement(statement.word_at(group[0].percent.start)) for group in groups]
    for part in dict.fromkeys(mention.part for mention in scope):
        every = [mention for mention in scope if mention.part == part]
        stated = [mention for mention in every if not mention.implied]
        for index, group in enumerate(groups):
            own = [stated[index]] if len(stated) == len(groups) > 1 else every
            if (
                part in ("attack", "steps", "queries")
                and statement.has("CONTRAST")
                and statement.has("SEARCH|THREAT|SELF|audit", *sides[index])
            ):  # "PGD-10 left 86%, but our search leaves 63%"
                rivals = set(sides) - {sides[index]}
                own = [m for m in own if statement.statement(statement.word_at(m.start)) not in rivals]
            for result in group:
                result.mentions += own
