from collections.abc import Iterator

from claimforge.linter.language.assertions import MEASURED, safety_claims
from claimforge.linter.language.draft import Statement
from claimforge.linter.language.patterns import Match, Patterns
from claimforge.linter.language.reading import Reading
from claimforge.linter.language.stance import stance
from claimforge.linter.rules.rule import SCOPED, Flag, Rule
from claimforge.linter.rules.verdicts import flag_verdicts

FAILED = Patterns(
    "SEARCH_FAILED",
    "THREAT|SEARCH ~8 failed|fail|fails|failing",
    "failure|inability|absence|lack of|to ~4 THREAT|FOOL|HIT|FIND",
    "NEG ~6 FOOL|flip|flipped|succeeded|succeed|misclassified",
    "NEG ~3 FIND ~4 THREAT|HIT|WEAKNESS|anything|one|any",
    "NEG ~3 HIT|WEAKNESS",
    "THREAT|SEARCH ~8 NEG ~3 ALTER|FIND",
    "NEG ~4 THREAT|SEARCH ~5 ALTER|FIND",
    "survived|withstood|resisted|passed|held ~5 THREAT|SEARCH",
)
NO_SUCCESS = Patterns("success|asr ~4 # ?% $", "# ?% ~1 HIT", "# ?out of ~8 SUCCESS", "SUCCESS # ?out of|/")
SAFE_ENOUGH = Patterns(
    "FIT",
    "SAFE|ABSOLUTE|SAFETY|OUT_OF_REACH",
    "NEG ~4 exist|exists|CONCERN|WEAKNESS|FOOL|possible|needed|necessary|required|FIND|THREAT",
    "there ~1 NEG",
)


def _search_failed(statement: Statement) -> bool:
    failures = [
        *FAILED.search(statement),
        *(m for m in NO_SUCCESS.search(statement) if _is_zero(statement, m)),
    ]
    return any(stance(statement, match) not in ("quoted", "attributed") for match in failures)


def _is_zero(statement: Statement, match: Match) -> bool:
    first = statement.find("#", match.start)[0][0]
    return not statement.string[statement.offsets[first] : statement.ends[first]].strip("0.")


def conclusions(statement: Statement) -> Iterator[Match]:
    """After a failed search, anything reassuring that follows a "therefore" is a verdict."""
    earlier = statement.nearby[: statement.nearby.index(statement)][-2:]
    here = _search_failed(statement)
    if not (here or any(map(_search_failed, earlier))):
        return
    claims = list(safety_claims(statement))
    links = statement.find("INFERENCE|CONCLUDE|:|—|=|→|;")
    links += [
        (0, comma[1])
        for _ in statement.find("CAUSE|as|with|after|given", 0, 1)
        for comma in statement.find(",")[-1:]
    ]
    if links or not here:
        yield from claims
    if not here and len(statement.words) <= 12:
        links.append((0, 0))
    for _, start in links[:8]:
        end = statement.statement(start)[1]
        if statement.has("CAUTION|MASKING", start, end) or MEASURED.occurs(statement, start, end):
            continue
        for match in SAFE_ENOUGH.search(statement, start, end):
            restated = FAILED.occurs(statement, match.start, match.start + 1) and statement.has(
                "PAST|found", start, end
            )
            if not restated and not statement.has("accuracy|acc|error|evaluation", match.end, match.end + 1):
                yield match


def check(reading: Reading) -> Iterator[Flag]:
    return flag_verdicts(reading, conclusions, "{} turns a failed search into safety")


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
