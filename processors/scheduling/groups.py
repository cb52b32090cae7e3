"""Group several chunks into one Dask task.

A task costs the scheduler as much time as a small chunk costs a worker, and there is only one
scheduler.
"""

import itertools
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Generic, TypeVar

from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")
GROUPS_PER_THREAD = 3
"""The groups that each thread gets. With fewer, workers would wait long for the last group."""
FEW_TASKS = 48
"""The number of tasks up to which the scheduler's time is too small to be worth grouping."""
MAX_GROUP = 32
"""The most items in a group. A task cannot be stopped, and is redone whole if its worker dies."""


class Group(Generic[Item]):
    """Items that travel as one string of bytes, which the scheduler neither opens nor searches."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.pickled = pickle.dumps(items)

    def __iter__(self) -> Iterator[Item]:
        return iter(pickle.loads(self.pickled))


def group_ends(efforts: Sequence[float], count: int, longest: int) -> list[int]:
    """Return the end positions of about `count` consecutive groups of equal total `efforts`.

    No group has more than `longest` items.
    """
    each, done, ends = sum(efforts) / count, 0.0, [0]
    for position, effort in enumerate(efforts):
        length, is_full = position - ends[-1], done + effort / 2 > each
        if length and (is_full or length == longest):
            ends.append(position)
            done = min(done - each, each / 2) if is_full else 0  # the next group makes up for it
        done += effort
    return [*ends[1:], len(efforts)] if efforts else []


def grouped(
    client: Client, items: Sequence[Item], efforts: Sequence[float] = (), *, light: bool = False
) -> list[Group[Item]]:
    """Cut `items` into groups of about equal `efforts`, or else of equal length.

    If the work is `light`, each of the cluster's threads gets only one group.
    """
    threads, efforts = max(sum(client.nthreads().values()), 1), efforts or [1] * len(items)
    if light:
        ends = group_ends(efforts, threads, len(items))
    else:
        ends = group_ends(efforts, max(GROUPS_PER_THREAD * threads, FEW_TASKS), MAX_GROUP)
    return [Group(items[start:end]) for start, end in itertools.pairwise([0, *ends])]


def _each(function: Callable[[Item], Result], group: Group[Item]) -> list[Result]:
    return [function(item) for item in group]


def mapped(
    client: Client, function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Apply a light `function` to each of the `items` on the cluster, and return the results."""
    futures = client.map(partial(_each, function), grouped(client, items, light=True), pure=False)
    return [result for results in client.gather(futures) for result in results]
