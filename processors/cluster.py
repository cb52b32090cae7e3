"""The Dask cluster that the work runs on: this machine, a running scheduler or a batch queue."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster
from distributed.scheduler import NoValidWorkerError, NoWorkerError

from hwwbell.errors import HwwbellError
from hwwbell.processors.queues import queue_client
from hwwbell.processors.workers import prepared

__all__ = ["Cluster", "connect", "local_client"]

Cluster = Client | str | Path | None
"""A Dask client, a scheduler's address, or a YAML file that describes a batch queue."""

# Dask has glibc hand every freed array back to the kernel, which then costs a third of the run in
# page faults.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": 2**28, "MALLOC_MMAP_THRESHOLD_": 2**25}


def _restore(environment: dict[str, str]) -> None:
    """Undo what Dask sets in this process for its workers, such as a limit of one thread."""
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


@contextmanager
def local_client(workers: int | None = None) -> Iterator[Client]:
    """A cluster on this machine, bound to loopback, with a single-threaded worker per core."""
    key, environment = "distributed.nanny.pre-spawn-environ", dict(os.environ)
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
        _restore(environment)
        yield client


@contextmanager
def connect(
    cluster: Cluster = None, workers: int | None = None, wait_for_gpus: float = 0
) -> Iterator[Client]:
    """A client for a scheduler's address, for a YAML file of `Queue`, or else for this machine.

    A client that the user already has is passed through, and left open.
    """
    with ExitStack() as stack:
        if isinstance(cluster, Client):
            client = cluster
        elif cluster is None:
            client = stack.enter_context(local_client(workers))
        elif "://" in str(cluster):
            try:
                client = stack.enter_context(Client(str(cluster), set_as_default=False))
            except (OSError, ValueError) as error:
                raise HwwbellError(f"{cluster}: no scheduler answers ({error})") from error
        else:
            client, wait = stack.enter_context(queue_client(Path(cluster)))
            wait_for_gpus = max(wait_for_gpus, wait)
        stack.enter_context(prepared(client, wait_for_gpus))
        try:
            yield client
        except KilledWorker as error:
            raise HwwbellError(
                "one task killed several workers; give them more memory, or lower --chunk-size"
            ) from error
        except (NoWorkerError, NoValidWorkerError) as error:
            raise HwwbellError("the cluster lost its workers; run again to resume") from error
