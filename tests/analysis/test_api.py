"""`import hwwbell`, as a notebook uses it."""

import html
import json
import os
import shutil
import subprocess
import sys

import awkward as ak
import numpy as np
import pyhf
import pytest
import vector
from conftest import ROOT
from matplotlib.figure import Figure

import hwwbell
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER

STORED = ROOT / "tests" / "data" / "format_1"
UNCHANGED = """
import logging, os, warnings
import dask, matplotlib, numpy, pyhf, sklearn, torch
import hwwbell

def state():
    return {
        "backend": pyhf.get_backend()[0].name,
        "style": {key: str(x) for key, x in dict.items(matplotlib.rcParams) if key != "backend"},
        "logging": (logging.root.level, list(logging.root.handlers)),
        "threads": torch.get_num_threads(),
        "torch's generator": hash(tuple(torch.get_rng_state().tolist())),
        "numpy's generator": hash(tuple(numpy.random.get_state()[1].tolist())),
        "scheduler": (dask.config.get("scheduler", None), dask.get_annotations()),
        "environment": dict(os.environ),
    }

if __name__ == "__main__":
    before = state()
    results = hwwbell.run("analysis.yaml", "out")
    results.figure(), results.histograms(), hwwbell.toys(results.workspace(), 100)
    hwwbell.study("unfolding", "analysis.yaml", "out", size="quick")
    hwwbell.reconstruct(hwwbell.open_files("bundled:hww_sm"), "bundled")
    after = state()
    print(after["environment"].items() ^ before["environment"].items())
    print("changed:", [key for key, x in after.items() if x != before[key]])
"""


def test_every_public_name_is_there_and_documented():
    assert dir(hwwbell) == sorted(hwwbell.__all__)
    manual = (ROOT / "docs" / "api.md").read_text()
    for name in hwwbell.__all__:
        assert getattr(hwwbell, name).__doc__ and f"\n## {name}\n" in manual, name


def test_results_lead_to_the_fields_own_objects(paper):
    results = hwwbell.read_results(str(paper.folder))
    assert results == paper.results and json.loads(json.dumps(results)) == paper.results
    assert isinstance(results.workspace(), pyhf.Workspace)
    assert results.workspace("i3_product_bdt").channels == ["signal_bdt"]
    assert {f"{x}.pdf" for x in results.figure_names} == {
        x.name for x in paper.folder.glob("figures/*")
    }
    assert isinstance(results.figure("pulls"), Figure) and "<td>i3_product" in results._repr_html_()
    assert results["provenance"]["seeds"]["simulation"]["ztautau"] == [4, 5]
    with pytest.raises(hwwbell.HwwbellError, match="did you mean 'pulls'"):
        results.figure("pull")
    with pytest.raises(hwwbell.HwwbellError, match=r"results\.json: no such file"):
        hwwbell.read_results(paper.folder / "fits")


def test_vectors_give_the_angles_of_the_record(bundled):
    events = bundled("hww_sm", 1)[:300]
    polar = {x: events[f"lepton_{x}"] for x in ("pt", "eta", "phi")}
    leptons = vector.zip(polar | {"mass": 0 * events.lepton_pt, "pdgId": events.lepton_pdg})
    x, y = (events.met_pt * f(events.met_phi) for f in (np.cos, np.sin))
    given = ak.Array(
        {"leptons": leptons, "met": vector.zip({"px": x, "py": y}), "event_id": events.event_id}
    )
    ours, theirs = (hwwbell.reconstruct(x, "bundled").i3 for x in (given, events))
    assert np.quantile(abs(ours - theirs).to_numpy(), 0.98) < 0.01


def test_another_collision_energy_is_reported(command, analyse, small, bundled, tmp_path):
    like, path = BUNDLE_FOLDER / "ww" / "0000.parquet", tmp_path / "future.parquet"
    metadata = record.read_metadata(like) | {"collision_energy": 27_000.0}
    record.write_table(path, bundled("ww", 1), metadata)
    done = command("reconstruct", path, like, "-o", tmp_path / "angles.parquet")
    warning = "Events at 27 TeV meet a model that was trained at 13 TeV"
    assert f"future.parquet: {warning}" in done.stderr
    angles = ak.from_parquet(tmp_path / "angles.parquet")
    assert ak.all(angles.out_of_range == (angles.file == 0))
    tests = [{"observable": "score", "against": "product", "regions": ["wide"]}]
    config = small(samples={"ww": {"datasets": [{"files": str(path)}]}}, tests=tests)
    assert warning in (analyse(config, tmp_path / "out").folder / "report.html").read_text()


def test_files_say_their_collision_energy(public_files):
    stated = {"delphes/uproot-issue513.root": 13_000, "nanoaod/nano_tt_v15.root": 13_600}
    for name, energy in stated.items():
        (source,) = hwwbell.open_files(public_files / name)
        assert source.metadata["collision_energy"] == pytest.approx(energy)


