"""Nominal jet energy corrections, against correctionlib and NumPy."""

import json

import awkward as ak
import nano_analysis as nano
import numpy as np
import pytest
from correction_files import write_corrections

import hwwbell
from hwwbell.analysis.fit.templates import Templates

SIMULATED, RECORDED = nano.nano_events(0), nano.nano_events(1, simulated=False)
for events in (SIMULATED, RECORDED):
    events["Jet"] = ak.with_field(events["Jet"], -0.2 * events["Jet"].btagDeepFlavB, "rawFactor")
SIZE, RAW = 1.3, "pt * (1 - Jet_rawFactor)"


def level(pt):
    return SIZE * ak.where(pt < 30, 0.85, ak.where(pt < 45, 0.9, 0.97))


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jet_energy")
    file = write_corrections(folder / "jets.json", SIZE)
    content = json.loads((folder / "jets.json").read_text())
    stacked = {key: content["corrections"][2][key] for key in ("inputs", "output")}
    stacked |= {"name": "two_levels", "stack": ["pt", "pt"], "inputs_update": ["x"]}
    content["compound_corrections"] = [stacked | {"input_op": "*", "output_op": "*"}]
    (folder / "jets.json").write_text(json.dumps(content))
    entry = {"kind": "jet_energy", "file": file, "inputs": {"side": "nominal", "x": "pt"}}
    return {
        "signals": [nano.signal(folder / "hww.parquet")],
        "backgrounds": [nano.dataset(folder / "ww.root", SIMULATED)],
        "data": [{"files": nano.saved(folder / "data.root", RECORDED)}],
        "reading": {"luminosity_mask": "none"},
        "unblind": True,
        "features": {"hard": "leading_jet_pt > 40"},
        "regions": {"all": {"cuts": {"hard": [0, 1]}}},
        "corrections": {
            "tags": entry | {"kind": "scale_factor", "name": "pt", "per": "jet", "samples": ["ww"]},
            "simulation": entry | {"name": "two_levels", "raw_pt": RAW, "samples": ["ww"]},
            "data": entry | {"name": "pt", "raw_pt": RAW, "events": "data", "where": "PV_npvs > 9"},
            "jes": entry | {"kind": "jet_uncertainty", "name": "jes", "samples": ["ww"]},
        },
        "variations": {
            "jes": {"kind": "jet_uncertainty", "correction": "jes"},
            "jer": {"kind": "stored_shift", "samples": ["ww"]}
            | {side: {"Jet_pt": f"Jet_pt_{side}"} for side in ("up", "down")},
        },
    }


def corrected_data():
    raw = RECORDED["Jet"].pt * (1 - RECORDED["Jet"].rawFactor)
    return ak.where(RECORDED["PV_npvs"] > 9, raw * level(raw), RECORDED["Jet"].pt)


def expected(events, pt, weight, in_met=None):
    """The events without a jet above 40 GeV, by the MET that balances jets of this `pt`."""
    in_met = pt if in_met is None else in_met
    gain = ak.sum((in_met - events["Jet"].pt) * np.exp(1j * events["Jet"].phi), axis=1)
    met = abs(events["MET_pt"] * np.exp(1j * events["MET_phi"]) - gain)
    return nano.expected(met, weight * ak.all(pt <= 40, axis=1))


def test_data_and_simulation_get_their_own_and_the_rest_follows(client, settings, tmp_path):
    config = nano.config(**settings)
    templates = Templates.of(config, "all-met", nano.filled(client, config, tmp_path))
    assert templates.sums("data").values == pytest.approx(expected(RECORDED, corrected_data(), 1))

    def corrected(stored):
        raw = stored * (1 - SIMULATED["Jet"].rawFactor)
        return raw * level(raw) * level(raw * level(raw))

    stored, shifted = SIMULATED["Jet"].pt, SIMULATED["Jet"].pt_up
    nominal = corrected(stored)
    for variation, pt in {
        "nominal": nominal,
        "jes_down": nominal * (1 - SIZE * ak.where(nominal < 30, 0.1, 0.05)),
        "jer_up": nominal * shifted / stored,
    }.items():
        weight = SIMULATED["genWeight"] * ak.prod(level(pt), axis=1)
        found = templates.sums("ww", "all", variation).values
        in_met = nominal + shifted - stored if variation == "jer_up" else pt
        assert found == pytest.approx(expected(SIMULATED, pt, weight, in_met), rel=1e-5), variation


def test_a_processor_corrects_data_too(settings):
    from coffea.nanoevents import BaseSchema, NanoEventsFactory

    options = {"schemaclass": BaseSchema, "metadata": {"dataset": "data"}}
    events = NanoEventsFactory.from_root({settings["data"][0]["files"]: "Events"}, **options)
    rows = hwwbell.EventProcessor(nano.config(**settings)).process(events.events())["data"][
        "events"
    ][0]
    assert ak.almost_equal(
        rows.jets.pt, ak.sort(corrected_data(), ascending=False), dtype_exact=False
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"raw_pt": "pt * (1 - Jet_raw)"}, r"data\.root: has no column 'Jet_raw'"),
        ({"raw_pt": "pt - 30"}, "the 'raw_pt' of a jet is not above 0"),
        ({"samples": ["ww"]}, "cannot apply to 'ww', only to data"),
    ],
)
def test_a_wrong_jet_correction_is_refused(settings, changes, message):
    corrections = settings["corrections"] | {"data": settings["corrections"]["data"] | changes}
    with pytest.raises(hwwbell.HwwbellError, match=message):
        hwwbell.check(nano.config(**settings | {"corrections": corrections}))
