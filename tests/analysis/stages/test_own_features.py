"""The user's features, from the files to histograms and arrays."""

import awkward as ak
import nano_analysis as nano
import numpy as np
import pytest

import hwwbell
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import try_first_files

WW = nano.nano_events(0)
FEATURES = {"mine": "met + half", "half": "PV_npvs / 2"}
MET_SCALE = {"scale": {"kind": "met_scale", "size": 0.1, "lever": 1}}


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("features")
    return [nano.signal(folder / "hww.parquet")], [nano.dataset(folder / "ww.root", WW)]


def test_cuts_and_observables_follow_a_shift(client, datasets, tmp_path):
    cuts = {"half": [2, 99], "or": [{"mine": [0, 60]}, {"mine": [65, 999], "half": [0, 20]}]}
    settings = {"regions": {"all": {"cuts": cuts}}, "variations": MET_SCALE, "features": FEATURES}
    config = nano.config(*datasets, observable="mine", **settings)
    found = nano.filled(client, config, tmp_path, chunk_size=250)["all-mine/ww/nominal"]
    half = WW["PV_npvs"] / 2
    for label, scale in {"nominal": 1, "scale_up": 1.1, "scale_down": 0.9}.items():
        mine = scale * WW["MET_pt"] + half
        inside = (half >= 2) & ((mine < 60) | ((mine >= 65) & (half < 20)))
        assert nano.counts(found, label) == pytest.approx(
            nano.expected(mine, WW["genWeight"] * inside)
        )


def test_events_have_vectors_and_columns_and_stay_blind(client, datasets, tmp_path):
    recorded = nano.nano_events(1, simulated=False)
    data = {"files": nano.saved(tmp_path / "data.root", recorded)}
    data["reading"] = {"luminosity_mask": "none"}
    regions = {"all": {"cuts": {"or": [{"mine": [0, 50]}, {"half": [20, 99]}]}}}
    features = FEATURES | {"jet": "leading_jet_pt"}
    config = nano.config(*datasets, [data], regions=regions, features=features)
    columns = {"ww": ["Jet_btagDeepFlavB", "genWeight"], "data": ["event"]}
    found = hwwbell.events(config, tmp_path / "out", columns=columns, cluster=client)

    ww, hardest = found["ww"], ak.max(WW["Jet"].pt, axis=1).to_numpy()
    assert ww.mine.to_numpy() == pytest.approx(WW["MET_pt"] + WW["PV_npvs"] / 2, rel=1e-6)
    np.testing.assert_array_equal(ww.jet, np.where(hardest > 30, hardest, np.nan))
    assert (ww.leptons[:, 0] + ww.leptons[:, 1]).mass.to_numpy() == pytest.approx(ww.mll, abs=0.01)
    assert ak.all(ww.leptons[ww.leptons.charge > 0].pt == WW["Electron"].pt)
    assert ak.all(ww.jets.pt == ak.sort(WW["Jet"].pt, ascending=False))
    assert ww.met_vector.px.to_numpy() == pytest.approx(
        WW["MET_pt"] * np.cos(WW["MET_phi"]), abs=1e-4
    )
    assert ak.all(ww.input.Jet_btagDeepFlavB == WW["Jet"].btagDeepFlavB)

    half = recorded["PV_npvs"] / 2
    is_open = (recorded["MET_pt"] + half >= 50) & (half < 20)
    assert found["data"].input.event.tolist() == recorded["event"][is_open].tolist()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("nowhere", "has no column 'nowhere'.*features.x"),
        ("mlll", "did you mean 'mll'"),
        ("lepton_eta", "holds lists"),
        ("PV_npvs[0]", "holds no lists"),
        ("jet_pt[0]", "would not follow the variations"),
    ],
)
def test_a_wrong_column_is_named_before_the_run(datasets, formula, message):
    config = nano.config(*datasets, features={"x": formula}, variations=MET_SCALE)
    with pytest.raises(hwwbell.HwwbellError, match=f"hww.parquet: .*{message}"):
        try_first_files(config, list_inputs(config))


def test_a_missing_value_is_in_no_bin(client, datasets, tmp_path):
    config = nano.config(*datasets, observable="x", features={"x": "leading_jet_pt"})
    with pytest.raises(hwwbell.HwwbellError, match=r"features\.x: is not a number"):
        nano.filled(client, config, tmp_path)


def test_columns_pass_through_the_detector_response(client, datasets, tmp_path):
    other = [nano.signal(tmp_path / "other.parquet", 300)]
    config = nano.config(datasets[0], other, features=FEATURES, detector={})
    found = hwwbell.events(config, tmp_path / "out", columns=["met_pt"], cluster=client)["ww"]
    assert found.mine.to_numpy() == pytest.approx(found.met + 10, rel=1e-6)
    assert ak.std(found.met - found.input.met_pt) > 1
