"""Share the rows of one call of the networks between this worker and a GPU's.

The worker lends the GPU the last rows, and works on the first. If the answer has not come by then,
it goes on into the lent ones, a slice at a time. It never waits, so it is not held up by a GPU that
is busy, slow or gone.
"""

import bisect
import pickle
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hwwbell.models.network_calls import Forward
from hwwbell.physics.arrays import Array
from hwwbell.physics.event_random import fold

__all__ = ["Pace", "share_rows", "with_gpus"]

SMALLEST_SLICE = 1024
"""In draws. Slices are this times a power of two, and so whole batches of the networks."""
SLICE_SECONDS = 0.004
"""A slice is at least so much work, which hides the cost of starting it."""
WORTH_ASKING = 0.03
"""Seconds of work. A request, and cutting the rows into slices, cost a few milliseconds."""
WORTH_SENDING = 1.5e-6
"""Seconds of work for each event. Sending an event and taking it back costs a quarter of that."""
MARGIN = 1.15
"""The GPU is reckoned so much slower than it was, as an answer that is just late is of no use."""
HOPE = 0.8


@dataclass
class Pace:
    """What a thread has learned of one kind of call."""

    here: float | None = None
    """Seconds for an event on this worker."""
    there: float = 0.0
    """The same on a GPU, with the way there and back and the wait for other workers' rows."""
    request: Future | None = None
    """The last request. There is one at a time, so none pile up at a GPU that lags."""

    def events_to_lend(self, events: int, least: int) -> int:
        """How many of the `events` a GPU finishes while this worker does the rest.

        That is 0 unless each side gets at `least` so many, and there is a gain. A GPU that is
        passed over is thought a little better of: it may have been slow only once, as when it
        loaded its networks, and would otherwise never be timed again.
        """
        is_busy = self.request is not None and not self.request.done()
        if is_busy or self.here is None or self.here < WORTH_SENDING:
            return 0
        lent = min(int(events * self.here / (self.here + MARGIN * self.there)), events - least)
        if lent >= least and lent * self.here >= WORTH_ASKING:
            return lent
        self.there *= HOPE
        return 0

    def slice_size(self, draws: int) -> int:
        """The events in a slice, if each has so many `draws`."""
        size = SMALLEST_SLICE
        while size < draws or size / draws * (self.here or SLICE_SECONDS) < SLICE_SECONDS:
            size *= 2
        return size // draws

    def timed_here(self, compute: Callable[[], Array], draws: int) -> Array:
        """The result of `compute`. Its time is noted, unless that was mostly spent on padding."""
        start, outputs = time.perf_counter(), compute()
        if len(outputs) * draws >= SMALLEST_SLICE:
            self.here = (time.perf_counter() - start) / len(outputs)
        return outputs

    def asked(self, request: Future, events: int) -> Future:
        """The `request` for so many events, whose time will be noted."""

        def note_time(answer: Future) -> None:
            self.there = (time.perf_counter() - start) / events

        start, self.request = time.perf_counter(), request
        request.add_done_callback(note_time)
        return request


def share_rows(
    edges: list[int], lent: int, compute: Callable[[slice], Array], ask: Callable[[slice], Future]
) -> Array:
    """The outputs for all rows, up to `lent` of them from `ask` and the others from `compute`.

    `edges` cut the rows into slices. The first slice is never lent.
    """
    last = len(edges) - 1
    done = first_lent = max(bisect.bisect_left(edges, edges[last] - lent), 1)
    if first_lent == last:
        return compute(slice(edges[last]))

    answer = ask(slice(edges[first_lent], edges[last]))
    parts = [compute(slice(edges[first_lent]))]
    while done < last and not answer.done():
        parts.append(compute(slice(edges[done], edges[done + 1])))
        done += 1
    if done < last and answer.exception():
        parts.append(compute(slice(edges[done], edges[last])))
    elif done < last:
        parts.append(answer.result()[edges[done] - edges[first_lent] :])
    return np.concatenate(parts)


_threads = threading.local()


def with_gpus(
    forward: Forward, models: Path, *arrays: Array, url: str | None = None, draws: int = 1
) -> Array:
    """The `Through` that has the cluster's GPUs help, if this is a worker and there are any.

    Args:
        forward: What to compute.
        models: Their folder on this machine.
        arrays: The events' ids, and further arrays with a row for each.
        url: Where other workers find the models, if not at `models`.
        draws: The number of posterior samples of each event.
    """
    if (
        "hwwbell.processors.scheduling.gpus" not in sys.modules
    ):  # no worker, and spared importing Dask
        return forward(models, *arrays)
    from hwwbell.processors.scheduling.gpus import helpers

    if not (gpus := helpers()):
        return forward(models, *arrays)
    call = pickle.dumps((forward, url or str(models)))
    pace = vars(_threads).setdefault("paces", {}).setdefault(call, Pace())

    def here(own: Sequence[Array]) -> Array:
        return pace.timed_here(lambda: forward(models, *own), draws)

    events, step = len(arrays[0]), pace.slice_size(draws)
    if not (lent := pace.events_to_lend(events, step)):
        return here(arrays)

    def taken(rows: slice) -> list[Array]:
        return [each.take(order[rows], axis=0) for each in arrays]

    # Each fold has its own network, so a slice that mixed them would be padded twice.
    folds = fold(arrays[0])
    order, second_fold = np.argsort(folds, kind="stable"), np.count_nonzero(folds == 0)
    by_fold = share_rows(
        [*range(0, second_fold, step), *range(second_fold, events, step), events],
        lent,
        compute=lambda rows: here(taken(rows)),
        ask=lambda rows: pace.asked(gpus.ask(call, taken(rows)), rows.stop - rows.start),
    )
    outputs = np.empty_like(by_fold)
    outputs[order] = by_fold
    return outputs
