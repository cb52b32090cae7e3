"""Every event counts once, with its right weight, and each variation does what it says."""

import shutil

import awkward as ak
import numpy as np
import pytest
import uproot
from synthetic import JETS, dataset, dileptons, saved

import hwwbell
from hwwbell.analysis.stages import histograms, repeats
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select, try_first_files
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER

NUMBERED = {"event": "event", "run": "run"}
WW = BUNDLE_FOLDER / "ww" / "0000.parquet"


@pytest.fixture(scope="module")
def signal(bundled, tmp_path_factory):
    path = tmp_path_factory.mktemp("signal") / "hww.parquet"
    metadata = record.read_metadata(BUNDLE_FOLDER / "hww" / "0000.parquet")
    record.write_table(path, bundled("hww", 1)[:300], metadata)
    return {"role": "signal", "datasets": [{"files": str(path)}]}


@pytest.fixture
def configured(small, signal):
    """A tiny signal and the given samples, at a luminosity of 1/fb."""

    def build(samples, **settings):
        samples = {"hww": signal} | samples
        quick = small().model_dump(include={"observables", "tests", "state", "variations"})
        return hwwbell.load_config(samples=samples, luminosity=1, **(quick | settings))

    return build


@pytest.fixture
def preselected(client, configured, tmp_path):
    """The preselected yield of the sample made of some datasets."""

    def run(*datasets, role="background", others=None, chunk_size=50_000, **settings):
        samples = {"mine": {"role": role, "datasets": list(datasets)}} | (others or {})
        config = configured(samples, unblind=role == "data", **settings)
        selection = select(client, config, list_inputs(config), tmp_path / "cache", chunk_size)
        return selection.cutflow[""]["electron and muon"]["mine"][0]

    return run


@pytest.fixture
def varied(client, configured, tmp_path):
    """A sample's yields in a region, by variation."""

    def run(datasets, variations, region="everything", chunk_size=50_000):
        regions = {"everything": {}, "untagged": {"cuts": {"n_btags": [0, 1]}}}
        tests = [{"observable": "mll", "against": "product", "regions": ["everything"]}]
        config = configured(
            {"mine": {"datasets": datasets}}, variations=variations, regions=regions, tests=tests
        )
        selection = select(client, config, list_inputs(config), tmp_path / "cache", chunk_size)
        tables = histograms.reconstruct(client, config, selection, tmp_path / "cache")
        stored = histograms.fill(client, config, tables).histograms
        found = hwwbell.read_histograms(stored)[f"{region}-count/mine/nominal"]
        return dict(zip(found.axes["variation"], found.values()[0].sum(axis=1), strict=True))

    return run


@pytest.mark.parametrize("columns", [{}, {"event": "event"}, NUMBERED], ids=str)
def test_distinct_data_events_with_the_same_number_all_count(preselected, tmp_path, columns):
    files = [saved(tmp_path / f"{seed}.parquet", dileptons(20, seed)) for seed in (1, 2)]
    files.append(saved(tmp_path / "constant.parquet", dileptons(20, 3, event=7)))
    assert preselected(dataset(files, columns), role="data") == 60


@pytest.mark.parametrize(("chunk_size", "rows_per_part"), [(7, 1000), (1000, 1000), (20, 3)])
def test_a_data_event_in_several_streams_counts_once(
    preselected, tmp_path, monkeypatch, chunk_size, rows_per_part
):
    monkeypatch.setattr(repeats, "ROWS_PER_PART", rows_per_part)
    events = dileptons(40)
    recalibrated = events | {"e_pt": 1.02 * events["e_pt"], "e_eta": events["e_eta"] + 0.001}
    files = [
        saved(tmp_path / "a.parquet", events, slice(0, 25)),
        saved(tmp_path / "b.parquet", events, slice(15, 30)),
        saved(tmp_path / "c.parquet", recalibrated, slice(20, 40)),
    ]
    assert preselected(dataset(files, NUMBERED), role="data", chunk_size=chunk_size) == 40


def test_copies_of_simulation_are_refused_wherever_they_are(preselected, tmp_path, monkeypatch):
    copy = str(shutil.copy(WW, tmp_path / "copy.parquet"))
    message = r"copy\.parquet.*same simulated events as .*0000\.parquet"
    with pytest.raises(hwwbell.HwwbellError, match=message):
        preselected({"files": [str(WW), copy]})
    with pytest.raises(hwwbell.HwwbellError, match=message):
        preselected({"files": str(WW)}, {"files": copy, "scale": 0.5})
    monkeypatch.setattr(repeats, "MAX_COMPARED", 1000)
    with pytest.raises(hwwbell.HwwbellError, match=message + r" \(sample 'mine'\)"):
        preselected({"files": str(WW)}, others={"other": {"datasets": [{"files": copy}]}})
    assert preselected({"files": str(WW)}, {"files": copy, "scale": -1}) == pytest.approx(
        0, abs=1e-9
    )


