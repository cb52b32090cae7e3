"""Nothing lost and nothing stale: kills, a full disk, and what a change makes run again."""

import os
import resource
import shutil
import signal
import subprocess
import threading
import time

import psutil
import pytest
from conftest import BIN, LEARNED, z_values

import hwwbell
from hwwbell.analysis.config import FIT_MODELS
from hwwbell.models import store
from hwwbell.processors.scheduling.cluster import local_client
from hwwbell.samples.patterns import BUNDLE_FOLDER

pytestmark = pytest.mark.slow


def tables(folder, stage="[sr]*"):
    return {x: x.stat().st_mtime_ns for x in folder.glob(f"cache/{stage}/[0-9a-f]*")}


def wait_for_tables(folder, count):
    deadline = time.monotonic() + 120
    while len(tables(folder, "reconstruct")) < count:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_worker_that_is_killed_changes_nothing(small, learned, tmp_path):
    def kill_while_reconstructing():
        wait_for_tables(tmp_path, 1)
        os.kill(victim, signal.SIGKILL)

    with local_client(2) as client:
        victim = min(client.run(os.getpid).values())
        threading.Thread(target=kill_while_reconstructing, daemon=True).start()
        results = hwwbell.run(small(**LEARNED), tmp_path, cluster=client, chunk_size=3000)
        assert victim not in client.run(os.getpid).values()
    assert z_values(results) == pytest.approx(z_values(learned.results), abs=1e-5)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_a_rerun_resumes_from_finished_chunks(how, analyse, small_file, learned, tmp_path):
    config, out = small_file(tmp_path / "analysis.yaml", **LEARNED), tmp_path / "out"
    line = [BIN / "hwwbell", "run", config, "-o", out, "--chunk-size", "500"]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as driver:
        wait_for_tables(out, 3)
        workers = psutil.Process(driver.pid).children(recursive=True)
        driver.send_signal(how)
    deadline = time.monotonic() + 60
    while any(x.is_running() and x.status() != psutil.STATUS_ZOMBIE for x in workers):
        assert time.monotonic() < deadline, "the workers outlive their driver"
        time.sleep(0.1)
    finished, half_written = tables(out), out / "cache" / "reconstruct" / f".{0:032}.part"
    half_written.write_bytes(next(iter(finished)).read_bytes()[:300])
    assert driver.returncode != 0 and not (out / "results.json").exists()

    resumed = analyse(config, out, chunk_size=500)
    assert z_values(resumed.results) == pytest.approx(z_values(learned.results), abs=1e-5)
    assert finished.items() < tables(out).items() and not half_written.exists()


def test_exactly_the_affected_stages_run_again(client, small, tmp_path):
    def redone(**settings):
        before, stamp = tables(out), set(out.glob("cache/filled-*"))
        hwwbell.run(small(**base | settings), out, cluster=client)
        new = [path.parent.name for path, _ in tables(out).items() - before.items()]
        filled = stamp != set(out.glob("cache/filled-*"))
        return new.count("select"), new.count("reconstruct"), filled

    out, models = tmp_path / "out", shutil.copytree(store.BUNDLED_MODELS, tmp_path / "models")
    own = shutil.copy(BUNDLE_FOLDER / "ww" / "0000.parquet", tmp_path / "ww.parquet")
    base = LEARNED | {"models": models, "samples": {"ww": {"datasets": [{"files": str(own)}]}}}
    hwwbell.run(small(**base), out, cluster=client)

    fit_model = shutil.copy(FIT_MODELS / "default.yaml", tmp_path / "model.yaml")
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("hwwbell.samples.sources.open_table")  # nor does the driver open any file
        assert redone(fit_model=fit_model) == (0, 0, False)
        assert redone(luminosity=300) == (0, 0, True)

    shutil.copy(BUNDLE_FOLDER / "ww" / "0001.parquet", own)
    assert redone() == (1, 1, True)
    path = models / "cddpm.safetensors"
    tensors = {name: 1.01 * x for name, x in store.read_tensors(path).items()}
    store.save(path, tensors, store.read_card(path))
    assert redone() == (0, 4, True)
    assert redone(preselection={"leading_pt": 25}) == (4, 4, True)


@pytest.mark.parametrize("place", ["workers", "driver"])
def test_a_full_disk_is_named_and_leaves_earlier_results(place, client, small, tmp_path):
    def limit_files(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def results():
        files = [x for x in tmp_path.rglob("*.*") if "cache" not in x.parts]
        return {path: path.read_bytes() for path in files}

    apply = client.run if place == "workers" else lambda function, size: function(size)
    hwwbell.run(small(), tmp_path, cluster=client)
    before, changed = results(), small(preselection={"leading_pt": 25})
    apply(limit_files, 200_000)
    try:
        with pytest.raises(
            hwwbell.HwwbellError, match=rf"{tmp_path.name}/cache/.*: File too large"
        ):
            hwwbell.run(changed, tmp_path, cluster=client)
    finally:
        apply(limit_files, resource.RLIM_INFINITY)
    assert results() == before and not list(tmp_path.rglob("*.part"))
    assert hwwbell.run(changed, tmp_path, cluster=client)["yields"] and results() != before


def test_a_second_run_in_one_folder_is_refused_and_harms_nothing(client, small, learned, tmp_path):
    config = small(**LEARNED)
    first = threading.Thread(
        target=hwwbell.run, args=(config, tmp_path), kwargs={"cluster": client}
    )
    first.start()
    wait_for_tables(tmp_path, 1)
    with pytest.raises(hwwbell.HwwbellError, match="another hwwbell command is writing"):
        hwwbell.run(small(), tmp_path, cluster=client)
    first.join()
    found = z_values(hwwbell.read_results(tmp_path))
    assert found == pytest.approx(z_values(learned.results), abs=1e-5)
