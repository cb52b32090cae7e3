"""The Dask cluster that the work runs on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

__all__ = ["local_client"]

# Dask has glibc hand every freed array back to the kernel, which then costs a third of the run in
# page faults.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": 2**28, "MALLOC_MMAP_THRESHOLD_": 2**25}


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
