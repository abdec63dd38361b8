"""Verdicts in words that no rule knows, as the classifier finds them."""

from collections.abc import Iterator

from claimforge.linter.language.assertions import MEASURED
from claimforge.linter.language.draft import Statement
from claimforge.linter.language.hunch import hunch
from claimforge.linter.language.patterns import Match, Patterns
from claimforge.linter.language.reading import Reading
from claimforge.linter.language.stance import DISCLAIMER
from claimforge.linter.rules import absence_as_proof, bare_robustness, guarantee, masking_verdict, universal
from claimforge.linter.rules import unscoped_comparison as comparison
from claimforge.linter.rules.rule import Flag, Rule
from claimforge.linter.rules.verdicts import THE_MODEL, is_proven, weigh

LIKELY = 0.65
# A full document has a hundred other sentences for each verdict, so the same hunch is worth less there.
LIKELY_IN_A_DOCUMENT = 0.95
PASSAGE = 60  # words. Past this even a short README is a document.
MIN_WORDS, MAX_WORDS = 4, 40
KINDS = {
    "MASKING": masking_verdict.RULE,
    "PROVABLY|CERTIFIED|GUARANTEE|CERTIFICATE": guarantee.RULE,
    "than|MORE|LESS|SAFER|HARDER|OUTDO|IMPROVE": comparison.RULE,
    "EVERY|UNBOUNDED|always|never": universal.RULE,
    "INFERENCE|CONCLUDE": absence_as_proof.RULE,
}
NO_VERDICT = Patterns(
    "THREAT|MODEL ~2 is|are|was|were ?then|first|also ROUTINE|verified|checked|clipped|projected|attacked",
    "no|not MORE|HARDER|SAFER",
    "FRACTION",
)
ANYTHING = Patterns("against anything|everything|whatever")
BAD_NEWS = Patterns(
    "MODEL|PRODUCT|SAFETY ~2 BAD|VULNERABLE", "MODEL|PRODUCT|SAFETY ~2 not|no ~1 GOOD|SAFE|RESIST|COPE|SAFETY"
)


def paraphrases(reading: Reading, statements: list[Statement]) -> Iterator[tuple[Rule, Flag]]:
    is_passage = reading.length < PASSAGE
    threshold = LIKELY if is_passage else LIKELY_IN_A_DOCUMENT
    own = [s for s in statements if is_passage or s.has("SELF", 0, 4) or THE_MODEL.occurs(s, 0, 1)]
    for statement in filter(_could_be_verdict, own):
        severity = hunch(statement) > threshold and weigh(reading, statement, _whole(statement))
        if severity and not is_proven(reading, statement):
            rule = _kind(statement)
            if rule is not comparison.RULE or not comparison.states_threat_model(reading):
                message = "this reads as a verdict on the model, not as a measurement"
                severity = severity if is_passage else "warning"
                yield rule, Flag(statement.span(), message, severity, statement=statement)


def _could_be_verdict(statement: Statement) -> bool:
    is_prose = statement.paragraph.block.kind not in ("heading", "table") and statement.words[-1] != ":"
    if not is_prose or not MIN_WORDS <= len(statement.words) <= MAX_WORDS or not _is_about_attack(statement):
        return False
    if any(statement.is_quoted(*found) for found in statement.find("THREAT|SAFE|SAFETY|ABSOLUTE|FOOL")):
        return False
    return not any(
        each.occurs(statement) for each in (MEASURED, DISCLAIMER, NO_VERDICT)
    ) and not _is_bad_news(statement)


def _is_about_attack(statement: Statement) -> bool:
    if statement.has("THREAT|FOOL|MASKING") or ANYTHING.occurs(statement):
        return True
    if statement.has("to|against|#"):  # "to accents", or a setting
        return False
    follows_attack = any(near.has("THREAT|FOOL") for near in statement.earlier[-1:])
    return follows_attack or statement.has("ABSOLUTE|robustness|resilience|defense|defence")


def _is_bad_news(statement: Statement) -> bool:
    return any(
        statement.has("NEG", match.start, match.end)
        != statement.has("BAD|VULNERABLE", match.end - 1, match.end)
        for match in BAD_NEWS.search(statement)
    )


def _whole(statement: Statement) -> Match:
    """The end of the sentence, so that every hedge comes before it. Negations are the classifier's business."""
    last = max(0, len(statement.words) - 2)
    return Match(last, last + 1, frozenset(start for start, _ in statement.find("NEG")))


def _kind(statement: Statement) -> Rule:
    return next((rule for concepts, rule in KINDS.items() if statement.has(concepts)), bare_robustness.RULE)
