"""Results in tables. A cell takes its meaning from its column's headers, its row's labels and the caption."""

import re
from collections.abc import Iterator
from functools import lru_cache

from claimforge.linter.document import Source, Text
from claimforge.linter.language.draft import Paragraph
from claimforge.linter.language.numbers import DECIMAL, Number, parse
from claimforge.linter.language.results import METRICS, Metric, Result
from claimforge.linter.language.scope import Mention, mentions
from claimforge.linter.language.sentences import Sentence

CELL = re.compile(
    rf"[\s~≈*`]*(?:(?P<count>\d{{1,7}}) ?(?:/|of) ?(?P<total>(?!25[56]\b)\d[\d,]{{1,8}})|(?P<value>{DECIMAL}) ?(?P<sign>%)?)"
    r"[\s+*†‡`]*(?:± ?[\d.]{1,6} ?%?|\([^()]{1,30}\))?\s*"
)
SETTING = re.compile(
    r"(?i)\W*(?:(?:attack|perturbation|test|eval\w*|pgd|max|l\S{1,3}|ℓ\S)\W+)?(?:[εϵαn#]|eps(?:ilon)?|budget|radius|bound|norm|steps?|step size|iter\w*|restarts|queries|alpha|"
    r"images|samples?|examples|inputs|rows|sample size|input range|range|seed|year|rank|no|id|run)\W*(?:\([^()]*\)|/ ?255)?\W*"
)
CLEAN_LABEL = re.compile(r"(?i)\s*(?:none|standard|std\.?|test acc\w*\.?)\s*(?:\(%\))?\s*")
MAX_LABEL = 300


@lru_cache(maxsize=4096)
def _read(label: str) -> tuple[Sentence, list[Mention]]:
    label = label[:MAX_LABEL]
    return Sentence(Text(Source("", label), label), 0, len(label)), mentions(label)


class Table:
    def __init__(self, paragraph: Paragraph, lead: str) -> None:
        """`lead` is the text just above, which serves when there is no caption."""
        self.paragraph, self.rows = paragraph, paragraph.block.rows
        self.caption = paragraph.block.text.string.strip() or lead[-MAX_LABEL:]
        first_body = next((i for i, row in enumerate(self.rows) if i and _has_figures(row)), 1)
        self.headers = self.rows[: min(first_body, 4)]
        self.body = self.rows[len(self.headers) :]
        if len(self.rows[0]) == 2 and _has_figures(self.rows[0]):
            self.headers, self.body = [], self.rows
        self.columns = [self._header(column) for column in range(max(map(len, self.rows)))]

    def _header(self, column: int) -> str:
        cells = dict.fromkeys(row[column].string.strip() for row in self.headers if column < len(row))
        header = " ".join(cells).strip()
        corner = self.headers[-1][0].string.strip() if self.headers and column else ""
        return (
            f"ε = {header}"
            if CELL.fullmatch(header) and re.search("(?i)[εϵ]|eps", corner + self.caption)
            else header
        )

    def scope(self) -> list[Mention]:
        labels = [*self.columns, *(label for row in self.body for label in self._labels(row))]
        return [mention for label in dict.fromkeys(labels) for mention in _read(label)[1]]

    def _labels(self, row: list[Text]) -> Iterator[str]:
        for index, (header, cell) in enumerate(zip(self.columns, row, strict=False)):
            string = cell.string.strip()
            if "train" in header.lower() and index:
                continue
            if SETTING.fullmatch(header[:60]):
                yield _setting(header, string)
            elif len(row) == 2 and index and SETTING.fullmatch(row[0].string[:60]):
                yield _setting(row[0].string, string)
            elif not CELL.fullmatch(string[:80]):
                yield string

    def results(self) -> Iterator[Result]:
        above: list[Text] = []
        for row in self.body:
            if above and not row[0].string.strip():
                row = [above[0], *row[1:]]  # a label that spans rows is written once
            above, labels = row, list(self._labels(row))
            if len(row) == 2 and SETTING.fullmatch(row[0].string[:60]):
                continue
            for header, cell in zip(self.columns, row, strict=False):
                figure = CELL.fullmatch(cell.string[:80])
                if (
                    figure
                    and not SETTING.fullmatch(header[:60])
                    and (result := self._result(cell, figure, header, labels))
                ):
                    yield result

    def _result(self, cell: Text, figure: re.Match[str], header: str, labels: list[str]) -> Result | None:
        read = [_read(label) for label in (header, *labels[:12])]
        caption, caption_scope = _read(self.caption)
        column, words = read[0][0], [sentence for sentence, _ in read]
        metric = _metric([*words, caption])
        about = column if _metric([column]) or not labels else words[1]
        if any(s.has("INCIDENTAL|DIFFERENCE|RELATIVE|drop|change|count|number") for s in (column, about)):
            return None
        scope = [mention for _, found in read for mention in found]
        unperturbed = any(m.part == "bound" and m.numbers and not m.numbers[0].value for m in scope)
        attacked_here = column.has("ATTACKED|THREAT|robust") or any(
            m.part in ("attack", "bound") for m in read[0][1]
        )
        clean = column.has("CLEAN") or CLEAN_LABEL.fullmatch(header) or unperturbed
        clean = clean or (
            not attacked_here and any(s.has("CLEAN") or CLEAN_LABEL.fullmatch(s.string) for s in words[1:])
        )
        attacked = (
            attacked_here
            or any(m.part in ("attack", "bound") for m in scope)
            or any(s.has("ATTACKED") for s in words)
        )
        attacked = attacked or (caption.has("ATTACKED|THREAT") and bool(_metric([column])))
        percent = _percent(figure, "%" in header + self.caption)
        if (
            percent is None
            or not (clean or attacked)
            or not (metric or figure["sign"] or attacked_here or clean)
        ):
            return None
        stated = {mention.part for mention in scope if not mention.implied}
        names = [
            label
            for label, (s, found) in zip(labels, read[1:], strict=False)
            if not found and not s.has("CLEAN|ATTACKED") and not CLEAN_LABEL.fullmatch(label)
        ]
        return Result(
            span=cell.whole(),
            paragraph=self.paragraph,
            percent=percent,
            count=(int(figure["count"]), int(figure["total"].replace(",", ""))) if figure["count"] else None,
            metric=metric,
            attacked=not clean,
            own=not any(sentence.has("[cite]") for sentence in words[1:]),
            mentions=scope + [mention for mention in caption_scope if mention.part not in stated],
            label=" ".join([header, *labels]),
            column="" if any(mention.part == "bound" for mention in read[0][1]) else header,
            row=" ".join([*names, *([] if attacked_here or clean or _metric([column]) else [header])]),
        )


def _has_figures(row: list[Text]) -> bool:
    return any(CELL.fullmatch(cell.string[:80]) for cell in row[1:])


def _setting(header: str, value: str) -> str:
    name = re.sub(r"\([^()]*\)|/ ?255", "", header).strip()
    return f"{name} = {value}" + "/255" * ("255" in header and "/" not in value)


def _metric(labels: list[Sentence]) -> Metric | None:
    named = (metric for label in labels for concept, metric in METRICS.items() if label.has(concept))
    return next(named, None)


def _percent(figure: re.Match[str], in_percent: bool) -> Number | None:
    if figure["count"]:
        total = int(figure["total"].replace(",", ""))
        return Number(100 * int(figure["count"]) / total, 0, 0, 0) if total else None
    number = parse(figure["value"])[0]
    if figure["sign"]:
        return number
    return None if number.value > 100 else number.scaled(100 if number.value <= 1 and not in_percent else 1)
