"""Small analyses on a real cluster, with the things that users change."""

import shutil

import awkward as ak
import numpy as np
import pytest
from conftest import LEARNED, REGIONS, drawn
from filelock import FileLock
from ruamel.yaml import YAML

import hwwbell
from hwwbell.analysis.config import FIT_MODELS
from hwwbell.analysis.stats.model import read_model
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.physics.states import spin_components, template_weight
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER

TEST = "mll_longitudinal"


def shard(name, index=0):
    return BUNDLE_FOLDER / name / f"{index:04d}.parquet"


def rewritten(path, events, like, **changes):
    record.write_table(path, events, record.read_metadata(like) | changes)
    return {"datasets": [{"files": str(path)}]}


def histograms(run):
    found = hwwbell.read_histograms(run.folder / "histograms.root")
    return {name: histogram.values() for name, histogram in found.items()}


def modifiers(run, sample, name):
    entry = next(x for x in run.workspace(TEST)["channels"][0]["samples"] if x["name"] == sample)
    return np.array(entry["data"]), {
        m["type"]: m["data"] for m in entry["modifiers"] if m["name"] == name
    }


def test_results_do_not_depend_on_chunks(learned, analyse, small, tmp_path):
    chunked = analyse(small(**LEARNED), tmp_path, chunk_size=3001)
    ours, theirs = histograms(chunked), histograms(learned)
    assert ours.keys() == theirs.keys()
    for name, values in ours.items():
        np.testing.assert_allclose(values, theirs[name], rtol=1e-9, atol=1e-9)


def test_relabelling_the_processes_changes_no_observable(learned, analyse, small, tmp_path):
    swapped = {
        "ww": {"datasets": [{"files": str(shard("ttbar"))}]},
        "ttbar": {"datasets": [{"files": str(shard("ww"))}]},
    }
    relabelled = analyse(small(samples=swapped, **LEARNED), tmp_path)
    for name, test in relabelled.tests.items():
        ours, theirs = test["channels"][0], learned.tests[name]["channels"][0]
        assert ours["backgrounds"]["ww"] == pytest.approx(theirs["backgrounds"]["ttbar"])
        assert ours["entangled"] == pytest.approx(theirs["entangled"])


def test_data_get_the_observables_of_simulation(learned, analyse, small, bundled, tmp_path):
    events = bundled("ww", 1)
    for name in record.TRUTH_FIELDS:
        events[name] = np.full(len(events), np.nan, np.float32)
    data = rewritten(tmp_path / "data.parquet", events, shard("ww")) | {"role": "data"}
    unweighted = ak.with_field(bundled("ww", 1), 1.0, "weight")
    samples = {"data": data, "ww": rewritten(tmp_path / "ww.parquet", unweighted, shard("ww"))}
    run = analyse(small(samples=samples, unblind=True, **LEARNED), tmp_path / "out")
    for test in run.tests.values():
        channel = test["channels"][0]
        scale = 2.8e3 * 139 / record.read_metadata(shard("ww"))["sum_of_weights"]
        assert scale * np.array(channel["data"]) == pytest.approx(channel["backgrounds"]["ww"])


def test_templates_match_a_direct_histogram(analyse, small, bundled, tmp_path):
    config = small(
        variations={"scale": {"kind": "lepton_scale", "size": 0.03, "lever": 1}},
        observables={"mll": {"bins": [15, 30, 45, 60]}},
    )
    run, events = analyse(config, tmp_path), bundled("hww", 1)
    weight = (
        record.flat(events.weight)
        * 244.9
        * 139
        / record.read_metadata(shard("hww"))["sum_of_weights"]
    )
    weight *= template_weight(
        spin_components(record.true_decay(events), "isotropic"), "longitudinal"
    )

    def direct(scale):
        met = events.met_pt * np.exp(1j * events.met_phi)
        met = met - (scale - 1) * ak.sum(events.lepton_pt * np.exp(1j * events.lepton_phi), axis=1)
        moved = ak.with_field(events, events.lepton_pt * scale, "lepton_pt")
        moved["met_pt"], moved["met_phi"] = np.abs(record.flat(met)), np.angle(record.flat(met))
        selected = Preselection().apply(record.detector(moved))
        inside = weight[selected.mask] * passes(selected.events, config.regions["wide"].cuts)
        return np.histogram(selected.events.mll, [0, 30, 45, 1e9], weights=inside)[0]

    nominal, found = modifiers(run, "hww_null", "scale")
    assert nominal == pytest.approx(direct(1), rel=1e-5)
    up = found["normsys"]["hi"] * np.array(found["histosys"]["hi_data"])
    assert up == pytest.approx(direct(1) + (direct(1.03) - direct(0.97)) / 2, rel=2e-3)


