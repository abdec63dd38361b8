"""The drafts as one web page, with each claim and number marked by its status and linked to its basis."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from html import escape
from itertools import groupby, pairwise
from pathlib import Path

from claimforge.errors import InputError
from claimforge.linter.diagnostic import Claim, Status
from claimforge.linter.document import Block, Document, Source, Text
from claimforge.linter.results.result import where

OPENING = '<!doctype html>\n<html lang="en">\n<meta name="generator" content="claimforge claims">\n'
MEANINGS: dict[Status, str] = {
    "contradicted": "disagrees with the evidence or with the draft itself",
    "unsupported": "says more than was shown",
    "supported": "agrees with what it was checked against",
    "unchecked": "was found, but nothing settles it",
}
TAGS = {"heading": "h3", "item": "li", "caption": "figcaption", "quote": "blockquote", "prose": "p"}
STYLE = """
body { font: 16px/1.55 Georgia, serif; margin: 0 auto; max-width: 78rem; padding: 1rem 1.5rem; color: #1c1c1c }
header, aside, h2, table { font-family: system-ui, sans-serif }
header ul { padding: 0; list-style: none } h2 { font-size: 1rem; border-bottom: 1px solid #bbb }
section { display: grid; grid-template-columns: minmax(0, 3fr) minmax(0, 2fr); gap: 0 2rem; align-items: start }
section > div { overflow-x: auto } p, li, figcaption, h3 { margin: .45rem 0 } figcaption { font-size: .9rem }
aside { font-size: .8rem; overflow-wrap: anywhere; margin-top: .45rem } summary { cursor: pointer; color: #555 }
aside p { margin: 0 0 .3rem; padding: .15rem .5rem; border-left: 4px solid var(--line); background: #f7f7f7 }
table { border-collapse: collapse; font-size: .85rem; margin: .5rem 0 }
td { border-bottom: 1px solid #ddd; padding: .2rem .5rem }
.mark { background: var(--tint); color: inherit; text-decoration: underline var(--style) var(--line);
  text-underline-offset: 3px }
.contradicted { --line: #b3261e; --tint: #fbd9d6; --style: wavy }
.unsupported { --line: #a35c00; --tint: #ffe8c2; --style: dashed }
.supported { --line: #1b6e3c; --tint: #ddf2e3; --style: solid }
.unchecked { --line: #667; --tint: #ececf1; --style: dotted }
:target { outline: 2px solid #1a56c4; scroll-margin: 30vh }
@media (max-width: 50rem) { section { display: block } }
"""


def write_page(path: Path, documents: list[Document], claims: list[Claim], gaps: list[str]) -> None:
    """`gaps` say what was not read. An earlier page is replaced, and no other file."""
    if path.exists() and not path.read_bytes().startswith(OPENING.encode()):
        raise InputError(
            f"{path} exists and is not a page that `claimforge claims` wrote: choose another name"
        )
    path.write_text("\n".join(_Page(claims).lines(documents, gaps)), "utf-8", newline="\n")


class _Page:
    def __init__(self, claims: list[Claim]) -> None:
        self.claims = claims
        self.numbers = {claim: index for index, claim in enumerate(claims)}
        self.places = {where(claim.span): index for index, claim in enumerate(claims)}
        self.starts: dict[tuple[Source, int], list[Claim]] = defaultdict(list)
        for claim in claims:
            self.starts[claim.span.source, claim.span.start].append(claim)
        self.place = re.compile(
            "|".join(f"{re.escape(path)}:\\d+:\\d+" for path in {c.path for c in claims}) or "$^"
        )
        self.shown: list[Claim] = []

    def lines(self, documents: list[Document], gaps: list[str]) -> Iterator[str]:
        yield (
            OPENING
            + '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        )
        yield f"<title>Claims and results</title><style>{STYLE}</style><header><h1>Claims and results</h1><ul>"
        counts = Counter(claim.status for claim in self.claims)
        for status, meaning in MEANINGS.items():
            first = next((index for index, claim in enumerate(self.claims) if claim.status == status), None)
            link = "" if first is None else f' href="#c{first}"'
            yield f'<li><a class="mark {status}"{link}>{counts[status]:,} {status}</a>: {meaning}'
        yield "</ul><p>Text without a mark was not recognised as a claim or a result. Some are missed.</p>"
        yield from (f"<p><strong>Not read:</strong> {escape(gap)}</p>" for gap in gaps)
        yield "</header><main>"
        for document in documents:
            yield f"<h2>{escape(Path(document.sources[0].path).name)}</h2>"
            for block in (block for block in document.blocks if block.kind != "code"):
                yield f"<section><div>{self._block(block)}</div><aside>{self._notes()}</aside></section>"
        yield "</main></html>\n"

    def _block(self, block: Block) -> str:
        if not block.rows:
            return f"<{TAGS[block.kind]}>{self._text(block.text)}</{TAGS[block.kind]}>"
        rows = (
            "".join(self._cell(cell, len(list(same))) for cell, same in groupby(row)) for row in block.rows
        )
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"

    def _cell(self, cell: Text, width: int) -> str:
        content = self._text(cell)
        return f'<td colspan="{width}">{f"<b>{content}</b>" if cell.bold else content}</td>'

    def _text(self, text: Text) -> str:
        """Where a number stands in a claim, the number's mark wins."""
        string = text.string
        spans = [text.span(index, index + 1) for index in range(len(string))]
        found = [
            claim
            for start in dict.fromkeys(span.start for span in spans)
            for claim in self.starts.pop((text.source, start), ())
        ]
        owners: list[Claim | None] = [None] * len(string)
        for claim in sorted(found, key=lambda claim: claim.span.start - claim.span.end):
            owners = [
                claim if claim.span.start <= span.start < claim.span.end else old
                for span, old in zip(spans, owners, strict=True)
            ]
        self.shown += found
        cuts = [
            index
            for index in range(len(string) + 1)
            if index in (0, len(string)) or owners[index] is not owners[index - 1]
        ]
        anchors = "".join(
            f'<span id="c{self.numbers[claim]}"></span>' for claim in found if claim not in owners
        )
        pieces, named = [anchors], set()
        for start, end in pairwise(cuts):
            words, owner = escape(string[start:end]), owners[start]
            if owner:
                number, title = self.numbers[owner], escape(f"{owner.status}: {owner.basis}")
                name = "" if owner in named else f' id="c{number}"'
                words = f'<a class="mark {owner.status}"{name} href="#b{number}" title="{title}">{words}</a>'
                named.add(owner)
            pieces.append(words)
        return "".join(pieces)

    def _notes(self) -> str:
        """Faults are shown. Of many other notes, the list is folded."""
        shown, self.shown = self.shown, []
        faults = [claim for claim in shown if claim.status in ("contradicted", "unsupported")]
        others = "".join(self._note(claim) for claim in shown if claim not in faults)
        if len(shown) - len(faults) > 2:
            others = f"<details><summary>{len(shown) - len(faults)} supported or unchecked</summary>{others}</details>"
        return "".join(map(self._note, faults)) + others

    def _note(self, claim: Claim) -> str:
        basis, position = [], 0
        for found in self.place.finditer(claim.basis):
            if (target := self.places.get(found[0])) is not None:
                basis += [
                    escape(claim.basis[position : found.start()]),
                    f'<a href="#c{target}">{escape(Path(found[0]).name)}</a>',
                ]
                position = found.end()
        name = claim.text if claim.kind == "number" else claim.kind
        number = self.numbers[claim]
        return (
            f'<p class="{claim.status}" id="b{number}"><a href="#c{number}">{escape(name)}</a> '
            f"<b>{claim.status}</b>: {''.join(basis)}{escape(claim.basis[position:])}</p>"
        )
