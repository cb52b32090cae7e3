"""How workers with a GPU serve the others.

Tasks stay on the workers without one. Those send rows for the networks straight to a GPU's worker,
which joins the requests of many chunks into one batch. The scheduler only says who has a GPU.
"""

import asyncio
import os
import pickle
import random
import time
import uuid
from collections import Counter, defaultdict
from concurrent.futures import Future, wait
from typing import Any

import numpy as np
from distributed import WorkerPlugin, get_worker

from hwwbell.models import store
from hwwbell.physics.arrays import Array

__all__ = ["GPU", "Gpus", "helpers", "this_process"]

GPU = "GPU"
"""The resource by which a worker says that it has one."""
NAME = "hwwbell-gpus"
VISIBLE = "CUDA_VISIBLE_DEVICES"
SECONDS_BETWEEN_LOOKS = 10.0
WAIT_FOR_SCHEDULER = 0.1
"""Seconds. A task goes on without the answer of a busy scheduler."""


def this_process() -> tuple[int, int]:
    """Tells this process from all others, on any machine."""
    return os.getpid(), uuid.getnode()


def _visible_devices() -> list[str]:
    if VISIBLE in os.environ:
        return os.environ[VISIBLE].split(",")
    import torch

    return [str(index) for index in range(torch.cuda.device_count())]


def _choose_device(address: str, visible: list[str], dask_scheduler: Any) -> str | None:
    """On the scheduler: what a worker is to see of the devices, or None to leave it as it is.

    One with a GPU gets the least used device of its machine. Its neighbours without get none.
    """
    workers, labelled = dask_scheduler.workers, dask_scheduler.resources.get(GPU, {})
    neighbours = [x for x in labelled if labelled[x] and workers[x].host == workers[address].host]
    if address not in neighbours:
        return "" if neighbours else None
    devices = dask_scheduler.task_metadata.setdefault(NAME, {})
    users = Counter(devices.get(other) for other in neighbours)
    devices[address] = min(visible, key=users.__getitem__, default=None)
    return devices[address]


def _forward_together(call: bytes, requests: list[bytes]) -> list[bytes]:
    """The answer to each of the `requests`, from one `call` of the networks for them all."""
    forward, models = pickle.loads(call)
    rows = [pickle.loads(request) for request in requests]
    arrays = [np.concatenate(parts) for parts in zip(*rows, strict=True)]
    outputs = forward(store.local_folder(models), *arrays)
    ends = np.cumsum([len(event_id) for event_id, *_ in rows])
    return [pickle.dumps(part) for part in np.split(outputs, ends[:-1])]


class Server:
    """Runs the networks on a GPU's worker. What arrives during one batch makes up the next."""

    def __init__(self) -> None:
        self.waiting: dict[bytes, list[tuple[bytes, asyncio.Future]]] = defaultdict(list)
        self.device = asyncio.Lock()

    async def answer(self, call: bytes, rows: bytes) -> bytes:
        """The networks' outputs for some `rows`."""
        own = asyncio.get_running_loop().create_future()
        self.waiting[call].append((rows, own))
        async with self.device:
            if not own.done():
                requests, promises = zip(*self.waiting.pop(call), strict=True)
                try:
                    answers = await asyncio.to_thread(_forward_together, call, list(requests))
                    for promise, answer in zip(promises, answers, strict=True):
                        promise.set_result(answer)
                except Exception as error:
                    for promise in promises:
                        promise.set_exception(error)
        return await own


class Gpus(WorkerPlugin):
    """Gives each worker its device. One with a GPU then serves, and the others can ask it."""

    name, idempotent = NAME, True

    def __init__(self) -> None:
        self.driver = this_process()

    async def setup(self, worker: Any) -> None:
        """This comes before any task, and so before CUDA is started."""
        self.worker, self.has_gpu = worker, bool(worker.state.total_resources.get(GPU))
        self.servers: list[str] = []
        self.failed: set[str] = set()
        self.last_look = -np.inf
        if self.has_gpu:
            worker.handlers[NAME] = Server().answer
        arguments = worker.address, _visible_devices() if self.has_gpu else []
        reply = await worker.scheduler.run_function(
            function=pickle.dumps(_choose_device), args=pickle.dumps(arguments)
        )
        if reply["result"] is not None and self.driver != this_process():
            os.environ[VISIBLE] = reply["result"]

    def _started(self, coroutine: Any) -> Future:
        """Run it in the worker's event loop, beside the task."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.worker.loop.asyncio_loop)

    async def _look(self) -> None:
        found = await self.worker.scheduler.get_metadata(keys=[NAME], default={})
        self.servers = list(found.keys() - self.failed)

    def can_help(self) -> bool:
        """Whether this worker has no GPU, and knows of another that has."""
        if not self.has_gpu and time.monotonic() - self.last_look > SECONDS_BETWEEN_LOOKS:
            self.last_look = time.monotonic()
            wait([self._started(self._look())], WAIT_FOR_SCHEDULER)
        return bool(self.servers)

    async def _ask(self, call: bytes, rows: bytes) -> Array:
        address = random.choice(self.servers)
        try:
            return pickle.loads(await getattr(self.worker.rpc(address), NAME)(call=call, rows=rows))
        except Exception as error:
            self.failed.add(address)
            self.servers = [other for other in self.servers if other != address]
            if not isinstance(error, OSError):  # a worker that has left is no news
                message = f"the networks run without the GPU worker {address}: {error}"
                self.worker.log_event("warn", {"message": pickle.dumps(message)})
            raise

    def ask(self, call: bytes, arrays: list[Array]) -> Future:
        """Have a GPU work on some rows. `call` is a pickled `Forward` with its models' folder."""
        return self._started(self._ask(call, pickle.dumps(arrays)))


def helpers() -> Gpus | None:
    """The way to the cluster's GPUs, if this is a task on a worker that they can help."""
    try:
        gpus = get_worker().plugins.get(NAME)
    except ValueError:
        return None
    return gpus if isinstance(gpus, Gpus) and gpus.can_help() else None
