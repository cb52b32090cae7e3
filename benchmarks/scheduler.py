"""What a chunk costs the driver and the scheduler, from files to histograms.

    python benchmarks/scheduler.py [--workers 16] [--chunks-per-worker 40]

That is the proportion of 10^9 events on 500 workers. The workers are light: they share one other
process, on loopback, and each chunk is a file of 50 events. They take far longer than a real
cluster would, so what costs by the second and not by the event is turned off: heartbeats, Dask's
monitors, the progress bar and the watchdog.
"""

import argparse
import asyncio
import logging
import multiprocessing
import tempfile
import time
from pathlib import Path

import dask
import distributed
import hist
import numpy as np
from coffea.processor import DaskExecutor, _dask as progress_bars
from distributed import Client, LocalCluster, Worker

import hwwbell
from hwwbell.analysis.stages import histograms, tuning
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.processors.scheduling import watchdog
from hwwbell.processors.scheduling.cluster import connect
from hwwbell.samples import record
from hwwbell.samples.patterns import list_files

EVENTS = 50
FEW = 4
"""What a run of so many chunks costs is taken off: it does not grow with the events."""
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
SAMPLES = {"hww": "hww", "ww": "ww", "ttbar": "ttbar", "ztautau": "ztautau_boosted"}


def light_workers(address, count):
    async def serve():
        options = {"nthreads": 1, "memory_limit": 0, "dashboard": False} | LOOPBACK
        workers = await asyncio.gather(*(Worker(address, **options) for _ in range(count)))
        await workers[0].finished()

    logging.disable(logging.CRITICAL)
    asyncio.run(serve())


def configuration(folder, chunks, size):
    """The analysis of four samples, with its regions, tests and variations, on small files."""
    samples = {}
    for sample, name in SAMPLES.items():
        written = 0
        for path in list_files([f"bundled:{name}"]):
            events, metadata = record.read_table(path), record.read_metadata(path)
            for first in range(0, len(events) - size, size)[: chunks // 4 - written]:
                part = events[first : first + size]
                record.write_table(folder / sample / f"{written}.parquet", part, metadata)
                written += 1
        samples[sample] = {"datasets": [{"files": f"{folder / sample}/*.parquet"}]}
    samples["hww"]["role"] = "signal"
    return hwwbell.load_config("default", samples=samples)


def chain(client, config):
    with tempfile.TemporaryDirectory() as cache:
        selected = select(client, config, list_inputs(config), Path(cache))
        histograms.fill(
            client, config, histograms.reconstruct(client, config, selected, Path(cache))
        )


def one_histogram(chunk):
    return {"count": hist.new.Reg(10, 0, 1).Double()}


def stop_clocks(dask_scheduler):
    for name, clock in dask_scheduler.periodic_callbacks.items():
        if name != "stealing":
            clock.stop()


def measured(cluster, function, *arguments):
    """This process's CPU time in ms, and the number of tasks."""
    start, tasks = time.process_time(), cluster.scheduler.n_tasks
    function(*arguments)
    return np.array([1000 * (time.process_time() - start), cluster.scheduler.n_tasks - tasks])


def main(workers, chunks):
    tuning.MAX_EVENTS = chunks * EVENTS // 8  # the tuning thins samples, as it does large ones
    dask.config.set({"distributed.worker.profile.enabled": False})
    distributed.scheduler.heartbeat_interval = lambda workers: 600
    watchdog.SECONDS_BETWEEN_LOOKS, progress_bars.progress = 600, lambda *_, **__: None
    options = {"scheduler_kwargs": {"dashboard": False}, "silence_logs": logging.CRITICAL}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=0, scheduler_sync_interval=600, **LOOPBACK, **options) as cluster,
        Client(cluster) as client,
    ):
        arguments = cluster.scheduler_address, workers
        process = multiprocessing.get_context("spawn").Process(
            target=light_workers, args=arguments, daemon=True
        )
        process.start()
        few = configuration(Path(folder, "few"), FEW, 2000)  # enough to fill every histogram
        many = configuration(Path(folder, "many"), chunks, EVENTS)
        client.wait_for_workers(workers)
        client.run_on_scheduler(stop_clocks)
        with connect(client):
            coffea = DaskExecutor(client=client)
            chain(client, few)  # the imports
            ours = measured(cluster, chain, client, many) - measured(cluster, chain, client, few)
            theirs = measured(cluster, coffea, range(chunks - FEW), one_histogram, None)
        logging.disable(logging.CRITICAL)
        process.kill()

    print(f"| {chunks} chunks on {workers} workers | tasks a chunk | ms a chunk |\n|---|---|---|")
    rows = {"hwwbell: select, reconstruct, tune and histogram": ours}
    rows["Coffea's executor: one pass that fills nothing"] = theirs
    for name, sums in rows.items():
        milliseconds, tasks = sums / (chunks - FEW)
        print(f"| {name} | {tasks:.2f} | {milliseconds:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--chunks-per-worker", type=int, default=40)
    given = parser.parse_args()
    main(given.workers, given.workers * given.chunks_per_worker)
