"""Events per second of each reader, to the event record, beside a library that only loads the data.

    python benchmarks/readers.py NANOAOD.root ATLAS.root EVENTS.lhe.gz DELPHES.root

Each file is read as it is, and then repeated into a large one where its format can be written.
"""

import gzip
import sys
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pylhe
import uproot

import hwwbell
from hwwbell.samples.formats.columns import Batch
from hwwbell.samples.formats.opening import open_table, recognise
from hwwbell.samples.formats.settings import Reading

LARGE = 200_000


def ours(path):
    (source,) = hwwbell.open_files([path])
    return sum(len(events) for events in source.stream(source.ranges(50_000)))


def branches_read(path, reading=None):
    names, reading = {}, reading or Reading()
    with open_table(str(path), reading) as table:
        batch = next(table.batches([(0, 1)]))
        recognise(table, reading).convert(
            Batch(table, 0, 1, lambda x: names.setdefault(x, batch.read(x)))
        )
        return table.tree_name, list(names)


def compare(label, path, peer_name, peer):
    seconds = []
    for function in (ours, peer):
        times = []
        for _ in range(2):
            start = time.perf_counter()
            function(path)
            times.append(time.perf_counter() - start)
        seconds.append(min(times))
    events = hwwbell.open_files([path])[0].events
    speed = f"{events / seconds[0]:9,.0f}/s, {seconds[1] / seconds[0]:.2f}x the rate of {peer_name}"
    print(f"{label:<8} {events:>8,} events {speed}")


def root_file(label, path, large):
    tree, names = branches_read(path)

    def bare(path):
        return uproot.open(path)[tree].arrays(filter_name=names)

    compare(label, path, "uproot", bare)
    if large:
        extra = ["luminosityBlock", "channelNumber", "XSection", "SumWeights"]
        events = uproot.open(path)[tree].arrays(filter_name=names + extra)
        events = events[np.random.default_rng(0).integers(len(events), size=LARGE)]
        with uproot.recreate(large) as file:
            file.mktree(tree, {name: events[name].type.content for name in events.fields})
            for start in range(0, LARGE, 10_000):
                file[tree].extend(
                    {name: events[name][start : start + 10_000] for name in events.fields}
                )
        compare(label, large, "uproot", bare)


if __name__ == "__main__":
    nanoaod, atlas, lhe, delphes = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        root_file("NanoAOD", nanoaod, folder / "nano.root")
        root_file("ATLAS", atlas, folder / "atlas.root")
        root_file("Delphes", delphes, None)

        header, tag, rest = gzip.decompress(lhe.read_bytes()).partition(b"</init>")
        body, closing, _ = rest.partition(b"</LesHouchesEvents>")
        (folder / "large.lhe").write_bytes(header + tag + 5 * body + closing)
        for path in (lhe, folder / "large.lhe"):
            compare(
                "LHE", path, "pylhe", lambda x: sum(1 for _ in pylhe.LHEFile.fromfile(x).events)
            )

        columns = [f"p_l_{i}_{x}" for i in (1, 2) for x in "Exyz"] + ["mpx", "mpy", "Event.Type"]
        for rows in (1000, LARGE):
            values = np.random.default_rng(0).normal(0, 30, (rows, len(columns)))
            pd.DataFrame(values, columns=columns).to_csv(folder / "table.csv", index=False)
            compare("CSV", folder / "table.csv", "pandas", pd.read_csv)

        for path in [hwwbell.open_files(["bundled:hww"])[0].path]:
            compare("Parquet", path, "awkward", ak.from_parquet)
