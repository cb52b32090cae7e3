"""The Dask cluster that the work runs on: this machine, a running scheduler or a batch queue."""

import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
import pydantic
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from hwwbell.errors import HwwbellError
from hwwbell.files import code_version
from hwwbell.settings import Positive, Settings, read_yaml, suggestion, validate

__all__ = ["Queue", "check_workers", "connect", "local_client", "on_gpus"]

# Dask has glibc hand every freed array back to the kernel, which then costs a third of the run in
# page faults.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": 2**28, "MALLOC_MMAP_THRESHOLD_": 2**25}
GPU = "GPU"


class Queue(Settings):
    """Workers from a batch system, through dask-jobqueue."""

    system: str
    """slurm, htcondor, pbs, lsf, sge, oar or moab."""
    options: dict[str, Any]
    """Passed to its cluster class: cores, memory, queue, walltime and so on."""
    jobs: pydantic.PositiveInt
    adaptive: bool = False
    """Hold between one and `jobs` jobs, as the work demands."""
    wait: Positive = 1800
    """Seconds to wait for the first worker."""


@contextmanager
def local_client(workers: int | None = None) -> Iterator[Client]:
    """A cluster on this machine, bound to loopback, with a single-threaded worker per core."""
    key = "distributed.nanny.pre-spawn-environ"
    with (
        dask.config.set({key: dask.config.get(key) | KEEP_FREED_MEMORY}),
        LocalCluster(
            n_workers=workers or CPU_COUNT,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def _queue_client(path: Path) -> Iterator[Client]:
    import dask_jobqueue

    queue = validate(Queue, read_yaml(path), path)
    classes = {
        x.removesuffix("Cluster").lower(): x for x in vars(dask_jobqueue) if x.endswith("Cluster")
    }
    del classes["jobqueue"]
    if queue.system.lower() not in classes:
        raise HwwbellError(f"{path}: system: unknown; {suggestion(queue.system, classes)}")
    with ExitStack() as stack:
        try:
            cluster = stack.enter_context(
                getattr(dask_jobqueue, classes[queue.system.lower()])(**queue.options)
            )
            if queue.adaptive:
                cluster.adapt(minimum_jobs=1, maximum_jobs=queue.jobs)
            else:
                cluster.scale(jobs=queue.jobs)
            client = stack.enter_context(Client(cluster, set_as_default=False))
            client.wait_for_workers(1, timeout=queue.wait)
        except TimeoutError as error:
            raise HwwbellError(f"{path}: no worker started within {queue.wait:g} s") from error
        except (ValueError, TypeError, RuntimeError) as error:
            raise HwwbellError(f"{path}: {str(error).splitlines()[0]}") from error
        yield client


@contextmanager
def connect(cluster: Client | str | None = None, workers: int | None = None) -> Iterator[Client]:
    """A client for a scheduler's address, for a YAML file of `Queue`, or else for this machine.

    A client that the user already has is passed through, and left open.
    """
    if isinstance(cluster, Client):
        yield cluster
    elif cluster is None:
        with local_client(workers) as client:
            yield client
    else:
        is_address = "://" in cluster
        with (
            Client(cluster, set_as_default=False)
            if is_address
            else _queue_client(Path(cluster)) as client
        ):
            yield client


def check_workers(client: Client, folder: Path) -> None:
    """Fail unless every worker has this hwwbell and sees `folder`."""

    def fault(token: str, version: str) -> str | None:  # nested, so that it is sent by value
        try:
            from hwwbell.files import code_version
        except ImportError:
            return "does not have hwwbell installed"
        if code_version() != version:
            return "has another version of hwwbell"
        return None if Path(token).exists() else f"does not see {folder}, which must be shared"

    token = folder / "cache" / uuid.uuid4().hex
    token.touch()
    try:
        faults = client.run(fault, str(token), code_version())
    finally:
        token.unlink()
    for worker, cause in faults.items():
        if cause:
            raise HwwbellError(f"the worker {worker} {cause}")


@contextmanager
def on_gpus(client: Client, wait: float) -> Iterator[None]:
    """Send the tasks of the block to the workers with a `GPU` resource, if there are any.

    With a `wait` in seconds there have to be.
    """
    deadline = time.monotonic() + wait
    while (
        not (
            found := any(
                x["resources"].get(GPU) for x in client.scheduler_info(-1)["workers"].values()
            )
        )
        and wait
    ):
        if time.monotonic() > deadline:
            raise HwwbellError(f"no worker with the resource {GPU}=1 appeared within {wait:g} s")
        time.sleep(0.2)
    with dask.annotate(resources={GPU: 1}) if found else ExitStack():
        yield
