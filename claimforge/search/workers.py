"""Where cohorts are searched."""

from collections.abc import Iterable, Iterator

import numpy as np

from claimforge.judge.cases import Cases
from claimforge.search.arsenal import Arsenal, Job

Arrays = dict[str, np.ndarray]


def search_cohort(arsenal: Arsenal, job: Job, cases: Cases) -> Arrays:
    """The haul and its cost. The cost is charged by whoever enters the haul, in this run or a resumed one."""
    served = arsenal.judge.served
    forward, gradient = served.forward_passes, served.gradient_passes
    arrays = arsenal.run(job, cases).arrays()
    cost = [served.forward_passes - forward, served.gradient_passes - gradient, served.batch_size]
    served.forward_passes, served.gradient_passes = forward, gradient
    return arrays | {"cost": np.array(cost)}


class Workers:
    """This process alone."""

    def run(
        self, arsenal: Arsenal, job: Job, cohorts: Iterable[tuple[str, Cases]]
    ) -> Iterator[tuple[str, Arrays]]:
        """Yields each cohort's result under its key, in any order."""
        for key, cases in cohorts:
            yield key, search_cohort(arsenal, job, cases)
