"""The space of valid records: each feature scaled by its range, with types, directions and constraints."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from claimforge.evidence.schema import Feature, ThreatRecord
from claimforge.threat.declared import Threat
from claimforge.threat.norms import NORMS
from claimforge.threat.space import NOT_FINITE, Space
from claimforge.threat.tabular.repair import SLACK, Repair
from claimforge.threat.tabular.rules import Rules

SPARSE_ATTEMPTS = 3


class TableSpace(Space):
    def __init__(
        self,
        threat: Threat,
        features: Sequence[Feature],
        dtype: torch.dtype,
        device: torch.device,
        constraints: Sequence[str] | None = None,
    ) -> None:
        """`features` are the threat's, in the order of the data's columns."""
        self.rules = rules = Rules(features, threat.constraints if constraints is None else constraints)
        super().__init__(threat, (len(features),), dtype, device, (rules.low, rules.high), features)
        # Under L0 each field that changes may go anywhere, which to the repair is L∞ with the whole range.
        self.repair = Repair(
            rules,
            NORMS["linf"] if self.norm.sparse else self.norm,
            np.float64 if dtype == torch.float64 else np.float32,
        )
        self.scale = torch.tensor(rules.scale, device=device)
        self.limit = self.eps * (1 + 4 * SLACK)

    def relaxed(self) -> "TableSpace | None":
        """With types and limits alone; None if that is all there is."""
        freed = [feature.model_copy(update={"mutable": "yes"}) for feature in self.rules.features]
        same = freed == self.rules.features and not self.rules.conditions and self.masks is None
        return None if same else TableSpace(self.threat, freed, self.dtype, self.device, ())

    def record(self) -> ThreatRecord:
        rules = self.rules
        described = {"features": rules.features, "constraints": list(rules.conditions)}
        return super().record().model_copy(update=described)

    def box_slack(self, origin: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self.reach(origin, self.budget(origin, 2.0), mask)

    def reach(self, origin: Tensor, eps: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        base = host(origin)
        low, high = (
            torch.from_numpy((end - base) / self.rules.scale).to(origin)
            for end in self.repair.reach(base, self.exact(eps))
        )
        return self._masked(low, high, mask)

    def move(self, origin: Tensor, delta: Tensor) -> Tensor:
        return super().move(origin, delta * self.scale.to(delta))

    def offset(self, origin: Tensor, points: Tensor) -> Tensor:
        return (points - origin) / self.scale.to(points)

    def slope(self, gradient: Tensor) -> Tensor:
        return gradient * self.scale.to(gradient)

    def query_point(self, origin: Tensor, delta: Tensor, eps: Tensor) -> Tensor:
        return self.project(origin, self.move(origin, delta), eps)

    nearest = query_point

    def fields(self) -> tuple[Tensor, Tensor]:
        leader = np.where(self.repair.free, np.arange(self.size), -1)
        for group in self.repair.groups:
            leader[group] = group[0]
        field = np.unique([-1, *leader], return_inverse=True)[1][1:] - 1
        return torch.tensor(field, device=self.device), torch.tensor(self.repair.jumping, device=self.device)

    def lengths(self, deltas: Tensor) -> Tensor:
        if self.rules.nominal.any():
            deltas = torch.where(torch.tensor(self.rules.nominal, device=self.device), deltas != 0, deltas)
        return super().lengths(deltas)

    def typed(self, points: Tensor) -> Tensor:
        return torch.where(torch.from_numpy(self.rules.whole).to(points.device), points.round(), points)

    def between(self, first: Tensor, second: Tensor) -> Tensor:
        # An encoder may refuse a value that it has never seen.
        return torch.where(torch.from_numpy(self.rules.whole).to(first.device), first, (first + second) / 2)

    def distance(self, origin: Tensor, points: Tensor) -> Tensor:
        return torch.from_numpy(self.norm.total(self.rules.sizes(host(origin), host(points)))).to(
            points.device
        )

    def outside(self, points: Tensor) -> dict[str, Tensor]:
        return _reasons(self.rules.invalid(host(points)), points)

    def forbidden(self, origin: Tensor, points: Tensor, mask: Tensor | None = None) -> dict[str, Tensor]:
        return _reasons(self.rules.forbidden(host(origin), host(points)), points) | self._outside_mask(
            origin, points, mask
        )

    def project(self, origin: Tensor, points: Tensor, eps: Tensor) -> Tensor:
        if not self.norm.sparse:
            return self._repaired(origin, points, eps)
        # A field that a constraint computes counts too, so fewer are chosen until the whole record fits.
        delta, allowed, budget = (
            self.offset(origin, points.to(origin)).nan_to_num(),
            origin.clone(),
            eps.to(origin),
        )
        waiting = torch.ones_like(budget, dtype=torch.bool)
        for _ in range(SPARSE_ATTEMPTS):
            kept = self.norm.shrink(delta, budget) != 0
            trial = self._repaired(origin, torch.where(kept, points.to(origin), origin), eps)
            fits = waiting & (self.distance(origin, trial)[:, None] <= eps + 1e-6)
            allowed, waiting = torch.where(fits, trial, allowed), waiting & ~fits
            if not waiting.any():
                break
            budget = self.lengths(delta * kept)[:, None] - 1
        return allowed

    def _repaired(self, origin: Tensor, points: Tensor, eps: Tensor) -> Tensor:
        return torch.from_numpy(self.repair(host(origin), host(points), self.exact(eps))).to(origin)

    def exact(self, eps: Tensor) -> np.ndarray:
        """A budget held in float32 can lie just below the declared one, and lose a whole step."""
        budget = host(eps)
        if self.norm.sparse:
            return np.ones_like(budget)
        return np.where(np.abs(budget / self.eps - 1) < 1e-6, self.eps, budget)


def host(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()


def _reasons(masks: dict[str, np.ndarray], points: Tensor) -> dict[str, Tensor]:
    found = {reason: torch.from_numpy(mask).to(points.device) for reason, mask in masks.items()}
    return {NOT_FINITE: ~points.isfinite().all(1)} | found
