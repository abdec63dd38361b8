"""The CPU time of an audit on two Dask workers, against one process.

    python benchmarks/cluster.py [--reference DIR] [--rows N]

The totals count everything: start-up, the calling process, the scheduler and the workers.
"""

import argparse
import hashlib
import os
import resource
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path


def audit(options):
    import torch
    from search import SPEED, load

    import claimforge as cf

    torch.set_num_threads(1)
    setting = replace(SPEED[0], rows=options.rows)
    with ExitStack() as stack:
        address = None
        if options.workers:
            from distributed import LocalCluster

            cluster = LocalCluster(
                n_workers=options.workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
            )
            address = stack.enter_context(cluster).scheduler_address
        run = cf.audit(
            *load(setting, options), threat=cf.Threat("linf", setting.eps, (0, 1)), scheduler=address
        )
        if options.workers:
            with cluster.get_client() as client:
                used = sum(client.run(time.process_time).values())
            print(f"the workers themselves, start-up included: {used:.1f} CPU seconds")
    digest = hashlib.sha256(run.table().to_csv().encode()).hexdigest()[:12]
    print(f"{options.workers} workers: {run.result.survivors} survivors, row table {digest}")


def cpu_seconds(workers):
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, *sys.argv, "--workers", str(workers)]
    subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"  {used:.1f} CPU seconds, {time.perf_counter() - started:.1f} on the clock", flush=True)
    return used


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--reference", type=Path, default=Path(__file__).parents[2] / "shared" / "reference")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--workers", type=int, help=argparse.SUPPRESS)
    parser.set_defaults(device="cpu")
    arguments = parser.parse_args()
    if arguments.workers is not None:
        audit(arguments)
    else:
        alone = cpu_seconds(0)
        print(f"in all, the cluster uses {cpu_seconds(2) / alone:.2f} times the CPU time of one process")
