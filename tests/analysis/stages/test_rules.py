"""Rules that hold for every event: blinding, the weight of data, and variations that do their job.

Each expected number is worked out from the events with NumPy.
"""

import awkward as ak
import nano_analysis as nano
import numpy as np
import pytest
from correction_files import write_corrections

import hwwbell
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER

UNMASKED = {"luminosity_mask": "none"}
INVERTED = {"electrons": {"Electron_cutBased": [1, 3]}}
WITH_CONTROL = {
    "regions": {
        "all": {"cuts": {"met": [55, np.inf]}},
        "low": {"role": "control", "cuts": {"met": [0, 55]}},
    },
    "tests": [{"observable": "met", "against": "product", "regions": ["all", "low"]}],
}


@pytest.fixture
def configured(tmp_path):
    """A configuration whose background has the given events, each counting as its weight."""

    def build(events=None, own=None, **settings):
        dataset = nano.dataset(tmp_path / "ww.root", events or nano.nano_events(0), **own or {})
        return nano.config([nano.signal(tmp_path / "hww.parquet")], [dataset], **settings)

    return build


@pytest.fixture
def yields(client, tmp_path):
    """A sample's yields in a region, by variation."""

    def fill(config, sample="ww", region="all", label="nominal"):
        found = nano.filled(client, config, tmp_path / "cache")[f"{region}-count/{sample}/{label}"]
        return dict(zip(found.axes["variation"], found.values()[0].sum(axis=1), strict=True))

    return fill


def changed(objects, **parts):
    return ak.zip({name: objects[name] for name in objects.fields} | parts)


def correction(tmp_path, kind, name, x, size=1, **keys):
    file = write_corrections(tmp_path / "factors.json", size)
    inputs = {"side": "nominal", "x": x}
    return {"kind": kind, "file": file, "name": name, "inputs": inputs, "samples": ["ww"]} | keys


def with_fakes(configured, tmp_path, events, fakes, **settings):
    data = {"files": nano.saved(tmp_path / "data.root", events)}
    more = {"fakes": {"datasets": [data | {"data": True} | fakes]}}
    return configured(data=[data], more_samples=more, reading=UNMASKED, **settings)


@pytest.mark.parametrize("unblind", [False, True])
@pytest.mark.parametrize("file", ["data.root", "copy.root"])
def test_a_background_of_the_observed_events_is_refused(
    configured, yields, tmp_path, file, unblind
):
    events = nano.nano_events(1, simulated=False)
    fakes = {"files": nano.saved(tmp_path / file, events), "scale": 0.3}
    config = with_fakes(configured, tmp_path, events, fakes, unblind=unblind)
    for interface in (yields, hwwbell.check, hwwbell.HistogramProcessor):
        with pytest.raises(hwwbell.HwwbellError, match=rf"{file}: gives a data-driven background"):
            interface(config)


def test_an_inversion_must_hold_in_every_channel(configured, tmp_path):
    events = nano.nano_events(1, simulated=False)
    muons = changed(events["Electron"], tightId=1, pfRelIso04_all=0.0)[events["Muon"].fields]
    events["Muon"] = ak.concatenate([events["Muon"], muons], axis=1)
    events["Electron"] = events["Electron"][:, :0]
    preselection = {"channels": ["emu", "mumu"]}
    config = with_fakes(
        configured, tmp_path, events, {"reading": INVERTED}, preselection=preselection
    )
    with pytest.raises(hwwbell.HwwbellError, match="in every channel"):
        hwwbell.EventProcessor(config)


def test_an_observed_event_with_a_further_loose_lepton_is_no_fake(configured, yields, tmp_path):
    events = nano.nano_events(1, simulated=False)
    loose = changed(events["Electron"], cutBased=1, phi=-events["Electron"].phi)
    is_observed = np.arange(nano.EVENTS) < 30
    identified = events["Electron"][ak.singletons(is_observed)]
    events["Electron"] = ak.concatenate([identified, loose], axis=1)
    config = with_fakes(configured, tmp_path, events, {"reading": INVERTED})
    assert yields(config, "fakes")["nominal"] == nano.EVENTS - 30


@pytest.mark.parametrize("stored", [0, 0.9, None])
def test_shared_scale_factors_leave_data_alone(configured, yields, tmp_path, stored):
    simulation, events = nano.nano_events(0), nano.nano_events(1, simulated=False)
    simulation["sf"] = np.full(nano.EVENTS, 0.9)
    events |= {} if stored is None else {"sf": np.full(nano.EVENTS, stored)}
    data = [{"files": nano.saved(tmp_path / "data.root", events)}]
    reading = UNMASKED | {"scale_factors": ["sf"]}
    config = configured(simulation, data=data, reading=reading, **WITH_CONTROL)
    assert yields(config, "data", "low")["nominal"] == np.sum(events["MET_pt"] < 55)
    assert yields(config, "ww", "low")["nominal"] == pytest.approx(
        0.9 * simulation["genWeight"][simulation["MET_pt"] < 55].sum()
    )