def test_users_weights_files_and_fit_model(analyse, small, bundled, tmp_path):
    events = bundled("ww", 1)
    events["pdf"] = 1.25 * events.weight
    model = YAML(typ="safe").load(FIT_MODELS / "default.yaml")
    model["General"]["Fixed"] = [{"Name": "luminosity", "Value": 0}]
    YAML().dump(model, tmp_path / "model.yaml")
    config = small(
        samples={
            "ww": rewritten(tmp_path / "ww.parquet", events, shard("ww"))
            | {"label": r"<b>$\x_{</b>"}
        },
        fit_model=str(tmp_path / "model.yaml"),
        variations={
            "pdf": {"kind": "weights", "up": "pdf", "samples": ["ww"]},
            "shower": {
                "kind": "files",
                "sample": "ttbar",
                "up": [{"files": str(shard("ttbar")), "cross_section": 21.582}],
            },
        },
    )
    run = analyse(config, tmp_path / "out")
    assert modifiers(run, "ww", "pdf")[1]["normsys"] == pytest.approx({"hi": 1.25, "lo": 0.75})
    assert modifiers(run, "ttbar", "shower")[1]["normsys"] == pytest.approx({"hi": 1.1, "lo": 0.9})
    assert modifiers(run, "ttbar", "pdf")[1] == {}
    likelihood = read_model(run.workspace(TEST))
    assert likelihood.fixed[likelihood.names.index("luminosity")]
    page = (run.folder / "report.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page


def test_a_standard_model_sample_reweights_too_until_it_runs_out(analyse, small, tmp_path):
    narrow = [{"observable": "mll", "against": "dephased", "regions": ["narrow", *REGIONS[1:]]}]
    settings = {"tests": narrow, "observables": {"mll": {"bins": [10, 25, 40, 55]}}}
    signal = {"hww": {"role": "signal", "datasets": [{"files": "bundled:hww_sm"}]}}
    ours = analyse(small(samples=signal, **settings), tmp_path / "sm").results["tests"][0][
        "channels"
    ][0]
    theirs = analyse(small(**settings), tmp_path / "iso").results["tests"][0]["channels"][0]
    assert ours["null"] == pytest.approx(theirs["null"], rel=0.2)
    assert (
        ours["effective_events"]["dephased"]["total"]
        < ours["effective_events"]["entangled"]["total"]
    )
    with pytest.raises(hwwbell.HwwbellError, match=r"region 'narrow', bin \d.*effective events"):
        analyse(small(samples=signal, min_effective_events=5000, **settings), tmp_path / "sm")


def test_delphes_files_and_empty_files_are_normalised_by_their_events(
    analyse, small, bundled, delphes_file, tmp_path
):
    record.write_table(tmp_path / "empty.parquet", bundled("ww", 1)[:0], {})
    extra = {
        "datasets": [
            {"files": [str(delphes_file), str(tmp_path / "empty.parquet")], "cross_section": 0.5}
        ]
    }
    run = analyse(small(samples={"other": extra}), tmp_path / "out", chunk_size=20_000)
    passing = (
        Preselection()
        .apply(record.detector(hwwbell.open_files([str(delphes_file)])[0].read(0, 160)))
        .mask
    )
    assert run.results["cutflow"][""]["electron and muon"]["other"][0] == pytest.approx(
        500 * 139 * passing.mean()
    )


@pytest.mark.slow
def test_pseudo_data_are_blind_until_unblinded(analyse, small, bundled, tmp_path):
    config, random, parts = small(), np.random.default_rng(1), []
    for name in ("hww", "ww", "ttbar", "ztautau_boosted"):
        events, stored = bundled(name, 1), record.read_metadata(shard(name))
        weight = (
            record.flat(events.weight) * stored["cross_section"] * 139e3 / stored["sum_of_weights"]
        )
        if name == "hww":
            weight *= template_weight(
                spin_components(record.true_decay(events), "isotropic"), "entangled"
            )
        parts.append(ak.with_field(events, weight, "weight"))
    expected = ak.concatenate(parts)
    data = drawn(expected, random.poisson(expected.weight))
    samples = {"data": rewritten(tmp_path / "data.parquet", data, shard("ww")) | {"role": "data"}}

    blind = analyse(small(samples=samples), tmp_path / "out")
    assert "observed" not in blind.tests[TEST] and blind.tests[TEST]["channels"][0]["data"] is None
    hidden = [name for name, region in config.regions.items() if region.role == "signal"]
    assert not any("data" in blind.results["yields"][name] for name in hidden)
    assert not any(
        "data" in step for name in hidden for step in blind.results["cutflow"][name].values()
    )
    assert not any(key.startswith(tuple(hidden)) and "/data/" in key for key in histograms(blind))
    assert blind.results["yields"]["top_control"]["data"] > 0

    seen = analyse(small(samples=samples, unblind=True), tmp_path / "out").tests[TEST]
    assert seen["observed"]["alpha"] == pytest.approx(1, abs=4.5 * seen["observed"]["alpha_error"])
    assert seen["observed"]["z"] == pytest.approx(seen["expected_z"], abs=4.5)

    selected = config.preselection.apply(record.detector(expected))
    expected, mll = expected[selected.mask], selected.events.mll
    data = drawn(
        expected, random.poisson(expected.weight * np.where((mll > 30) & (mll < 40), 1.5, 1))
    )
    rewritten(tmp_path / "data.parquet", data, shard("ww"))
    distorted = analyse(small(samples=samples, unblind=True), tmp_path / "out")
    assert distorted.tests[TEST]["observed"]["z"] is None
    assert "No observed significance" in (distorted.folder / "report.html").read_text()


@pytest.mark.slow
def test_only_what_changed_is_redone(analyse, small, tmp_path):
    def state():
        return {
            x: x.stat().st_mtime_ns
            for x in (*out.glob("cache/[sr]*/*"), *out.glob("cache/filled-*"))
        }

    out, own = tmp_path / "out", shutil.copy(shard("ww"), tmp_path / "ww.parquet")
    samples = {"ww": {"datasets": [{"files": str(own)}]}}
    first, before = analyse(small(samples=samples), out), state()
    shutil.copy(FIT_MODELS / "default.yaml", tmp_path / "model.yaml")
    analyse(small(samples=samples, fit_model=str(tmp_path / "model.yaml")), out)
    assert state() == before

    shutil.copy(shard("ww", 1), own)
    second = analyse(small(samples=samples), out)
    assert len(state().items() - before.items()) == 3 and len(state()) == len(before)
    assert second.results["yields"]["wide"]["ww"] != first.results["yields"]["wide"]["ww"]


def test_a_fault_in_a_file_is_named_and_leaves_earlier_results(
    learned, analyse, small, bundled, tmp_path
):
    events = bundled("ww", 1)
    events["met_pt"] = np.where(np.arange(len(events)) == 4321, np.inf, record.flat(events.met_pt))
    bad, report = (
        rewritten(tmp_path / "bad.parquet", events, shard("ww")),
        (learned.folder / "report.html").read_bytes(),
    )
    with pytest.raises(
        hwwbell.HwwbellError, match=r"bad\.parquet: 'met_pt' is not finite in entry 4321"
    ):
        analyse(small(samples={"ww": bad}), learned.folder, chunk_size=4000)
    assert (learned.folder / "report.html").read_bytes() == report
    with (
        FileLock(learned.folder / "cache" / "lock"),
        pytest.raises(hwwbell.HwwbellError, match="another hwwbell"),
    ):
        analyse(small(), learned.folder)
