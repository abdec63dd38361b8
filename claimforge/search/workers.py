"""Where cohorts are searched."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from claimforge.adapters.served import ServedModel
from claimforge.errors import InputError
from claimforge.judge.cases import Cases
from claimforge.search.searcher import Job, Searcher

Arrays = dict[str, np.ndarray]


def search_cohort(searcher: Searcher, job: Job, cases: Cases) -> Arrays:
    """The result and its cost. The cost is charged by whoever enters the result, in this run or a resumed one."""
    served = searcher.judge.served
    forward, gradient = served.forward_passes, served.gradient_passes
    arrays = searcher.run(job, cases).arrays()
    cost = [served.forward_passes - forward, served.gradient_passes - gradient, served.batch_size]
    served.forward_passes, served.gradient_passes = forward, gradient
    return arrays | {"cost": np.array(cost)}


class Workers:
    """This process alone."""

    def run(
        self, searcher: Searcher, job: Job, cohorts: Iterable[tuple[str, Cases]]
    ) -> Iterator[tuple[str, Arrays]]:
        """Yields each cohort's result under its key, in any order."""
        for key, cases in cohorts:
            yield key, search_cohort(searcher, job, cases)


def choose_workers(
    stack: ExitStack, models: Sequence[ServedModel], scheduler: str | None, gpus: int
) -> Workers:
    """`gpus` is how many local ones to spread the search over. Whatever is started ends with `stack`."""
    if scheduler is None and (gpus < 2 or any(served.pipeline.device.type != "cuda" for served in models)):
        return Workers()
    if any(served.max_queries is not None for served in models):
        raise InputError("max_queries cannot be enforced across workers; run a capped audit in one process")
    # Pickling one writes its weights to the home folder.
    if any(served.pipeline.kind == "ART estimator" for served in models):
        raise InputError("an ART estimator cannot be sent to workers; pass the torch module as the model")
    try:
        from claimforge.search import cluster
    except ModuleNotFoundError as error:
        raise InputError("several workers need Dask: pip install distributed") from error
    if scheduler is not None:
        return cluster.connect(stack, scheduler)
    return cluster.on_each_gpu(stack, gpus, models[0].pipeline.device.index or 0)
