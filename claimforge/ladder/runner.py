"""Runs the rungs in order. One that fails to run is recorded as such, and the rest go on."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from claimforge.adapters.served import ModelError, OutOfQueries
from claimforge.adapters.state import seeded
from claimforge.errors import InputError, error_name
from claimforge.judge.ledger import AUDITED
from claimforge.ladder import query_budget
from claimforge.ladder.context import AuditContext
from claimforge.ladder.rung import Rung, RungResult
from claimforge.ladder.rungs import RUNGS
from claimforge.measures import arguments_for

T = TypeVar("T")
log = logging.getLogger("claimforge")


class Completed(NamedTuple):
    """A rung's result, and what it cost."""

    rung: Rung
    result: RungResult
    seconds: float = 0.0
    forward_passes: int = 0
    gradient_passes: int = 0
    stopped_by: str | None = None
    """The exception that ended it early."""


@dataclass(frozen=True)
class Ladder:
    """All that was measured."""

    rungs: tuple[Completed, ...]

    @property
    def measurements(self) -> dict[str, Any]:
        return {done.rung.name: done.result.measured for done in self.rungs}

    def find(self, kind: type[T]) -> T | None:
        return next(
            (done.result.measured for done in self.rungs if isinstance(done.result.measured, kind)), None
        )

    @property
    def fired(self) -> dict[str, bool]:
        """A search of ours has fired if it did so once. For the audited attack, the latest test decides."""
        fired: dict[str, bool] = {}
        for done in self.rungs:
            for source, hit in done.result.fired.items():
                fired[source] = hit or (source != AUDITED and fired.get(source, False))
        return fired


def run_ladder(audit: AuditContext, known: Iterable[Completed] = (), last: str | None = None) -> Ladder:
    """Rungs that are `known` already are not run again. With `last`, it stops after the rung of that key."""
    done: list[Completed] = []
    reused = {each.rung.key: each for each in known}
    for number, rung in enumerate(RUNGS):
        given = {"audit": audit, "evaluation": audit.evaluation} | Ladder(tuple(done)).measurements
        if rung.key in reused:
            done.append(reused[rung.key])
        elif rung.check != "preflight" and not len(audit.ledger.correct):
            done.append(
                Completed(rung, RungResult("not run", "There is no correctly classified row to attack."))
            )
        elif (arguments := arguments_for(rung.run, given.get)) is not None:
            audit.progress.stage(number, len(RUNGS), rung.title)
            query_budget.allot(audit, [each for each in RUNGS[number:] if each.key not in reused])
            done += filter(None, [_run(audit, rung, arguments)])
        if rung.key == last:
            break
    return Ladder(tuple(done))


def _run(audit: AuditContext, rung: Rung, arguments: dict[str, Any]) -> Completed | None:
    served, stopped_by = audit.served, None
    started, forward, gradient = time.perf_counter(), served.forward_passes, served.gradient_passes
    try:
        with seeded(audit.seed, rung.key):
            result = rung.run(**arguments)
    except InputError:  # such as a full disk: stop, so that the audit can resume
        raise
    except Exception as error:
        stopped_by = _explain(rung, error)
        result = RungResult(
            "not run" if isinstance(error, OutOfQueries) else "crashed", f"It stopped: {stopped_by}."
        )
    cost = time.perf_counter() - started, served.forward_passes - forward, served.gradient_passes - gradient
    return result and Completed(rung, result, *cost, stopped_by)


def _explain(rung: Rung, error: Exception) -> str:
    """For the bundle. The exception's text goes only to the log."""
    if isinstance(error, OutOfQueries):
        return str(error)
    if isinstance(error, ModelError):
        log.warning("The %s check stopped, because the model raised %s", rung.check, error)
        log.debug("Its traceback", exc_info=error)
        return f"the model raised {error_name(error.__cause__ or error)}"
    log.error("The %s rung stopped", rung.key, exc_info=error)
    return f"claimforge itself raised {error_name(error)}, which says nothing about the model"
