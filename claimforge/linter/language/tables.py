"""Results in tables. A cell takes its meaning from its column's headers, its row's labels and the caption."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache

from claimforge.linter.document import Source, Text
from claimforge.linter.language.draft import Paragraph
from claimforge.linter.language.figures import Figure
from claimforge.linter.language.lazy import Lazy
from claimforge.linter.language.numbers import DECIMAL, Number, parse
from claimforge.linter.language.results import METRICS, Metric, Result
from claimforge.linter.language.scope import Mention, mentions
from claimforge.linter.language.sentences import Sentence

CELL = Lazy(
    r"[\s~≈*`]{0,9}(?:(?P<count>\d{1,7}) ?(?:/|of) ?(?P<total>(?!25[56]\b)[1-9][\d,]{1,8})"
    rf"|(?P<value>{DECIMAL}) ?(?P<sign>%)?)"
    r"[\s+*†‡`]{0,9}(?:± ?[\d.]{1,6} ?%?|\([^()]{1,30}\))?"
)
SETTING = Lazy(
    r"(?i)\W{0,3}(?:(?:attack|perturbation|test|eval\w{0,6}|pgd|max|l\S{1,3}|ℓ\S)\W{1,3})?"
    r"(?:[εϵαn#]|eps(?:ilon)?|budget|radius|bound|norm|steps?|step size|iter\w{0,7}|restarts|queries|alpha"
    r"|images|samples?|examples|inputs|rows|sample size|input range|range|seed|year|rank|no|id|run)"
    r"\W{0,3}(?:\([^()]{0,40}\)|/ ?255)?\W{0,3}"
)
NO_ATTACK = Lazy(r"(?i)(?:none|standard|std\.?|test acc\w{0,5}\.?) ?(?:\(%\))?")
MAX_LABEL = 300  # characters
MAX_LABELS = 12  # of a row
MAX_METRIC_WORDS = 8  # a longer label that mentions a metric is a title or a note
MAX_HEADERS = 4


class Label(Sentence):
    """A header, a caption or a cell of words."""

    @cached_property
    def scope(self) -> list[Mention]:
        return mentions(self.string)

    @cached_property
    def metric(self) -> Metric | None:
        return next((metric for concept, metric in METRICS.items() if self.has(concept)), None)

    @cached_property
    def is_clean(self) -> bool:
        bounds = [number.value for m in self.scope if m.part == "bound" for number in m.numbers]
        return self.has("CLEAN") or bool(NO_ATTACK.fullmatch(self.string)) or bounds == [0]

    @cached_property
    def is_attacked(self) -> bool:
        return self.has("ATTACKED") or any(mention.part in ("attack", "bound") for mention in self.scope)

    @property
    def is_name(self) -> bool:
        return not (self.is_clean or self.is_attacked or self.scope)


@lru_cache(maxsize=4096)
def read_label(string: str) -> Label:
    string = string.strip()[:MAX_LABEL]
    return Label(Text(Source("", string), string), 0, len(string))


def _figure_in(cell: Text) -> re.Match[str] | None:
    return CELL.fullmatch(cell.string.strip())


class Table:
    def __init__(self, paragraph: Paragraph, lead: str) -> None:
        """`lead` is the text just above, which serves when there is no caption."""
        rows = paragraph.block.rows
        self.paragraph = paragraph
        self.caption = read_label(paragraph.block.text.string.strip() or lead[-MAX_LABEL:])
        has_figures = [any(map(_figure_in, row[1:])) for row in rows[: MAX_HEADERS + 1]]
        if has_figures[0] and len(rows[0]) == 2:
            self.headers = []  # a list of names and values
        else:
            self.headers = rows[: has_figures.index(True, 1) if any(has_figures[1:]) else 1]
        self.body = rows[len(self.headers) :]
        self.columns = [self._header(column) for column in range(max(map(len, rows)))]

    def _header(self, column: int) -> Label:
        cells = dict.fromkeys(row[column].string.strip() for row in self.headers if column < len(row))
        header, corner = " ".join(cells).strip(), self.headers[-1][0].string if self.headers else ""
        is_bound = CELL.fullmatch(header) and re.search(
            "(?i)[εϵ]|eps", corner[:MAX_LABEL] + self.caption.string
        )
        return read_label(f"ε = {header}" if is_bound else header)

    @cached_property
    def scope(self) -> list[Mention]:
        labels = [*self.columns, *(label for row in self.body for label in self._labels(row))]
        return [mention for label in dict.fromkeys(labels) for mention in label.scope]

    @cached_property
    def _has_clean_column(self) -> bool:
        return any(column.is_clean for column in self.columns)

    @cached_property
    def _has_attack_column(self) -> bool:
        return any(mention.part == "attack" for column in self.columns for mention in column.scope)

    @cached_property
    def _has_attacked_column(self) -> bool:
        return any(column.has("ATTACKED|robust") for column in self.columns)

    def _labels(self, row: list[Text]) -> Iterator[Label]:
        if len(row) == 2 and SETTING.fullmatch(row[0].string.strip()):
            yield _setting(row[0].string, row[1].string)
            return
        for index, (header, cell) in enumerate(zip(self.columns, row, strict=False)):
            if SETTING.fullmatch(header.string):
                yield _setting(header.string, cell.string)
            elif not _figure_in(cell) and not (index and header.has("train|training")):
                yield read_label(cell.string)

    def results(self) -> Iterator[Result]:
        above = Text(self.paragraph.block.text.source)
        for row in self.body:
            if len(row) == 2 and SETTING.fullmatch(row[0].string.strip()):
                continue
            above = row[0] if row[0].string.strip() else above  # a label that spans rows is written once
            labels = list(self._labels([above, *row[1:]]))[:MAX_LABELS]
            for column, cell in zip(self.columns, row, strict=False):
                if not SETTING.fullmatch(column.string) and (result := self._result(cell, column, labels)):
                    yield result

    def _result(self, cell: Text, column: Label, labels: list[Label]) -> Result | None:
        written = _figure_in(cell)
        figure = written and _figure(written, in_percent="%" in column.string + self.caption.string)
        about = [column, *labels[: not column.metric]]
        if not written or not figure or any(label.has("INCIDENTAL|TALLY") for label in about):
            return None
        short = [label for label in labels if len(label.words) <= MAX_METRIC_WORDS and not label.has("“")]
        metric = next((label.metric for label in (column, *short, self.caption) if label.metric), None)
        metric = metric or ("accuracy" if self._has_clean_column else None)
        attacked = self._is_attacked(column, labels)
        describes = column.is_clean or column.is_attacked or column.has("THREAT|robust")
        if attacked is None or not (metric or written["sign"] or describes):
            return None
        if written[0].isdecimal() and not self._is_of_shares(column, labels):
            return None
        scope = [mention for label in (column, *labels) for mention in label.scope]
        stated = {mention.part for mention in scope if not mention.implied}
        names = [label for label in labels if label.is_name] + (
            [] if describes or column.metric else [column]
        )
        return Result(
            span=cell.whole(),
            paragraph=self.paragraph,
            figure=figure,
            metric=metric,
            attacked=attacked,
            own=not any(label.has("[cite]") for label in (column, *labels)),
            mentions=scope + [mention for mention in self.caption.scope if mention.part not in stated],
            label=" ".join(label.string for label in (column, *labels)),
            column="" if any(mention.part == "bound" for mention in column.scope) else column.string,
            row=" ".join(label.string for label in names),
        )

    def _is_of_shares(self, column: Label, labels: list[Label]) -> bool:
        """A whole number is a count, unless something says otherwise."""
        named = any(label.has("%|accuracy|acc|rate|error|asr") for label in (column, *labels, self.caption))
        return named or self._has_attack_column

    def _is_attacked(self, column: Label, labels: list[Label]) -> bool | None:
        """The column has the last word, then the row, then the caption. None when none of them says."""
        if column.is_clean or any(label.is_clean and label.scope for label in labels):
            return False
        if column.is_attacked or column.has("THREAT|robust"):
            return True
        if any(label.is_clean for label in labels):
            return False
        by_caption = (
            self.caption.has("ATTACKED|THREAT")
            and column.metric is not None
            and not self._has_attacked_column
        )
        return any(label.is_attacked for label in labels) or by_caption or None


def _setting(header: str, value: str) -> Label:
    name = re.sub(r"\([^()]*\)|/ ?255", "", header).strip()
    return read_label(f"{name} = {value.strip()}" + "/255" * ("255" in header and "/" not in value))


def _figure(written: re.Match[str], *, in_percent: bool) -> Figure | None:
    if written["count"]:
        count, total = int(written["count"]), int(written["total"].replace(",", ""))
        return Figure(Number(100 * count / total, 0, 0, 0), (count, total))
    number = parse(written["value"])[0]
    if written["sign"]:
        return Figure(number)
    is_share = number.value <= 1 and not in_percent
    return None if number.value > 100 else Figure(number.scaled(100 if is_share else 1))