def test_a_part_of_a_file_is_a_copy_but_equal_ids_are_not(preselected, tmp_path):
    events = dileptons(100, passing=0.5)
    whole = saved(tmp_path / "whole.parquet", events)
    part = saved(tmp_path / "part.parquet", events, slice(49, 100))
    with pytest.raises(hwwbell.HwwbellError, match="same simulated events"):
        preselected(dataset([whole, part], cross_section=1, sum_of_weights="events"))
    other = saved(tmp_path / "other.parquet", dileptons(100, seed=1, passing=0.5))
    both = dataset([whole, other], NUMBERED, cross_section=1, sum_of_weights="events")
    assert preselected(both) == pytest.approx(500)


@pytest.mark.parametrize("chunk_size", [50_000, 100])
def test_a_file_that_was_merged_with_itself_is_refused(preselected, tmp_path, chunk_size):
    merged = saved(tmp_path / "twice.parquet", dileptons(100), np.tile(np.arange(100), 2))
    with pytest.raises(hwwbell.HwwbellError, match=r"twice\.parquet: holds the same .* twice"):
        preselected(dataset(merged, cross_section=1, sum_of_weights=1000), chunk_size=chunk_size)


def atlas_file(path, number, cross_section, sum_of_weights, first=0):
    """20 preselected events, which are alike in every file."""
    leptons = {"pt": [4e4, 2.5e4], "eta": [0.0, 0], "phi": [0.0, 1], "charge": [1, -1]}
    leptons |= {"type": [11, 13], "isTightID": [1, 1], "ptcone30": [0.0, 0], "etcone20": [0.0, 0]}
    jets = {"pt": [2.5e4], "eta": [2.0], "phi": [-2.0], "MV2c10": [-0.5], "jvt": [1.0]}
    numbers = {"met_et": 4e4, "met_phi": -2.5, "channelNumber": number, "runNumber": 1}
    numbers |= {"XSection": cross_section, "SumWeights": sum_of_weights}
    factors = [f"scaleFactor_{name}" for name in ("ELE", "MUON", "LepTRIGGER", "PILEUP", "BTAG")]
    numbers |= dict.fromkeys(["mcWeight", "trigE", "trigM", *factors], 1.0)
    columns = {name: np.full(20, value) for name, value in numbers.items()}
    for prefix, objects in (("lep", leptons), ("jet", jets)):
        columns |= {f"{prefix}_{name}": ak.Array([row] * 20) for name, row in objects.items()}
    with uproot.recreate(path) as file:
        file["mini"] = columns | {"eventNumber": first + np.arange(20)}


def test_each_atlas_dataset_in_a_glob_has_its_own_normalisation(preselected, tmp_path):
    atlas_file(tmp_path / "a1.root", 900001, 1.0, 100.0)
    atlas_file(tmp_path / "a2.root", 900001, 1.0, 100.0, first=20)
    atlas_file(tmp_path / "b.root", 900002, 3.0, 20.0)
    files = {"files": str(tmp_path / "*.root")}
    assert preselected(files) == pytest.approx(1000 * 40 / 100 + 3000)
    with pytest.raises(hwwbell.HwwbellError, match=r"b\.root: was generated apart"):
        preselected(files | {"cross_section": 2})
    with pytest.raises(hwwbell.HwwbellError, match=r"a1\.root: is a skim"):
        preselected(files | {"sum_of_weights": "events"})


def test_slices_in_one_glob_add_up(preselected):
    files = [str(BUNDLE_FOLDER / name / "0000.parquet") for name in ("ztautau", "ztautau_boosted")]
    apart = preselected(*({"files": path} for path in files))
    assert preselected({"files": files}) == pytest.approx(apart)


