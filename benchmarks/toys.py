"""Profile-likelihood toys per second on one core: hwwbell, RooStats and pyhf on one workspace.

    python benchmarks/toys.py [WORKSPACE.json] [--generators .generators]

The default workspace is that of `hwwbell run paper`. Rates are per second of CPU time.
With --search, it times 20 toys of a made-up search instead, which has many regions of one bin and
yields that are fitted to zero.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyhf
from threadpoolctl import threadpool_limits

import hwwbell

OUR_TOYS, ROOSTATS_TOYS = 40_000, 1000

SHARES = {"signal": 0.15, "fakes": 0.4, "top": 0.2, "vv": 0.25, "ztt": 0.15, "other": 0.03}


def modifier(name, kind, data=None):
    return {"name": name, "type": kind, "data": data}


def systematics(random, events, largest):
    """A sample's share of 165 systematics. Every fifth has the size `largest`, and may empty it."""
    for number in np.flatnonzero(random.random(165) < 0.3):
        size = random.normal(0, 0.02 if number % 5 else largest)
        high, low = max(1 + size, 0), max(1 - size * random.uniform(-0.5, 1.5), 0)
        if number % 3:
            sides = {"hi_data": [events * high], "lo_data": [events * low]}
            yield modifier(f"syst{number}", "histosys", sides)
        else:
            sides = {"hi": max(high, 0.01), "lo": max(low, 0.01)}
            yield modifier(f"syst{number}", "normsys", sides)


def search_workspace():
    """Six control regions and 38 signal regions with about one event each: 216 parameters."""
    random, channels, observations = np.random.default_rng(0), [], []
    for region in range(44):
        is_control, samples = region < 6, []
        scale = random.uniform(30, 150) if is_control else random.lognormal(0.3, 1.2)
        for name, share in SHARES.items():
            events = scale * share * random.lognormal()
            modifiers = list(systematics(random, events, 0.02 if is_control else 0.7))
            if name == "signal":
                modifiers.append(modifier("mu", "normfactor"))
            else:
                error = events * random.uniform(0.05, 0.6)
                modifiers.append(modifier(f"mc{region}", "staterror", [error]))
            if name in ("top", "vv", "ztt"):
                modifiers.append(modifier(f"{name}{region % 2}", "normfactor"))
            samples.append({"name": name, "data": [events], "modifiers": modifiers})
        background = sum(sample["data"][0] for sample in samples[1:])
        channels.append({"name": f"region{region}", "samples": samples})
        observations.append({"name": f"region{region}", "data": [int(random.poisson(background))]})
    measurement = {"name": "search", "config": {"poi": "mu", "parameters": []}}
    return {"channels": channels, "observations": observations, "measurements": [measurement]}


def time_search():
    threadpool_limits(1)
    workspace, toys, start = search_workspace(), hwwbell.toys, time.process_time()
    found = toys(workspace, 20, workers=1)
    print(f"20 toys took {time.process_time() - start:.1f} s, and {found['failed']} failed.")


def output_of(*line):
    printed = subprocess.run(
        list(map(str, line)), check=True, capture_output=True, text=True
    ).stdout
    return json.loads(printed.splitlines()[-1])


def pyhf_rate(path, toys=10):
    workspace = pyhf.Workspace(json.loads(path.read_text()))
    model = workspace.model()
    config = model.config
    limits = config.suggested_init(), config.suggested_bounds(), config.suggested_fixed()
    null = pyhf.infer.mle.fixed_poi_fit(0, workspace.data(model), model)
    start = time.process_time()
    for toy in model.make_pdf(null).sample((toys,)):
        pyhf.infer.test_statistics.q0(0, toy, model, *limits)
    return toys / (time.process_time() - start)


def compare(path, generators, folder):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    threadpool_limits(1)
    hwwbell.toys(path, 1)  # imports are not part of the timing
    start = time.process_time()
    ours = hwwbell.toys(path, OUR_TOYS, workers=1)
    rate = OUR_TOYS / (time.process_time() - start)
    print("| fitter | toys/s | hwwbell is faster by | p-value |\n|---|---|---|---|")
    print(f"| hwwbell, {ours['failed']} failed | {rate:,.0f} | | {ours['p_value']:.3f} |")
    if generators:
        hwwbell.export(path, folder / "xml")
        script = Path(__file__).with_name("roofit.py")
        theirs = output_of(generators / "bin/python", script, folder / "xml", ROOSTATS_TOYS)
        roostats = ROOSTATS_TOYS / theirs["seconds"]
        print(f"| RooStats | {roostats:.0f} | {rate / roostats:.0f}× | {theirs['p_value']:.3f} |")
    slow = pyhf_rate(path)
    print(f"| pyhf | {slow:.1f} | {rate / slow:,.0f}× | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workspace", type=Path, nargs="?")
    parser.add_argument("--generators", type=Path, help="an environment with ROOT")
    parser.add_argument("--search", action="store_true", help="time a search with many regions")
    given = parser.parse_args()
    if given.search:
        time_search()
        sys.exit()
    with tempfile.TemporaryDirectory() as scratch:
        folder, workspace = Path(scratch), given.workspace
        if workspace is None:
            workspace = folder / "out" / hwwbell.run("paper", folder / "out").test()["workspace"]
        compare(workspace, given.generators, folder)
