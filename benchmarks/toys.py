"""Profile-likelihood toys per second on one core: hwwbell, RooStats and pyhf on one workspace.

python benchmarks/toys.py WORKSPACE.json [GENERATORS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyhf

BIN = Path(sys.executable).parent


def output_of(*line):
    printed = subprocess.run(
        list(map(str, line)), check=True, capture_output=True, text=True
    ).stdout
    return json.loads(printed.splitlines()[-1])


def pyhf_rate(path, toys=20):
    workspace = pyhf.Workspace(json.loads(path.read_text()))
    model = workspace.model()
    config = model.config
    limits = config.suggested_init(), config.suggested_bounds(), config.suggested_fixed()
    null = pyhf.infer.mle.fixed_poi_fit(0, workspace.data(model), model)
    start = time.perf_counter()
    for toy in model.make_pdf(null).sample((toys,)):
        pyhf.infer.test_statistics.q0(0, toy, model, *limits)
    return toys / (time.perf_counter() - start)


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    path, generators = Path(sys.argv[1]), Path([*sys.argv, ".generators"][2])
    ours = output_of(BIN / "hwwbell", "toys", path, "-n", 40_000, "--workers", 1, "--json")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [BIN / "hwwbell", "export", path, "-o", folder], check=True, capture_output=True
        )
        theirs = output_of(
            generators / "bin/python", Path(__file__).with_name("roofit.py"), folder, 1000
        )
    rate = ours["toys"] / ours["seconds"]
    print(f"hwwbell   {rate:8.0f} toys/s, p = {ours['p_value']:.3f}, {ours['failed']} failed")
    print(
        f"RooStats  {1000 / theirs['seconds']:8.0f} toys/s, p = {theirs['p_value']:.3f}: "
        f"{rate * theirs['seconds'] / 1000:.1f}x"
    )
    print(f"pyhf      {(slow := pyhf_rate(path)):8.1f} toys/s: {rate / slow:.0f}x")
