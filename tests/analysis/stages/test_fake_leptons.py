"""Regions of loose leptons, and the estimate of fake leptons from them."""

import awkward as ak
import nano_analysis as nano
import numpy as np
import pytest
from correction_files import write_corrections

import hwwbell
from hwwbell.analysis.fit.templates import Templates
from hwwbell.physics.cuts import Preselection
from hwwbell.samples import record

LOOSE = {"loose_electrons": {"Electron_cutBased": [1, 9]}, "loose_muons": {}}
BINNED = {"feature": "met", "bins": nano.EDGES}
REGIONS = {
    "all": {"cuts": {"n_loose": [0, 1]}},
    "anti": {"role": "validation", "cuts": {"n_loose": [1, 2], "by_muon": [1, 2]}} | BINNED,
}
BY_MUON = "where(abs(leading_pdg) == 13, leading_loose, subleading_loose)"
SIZE = 0.5


def fake_factor(lepton):
    return SIZE * np.select([lepton.pt < 30, lepton.pt < 45], [0.85, 0.9], 0.97)


def fakes(seed, simulated, count):
    """Events with two fake leptons, and for each flavour the mask of the identified ones."""
    events, random, tight = nano.nano_events(seed, simulated, count), np.random.default_rng(9), {}
    for name, column, values in (("Electron", "cutBased", (4, 1)), ("Muon", "tightId", (1, 0))):
        factor = fake_factor(events[name][:, 0])
        tight[name] = random.random(count) < factor / (1 + factor)
        events[name] = ak.with_field(events[name], np.where(tight[name], *values), column)
    return events, tight


DATA, TIGHT = fakes(0, False, 10_000)
PROMPT, PROMPT_TIGHT = fakes(1, True, 400)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fakes")
    data = {"files": nano.saved(folder / "data.root", DATA)}
    prompt = nano.dataset(folder / "ww.root", PROMPT)
    factor = {"kind": "fake_factor", "file": write_corrections(folder / "fakes.json", SIZE)}
    factor |= {"name": "pt", "inputs": {"side": "nominal", "x": "pt"}, "samples": ["fakes"]}
    sides = {side: {"side": side} for side in ("up", "down")}
    return {
        "signals": [nano.signal(folder / "hww.parquet")],
        "backgrounds": [prompt],
        "data": [data],
        "more_samples": {"fakes": {"datasets": [data | {"data": True}, prompt | {"scale": -1}]}},
        "reading": LOOSE | {"luminosity_mask": "none"},
        "preselection": {"loose_leptons": True},
        "features": {"by_muon": BY_MUON},
        "regions": REGIONS,
        "corrections": {per: factor | {"per": per} for per in ("electron", "muon")},
        "variations": {
            "muon": {"kind": "scale_factor", "correction": "muon"} | sides,
            "same": {"kind": "stored_shift", "samples": ["ww", "fakes"]}
            | {side: {"Muon_pt": "Muon_pt"} for side in sides},
        },
    }


@pytest.fixture(scope="module")
def found(client, settings, tmp_path_factory):
    return nano.filled(client, nano.config(**settings), tmp_path_factory.mktemp("cache"))


def test_regions_tell_loose_leptons_from_identified_ones_and_stay_blind(found):
    with_loose_muon = TIGHT["Electron"] & ~TIGHT["Muon"]
    counted = nano.counts(found["anti-met/data/nominal"])
    assert counted == pytest.approx(nano.expected(DATA["MET_pt"], with_loose_muon))
    identified = PROMPT["genWeight"] * PROMPT_TIGHT["Electron"] * PROMPT_TIGHT["Muon"]
    for variation in ("nominal", "same_up"):
        counted = nano.counts(found["all-met/ww/nominal"], variation)
        assert counted == pytest.approx(nano.expected(PROMPT["MET_pt"], identified))
    assert "all-met/data/nominal" not in found and "anti-met/fakes/nominal" not in found


def test_the_estimate_is_the_weighted_data_less_the_simulation(found, settings):
    def estimate(events, tight, muon_scale):
        electron, muon = (fake_factor(events[x][:, 0]) for x in tight)
        by_pair = [[-electron * muon * muon_scale, electron], [muon * muon_scale, 0 * muon]]
        weight = np.array(by_pair)[1 * tight["Electron"], 1 * tight["Muon"], np.arange(len(muon))]
        return nano.expected(events["MET_pt"], weight * events.get("genWeight", 1))

    templates = Templates.of(nano.config(**settings), "all-met", found)
    for variation, scale in {"nominal": 1, "same_down": 1, "muon_up": 1.1}.items():
        expected = estimate(DATA, TIGHT, scale) - estimate(PROMPT, PROMPT_TIGHT, scale)
        assert templates.sums("fakes", "all", variation).values == pytest.approx(expected, rel=1e-5)

    # The events with a loose lepton predict those with none. The statistical error is 4.5%.
    (predicted,), (variance,) = templates.sums("fakes").total()
    truth = [np.sum(x["Electron"] & x["Muon"]) for x in (TIGHT, PROMPT_TIGHT)]
    assert predicted == pytest.approx(truth[0] - truth[1], abs=4.5 * np.sqrt(variance + sum(truth)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reading": {"luminosity_mask": "none"}}, "say what a loose lepton is"),
        ({"regions": {"all": {}}}, "each region must say"),
        ({"regions": {"all": {"cuts": {"n_loose": [0, 2]}}}}, "needs identified leptons"),
        ({"preselection": {}}, "is empty without 'preselection: loose_leptons: true'"),
        ({"electron": None}, r"data\.root: has loose electrons, and no fake factor"),
        ({"electron": {"per": "lepton"}}, "would get two fake factors"),
        ({"electron": {"samples": ["data"]}}, "cannot apply to 'data'"),
    ],
)
def test_what_would_miscount_fakes_is_refused(settings, changes, message):
    if "electron" in changes:
        muon, electron = settings["corrections"]["muon"], changes["electron"]
        changes = {"corrections": {"muon": muon} | ({"other": muon | electron} if electron else {})}
    with pytest.raises(hwwbell.HwwbellError, match=message):
        hwwbell.check(nano.config(**settings | changes))


@pytest.mark.parametrize(
    ("name", "reading"),
    [
        ("nanoaod/nano_tt_v15.root", LOOSE | {"loose_electrons": {}}),
        ("atlas2020/data_D.4lep.root", {"loose_electrons": {}, "loose_muons": {}}),
        ("atlas2025/data15_periodD.exactly4lep.root", {"loose_electrons": {}, "loose_muons": {}}),
    ],
)
def test_loose_and_identified_leptons_add_up_to_all_in_real_files(public_files, name, reading):
    def read(**keys):
        (source,) = hwwbell.open_files(public_files / name, hwwbell.Reading(triggers=[], **keys))
        return source.read(0, source.events)

    events, tight = read(**reading), read()
    assert ak.array_equal(events.lepton_pt[~events.lepton_loose], tight.lepton_pt)
    selected = Preselection(loose_leptons=True).apply(record.detector(events)).events
    assert len(selected) == hwwbell.inspect(public_files / name)["emu"]
