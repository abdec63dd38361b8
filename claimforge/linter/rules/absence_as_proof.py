from collections.abc import Iterator
from functools import lru_cache, partial

from claimforge.linter.language.assertions import MEASURED, safety_claims
from claimforge.linter.language.draft import Statement
from claimforge.linter.language.patterns import Match, Patterns
from claimforge.linter.language.reading import Reading
from claimforge.linter.language.stance import stance
from claimforge.linter.rules.rule import SCOPED, Flag, Rule
from claimforge.linter.rules.verdicts import flag_verdicts

FAILED = Patterns(
    "SEARCH_FAILED",
    "THREAT|SEARCH ~8 failed",
    "NEG ~3 evasion|evasions|THREAT ~3 observed|reported|seen|recorded|detected",
    "THREAT|SEARCH ~2 fail|fails|failing",
    "failure|inability of|to ~2 THREAT|FOOL|FIND|SEARCH",
    "absence|lack of ~1 HIT",
    "NEG ~7 FOOL|flip|flipped|succeeded|succeed|misclassified",
    "NEG ~3 FIND ~4 THREAT|HIT|WEAKNESS|anything|one|any",
    "NEG ~3 HIT|WEAKNESS|changed",
    "THREAT|SEARCH ~8 not|never|no|unable ~3 ALTER|FIND",
    "NEG ~4 THREAT|SEARCH ~5 ALTER|FIND",
    "survived|withstood|resisted|passed|held ~5 THREAT|SEARCH",
    "THREAT ~2 returned|left ~3 unchanged|intact",
    "flagged|reported|returned nothing",
    "without finding",
    "no misclassified",
    "success|asr ~3 zero",
)
NO_SUCCESS = Patterns("success|asr ~4 # ?% $", "# ?% ~1 HIT", "# ?out of ~8 SUCCESS", "SUCCESS # ?out of|/")
SAFE_ENOUGH = Patterns(
    "FIT",
    "SAFE|ABSOLUTE|SAFETY|OUT_OF_REACH",
    "NEG ~4 exist|exists|CONCERN|WEAKNESS|FOOL|possible|needed|necessary|required|FIND|THREAT",
    "there ~1 NEG",
    "nothing to",
)


ABOUT_THE_MODEL = Patterns("DEICTIC ~1 MODEL ~1 is|has|can|does|will|deserves|meets")
WOULD_HAVE_FOUND = Patterns("would ?surely|certainly|already have FIND ?it|one|them $")
MODEL_FAILED = Patterns("MODEL ?NEG failed|fails|DETECTION|RESIST")
NOT_THERE = Patterns(
    "FIND|FOOL ~3 , ?then it|there|none|nobody|nothing ?is|are|does NEG|can|will|exists ?there|exist|one $"
)
SHORT = 14  # words. So short a sentence after a failed search needs no "therefore".


@lru_cache(maxsize=8)  # each statement is asked about again by the two after it
def _failures(statement: Statement) -> list[int]:
    """The words at which the authors report that a search found nothing."""
    reports = statement.has(
        "PAST|#|SEARCH_FAILED|failure|inability|absence|lack|CAUSE|INFERENCE|CONCLUDE|=|→|found|gave"
    )
    if not (reports or any(word.endswith("ed") for word in statement.words)):
        return []
    zeros = (match for match in NO_SUCCESS.search(statement) if _is_zero(statement, match))
    return [
        match.start
        for match in (*FAILED.search(statement), *zeros)
        if not MODEL_FAILED.occurs(statement, match.start - 2, match.end)
        and stance(statement, match) not in ("quoted", "attributed")
    ]


def _is_zero(statement: Statement, match: Match) -> bool:
    first = statement.find("#", match.start)[0][0]
    return not statement.string[statement.offsets[first] : statement.ends[first]].strip("0.")


def conclusions(statement: Statement, *, terse: bool = True) -> Iterator[Match]:
    """After a failed search, whatever follows a "therefore" is a verdict, unless it is a careful one.

    In `terse` writing a colon, or a short sentence of its own, does for the "therefore".
    """
    yield from _counterfactuals(statement)
    here = _failures(statement)
    before = any(map(_failures, statement.earlier[-2:]))
    if not (here or before):
        return
    links = [link for link in _links(statement) if before or link > min(here)]
    if links or not here:
        yield from safety_claims(statement)
    if not terse:
        links = [end for _, end in statement.find("INFERENCE|CONCLUDE") if end in links]
    elif not here and len(statement.words) <= SHORT:
        links.append(0)
    for start in links:
        end = statement.statement(start)[1]
        if statement.has("CAUTION|MASKING", start, end) or MEASURED.occurs(statement, start, end):
            continue
        if statement.has("did|was|were|found|succeeded|could|failed", start, end) and not statement.has(
            "SAFE|ABSOLUTE|FIT", start, end
        ):
            continue  # it only restates what happened
        found = [
            m
            for m in SAFE_ENOUGH.search(statement, start, end)
            if not statement.has("ACCURACY|ERROR", m.end, m.end + 1)
        ]
        yield from found or _inferred(statement, start, end)


def _links(statement: Statement) -> list[int]:
    """Where a conclusion may start."""
    links = [end for _, end in statement.find("INFERENCE|CONCLUDE|:|—|=|→|;")]
    if statement.has("CAUSE|as|with|after|given", 0, 1):
        links += [end for _, end in statement.find(",")[-1:]]
    return [link for link in links if link < len(statement.words)][:8]


def _inferred(statement: Statement, start: int, end: int) -> Iterator[Match]:
    """Anything at all that is inferred about the model."""
    if statement.has("INFERENCE", start - 3, start) and not statement.has(
        "#|NEG|VULNERABLE|SELF", start, end
    ):
        yield from ABOUT_THE_MODEL.search(statement, start - 4, start + 5)


def _counterfactuals(statement: Statement) -> Iterator[Match]:
    """ "If there were one, we would have found it" only looks like a supposition."""
    if statement.has("if|had|were|any", 0, 1) and statement.has("THREAT|WEAKNESS"):
        patterns = NOT_THERE if statement.has("NEG") else WOULD_HAVE_FOUND
        for match in patterns.search(statement):
            yield Match(match.start, match.end, frozenset(range(len(statement.words))))


def check(reading: Reading) -> Iterator[Flag]:
    return flag_verdicts(
        reading, partial(conclusions, terse=reading.is_fragment), "{} turns a failed search into safety"
    )


RULE = Rule(
    code="CL102",
    name="absence-as-proof",
    summary="A search that found nothing is turned into safety.",
    why="""An attack with no successes has two explanations: the model held, or the attack never worked. Even a
    working attack only bounds robust accuracy from above, however fully it is described.""",
    help="Report the search and its count, and stop there.",
    bad="PGD found no adversarial example, so the model is safe to deploy.",
    good=SCOPED,
    check=check,
)
