"""Checking where a user asks for work to run. This is quick, as it does not import Dask."""

import os

from hwwbell.errors import HwwbellError
from hwwbell.settings import checked

__all__ = ["check_placement"]

MAX_WORKERS = max(2 * (os.cpu_count() or 1), 16)
"""Each is a process of up to 1.5 GB, and more of them than cores gain nothing."""


def check_placement(cluster: object, workers: int | None) -> int | None:
    """The number of local `workers`, if it makes sense on this machine and beside `cluster`."""
    if workers is None:
        return None
    if cluster is not None:
        raise HwwbellError("'workers' is the size of a local cluster; give it or 'cluster'")
    return checked("workers", workers, 1, MAX_WORKERS)
