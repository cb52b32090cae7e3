"""Time `init`, the fingerprints and the reading of files behind a web server on this machine.

Usage: python benchmarks/remote_files.py

The server waits `LATENCY` before each answer and gives no ETag. It runs in this process, so the CPU
times include its work.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import hwwbell
from hwwbell.analysis.stages.inputs import list_inputs

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import nano_analysis
import open_data_files
from web_server import Server, serving

LATENCY = 0.03  # seconds
BASKET = 10_000  # events
UNUSED_BYTES = 400
"""The bytes of each event that no analysis reads."""


def timed(label: str, work: Callable[[], object], server: Server) -> None:
    """Print the time, the requests and the bytes that some `work` takes."""
    server.requests, server.sent = [], 0
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    traffic = f"{len(server.requests):5} requests {server.sent / 1e6:6.1f} MB"
    print(f"{label:44} {wall:5.1f} s {cpu:5.1f} s of CPU {traffic}", flush=True)


def many_files(server: Server, paths: list[str], count: int) -> None:
    """Time the steps that ask for each of `count` files. All but a few are links to one file."""
    folder, top = server.folder, Path(paths[2])
    links = [top.with_name(f"{count}_{number}.root") for number in range(count - len(paths))]
    for link in links:
        (folder / link).hardlink_to(folder / top)
    (folder / "urls.txt").write_text("\n".join(f"{server.url}/{x}" for x in (*paths, *links)))
    reading = hwwbell.Reading(luminosity_mask=folder / "mask.json")
    init = partial(hwwbell.init, folder / str(count), folder / "urls.txt", reading=reading)
    timed(f"init, {count} files", init, server)
    config = hwwbell.load_config(folder / str(count) / "analysis.yaml")
    timed(f"fingerprints, {count} files", partial(list_inputs, config), server)


def one_file(server: Server, count: int) -> None:
    """Time the reading of a file of `count` events, from the disk and from the server."""
    noise = np.random.default_rng(0).integers(2**63, size=(count, UNUSED_BYTES // 8))
    events = nano_analysis.nano_events(0, count=count) | {"Unused": ak.from_regular(noise)}
    path = server.folder / f"{count}.root"
    with uproot.recreate(path) as file:
        types = {name: ak.Array(values).type.content for name, values in events.items()}
        tree = file.mktree("Events", types, field_name="{}_{}".format)
        for start in range(0, count, BASKET):
            tree.extend({name: values[start : start + BASKET] for name, values in events.items()})
    for place, name in {"disk": path, "server": f"{server.url}/{path.name}"}.items():
        label = f"inspect, {count} events, {path.stat().st_size / 1e6:.0f} MB, {place}"
        timed(label, partial(hwwbell.inspect, name), server)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, serving(Path(scratch)) as running:
        running.latency, written = LATENCY, open_data_files.write_cms(Path(scratch), 3000)
        Path(scratch, "mask.json").write_text('{"278820": [[1, 9]], "281613": [[1, 9]]}')
        for files in (8, 800):
            many_files(running, written, files)
        for size in (10_000, 500_000):
            one_file(running, size)
