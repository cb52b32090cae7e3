"""Workers from a batch system, through dask-jobqueue."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

import dask
import pydantic
from distributed import Client, Status

from hwwbell.errors import HwwbellError
from hwwbell.processors.scheduling.gpus import GPU
from hwwbell.settings import Seconds, Settings, suggestion

Jobs = Annotated[int, pydantic.Field(ge=1, le=10_000)]


class GpuPool(Settings):
    """Further jobs with one GPU each, on which their workers run the networks."""

    jobs: Jobs
    """The number of jobs that have a GPU."""
    options: dict[str, Any] = {}
    """Options that replace those of the same name in the queue's `options`, so that the batch
    system gives each job a GPU."""


class Queue(Settings):
    """Workers from a batch system, through dask-jobqueue."""

    system: str
    """The batch system: slurm, htcondor, pbs, lsf, sge, oar or moab."""
    options: dict[str, Any]
    """The keywords of dask-jobqueue's class for that system: cores, memory, walltime and so on."""
    jobs: Jobs
    """The number of batch jobs that run workers."""
    adaptive: bool = False
    """Hold between one and `jobs` jobs, as the work demands."""
    gpus: GpuPool | None = None
    """Further jobs with one GPU each."""
    wait: Annotated[Seconds, pydantic.Field(gt=0)] = 1800
    """The seconds to wait for the first worker, for the first GPU worker, and for a new worker
    once all are lost."""

    @pydantic.model_validator(mode="after")
    def _gpus_are_fixed(self) -> Self:
        if self.gpus and self.adaptive:
            raise ValueError("'adaptive' would retire the workers of 'gpus'; choose one")
        return self


def _submit(cluster: Any, queue: Queue) -> None:
    """Submit the first jobs. `scale` would do that in the background, and hide a refusal."""
    for _ in range(1 if queue.adaptive else queue.jobs):
        cluster.worker_spec.update(cluster.new_worker_spec())
    if queue.gpus:
        options = cluster.new_spec["options"] | queue.gpus.options | {"processes": 1}
        extra = options.get("worker_extra_args") or ()
        options["worker_extra_args"] = [*extra, "--resources", f"{GPU}=1"]
        for index in range(queue.gpus.jobs):
            cluster.worker_spec[f"gpu-{index}"] = {
                "cls": cluster.new_spec["cls"],
                "options": options,
            }
    try:
        cluster.sync(lambda: cluster)
    finally:
        for job in cluster.workers.values():
            if job.status == Status.created:  # the cluster would not close otherwise
                job.status = Status.failed


@contextmanager
def queue_client(queue: Queue, path: Path) -> Iterator[Client]:
    """Yield a client with at least one worker from `queue`. Errors name its file, `path`."""
    import dask_jobqueue

    classes = {
        name.removesuffix("Cluster").lower(): kind
        for name, kind in vars(dask_jobqueue).items()
        if name.endswith("Cluster") and name != "JobQueueCluster"
    }
    if queue.system.lower() not in classes:
        raise HwwbellError(f"{path}: system: unknown; {suggestion(queue.system, classes)}")
    with ExitStack() as stack:
        try:
            with dask.config.set({"distributed.scheduler.no-workers-timeout": queue.wait}):
                cluster = stack.enter_context(classes[queue.system.lower()](**queue.options))
            _submit(cluster, queue)
            if queue.adaptive:
                cluster.adapt(minimum_jobs=1, maximum_jobs=queue.jobs)
            client = stack.enter_context(Client(cluster, set_as_default=False))
            client.wait_for_workers(1, timeout=queue.wait)
        except TimeoutError as error:
            raise HwwbellError(f"{path}: no worker started within {queue.wait:g} s") from error
        except (ValueError, TypeError, RuntimeError, OSError) as error:
            cause = str(error).rpartition("stderr:")[2]  # of the batch system's command, if any
            raise HwwbellError(f"{path}: {' '.join(cause.split())[:400]}") from error
        yield client
