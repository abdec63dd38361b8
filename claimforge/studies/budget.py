"""Shares one model's `max_queries` out among the steps of a study."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from claimforge.adapters.served import ServedModel
from claimforge.errors import InputError
from claimforge.ladder.query_budget import least_queries
from claimforge.ladder.rung import Workload
from claimforge.studies.plan import Plan


class Budget:
    """Each step gets the least that it needs, and its share of the rest."""

    def __init__(self, name: str, served: ServedModel, rows: int, plan: Plan) -> None:
        self.served, self.cap, bounds = served, served.max_queries, len(plan.threats)
        cells = sum(len(plan.audited(name, threat)) for threat in range(bounds))
        self.left = Counter(search=bounds, attack=cells, check=cells, pool=len(plan.models) + 1)
        work = Workload(rows, served.traits.randomized, False, served.pipeline.traceable)
        alone, audited = least_queries(work), least_queries(work._replace(evaluation=True))
        carrying = 2 * rows * work.ruling
        self.least = {
            "search": alone + carrying,
            "attack": audited - alone + carrying,
            "check": audited - rows * work.search,
            "pool": bounds * carrying,
        }
        # An endpoint also counts what the audited attack sends.
        self.share = {
            "search": 1.0,
            "attack": 1.0 if served.pipeline.max_queries else 0.0,
            "check": 0.1,
            "pool": 0.0,
        }
        if self.cap is not None and self.cap < (least := served.pipeline.calls * self._needed()):
            raise InputError(
                f"max_queries is {self.cap:,} for each model, but a study of {rows:,} rows with {bounds:,} bounds and "
                f"{cells:,} attack runs needs at least {least:,}: raise it, or audit fewer with rows"
            )

    def _needed(self) -> int:
        return sum(count * self.least[kind] for kind, count in self.left.items())

    @contextmanager
    def step(self, kind: str) -> Iterator[None]:
        served = self.served
        if self.cap is None:
            yield
            return
        served.reserved = served.unplanned = 0
        spare = max(served.queries_left - self._needed(), 0)
        shares = sum(count * self.share[each] for each, count in self.left.items())
        self.left[kind] -= 1
        kept = self._needed() + spare * (1 - self.share[kind] / (shares or 1))
        served.kept_back = 0 if kind == "pool" else round(kept)
        try:
            yield
        finally:
            served.kept_back = 0
