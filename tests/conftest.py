import json
import signal
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from filelock import FileLock

import hwwbell
from hwwbell.processors.scheduling.cluster import local_client
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent


def pytest_configure():
    # A shell makes a job in the background ignore Ctrl-C. The commands that tests interrupt would
    # inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--public-files", type=Path, help="a folder of files written by others")
    parser.addoption("--generators", type=Path, help="the conda environment of `make generators`")


def _folder_option(request, name):
    folder = request.config.getoption(name)
    if folder is None:
        pytest.skip(f"needs {name}")
    return folder.resolve()


@pytest.fixture(scope="session")
def public_files(request):
    return _folder_option(request, "--public-files")


@pytest.fixture(scope="session")
def generators(request):
    return _folder_option(request, "--generators")


@pytest.fixture(scope="session")
def delphes_file():
    """160 isotropic Higgs events from DelphesPythia8, with the card of `hwwbell simulate`."""
    return Path(__file__).parent / "data" / "hww_delphes.root"


@pytest.fixture(scope="session")
def command():
    def run(*arguments, program="hwwbell", ok=True, **options):
        line = [BIN / program, *map(str, arguments)]
        done = subprocess.run(line, capture_output=True, text=True, check=False, **options)
        assert (done.returncode == 0) == ok, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    return run


@pytest.fixture(scope="session")
def bundled():
    def read(name, shards=None):
        sources = hwwbell.open_files([f"bundled:{name}"])[:shards]
        return ak.concatenate([source.read(0, source.events) for source in sources])

    return read


@pytest.fixture(scope="session")
def client():
    with local_client(2) as running:
        yield running


class Run:
    def __init__(self, folder, printed=""):
        self.folder, self.printed = folder, printed
        self.results = json.loads((folder / "results.json").read_text())
        self.tests = {test["name"]: test for test in self.results["tests"]}

    def opened(self):
        return hwwbell.read_results(self.folder)

    def workspace(self, name):
        return json.loads((self.folder / self.tests[name]["workspace"]).read_text())


@pytest.fixture(scope="session")
def analyse(client):
    def run(config, folder, **options):
        hwwbell.run(config, folder, cluster=client, **options)
        return Run(folder)

    return run


@pytest.fixture(scope="session")
def paper(analyse, tmp_path_factory):
    return analyse(hwwbell.load_config("paper"), tmp_path_factory.mktemp("paper"))


@pytest.fixture(scope="session")
def default(command, request, tmp_path_factory):
    """The run of the README. Test processes that work side by side share it."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if hasattr(request.config, "workerinput") else own
    folder, printed = shared / "default", shared / "default.txt"
    with FileLock(shared / "default.lock"):
        if not printed.exists():
            printed.write_text(command("run", "-o", folder).stdout, "utf-8")
    return Run(folder, printed.read_text("utf-8"))


@pytest.fixture(scope="session")
def small():
    """A configuration with the first shard of each sample and one quick test."""

    def first(name):
        return {"files": str(BUNDLE_FOLDER / name / "0000.parquet")}

    def build(*, samples=None, **settings):
        base = {
            "samples": {
                "hww": {"role": "signal", "datasets": [first("hww")]},
                "ww": {"datasets": [first("ww")]},
                "ttbar": {"datasets": [first("ttbar")]},
                "ztautau": {"datasets": [first("ztautau_boosted")]},
            }
            | (samples or {}),
            "models": "bundled",
            "observables": {"mll": {"bins": [10, 20, 30, 40, 55, 80, 110]}},
            "tests": [{"observable": "mll", "against": "longitudinal", "regions": REGIONS}],
            "variations": {},
            "state": None,
            "validation_toys": 0,
            "plots": {"features": []},
        }
        return hwwbell.load_config("default", **(base | settings))

    return build


REGIONS = ["wide", "ww_control", "top_control", "ztautau_control"]
LEARNED = {
    "observables": {"i3": {"bins": [-26, -5, 0, 5, 15, 30]}},
    "tests": [{"observable": x, "against": "product", "regions": REGIONS} for x in ("score", "i3")],
    "variations": {"met": {"kind": "met_scale", "size": 0.02}},
}


@pytest.fixture(scope="session")
def learned(analyse, small, tmp_path_factory):
    return analyse(small(**LEARNED), tmp_path_factory.mktemp("learned"))


def drawn(events, counts):
    """Pseudo-data with each event so many times, as measured, and each under a new id."""
    data = ak.to_packed(events[np.repeat(np.arange(len(events)), counts)])
    for name in record.TRUTH_FIELDS:
        data[name] = np.full(len(data), np.nan, np.float32)
    return ak.with_field(data, np.arange(len(data)), "event_id")


def z_values(results):
    return [test["expected_z"] for test in results["tests"]]


@pytest.fixture(scope="session")
def small_file(small):
    """The same configuration as a file."""

    def write(path, **settings):
        keys = {
            "samples",
            "models",
            "observables",
            "tests",
            "variations",
            "state",
            "validation_toys",
            "plots",
        }
        content = small(**settings).model_dump(mode="json", include=keys, exclude_unset=True)
        path.write_text(json.dumps({"extends": "default"} | content))
        return path

    return write
