"""Rows for the networks are shared with a GPU's worker, which joins those of many chunks."""

import asyncio
import pickle
import threading
import time
from concurrent.futures import Future
from functools import partial

import numpy as np
import pytest
from distributed import Client, Scheduler, SpecCluster, Worker

from hwwbell.processors.scheduling.gpus import Gpus, Server
from hwwbell.processors.sharing import Pace, share_rows, with_gpus

ROWS = np.arange(103)
EDGES = [*range(0, 100, 5), len(ROWS)]


class Both:
    """A worker, and a GPU that answers after the worker has done `delay` more slices."""

    def __init__(self, delay, fails=False):
        self.delay, self.fails, self.due = delay, fails, []
        self.rows_here, self.requests = 0, 0

    def _answer(self):
        if self.due and self.due[0] <= 0:
            (_, rows, answer), self.due = self.due, []
            answer.set_exception(OSError()) if self.fails else answer.set_result(-ROWS[rows])

    def compute(self, rows):
        self.rows_here += len(ROWS[rows])
        if self.due:
            self.due[0] -= 1
        self._answer()
        return -ROWS[rows]

    def ask(self, rows):
        assert not self.due, "one request at a time"
        self.due, self.requests = [self.delay, rows, answer := Future()], self.requests + 1
        self._answer()
        return answer

    def share(self, lent):
        np.testing.assert_array_equal(share_rows(EDGES, lent, self.compute, self.ask), -ROWS)


@pytest.mark.parametrize("seed", range(20))
def test_every_row_comes_back_in_place_whenever_the_gpu_answers(seed):
    random = np.random.default_rng(seed)
    both = Both(random.choice([0, 1, 3, 12, np.inf]), fails=seed % 5 == 0)
    both.share(random.integers(len(ROWS) + 1))
    assert both.rows_here <= len(ROWS)


def test_a_gpu_that_never_answers_is_asked_once_and_not_waited_for():
    both, pace = Both(np.inf), Pace(here=1)
    both.share(pace.events_to_lend(len(ROWS), 5))
    assert (both.requests, both.rows_here) == (1, len(ROWS))
    pace.asked(both.due[-1], 50)
    assert pace.events_to_lend(len(ROWS), 5) == 0


def test_a_fast_gpu_gets_all_but_a_slice_and_one_that_was_slow_gets_another_try():
    both = Both(0)
    both.share(Pace(here=1, there=1e-3).events_to_lend(len(ROWS), 5))
    assert (both.requests, both.rows_here) == (1, 5)

    pace = Pace(here=1, there=1000)
    lent = [pace.events_to_lend(len(ROWS), 5) for _ in range(30)]
    assert lent[0] == 0 < lent[-1]


def test_a_gpu_of_the_workers_own_speed_gets_a_little_under_half():
    assert 400 < Pace(here=1e-3, there=1e-3).events_to_lend(1000, 5) < 500


def test_little_work_is_not_lent():
    assert Pace(here=1e-5).events_to_lend(500, 5) == 0  # 5 ms in all
    assert Pace(here=1e-7).events_to_lend(10**7, 5) == 0  # less than sending the rows takes


def test_a_call_that_is_mostly_padding_does_not_make_the_worker_seem_slow():
    pace = Pace(here=1e-6)
    pace.timed_here(lambda: time.sleep(0.001) or np.zeros(3), draws=1)
    assert pace.here == 1e-6


def scaled(models, event_id, values):
    BATCHES.append(len(event_id))
    FIRST_MAY_END.wait()
    return values * event_id[:, None]


BATCHES, FIRST_MAY_END = [], threading.Event()


def test_requests_that_arrive_during_a_batch_make_up_the_next():
    async def ask(server, event_id):
        rows = pickle.dumps([event_id, np.ones((len(event_id), 2))])
        return pickle.loads(await server.answer(pickle.dumps((scaled, "models")), rows))

    async def all_at_once():
        server = Server()
        asyncio.get_running_loop().call_later(0.05, FIRST_MAY_END.set)
        return await asyncio.gather(*(ask(server, part) for part in parts))

    parts = np.split(ROWS, [3, 10, 50])
    for part, answer in zip(parts, asyncio.run(all_at_once()), strict=True):
        np.testing.assert_array_equal(answer, np.column_stack([part, part]))
    assert BATCHES == [3, 100]


def test_outside_a_worker_it_is_a_plain_call():
    assert with_gpus(lambda models, event_id: (models, event_id), "models", 3) == ("models", 3)


def doubled(fails_on_gpu, models, event_id):
    """Each id twice over, and whether that was worked out on the GPU's worker."""
    is_task = "Dask-Default" in threading.current_thread().name
    if fails_on_gpu and not is_task:
        raise RuntimeError("out of memory")
    time.sleep(1e-5 * len(event_id) * is_task)
    return np.column_stack([2 * event_id, np.full(len(event_id), not is_task)])


def test_on_a_cluster_the_gpu_helps_until_it_fails_and_is_named(monkeypatch):
    def task(fails_on_gpu):
        call = partial(with_gpus, partial(doubled, fails_on_gpu), "models", np.arange(20_000))
        call()  # this tells the worker how slow it is
        return call()

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    workers = {
        name: {"cls": Worker, "options": loopback | {"nthreads": 1, "resources": resources}}
        for name, resources in {"cpu": {}, "gpu": {"GPU": 1}}.items()
    }
    with (
        SpecCluster(workers, {"cls": Scheduler, "options": loopback}) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.register_plugin(Gpus())
        for _ in range(2):  # the first task does not wait for a busy scheduler
            helped = client.submit(task, False, workers="cpu", pure=False).result()
        with pytest.warns(UserWarning, match="without the GPU worker .*out of memory"):
            alone = client.submit(task, True, workers="cpu").result()
    assert helped[:, 1].any() and not alone[:, 1].any()
    for outputs in (helped, alone):
        np.testing.assert_array_equal(outputs[:, 0], 2 * np.arange(20_000))
