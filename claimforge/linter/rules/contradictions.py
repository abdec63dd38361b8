"""Results of one model that cannot all be true."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from claimforge.claims.wording import eps_text
from claimforge.linter.language.notation import Part
from claimforge.linter.language.results import Result
from claimforge.linter.language.scope import Mention
from claimforge.linter.rules.rule import Flag

NOISE = 1.0  # points by which separate runs may wobble
JOINS = "and|while|whereas|versus|vs|compared|against|but|than|from|to"


def only_value(mentions: list[Mention], part: Part) -> float | None:
    values = {mention.numbers[0].value for mention in mentions if mention.part == part and mention.numbers}
    return values.pop() if len(values) == 1 else None


def _setting(result: Result) -> set[object]:
    return {(m.part, m.name, *(number.value for number in m.numbers)) for m in result.mentions}


def _gain(first: Result, second: Result) -> float:
    """By how many points the model does better in the second, beyond rounding."""
    sign = -1 if second.metric in ("success", "error") else 1
    return sign * (second.percent.value - first.percent.value) - first.percent.slack - second.percent.slack


def above_clean(results: list[Result]) -> Iterator[Flag]:
    for metrics, best in ((("accuracy", None), max), (("error",), min)):
        alike = [result for result in results if result.metric in metrics]
        clean = best((r for r in alike if not r.attacked), key=lambda r: r.percent.value, default=None)
        for result in alike:
            if clean and result.attacked and _gain(clean, result) > 0:
                attacked, before = f"{result.percent.value:g}%", f"{clean.percent.value:g}%"
                message = f"the model does better under attack ({attacked}) than without ({before})"
                yield Flag(result.span, message, "error" if _gain(clean, result) > NOISE / 2 else "warning")


def rising_with_bound(results: list[Result]) -> Iterator[Flag]:
    curves: dict[object, list[tuple[float, Result]]] = defaultdict(list)
    for result in results:
        bound = only_value(result.mentions, "bound")
        if result.attacked and result.metric != "detection" and bound is not None:
            names = frozenset(mention.name for mention in result.mentions if not mention.implied)
            curves[names, result.metric, result.column, only_value(result.mentions, "steps")].append(
                (bound, result)
            )
    for curve in curves.values():
        if len(dict(curve)) < len(curve):
            continue  # two results at one bound differ in something that was not read
        for (low, first), (high, second) in pairwise(sorted(curve, key=lambda point: point[0])):
            if _gain(first, second) > NOISE:
                yield Flag(
                    second.span, f"the model does better at ε = {eps_text(high)} than at {eps_text(low)}"
                )


def miscounted(results: list[Result]) -> Iterator[Flag]:
    for result in results:
        if result.percent.value > 100 and result.metric:
            yield Flag(result.span, "this share is more than the whole")
    for first, second in pairwise(results):
        counted, share = (first, second) if first.count else (second, first)
        if counted.count and not share.count and _restates(first, second):
            exact, slack = (
                counted.percent.value,
                max(share.percent.slack * 2, 0.05) + 2 * bool(share.figure.hedge),
            )
            same_sense = first.metric is not None and first.metric == second.metric
            if all(
                abs(share.percent.value - value) > slack for value in [exact, 100 - exact][: 2 - same_sense]
            ):
                written = "{:,} of {:,}".format(*counted.count)
                yield Flag(share.span, f"{written} is {exact:.1f}%, not {share.percent.value:g}%")


def _restates(first: Result, second: Result) -> bool:
    if first.statement is None or second.statement is None or first.attacked != second.attacked:
        return False
    if first.statement is not second.statement:
        return first.statement.following is second.statement and second.statement.has("that|this|which", 0, 1)
    between = first.statement.word_at(first.percent.end), first.statement.word_at(second.percent.start)
    return not first.statement.has(JOINS, *between) and _setting(first) == _setting(second)


def more_than_everything(results: list[Result]) -> Iterator[Flag]:
    """An attack's rate may be over the correct inputs only, but even then the two cannot pass 100%."""
    shares = [result for result in results if result.attacked and not result.count]
    if sorted(result.metric or "" for result in shares) == ["accuracy", "success"]:
        total = sum(result.percent.value - result.percent.slack for result in shares)
        if _setting(shares[0]) == _setting(shares[1]) and total > 100 + NOISE:
            yield Flag(
                shares[1].span, "accuracy under attack and the attack's success rate add up to over 100%"
            )
