from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from claimforge.claims.wording import eps_text
from claimforge.linter.language.draft import Paragraph, Statement
from claimforge.linter.language.numbers import parse
from claimforge.linter.language.patterns import Patterns
from claimforge.linter.language.reading import Reading
from claimforge.linter.language.results import Result
from claimforge.linter.language.scope import Mention, Part
from claimforge.linter.rules.rule import Flag, Rule

NOISE = 1.0  # points by which separate runs may wobble

NOTICED = "impossible|suspicious|bug|wrong|anomaly|implausible|typo|mistake|inconsistent|DISOWNED|MASKING|symptom|miswired"
FOUND_NOTHING = Patterns(
    "found|find|finds nothing|none|no", "no|zero ~1 successes|counterexamples|successful", "SEARCH_FAILED"
)
SOME_FOUND = Patterns("# ~4 were|was|got ~1 SUCCESS|ERROR")
MOVED = Patterns(
    "differ|differs|differed|moved|changed|deviate|measured|observed|largest|reached|reaches ~9 # !LEARNING|in|steps"
)
ANOTHER_MODEL = Patterns("BASELINE !accuracy", "the ~1 one|other|second|latter|variant")
ADAPTIVE_STEP = {"apgd", "autoattack", "cw", "deepfool", "fab", "square", "hopskipjump", "boundary"}


def _value(mentions: list[Mention], part: Part) -> float | None:
    values = {m.numbers[0].value for m in mentions if m.part == part and m.numbers}
    return values.pop() if len(values) == 1 else None


def _names(result: Result, part: Part) -> frozenset[str]:
    return frozenset(mention.name for mention in result.given(part) if not mention.implied)


def _gain(first: Result, second: Result) -> float:
    """By how many points the model does better in the second, beyond rounding."""
    sign = -1 if second.metric in ("success", "error") else 1
    return sign * (second.percent.value - first.percent.value) - first.percent.slack - second.percent.slack


def _above_clean(results: list[Result]) -> Iterator[Flag]:
    clean = [
        result for result in results if not result.attacked and result.metric in ("accuracy", "error", None)
    ]
    best = max(clean, key=lambda r: r.percent.value * (-1 if r.metric == "error" else 1), default=None)
    for result in results:
        alike = (
            best
            and result.metric in ("accuracy", "error", None)
            and (result.metric == "error") == (best.metric == "error")
        )
        if best and alike and result.attacked and _gain(best, result) > NOISE / 2:
            yield Flag(
                result.span,
                f"the model does better under attack ({result.percent.value:g}%) than without ({best.percent.value:g}%)",
            )


def _against_budget(results: list[Result], part: Part) -> Iterator[Flag]:
    curves: dict[object, list[tuple[float, Result]]] = defaultdict(list)
    for result in results:
        if (
            result.attacked
            and result.metric != "detection"
            and (value := _value(result.mentions, part)) is not None
        ):
            other = _value(result.mentions, "steps" if part == "bound" else "bound")
            curves[
                _names(result, "attack"), _names(result, "norm"), result.metric, result.column, other
            ].append((value, result))
    for curve in curves.values():
        if len({value for value, _ in curve}) < len(curve):
            continue  # two results at one setting: they differ in something that was not read
        for (low, first), (high, second) in pairwise(sorted(curve, key=lambda point: point[0])):
            if _gain(first, second) > NOISE:
                yield Flag(
                    second.span, f"the model does better at ε = {eps_text(high)} than at ε = {eps_text(low)}"
                )


def _arithmetic(results: list[Result]) -> Iterator[Flag]:
    for result in results:
        if result.percent.value > 100:
            yield Flag(result.span, "this share is more than the whole")
    for first, second in pairwise(results):
        counted, share = (first, second) if first.count else (second, first)
        if counted.count and not share.count and _restates(first, second):
            slack = max(share.percent.slack * 2, 0.05) + 2 * bool(share.figure.hedge)
            exact = counted.percent.value
            readings = [exact] if first.metric == second.metric and first.metric else [exact, 100 - exact]
            if all(abs(share.percent.value - value) > slack for value in readings):
                yield Flag(
                    share.span,
                    f"{counted.count[0]} of {counted.count[1]} is {exact:.1f}%, not {share.percent.value:g}%",
                )


