"""The Dask cluster that the work runs on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

__all__ = ["local_client"]


@contextmanager
def local_client(workers: int | None = None) -> Iterator[Client]:
    """A cluster on this machine, bound to loopback, with a single-threaded worker per core."""
    with (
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
