"""The order of the checks. One that fails to run is recorded as such, and the rest go on."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from claimforge.errors import InputError, one_line
from claimforge.evidence.schema import REQUIRED_RUNGS, RungName
from claimforge.judge.cases import Cases
from claimforge.ladder import (
    budget_curve,
    causes,
    contract,
    controls,
    effort,
    forced,
    gap,
    gradients,
    preflight,
    reported,
    spending,
    without_gradients,
)
from claimforge.ladder.bench import Bench
from claimforge.ladder.notebook import Page
from claimforge.search.arsenal import SOURCES, Arsenal
from claimforge.subjects.served import OutOfQueries
from claimforge.subjects.state import seeded

POOL = 256
log = logging.getLogger("claimforge")


class Stage(NamedTuple):
    name: str
    rung: RungName
    work: Callable[[Bench, Page], None]


def _arm(bench: Bench, page: Page) -> None:
    rows = bench.pick(bench.evaluated, POOL if bench.space.size < 50_000 else POOL // 8, "pool")
    pool = Cases(rows, bench.sample.x[rows], bench.prediction[rows]).to(bench.space.device)
    bench.arsenal = Arsenal(bench.judge, pool, bench.surrogate, bench.seed, bench.effort)
    gradients.climb(bench, page)


def _require_a_live_search(bench: Bench, page: Page) -> None:
    if not any(bench.notebook.fired.get(source) for source in SOURCES if source != "noise"):
        bench.notebook.note(
            "search-never-fired", "fatal", " ".join(page.sentences[:1]) or "No search could be run."
        )


# Later stages reuse what earlier ones found, so this is not the order in which the rungs are reported.
STAGES = (
    Stage("Preflight", "preflight", preflight.climb),
    Stage("Running the audited attack", "contract", contract.climb),
    Stage("Gradient diagnostics", "gradient-diagnostics", _arm),
    Stage("Forced success", "forced-success", forced.climb),
    Stage("Searching", "effort", effort.search),
    Stage("Raising the effort", "effort", effort.climb),
    Stage("Searching without gradients", "without-gradients", without_gradients.climb),
    Stage("Budget curve", "budget-curve", budget_curve.climb),
    Stage("Controls", "controls", controls.climb),
    Stage("Checking every point again", "contract", contract.recheck),
    Stage("Looking for causes", "gradient-diagnostics", causes.climb),
    Stage("Recounting", "contract", reported.check),
    Stage("Comparing the counts", "effort", gap.weigh),
)
SEED_KEYS = dict(
    zip(
        (stage.name for stage in STAGES),
        (
            *("preflight", "contract", "gradients", "forced-success", "search", "effort"),
            *("without-gradients", "budget-curve", "controls", "recheck", "missed-rows", "recount", "gap"),
        ),
        strict=True,
    )
)


def climb(bench: Bench) -> None:
    for number, stage in enumerate(STAGES):
        bench.progress.stage(number, len(STAGES), stage.name)
        page = bench.notebook.pages[stage.rung]
        if number and not len(bench.correct):
            page.status, page.sentences = "not run", ["There is no correctly classified row to attack."]
        elif number > 2 and not hasattr(bench, "arsenal"):
            page.status, page.sentences = "not run", ["No search could be set up for this model."]
        else:
            _run(bench, stage, page)
    if len(bench.correct) and hasattr(bench, "arsenal"):
        _require_a_live_search(bench, bench.notebook.pages["forced-success"])


def _run(bench: Bench, stage: Stage, page: Page) -> None:
    served = bench.served
    spending.open_stage(bench, stage.name)
    started, forward, gradient = time.perf_counter(), served.forward_passes, served.gradient_passes
    try:
        with seeded(bench.seed, SEED_KEYS[stage.name]):
            stage.work(bench, page)
    except InputError:  # such as a full disk: stop, so that the audit can resume
        raise
    except Exception as error:
        page.status = "not run" if isinstance(error, OutOfQueries) else "crashed"
        page.say(f"It stopped: {one_line(error)}.")
        weight = "fatal" if stage.rung in REQUIRED_RUNGS else "suspect"
        bench.notebook.note("rung-incomplete", weight, f"The {stage.rung} check stopped: {one_line(error)}.")  # type: ignore[arg-type]
        log.debug("%s stopped", stage.name, exc_info=True)
    page.seconds += time.perf_counter() - started
    page.forward_passes += served.forward_passes - forward
    page.gradient_passes += served.gradient_passes - gradient
