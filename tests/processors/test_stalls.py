"""A cluster that cannot finish ends the work with a message, and Ctrl-C ends it cleanly."""

import os
import signal
import subprocess
import time

import psutil
import pytest
from conftest import BIN
from distributed import Client, LocalCluster, Status

import hwwbell
from hwwbell.processors.scheduling import cluster, watchdog

pytestmark = pytest.mark.slow


@pytest.fixture
def own(monkeypatch):
    """A user's client with one worker, and little patience with it."""
    monkeypatch.setattr(watchdog, "SECONDS_BETWEEN_LOOKS", 0.1)
    monkeypatch.setattr(watchdog, "WAIT_FOR_MEMORY", 0.5)
    monkeypatch.setattr(cluster, "WAIT_FOR_WORKERS", 0.5)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as local,
        Client(local, set_as_default=False, timeout=3) as client,
    ):
        yield client


def test_a_worker_that_is_paused_for_memory(own):
    def fill_memory(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-6
        dask_worker.status = Status.paused

    with cluster.connect(own):
        assert own.submit(time.sleep, 1.5).result() is None  # a long task is no stall
    own.run(fill_memory)
    users_task = own.submit(abs, -1)
    with pytest.raises(hwwbell.HwwbellError, match="paused, as its memory"), cluster.connect(own):
        own.submit(abs, -2).result()
    assert users_task.status == "pending"


def test_a_cluster_without_workers(own):
    own.cluster.scale(0)
    while own.nthreads():
        time.sleep(0.05)
    with pytest.raises(hwwbell.HwwbellError, match="has no workers"), cluster.connect(own):
        pass


def test_a_scheduler_that_goes_away(own, monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_FOR_WORKERS", 60)
    with pytest.raises(hwwbell.HwwbellError, match="lost its scheduler"), cluster.connect(own):
        future = own.submit(time.sleep, 2)
        own.cluster.close()
        future.result()


@pytest.mark.parametrize("moment", ["start", "work"])
@pytest.mark.parametrize("name", ["run", "train"])
def test_ctrl_c_in_a_terminal(name, moment, small_file, tmp_path):
    """A terminal sends the signal to the whole group of processes."""
    out = tmp_path / "out"
    line = [BIN / "hwwbell", name, small_file(tmp_path / "a.yaml"), "-o", out, "--workers", "1"]
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, start_new_session=True, **options) as driver:
        children = psutil.Process(driver.pid).children
        while len(children()) < 2 or (moment == "work" and not any(out.rglob("*.parquet"))):
            assert driver.poll() is None
            time.sleep(0.02)
        workers = children(recursive=True)
        os.killpg(driver.pid, signal.SIGINT)
        printed = driver.communicate(timeout=60)[1]
    assert driver.returncode == 130 and printed.endswith("hwwbell: interrupted\n"), printed
    assert "Traceback" not in printed
    _, alive = psutil.wait_procs(workers, timeout=2)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert [path.name for path in out.iterdir()] == ["cache"] and not any(out.glob("*/staged*"))
