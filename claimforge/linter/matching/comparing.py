"""Where one result in a draft disagrees with one outcome in a bundle."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from claimforge.claims.wording import NORMS, eps_text, listed, number, percent
from claimforge.linter.language.attacks import ARCHITECTURE
from claimforge.linter.language.notation import Part
from claimforge.linter.language.numbers import Number, parse
from claimforge.linter.language.results import Result
from claimforge.linter.language.scope import Mention
from claimforge.linter.matching.facts import Facts, Outcome

Disagreement = tuple[str, str]  # the part, and how it differs

N = r"(\d{1,9}(?:,\d{3}){0,3}(?:\.\d{1,6})?)"
EFFORT_FOLLOWS = r"(?=[^%().]{0,60}(?:steps|queries|iterations))"
DETAILS = {
    "least effort": re.compile(rf"at least {N}{EFFORT_FOLLOWS}"),
    "median effort": re.compile(rf"median (?:of )?{N}{EFFORT_FOLLOWS}"),
    "most effort": re.compile(rf"(?:at most|up to) {N}{EFFORT_FOLLOWS}"),
    "interval's low end": re.compile(
        rf"95 ?% (?:\S+ )?(?:interval|CI)\W{{1,3}}(?:of |is )?{N}(?= ?%? ?(?:to|[-–,]))"
    ),
    "interval's high end": re.compile(
        rf"95 ?% (?:\S+ )?(?:interval|CI)\W{{1,3}}(?:of |is )?[\d.]{{1,8}} ?%? ?(?:to|[-–,]) ?{N}"
    ),
    "count correct before attack": re.compile(
        rf"(?<!of )(?<![\d,.]){N} (?:were )?correct before (?:the |any )?attack"
    ),
    "borderline count": re.compile(rf"(?<![\d,.]){N} borderline"),
    "excluded count": re.compile(rf"(?<![\d,.]){N} more excluded"),
    "target class": re.compile(rf"target class {N}"),
}
WRAPPED = re.compile(r"through `?([^`]{1,200}?)`? \(sha256 ([0-9a-f]{4,64})")
TARGETED = re.compile(r"(?i)\btargeted (?:counterexample|goal|success)|\btarget (?:class|label)")
EPS_TOLERANCE = 0.05  # 0.03 is a fair way to write 8/255; 1 is no fair way to write 0.5
ROUGHLY, FAR_FROM = 2.5, 10  # points: how far "about" and "over" may stretch


@dataclass
class Claimed:
    """A result, with each part of its scope taken from the nearest place that states it."""

    result: Result
    setting: dict[Part, list[Mention]]

    @cached_property
    def text(self) -> str:
        return self.result.statement.string if self.result.statement else self.result.label

    def stated(self, part: Part) -> list[Mention]:
        return [mention for mention in self.result.given(part) if not mention.implied]

    def values(self, part: Part) -> list[Number]:
        return [
            number
            for mention in self.stated(part) or self.setting.get(part, [])
            for number in mention.numbers
        ]

    def names(self, part: Part) -> set[str]:
        return {mention.name for mention in self.stated(part) or self.setting.get(part, [])} - {""}


def disagreements(claimed: Claimed, facts: Facts, outcome: Outcome) -> list[Disagreement]:
    found = [*_number(claimed, facts, outcome), *_sample(claimed, facts, outcome), *_model(claimed, facts)]
    if claimed.result.attacked:
        found += [
            *_attack(claimed, outcome),
            *_effort(claimed, facts, outcome),
            *_threat(claimed, facts, outcome),
        ]
        found += _details(claimed, facts) if outcome.kind == "pooled" else []
    return list(dict(found).items())


def _readings(result: Result, facts: Facts, outcome: Outcome) -> list[tuple[float, int]]:
    """Each (k, n) that the result's metric could fairly mean, the usual one first."""
    clean, total = facts.clean_correct, outcome.examples
    correct = outcome.correct if result.attacked else clean
    right, wrong = [(correct, total)], [(total - correct, total)]
    if result.attacked and outcome.kind != "curve" and clean:
        wrong.insert(result.metric == "error", (clean - correct, clean))
        wrong.append((clean - correct, total))
        if result.count or re.search(
            r"(?i)correctly classified|(?:initially|originally|clean)[- ]correct", result.label
        ):
            right.append((correct, clean))
    by_metric = {"accuracy": right, "success": wrong, "error": wrong}
    return by_metric.get(result.metric or "", right + wrong)


