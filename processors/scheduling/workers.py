"""What workers need, how many threads they use, and which of them get the networks."""

import gc
import os
import pickle
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import dask
from distributed import Client, Future, WorkerPlugin

from hwwbell.errors import HwwbellError
from hwwbell.files import code_version
from hwwbell.processors.scheduling.gpus import GPU, Gpus, this_process
from hwwbell.processors.scheduling.memory import keep_freed_memory
from hwwbell.urls import exists, remove, written

__all__ = ["OBJECTS_BETWEEN_COLLECTIONS", "check_access", "on_gpus", "prepared", "share"]

CPU = "hwwbell-cpu"
"""Dask cannot ask for the absence of a resource, so workers without a GPU are given this one."""
OBJECTS_BETWEEN_COLLECTIONS = 50_000


class Setup(WorkerPlugin):
    """Prepares each worker, also one that joins later. A task has one core to itself."""

    name, idempotent = "hwwbell", True

    def __init__(self) -> None:
        self.driver = this_process()

    async def setup(self, worker: Any) -> None:
        """Label a worker without a GPU, limit its libraries' threads, and keep its memory."""
        if not worker.state.total_resources.get(GPU):
            await worker.set_resources(**{CPU: worker.state.nthreads})
        if self.driver == this_process():  # the user's own process stays as it is
            return
        import pyarrow
        from threadpoolctl import threadpool_limits

        # The variables reach libraries that are loaded later, and the calls those that are loaded.
        if "numba" not in sys.modules:  # it refuses to see its variable change
            os.environ["NUMBA_NUM_THREADS"] = "1"
        os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS")})
        threadpool_limits(1)
        pyarrow.set_cpu_count(1)
        keep_freed_memory()
        # Opening a ROOT tree makes a million small objects, and collecting them costs a quarter.
        gc.set_threshold(max(gc.get_threshold()[0], OBJECTS_BETWEEN_COLLECTIONS))
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)


def _refuse(client: Client, fault: Callable[..., str | None], *arguments: Any) -> None:
    """Fail if `fault` finds one on any worker. An adaptive cluster is made to start a worker."""
    faults = client.run(fault, *arguments)
    if not faults:
        faults = {"that started first": client.submit(fault, *arguments, pure=False).result()}
    for worker, cause in faults.items():
        if cause:
            raise HwwbellError(f"the worker {worker} {cause}")


def _check_version(client: Client) -> None:
    def fault(version: str) -> str | None:  # nested, so that it is sent by value
        try:
            from hwwbell.files import code_version
        except ImportError:
            return "does not have hwwbell installed"
        return None if code_version() == version else "has another version of hwwbell"

    _refuse(client, fault, code_version())


def _unreachable(needed: dict[str, str]) -> str | None:
    for url, message in needed.items():
        try:
            if not exists(url):
                return message
        except Exception as error:  # each file system has its own
            return f"{message} ({error})"
    return None


def check_access(client: Client, folder: str, files: Sequence[str]) -> None:
    """Fail unless every worker reaches the work `folder` and the `files`."""
    token = f"{folder}/{uuid.uuid4().hex}"
    with written(token):
        pass
    needed = {token: f"does not see {folder}; share it, or set 'work_folder' to a URL"}
    needed |= {url: f"does not see {url}" for url in files}
    try:
        _refuse(client, _unreachable, needed)
    finally:
        remove(token)


def _have_gpus(client: Client) -> set[bool]:
    """The answers of all workers to whether they have a GPU."""
    found = client.run(lambda dask_worker: dask_worker.state.total_resources, on_error="ignore")
    return {bool(resources.get(GPU)) for resources in found.values()}


@contextmanager
def prepared(client: Client, wait_for_gpus: float = 0) -> Iterator[None]:
    """Check and set up the workers. In a mixed cluster, the block's tasks keep off the GPUs.

    With `wait_for_gpus` in seconds, a worker with a GPU has to appear by then.
    """
    deadline = time.monotonic() + wait_for_gpus
    while wait_for_gpus and True not in _have_gpus(client):
        if time.monotonic() > deadline:
            raise HwwbellError(
                f"no worker with the resource {GPU}=1 appeared within {wait_for_gpus:g} s"
            )
        time.sleep(0.2)
    _check_version(client)
    client.register_plugin(Setup())
    client.register_plugin(Gpus())
    is_mixed = _have_gpus(client) == {True, False}
    with dask.annotate(resources={CPU: 1}) if is_mixed else nullcontext():
        yield


@contextmanager
def on_gpus(client: Client) -> Iterator[None]:
    """For training: send the block's tasks to the workers with a `GPU` resource, if any."""
    with dask.annotate(resources={GPU: 1}) if True in _have_gpus(client) else nullcontext():
        yield


def share(client: Client, value: Any) -> Future:
    """`value` as an argument for many tasks. Unlike scattered data, it outlives a worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(pickle.loads, pickle.dumps(value), pure=False)
