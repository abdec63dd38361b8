"""Runs the ladder over a table: search, then attack, then pool the counterexamples, then check each attack."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters.served import OutOfQueries
from claimforge.arguments import Subject
from claimforge.claims.wording import bound_text
from claimforge.errors import InputError
from claimforge.evidence.workspace import Workspace
from claimforge.judge.ledger import ATTACKS, AUDITED, Ledger
from claimforge.ladder.context import AuditContext
from claimforge.ladder.evaluation import Evaluation
from claimforge.ladder.progress import Progress
from claimforge.ladder.rung import RungResult
from claimforge.ladder.rungs import attack_effort, proof, without_gradients
from claimforge.ladder.rungs.attack_run import AttackRun
from claimforge.ladder.rungs.contract import Contract
from claimforge.ladder.rungs.gap import FEWEST_SUCCESSES
from claimforge.ladder.rungs.gradients import Gradients
from claimforge.ladder.rungs.without_gradients import WithoutGradients
from claimforge.ladder.runner import Completed, Ladder, run_ladder
from claimforge.measures import material
from claimforge.options import Options
from claimforge.search.workers import Workers
from claimforge.studies.attacks import evaluation_at
from claimforge.studies.budget import Budget
from claimforge.studies.plan import Place, Plan

IN_MEMORY = 2**20  # values; an attack's larger output waits on disk
FEWEST_SURVIVORS = 10
LITTLE_LEFT = "The audited attack missed too few rows for more effort to matter, so it was given no more."


class Measured(NamedTuple):
    context: AuditContext
    ladder: Ladder


@dataclass
class Table:
    """Filled in step by step. The worst case of a model and threat holds their one ledger."""

    plan: Plan
    subjects: dict[str, Subject]
    options: Options
    workspace: Workspace
    workers: Workers
    progress: Progress
    budgets: dict[str, Budget]
    cells: dict[Place, Measured] = field(default_factory=dict)
    total: int = 0
    _steps: Iterator[int] = field(default_factory=itertools.count)

    def measure(self) -> None:
        plan = self.plan
        # Every attack is set up first, so that one which cannot be does not wait for hours of search.
        ledgers = {
            Place(model, t): subject.ledger(threat)
            for model, subject in self.subjects.items()
            for t, threat in enumerate(plan.threats)
        }
        evaluations = {
            place: evaluation_at(place, plan, self.subjects, ledger, self.options)
            for worst, ledger in ledgers.items()
            for place in plan.audited(*worst[:2])
        }
        self.total = len(ledgers) + 2 * len(evaluations) + 1
        for model in plan.models:
            for series in plan.series():
                for larger, threat in itertools.pairwise([None, *reversed(series)]):
                    assert threat is not None
                    self._search(Place(model, threat), ledgers[Place(model, threat)], larger)
        for place, evaluation in evaluations.items():
            self._attack(place, evaluation)
        self._pool()
        refuted = {place.model for place in ledgers if _contradicts_proof(self.cells[place])}
        for place in ledgers:
            self.cells[place] = _with_proofs_checked(self.cells[place], place.model in refuted)
        controls: dict[tuple[object, ...], list[Completed]] = {}
        for place in evaluations:
            self._check(place, controls)

    def ledger(self, model: str, threat: int) -> Ledger:
        return self.cells[Place(model, threat)].context.ledger

    @contextmanager
    def _step(self, place: Place, doing: str, kind: str) -> Iterator[None]:
        threat = self.plan.threats[place.threat]
        title = f"{place.model}, {bound_text(threat.norm, threat.eps)}: {doing}"
        self.progress.stage(next(self._steps), self.total, title)
        with self.budgets[place.model].step(kind):
            yield

    def _search(self, place: Place, ledger: Ledger, larger: int | None) -> None:
        """Largest bound first: survivors take most of a search, and one of a larger bound needs no second."""
        subject, known = self.subjects[place.model], list[Completed]()
        quiet = Progress([subject.served], False)
        context = subject.context(
            ledger, None, self.options, self.workspace.within(*place), self.workers, quiet
        )
        with self._step(place, "searching", "search"):
            if first := next((cell for p, cell in self.cells.items() if p.model == place.model), None):
                ledger.take_clean_rows(first.context.ledger)
                known += [done for done in first.ladder.rungs if done.rung.holds_for == "model"]
            if larger is not None:
                above = self.cells[Place(place.model, larger)]
                shared = [done for done in above.ladder.rungs if done.rung.holds_for == "norm"]
                if _gradient_suffices(above):
                    shared += [done for done in above.ladder.rungs if done.rung is without_gradients.run]
                known += [_noted(done, above) for done in shared]
                ledger.take_points(above.context.ledger)
                # A detector can be easier to pass with a small change than with a large one.
                if ledger.judge.space.reject is None:
                    ledger.take_survivors(above.context.ledger)
                if proofs := above.ladder.find(proof.Proof):
                    ledger.take_proofs(proofs.proved)
                if above.ladder.find(Gradients):
                    context.searcher.preferred = above.context.searcher.preferred
            self.cells[place] = Measured(context, run_ladder(context, known))

    def _attack(self, place: Place, evaluation: Evaluation) -> None:
        """Runs the attack and judges its output. Its counterexamples join those of the model and threat."""
        worst = self.cells[Place(*place[:2])]
        context = self._context(place, worst, self._with_earlier_output(place, evaluation))
        with self._step(place, place.attack, "attack"):
            ladder = run_ladder(context, worst.ladder.rungs, last="contract")
            worst.context.ledger.take_points(context.ledger, ATTACKS)
        found = context.ledger.by([AUDITED])
        if found.any():
            worst.context.ledger.credit(ATTACKS, found)
        context.ledger.points.clear()
        self.cells[place] = Measured(context, _with_points(ladder, _set_aside))

    def _with_earlier_output(self, place: Place, evaluation: Evaluation) -> Evaluation:
        """ART's minimum-norm attacks take no bound, so one run serves them all."""
        if evaluation.form == "art" and evaluation.kind != "bounded" and len(self.plan.series()) == 1:
            earlier = self.cells.get(place._replace(threat=0))
            if earlier and (output := earlier.ladder.find(AttackRun)) and output.points is not None:
                return replace(evaluation, saved=evaluation.context.to_attack_space(output.points))
        return evaluation

    def _context(self, place: Place, worst: Measured, evaluation: Evaluation | None) -> AuditContext:
        ledger, workspace = worst.context.ledger.copy(), self.workspace.within(*place)
        return worst.context.with_ledger(ledger, evaluation=evaluation, workspace=workspace)

    def _pool(self) -> None:
        self.progress.stage(next(self._steps), self.total, "Pooling the counterexamples")
        try:
            for model in self.plan.models:
                self._across_bounds(model)
            for model, other in itertools.permutations(self.plan.models, 2):
                with self.budgets[model].step("pool"):
                    for threat in range(len(self.plan.threats)):
                        self.ledger(model, threat).try_points(self.ledger(other, threat))
            for model in self.plan.models:
                self._across_bounds(model)
        except OutOfQueries:
            raise InputError(
                "max_queries left nothing with which to pool the counterexamples: raise it"
            ) from None

    def _across_bounds(self, model: str) -> None:
        """Afterwards every bound of a norm has each row's nearest point."""
        with self.budgets[model].step("pool"):
            for series in self.plan.series():
                for order in (series[::-1], series):
                    for source, target in itertools.pairwise(order):
                        self.ledger(model, target).take_points(self.ledger(model, source))

    def _check(self, place: Place, controls: dict[tuple[object, ...], list[Completed]]) -> None:
        """The rest of the ladder, against the pooled counterexamples.

        An attack's controls hold for all its seeds, and for every bound at which it plainly works.
        """
        worst, (attacked, ladder) = self.cells[Place(*place[:2])], self.cells[place]
        context = self._context(place, worst, attacked.evaluation)
        ledger, known = context.ledger, [done for done in worst.ladder.rungs if not done.rung.sees_attack]
        if not (context.evaluation and context.evaluation.attack):
            known += [done for done in worst.ladder.rungs if done.rung.tests_attack]
        keys: list[tuple[object, ...]] = [place[:3]]
        if contract := ladder.find(Contract):
            ledger.credit(AUDITED, attacked.ledger.by([AUDITED]))
            successes, missed = int(contract.valid.sum()), int((ledger.broken & ~contract.valid).sum())
            if successes >= max(FEWEST_SUCCESSES, missed):
                keys.append((place.model, self.plan.threats[place.threat].norm, place.attack))
                if not material(missed, len(ledger.evaluated), successes):
                    known.append(Completed(attack_effort.run, RungResult("passed", LITTLE_LEFT)))
        earlier = next((controls[key] for key in keys if key in controls), [])
        with self._step(place, f"checking {place.attack}", "check"):
            ladder = run_ladder(context, [*earlier, *known, *ladder.rungs])
        self.cells[place] = measured = Measured(
            context, _with_points(ladder, lambda points: points[:0].clone())
        )
        tests = [
            done for done in ladder.rungs if done.rung.tests_attack and done.result.summary != LITTLE_LEFT
        ]
        controls.setdefault(keys[0], tests)
        if len(keys) > 1:
            controls.setdefault(
                keys[1], [_noted(done, measured) for done in tests if done.rung is not attack_effort.run]
            )