def test_observed_data_count_once_whatever_their_file_says(configured, yields, bundled, tmp_path):
    events = ak.with_field(bundled("ww", 1)[:200], 3.0, "weight")
    record.write_table(tmp_path / "data.parquet", events, {})
    config = configured(data=[{"files": str(tmp_path / "data.parquet")}], unblind=True)
    expected = config.preselection.apply(record.detector(events)).mask.sum()
    assert yields(config, "data")["nominal"] == expected
    for key in ({"scale": 2}, {"reading": {"scale_factors": ["sf"]}}):
        with pytest.raises(hwwbell.HwwbellError, match="observed data have weight 1"):
            configured(data=[{"files": "any"} | key])


def test_a_requirement_on_pt_is_applied_after_each_shift(configured, yields):
    events = nano.nano_events(0)
    reading = {"jets": {"Jet_pt": [35, np.inf]}, "muons": {"Muon_pt": [30, np.inf]}}
    variations = {
        "jets": {"kind": "jet_scale", "size": 0.03},
        "muons": {"kind": "lepton_scale", "size": 0.02},
    }
    regions = {"all": {"cuts": {"n_jets": [0, 1]}}}
    found = yields(configured(events, {"reading": reading}, variations=variations, regions=regions))
    scales = {"nominal": (1, 1), "jets_up": (1.09, 1), "jets_down": (0.91, 1)}
    for label, (jets, muons) in (scales | {"muons_up": (1, 1.06), "muons_down": (1, 0.94)}).items():
        passes = ak.all(jets * events["Jet"].pt < 35, axis=1) & (
            muons * events["Muon"].pt[:, 0] >= 30
        )
        assert found[label] == pytest.approx(events["genWeight"][passes].sum()), label


def test_a_cut_on_a_momentum_cannot_come_before_its_shift(configured):
    variations = {"met": {"kind": "met_scale", "size": 0.02}}
    config = configured(
        own={"reading": {"events": {"MET_pt": [30, np.inf]}}}, variations=variations
    )
    with pytest.raises(hwwbell.HwwbellError, match="cuts on 'MET_pt' before"):
        hwwbell.check(config)


@pytest.mark.parametrize(
    ("kind", "objects", "threshold"), [("jet_scale", "Jet", 30), ("lepton_scale", "Muon", 15)]
)
def test_a_shift_beyond_what_the_files_kept_is_refused(
    configured, yields, kind, objects, threshold
):
    def config(softest):
        events = nano.nano_events(0)
        lowest = ak.min(events[objects].pt)
        events[objects] = changed(events[objects], pt=softest + (events[objects].pt - lowest) / 4)
        return configured(
            events, variations={"scale": {"kind": kind, "size": 0.03, "samples": ["ww"]}}
        )

    with pytest.raises(hwwbell.HwwbellError, match=rf"ww\.root: keeps no .* below {threshold}\.0"):
        yields(config(threshold))
    assert yields(config(0.9 * threshold))["scale_up"] > 0


def test_a_shifted_tree_keeps_its_change_of_rate(yields, tmp_path):
    events = nano.nano_events(0)
    fewer = {name: values[:380] for name, values in events.items()}
    dataset = {"files": nano.saved(tmp_path / "ww.root", events, up=fewer), "cross_section": 1}
    variations = {"tree": {"kind": "trees", "up": "up", "samples": ["ww"]}}
    signal = nano.signal(tmp_path / "hww.parquet")
    config = nano.config([signal], [dataset | {"sum_of_weights": "events"}], variations=variations)
    rate = yields(config, label="tree_up")["nominal"] / yields(config)["nominal"]
    assert rate == pytest.approx(fewer["genWeight"].sum() / events["genWeight"].sum())


def test_a_jet_correction_keeps_a_stored_shift(configured, yields, tmp_path):
    events = nano.nano_events(0)
    events["Jet"] = changed(events["Jet"], raw=0.9 * events["Jet"].pt)
    shift = {
        "kind": "stored_shift",
        "up": {"Jet_pt": "Jet_pt_up"},
        "down": {"Jet_pt": "Jet_pt_down"},
    }
    config = configured(
        events,
        corrections={"jec": correction(tmp_path, "jet_energy", "eta", "eta", raw_pt="Jet_raw")},
        variations={"shift": shift | {"samples": ["ww"]}},
        regions={"all": {"cuts": {"n_jets": [0, 1]}}},
    )
    found = yields(config)
    for label, column in {"nominal": "pt", "shift_up": "pt_up", "shift_down": "pt_down"}.items():
        has_no_jet = ak.all(0.9 * 1.05 * events["Jet"][column] <= 30, axis=1)
        assert found[label] == pytest.approx(events["genWeight"][has_no_jet].sum()), label


