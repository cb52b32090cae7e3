"""Lists of files, and files behind a web server that fails now and then."""

import shutil
import time

import awkward as ak
import nano_analysis as nano
import numpy as np
import pytest
from web_server import serving

import hwwbell
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.samples import locations
from hwwbell.samples.patterns import BUNDLE_FOLDER, list_files

UNUSED = 4_000_000
"""The bytes of a branch that no analysis reads. Random bits cannot be compressed."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, events = tmp_path_factory.mktemp("served"), nano.nano_events(0)
    noise = np.random.default_rng(0).integers(2**63, size=(nano.EVENTS, UNUSED // 8 // nano.EVENTS))
    nano.saved(folder / "a.root", events | {"Unused": ak.from_regular(noise)})
    shutil.copy(BUNDLE_FOLDER / "hww_tau" / "0000.parquet", folder / "a.parquet")
    return folder


@pytest.fixture
def server(folder, monkeypatch):
    monkeypatch.setattr(locations, "WAITS", (0,) * 8)
    with serving(folder) as server:
        yield server


def read(path):
    events = hwwbell.open_files(path)[0].read(0, nano.EVENTS)
    return events[["lepton_pt", "jet_pt", "met_pt", "weight"]].tolist()


def test_only_the_branches_that_are_used_are_fetched(server):
    locations.version(f"{server.url}/a.root")
    assert server.sent < 5 * locations.BLOCK  # both ends, with what is read ahead
    assert read(f"{server.url}/a.root") == read(server.folder / "a.root")
    assert server.sent < UNUSED / 4


@pytest.mark.parametrize("name", ["a.root", "a.parquet"])
def test_failed_requests_are_repeated(server, name):
    server.fault = lambda number, path: {1: 503, 2: 429, 4: "cut"}.get(number % 7)
    assert read(f"{server.url}/{name}") == read(server.folder / name)


def test_a_server_without_ranges_sends_a_file_once_for_each_opening(server):
    server.sends_ranges = False
    assert read(f"{server.url}/a.root") == read(server.folder / "a.root")
    assert server.sent == 2 * (server.folder / "a.root").stat().st_size


@pytest.mark.parametrize(
    ("status", "message", "attempts"),
    [(404, "no such file", 1), (403, "cannot be fetched.*403", 1), (503, "fetched.*503", 9)],
)
def test_a_refusal_is_final_and_an_outage_is_named(server, status, message, attempts):
    server.fault = lambda number, path: status
    with pytest.raises(hwwbell.HwwbellError, match=f"a.root: .*{message}"):
        hwwbell.inspect(f"{server.url}/a.root")
    assert len(server.requests) == 2 * attempts  # fsspec follows a failed HEAD with a GET


def test_a_rewritten_root_file_of_the_same_size_has_another_version(tmp_path):
    versions = []
    with serving(tmp_path) as server:
        for _ in range(2):
            nano.saved(tmp_path / "a.root", nano.nano_events(0, count=3000))
            versions += [locations.version(f"{server.url}/a.root") for _ in range(2)]
    assert versions[0] == versions[1] != versions[2] == versions[3]


def test_fingerprints_are_taken_side_by_side(server, small):
    urls = [f"{server.url}/{'/' * number}a.parquet" for number in range(32)]
    config = small(samples={"ww": {"datasets": [{"files": urls}]}})
    server.latency, start = 0.1, time.perf_counter()
    assert len(list_inputs(config)[1].files) == len(urls)
    assert time.perf_counter() - start < len(server.requests) * server.latency / 2


def test_a_text_file_lists_paths_globs_and_urls(tmp_path):
    for name in ("a 1.root", "b1.root", "b2.root"):
        (tmp_path / name).touch()
    url = "http://127.0.0.1:1/c.root"
    (tmp_path / "top.txt").write_text(f"\ufeff# top\r\n\r\na 1.root\r\n  {url} \r\nb*.root")
    expected = [f"{tmp_path}/a 1.root", url, f"{tmp_path}/b1.root", f"{tmp_path}/b2.root"]
    assert list_files([tmp_path / "top.txt"]) == list_files([tmp_path / "*.txt"]) == expected
    with pytest.raises(hwwbell.HwwbellError, match=r"c\.root: listed twice"):
        list_files([tmp_path / "top.txt", url])
    (tmp_path / "table.txt").write_text("pt,eta\n1,2\n")
    assert list_files([tmp_path / "table.txt"]) == [f"{tmp_path}/table.txt"]