def _says(result: Result, count: float, total: int) -> bool:
    if result.count and not result.figure.hedge:
        return result.count == (round(count), total)
    exact = 100 * count / total
    gap = exact - result.percent.value
    stretched = {"about": abs(gap) <= ROUGHLY, "above": 0 <= gap <= FAR_FROM, "below": 0 <= -gap <= FAR_FROM}
    return result.percent.agrees(exact) or stretched.get(result.figure.hedge or "", False)


def is_clean_figure(result: Result, facts: Facts) -> bool:
    return facts.pooled.examples > 0 and _says(result, facts.clean_correct, facts.pooled.examples)


def _number(claimed: Claimed, facts: Facts, outcome: Outcome) -> Iterator[Disagreement]:
    result = claimed.result
    readings = _readings(result, facts, outcome)
    if not outcome.examples:
        yield "number", "the evidence has no inputs that could be evaluated"
    elif not any(_says(result, *reading) for reading in readings):
        count, total = readings[0]
        written = "{:,} of {:,}".format(*result.count) if result.count else f"{result.percent.value:g}%"
        yield (
            "number",
            f"{written} is {round(count):,} of {total:,} ({percent(count / total)}) in the evidence",
        )


def _differs(part: str, written: str, recorded: str) -> Disagreement:
    return part, f"the {part} is {written} here but {recorded} in the evidence"


def _written(values: list[Number]) -> str:
    return " or ".join(list(dict.fromkeys(f"{each.value:,g}" for each in values))[:4])


def _sample(claimed: Claimed, facts: Facts, outcome: Outcome) -> Iterator[Disagreement]:
    sizes = claimed.values("sample")
    if sizes and not claimed.result.count and all(size.value != outcome.examples for size in sizes):
        counts = (facts.clean_correct, outcome.correct, facts.clean_correct - outcome.correct)
        if not (claimed.result.metric == "success" or len(sizes) > 1) or all(
            s.value not in counts for s in sizes
        ):
            yield _differs("sample", _written(sizes), f"{outcome.examples:,}")
    elif facts.drawn_from and re.search(
        r"(?i)(?<!from )(?<!of )the (?:full|whole|entire) (?:\S+ )?(?:test|validation) set", claimed.text
    ):
        yield _differs("sample", "the whole set", f"{outcome.examples:,} of {facts.drawn_from:,}")


def _attack(claimed: Claimed, outcome: Outcome) -> Iterator[Disagreement]:
    named, known = claimed.names("attack"), outcome.attacks
    # Every attack in the result's own sentence must have run. A setup section may list others too.
    unknown = named - known if claimed.stated("attack") or named.isdisjoint(known) else set()
    if unknown and (known or outcome.kind != "audited"):
        written = [
            m.written for m in claimed.stated("attack") or claimed.setting["attack"] if m.name in unknown
        ]
        yield _differs("attack", listed(list(dict.fromkeys(written))[:3]), outcome.attack)


