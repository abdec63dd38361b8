"""A real scheduler on the loopback interface, with worker processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from linear import linear_problem
from studied import problem, threats
from torch import nn

import claimforge as cf
from claimforge.search import cluster as clusters

THREAT = cf.Threat("linf", 0.04, (0, 1))


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as local:
        yield local


class Witness(nn.Module):
    """Notes which workers load it, and can kill the first one that has run it for a while."""

    def __init__(self, model, folder, deadly=False):
        super().__init__()
        self.model, self.folder, self.deadly, self.calls = model, str(folder), deadly, 0

    def forward(self, x):
        try:
            get_worker()
        except ValueError:
            return self.model(x)
        self.calls += 1
        if self.calls == 1:
            with Path(self.folder, "loads").open("a") as loads:
                print(os.getpid(), file=loads)
        if self.deadly and self.calls == 40 and not Path(self.folder, "killed").exists():
            Path(self.folder, "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return self.model(x)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.table(), second.table())
    np.testing.assert_array_equal(first.counterexamples()[1], second.counterexamples()[1])
    assert first.claim == second.claim


@pytest.mark.parametrize("deadly", [False, True])
def test_workers_give_the_result_of_one_process_even_when_one_is_killed(cluster, tmp_path, deadly):
    model, x, y = linear_problem(2100)
    model = Witness(model, tmp_path, deadly).eval()
    run = cf.audit(model, x, y, threat=THREAT, scheduler=cluster.scheduler_address, out=tmp_path / "run")
    assert_same(run, cf.audit(model, x, y, threat=THREAT))
    loads = (tmp_path / "loads").read_text().split()
    assert len(loads) == len(set(loads)) >= 2
    assert (tmp_path / "killed").exists() == deadly
    assert cf.verify(tmp_path / "run")
    with Client(cluster, set_as_default=False) as client:
        left = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
    assert not [name for name in left if name.startswith("claimforge")]


def test_a_run_begun_on_a_cluster_resumes_without_one(cluster, tmp_path, monkeypatch):
    model, x, y = linear_problem(1100)

    def interrupt(run):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cf.audit(
            model, x, y, threat=THREAT, scheduler=cluster.scheduler_address, out=tmp_path, on_result=interrupt
        )
    unbroken = cf.audit(model, x, y, threat=THREAT)
    monkeypatch.setattr(
        "claimforge.search.workers.search_cohort", None
    )  # every cohort must come from the journal
    assert_same(cf.audit(model, x, y, threat=THREAT, out=tmp_path), unbroken)


SCRIPT = """
import os
from contextlib import ExitStack

os.environ["AT_IMPORT"] = os.environ["CUDA_VISIBLE_DEVICES"]
if __name__ == "__main__":
    from claimforge.search.cluster import on_each_gpu

    with ExitStack() as stack:
        seen = on_each_gpu(stack, 2, {home}).client.run(lambda: os.environ["AT_IMPORT"])
    assert all(address.startswith("tls://127.0.0.1:") for address in seen)
    print(*sorted(seen.values()), os.environ["CUDA_VISIBLE_DEVICES"])
"""


@pytest.mark.parametrize(("home", "expected"), [(0, ["3", "5"]), (1, ["3,5", "5,3"])])
def test_each_worker_has_its_gpu_before_the_users_script_is_imported(home, expected, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT.format(home=home))
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "3,5"}
    done = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True, check=False
    )
    assert done.stdout.split() == [*expected, "3,5"], done.stderr


def test_all_devices_without_gpus_is_one_process():
    model, x, y = linear_problem()
    assert_same(cf.audit(model, x, y, threat=THREAT, device="all"), cf.audit(model, x, y, threat=THREAT))


def test_a_scheduler_that_has_gone_is_named(monkeypatch):
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.5)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as gone:
        address = gone.scheduler_address
    with pytest.raises(cf.InputError, match="no Dask scheduler answers"):
        cf.audit(*linear_problem(), threat=THREAT, scheduler=address)


def test_a_study_on_workers_gives_the_result_of_one_process(cluster, tmp_path):
    models, x, y = problem(40)
    models = {name: Witness(model, tmp_path).eval() for name, model in models.items()}
    given = {"threats": threats((0.02, 0.08)), "effort": "quick"}
    spread = cf.study(models, x, y, scheduler=cluster.scheduler_address, **given)
    assert (tmp_path / "loads").exists()
    alone = cf.study(models, x, y, **given)
    for row in alone.table().itertuples():
        assert_same(spread.run(row.model, row.eps), alone.run(row.model, row.eps))
