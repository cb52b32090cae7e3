"""The time and memory of the steps that need all events at once, at one and ten times a size.

    python benchmarks/large_inputs.py [--parts tuning repeats unblinding] [--sizes 1 10]

The tuning has 60 detector shifts, and a size is a multiple of 20 shards of four samples.
The search for repeated data has two streams that share half of their events, and a size is a
multiple of two million preselected events. The checks before unblinding have two periods, and a
size is the number of shards of each sample in each, as far as the bundle goes. Times are CPU times
of all processes together.
"""

import argparse
import os
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import awkward as ak
import numpy as np
import psutil

import hwwbell
from hwwbell.analysis.stages import histograms, repeats, tuning
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.processors.scheduling.cluster import connect
from hwwbell.samples import record
from hwwbell.samples.patterns import list_files

SAMPLES = {"hww": "hww", "ww": "ww", "ttbar": "ttbar", "ztautau": "ztautau_boosted"}
COPIES = 20
TABLES, EVENTS_PER_TABLE = 100, 20_000


@contextmanager
def measured(client, title):
    """Print the CPU time of the block, and the largest memory of a worker during it."""
    workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
    memory, done = [[x.memory_info().rss for x in workers]], threading.Event()

    def watch():
        while not done.wait(0.05):
            memory.append([x.memory_info().rss for x in workers])

    def clocks():
        return np.array([time.process_time(), *client.run(time.process_time).values()])

    threading.Thread(target=watch, daemon=True).start()
    start = clocks()
    yield
    seconds = clocks() - start
    done.set()
    busiest = seconds[1:].max() / seconds[1:].sum()
    print(f"| {title} | {seconds.sum():.1f} s | {busiest:.0%} | {np.max(memory) / 1e9:.2f} GB |")


def configuration():
    samples = {}
    for name, bundled in SAMPLES.items():
        samples[name] = {"datasets": [{"files": list_files([f"bundled:{bundled}"])[0]}]}
    samples["hww"]["role"] = "signal"
    shifts = {f"met_{i}": {"kind": "met_scale", "size": 0.001 * (i + 1)} for i in range(30)}
    tests = hwwbell.load_config("clean").tests[:1]
    return hwwbell.load_config(
        "clean", samples=samples, variations=shifts, tests=tests, state=None, models="bundled"
    )


def time_tuning(client, folder, sizes):
    """A larger size has each table several times, which costs what new events would."""
    config = configuration()
    selected = select(client, config, list_inputs(config), folder)
    tables = histograms.reconstruct(client, config, selected, folder)
    tuning.tune_scores(client, config, tables)  # the imports
    for size in sizes:
        repeated = [table for table in tables for _ in range(COPIES * size)]
        events = sum(table.rows for table in repeated) // 61
        with measured(client, f"tuning on {events:,} events with 60 shifts"):
            tuning.tune_scores(client, config, repeated)


def time_repeats(client, folder, sizes):
    config = configuration()
    selected = select(client, config, list_inputs(config), folder)
    chunk, dataset = selected.nominal("ww")[0], replace(selected.inputs[1], role="data")
    events = record.read_table(chunk.url, repeats.LEPTONS)
    events = ak.to_packed(events[np.arange(EVENTS_PER_TABLE) % len(events)])
    entry = np.arange(EVENTS_PER_TABLE)
    for size in sizes:
        chunks, sources = [], []
        for number in range(size * TABLES):
            stream, place = divmod(number, size * TABLES // 2)
            ids = (entry + (place + stream * size * TABLES // 4) * len(entry)).astype(np.uint64)
            events["event_id"], events["entry"], events["content"] = ids, entry, ids
            stem = str(folder / f"data_{number}")
            chunks.append(replace(chunk, origin=stem, stem=stem, rows=len(entry)))
            sources.append(SimpleNamespace(path=stem, header=SimpleNamespace(numbered=True)))
            record.write_table(chunks[-1].url, events, {})
        with measured(client, f"repeats among {len(chunks) * len(entry):,} events of data"):
            repeats.mark_repeats(client, [replace(dataset, sources=sources)], [chunks])
        assert sum(len(x.repeated) for x in chunks) == len(chunks) * len(entry) // 4


def time_unblinding(client, folder, sizes):
    """Each check follows a plain run in the same folder, as it does for a user."""
    for size in sizes:
        samples = {}
        for name, bundled in SAMPLES.items():
            paths = list_files([f"bundled:{bundled}"])[: 2 * size]
            datasets = [
                {"files": paths[i::2], "period": x} for i, x in enumerate(("early", "late"))
            ]
            samples[name] = {
                "role": "signal" if name == "hww" else "background",
                "datasets": datasets,
            }
        periods = {"early": {"luminosity": 60}, "late": {"luminosity": 79}}
        tests = hwwbell.load_config("clean").tests[:1]
        settings = {"samples": samples, "periods": periods, "tests": tests, "state": None}
        config, out = partial(hwwbell.load_config, "clean", **settings), folder / f"run_{size}"
        events = sum(
            x.events
            for own in samples.values()
            for dataset in own["datasets"]
            for x in hwwbell.open_files(dataset["files"])
        )
        with measured(client, f"a run on {events:,} events"):
            hwwbell.run(config(), out, cluster=client)
        with measured(client, "then `study periods`"):
            hwwbell.study("periods", config(), out, cluster=client)
        with measured(client, "then `score.frozen`"):
            hwwbell.run(config(score={"frozen": out}), out, cluster=client)
        with measured(client, "then `inject`"):
            hwwbell.run(config(score={"frozen": out}, inject={"alpha": 0.5}), out, cluster=client)


if __name__ == "__main__":
    parts = {"tuning": time_tuning, "repeats": time_repeats, "unblinding": time_unblinding}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 10])
    given = parser.parse_args()
    print("| step | CPU time | on the busier of two workers | largest worker |\n|---|---|---|---|")
    for part in given.parts:
        with tempfile.TemporaryDirectory() as cache, connect(workers=2) as cluster:
            parts[part](cluster, Path(cache), given.sizes)
