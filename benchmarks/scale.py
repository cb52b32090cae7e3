"""Selection and the whole chain on many files, beside uproot, Coffea and the paper's recipe.

    python benchmarks/scale.py EVENTS.root [--files 200] [--parts peers chain workers]

EVENTS.root is a Delphes or NanoAOD file of about 50,000 events, which is linked under so many
names. NanoAOD is read without identification or trigger, so that more of it is selected.
"""

import argparse
import os
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import plain
import psutil
from readers import branches_read

import hwwbell
from hwwbell.analysis.stages import histograms, repeats, selection as selection_stage
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.processors.scheduling.cluster import connect

READING = hwwbell.Reading().unselected()


def allow_copies(*arguments):
    """The files are copies on purpose. The search for copies still runs, and takes its time."""
    with suppress(hwwbell.HwwbellError):
        repeats.refuse_copies(*arguments)


def configuration(name, paths):
    """The named analysis, with the files as its WW sample."""
    base = hwwbell.load_config(name)
    samples = base.model_dump(exclude_unset=True)["samples"]
    dataset = {"files": paths, "cross_section": 2.8, "sum_of_weights": "events"}
    samples["ww"] = {"datasets": [dataset | {"reading": READING}]}
    return hwwbell.load_config(name, samples=samples, models="bundled")


@contextmanager
def measured(client):
    """Notes the wall time, this process's CPU time, and the largest memory in each half."""
    workers = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
    noted, memory, done = {}, [], threading.Event()

    def watch():
        while not done.wait(0.1):
            memory.append(
                [max(x.memory_info().rss for x in y) for y in (workers, [psutil.Process()])]
            )

    threading.Thread(target=watch, daemon=True).start()
    start, cpu = time.perf_counter(), time.process_time()
    yield noted
    noted |= {"seconds": time.perf_counter() - start, "cpu": time.process_time() - cpu}
    done.set()
    halves = [part or [[0, 0]] for part in (memory[: len(memory) // 2], memory[len(memory) // 2 :])]
    noted["memory"] = "; ".join(
        f"{name} "
        + " then ".join(f"{max(x[i] for x in part) / 1e9:.2f}" for part in halves)
        + " GB"
        for i, name in enumerate(("worker", "driver"))
    )


def selection(client, paths):
    config = configuration("paper", paths)
    listed = [x for x in list_inputs(config) if x.sample == "ww"]
    config = config.model_copy(update={"yields": None})
    with tempfile.TemporaryDirectory() as cache, measured(client) as noted:
        selected = select(client, config, listed, Path(cache))
    scale = selected.chunks[0].dataset.scale
    noted["preselected"] = selected.cutflow[""]["electron and muon"]["ww"][0] / scale
    return noted


def chain(client, name, paths):
    config = configuration(name, paths)
    with tempfile.TemporaryDirectory() as cache, measured(client) as noted:
        selected = select(client, config, list_inputs(config), Path(cache))
        tables = histograms.reconstruct(client, config, selected, Path(cache))
        histograms.fill(client, config, tables)
    return noted | {"chunks": len(selected.chunks)}


def side_by_side(client, paths, tree, names):
    ours = selection(client, paths)
    with measured(client) as bare:
        client.gather(client.map(plain.read_branches, paths, tree=tree, names=names, pure=False))
    with measured(client) as coffea:
        coffea |= plain.run_coffea(client, paths, tree)
    return ours, bare, coffea


def peers(client, paths, size):
    """The peers run on the workers that hwwbell has set up, and gain from that too."""
    tree, names = branches_read(paths[0], READING)
    side_by_side(client, paths[:2], tree, names)
    for count, attempts in ((1, 7), (len(paths), 1)):
        tries = [side_by_side(client, paths[:count], tree, names) for _ in range(attempts)]
        ours, bare, coffea = (min(x, key=lambda y: y["seconds"]) for x in zip(*tries, strict=True))
        print(
            f"select {count} files: {count * size / ours['seconds']:,.0f} events/s, "
            f"{ours['seconds'] / bare['seconds']:.2f}x uproot's time, "
            f"{coffea['seconds'] / ours['seconds']:.2f}x plain Coffea's rate; {ours['memory']}; "
            f"{coffea['preselected']:,} events are preselected, "
            f"with a weight of {ours['preselected']:,.0f}"
        )
    return coffea["seconds"], coffea["selected"]


def whole(client, paths, size, coffea_seconds, selected):
    """The paper's recipe is plain Coffea and its sampler, which is timed on a few events."""
    sampler = client.submit(plain.papers_sampler_seconds).result()
    recipe = coffea_seconds + selected * sampler / len(client.nthreads())
    chain(client, "default", paths[:2])
    for name in ("paper", "default"):
        ours = chain(client, name, paths)
        print(
            f"files to histograms, {name}: {ours['seconds']:.0f} s, "
            f"{len(paths) * size / ours['seconds']:,.0f} events/s, {recipe / ours['seconds']:.0f}x "
            f"the paper's recipe; {ours['memory']}; "
            f"{1000 * ours['cpu'] / ours['chunks']:.1f} ms of driver and scheduler per chunk"
        )


def scaling(paths):
    seconds = []
    for workers in (1, 2):
        with connect(workers=workers) as client:
            chain(client, "paper", paths[:2])
            seconds.append(chain(client, "paper", paths)["seconds"])
    print(f"two workers are {seconds[0] / seconds[1]:.2f}x as fast as one")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--parts", nargs="+", default=["peers", "chain", "workers"])
    given = parser.parse_args()
    selection_stage.refuse_copies = allow_copies
    size = hwwbell.open_files(given.file, READING)[0].events
    with tempfile.TemporaryDirectory(dir=given.file.parent) as folder:
        paths = [str(Path(folder, f"{i}.root").resolve()) for i in range(given.files)]
        for path in paths:
            os.link(given.file, path)
        if {"peers", "chain"} & set(given.parts):
            with connect(workers=2) as client:
                baseline = peers(client, paths, size)
                if "chain" in given.parts:
                    whole(client, paths, size, *baseline)
        if "workers" in given.parts:
            scaling(paths)
