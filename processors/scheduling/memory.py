"""Keep a process from spending its time in page faults."""

import ctypes
import platform

__all__ = ["keep_freed_memory"]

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
