"""Give up on work that a cluster will never finish. Dask itself would wait for ever."""

import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from dask.utils import format_bytes
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError
from distributed.scheduler import NoValidWorkerError, NoWorkerError

from hwwbell.errors import HwwbellError

UNFINISHED = ("pending", "lost")
SECONDS_BETWEEN_LOOKS = 3.0
WAIT_FOR_MEMORY = 20.0
"""The seconds that an idle, paused worker gets to spill and free its memory."""
WAIT_FOR_WORKERS = 600.0
"""The seconds that a cluster may have no workers. An adaptive one can take minutes to start one."""
FAILURES: dict[type | tuple[type, ...], str] = {
    KilledWorker: "one task killed several workers; give them more memory, or lower --chunk-size",
    (NoWorkerError, NoValidWorkerError): "the cluster lost its workers; run again to resume",
    (CancelledError, CommClosedError): "the cluster lost its scheduler or a worker, perhaps for "
    "lack of memory; run again to resume",
}
"""The message for each error with which Dask reports a failure of the cluster."""


def _stall(client: Client, wait_for_workers: float) -> tuple[str, float] | None:
    """Return why the cluster cannot work and the seconds that this may last, or None if it can."""

    def state(dask_worker: Any) -> tuple[bool, int, int]:  # nested, so that it is sent by value
        is_paused = dask_worker.status.name == "paused"
        return is_paused, dask_worker.state.executing_count, dask_worker.memory_manager.memory_limit

    workers = client.run(state, on_error="ignore")
    if not workers:
        return "the cluster has no workers", wait_for_workers
    is_idle = not any(running for _, running, _ in workers.values())
    for address, (is_paused, _, limit) in workers.items():
        if is_idle and is_paused:
            cause = f"the worker {address} is paused, as its memory of {format_bytes(limit or 0)}"
            advice = "give each worker 1.5 GB per thread, or lower --chunk-size"
            return f"{cause} is full; {advice}", WAIT_FOR_MEMORY
    return None


@contextmanager
def watched(client: Client, wait_for_workers: float = WAIT_FOR_WORKERS) -> Iterator[None]:
    """End a `with` block with an `HwwbellError` if the cluster stalls or fails.

    A thread looks at the workers every few seconds. Once a stall has lasted too long, the thread
    cancels the block's tasks, which wakes whoever waits for one. The tasks are also cancelled if
    the block fails. Tasks that the `client` had before the block are left alone.
    """
    users_tasks, finished, causes = set(client.futures), threading.Event(), list[str]()

    def waiting() -> list[Any]:
        tasks = client.futures.copy()
        return [key for key in tasks.keys() - users_tasks if tasks[key].status in UNFINISHED]

    def cancel() -> None:
        with suppress(Exception):  # the scheduler may be gone
            client.cancel([Future(key, client) for key in waiting()], force=True)

    def watch() -> None:
        previous, since = None, time.monotonic()
        while not finished.wait(SECONDS_BETWEEN_LOOKS):
            stall = None
            with suppress(Exception):  # the waiting thread learns of a lost connection itself
                stall = _stall(client, wait_for_workers) if waiting() else None
            cause, patience = stall or ("", 0.0)
            if stall != previous:
                previous, since = stall, time.monotonic()
                if stall:
                    print(f"Waiting up to {patience:g} s: {cause}.", file=sys.stderr)
            if stall and time.monotonic() - since >= patience:
                causes.append(f"gave up after {patience:g} s: {cause}")
                cancel()

    threading.Thread(target=watch, name="hwwbell-watchdog", daemon=True).start()
    try:
        yield
    except BaseException as error:
        if client.status == "running":
            cancel()
        else:
            causes.append("the cluster lost its scheduler; run again to resume")
        causes += [message for kinds, message in FAILURES.items() if isinstance(error, kinds)]
        # Libraries that wait for a cancelled task fail in ways of their own.
        if causes and isinstance(error, Exception):
            raise HwwbellError(causes[0]) from error
        raise
    finally:
        finished.set()
