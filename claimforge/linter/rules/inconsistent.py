from collections import defaultdict
from collections.abc import Iterable, Iterator

from claimforge.claims.wording import eps_text
from claimforge.linter.language.draft import Paragraph, Statement
from claimforge.linter.language.numbers import parse
from claimforge.linter.language.patterns import Patterns
from claimforge.linter.language.reading import Reading
from claimforge.linter.language.results import Result
from claimforge.linter.language.tables import read_label
from claimforge.linter.rules import contradictions
from claimforge.linter.rules.contradictions import only_value
from claimforge.linter.rules.rule import Flag, Rule

ANOTHER_MODEL = Patterns("BASELINE !accuracy", "the ~1 one|other|second|latter|variant")
FOUND_NOTHING = Patterns(
    "found|find|finds nothing|none|no", "no|zero ~1 successes|counterexamples|successful", "SEARCH_FAILED"
)
SOME_FOUND = Patterns("# ~4 were|was|got ~1 SUCCESS|ERROR")
MOVED = Patterns(
    "differ|differs|differed|moved|changed|deviate|deviates ~9 #",
    "measured|observed|largest|mean|average|actual ~3 DISTORTION ~12 is|was|were|of|reached|reaches|: #",
    "produced|returned|generated|gave ~1 perturbations|examples|distortion ~6 of|to|reaching #",
)
ADAPTIVE_STEP = {"apgd", "autoattack", "cw", "deepfool", "fab", "square", "hopskipjump", "boundary"}
SLACK = 1.05  # a rounded bound may be this much below the real one


def _is_noticed(statement: Statement) -> bool:
    """Whether the authors point the contradiction out themselves."""
    return any(near.has("NOTICED|DISOWNED|MASKING") for near in statement.nearby)


def _step_above_bound(statement: Statement) -> Iterator[Flag]:
    for step in (mention for mention in statement.scope if mention.part == "step size"):
        around = [mention for near in statement.nearby for mention in near.scope]
        bound = only_value(statement.scope, "bound") or only_value(around, "bound")
        attacks, size = (
            {mention.name for mention in around if mention.part == "attack"},
            step.numbers[0].value,
        )
        in_levels = bound and size >= 1 > bound  # "ε = 0.031, step 2" is a slip of notation, not of setting
        if bound and size > bound * SLACK and not in_levels and attacks and not attacks & ADAPTIVE_STEP:
            message = f"a fixed step is larger than the bound, ε = {eps_text(bound)}"
            yield Flag(statement.span(step.start, step.end), message)


def _distance_above_bound(statement: Statement) -> Iterator[Flag]:
    for match in MOVED.search(statement):
        at = statement.offsets[match.end - 1]
        settings = {number.start for m in statement.scope if m.part != "bound" for number in m.numbers}
        counts = statement.has("%|of|pixels|features|ACCURACY|SUCCESS", match.end, match.end + 1)
        if at in settings or counts or statement.has("ACCURACY|SUCCESS|queries", match.start, match.end):
            continue
        others = [m for near in statement.nearby for m in near.scope if (near, m.start) != (statement, at)]
        bound, moved = only_value(others, "bound"), parse(statement.string[at : at + 12].split(", ")[0])[0]
        one_norm = len({mention.name for mention in others if mention.part == "norm"}) <= 1
        is_distance = statement.has("pixel|pixels|feature|DISTORTION", match.start + 1, match.end + 4)
        if bound and is_distance and one_norm and moved.value - moved.slack > bound * SLACK:
            message = f"this distance is beyond the bound, ε = {eps_text(bound)}"
            yield Flag(statement.span(at, at + moved.end), message)


def _nothing_yet_some(statement: Statement) -> Iterator[Flag]:
    if FOUND_NOTHING.occurs(statement) and not statement.has("CONTRAST|CONCESSION|other|remaining|rest|for"):
        for match in SOME_FOUND.search(statement):
            if statement.string[statement.offsets[match.start]] != "0":
                message = "the search is said to have found nothing, and also to have found these"
                yield Flag(statement.word_span(match.start, match.end), message)


def _by_model(reading: Reading) -> Iterable[list[Result]]:
    """Results that describe one model: those of a table's row, of a sentence, or of a short passage."""
    groups: dict[object, list[Result]] = defaultdict(list)
    for result in reading.results:
        statement = result.statement
        if statement is None:
            groups[result.paragraph, result.row].append(result)
        elif result.own and not _is_noticed(statement) and not statement.has("DENOMINATOR|conditional"):
            groups[None if reading.is_fragment else statement].append(result)
    return groups.values()


def _is_labelled(result: Result) -> bool:
    """Whether its own words say that it is clean or attacked. In a long sentence, a guess is not enough."""
    return result.statement is None or read_label(result.label).has(
        "ATTACKED|THREAT" if result.attacked else "CLEAN"
    )


def check(reading: Reading) -> Iterator[Flag]:
    first: dict[Paragraph, Flag] = {}
    for group in _by_model(reading):
        flags = [*contradictions.miscounted(group)]
        if not any(result.statement and ANOTHER_MODEL.occurs(result.statement) for result in group):
            flags += contradictions.above_clean([r for r in group if reading.is_fragment or _is_labelled(r)])
            flags += contradictions.rising_with_bound(group)
            flags += contradictions.more_than_everything(group)
        for flag in sorted(flags, key=lambda flag: flag.severity):
            first.setdefault(group[0].paragraph, flag)
    yield from first.values()
    for statement in reading.on_topic:
        if statement.has("#"):
            flags = [
                *_step_above_bound(statement),
                *_distance_above_bound(statement),
                *_nothing_yet_some(statement),
            ]
            yield from flags[:1] if flags and not _is_noticed(statement) else ()


RULE = Rule(
    code="CL301",
    name="inconsistent",
    summary="The numbers contradict each other.",
    why="""Accuracy under attack cannot exceed clean accuracy or rise with ε, a count must give its percentage, and
    a perturbation must stay within its bound. A step above ε is a fault in a fixed-step attack only: APGD starts
    at 2ε by design. Each of these usually means a miswired evaluation or a slip in copying.""",
    help="Check the numbers against the run that produced them.",
    bad="PGD-40 (L∞, ε = 0.03) flipped 45 of 500 test images in [0, 1], a success rate of 19%.",
    good="PGD-40 (L∞, ε = 0.03) flipped 45 of 500 test images in [0, 1], a success rate of 9%.",
    check=check,
)
