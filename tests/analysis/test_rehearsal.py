"""A dress rehearsal: from NanoAOD files of two periods to an unblinded result.

The pseudo-data are drawn from other bundled events than the simulation. Hidden in them are the
signal's strength, a jet scale, a muon efficiency and a wrong rate of top pairs.
"""

import json
import re

import awkward as ak
import nano_analysis as nano
import numpy as np
import pytest
from conftest import REGIONS
from correction_files import write_corrections

import hwwbell
from hwwbell.physics.spin_weights import spin_components, template_weight
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER

SAMPLES = {"hww": "hww", "ww": "ww", "ttbar": "ttbar", "ztautau": "ztautau_boosted"}
LUMINOSITY = {"early": 4, "late": 6}
HIDDEN = {"alpha": 2.0, "signal_rate": 2.0, "ttbar_rate": 1.25, "ww_rate": 1.0, "jes": 1.0}
JES_SIZE = 0.5
"""Of the test file's uncertainty, which makes it 5% below 30 GeV and 2.5% above."""


def shard(sample, number):
    path = BUNDLE_FOLDER / SAMPLES[sample] / f"{number:04}.parquet"
    return record.read_table(str(path), list(record.FIELDS)), record.read_metadata(path)


def measured_branches(events, run):
    def leptons(flavour, **identification):
        own = abs(events.lepton_pdg) == flavour
        parts = {x: events[f"lepton_{x}"][own] for x in ("pt", "eta", "phi")}
        return ak.zip(parts | {"charge": -np.sign(events.lepton_pdg[own])} | identification)

    jets = {x: events[f"jet_{x}"] for x in ("pt", "eta", "phi")}
    jets |= {"btagDeepFlavB": 1.0 * events.jet_btag, "hadronFlavour": events.jet_flavour}
    ones = np.ones(len(events), int)
    return {
        **{"run": run * ones, "luminosityBlock": ones, "event": np.arange(len(events))},
        "Electron": leptons(11, cutBased=4),
        "Muon": leptons(13, tightId=1, pfRelIso04_all=0.0),
        "Jet": ak.zip(jets),
        **{"MET_pt": events.met_pt, "MET_phi": events.met_phi, "HLT_IsoMu24": ones > 0},
    }


def generator_branches(events, is_signal):
    random = np.random.default_rng(len(events))
    branches = {"genWeight": events.weight, "GenMET_pt": events.true_met_pt}
    branches["GenMET_phi"] = events.true_met_phi
    branches["LHEScaleWeight"] = ak.from_regular(random.normal(1, 0.05, (len(events), 3)))
    if is_signal:  # a Higgs boson, and then its four leptons
        names = [record.TRUTH_LEPTONS[0], *record.TRUTH_LEPTONS]
        particles = {
            x: np.column_stack([record.flat(events[f"true_{name}_{x}"]) for name in names])
            for x in ("pt", "eta", "phi")
        }
        particles["pdgId"] = np.tile([25, -11, 12, 13, -14], (len(events), 1))
        particles["genPartIdxMother"] = np.tile([-1, 0, 0, 0, 0], (len(events), 1))
        lists = ak.zip({name: ak.from_regular(values) for name, values in particles.items()})
        branches["GenPart"] = lists[np.isfinite(lists.pt)]
    return branches


def recorded(sample, number, luminosity, random):
    events, stored = shard(sample, number)
    rate = HIDDEN.get("signal_rate" if sample == "hww" else f"{sample}_rate", 1)
    rate *= stored["cross_section"] * 1000 * luminosity / stored["sum_of_weights"]
    expected = rate * record.flat(events.weight)
    if sample == "hww":
        spin = spin_components(record.true_decay(events), "isotropic")
        expected = expected * template_weight(spin, "entangled")
    muon_pt = ak.fill_none(ak.firsts(events.lepton_pt[abs(events.lepton_pdg) == 13]), 0).to_numpy()
    expected = expected * np.select([muon_pt < 30, muon_pt < 45], [0.85, 0.9], 0.97)
    events = events[np.repeat(np.arange(len(events)), random.poisson(expected))]

    gain = HIDDEN["jes"] * JES_SIZE * ak.where(events.jet_pt < 30, 0.1, 0.05) * events.jet_pt
    x = events.met_pt * np.cos(events.met_phi) - ak.sum(gain * np.cos(events.jet_phi), axis=1)
    y = events.met_pt * np.sin(events.met_phi) - ak.sum(gain * np.sin(events.jet_phi), axis=1)
    events["jet_pt"] = events.jet_pt + gain
    events["met_pt"], events["met_phi"] = np.hypot(x, y), np.arctan2(y, x)
    return events


