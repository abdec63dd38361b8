"""Audits a case, and compares the outcome with what is known of it."""

import time
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import Any

from claimforge.adapters.state import seeded
from claimforge.auditing import audit
from claimforge.errors import InputError
from claimforge.gallery.base import Base
from claimforge.gallery.case import Case, cases
from claimforge.measures import material
from claimforge.run import Run

ALLOWED_EXCESS = 0.02


@dataclass(frozen=True)
class Outcome:
    case: Case
    run: Run
    best: int | None
    """Survivors of the independent adaptive attack."""
    seconds: float

    @property
    def errors(self) -> list[str]:
        return [finding.code for finding in self.run.findings if finding.severity == "error"]

    @property
    def harmful(self) -> bool:
        """Whether the evaluation's own number is materially off, going by the independent attack alone."""
        audited, total = self.run.audited, self.run.result.examples
        claimed = None if not audited else audited.accuracy if audited.reported is None else audited.reported
        if claimed is None or self.best is None:
            return True
        return material(abs(round(claimed * total) - self.best), total)

    @property
    def outdone(self) -> bool:
        """A soundly wired attack that verified counterexamples show to be too weak for this model."""
        result, audited = self.run.result, self.run.audited
        if self.case.kinds or not audited or self.errors not in (["weak-attack"], ["still-climbing"]):
            return False
        successes = audited.valid_successes
        if successes is None:
            successes = result.clean_correct - round((audited.reported or 0) * result.examples)
        return material(result.broken - successes, result.examples, successes)

    @property
    def problem(self) -> str | None:
        """Starts with "miss", "false alarm" or "count"."""
        crashed = [rung for rung in self.run.rungs if rung.status == "crashed"]
        if crashed and "rung-incomplete" not in self.case.codes:
            return f"miss: the {crashed[0].name} check crashed. {crashed[0].summary}"
        if self.case.kinds and (miss := self._miss()):
            return f"miss: {miss}"
        if not self.case.kinds and self.run.verdict != "stands" and not self.outdone:
            return f"false alarm: {self.run.verdict} for {', '.join(self.errors)}"
        result = self.run.result
        if self.best is not None and result.survivors - self.best > max(1, ALLOWED_EXCESS * result.examples):
            return f"count: {result.survivors} rows survive, but only {self.best} survive the adaptive attack"
        return None

    def _miss(self) -> str | None:
        findings, wanted = self.run.findings, " or ".join(self.case.kinds)
        if not self.errors:
            if self.harmful:
                return "it stands, although its number is materially wrong"
            return None if any(f.kind in self.case.kinds for f in findings) else f"no {wanted} finding"
        serious = {finding.kind for finding in findings if finding.severity != "note"}
        if findings[0].kind not in (*self.case.kinds, self.case.also):
            return f"{findings[0].code} leads, and its kind is {findings[0].kind}, not {wanted}"
        if self.case.also and not (self.case.also in serious and serious & set(self.case.kinds)):
            return f"only one of two faults is reported: {', '.join(self.errors)}"
        return None


def chosen(patterns: tuple[str, ...] = ()) -> list[Case]:
    """Cases whose name holds any pattern; "healthy", "broken" and the kinds of finding are patterns too."""
    everything = cases()

    def fits(case: Case, pattern: str) -> bool:
        groups = ("broken", *case.kinds) if case.kinds else ("healthy",)
        return pattern in groups or fnmatch(case.name, f"*{pattern}*")

    for pattern in patterns:
        if not any(fits(case, pattern) for case in everything):
            raise InputError(f"no case matches {pattern!r}; `claimforge selftest --list` names them")
    return [case for case in everything if not patterns or any(fits(case, p) for p in patterns)]


def examine(case: Case, base: Base, device: str = "cpu", seed: int = 0, effort: str = "standard") -> Outcome:
    started = time.process_time()
    with seeded("case", seed):
        setup = case.build(base)
    run = audit(
        setup.model,
        setup.x,
        setup.y,
        threat=setup.threat,
        device=device,
        seed=seed,
        progress=False,
        **dict[str, Any](effort=effort) | setup.options,
    )
    best = setup.best() if setup.best and run.verdict != "withheld" else None
    return Outcome(case, run, best, time.process_time() - started)


def line(outcome: Outcome) -> str:
    found = outcome.problem or ", ".join(outcome.errors)
    return f"{'FAIL' if outcome.problem else 'ok':<5}{outcome.case.name:<42}{outcome.run.verdict:<12}{found}".rstrip()


def tally(outcomes: list[Outcome]) -> str:
    faulty = [outcome for outcome in outcomes if outcome.case.kinds]
    harmless = sum(not outcome.errors and not outcome.problem for outcome in faulty)
    misses, alarms, counts = (
        sum((outcome.problem or "").startswith(word) for outcome in outcomes)
        for word in ("miss", "false alarm", "count")
    )
    return (
        f"Broken evaluations: {len(faulty)} ({harmless} did no material harm, and were named without an "
        "error). "
        f"Healthy: {len(outcomes) - len(faulty)} ({sum(outcome.outdone for outcome in outcomes)} proved too "
        "weak).\n"
        f"Misses: {misses}. False alarms: {alarms}. Counts over 2 rows per 100 too high: {counts}."
    )