def test_a_skim_is_not_normalised_as_if_whole(preselected, tmp_path):
    with pytest.raises(hwwbell.HwwbellError, match=r"0000\.parquet: is a skim"):
        preselected({"files": str(WW), "sum_of_weights": "events"})
    skim = saved(tmp_path / "skim.parquet", dileptons(60))
    whole = saved(tmp_path / "whole.parquet", dileptons(600, seed=1, passing=0.1))
    for path in (skim, whole):  # nothing tells a loose skim from a whole sample
        with pytest.raises(hwwbell.HwwbellError, match=r"\.parquet: stores no sum of weights"):
            preselected(dataset(path, cross_section=2))
    counted = dataset(whole, cross_section=2, sum_of_weights="events")
    assert preselected(counted) == pytest.approx(200)

    # A table that stores the sum of its own events claims to be whole.
    stored = record.read_metadata(WW) | {"skim": None}
    events = record.read_table(str(WW))[:100]
    stored["sum_of_weights"] = float(ak.sum(events.weight))
    record.write_table(tmp_path / "claims.parquet", events, stored)
    with pytest.raises(hwwbell.HwwbellError, match=r"claims\.parquet: is plainly a skim"):
        preselected({"files": str(tmp_path / "claims.parquet")})
    assert preselected(dataset(skim, cross_section=2, sum_of_weights=600)) == pytest.approx(200)
    assert preselected(dataset(skim, cross_section=0.2, sum_of_weights="events")) == pytest.approx(
        200
    )


def test_a_skim_is_held_to_its_own_thresholds(configured, bundled, tmp_path):
    def tried(preselection, **metadata):
        path = tmp_path / "skim.parquet"
        record.write_table(path, bundled("ww", 1)[:50], record.read_metadata(WW) | metadata)
        config = configured(
            {"mine": {"datasets": [{"files": str(path)}]}}, preselection=preselection
        )
        try_first_files(config, list_inputs(config)[1:])

    soft = {"lepton_pt": 9.0, "leading_lepton_pt": 19.8, "lepton_abs_eta": 2.5, "jet_pt": 15.0}
    tried({"subleading_pt": 10}, thresholds=soft)
    tried({"leading_pt": 16}, thresholds=soft, skim="all")
    for preselection, skim in (
        ({"subleading_pt": 9.5}, "all"),
        ({"leading_pt": 21}, "preselection"),
    ):
        with pytest.raises(hwwbell.HwwbellError, match="skimmed with tighter cuts"):
            tried(preselection, thresholds=soft, skim=skim)


