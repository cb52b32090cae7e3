"""Draws per second of `hwwbell reconstruct` and `hwwbell.reconstruct`, against the paper's network.

    python benchmarks/sampler.py [--generators .generators]

Both sides get the same two CPU cores, and are timed by the wall clock. A command's time runs from
the start of its process to its end. A function's leaves out the imports. Only preselected events
count. The paper's network gets its best batch size and use of the cores, and pays for neither
start-up nor files; it is untrained, which does not change its cost. The generators' `hadd` makes
the Delphes file.
"""

import argparse
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import awkward as ak
import pyarrow.parquet as pq
import torch
from timings import COMMAND, repeated

import hwwbell
from hwwbell.models.diffusion import AncestralDiffusion
from hwwbell.processors.scheduling.local import keep_freed_memory

CORES, PAPER_STEPS = 2, 1000
BATCHES = (64, 256, 512, 1024, 2048, 8192)
TIMED_ROWS = 16_384
"""All of the paper's steps cost the same, so only so many events times steps are timed."""
REPEATS = 2
DELPHES = Path(__file__).parents[1] / "tests/data/hww_delphes.root"


def seconds(function):
    """The result, and the shortest time."""
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return result, min(times)


def paper_rate(batch, side_by_side, *, fused=False):
    """Draws per second, with so many batches at once, which share the cores."""
    steps = TIMED_ROWS // batch
    network = AncestralDiffusion(16, 6, 512, 4, steps).eval()
    if fused:
        network.use(torch.float32)

    @torch.inference_mode()
    def sample(inputs):
        return network.predict(inputs, lambda _: torch.randn(batch, 6))

    threads = {"initializer": torch.set_num_threads, "initargs": (CORES // side_by_side,)}
    with ThreadPoolExecutor(side_by_side, **threads) as pool:
        _, took = seconds(lambda: list(pool.map(sample, torch.randn(side_by_side, batch, 16))))
    torch.set_num_threads(CORES)
    return side_by_side * batch * (steps / PAPER_STEPS) / took


def command(folder, files, samples):
    output = folder / "angles.parquet"
    line = [COMMAND, "reconstruct", files, "-o", output, "--samples", str(samples)]
    subprocess.run(line, check=True, capture_output=True)
    return samples * pq.read_metadata(output).num_rows


def function(events, samples, **settings):
    return samples * len(hwwbell.reconstruct(events, "bundled", samples=samples, **settings))


def cases(folder, generators):
    """What is called, its input, the draws per event, and a function that gives all its draws."""
    repeated("hww", folder, 30)
    files = [("`bundled:hww`", "bundled:hww", 21)]
    if generators:
        line = [generators / "bin/hadd", folder / "delphes.root", *150 * [DELPHES]]
        subprocess.run(line, check=True, capture_output=True)
        files.append(("Delphes, 24,000 events", folder / "delphes.root", 301))
    files.append(("480 files, 3.9 million events", folder / "hww/*.parquet", 1))
    files.append(("160 files, 1.3 million events", folder / "hww/*_?.parquet", 1))
    files.append(("`bundled:hww`", "bundled:hww", 1))
    for name, path, samples in files:
        yield "command", name, samples, partial(command, folder, path, samples)
    array = ak.concatenate([x.read(0, x.events) for x in hwwbell.open_files("bundled:hww")])
    yield "function", "`bundled:hww`", 1, partial(function, "bundled:hww", 1)
    yield "function", "an array of those", 1, partial(function, array, 1)
    yield "function", "that array", 8, partial(function, array, 8)
    fast = partial(function, array, 8, precision="fastest")
    yield "function, `precision` fastest", "that array", 8, fast
    slow = partial(function, array[: len(array) // 4], 1, stepwise=True)
    yield "function, `stepwise`", "a quarter of it", 1, slow


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--generators", type=Path, help="an environment with ROOT")
    generators = parser.parse_args().generators
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    os.environ.update(CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS=str(CORES))
    with tempfile.TemporaryDirectory() as folder:
        ours = [(*case, *seconds(run)) for *case, run in cases(Path(folder), generators)]
    keep_freed_memory()  # as the command does
    paper, batch = max((paper_rate(n, ways), n) for n in BATCHES for ways in (1, CORES))
    fused, its_batch = max((paper_rate(n, CORES, fused=True), n) for n in BATCHES)

    print("| call | input | draws per event | time | draws/s | × the paper's |")
    print("|---|---|---|---|---|---|")
    print(f"| the paper's network, 1000 steps | batches of {batch} | 1 | | {paper:.0f} | |")
    figures = f"{fused:.0f} | {fused / paper:.1f}"
    print(f"| the same, on hwwbell's kernels | batches of {its_batch} | 1 | | {figures} |")
    for call, name, samples, draws, took in ours:
        figures = f"{took:.1f} s | {round(draws / took, -3):,.0f} | {draws / took / paper:,.0f}"
        print(f"| {call} | {name} | {samples} | {figures} |")


if __name__ == "__main__":
    main()
