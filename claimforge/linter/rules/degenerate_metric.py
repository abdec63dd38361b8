from collections.abc import Iterator
from functools import lru_cache

from claimforge.linter.language.draft import Statement
from claimforge.linter.language.lazy import Lazy
from claimforge.linter.language.patterns import Match, Patterns
from claimforge.linter.language.reading import Reading
from claimforge.linter.language.stance import stance
from claimforge.linter.rules.rule import Flag, Rule

MEANS = Patterns(
    "AVERAGE ~4 DISTORTION",
    "DISTORTION ~6 AVERAGE",
    "empirical robustness",
    "minimal|minimum ~1 DISTORTION of zero|# CONCLUDE",
    "empirical_robustness",
    "clever score",
    "AVERAGE ~8 change|move|alter|shift|perturb",
    "robustness score|metric|value ~2 zero|#",
    "metric|score ~1 returned|is|was|of # ~8 robustness|fragile|robust",
    "by|of|needed|took|required # !%|percent ~2 on average",
    "AVERAGE ~5 differs|differ|lies|lie ~5 #",
    "AVERAGE over|across ?the|all|our ~2 HIT|SUCCESS",
)
COUNTED = Patterns(
    "# ?out of ?the|our #",
    "# / # !/ ~3 SUCCESS|SEARCH|LEARNING",
    "successes|asr ~4 #",
    "success rate ~4 #",
    "# % ~4 SUCCESS",
    "SUCCESS ~3 # %",
    "SUCCESS ?on|for|in all|every|#",
    "all|every ~5 SUCCESS",
    "n = #",
    "# have|had|with ?a counterexample|counterexamples",
    "# ?were|are|of|the ?inputs|images|rows successes|successful|counterexamples|broken|flipped|fooled",
    "over|across|among ?the|those|these|all #",
)
DENIAL = Patterns(
    "not|never|neither|no|nothing ~3 WORTH|EPISTEMIC|fragile|fragility|measurement", "WORTH nothing"
)

ZERO = Lazy(r"(?<![\d.,/\[(])0(?:\.0+)?(?![\d/,%]|\.\d| ?%| of| out| succ)|\bzero\b(?! succ)")
UNCOUNTED = "this mean is over the successful attacks, but their number is not given with it"
NUMBER_REACH = 12


def _has_value(statement: Statement, match: Match) -> bool:
    settings = {n.start for m in statement.scope if m.part not in ("bound", "queries") for n in m.numbers}
    near = statement.find("#|zero", match.start - 3, match.end + NUMBER_REACH)
    return any(
        statement.offsets[at] not in settings and not statement.has("%", end, end + 1) for at, end in near
    )


def _problem(statement: Statement, match: Match) -> str | None:
    nearby = statement.nearby
    if not _has_value(statement, match) or any(near.has("EXPLAINED") for near in nearby):
        return None
    if not statement.has("NEEDED|THREAT|distortion|robustness|empirical_robustness"):
        return None
    if ZERO.compiled.search(statement.string, statement.offsets[max(0, match.start - 2)]):
        if DENIAL.occurs(statement):
            return None
        return (
            "a mean of 0 over successes is a placeholder for none: it shows neither fragility nor robustness"
        )
    if any(COUNTED.occurs(near) for near in nearby):
        return None
    return UNCOUNTED


def _is_reported(statement: Statement, match: Match) -> bool:
    in_code = statement.has("`", match.start - 1, match.start) and statement.has(
        "`", match.end, match.end + 1
    )
    return (
        in_code
        or statement.has("must|measure|measured")
        or stance(statement, match) in ("asserted", "softened")
    )


def check(reading: Reading) -> Iterator[Flag]:
    for statement in reading.on_topic:
        for match in MEANS.search(statement):
            if (problem := _problem(statement, match)) and _is_reported(statement, match):
                elsewhere = problem == UNCOUNTED and not reading.is_fragment and _gives_success_rates(reading)
                span = statement.word_span(match.start, match.end)
                yield Flag(span, problem, "warning" if elsewhere else "error", statement=statement)
                break


@lru_cache(maxsize=1)
def _gives_success_rates(reading: Reading) -> bool:
    return any(result.metric == "success" for result in reading.results)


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
    check=check,
)