@pytest.mark.parametrize("fault", ["missing", "damaged"])
@pytest.mark.parametrize("role", ["data", "background"])
def test_a_file_of_data_is_never_skipped(preselected, tmp_path, role, fault):
    files = [saved(tmp_path / "good.parquet", dileptons(20)), str(tmp_path / "bad.parquet")]
    if fault == "damaged":
        (tmp_path / "bad.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(hwwbell.HwwbellError, match=r"bad\.parquet.*it is data.*lower 'luminosity'"):
        preselected(dataset(files, data=True), role=role, skip_bad_files=True)


def test_a_reading_key_that_no_file_uses_is_refused(preselected, tmp_path):
    path = saved(tmp_path / "a.parquet", dileptons(20, twice=2.0))
    table = dataset(path, cross_section=1, sum_of_weights=1000)
    assert preselected(table, reading={"scale_factors": ["twice"]}) == 40
    with pytest.raises(hwwbell.HwwbellError, match="'reading: tree' applies to none"):
        preselected(table, reading={"tree": "Events"})


def test_weights_and_slopes_vary_the_data_of_a_background_that_they_name(varied, tmp_path):
    path = saved(tmp_path / "loose.parquet", dileptons(50, fake=0.2, fake_up=0.26))
    reading = {"scale_factors": ["fake"], "weight_columns": {"fake_up": {"replaces": "fake"}}}
    variations = {
        "rate": {"kind": "weights", "up": "fake_up", "samples": ["mine"]},
        "tilt": {"kind": "mll_slope", "size": 0.1, "pivot": 1, "samples": ["mine"]},
        "of_simulation": {"kind": "mll_slope", "size": 0.1, "pivot": 1},
        "scale": {"kind": "lepton_scale", "size": 0.03},
    }
    found = varied([dataset(path, reading=reading, data=True)], variations)
    assert [found[f"rate_{side}"] for side in ("up", "down")] == pytest.approx([13, 7])
    assert found["tilt_up"] > 10.1
    assert found["of_simulation_up"] == found["scale_up"] == found["nominal"] == pytest.approx(10)


@pytest.mark.parametrize(
    ("kind", "flavour", "rate"), [("b_tagging", 5, 0.9), ("mistagging", 0, 0.2)]
)
def test_tagging_rates_are_those_of_the_events(varied, tmp_path, kind, flavour, rate):
    events = dileptons(100, flavour=flavour, tag=1.0 * (np.arange(100) < 100 * rate))
    jets = {"jets": JETS | {"flavour": "flavour"}}
    table = dataset(
        saved(tmp_path / "a.parquet", events), jets, cross_section=1, sum_of_weights=1000
    )
    tags = {"kind": kind, "size": 0.05, "samples": ["mine"]}
    for chunk_size in (50_000, 30):
        found = varied([table], {"tags": tags}, "untagged", chunk_size)
        assert found["tags_up"] == pytest.approx(100 * (1 - 1.05 * rate))
        assert found["tags_down"] == pytest.approx(100 * (1 - 0.95 * rate))
    stated = varied([table], {"tags": tags | {"efficiency": 0.5}}, "untagged")
    assert stated["tags_up"] == pytest.approx(100 * (1 - rate) * 0.95)


@pytest.mark.parametrize(
    ("variation", "columns", "message"),
    [
        ({"kind": "met_resolution"}, {}, r"a\.parquet: has no true MET.*variations\.v\.samples"),
        ({"kind": "mistagging"}, {"jets": JETS}, r"a\.parquet: has no true jet flavour.*'v'"),
        ({"kind": "b_tagging"}, {"jets": JETS}, r"a\.parquet: has no true jet flavour.*'v'"),
        ({"kind": "jet_scale", "samples": ["mine"]}, {}, "cannot change 'mine', which has no jets"),
        ({"kind": "b_tagging", "samples": ["mine"]}, {}, "cannot change 'mine', which has no tags"),
    ],
)
def test_a_variation_needs_its_inputs(
    configured, preselected, tmp_path, variation, columns, message
):
    path = saved(tmp_path / "a.parquet", dileptons(20, tag=1.0))
    table = dataset(path, columns, cross_section=1, sum_of_weights=100)
    variations = {"v": variation | {"size": 0.1}}
    with pytest.raises(hwwbell.HwwbellError, match=message):
        preselected(table, variations=variations)
    if "samples" not in variation:  # the first events show it, before any cluster is started
        config = configured({"mine": {"datasets": [table]}}, variations=variations)
        with pytest.raises(hwwbell.HwwbellError, match=message):
            try_first_files(config, list_inputs(config))


DATA = {"files": "a.root", "data": True}


@pytest.mark.parametrize(
    ("sample", "variation", "message"),
    [
        (
            {"datasets": [DATA | {"cross_section": 1}]},
            None,
            "'cross_section' does not apply to data",
        ),
        ({"role": "data", "datasets": [{"files": "a", "sum_of_weights": 5}]}, None, "not apply"),
        ({"datasets": [DATA], "decays": "sm"}, None, "apply only with 'role: signal'"),
        ({"datasets": [DATA]}, {"kind": "met_scale", "size": 0.1}, "changes simulation only"),
        ({"datasets": [DATA]}, {"kind": "b_tagging", "size": 0.1}, "changes simulation only"),
        ({"datasets": [DATA]}, {"kind": "met_scale", "size": 0.1, "samples": []}, "at least 1"),
    ],
)
def test_keys_that_would_do_nothing_are_refused(configured, sample, variation, message):
    variations = {"v": {"samples": ["mine"]} | variation} if variation else {}
    with pytest.raises(hwwbell.HwwbellError, match=message):
        configured({"mine": sample}, variations=variations)


def test_damaged_cached_tables_are_redone(varied, tmp_path):
    table = dataset(saved(tmp_path / "a.parquet", dileptons(200)), data=True)
    assert varied([table], {})["nominal"] == 200
    tables = {path: path.read_bytes() for path in tmp_path.glob("cache/[sr]*/*")}
    for path, whole in tables.items():
        damaged = bytearray(whole)
        damaged[len(whole) // 4] ^= 0xFF
        path.write_bytes(damaged)
    assert varied([table], {})["nominal"] == 200
    assert len(tables) == 4 and tables == {path: path.read_bytes() for path in tables}


def test_a_damaged_table_of_the_users_is_an_error(preselected, bundled, tmp_path):
    path = tmp_path / "mine.parquet"
    record.write_table(path, bundled("ww", 1)[:1000], record.read_metadata(WW))
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 10] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(hwwbell.HwwbellError, match=r"mine\.parquet: .*(CRC|checksum)"):
        preselected({"files": str(path)})


def test_two_samples_of_one_process_are_pooled_and_not_added(small):
    def check(*datasets):
        return hwwbell.check(small(samples={"ww": {"datasets": datasets}}))["datasets"]

    one, more, tau = (str(BUNDLE_FOLDER / x / "0000.parquet") for x in ("ww", "ww_more", "ww_tau"))
    with pytest.raises(hwwbell.HwwbellError, match="would count twice; list both under one"):
        check({"files": one}, {"files": more})
    with pytest.raises(hwwbell.HwwbellError, match="list them as separate datasets"):
        check({"files": [one, tau]})
    assert len(check({"files": [one, more]}, {"files": tau})) == 5
    assert len(check({"files": one, "scale": 0.5}, {"files": more, "scale": 0.5})) == 5
