"""When `--fix` may correct a result: it changes that value alone, and only in a sentence that is understood whole."""

import re

from claimforge.linter.diagnostic import Fix
from claimforge.linter.document import Span
from claimforge.linter.language.results import Result
from claimforge.linter.matching.facts import Facts

# Any other word may say that the result is of another experiment, as in "without the rounding layer".
PLAIN_WORDS = (
    "a accuracy achieves adversarial an and at attack attains classifier for has images in inputs is its keeps "
    "method model network obtains of on our ours reaches retains robust test the under was we with"
)
PERCENTAGE = re.compile(r"\d+(?:\.(\d+))?(?= ?\\?%)")


def rewrite(results: list[Result], facts: Facts) -> Fix | None:
    """`results` are all those of one sentence."""
    result, *others = results
    statement, span = result.statement, result.span
    written = PERCENTAGE.match(span.text)
    if others or not statement or not written or result.figure.hedge or result.metric != "accuracy":
        return None
    rest = list(statement.string)
    for part in (*statement.scope, result.percent):
        rest[part.start : part.end] = " " * (part.end - part.start)
    words = re.findall(r"\w+", "".join(rest).replace(facts.model, " ").lower())
    if not span.source.format or not set(words) <= {*PLAIN_WORDS.split(), "ε"}:
        return None
    value = 100 * facts.pooled.correct / facts.pooled.examples
    return Fix(
        Span(span.source, span.start, span.start + written.end()), f"{value:.{len(written[1] or '')}f}"
    )
