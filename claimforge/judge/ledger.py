"""The best verified counterexample for every row. Each reported number is derived from here."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from claimforge.judge.haul import Haul


class Ledger:
    """Lives on the CPU, and holds a point only for the rows that have one."""

    def __init__(self, rows: int, limit: float) -> None:
        self.limit = limit
        self.distance = torch.full((rows,), torch.inf, dtype=torch.float64)
        self.classes = torch.full((rows,), -1)
        self.tie, self.flat = torch.zeros(2, rows, dtype=torch.bool)
        self.steps, self.queries = torch.zeros(2, rows, dtype=torch.int64)
        self.closest = torch.ones(rows)
        self.source = np.full(rows, "", dtype=object)
        self.points: dict[int, np.ndarray] = {}
        self.broken_by: dict[str, Tensor] = {}

    @property
    def broken(self) -> Tensor:
        return self.distance <= self.limit

    def enter(self, rows: Tensor, haul: Haul, source: str, *, at_eps: bool = True) -> None:
        """`at_eps` is False for work at other budgets, which is no part of the claimed effort."""
        distance, was_broken = haul.distance.cpu(), self.broken[rows]
        nearer = distance < self.distance[rows]
        self.distance[rows[nearer]] = distance[nearer]
        self.classes[rows[nearer]] = haul.classes.cpu()[nearer]
        self.source[rows[nearer].numpy()] = source
        points = haul.points[nearer.to(haul.points.device)].cpu().numpy()
        self.points.update(zip(rows[nearer].tolist(), points, strict=True))
        self.tie[rows] |= haul.tie.cpu()
        # Work at other budgets is credited only with the rows that nothing else had broken.
        credited = (distance <= self.limit) & (at_eps | ~was_broken)
        self.broken_by.setdefault(source, torch.zeros_like(self.tie))[rows[credited]] = True
        if at_eps:
            self.steps[rows] += haul.steps.cpu()
            self.queries[rows] += haul.queries.cpu()
            self.flat[rows] |= haul.flat.cpu()
            self.closest[rows] = torch.minimum(self.closest[rows], haul.closest.cpu())

    def stack(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(np.stack([self.points[row] for row in rows.tolist()]))

    def withdraw(self, rows: Tensor) -> None:
        """Their points did not replay. Those that were within eps leave their rows borderline."""
        self.tie[rows] |= self.broken[rows]
        self.distance[rows], self.classes[rows], self.source[rows.numpy()] = torch.inf, -1, ""
        for mask in self.broken_by.values():
            mask[rows] = False

    def by(self, sources: list[str]) -> Tensor:
        """The rows that any of these sources broke within eps."""
        masks = [mask for source, mask in self.broken_by.items() if source in sources]
        return torch.stack([torch.zeros_like(self.tie), *masks]).any(0)

    def columns(self) -> dict[str, Any]:
        finders = {source: mask.tolist() for source, mask in self.broken_by.items()}
        return {
            "distance": self.distance.masked_fill(self.distance.isinf(), torch.nan).numpy(),
            "source": self.source,
            "adversarial_class": self.classes.numpy(),
            "tie": self.tie.numpy(),
            "broken_by": [";".join(s for s, hit in finders.items() if hit[i]) for i in range(len(self.tie))],
            "gradient_steps": self.steps.numpy(),
            "queries": self.queries.numpy(),
        }