@pytest.mark.parametrize("centre", [1, 0.5, 1e-4])
def test_a_sets_members_are_ratios_to_its_centre(configured, yields, centre):
    events = nano.nano_events(0)
    events["LHEPdfWeight"] = ak.from_regular(np.tile([centre, 1.04 * centre], (nano.EVENTS, 1)))
    pdf = {"kind": "weight_set", "members": ["LHEPdfWeight[1]"]}
    found = yields(
        configured(events, variations={"pdf": pdf | {"combine": "hessian", "samples": ["ww"]}})
    )
    assert found["pdf[0]_up"] / found["nominal"] == pytest.approx(1.04)


@pytest.mark.parametrize(("size", "message"), [(0, "100% of its events no weight"), (3, "by 3")])
def test_a_factor_that_zeroes_or_triples_a_sample_is_refused(configured, tmp_path, size, message):
    factor = correction(tmp_path, "scale_factor", "pileup", "30", size, per="event")
    with pytest.raises(hwwbell.HwwbellError, match=rf"ww\.root: 'corrections.sf' .*{message}"):
        hwwbell.check(configured(corrections={"sf": factor}))


@pytest.mark.parametrize("value", [0, 3])
def test_a_weight_that_zeroes_or_triples_a_sample_is_refused(configured, value):
    events = nano.nano_events(0) | {"LHEWeight_other": np.full(nano.EVENTS, value)}
    variations = {"other": {"kind": "weights", "up": "LHEWeight_other", "samples": ["ww"]}}
    with pytest.raises(hwwbell.HwwbellError, match=f"yield multiplied by {value}.*'other'"):
        hwwbell.check(configured(events, variations=variations))
    if not value:
        with pytest.raises(hwwbell.HwwbellError, match="'reading: scale_factors' gives 100%"):
            hwwbell.check(configured(events, {"reading": {"scale_factors": ["LHEWeight_other"]}}))


def test_another_collections_column_is_refused_though_the_numbers_agree(configured, tmp_path):
    factor = correction(tmp_path, "scale_factor", "pt", "Electron_pt", per="muon")
    cut = {"reading": {"muons": {"Electron_pt": [30, np.inf]}}}
    for config in (configured(corrections={"sf": factor}), configured(own=cut)):
        with pytest.raises(hwwbell.HwwbellError, match="'Electron_pt' is not of the objects"):
            hwwbell.check(config)


def test_the_measured_pt_stands_in_for_the_true_one_only_on_request(configured, yields):
    events, weights = nano.nano_events(0), {"true_pt": [0, 200], "factor": [1, 2]}
    slope = {"pt": {"kind": "pt_slope", "size": 0.1, "samples": ["ww"]}}
    for config in (configured(own={"pt_weights": weights}), configured(variations=slope)):
        with pytest.raises(hwwbell.HwwbellError, match=r"ww\.root: has no true pT"):
            hwwbell.check(config)

    total = events["MET_pt"] * np.exp(1j * events["MET_phi"])
    for name in ("Electron", "Muon"):
        total += (events[name].pt * np.exp(1j * events[name].phi))[:, 0].to_numpy()
    found = yields(configured(own={"pt_weights": weights, "true_pt": "measured"}))["nominal"]
    assert found == pytest.approx(events["genWeight"] @ (1 + np.minimum(abs(total), 200) / 200))


@pytest.mark.parametrize(("name", "declared"), [("hww_sm", "isotropic"), ("hww", "sm")])
def test_decays_are_checked_against_the_true_angles(client, tmp_path, name, declared):
    shard, path = BUNDLE_FOLDER / name / "0000.parquet", tmp_path / "mine.parquet"
    metadata = record.read_metadata(shard)
    del metadata["decays"]
    record.write_table(path, record.read_table(str(shard))[:3000], metadata)
    background = nano.dataset(tmp_path / "ww.root", nano.nano_events(0))
    config = nano.config([{"files": str(path)}], [background], decays=declared)
    with pytest.raises(hwwbell.HwwbellError, match=r"mine\.parquet: .*true"):
        nano.filled(client, config, tmp_path / "cache", chunk_size=200)