def _gradient_suffices(larger: Measured) -> bool:
    """Whether the searches without gradients had survivors to try at a larger bound, and added nothing."""
    gradients, compared = larger.ladder.find(Gradients), larger.ladder.find(WithoutGradients)
    if not (gradients and compared) or gradients.preferred != "exact" or gradients.alternatives:
        return False
    ledger = larger.context.ledger
    only_others = ledger.by() & ~ledger.by(["pgd", "curve"])
    return len(ledger.standing) >= FEWEST_SURVIVORS and not (
        larger.context.searcher.stepwise or only_others.any()
    )


def _contradicts_proof(worst: Measured) -> bool:
    """The solver ran before the counterexamples were pooled."""
    found = worst.ladder.find(proof.Proof)
    return found is not None and bool(worst.context.ledger.broken[found.proved].any())


def _with_proofs_checked(worst: Measured, refuted: bool) -> Measured:
    """One contradiction costs a model all its proofs. A row that has become borderline loses its own."""
    ledger, found = worst.context.ledger, worst.ladder.find(proof.Proof)
    if found is None:
        return worst
    if refuted:
        result = RungResult("not run", "Nothing was proved, because the solver missed a counterexample.")
    else:
        result = next(done.result for done in worst.ladder.rungs if done.rung is proof.run)
        result = result._replace(measured=found._replace(proved=found.proved[~ledger.tie[found.proved]]))
    rungs = (done._replace(result=result) if done.rung is proof.run else done for done in worst.ladder.rungs)
    return worst._replace(ladder=Ladder(tuple(rungs)))


