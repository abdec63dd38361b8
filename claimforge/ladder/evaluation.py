"""The user's evaluation, and running its attack as they ran it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from claimforge.adapters.attack import Attack, AttackContext, AttackFailed, AttackKind, Variation
from claimforge.adapters.memory import release_memory
from claimforge.adapters.served import ServedModel
from claimforge.adapters.state import Snapshot, seeded
from claimforge.evidence.workspace import Workspace
from claimforge.judge.cases import Cases

LEAST_TIMEOUT = 600.0
# AutoAttack spends about 10,000 forward passes' worth of time on a row that it cannot break.
TIMEOUT_IN_PASSES = 200_000


@dataclass(frozen=True)
class Evaluation:
    context: AttackContext
    attack: Attack | None
    saved: object | None
    reported: float | None
    kind: AttackKind
    timeout: float | None
    served: ServedModel
    as_given: Snapshot
    """The user's modules as they were passed, which is how the attack must see them."""
    seed: int
    signature: str
    """Of the attack, so that what another attack left in the journal is not used."""
    title: str | None = None
    """What a study calls the attack."""

    @property
    def form(self) -> Literal["art", "function", "saved", "number"]:
        return self.attack.form if self.attack else "number" if self.saved is None else "saved"

    @property
    def name(self) -> str:
        if self.title and self.attack:
            return self.title
        return (
            self.attack.name
            if self.attack
            else "the reported number"
            if self.saved is None
            else "the saved output"
        )

    @property
    def runnable(self) -> Attack | None:
        return self.attack if self.attack and self.attack.usable else None

    @contextmanager
    def as_the_user_ran_it(self) -> Iterator[None]:
        ours = Snapshot(self.as_given.modules)
        self.as_given.restore()
        try:
            with self.served.pipeline.preserved():
                yield
        finally:
            ours.restore()

    def run(self, rows: Tensor, points: Tensor, variation: Variation) -> tuple[Tensor, float]:
        """Raises AttackFailed. The same call gives the same output, as far as the global generators decide it."""
        assert self.attack is not None
        timeout = max(LEAST_TIMEOUT, TIMEOUT_IN_PASSES * len(rows) * self.served.traits.seconds_per_pass)
        with self.as_the_user_ran_it(), seeded(self.seed, "attack", int(rows[0]), len(rows)):
            return self.attack(rows, points, variation, self.timeout or timeout)

    def run_cohort(self, rows: Tensor, workspace: Workspace, fingerprint: bytes) -> tuple[Tensor, float]:
        """The run that the user reported, through the journal. `fingerprint` is its output on a few rows."""
        key = hashlib.sha256(
            f"attack {self.signature}".encode() + fingerprint + rows.numpy().tobytes()
        ).hexdigest()
        if (arrays := workspace.recall(key)) is None:
            points, rounding = self._within_memory(rows)
            workspace.remember(key, arrays := {"points": points.numpy(), "rounding": np.array(rounding)})
        return torch.tensor(arrays["points"]), float(arrays["rounding"])

    def _within_memory(self, rows: Tensor) -> tuple[Tensor, float]:
        """The size of a cohort is our choice, so running out of memory on one is no fault of the attack's."""
        try:
            return self.run(rows, self.context.sample.x[rows], Variation())
        except AttackFailed as failure:
            if len(rows) == 1 or not failure.out_of_memory:
                raise
        release_memory()
        halves = [self._within_memory(half) for half in rows.tensor_split(2)]
        return torch.cat([points for points, _ in halves]), halves[0][1]

    def probe(self, cases: Cases, variation: Variation) -> Tensor | None:
        """None when the attack cannot be run that way. Only the reported run can be at fault for failing."""
        if not self.runnable or not len(cases):
            return None
        try:
            return self.run(cases.rows, cases.x, variation)[0].to(cases.x.device)
        except AttackFailed:
            return None
