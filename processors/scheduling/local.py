"""Settings of the processes on this machine. They are quick to import, as they need no Dask."""

import ctypes
import os
import platform

from hwwbell.errors import HwwbellError
from hwwbell.settings import checked

__all__ = ["check_placement", "keep_freed_memory"]

MAX_WORKERS = max(2 * (os.cpu_count() or 1), 16)
"""Each is a process of up to 1.5 GB, and more of them than cores gain nothing."""


def check_placement(cluster: object, workers: int | None) -> int | None:
    """Check the number of local `workers` against this machine and `cluster`, and return it."""
    if workers is None:
        return None
    if cluster is not None:
        raise HwwbellError("'workers' is the size of a local cluster; give it or 'cluster'")
    return checked("workers", workers, 1, MAX_WORKERS)


M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # the numbers of glibc's settings
KEPT_BYTES, LARGEST_KEPT_ARRAY = 2**28, 2**25


def keep_freed_memory() -> None:
    """Have glibc reuse the memory of freed arrays.

    It otherwise hands that back to the kernel, and most eagerly on Dask's workers. Fetching it
    again then takes up to a third of the time.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_ARRAY)