def _noted(done: Completed, where: Measured) -> Completed:
    """A rung's result, for use at other bounds."""
    if not done.result.summary or done.result.summary.endswith("study.)"):
        return done
    space = where.context.space
    note = f"(Measured once, at {bound_text(space.norm.name, space.eps)}, for the study.)"
    return done._replace(result=done.result._replace(summary=f"{done.result.summary} {note}"))


def _with_points(ladder: Ladder, change: Callable[[Tensor], Tensor]) -> Ladder:
    """With the attack's output, which two measurements share, replaced."""
    if (output := ladder.find(AttackRun)) is None or output.points is None:
        return ladder
    points = change(output.points)
    return Ladder(
        tuple(
            done._replace(result=done.result._replace(measured=measured._replace(points=points)))
            if isinstance(measured := done.result.measured, AttackRun | Contract)
            else done
            for done in ladder.rungs
        )
    )


def _set_aside(points: Tensor) -> Tensor:
    """In a file without a name, which the system deletes and no other user can open."""
    if points.numel() <= IN_MEMORY:
        return points
    with tempfile.TemporaryFile() as file:
        points.numpy().tofile(file)
        file.flush()
        return torch.from_numpy(np.memmap(file, points.numpy().dtype, "r+", shape=tuple(points.shape)))