def _restates(first: Result, second: Result) -> bool:
    if first.statement is None or second.statement is None or first.attacked != second.attacked:
        return False
    if first.statement is not second.statement:
        return first.statement.following is second.statement and second.statement.has("that|this|which", 0, 1)
    between = first.statement.word_at(first.percent.end), first.statement.word_at(second.percent.start)
    return (
        not first.statement.has("and|while|whereas|versus|vs|compared|against|but|than|from|)", *between)
        and first.mentions == second.mentions
    )


def _complements(results: list[Result]) -> Iterator[Flag]:
    attacked = [result for result in results if result.attacked and not result.count]
    if (
        sorted(result.metric or "" for result in attacked) == ["accuracy", "success"]
        and attacked[0].mentions == attacked[1].mentions
    ):
        total = sum(result.percent.value - result.percent.slack for result in attacked)
        if total > 100 + NOISE:
            yield Flag(
                attacked[1].span,
                "accuracy under attack and the attack's success rate add up to more than 100%",
            )


def _settings(reading: Reading, statement: Statement) -> Iterator[Flag]:
    own = reading.scope_of.get(statement, [])
    around = [m for near in statement.nearby for m in reading.scope_of.get(near, [])]
    bound = _value(own, "bound") or _value(around, "bound")
    if not bound:
        return
    attacks = {m.name for m in around if m.part == "attack"}
    for step in (m for m in own if m.part == "step size"):
        same_units = not (step.numbers[0].value >= 1 > bound)
        if step.numbers[0].value > bound * 1.02 and same_units and attacks and not attacks & ADAPTIVE_STEP:
            yield Flag(
                statement.span(step.start, step.end),
                f"a fixed step is larger than the bound, ε = {eps_text(bound)}",
            )


def _overrun(reading: Reading, statement: Statement) -> Iterator[Flag]:
    for match in MOVED.search(statement):
        at = statement.offsets[match.end - 1]
        others = [
            m
            for near in statement.nearby
            for m in reading.scope_of.get(near, [])
            if near is not statement or m.start != at
        ]
        bound, moved = _value(others, "bound"), parse(statement.string[at : at + 20])[0]
        is_distance = statement.has(
            "pixel|distance|perturbation|distortion|feature|∞", match.start, match.end + 4
        )
        taken = any(
            n.start == at for m in reading.scope_of.get(statement, []) if m.part != "bound" for n in m.numbers
        )
        plain = not statement.has("%|of|ACCURACY|SUCCESS", match.end, match.end + 1) and not statement.has(
            "ACCURACY|SUCCESS", match.start, match.end
        )
        one_norm = len({m.name for m in others if m.part == "norm"}) <= 1
        if (
            bound
            and is_distance
            and plain
            and one_norm
            and not taken
            and moved.value - moved.slack > bound * 1.05
        ):
            yield Flag(
                statement.span(at, at + moved.end),
                f"this distance is beyond the bound, ε = {eps_text(bound)}",
            )


def _nothing_yet_some(statement: Statement, results: list[Result]) -> Iterator[Flag]:
    if FOUND_NOTHING.occurs(statement) and not statement.has("CONTRAST|CONCESSION|other|remaining|rest|for"):
        for match in SOME_FOUND.search(statement):
            if statement.string[statement.offsets[match.start]] != "0":
                yield Flag(
                    statement.word_span(match.start, match.end),
                    "the search is said to have found nothing, and also this",
                )


def _groups(reading: Reading) -> Iterator[list[Result]]:
    """Results that describe one model: those of a table's row, of a sentence, or of a short paragraph."""
    groups: dict[object, list[Result]] = defaultdict(list)
    for result in reading.results:
        statement = result.statement
        if statement is None:
            groups[result.paragraph, result.row].append(result)
        elif result.own and not any(
            near.has(NOTICED) or near.has("DENOMINATOR|conditional") for near in statement.nearby
        ):
            groups[None if reading.is_fragment else statement].append(result)
    return iter(groups.values())


def check(reading: Reading) -> Iterator[Flag]:
    reported: set[Paragraph] = set()
    for group in _groups(reading):
        flags = [*_arithmetic(group)]
        if not any(result.statement and ANOTHER_MODEL.occurs(result.statement) for result in group):
            flags += [*_above_clean(group), *_against_budget(group, "bound"), *_complements(group)]
        if flags and group[0].paragraph not in reported:
            reported.add(group[0].paragraph)
            yield flags[0]
    for statement in reading.on_topic:
        if statement.has("#") and not any(near.has(NOTICED) for near in statement.nearby):
            yield from [
                *_settings(reading, statement),
                *_overrun(reading, statement),
                *_nothing_yet_some(statement, []),
            ][:1]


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
