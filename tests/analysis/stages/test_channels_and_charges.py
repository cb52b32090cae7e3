"""The ee and μμ channels, and pairs of the same sign."""

import itertools

import awkward as ak
import nano_analysis as nano
import numpy as np
import pytest

import hwwbell
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.detector import Detector, Objects
from hwwbell.samples import record

IDS = np.array(list(itertools.product((11, -11, 13, -13), repeat=2)), np.int8)
REGIONS = {
    "all": {"cuts": {"same_sign": [0, 1]}},
    "fakes": {
        "role": "control",
        "cuts": {"same_sign": [1, 2]},
        "feature": "met",
        "bins": nano.EDGES,
    },
}


@pytest.mark.parametrize("same_sign", [False, True])
@pytest.mark.parametrize("channels", [["emu"], ["ee"], ["mumu", "emu"], ["ee", "emu", "mumu"]])
def test_every_pair_of_leptons_is_selected_or_not(channels, same_sign):
    ones, nothing = np.ones(2 * len(IDS)), np.zeros(0, int)
    leptons = Objects(np.arange(len(ones)) // 2, 30 * ones, ones, ones, IDS.ravel())
    detector = Detector(leptons, Objects(*[nothing] * 5), ones[::2], ones[::2])
    names = {22: "ee", 24: "emu", 26: "mumu"}
    expected = [
        names[abs(a) + abs(b)] in channels and (same_sign or a * b < 0) for a, b in IDS.tolist()
    ]
    cuts = Preselection(channels=channels, same_sign=same_sign)
    assert cuts.apply(detector).mask.tolist() == expected
    assert cuts.could_pass(leptons, len(IDS)).tolist() == expected


def test_regions_get_their_pairs(client, tmp_path):
    events = nano.nano_events(0)
    is_same, is_ee = events["HLT_Other"], events["PV_npvs"] > 30
    muons = ak.with_field(
        events["Muon"], events["Muon"].charge * np.where(is_same, -1, 1), "charge"
    )
    as_electrons = ak.zip(
        {x: muons[x] for x in ("pt", "eta", "phi", "charge")} | {"cutBased": 4, "deltaEtaSC": 0.0}
    )
    is_moved = ak.broadcast_arrays(is_ee, muons.pt)[0]
    events["Electron"] = ak.concatenate([events["Electron"], as_electrons[is_moved]], axis=1)
    events["Muon"] = muons[~is_moved]
    signal = nano.signal(tmp_path / "hww.parquet")
    settings = {
        "signals": [signal],
        "backgrounds": [nano.dataset(tmp_path / "ww.root", events)],
        "preselection": {"channels": ["emu", "ee"], "same_sign": True},
        "regions": REGIONS | {"all": {"cuts": {"same_sign": [0, 1], "n_electrons": [2, 3]}}},
        "tests": [{"observable": "met", "against": "product", "regions": ["all", "fakes"]}],
    }
    with pytest.raises(hwwbell.HwwbellError, match=r"hww\.parquet: was skimmed"):
        hwwbell.check(nano.config(**settings))
    table, metadata = record.read_table(signal["files"]), record.read_metadata(signal["files"])
    record.write_table(signal["files"], table, metadata | {"skim": None})
    found = nano.filled(client, nano.config(**settings), tmp_path)
    for region, inside in {"all": is_ee & ~is_same, "fakes": is_same}.items():
        expected = nano.expected(events["MET_pt"], events["genWeight"] * inside)
        assert nano.counts(found[f"{region}-met/ww/nominal"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("regions", "same_sign", "message"),
    [
        ({"all": {}}, True, "regions.all.cuts: .*must say"),
        ({"all": {"cuts": {"same_sign": [0, 2]}}}, True, "a signal region needs opposite"),
        (REGIONS, False, "regions.fakes.cuts: .*'preselection: same_sign: true'"),
    ],
)
def test_no_region_takes_same_sign_pairs_unasked(regions, same_sign, message):
    tests = [{"observable": "i3", "against": "product", "regions": ["all"]}]
    with pytest.raises(hwwbell.HwwbellError, match=message):
        hwwbell.load_config(
            regions=regions, tests=tests, state=None, preselection={"same_sign": same_sign}
        )
