"""Other clusters than the default one: the numbers stay the same."""

import json
import os
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from conftest import LEARNED, z_values
from distributed import Client, Nanny, Scheduler, SpecCluster, get_task_stream, get_worker
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import ThreadedFTPServer
from slurm import one_node_slurm
from threadpoolctl import threadpool_info

import hwwbell
from hwwbell.processors.scheduling import cluster
from hwwbell.processors.scheduling.gpus import preferring_gpus

pytestmark = pytest.mark.slow
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@contextmanager
def cluster_of(**workers):
    specs = {
        name: {"cls": Nanny, "options": LOOPBACK | {"nthreads": 1} | options}
        for name, options in workers.items()
    }
    with (
        SpecCluster(specs, {"cls": Scheduler, "options": LOOPBACK}) as started,
        Client(started, set_as_default=False) as client,
    ):
        yield client


def test_a_mixed_pool_shares_the_chunks_and_gives_the_same_histograms(small, learned, tmp_path):
    with cluster_of(cpu={}, gpu={"resources": {"GPU": 1}}) as client:
        names = client.run(lambda dask_worker: dask_worker.name)
        with get_task_stream(client) as stream:
            results = hwwbell.run(
                small(wait_for_gpus=30, **LEARNED), tmp_path, cluster=client.scheduler.address
            )
        with preferring_gpus(client, tasks=1):
            lone = client.submit(lambda: get_worker().name, pure=False)
        assert lone.result() == "gpu"
    networks = [task for task in stream.data if "Reconstruct" in str(task["key"])]
    assert {names[task["worker"]] for task in networks} == {"cpu", "gpu"}
    ours = results.histograms()
    for name, theirs in hwwbell.read_results(learned.folder).histograms().items():
        np.testing.assert_allclose(ours[name].values(), theirs.values(), rtol=1e-9, atol=1e-9)


