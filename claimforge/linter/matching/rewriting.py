"""When the claim may replace a sentence: only if nothing else that the author wrote is lost."""

import re

from claimforge.linter.diagnostic import Fix
from claimforge.linter.document import Span
from claimforge.linter.language.results import Result

# Links, comments, notes, macros for results, definitions.
PRECIOUS = {
    "markdown": re.compile(r"\]\(|\]\[|\[\^|<[!/a-z]|~~"),
    "latex": re.compile(
        r"(?<!\\)%|\\(?:footnote|label|cf[A-Z]|input|begin|end|(?:re)?newcommand|url|href|todo)"
    ),
    "text": re.compile(r"https?://"),
}
PAIRS = {"markdown": ("**", "*", "`", "$"), "latex": ("$",), "text": ()}
OPENING_MARKUP = "*_`${[\\"


def rewrite(results: list[Result], claim: str) -> Fix | None:
    """`results` are all those of one sentence."""
    statement = results[0].statement
    if statement is None or statement.paragraph.block.kind in ("table", "heading"):
        return None
    attacked = [result for result in results if result.attacked]
    counted_too = len(attacked) == 2 and bool(attacked[0].count) != bool(attacked[1].count)
    says_more = statement.has("[cite]|§|BASELINE|than|CONTRAST|CONCESSION")
    if (len(attacked) != 1 and not counted_too) or says_more or not _is_whole_markup(statement.span()):
        return None
    return Fix(statement.span(), claim)


def _is_whole_markup(span: Span) -> bool:
    format, text = span.source.format, span.text
    if format not in PRECIOUS or PRECIOUS[format].search(text) or not text.endswith((".", "!")):
        return False
    if span.start and span.source.text[span.start - 1] in OPENING_MARKUP:
        return False
    depth = 0
    for brace in re.findall(r"(?<!\\)[{}]", text):
        depth += 1 if brace == "{" else -1
        if depth < 0:
            return False
    return not depth and all(text.count(mark) % 2 == 0 for mark in PAIRS[format])