def test_momenta_in_tev_are_refused(bundled):
    events = bundled("ww", 1)[:300]
    events["lepton_pt"] = events.lepton_pt / 1000
    with pytest.raises(hwwbell.HwwbellError, match=r"'lepton_pt' .* is it in TeV"):
        hwwbell.reconstruct(events, "bundled")


def test_models_and_results_of_format_1_open_whole(bundled):
    """The files, and the I3 beside them, were written by the first release."""
    expected = json.loads((STORED / "i3.json").read_text())
    found = hwwbell.reconstruct(bundled("hww_sm", 1)[:40], STORED, tag="hww").i3
    assert found.tolist() == pytest.approx(expected, abs=0.01)
    results = hwwbell.read_results(STORED)
    assert "study_luminosity_mll_longitudinal" in results.figure_names and results._repr_html_()
    assert all(results.figure(name).axes for name in results.figure_names)


def test_events_and_models_of_format_2_open_whole():
    """The second release stored the events and the model of the test above in its own format."""
    folder = STORED.with_name("format_2")
    found = hwwbell.reconstruct(folder / "events.parquet", folder, tag="hww").i3
    assert found.tolist() == pytest.approx(json.loads((STORED / "i3.json").read_text()), abs=0.01)


@pytest.mark.slow
def test_no_global_state_is_changed(small_file, tmp_path):
    small_file(tmp_path / "analysis.yaml")
    (tmp_path / "script.py").write_text(UNCHANGED)
    line = [sys.executable, "script.py"]
    bare = {name: os.environ[name] for name in ("PATH", "HOME")}
    done = subprocess.run(line, cwd=tmp_path, env=bare, capture_output=True, text=True, check=False)
    assert done.stdout.endswith("changed: []\n"), done.stdout[-3000:] + done.stderr[-3000:]


@pytest.mark.slow
def test_the_report_in_a_browser_with_labels_that_look_like_code(analyse, small, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("needs chromium")
    labels = {
        "ww": '<img src=x onerror="document.title=1">',
        "ttbar": r"$t\bar{t}_{ & 50% </table>",
        "ztautau": "{{ 7 * 7 }} <script>document.title=2</script>",
    }
    samples = small().model_dump(exclude_unset=True)["samples"]
    named = {name: samples[name] | {"label": label} for name, label in labels.items()}
    page = analyse(small(samples=named), tmp_path / "out").folder / "report.html"
    probe = """<script>addEventListener("load", () => { document.body.textContent = JSON.stringify({
        title: document.title,
        headers: [...document.querySelectorAll("th")].map(x => x.textContent),
        widths: [...document.images].map(x => x.naturalWidth),
        fetched: performance.getEntriesByType("resource").map(x => x.name),
        answer: document.querySelector(".answer").textContent,
        firstScreen: document.querySelector("img").getBoundingClientRect().bottom,
        overflow: document.documentElement.scrollWidth - innerWidth,
    })})</script>"""
    (tmp_path / "probed.html").write_text(page.read_text() + probe)
    options = ["--headless", "--no-sandbox", "--window-size=1280,720", "--dump-dom"]
    options += [f"--user-data-dir={tmp_path / 'profile'}", "--host-resolver-rules=MAP * ~NOTFOUND"]
    line = [browser, *options, (tmp_path / "probed.html").as_uri()]
    dumped = subprocess.run(line, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(html.unescape(dumped.partition("<body>")[2].partition("</body>")[0]))
    assert seen["title"].startswith("Entanglement") and set(labels.values()) < set(seen["headers"])
    assert (
        len(seen["widths"]) == len(list(page.parent.glob("figures/*")))
        and min(seen["widths"]) > 500
    )
    assert not seen["fetched"] and seen["overflow"] <= 0 and seen["firstScreen"] < 580
    assert all(x in seen["answer"] for x in ("139 fb⁻¹", "'longitudinal'", "σ", "shows"))


def test_files_give_the_same_angles_on_a_cluster(client, bundled, tmp_path):
    files = hwwbell.open_files(["bundled:hww_sm", "bundled:ztautau"])
    here, there = (hwwbell.reconstruct(files, "bundled", cluster=x) for x in (None, client))
    assert ak.array_equal(here, there, equal_nan=True) and set(here.file.tolist()) == {0, 1, 2, 3}
    events = bundled("ww", 1)
    record.write_table(tmp_path / "nan.parquet", ak.with_field(events, np.nan, "met_pt"), {})
    with pytest.raises(hwwbell.HwwbellError, match=r"nan\.parquet: 'met_pt' is not finite"):
        hwwbell.reconstruct(hwwbell.open_files(tmp_path / "nan.parquet"), "bundled", cluster=client)
