"""The Dask cluster that the work runs on: this machine, a running scheduler or a batch queue."""

import gc
import logging
import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import resource_tracker
from pathlib import Path

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from hwwbell.errors import HwwbellError
from hwwbell.interrupts import uninterrupted
from hwwbell.processors.scheduling.gpus import GPU, wait_for_gpu
from hwwbell.processors.scheduling.local import check_placement
from hwwbell.processors.scheduling.queues import Queue, queue_client
from hwwbell.processors.scheduling.watchdog import WAIT_FOR_WORKERS, watched
from hwwbell.processors.scheduling.workers import OBJECTS_BETWEEN_COLLECTIONS, prepare
from hwwbell.settings import validate
from hwwbell.yaml_files import read_yaml

Cluster = Client | str | Path | None
"""A Dask client, a scheduler's address, or a YAML file that describes a batch queue."""

# Nobody reads the profiles and monitors of a cluster without a dashboard, and each process would
# spend some percent of a core on them.
WITHOUT_MONITORS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}


def _restore(environment: dict[str, str]) -> None:
    """Undo what Dask sets in this process for its workers, such as a limit of one thread."""
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


@contextmanager
def _shielded_from_ctrl_c() -> Iterator[None]:
    """Hide Ctrl-C from the processes that the block starts, and delay it for this process.

    A terminal sends the signal to all of them. Workers would print tracebacks, and Dask would
    restart them.
    """
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    resource_tracker.ensure_running()  # starting it later would unblock the signal
    with uninterrupted():
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _close(cluster: LocalCluster) -> None:
    """Stop the workers, and any program that they run, such as an event generator."""
    with uninterrupted():
        programs: list[psutil.Process] = []
        for nanny in cluster.workers.values():
            with suppress(psutil.Error):
                programs += psutil.Process(nanny.pid).children(recursive=True) if nanny.pid else []
        for program in programs:
            with suppress(psutil.Error):
                program.kill()
        with suppress(TimeoutError):  # a busy worker is killed when its time is up
            cluster.close()


def _gpus_here() -> int:
    """Count this machine's GPUs. Torch is slow to import, so it is asked only if there are any."""
    if not shutil.which("nvidia-smi"):
        return 0
    import torch

    return torch.cuda.device_count()


@contextmanager
def local_client(workers: int | None = None) -> Iterator[Client]:
    """Start a cluster on this machine, on loopback, with a single-threaded worker per core.

    Each GPU gets a further worker.
    """
    environment = dict(os.environ)
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(WITHOUT_MONITORS))
        with _shielded_from_ctrl_c():
            cluster = LocalCluster(
                n_workers=workers or CPU_COUNT,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            stack.callback(_close, cluster)
            with_gpu = cluster.new_spec["options"] | {"resources": {GPU: 1}}
            for index in range(_gpus_here()):
                cluster.worker_spec[f"gpu-{index}"] = cluster.new_spec | {"options": with_gpu}
            cluster.sync(lambda: cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        _restore(environment)
        yield client


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Make the garbage collector run rarely.

    The driver keeps some hundred small objects for each chunk. At Python's usual threshold, the
    collector's passes over them take longer than all else that the driver does with them.
    """
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], OBJECTS_BETWEEN_COLLECTIONS))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def connect(
    cluster: Cluster = None, workers: int | None = None, wait_for_gpus: float = 0
) -> Iterator[Client]:
    """Yield a client for a scheduler's address, a YAML file of `Queue`, or else this machine.

    A client that the user already has is passed through, and left open.
    """
    workers, wait_for_workers = check_placement(cluster, workers), WAIT_FOR_WORKERS
    with _collecting_rarely(), ExitStack() as stack:
        if isinstance(cluster, Client):
            client = cluster
        elif cluster is None:
            client = stack.enter_context(local_client(workers))
        elif not isinstance(cluster, str | Path):
            raise HwwbellError("cluster: give a Dask Client, a scheduler's address or a YAML file")
        elif "://" in str(cluster):
            try:
                client = stack.enter_context(Client(str(cluster), set_as_default=False))
            except (OSError, ValueError) as error:
                raise HwwbellError(f"{cluster}: no scheduler answers ({error})") from error
        else:
            queue = validate(Queue, read_yaml(Path(cluster)), cluster)
            client = stack.enter_context(queue_client(queue, Path(cluster)))
            wait_for_workers = queue.wait
            wait_for_gpus = max(wait_for_gpus, queue.wait if queue.gpus else 0)
        with watched(client, wait_for_workers):
            wait_for_gpu(client, wait_for_gpus)
            prepare(client)
            yield client
