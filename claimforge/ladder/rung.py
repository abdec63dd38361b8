"""What a rung is, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, Literal, NamedTuple

from claimforge.evidence.schema import Status
from claimforge.judge.judge import queries_per_ruling

QUERIES_PER_SEARCH = 16
Scope = Literal["model", "norm", "threat"]


class RungResult(NamedTuple):
    status: Status
    summary: str
    """What was measured, in a sentence or two."""
    measured: Any = None
    """A frozen, typed record. Later rungs and diagnoses get it by naming a parameter after the rung."""
    shown: Mapping[str, Any] = {}
    """What the bundle and the report list. No code reads it back."""
    fired: Mapping[str, bool] = {}
    """By source: whether it found counterexamples where they are known to exist."""


class Workload(NamedTuple):
    """What decides how many queries a rung needs."""

    rows: int
    randomized: bool
    evaluation: bool
    traceable: bool

    @property
    def ruling(self) -> int:
        return queries_per_ruling(self.randomized)

    @property
    def search(self) -> int:
        """The queries of the shortest useful search of one row."""
        return QUERIES_PER_SEARCH * (8 if self.randomized else 1) + 2 * self.ruling


@dataclass(frozen=True)
class Rung:
    key: str
    """Names it and seeds it, so changing this changes results."""
    title: str
    check: str
    """The check of the report that it belongs to."""
    queries: Callable[[Workload], int]
    """Under `max_queries`: the least with which it completes."""
    share: Callable[[Workload], float]
    """Its weight when the rest of `max_queries` is shared out."""
    run: Callable[..., RungResult | None] = field(repr=False)
    holds_for: Scope = "threat"
    """A study measures it once for each of these. One that needs an evaluation runs for each attack."""
    tests_attack: bool = False
    """It is a control of the audited attack, so a study runs it again for each attack."""

    @property
    def name(self) -> str:
        """The parameter that receives its measurement."""
        return self.key.replace("-", "_")

    @property
    def sees_attack(self) -> bool:
        """Whether its result can depend on the audited evaluation."""
        return self.tests_attack or bool(
            {"evaluation", "contract", "gap"} & signature(self.run).parameters.keys()
        )


def rung(
    key: str,
    title: str,
    *,
    check: str | None = None,
    queries: Callable[[Workload], int] = lambda work: 0,
    share: float | Callable[[Workload], float] = 0.0,
    **sharing: Any,
) -> Callable[[Callable[..., RungResult | None]], Rung]:
    """The function's parameters say what it needs: `audit`, `evaluation`, and earlier rungs by name.

    It is skipped when one without a default is missing, and returns None when it has nothing to measure.
    """
    return lambda run: Rung(
        key, title, check or key, queries, share if callable(share) else lambda _: share, run, **sharing
    )
