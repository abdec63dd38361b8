"""A declared threat, fitted to one data set and one device."""

import copy
import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from claimforge.errors import InputError
from claimforge.evidence.schema import Feature, MaskRecord, ThreatRecord
from claimforge.threat.declared import Threat
from claimforge.threat.norms import NORMS

OVER_BUDGET = "over budget"
OUTSIDE_BOX = "outside the box"
OFF_GRID = "off the grid"
NOT_FINITE = "not finite"
OUTSIDE_MASK = "changes a masked value"

# A point that overshoots by this share of eps, or by float32 rounding, is pulled in rather than refused:
# 0.0314 is an honest way to write 8/255.
OVERSHOOT = 1e-3
GRID_SLACK = 1e-3


class Space:
    """Points are flat rows in the data's units. A perturbation `delta` is in the units of eps."""

    def __init__(
        self,
        threat: Threat,
        shape: tuple[int, ...],
        dtype: torch.dtype,
        device: torch.device,
        bounds: tuple[np.ndarray, np.ndarray] | None = None,
        features: Sequence[Feature] | None = None,
    ) -> None:
        if (bounds := bounds or threat.bounds) is None:
            raise InputError(
                "the threat needs bounds: the range of valid input values, such as (0, 1); (-inf, inf) if "
                "there is none"
            )
        self.threat, self.shape, self.dtype, self.device = threat, shape, dtype, device
        self.norm, self.eps, self.grid = NORMS[threat.norm].fitted(shape, features), threat.eps, threat.grid
        self.size = math.prod(shape)
        self._box = [per_feature(end, shape, "bounds") for end in bounds]
        self.low, self.high = (
            torch.tensor(np.broadcast_to(end, shape).reshape(1, -1), dtype=dtype, device=device)
            for end in self._box
        )
        if self.norm.sparse and not all(np.isfinite(end).all() for end in self._box):
            raise InputError(
                f"under {self.norm.label} a value may go anywhere in the bounds, so they must be finite"
            )
        # Grid values are rounded to the data's precision, so whole steps can measure just over eps.
        self.limit = self.eps * (1 + 1e-4) if self.grid else self.eps
        self.rounding = torch.finfo(torch.float32).eps
        self.reject: int | None = None
        """The threat's reject class as a column of the scores, once the model is known."""
        self.masks: Tensor | None = None
        """(1 or rows, features), on the CPU: the values that may change."""
        self.free: Tensor | None = None
        """(1, features): those that may change in some row."""

    def fit_mask(self, mask: np.ndarray, rows: int) -> None:
        """`mask` fits one input, or has one entry for each of `rows`."""
        per_row = mask.ndim == len(self.shape) + 1 and len(mask) == rows
        try:
            full = np.broadcast_to(
                mask if per_row else per_feature(mask, self.shape, "mask"),
                (rows if per_row else 1, *self.shape),
            )
        except ValueError:
            raise InputError(
                f"mask has shape {mask.shape}, which fits neither one input of shape {self.shape} nor {rows:,} of them"
            ) from None
        self.masks = torch.tensor(full.reshape(len(full), -1))
        self.free = self.masks.any(0, keepdim=True).to(self.device)

    def mask_of(self, rows: Tensor) -> Tensor | None:
        """None unless each row has its own."""
        return self.masks[rows] if self.masks is not None and len(self.masks) > 1 else None

    def _mask_record(self) -> MaskRecord | None:
        if self.masks is None:
            return None
        free, digest = self.masks.sum(1), hashlib.sha256(self.masks.numpy().data).hexdigest()
        return MaskRecord(
            per_row=len(free) > 1,
            values=self.size,
            least_free=int(free.min()),
            most_free=int(free.max()),
            sha256=digest,
        )

    def record(self) -> ThreatRecord:
        low, high = ([v if math.isfinite(v) else None for v in end.ravel().tolist()] for end in self._box)
        target = self.threat.target
        shared = target is not None and target.ndim == 0 and target.dtype.kind in "iuf"
        return ThreatRecord(
            norm=self.norm.name,
            eps=self.eps,
            limit=self.limit,
            low=low,
            high=high,
            bounds_shape=list(self._box[0].shape),
            grid=self.grid,
            targeted=target is not None,
            target=int(target) if target is not None and shared else None,
            access=self.threat.access,
            reject=self.reject,
            top_k=self.threat.top_k,
            mask=self._mask_record(),
        )

    def budget(self, origin: Tensor, eps: float | Tensor | None = None) -> Tensor:
        """One budget per row, as a column."""
        if not isinstance(eps, Tensor):
            eps = origin.new_full((), self.eps if eps is None else eps)
        eps = eps.to(origin)
        return eps.reshape(-1, 1).expand(len(origin), 1)

    def box_slack(self, origin: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """How far each coordinate may move down and up. `mask` is these rows' own, where each has one."""
        return self._masked((self.low - origin).clamp_max_(0), (self.high - origin).clamp_min_(0), mask)

    def reach(self, origin: Tensor, eps: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The box's slack, cut to what the budget lets one coordinate use."""
        low, high = self.box_slack(origin, mask)
        return (low, high) if self.norm.sparse else (low.clamp_min_(-eps), high.clamp_max_(eps))

    def _masked(self, low: Tensor, high: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        free = self.free if mask is None else mask
        return (low, high) if free is None else (low.masked_fill_(~free, 0), high.masked_fill_(~free, 0))

    def unmasked(self, origin: Tensor, points: Tensor, mask: Tensor | None) -> Tensor:
        """The points, with every value that may not change put back."""
        free = self.free if mask is None else mask
        return points if free is None else torch.where(free, points, origin)

    def clip(self, points: Tensor) -> Tensor:
        """The nearest points that the model can be asked about."""
        return self.typed(points.clamp(self.low.to(points), self.high.to(points)))

    @property
    def even_share(self) -> float:
        """The share of eps that each value gets in dense noise. L1 is taken as L2, or the noise would vanish."""
        return self.size ** (-1 / max(self.norm.order, 2))

    def random_corner(
        self, origin: Tensor, eps: Tensor, generator: torch.Generator, mask: Tensor | None = None
    ) -> Tensor:
        """A random perturbation that uses the whole budget."""
        return self.norm.linear_maximiser(
            self.norm.noise(origin, generator), eps, *self.box_slack(origin, mask)
        )

    def fields(self) -> tuple[Tensor, Tensor]:
        """For each column, the field that it belongs to (-1 for none), and whether its values have no order."""
        columns = torch.arange(self.size, device=self.device)
        return columns, columns < 0

    def lengths(self, deltas: Tensor) -> Tensor:
        """The distance that each perturbation, along the last axis, amounts to."""
        return self.norm.measure(deltas)

    def nearest(self, origin: Tensor, delta: Tensor, eps: Tensor) -> Tensor:
        """Like `query_point`, for a `delta` that may lie anywhere."""
        return self.query_point(origin, self.norm.shrink(delta.clamp(*self.box_slack(origin)), eps), eps)

    def relaxed(self) -> "Space | None":
        """A wider space, where rules may leave no counterexample in this one at any budget."""
        if self.masks is None:
            return None
        wider = copy.copy(self)
        wider.masks = wider.free = None
        return wider

    def typed(self, points: Tensor) -> Tensor:
        """With whole numbers where they are due, allowed or not: an encoder refuses any other."""
        return points

    def between(self, first: Tensor, second: Tensor) -> Tensor:
        """Points part of the way from one input to another, which the model can take."""
        return (first + second) / 2

    def move(self, origin: Tensor, delta: Tensor) -> Tensor:
        """The sum can round to just outside the box, which some models refuse."""
        return (origin + delta).clamp_(self.low.to(origin.dtype), self.high.to(origin.dtype))

    def query_point(self, origin: Tensor, delta: Tensor, eps: Tensor) -> Tensor:
        """The point at which a search should ask the model about `delta`, which lies in the ball and the box."""
        points = self.move(origin, delta)
        return self.project(origin, points, eps.double()) if self.grid else points

    def slope(self, gradient: Tensor) -> Tensor:
        """A gradient with respect to points, as one with respect to `delta`."""
        return gradient

    def offset(self, origin: Tensor, points: Tensor) -> Tensor:
        """The inverse of `move`."""
        return points - origin

    def distance(self, origin: Tensor, points: Tensor) -> Tensor:
        return self.norm.measure(self.offset(origin.double(), points.double()))

    def apart(self, rows: Tensor, others: Tensor) -> Tensor:
        """(rows, others): Euclidean distances in the units of eps."""
        return torch.cdist(self.offset(others[:1], rows), self.offset(others[:1], others))

    def diameter(self, data: Tensor) -> float:
        """A budget that covers the whole domain, or the data twice over where the domain has no end."""
        span = self.offset(self.low, self.high)
        seen = 2 * self.offset(data.amin(0, keepdim=True), data.amax(0, keepdim=True)).to(span)
        fallback = seen.max().clamp_min(4 * self.eps)
        return max(float(self.norm.measure(torch.where(span.isfinite(), span, fallback))), self.eps)

    def to_bytes(self, points: Tensor) -> Tensor | None:
        """The points as an 8-bit image file would hold them; None where the domain has no ends."""
        low, width = self.low.to(points.device), (self.high - self.low).to(points.device)
        if not (self.threat.bounds and width.isfinite().all() and (width > 0).all()):
            return None
        return low + ((points - low) / width * 255).round() * width / 255

    def in_bytes(self, points: Tensor) -> bool:
        rounded = self.to_bytes(points)
        return rounded is not None and bool((rounded - points).abs().max() <= 1e-6 * points.abs().max())

    def outside(self, points: Tensor) -> dict[str, Tensor]:
        """Which rows lie outside the domain by more than rounding, for each reason."""
        slack = (
            4 * self.rounding * points.abs().amax(1, keepdim=True).clamp_max(torch.finfo(points.dtype).max)
        )
        reasons = {
            NOT_FINITE: ~points.isfinite().all(1),
            OUTSIDE_BOX: ((points < self.low - slack) | (points > self.high + slack)).any(1),
        }
        if self.grid:
            steps = self._steps(points)
            reasons[OFF_GRID] = ((steps - steps.round()).abs() > GRID_SLACK).any(1)
        return reasons

    def forbidden(self, origin: Tensor, points: Tensor, mask: Tensor | None = None) -> dict[str, Tensor]:
        """Why each point is not allowed in place of its origin, at any budget."""
        return self.outside(points) | self._outside_mask(origin, points, mask)

    def _outside_mask(self, origin: Tensor, points: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        if self.free is None:
            return {}
        return {OUTSIDE_MASK: ((points - self.unmasked(origin, points, mask)).abs() > 0).any(1)}

    def without_rounding(self, origin: Tensor, points: Tensor, rounding: float) -> Tensor:
        """An attack's points, less the changes that its arithmetic left in values that it did not mean to move."""
        if self.free is None and not self.norm.sparse:
            return points
        noise = 4 * max(rounding, self.rounding) * origin.nan_to_num().abs().amax(1, keepdim=True)
        return torch.where((points - origin).abs() <= noise, origin, points)

    def violations(
        self, origin: Tensor, points: Tensor, rounding: float = 0.0, mask: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Why each point is not allowed at eps. `rounding` is the precision that it was computed in."""
        slack = self.norm.measure(self.offset(0 * origin, origin.abs()) * max(rounding, self.rounding))
        allowed = self.eps * (1 + max(OVERSHOOT, 2 * rounding)) + (0 if self.norm.sparse else slack)
        return self.forbidden(origin, points, mask) | {OVER_BUDGET: self.distance(origin, points) > allowed}

    def project(self, origin: Tensor, points: Tensor, eps: Tensor) -> Tensor:
        """The points, moved as little as needed to be strictly allowed at `eps` (a float64 column)."""
        base = origin.double()
        delta = self.offset(base, points.clamp(self.low, self.high).double())
        if self.grid:
            return self._on_grid(base, delta, eps).to(origin.dtype).clamp(self.low, self.high)
        # A sum of many terms is kept just under eps, to allow for its rounding. A maximum is exact.
        exact = (self.norm.measure(delta)[:, None] <= eps) | self.norm.separable
        delta = self.norm.shrink(delta, torch.where(exact, eps, eps * (1 - 1e-9)))
        rounded = self.move(base, delta).to(origin.dtype)
        outward = self.offset(base, rounded.double()).abs() > delta.abs()
        return torch.where(outward, torch.nextafter(rounded, origin), rounded)

    def _steps(self, points: Tensor) -> Tensor:
        assert self.grid is not None
        return (points.double() - self.low.double().nan_to_num(neginf=0.0)) / self.grid

    def _on_grid(self, base: Tensor, delta: Tensor, eps: Tensor) -> Tensor:
        """Rounds each coordinate toward the clean row, then outward, largest remainder first, while eps lasts."""
        assert self.grid is not None
        budget = eps / self.grid * (1 + 1e-6)
        steps = self.norm.shrink(delta, eps).abs() / self.grid
        whole = (steps + GRID_SLACK).floor()
        remainder = steps - whole
        reachable = (
            whole + 1 <= torch.where(delta > 0, self.high - base, base - self.low) / self.grid + GRID_SLACK
        )
        if self.norm.separable or self.norm.sparse:
            raised = reachable & (remainder >= 0.5) & ((whole + 1 <= budget) | self.norm.sparse)
        else:
            power, wanted = self.norm.order, reachable & (remainder > GRID_SLACK)
            order = remainder.argsort(dim=1, descending=True)
            # Whole numbers add up to the same in any order.
            cost = (((whole + 1) ** power - whole**power) * wanted).gather(1, order).long().cumsum(1)
            fits = cost <= budget**power - (whole**power).sum(1, keepdim=True)
            raised = wanted & torch.empty_like(fits).scatter_(1, order, fits)
        start = self.low.double().nan_to_num(neginf=0.0)
        return start + (self._steps(base).round() + (whole + raised).copysign(delta)) * self.grid


def per_feature(values: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    """`values` in a shape that broadcasts against one input: a scalar, one per channel, or one per feature."""
    if values.size == 1:
        return values.reshape(())
    if values.ndim == 1 and len(shape) > 1:
        if len(values) == math.prod(shape):
            return values.reshape(shape)
        if len(values) == shape[0]:
            return values.reshape(-1, *[1] * (len(shape) - 1))
    if values.ndim == len(shape) + 1 and len(values) == 1:
        values = values[0]
    if values.ndim > len(shape) or any(
        n not in (1, m) for n, m in zip(values.shape[::-1], shape[::-1], strict=False)
    ):
        raise InputError(f"{name} has shape {values.shape}, which does not fit inputs of shape {shape}")
    return values


def any_of(masks: Mapping[Any, Tensor]) -> Tensor:
    """The rows that at least one of the masks marks, such as those with any reason to be refused."""
    return torch.stack(list(masks.values())).any(0)