@pytest.fixture(scope="module")
def analysis(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("rehearsal"), np.random.default_rng(0)
    samples = {name: {"datasets": []} for name in (*SAMPLES, "data")}
    samples["hww"] |= {"role": "signal", "decays": "isotropic"}
    samples["data"]["role"] = "data"
    for number, (period, luminosity) in enumerate(LUMINOSITY.items()):
        for name in SAMPLES:
            events, stored = shard(name, number)
            branches = measured_branches(events, 1) | generator_branches(events, name == "hww")
            dataset = {key: stored[key] for key in ("cross_section", "sum_of_weights")}
            dataset |= {"files": nano.saved(folder / f"{name}_{period}.root", branches)}
            samples[name]["datasets"].append(dataset | {"period": period})
        data = ak.concatenate([recorded(name, 2, luminosity, random) for name in SAMPLES])
        path = nano.saved(folder / f"data_{period}.root", measured_branches(data, number + 1))
        samples["data"]["datasets"].append({"files": path, "period": period})
        (folder / f"{period}.json").write_text(json.dumps({number + 1: [[1, 1]]}))

    write_corrections(folder / "muon.json", 1)
    write_corrections(folder / "jets.json", JES_SIZE)
    inputs = {"inputs": {"side": "nominal", "x": "pt"}}
    regions = hwwbell.load_config().model_dump(exclude_unset=True)["regions"]
    regions["wide"]["cuts"]["met_share"] = [0.1, 1]
    outside = [{"n_btags": [2, 9]}, {"met_share": [0, 0.1], "mll": [120, 999]}]
    regions["outside"] = {"role": "validation", "cuts": {"or": outside}}
    content = {
        "extends": "default",
        "regions": regions,
        "plots": {"features": ["met_share"], "regions": ["top_control", "outside"]},
        "models": "bundled",
        "samples": samples,
        "periods": {
            name: {"luminosity": luminosity, "reading": {"luminosity_mask": f"{name}.json"}}
            for name, luminosity in LUMINOSITY.items()
        },
        "corrections": {
            "muon": {"kind": "scale_factor", "per": "muon", "file": "muon.json", "name": "pt"}
            | inputs,
            "jes": {"kind": "jet_uncertainty", "file": "jets.json", "name": "jes"} | inputs,
        },
        "variations": {
            "jes": {"kind": "jet_uncertainty", "correction": "jes"},
            "exposure": {"kind": "rate", "size": 0.01, "correlated": False},
            "scales": {
                "kind": "weight_set",
                "members": "LHEScaleWeight[0:3]",
                "combine": "envelope",
            },
        },
        "features": {"met_share": "met / ht"},
        "observables": {"met_share": {"bins": [0, 0.3, 0.4, 0.5, 1]}},
        "tests": [
            {"observable": name, "against": "longitudinal", "regions": REGIONS}
            for name in ("score", "met_share")
        ],
        **{"state": None, "validation_toys": 0, "score": {"max_bins": 6}},
    }
    (folder / "analysis.yaml").write_text(json.dumps(content))
    return folder / "analysis.yaml"


def assert_recovered(pulls, names):
    fitted = {pull["name"]: pull for pull in pulls}
    for name in names:
        # Seven values in all, each within three errors: right fits miss one time in 50.
        found = fitted[name]
        assert found["value"] == pytest.approx(HIDDEN[name], abs=3 * found["error"]), name


@pytest.mark.slow
def test_what_was_hidden_is_recovered(client, command, analysis, tmp_path):
    assert hwwbell.inspect(analysis.with_name("ttbar_early.root"))["format"] == "nanoaod"
    starter, _ = hwwbell.init(tmp_path, [analysis.with_name(f"{x}_*.root") for x in SAMPLES])
    assert starter.read_text().count("cross_section: EDIT") == len(SAMPLES)
    printed = command("check", analysis).stdout
    assert "exposure_late" in printed and "blind" in printed

    network = {"width": 8, "depth": 1, "optimiser": {"rounds": 1, "steps_per_round": 5}}
    training = {"score": {"spin": network, "process": network, "signal_examples": 20_000}}
    tiny = hwwbell.load_config(analysis, training=training)
    (model,) = hwwbell.train(tiny, tmp_path / "models", only=["score"], cluster=client)
    assert hwwbell.check(hwwbell.load_config(analysis, models=model.parent))["model_fault"] is None

    output = tmp_path / "out"
    blind = hwwbell.run(analysis, output, cluster=client)
    assert "observed" not in blind.test()
    assert_recovered(blind["control_fit"]["pulls"], ["ttbar_rate", "ww_rate"])
    assert (output / "figures" / "data_mc_outside_met_share.pdf").exists()

    results = hwwbell.run(hwwbell.load_config(analysis, unblind=True), output, cluster=client)
    assert_recovered(results.test()["pulls"], HIDDEN)

    workspace, alpha = output / results.test()["workspace"], results.test()["observed"]["alpha"]
    stock = command("fit", workspace, program="cabinetry", cwd=tmp_path).stderr
    theirs = float(re.search(r"alpha += +(\S+)", stock)[1])
    assert theirs == pytest.approx(alpha, abs=0.01)  # a thirtieth of its error
    command("export", output, "--hepdata", "-o", tmp_path / "hepdata")
    assert (tmp_path / "hepdata" / "submission.yaml").exists()
