"""Map a function over a stream of tasks, in threads or on a cluster, with bounded memory.

The results come in the order of the tasks. Nothing here imports Dask unless a cluster is used.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, TypeVar

from hwwbell.errors import HwwbellError

if TYPE_CHECKING:
    from hwwbell.processors.scheduling.cluster import Cluster


Task = TypeVar("Task")
Result = TypeVar("Result")
TASKS_PER_THREAD = 3


def _in_order(futures: Iterator[Any], threads: int) -> Iterator[Any]:
    """Yield the results of tasks that start when `futures` is advanced, a few at a time."""
    started: deque[Any] = deque()
    for future in futures:
        started.append(future)
        if len(started) > TASKS_PER_THREAD * threads:
            yield started.popleft().result()
    while started:
        yield started.popleft().result()


def in_threads(
    function: Callable[[Task], Result], tasks: Iterable[Task]
) -> Generator[Result, None, None]:
    """Yield `function` of each of the `tasks`, computed in one thread for each of torch's cores.

    Each thread runs whole tasks, which is faster than sharing each small matrix product.
    """
    import torch

    cores = torch.get_num_threads()
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, cores)
        pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
        stack.callback(pool.shutdown, cancel_futures=True)
        yield from _in_order((pool.submit(function, task) for task in tasks), cores)


def _with_fault_as_value(function: Callable[[Task], Result], task: Task) -> Result | HwwbellError:
    """Return a task's result or its `HwwbellError`, which Dask would print with a traceback."""
    try:
        return function(task)
    except HwwbellError as error:
        return error


def on_cluster(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    cluster: "Cluster",
    workers: int | None,
) -> Generator[Result, None, None]:
    """Yield `function` of each of the `tasks`, computed on a `cluster` or by local `workers`."""
    from hwwbell.processors.scheduling.cluster import connect
    from hwwbell.processors.scheduling.workers import share

    with connect(cluster, workers) as client:
        futures = (
            client.submit(_with_fault_as_value, function, share(client, task), pure=False)
            for task in tasks
        )
        for result in _in_order(futures, max(sum(client.nthreads().values()), 1)):
            if isinstance(result, HwwbellError):
                raise result
            yield result
