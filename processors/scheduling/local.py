"""The number and the memory settings of local processes. This module does not import Dask."""

import ctypes
import os
import platform

from hwwbell.errors import HwwbellError
from hwwbell.settings import checked

MAX_WORKERS = max(2 * (os.cpu_count() or 1), 16)
"""The most local workers. Each takes up to 1.5 GB, and more workers than cores gain nothing."""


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

    By default glibc returns that memory to the kernel, most eagerly on Dask's workers. Fetching the
    memory again then takes up to a third of the time.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_ARRAY)
