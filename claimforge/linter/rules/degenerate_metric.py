from collections.abc import Iterator

from claimforge.linter.draft import Draft
from claimforge.linter.language.lazy import Lazy
from claimforge.linter.rules.rule import Flag, Rule

DISTORTION = r"(?:distortions?|perturbations?|distances?|change|[lℓ][12∞](?: norm)?)"
MEAN = Lazy(
    rf"(?i)(?:\b(?:mean|average[d]?|median)(?: [\w∞-]+){{0,9}}?,? {DISTORTION}|empirical.robustness|clever score)"
    r"[^.;=%]{0,70}?(?:\b(?:is|was|of|at|returned|from)|:) (?P<value>\d+(?:\.\d+)?|zero)(?![\d/]|\.\d| ?%| of)"
)
COUNTED = Lazy(
    r"(?i)\d (?:out )?of (?:the |our )?\d|\d ?/ ?(?!255)\d|(?:success rate|asr|successes)\D{0,25}\d|\d ?%\D{0,25}succe"
    r"|\bn ?= ?\d|\d (?:\w+ ){0,2}(?:success|counterex|broken|flipped|fooled)|(?:over|across) (?:the |all )?\d"
    r"|\b(?:all|every)\b[^.]{0,30}(?:succe|flip|fool|misclass)|succe\w+ (?:on|for) (?:all|every)"
)
EXPLAINED = Lazy(
    r"(?i)undefined|placeholder|sentinel|\bnot (?:mean|a measure|evidence)|means nothing|says nothing"
)


def check(draft: Draft) -> Iterator[Flag]:
    for statement in draft.statements:
        sentence, found = statement.sentence, MEAN.search(statement.string)
        if not found or not statement.is_own or sentence in draft.vouched:
            continue
        near, span = " ".join(each.string for each in sentence.nearby), sentence.span(*found.span())
        if EXPLAINED.search(near):
            continue
        if not found["value"].strip("0.") or found["value"] == "zero":
            message = "a mean of 0 over successes is a placeholder for none: it shows neither fragility nor robustness"
            yield Flag(RULE, span, message, sentence=sentence)
        elif not COUNTED.search(near):
            elsewhere = any(result.only("metric") == "success" for result in draft.results)
            message = "this mean is over the successful attacks, but their number is not given with it"
            yield Flag(RULE, span, message, "warning" if elsewhere else "error", sentence=sentence)


RULE = Rule(
    code="CL203",
    name="degenerate-metric",
    summary="A mean over successes comes without the success count, or 0.0 is read as a measurement.",
    why="""A mean distortion over 3 successes and one over 900 say different things. With no successes it is
    undefined, though ART's `empirical_robustness` then returns 0.0, which reads as the most fragile model.
    A missing count is only a warning when the document gives success rates elsewhere.""",
    help='Give the number of successes beside the mean, and write "undefined" when there are none.',
    bad="The mean perturbation needed to flip a label is 0.047.",
    good="DeepFool (50 steps, L2, ε = 0.5) flipped 57 of 200 test images in [0, 1]; their mean distance was 0.31.",
)
