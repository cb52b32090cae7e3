"""The reconstruction on one worker, alone and beside one that is labelled as having a GPU.

    python benchmarks/mixed_pool.py [--repeats 4]

The labelled worker has only a core, so at best it halves the networks' time. The other cases are
the worst: a GPU that is slow to answer, and one that never does. The cases take turns, and each
figure is the mean ratio of neighbouring runs, with its error. This needs two idle cores.
"""

import argparse
import asyncio
import contextlib
import io
import logging
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from distributed import Client, Nanny, Scheduler, SpecCluster

import hwwbell
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.processors.scheduling import gpus
from hwwbell.processors.scheduling.cluster import connect
from hwwbell.samples.patterns import list_files

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
SAMPLES = {"hww": "hww", "ww": "ww", "ttbar": "ttbar", "ztautau": "ztautau_boosted"}
DELAYS = {
    "a labelled worker": 0,
    "one that answers 0.2 s late": 0.2,
    "one that never does": None,
}
JOBS = {
    "1 draw an event": (16, {}),
    "16 draws": (3, {"samples": 16}),
    "`stepwise`": (3, {"stepwise": True}),
}
"""The most files of a sample, and the settings. Each job has to take seconds, as Coffea looks for
finished tasks only ten times a second."""


def answer_late(delay, dask_worker):
    """Also answer the requests that still wait, so that the next case can make its own."""

    async def late(call, rows):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ended.wait(), delay)
        return await server.answer(call, rows)

    getattr(dask_worker, "case_ended", asyncio.Event()).set()
    server, ended = gpus.Server(), asyncio.Event()
    dask_worker.handlers[gpus.NAME], dask_worker.case_ended = late, ended


def keep_to_core(core):
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, {core})


def ignore_gpus(is_ignored, dask_worker):
    plugin = dask_worker.plugins[gpus.NAME]
    plugin.servers, plugin.last_look = [], float("inf" if is_ignored else "-inf")


def seconds(client, job, *, alone, delay=0):
    config, selected, cache = job
    client.run(ignore_gpus, alone)
    client.run(answer_late, delay)
    shutil.rmtree(cache / "reconstruct", ignore_errors=True)
    time.sleep(0.2)  # for the answers to the case before
    start = time.perf_counter()
    histograms.reconstruct(client, config, selected, cache)
    return time.perf_counter() - start


def row(client, job, repeats):
    """The time alone, and how many times as fast each of the mixed pools is."""
    seconds(client, job, alone=False)  # both workers load the networks
    cases = [{"alone": True}, *({"alone": False, "delay": x} for x in DELAYS.values())]
    times = np.empty((repeats, len(cases)))
    for repeat in range(repeats):
        for case in np.roll(range(len(cases)), repeat):  # so that no case is always the first
            times[repeat, case] = seconds(client, job, **cases[case])
    alone = times[:, :1]
    ratios = alone / times[:, 1:]
    errors = ratios.std(axis=0, ddof=1) / np.sqrt(repeats)
    speeds = [
        f"{x:.2f} ± {error:.2f}" for x, error in zip(ratios.mean(axis=0), errors, strict=True)
    ]
    return [f"{np.mean(alone):.1f} s", *speeds]


def configuration(files, settings):
    samples = {
        sample: {"datasets": [{"files": list_files([f"bundled:{name}"])[:files]}]}
        for sample, name in SAMPLES.items()
    }
    samples["hww"]["role"] = "signal"
    return hwwbell.load_config("clean", samples=samples, reconstruction={"tag": "hww"} | settings)


def main(repeats):
    options = LOOPBACK | {"nthreads": 1, "silence_logs": logging.CRITICAL}
    workers = {
        name: {"cls": Nanny, "options": options | {"resources": resources}}
        for name, resources in {"plain": {}, "labelled": {gpus.GPU: 1}}.items()
    }
    scheduler, rows = {"cls": Scheduler, "options": LOOPBACK | {"dashboard": False}}, {}
    with (
        tempfile.TemporaryDirectory() as folder,
        SpecCluster(workers, scheduler, silence_logs=logging.CRITICAL) as cluster,
        Client(cluster) as client,
        connect(client),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        # The plain worker has a core to itself, as it would on a machine of its own.
        first, second = sorted(os.sched_getaffinity(0))[:2]
        client.run(keep_to_core, first, workers=[cluster.workers["plain"].worker_address])
        client.run(keep_to_core, second, workers=[cluster.workers["labelled"].worker_address])
        keep_to_core(second)
        for name, (files, settings) in JOBS.items():
            config = configuration(files, settings)
            job = config, select(client, config, list_inputs(config), Path(folder)), Path(folder)
            rows[name] = row(client, job, repeats)
    print(f"| cDDPM | alone | times as fast with {' | '.join(DELAYS)} |\n{'|---' * 5}|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=4)
    main(parser.parse_args().repeats)
