"""Missing values, which an attacker can neither fill in nor create.

The search cannot compute with NaN. So inside an audit each missing value is a placeholder, an odd number among the
column's own, and turns back into NaN on its way to the model, the audited attack and the bundle.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from claimforge.devices import Constant
from claimforge.threat.space import NOT_FINITE, Space
from claimforge.threat.tabular.space import TableSpace, host

CHANGED = "a missing value was filled in, or a value removed"


@dataclass(frozen=True)
class Missing:
    placeholders: Tensor
    """One for each column; NaN where nothing is missing."""

    @classmethod
    def of(cls, x: Tensor) -> "Missing":
        known = x.nan_to_num(x.nanmedian().nan_to_num().item())
        middle = x.nanmedian(0).values.nan_to_num()
        spread = x.sub(middle).abs().nan_to_num().amax(0)
        step = math.pi * 1e-3 * torch.maximum(spread.where(spread > 0, 1.0), 1e-2 * middle.abs())
        placeholders = middle + step
        while (taken := (known == placeholders).any(0)).any():
            placeholders += step * taken
        return cls(placeholders.where(x.isnan().any(0), torch.nan))

    @cached_property
    def _placeholders(self) -> Constant:
        return Constant(self.placeholders)

    def at(self, points: Tensor) -> Tensor:
        return points == self._placeholders.like(points)

    def as_nan(self, points: Tensor) -> Tensor:
        return points.masked_fill(self.at(points), torch.nan)

    def filled(self, points: Tensor) -> Tensor:
        return torch.where(points.isnan(), self._placeholders.like(points), points)


class BoxWithMissing(Space):
    missing: Missing

    def _kept(self, origin: Tensor, points: Tensor) -> Tensor:
        """Missing exactly where `origin` is."""
        points = torch.where(
            self.missing.at(points), torch.nextafter(points.detach(), origin.to(points)), points
        )
        return torch.where(self.missing.at(origin), origin.to(points), points)

    def _fixed(self, origin: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        return low.masked_fill(self.missing.at(origin), 0), high.masked_fill(self.missing.at(origin), 0)

    def box_slack(self, origin: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self._fixed(origin, *super().box_slack(origin, mask))

    def move(self, origin: Tensor, delta: Tensor) -> Tensor:
        return self._kept(origin, super().move(origin, delta))

    def project(self, origin: Tensor, points: Tensor, eps: Tensor) -> Tensor:
        return self._kept(origin, super().project(origin, self._kept(origin, points), eps))

    def between(self, first: Tensor, second: Tensor) -> Tensor:
        return self._kept(first, super().between(first, second))

    def typed(self, points: Tensor) -> Tensor:
        return self._kept(points, super().typed(points))

    def clip(self, points: Tensor) -> Tensor:
        return self._kept(points, super().clip(points))

    def outside(self, points: Tensor) -> dict[str, Tensor]:
        valid = self.low.where(self.low.isfinite(), self.high.clamp_max(0)).to(points)
        return super().outside(torch.where(self.missing.at(points), valid, points))

    def forbidden(self, origin: Tensor, points: Tensor, mask: Tensor | None = None) -> dict[str, Tensor]:
        changed = (self.missing.at(origin) != self.missing.at(points)).any(1)
        return super().forbidden(origin, points, mask) | {CHANGED: changed}


class TableWithMissing(BoxWithMissing, TableSpace):
    """The rules and the repair of records know NaN, so they are given it."""

    def reach(self, origin: Tensor, eps: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self._fixed(origin, *super().reach(origin, eps, mask))

    def project(self, origin: Tensor, points: Tensor, eps: Tensor) -> Tensor:
        repaired = self.repair(host(self.missing.as_nan(origin)), host(points), self.exact(eps))
        return self._kept(origin, torch.from_numpy(repaired).to(origin))

    def outside(self, points: Tensor) -> dict[str, Tensor]:
        return TableSpace.outside(self, self.missing.as_nan(points)) | {NOT_FINITE: ~points.isfinite().all(1)}

    def forbidden(self, origin: Tensor, points: Tensor, mask: Tensor | None = None) -> dict[str, Tensor]:
        before, after = self.missing.as_nan(origin), self.missing.as_nan(points)
        return TableSpace.forbidden(self, before, after, mask) | {
            NOT_FINITE: ~points.isfinite().all(1),
            CHANGED: (self.missing.at(origin) != self.missing.at(points)).any(1),
        }

    def relaxed(self) -> "TableWithMissing | None":
        if (wider := TableSpace.relaxed(self)) is None:
            return None
        space = TableWithMissing(self.threat, wider.rules.features, self.dtype, self.device, ())
        vars(space).update(vars(wider), missing=self.missing)
        return space