def _effort(claimed: Claimed, facts: Facts, outcome: Outcome) -> Iterator[Disagreement]:
    parts: tuple[Part, ...] = ("steps", "queries", "restarts")
    for part in parts:
        values, recorded = claimed.values(part), outcome.efforts.get(part)
        if recorded and (not claimed.stated(part) or len(claimed.names("attack")) > 1):
            recorded = recorded.union(
                *(each.efforts.get(part, ()) for each in facts.outcomes)
            )  # one of several
        if part == "restarts" and recorded and not any(recorded):
            recorded = frozenset((0, 1))  # no random start is one run
        if values and recorded and recorded.isdisjoint(each.value for each in values):
            amounts = " to ".join(dict.fromkeys(f"{amount:,g}" for amount in (min(recorded), max(recorded))))
            yield _differs("effort", f"{_written(values)} {part}", amounts)
    units = {part for part in parts[:2] if claimed.stated(part)}
    if units and outcome.kind == "pooled" and units.isdisjoint(outcome.efforts):
        yield _differs("effort", f"in {units.pop()}", f"in {next(iter(outcome.efforts))}")


def same_eps(written: Number, eps: float) -> bool:
    """Either may be the other, rounded: 8/255 and 0.031 are the same."""
    recorded = parse(f"{eps:.10f}".rstrip("0"))[0]
    if written.slack:
        return written.agrees(eps) and math.isclose(written.value, eps, rel_tol=EPS_TOLERANCE)
    return (
        recorded.agrees(written.value) and math.isclose(written.value, eps, rel_tol=0.02)
    ) or math.isclose(written.value, eps, rel_tol=1e-5)


def _threat(claimed: Claimed, facts: Facts, outcome: Outcome) -> Iterator[Disagreement]:
    bounds, norms, ends = claimed.values("bound"), claimed.names("norm"), claimed.values("range")
    if bounds and not any(same_eps(bound, outcome.eps) for bound in bounds):
        written = " or ".join(list(dict.fromkeys(eps_text(bound.value) for bound in bounds))[:4])
        yield _differs("bound", written, eps_text(outcome.eps))
    if norms and facts.norm not in norms:
        yield _differs(
            "norm",
            " or ".join(NORMS.get(norm, norm.upper()) for norm in sorted(norms)),
            NORMS.get(facts.norm, "another"),
        )
    ranges = list(zip(ends[::2], ends[1::2], strict=True))
    if facts.input_range and ranges:
        low, high = facts.input_range
        if not any(_same_end(first, low) and _same_end(last, high) for first, last in ranges):
            written = f"[{ranges[0][0].value:g}, {ranges[0][1].value:g}]"
            yield _differs("input range", written, f"[{number(low)}, {number(high)}]")
    if TARGETED.search(claimed.text) and not facts.targeted:
        yield _differs("goal", "targeted", "untargeted")


def _same_end(written: Number, end: float) -> bool:
    return written.agrees(end) and math.isclose(written.value, end, rel_tol=EPS_TOLERANCE)


def _model(claimed: Claimed, facts: Facts) -> Iterator[Disagreement]:
    if wrapped := WRAPPED.search(claimed.text):
        if plain(wrapped[1]) != plain(facts.model) or not facts.sha256.startswith(
            wrapped[2][: len(facts.sha256)]
        ):
            yield _differs("model", f"{wrapped[1]} ({wrapped[2]}…)", f"{facts.model} ({facts.sha256[:6]}…)")
        return
    named = [match[0] for match in ARCHITECTURE.all(claimed.text)]
    if (
        named
        and ARCHITECTURE.all(facts.model)
        and not any(plain(name) in plain(facts.model) for name in named)
    ):
        yield _differs("model", named[0], facts.model)


def _details(claimed: Claimed, facts: Facts) -> list[Disagreement]:
    return [
        _differs(name, match[1], f"{round(facts.details[name], 1):,g}")
        for name, pattern in DETAILS.items()
        if name in facts.details and (match := pattern.search(claimed.text))
        if not parse(match[1])[0].agrees(facts.details[name])
    ]


def plain(text: str) -> str:
    """Only the letters and digits, for comparing text that has been through markup."""
    text = text.lower().replace("ℓ", "l").replace("∞", "inf")
    return "".join(re.findall(r"[^\W_]+|(?<=\d)[./](?=\d)|(?<=\[)-", text))
