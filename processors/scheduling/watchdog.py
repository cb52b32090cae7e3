"""Give up on work that a cluster will never finish. Dask itself would wait for ever."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from dask.utils import format_bytes
from distributed import Client, Future

from hwwbell.errors import HwwbellError

__all__ = ["WAIT_FOR_WORKERS", "watched"]

UNFINISHED = ("pending", "lost")
SECONDS_BETWEEN_LOOKS = 3.0
WAIT_FOR_MEMORY = 20.0
"""Seconds. An idle worker that is paused has spilled and freed by then what it can."""
WAIT_FOR_WORKERS = 600.0
"""Seconds. A facility's adaptive cluster may take minutes to start its first worker."""


@dataclass(frozen=True)
class Stall:
    """A reason why no task runs."""

    cause: str
    patience: float
    """The seconds for which it may last."""


def _stall(client: Client, wait_for_workers: float) -> Stall | None:
    """Say why the cluster cannot work, or return None if it can."""

    def state(dask_worker: Any) -> tuple[bool, int, int]:  # nested, so that it is sent by value
        is_paused = dask_worker.status.name == "paused"
        return is_paused, dask_worker.state.executing_count, dask_worker.memory_manager.memory_limit

    workers = client.run(state, on_error="ignore")
    if not workers:
        return Stall("the cluster has no workers", wait_for_workers)
    if any(running for _, running, _ in workers.values()):
        return None
    for address, (is_paused, _, limit) in workers.items():
        if is_paused:
            return Stall(
                f"the worker {address} is paused, as its memory of {format_bytes(limit or 0)} is "
                "full; give each worker 1.5 GB per thread, or lower --chunk-size",
                WAIT_FOR_MEMORY,
            )
    return None


class Watchdog(threading.Thread):
    """Cancels the tasks that are submitted from now on, if they wait on a stalled cluster."""

    def __init__(self, client: Client, wait_for_workers: float) -> None:
        super().__init__(name="hwwbell-watchdog", daemon=True)
        self.client, self.wait_for_workers = client, wait_for_workers
        self.users_tasks = set(client.futures)
        self.finished = threading.Event()
        self.verdict: str | None = None

    def waiting(self) -> list[Any]:
        """Return the keys of the unfinished tasks."""
        tasks = self.client.futures.copy()
        return [key for key in tasks.keys() - self.users_tasks if tasks[key].status in UNFINISHED]

    def cancel(self) -> None:
        """Cancel them, which wakes whoever waits for one."""
        with suppress(Exception):  # the scheduler may be gone
            self.client.cancel([Future(key, self.client) for key in self.waiting()], force=True)

    def run(self) -> None:
        """Look at the workers now and then, until `finished` is set."""
        previous, since = None, time.monotonic()
        while not self.finished.wait(SECONDS_BETWEEN_LOOKS):
            stall = None
            with suppress(Exception):  # the waiting thread learns of a lost connection itself
                stall = _stall(self.client, self.wait_for_workers) if self.waiting() else None
            if stall != previous:
                previous, since = stall, time.monotonic()
                if stall:
                    print(f"Waiting up to {stall.patience:g} s: {stall.cause}.", file=sys.stderr)
            if stall and time.monotonic() - since >= stall.patience:
                self.verdict = f"gave up after {stall.patience:g} s: {stall.cause}"
                self.cancel()


@contextmanager
def watched(client: Client, wait_for_workers: float = WAIT_FOR_WORKERS) -> Iterator[None]:
    """End the block with an error if the cluster stalls. If it fails, its tasks are cancelled."""
    watchdog = Watchdog(client, wait_for_workers)
    watchdog.start()
    try:
        yield
    except BaseException as error:
        is_connected = client.status == "running"
        if is_connected:
            watchdog.cancel()
        # Libraries that wait for a cancelled task fail in ways of their own.
        if isinstance(error, Exception) and (watchdog.verdict or not is_connected):
            lost = "the cluster lost its scheduler; run again to resume"
            raise HwwbellError(watchdog.verdict or lost) from None
        raise
    finally:
        watchdog.finished.set()
