"""What a bundle supports, in the terms in which prose is read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from claimforge.claims.wording import NORMS
from claimforge.linter.language.attacks import families
from claimforge.linter.language.numbers import parse
from claimforge.linter.language.scope import mentions

if TYPE_CHECKING:
    from claimforge.evidence.schema import Audited, Evidence

STEP_SETTINGS = ("max_iter", "steps", "nb_iter", "iterations")
RESTART_SETTINGS = ("num_random_init", "nb_random_init", "nb_restarts", "restarts")
MACRO = re.compile(r"cf(?P<letter>[B-Z](?=[A-Z]))?(?P<name>[A-Z][a-z]\w*)")


@dataclass(frozen=True)
class Outcome:
    """One number that a bundle holds, with the attack, effort, bound and sample that gave it.

    "pooled" is the worst case over all attacks, and is the claim. An empty set means "not recorded".
    """

    kind: Literal["pooled", "audited", "source", "curve"]
    correct: float  # inputs that stayed correct; a fraction only for a reported accuracy
    examples: int
    eps: float
    attack: str
    attacks: frozenset[str]
    efforts: Mapping[str, frozenset[float]] = field(default_factory=dict)  # by part


@dataclass(frozen=True)
class Facts:
    model: str
    verdict: str
    claim: str | None
    norm: str
    targeted: bool
    clean_correct: int
    outcomes: list[Outcome]  # the pooled one first
    input_range: tuple[float, float] | None = None
    drawn_from: int | None = None
    sha256: str = ""
    details: Mapping[str, float] = field(default_factory=dict)  # by the names in `comparing.DETAILS`
    own_words: tuple[str, ...] = ()

    @property
    def pooled(self) -> Outcome:
        return self.outcomes[0]


def from_evidence(evidence: "Evidence") -> Facts:
    result, threat, effort = evidence.result, evidence.threat, evidence.scope.effort
    ran = [source for source in evidence.sources if source.role != "baseline"]
    pooled = Outcome(
        kind="pooled",
        correct=result.survivors,
        examples=result.examples,
        eps=threat.eps,
        attack=evidence.scope.attack,
        attacks=frozenset().union(*(families(source.name) for source in ran)),
        efforts={_part(effort.unit): frozenset((effort.least, effort.median, effort.most))},
    )
    sources = [
        replace(
            pooled,
            kind="source",
            correct=result.clean_correct - broken,
            attack=source.name,
            attacks=frozenset(families(source.name)),
        )
        for source in ran
        if source.role == "search" and (broken := result.attacks.get(source.id, 0))
    ]
    curve = [
        replace(pooled, kind="curve", correct=point.survivors, examples=point.rows, eps=point.eps, efforts={})
        for point in evidence.budget_curve
    ]
    audited = _audited(evidence.audited, pooled, result.clean_correct) if evidence.audited else ()
    low, high = result.interval or (0, 1)
    return Facts(
        model=evidence.model.name,
        verdict=evidence.verdict,
        claim=evidence.claim,
        norm=threat.norm,
        targeted=threat.targeted,
        clean_correct=result.clean_correct,
        outcomes=[pooled, *audited, *sources, *curve],
        input_range=_input_range(evidence),
        drawn_from=evidence.data.drawn_from,
        sha256=evidence.model.sha256,
        details={
            "least effort": effort.least,
            "median effort": effort.median,
            "most effort": effort.most,
            "interval's low end": 100 * low,
            "interval's high end": 100 * high,
            "count correct before attack": result.clean_correct,
            "borderline count": result.borderline,
            "excluded count": result.excluded,
            **({} if threat.target is None else {"target class": threat.target}),
        },
        own_words=(
            evidence.claim or "",
            *(
                text
                for finding in evidence.findings
                for text in (finding.title, finding.message, finding.remedy)
            ),
            *(rung.summary for rung in evidence.rungs),
        ),
    )


def _part(unit: str) -> str:
    return "queries" if "queries" in unit else "steps"


def _input_range(evidence: "Evidence") -> tuple[float, float] | None:
    ends = {*zip(evidence.threat.low, evidence.threat.high, strict=False)}
    if evidence.threat.features is not None or len(ends) != 1:
        return None
    low, high = ends.pop()
    return None if low is None or high is None else (low, high)


def _audited(audited: "Audited", pooled: Outcome, clean_correct: int) -> Iterator[Outcome]:
    efforts = {
        part: frozenset(value for name in names if isinstance(value := audited.settings.get(name), int))
        for part, names in (("steps", STEP_SETTINGS), ("restarts", RESTART_SETTINGS))
    }
    outcome = replace(
        pooled,
        kind="audited",
        attack=audited.name,
        attacks=frozenset(families(audited.name.replace("_", " "))),
        efforts=efforts,
    )
    for accuracy in (audited.reported, audited.accuracy):
        if accuracy is not None:
            yield replace(outcome, correct=accuracy * pooled.examples)
    for successes in (audited.claimed_successes, audited.valid_successes):
        if successes is not None:
            yield replace(outcome, correct=clean_correct - successes)


def from_macros(macros: Mapping[str, str]) -> dict[int, Facts]:
    """The bundles that these LaTeX macros were exported from, by their place in the export."""
    exports: dict[int, dict[str, str]] = {}
    for name, value in macros.items():
        if match := MACRO.fullmatch(name):
            exports.setdefault(ord(match["letter"] or "A") - ord("A"), {})[match["name"]] = value
    needed = {"Verdict", "Model", "Norm", "Eps", "Sample", "Wrapper"}
    return {index: _from_export(values) for index, values in exports.items() if needed <= values.keys()}


def _from_export(values: Mapping[str, str]) -> Facts:
    def number(name: str) -> float:
        return parse(values.get(name, "0"))[0].value

    effort, attack = values.get("Effort", ""), values.get("Attack", "")
    efforts = {_part(effort): frozenset(each.value for each in parse(effort))}
    pooled = Outcome(
        "pooled",
        number("Survivors"),
        int(number("Sample")),
        number("Eps"),
        attack,
        frozenset(families(attack)),
        efforts,
    )
    ranges = [mention.numbers for mention in mentions(values["Wrapper"]) if mention.part == "range"]
    return Facts(
        model=values["Model"],
        verdict=values["Verdict"],
        claim=values.get("Claim"),
        norm=next((name for name, written in NORMS.items() if written == values["Norm"]), ""),
        targeted="targeted counterexample" in values.get("Claim", ""),
        clean_correct=int(number("CleanCorrect")),
        outcomes=[pooled],
        input_range=(ranges[0][0].value, ranges[0][1].value) if ranges else None,
        own_words=(values.get("Claim", ""),),
    )
