"""The GPU benchmark runs on a CPU, and notices a device that gives other results."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT

SCRIPT = ROOT / "benchmarks" / "gpu.py"


@pytest.mark.slow
def test_every_part_runs_at_a_small_size():
    line = [sys.executable, SCRIPT, "--small"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    rows = [row.split(" | ") for row in done.stdout.splitlines() if "/s | " in row]
    assert len(rows) == 9 and all(float(row[2]) > 0 for row in rows), done.stdout


@pytest.mark.parametrize(("factor", "agree"), [(1 + 1e-5, True), (1.1, False), (np.nan, False)])
def test_the_devices_results_are_compared(factor, agree, capsys):
    script = runpy.run_path(str(SCRIPT))
    cpu = script["Measured"](1000, "draws", 2.0, np.arange(9.0), 1e-3)
    gpu = cpu._replace(seconds=0.1, values=factor * cpu.values)
    assert script["report"]({"case": cpu}, {"case": gpu}) == agree
    assert "| case | draws/s | 500 | 1e+04 | 20.0 |" in capsys.readouterr().out
