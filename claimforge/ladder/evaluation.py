"""The user's evaluation: running its attack as they ran it, and holding what the judge made of the output."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from claimforge.evidence.workspace import Workspace
from claimforge.subjects.attack import Attack, AttackFailed, AttackKind, Setting, Variation
from claimforge.subjects.state import Snapshot, seeded

LEAST_PATIENCE = 600.0
# AutoAttack spends about 10,000 forward passes' worth of time on a row that it cannot break.
PASSES_OF_PATIENCE = 200_000


@dataclass
class Judged:
    """One entry for each row of the sample."""

    points: Tensor
    distance: Tensor
    classes: Tensor
    invalid: np.ndarray
    claimed: Tensor
    valid: Tensor
    progress: Tensor
    """How much of the clean margin is gone: 1 at the boundary, below 0 if the attack helped the model."""


@dataclass
class Evaluation:
    setting: Setting
    attack: Attack | None
    saved: object | None
    reported: float | None
    kind: AttackKind
    timeout: float | None
    as_given: Snapshot
    """The user's modules as they were passed, which is how the attack must see them."""
    workspace: Workspace
    seed: int
    judged: Judged | None = None
    seconds_per_pass: float = 0.0
    failed: bool = False
    signature: str = ""
    """Of the attack and its output on a few rows. What another attack left in the journal is not used."""

    @property
    def name(self) -> str:
        return (
            self.attack.name
            if self.attack
            else "the saved output"
            if self.saved is not None
            else "the reported number"
        )

    @property
    def runnable(self) -> Attack | None:
        return None if self.failed else self.attack

    @contextmanager
    def as_the_user_ran_it(self) -> Iterator[None]:
        ours = Snapshot(self.as_given.modules)
        self.as_given.restore()
        try:
            yield
        finally:
            ours.restore()

    def run(self, rows: Tensor, points: Tensor, variation: Variation) -> tuple[Tensor, float]:
        """Raises AttackFailed. The same call gives the same output, as far as the global generators decide it."""
        assert self.attack is not None
        patience = max(LEAST_PATIENCE, PASSES_OF_PATIENCE * len(rows) * self.seconds_per_pass)
        with self.as_the_user_ran_it(), seeded(self.seed, "attack", int(rows[0]), len(rows)):
            return self.attack(rows, points, variation, self.timeout or patience)

    def run_cohort(self, rows: Tensor) -> tuple[Tensor, float]:
        """The run that the user reported, through the journal."""
        key = hashlib.sha256(f"attack {self.signature}".encode() + rows.numpy().tobytes()).hexdigest()
        if (arrays := self.workspace.recall(key)) is None:
            points, rounding = self._halving(rows)
            arrays = {"points": points.numpy(), "rounding": np.array(rounding)}
            self.workspace.remember(key, arrays)
        return torch.tensor(arrays["points"]), float(arrays["rounding"])

    def _halving(self, rows: Tensor) -> tuple[Tensor, float]:
        try:
            return self.run(rows, self.setting.sample.x[rows], Variation())
        except AttackFailed as failure:
            # The size of a cohort is our choice, so running out of memory on one is no fault of the attack's.
            if len(rows) == 1 or not (
                "OutOfMemoryError" in str(failure) or "allocate memory" in str(failure)
            ):
                raise
        halves = [self._halving(half) for half in rows.tensor_split(2)]
        return torch.cat([points for points, _ in halves]), halves[0][1]

    def probe(self, rows: Tensor, points: Tensor, variation: Variation) -> Tensor | None:
        """None when the attack cannot be run that way. Only the reported run can be at fault for failing."""
        if not self.runnable or not len(rows):
            return None
        try:
            return self.run(rows, points, variation)[0].to(points.device)
        except AttackFailed as failure:
            self.failed = failure.code == "attack-hangs"
            return None
