"""Cohorts on Dask workers. They run the same function as a single process does, so the result is the same."""

import asyncio
import ctypes
import io
import os
import platform
import sys
import sysconfig
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import distributed
import torch

from claimforge.errors import InputError, one_line
from claimforge.judge.cases import Cases
from claimforge.search.searcher import Job, Searcher
from claimforge.search.workers import Arrays, Workers, search_cohort

CONNECT_SECONDS = 15
VISIBLE = "CUDA_VISIBLE_DEVICES"
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # malloc.h
# Seeds and counters belong to the process, so a worker with several threads takes one cohort at a time.
_TURN = threading.Lock()


class _SearcherPlugin(distributed.WorkerPlugin):
    """The model and its searches. The scheduler hands it once to every worker, also to one that joins later."""

    def __init__(self, packed: bytes) -> None:
        self.packed = packed
        self.searcher: Searcher | None = None

    def unpacked(self) -> Searcher:
        if self.searcher is None:
            _keep_freed_memory(256 << 20)
            # Running the client's code is what a Dask worker is for.
            self.searcher = torch.load(io.BytesIO(self.packed), weights_only=False)
        return self.searcher

    def teardown(self, worker: Any) -> None:
        if (
            self.searcher is not None
            and (setting := os.environ.get("MALLOC_TRIM_THRESHOLD_", "")).isdecimal()
        ):
            _keep_freed_memory(int(setting))


def _keep_freed_memory(size: int) -> None:
    """Dask has glibc hand every freed block back at once. Faulting each tensor in anew doubles a search's time."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, size)
        mallopt(M_MMAP_THRESHOLD, min(max(size, 128 << 10), 32 << 20))


def _search(plugin_name: str, job: Job, cases: Cases, batch_size: int) -> Arrays:
    with _TURN:
        plugin: Any = distributed.get_worker().plugins[plugin_name]
        searcher = plugin.unpacked()
        searcher.judge.served.batch_size = batch_size
        return search_cohort(searcher, job, cases.to(searcher.judge.space.device))


class Cluster(Workers):
    def __init__(self, client: Any, stack: ExitStack) -> None:
        self.client, self.plugin_name = client, ""
        self.sent: Searcher | None = None
        stack.callback(self._unregister)

    def run(
        self, searcher: Searcher, job: Job, cohorts: Iterable[tuple[str, Cases]]
    ) -> Iterator[tuple[str, Arrays]]:
        waiting, keys = iter(cohorts), dict[Any, str]()
        finished = distributed.as_completed(loop=self.client.loop)
        try:
            while True:
                # Two for each worker keep them busy without holding every cohort in the cluster's memory.
                for key, cases in islice(waiting, max(2 * len(self.client.nthreads()) - len(keys), not keys)):
                    self._send(searcher)
                    task = (
                        self.plugin_name,
                        job,
                        cases.to(torch.device("cpu")),
                        searcher.judge.served.batch_size,
                    )
                    keys[future := self.client.submit(_search, *task, pure=False)] = key
                    finished.add(future)
                if not keys:
                    return
                future = next(finished)
                yield keys.pop(future), future.result()
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"a cohort failed on the cluster ({one_line(error)}). Workers need claimforge, the model's "
                "libraries and the same kind of device; the same audit resumes from what was saved"
            ) from error

    def _send(self, searcher: Searcher) -> None:
        """Workers hold one searcher at a time. A study has one for each model and bound."""
        if searcher is not self.sent:
            self._unregister()
            packed = io.BytesIO()
            with _users_code_by_value():
                torch.save(searcher, packed, pickle_module=cloudpickle)
            self.plugin_name = f"claimforge-{uuid.uuid4().hex}"
            self.client.register_plugin(_SearcherPlugin(packed.getvalue()), name=self.plugin_name)
            self.sent = searcher

    def _unregister(self) -> None:
        if self.plugin_name and self.client.status == "running":
            self.client.unregister_worker_plugin(self.plugin_name)


@contextmanager
def _users_code_by_value() -> Iterator[None]:
    """A model defined in the user's own files cannot be imported on another machine, so its code travels too."""
    installed = [Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1]]

    def is_users(module: ModuleType) -> bool:
        file = vars(module).get("__file__")
        if not (isinstance(file, str) and file.endswith(".py") and Path(file).is_file()):
            return False
        packaged = {"site-packages", "dist-packages"} & set(Path(file).parts)
        return not packaged and not any(Path(file).is_relative_to(folder) for folder in installed)

    known = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if (
                isinstance(module, ModuleType)
                and vars(module).get("__name__") == name
                and name not in known
                and is_users(module)
            ):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def connect(stack: ExitStack, address: str) -> Cluster:
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({one_line(error)})") from None
    stack.callback(client.close)
    return Cluster(client, stack)


class _GpuNanny(distributed.Nanny):
    """Dask applies `env` only after the new process has imported the user's script, which may start CUDA."""

    def __init__(self, *args: Any, turn: asyncio.Lock, **options: Any) -> None:
        super().__init__(*args, **options)
        self.turn = turn

    async def instantiate(self) -> Any:
        """A process inherits this one's environment, so the nannies take turns to change that."""
        async with self.turn:
            before = {name: os.environ.get(name) for name in self.env}
            os.environ.update(self.env)
            try:
                starting = asyncio.ensure_future(super().instantiate())
                while not (self.pid or starting.done()):
                    await asyncio.sleep(0.01)
            finally:
                for name, value in before.items():
                    os.environ.pop(name, None) if value is None else os.environ.update({name: value})
        return await starting


def on_each_gpu(stack: ExitStack, gpus: int, home: int = 0) -> Cluster:
    """A private cluster on the loopback interface, with one worker process for each GPU.

    The model is sent as being on GPU number `home`, so that is the number that each worker's own GPU gets.
    """
    visible = os.environ.get(VISIBLE)
    names = visible.split(",")[:gpus] if visible else [str(index) for index in range(gpus)]
    seen = {name: ",".join([*[other for other in names if other != name][:home], name]) for name in names}
    # Workers run whatever they are sent, so other users of the machine are kept out with throwaway keys.
    security = distributed.Security.temporary()
    local = {
        "host": "127.0.0.1",
        "protocol": "tls://",
        "security": security,
        "dashboard_address": "127.0.0.1:0",
    }
    worker = local | {"nthreads": 1, "memory_limit": 0, "turn": asyncio.Lock()}
    workers = {name: {"cls": _GpuNanny, "options": worker | {"env": {VISIBLE: seen[name]}}} for name in names}
    scheduler = {"cls": distributed.Scheduler, "options": local | {"port": 0, "dashboard": False}}
    cluster = stack.enter_context(distributed.SpecCluster(workers, scheduler, security=security))
    return Cluster(stack.enter_context(distributed.Client(cluster, set_as_default=False)), stack)
