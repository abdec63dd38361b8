"""`study`: load, measure, then conclude each cell as an audit does."""

import time
from datetime import UTC, datetime
from typing import Any

from claimforge import recording
from claimforge.arguments import open_subjects, open_workspace, workers_for
from claimforge.auditing import audit_state, bundle_of, seal
from claimforge.evidence.bundle import Tensors
from claimforge.evidence.study import Cell, CellRecord, StudyBundle
from claimforge.ladder.progress import Progress
from claimforge.ladder.rungs.forced_success import ForcedSuccess
from claimforge.options import Options
from claimforge.run import Study
from claimforge.studies.budget import Budget
from claimforge.studies.measuring import Table
from claimforge.studies.plan import Place, make_plan
from claimforge.studies.reported import read_reported


def study(
    models: Any, x: Any, y: Any = None, *, threats: Any, attacks: Any = None, seeds: Any = None, **given: Any
) -> Study:
    """Audits a results table: each of `models` under each of `threats`, with each of `attacks` and `seeds`.

    `models` and `attacks` are dicts by name, and `reported` is the user's own table. The other arguments are those
    of `audit`. docs/studies.md describes them.
    """
    started, options = time.perf_counter(), Options.checked(given)
    plan = make_plan(models, threats, attacks, seeds, options)
    plan = plan.with_figures(*read_reported(options.reported, plan))
    with audit_state(options.seed) as stack:
        subjects = open_subjects(
            stack, plan.models, x, y, plan.threats, options, bool(plan.attacks or plan.reported)
        )
        served = [subject.served for subject in subjects.values()]
        budgets = {
            name: Budget(name, each.served, len(each.sample.x), plan) for name, each in subjects.items()
        }
        workspace = open_workspace(stack, subjects, plan.threats, options)
        progress = stack.enter_context(Progress(served, options.progress))
        table = Table(
            plan, subjects, options, workspace, workers_for(stack, subjects, options), progress, budgets
        )
        table.measure()
        bundle = StudyBundle.of(
            _cells(table),
            reported_clean=plan.reported_clean,
            forward_passes=sum(each.forward_passes for each in served),
            gradient_passes=sum(each.gradient_passes for each in served),
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(time.perf_counter() - started, 3),
        )
        return seal(Study(bundle, options.out), workspace, options)


def _cells(table: Table) -> list[Cell]:
    plan, cells = table.plan, []
    for model in plan.models:
        options = table.options.model_copy(update={"name": model})
        for number, threat in enumerate(plan.threats):
            worst = table.cells[Place(model, number)]
            shared: Tensors = recording.tensors(*worst) if options.store_inputs else {}
            for place in (*plan.audited(model, number), Place(model, number)):
                context, ladder = table.cells[place]
                # Checking an attack may have found nearer points, but each cell counts those of the worst case.
                ledger = worst.context.ledger.copy()
                for source, rows in context.ledger.broken_by.items():
                    ledger.credit(source, rows)
                tensors = dict(shared)
                if shared and (forced := ladder.find(ForcedSuccess)):
                    tensors["forced"] = recording.as_stored(context.sample, forced.artefact)
                seconds = sum(done.seconds for done in ladder.rungs)
                bundle = bundle_of(context.with_ledger(ledger), ladder, options, tensors, seconds)
                record = CellRecord(
                    model=model, norm=threat.norm, eps=threat.eps, attack=place.attack, seed=place.seed
                )
                cells.append(Cell(record, bundle))
    return cells
