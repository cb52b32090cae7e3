"""Find and set up the workers that have a GPU. They take any task, and run networks there."""

import os
import pickle
import time
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dask
from distributed import Client

from hwwbell.errors import HwwbellError

GPU = "GPU"
"""The name of the Dask resource by which a worker says that it has a GPU."""
VISIBLE = "CUDA_VISIBLE_DEVICES"


def _visible_devices() -> list[str]:
    """Return the names of the GPUs that this process may use."""
    if VISIBLE in os.environ:
        return os.environ[VISIBLE].split(",")
    import torch

    return [str(index) for index in range(torch.cuda.device_count())]


def _choose_device(address: str, visible: list[str], dask_scheduler: Any) -> str | None:
    """Decide, on the scheduler, which device a worker is to see. None leaves the worker as it is.

    A GPU worker gets the least used device of its machine, and the other workers there get none.
    """
    workers, labelled = dask_scheduler.workers, dask_scheduler.resources.get(GPU, {})
    neighbours = [x for x in labelled if labelled[x] and workers[x].host == workers[address].host]
    if address not in neighbours:
        return "" if neighbours else None
    devices = dask_scheduler.task_metadata.setdefault("hwwbell-gpus", {})
    users = Counter(devices.get(other) for other in neighbours)
    devices[address] = min(visible, key=users.__getitem__, default=None)
    return devices[address]


async def device_for(worker: Any) -> str | None:
    """Ask the scheduler what a starting worker's `CUDA_VISIBLE_DEVICES` is to be, if anything."""
    visible = _visible_devices() if worker.state.total_resources.get(GPU) else []
    reply = await worker.scheduler.run_function(
        function=pickle.dumps(_choose_device), args=pickle.dumps((worker.address, visible))
    )
    return reply["result"]


def _gpu_workers(client: Client) -> list[str]:
    """Return the addresses of the workers that have a GPU."""
    found = client.run(lambda dask_worker: dask_worker.state.total_resources, on_error="ignore")
    return [address for address, resources in found.items() if resources.get(GPU)]


def wait_for_gpu(client: Client, seconds: float) -> None:
    """Wait until the cluster has a GPU worker, and fail if none appears in so many `seconds`."""
    deadline = time.monotonic() + seconds
    while seconds and not _gpu_workers(client):
        if time.monotonic() > deadline:
            raise HwwbellError(f"no worker with the resource {GPU}=1 appeared within {seconds:g} s")
        time.sleep(0.2)


def on_gpus(client: Client) -> AbstractContextManager[object]:
    """Send the tasks of a `with` block to the GPU workers alone, if there are any.

    Training uses this: it has a few long tasks, and a CPU that took one would hold up the rest.
    """
    return dask.annotate(resources={GPU: 1}) if _gpu_workers(client) else nullcontext()


def preferring_gpus(client: Client, tasks: int) -> AbstractContextManager[object]:
    """Offer the `tasks` of a `with` block to the GPU workers first. Idle workers steal from them.

    With more tasks than threads no preference is needed: every worker is busy, and a faster one
    takes more tasks.
    """
    workers = _gpu_workers(client) if tasks <= sum(client.nthreads().values()) else []
    return dask.annotate(workers=workers, allow_other_workers=True) if workers else nullcontext()
