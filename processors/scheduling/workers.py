"""Set up the workers of a cluster, and check that they have what a run needs."""

import gc
import os
import pickle
import sys
import uuid
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from distributed import Client, Future, WorkerPlugin

from hwwbell.errors import HwwbellError
from hwwbell.files import code_version
from hwwbell.processors.scheduling.gpus import VISIBLE, device_for
from hwwbell.processors.scheduling.local import keep_freed_memory
from hwwbell.samples.locations import retried
from hwwbell.urls import located, remove, written

OBJECTS_BETWEEN_COLLECTIONS = 50_000


def _this_process() -> tuple[int, int]:
    """Return a pair of numbers that tells this process from all others, on any machine."""
    return os.getpid(), uuid.getnode()


class Setup(WorkerPlugin):
    """The plugin that prepares each worker, even one that joins later, to use one core a task."""

    name, idempotent = "hwwbell", True

    def __init__(self) -> None:
        self.driver = _this_process()

    async def setup(self, worker: Any) -> None:
        """Give a worker its device, limit its libraries' threads, and have it keep its memory."""
        if self.driver == _this_process():  # the user's own process stays as it is
            return
        if (device := await device_for(worker)) is not None:  # before any task starts CUDA
            os.environ[VISIBLE] = device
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
    """Run `fault` on every worker, and fail if it returns a cause. An empty cluster starts one."""
    faults = client.run(fault, *arguments)
    if not faults:
        faults = {"that started first": client.submit(fault, *arguments, pure=False).result()}
    for worker, cause in faults.items():
        if cause:
            raise HwwbellError(f"the worker {worker} {cause}")


def _unreachable(needed: dict[str, str]) -> str | None:
    for url, message in needed.items():
        try:
            system, name = located(url)
            retried(system.info, name)
        except FileNotFoundError:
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


def prepare(client: Client) -> None:
    """Check that the workers run this version of hwwbell, and set them up."""

    def fault(version: str) -> str | None:  # nested, so that it is sent by value
        try:
            from hwwbell.files import code_version
        except ImportError:
            return "does not have hwwbell installed"
        return None if code_version() == version else "has another version of hwwbell"

    _refuse(client, fault, code_version())
    client.register_plugin(Setup())


def share(client: Client, value: Any) -> Future:
    """Send `value` to the cluster once, for many tasks.

    Unlike data from `Client.scatter`, the value survives the loss of a worker.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(pickle.loads, pickle.dumps(value), pure=False)