def test_each_gpu_gets_a_worker_of_its_own_on_this_machine(monkeypatch):
    monkeypatch.setattr(cluster, "_gpus_here", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    with cluster.connect(workers=1) as client:
        seen = client.run(
            lambda dask_worker: (dask_worker.name, os.environ["CUDA_VISIBLE_DEVICES"])
        )
    devices = dict(seen.values())
    assert devices.pop(0) == "" and sorted(devices.values()) == ["3", "5"]
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3,5"


def test_missing_gpus_are_an_error_and_no_hang(analyse, small, tmp_path):
    with pytest.raises(hwwbell.HwwbellError, match="no worker with the resource GPU"):
        analyse(small(wait_for_gpus=0.5), tmp_path)


def test_one_worker_with_threads_gives_the_histograms_of_two(small, learned, tmp_path):
    def threads():
        from hwwbell.models.reconstruction import _load

        torch = sys.modules["torch"].get_num_threads()
        pools = {torch, *(pool["num_threads"] for pool in threadpool_info())}
        return pools, os.environ["NUMBA_NUM_THREADS"], _load.cache_info().misses

    eager = {f"{name}_NUM_THREADS": "4" for name in ("OMP", "MKL", "OPENBLAS")}
    with cluster_of(only={"nthreads": 3, "env": eager}) as client:
        ours = hwwbell.run(small(**LEARNED), tmp_path, cluster=client, chunk_size=2000).histograms()
        assert list(client.run(threads).values()) == [({1}, "1", 1)]
    for name, theirs in hwwbell.read_results(learned.folder).histograms().items():
        np.testing.assert_allclose(ours[name].values(), theirs.values(), rtol=1e-9, atol=1e-9)


@pytest.fixture
def ftp(tmp_path):
    """A file server on loopback, and the folder that it serves."""
    (served := tmp_path / "served").mkdir()
    handler = type("Handler", (FTPHandler,), {"authorizer": DummyAuthorizer()})
    handler.authorizer.add_user("me", "pass", str(served), perm="elradfmw")
    with ThreadedFTPServer(("127.0.0.1", 0), handler) as server:
        options = {"timeout": 0.1, "handle_exit": False}
        threading.Thread(target=server.serve_forever, kwargs=options, daemon=True).start()
        yield f"ftp://me:pass@127.0.0.1:{server.address[1]}/work", served


def test_workers_need_only_a_work_folder_at_a_url(ftp, small, learned, tmp_path):
    def forbid(*folders):
        def audit(event, arguments):
            if event == "open" and str(arguments[0]).startswith(folders):
                raise PermissionError(13, "not mounted here", arguments[0])

        sys.addaudithook(audit)

    (url, served), config = ftp, small(**LEARNED)
    with cluster_of(a={}, b={}) as client:
        client.run(forbid, str(tmp_path), str(config.models))
        with pytest.raises(hwwbell.HwwbellError, match="not mounted here"):
            hwwbell.run(config, tmp_path / "out", cluster=client)
        results = hwwbell.run(small(work_folder=url, **LEARNED), tmp_path / "out", cluster=client)
    assert z_values(results) == pytest.approx(z_values(learned.results), abs=1e-5)
    for tables in ("**/select/*.parquet", "**/reconstruct/*.zip"):
        assert len(list(served.glob(tables))) == 4 and not list((tmp_path / "out").glob(tables))
    assert "pass@" not in (tmp_path / "out" / "results.json").read_text()


def test_workers_are_checked_before_any_work(small, tmp_path):
    def hide_the_folder():
        from fsspec.implementations.local import LocalFileSystem

        def missing(self, path):
            raise FileNotFoundError(path)

        LocalFileSystem.info = missing

    def change_the_version():
        import hwwbell.files

        hwwbell.files.code_version = lambda: "another"

    with cluster_of(only={}) as client:
        client.run(hide_the_folder)
        with pytest.raises(hwwbell.HwwbellError, match=r"does not see .*cache; share it, or set"):
            hwwbell.run(small(), tmp_path, cluster=client)
        client.run(change_the_version)
        with pytest.raises(hwwbell.HwwbellError, match="has another version of hwwbell"):
            hwwbell.run(small(), tmp_path, cluster=client)
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with one_node_slurm(tmp_path_factory.mktemp("slurm")) as finished_jobs:
        yield finished_jobs


def queue_file(folder, options=None, **settings):
    shared = {
        "cores": 1,
        "memory": "4GB",
        "interface": "lo",
        "log_directory": str(folder / "logs"),
        "scheduler_options": {"dashboard_address": "127.0.0.1:0"},
        "worker_extra_args": ["--dashboard-address", "127.0.0.1:0"],
    }
    content = {"system": "SLURM", "options": shared | (options or {}), "wait": 90} | settings
    (folder / "queue.yaml").write_text(json.dumps(content))
    return folder / "queue.yaml"


@pytest.mark.parametrize(
    "settings",
    [
        {"jobs": 1, "gpus": {"jobs": 1, "options": {"queue": "accelerated"}}},
        {"jobs": 2, "adaptive": True},
    ],
    ids=["with a pool of GPU workers", "adaptive"],
)
def test_a_real_slurm(slurm, settings, command, small_file, learned, tmp_path):
    before, config = len(slurm()), small_file(tmp_path / "analysis.yaml", **LEARNED)
    command("run", config, "-o", tmp_path / "out", "--cluster", queue_file(tmp_path, **settings))
    found = z_values(hwwbell.read_results(tmp_path / "out"))
    assert found == pytest.approx(z_values(learned.results), abs=1e-5)
    partitions = set(slurm()[before:])
    assert partitions == ({"plain", "accelerated"} if "gpus" in settings else {"plain"})


def test_a_refused_job_is_an_error_and_no_hang(slurm, small, tmp_path):
    queue = queue_file(tmp_path, {"queue": "nowhere"}, jobs=1)
    with pytest.raises(hwwbell.HwwbellError, match=r"queue\.yaml: .*[Ii]nvalid partition"):
        hwwbell.run(small(), tmp_path / "out", cluster=queue)
