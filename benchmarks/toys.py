"""Profile-likelihood toys per second on one core: hwwbell, RooStats and pyhf on one workspace.

python benchmarks/toys.py WORKSPACE.json [GENERATORS]

Rates are per second of CPU time.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyhf
from threadpoolctl import threadpool_limits

import hwwbell

OUR_TOYS, ROOSTATS_TOYS = 40_000, 1000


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
    start = time.process_time()
    for toy in model.make_pdf(null).sample((toys,)):
        pyhf.infer.test_statistics.q0(0, toy, model, *limits)
    return toys / (time.process_time() - start)


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    threadpool_limits(1)
    path, generators = Path(sys.argv[1]), Path([*sys.argv, ".generators"][2])
    hwwbell.toys(path, 1)  # imports are not part of the timing
    start = time.process_time()
    ours = hwwbell.toys(path, OUR_TOYS, workers=1)
    rate = OUR_TOYS / (time.process_time() - start)
    with tempfile.TemporaryDirectory() as folder:
        hwwbell.export(path, folder)
        script = Path(__file__).with_name("roofit.py")
        theirs = output_of(generators / "bin/python", script, folder, ROOSTATS_TOYS)
    roostats, slow = ROOSTATS_TOYS / theirs["seconds"], pyhf_rate(path)
    print(f"hwwbell   {rate:8.0f} toys/s, p = {ours['p_value']:.3f}, {ours['failed']} failed")
    print(f"RooStats  {roostats:8.0f} toys/s, p = {theirs['p_value']:.3f}: {rate / roostats:.1f}x")
    print(f"pyhf      {slow:8.1f} toys/s: {rate / slow:.0f}x")
