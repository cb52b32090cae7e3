"""The reconstruction on one worker, alone and beside a second, which may be labelled as a GPU's.

    python benchmarks/mixed_pool.py [--repeats 3]

The labelled worker has only a core, so a pool with it should be as fast as one with a second plain
worker. Each figure is the mean of some runs, with its error. This needs two idle cores.
"""

import argparse
import contextlib
import io
import logging
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from distributed import Client, Nanny, Scheduler, SpecCluster

import hwwbell
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.processors.scheduling.cluster import connect
from hwwbell.samples.patterns import list_files

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
SAMPLES = {"hww": "hww", "ww": "ww", "ttbar": "ttbar", "ztautau": "ztautau_boosted"}
POOLS = {"alone": [{}], "a plain worker": [{}, {}], "a labelled worker": [{}, {"GPU": 1}]}
"""The resources of each worker."""
JOBS = {
    "1 draw an event": (16, {}),
    "16 draws": (3, {"samples": 16}),
    "`stepwise`": (3, {"stepwise": True}),
}
"""The most files of a sample, and the settings. Each job has to take seconds, as Coffea looks for
finished tasks only ten times a second."""


def configuration(files, settings):
    samples = {
        sample: {"datasets": [{"files": list_files([f"bundled:{name}"])[:files]}]}
        for sample, name in SAMPLES.items()
    }
    samples["hww"]["role"] = "signal"
    return hwwbell.load_config("clean", samples=samples, reconstruction={"tag": "hww"} | settings)


def seconds(client, config, cache):
    selected = select(client, config, list_inputs(config), cache)
    shutil.rmtree(cache / "reconstruct", ignore_errors=True)
    start = time.perf_counter()
    histograms.reconstruct(client, config, selected, cache)
    return time.perf_counter() - start


def times_in_pool(resources, cache, repeats):
    """The times of each job: (job, repeat). A first run, which loads the networks, is left out."""
    options = LOOPBACK | {"nthreads": 1, "silence_logs": logging.CRITICAL}
    workers = {
        number: {"cls": Nanny, "options": options | {"resources": own}}
        for number, own in enumerate(resources)
    }
    scheduler = {"cls": Scheduler, "options": LOOPBACK | {"dashboard": False}}
    with (
        SpecCluster(workers, scheduler, silence_logs=logging.CRITICAL) as cluster,
        Client(cluster) as client,
        connect(client),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        configs = [configuration(*job) for job in JOBS.values()]
        return np.array(
            [[seconds(client, x, cache) for _ in range(repeats + 1)][1:] for x in configs]
        )


def main(repeats):
    with tempfile.TemporaryDirectory() as folder:
        alone, *pools = (times_in_pool(x, Path(folder), repeats) for x in POOLS.values())
    print(
        f"| cDDPM | alone | times as fast with {' | with '.join(list(POOLS)[1:])} |\n{'|---' * 4}|"
    )
    for job, name in enumerate(JOBS):
        ratios = [alone[job] / pool[job] for pool in pools]
        speeds = [f"{x.mean():.2f} ± {x.std(ddof=1) / np.sqrt(repeats):.2f}" for x in ratios]
        print(f"| {name} | {alone[job].mean():.1f} s | {' | '.join(speeds)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    main(parser.parse_args().repeats)
