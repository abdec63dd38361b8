"""When `--fix` may correct a result: it changes that value alone, and only where every word is understood."""

import re

from claimforge.linter.diagnostic import Fix
from claimforge.linter.document import Span
from claimforge.linter.draft import Draft
from claimforge.linter.results.audits import Outcome
from claimforge.linter.results.result import Result
from claimforge.linter.results.terms import blanked

# Any other word may say that the result is of another experiment, as in "with the rounding layer".
PLAIN_WORDS = (
    "a achieves an and at attains classifier for has images in inputs is its keeps method model network obtains of on "
    "reaches retains test the under was with ε"
)
DECIMAL = re.compile(r"\d+(?:\.(\d+))?(?=(?: ?\\?%)?$)")


def fix_for(result: Result, outcome: Outcome, draft: Draft) -> Fix | None:
    span, true = result.place, outcome.results[0]
    written = DECIMAL.match(span.text)
    plain = result.figure.form == "percent" and not (
        result.figure.hedge or result.figure.tally or result.doubt or result.free
    )
    if (
        not (written and plain and span.source.format)
        or result.get("metric") != {"accuracy"}
        or outcome.audit.targeted
    ):
        return None
    if result.cell and (result.cell.deviation or not result.get("model") or result.get("variant")):
        return None
    if result.sentence and not _is_understood(result, outcome, draft):
        return None
    return Fix(
        Span(span.source, span.start, span.start + written.end()), f"{true.value:.{len(written[1] or '')}f}"
    )


def _is_understood(result: Result, outcome: Outcome, draft: Draft) -> bool:
    statement = next(each for each in draft.statements if each.sentence is result.sentence)
    known = [(term.start, term.end) for term in statement.terms]
    known += [(mention.start, mention.end) for mention in statement.scope]
    known.append((result.figure.percent.start, result.figure.percent.end))
    words = re.findall(r"\w+", blanked(statement.string, known).lower())
    sizes = {
        number.value for mention in statement.scope if mention.part == "sample" for number in mention.numbers
    }
    return (
        len(statement.results) == 1
        and sizes <= {outcome.audit.examples}
        and set(words) <= set(PLAIN_WORDS.split())
    )
