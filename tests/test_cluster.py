"""Other clusters than the default one, and workers that die."""

import json
import os
import signal
import sys
import threading
import time

import pytest
from distributed import Client, Nanny, Scheduler, SpecCluster
from test_workflow import LEARNED

import hwwbell

pytestmark = pytest.mark.slow


def z_values(results):
    return pytest.approx([test["expected_z"] for test in results["tests"]], abs=1e-5)


@pytest.fixture(scope="module")
def expected(analyse, small, tmp_path_factory):
    return z_values(analyse(small(**LEARNED), tmp_path_factory.mktemp("reference")).results)


@pytest.fixture
def mixed():
    """One plain worker, and one that is labelled as having a GPU."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    workers = {
        name: {"cls": Nanny, "options": local | {"nthreads": 1, "resources": resources}}
        for name, resources in (("cpu", {}), ("gpu", {"GPU": 1}))
    }
    with (
        SpecCluster(workers, {"cls": Scheduler, "options": local}) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_networks_run_on_the_gpu_worker_only(mixed, small, expected, tmp_path):
    results = hwwbell.run(
        small(wait_for_gpus=30, **LEARNED), tmp_path, cluster=mixed.scheduler.address
    )
    assert [test["expected_z"] for test in results["tests"]] == expected
    has_torch = mixed.run(lambda dask_worker: (dask_worker.name, "torch" in sys.modules))
    assert dict(has_torch.values()) == {"cpu": False, "gpu": True}


def test_missing_gpus_are_an_error_and_no_hang(analyse, small, tmp_path):
    with pytest.raises(hwwbell.HwwbellError, match="no worker with the resource GPU"):
        analyse(small(wait_for_gpus=0.5), tmp_path)


def test_a_worker_that_is_killed_changes_nothing(mixed, small, expected, tmp_path):
    victim = dict(mixed.run(lambda dask_worker: (dask_worker.name, os.getpid())).values())["gpu"]

    def kill_while_reconstructing():
        while not list(tmp_path.glob("cache/reconstruct/*.parquet")):
            time.sleep(0.01)
        os.kill(victim, signal.SIGKILL)

    threading.Thread(target=kill_while_reconstructing, daemon=True).start()
    results = hwwbell.run(small(**LEARNED), tmp_path, cluster=mixed, chunk_size=3000)
    assert [test["expected_z"] for test in results["tests"]] == expected
    assert victim not in mixed.run(os.getpid).values()


def test_a_batch_queue(small, expected, tmp_path, monkeypatch):
    """dask-jobqueue's SLURM cluster, with stand-ins for sbatch and scancel that run jobs here."""
    scripts = {
        "sbatch": 'cp "$1" job$$.sh; setsid bash job$$.sh >/dev/null 2>&1 &\n'
        "echo Submitted batch job $!",
        "scancel": 'kill -- "-$1" || true',
    }
    for name, text in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/bash\ncd {tmp_path}\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    options = {
        "cores": 1,
        "memory": "4GB",
        "scheduler_options": {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
        "worker_extra_args": ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"],
    }
    (tmp_path / "queue.yaml").write_text(
        json.dumps({"system": "SLURM", "jobs": 2, "options": options, "wait": 60})
    )
    results = hwwbell.run(small(**LEARNED), tmp_path / "out", cluster=str(tmp_path / "queue.yaml"))
    assert [test["expected_z"] for test in results["tests"]] == expected
    assert len(list(tmp_path.glob("job*.sh"))) == 2
