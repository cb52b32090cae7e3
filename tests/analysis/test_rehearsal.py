"""A dress rehearsal: from NanoAOD files of two periods to an unblinded result.

The pseudo-data are drawn from other bundled events than the simulation. Hidden in them are the
signal's rate and its entangled part, a jet scale, a muon efficiency and a wrong rate of top pairs.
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
from hwwbell.physics.states import spin_components, template_weight
from hwwbell.samples import record

SAMPLES = {"hww": "hww", "ww": "ww", "ttbar": "ttbar", "ztautau": "ztautau_boosted"}
LUMINOSITY = {"early": 4, "late": 6}
HIDDEN = {"alpha": 2.0, "signal_rate": 3.0, "ttbar_rate": 1.25, "ww_rate": 1.0, "jes": 1.0}
DATA_SHARDS = {"hww": [2, 3, 4], "ww": [2, 3], "ttbar": [2, 3, 4, 5], "ztautau": [2]}
MAX_WEIGHT, RARER = 4, {"ztautau": 0.13}
"""So that those shards have enough events for the data, the processes lack their most thinned
corners, and one has a lower cross section."""


def shard(sample, number):
    events, stored = nano.shard(SAMPLES[sample], number)
    events = events[events.weight <= MAX_WEIGHT]
    return events, stored | {"cross_section": stored["cross_section"] * RARER.get(sample, 1)}


def recorded(sample, number, random):
    """Events of a shard that is not simulation. None is taken twice, so all are independent."""
    events, stored = shard(sample, number)
    exposure = stored["cross_section"] * 1000 * sum(LUMINOSITY.values()) / stored["sum_of_weights"]
    exposure /= len(DATA_SHARDS[sample])
    rate = HIDDEN.get(f"{sample}_rate", 1)
    if sample == "hww":
        spin = spin_components(record.true_decay(events), "isotropic")
        rate = HIDDEN["alpha"] * template_weight(spin, "entangled")
        rate += (HIDDEN["signal_rate"] - HIDDEN["alpha"]) * template_weight(spin, "longitudinal")
    muon_pt = ak.fill_none(ak.firsts(events.lepton_pt[abs(events.lepton_pdg) == 13]), 0).to_numpy()
    efficiency = np.select([muon_pt < 30, muon_pt < 45], [0.85, 0.9], 0.97)
    chance = exposure * rate * efficiency * record.flat(events.weight)
    assert chance.clip(max=1).sum() > 0.995 * chance.sum()
    events = events[random.random(len(events)) < chance]

    gain = HIDDEN["jes"] * ak.where(events.jet_pt < 30, 0.1, 0.05) * events.jet_pt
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
    data = ak.concatenate([recorded(x, i, random) for x in SAMPLES for i in DATA_SHARDS[x]])
    shares = np.divide(list(LUMINOSITY.values()), sum(LUMINOSITY.values()))
    period_of_event = random.choice(len(shares), len(data), p=shares)
    for number, period in enumerate(LUMINOSITY):
        for name in SAMPLES:
            events, stored = shard(name, number)
            branches = nano.measured_branches(events) | nano.generator_branches(
                events, name == "hww"
            )
            dataset = {key: stored[key] for key in ("cross_section", "sum_of_weights")}
            dataset |= {"files": nano.saved(folder / f"{name}_{period}.root", branches)}
            samples[name]["datasets"].append(dataset | {"period": period})
        branches = nano.measured_branches(data[period_of_event == number], run=number + 1)
        path = nano.saved(folder / f"data_{period}.root", branches)
        samples["data"]["datasets"].append({"files": path, "period": period})
        (folder / f"{period}.json").write_text(json.dumps({number + 1: [[1, 1]]}))

    write_corrections(folder / "muon.json", 1)
    write_corrections(folder / "jets.json", 1)
    inputs = {"inputs": {"side": "nominal", "x": "pt"}}
    regions = hwwbell.load_config("clean").model_dump(exclude_unset=True)["regions"]
    regions["ww_control"] |= {"feature": None, "bins": None}  # these files have few events there
    regions["ww_control"]["cuts"]["mll"] = [110, 118]
    regions["wide"]["cuts"]["met_share"] = [0.1, 1]
    regions["top_control"] |= {"cuts": {"n_btags": [1, 9], "met_share": [0.1, 1]}}
    regions["top_control"] |= {"feature": "jet", "bins": [0, 40, 55, 70, 90, 120, 160, 250]}
    outside = [{"n_btags": [0, 1], "mll": [118, 999]}, {"met_share": [0, 0.1]}]
    regions["outside"] = {"role": "validation", "cuts": {"or": outside}}
    content = {
        "extends": "default",
        "regions": regions,
        "plots": {"features": ["met_share", "jet0_pt"], "regions": ["top_control", "outside"]},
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
                "members": "LHEPdfWeight[0:3]",
                "combine": "envelope",
            },
        },
        "features": {"met_share": "met / ht", "jet": "where(n_jets > 0, leading_jet_pt, 0)"},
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
        # Eight values in all, each within three errors: right fits miss one time in 45.
        value, error = fitted[name]["value"], fitted[name]["error"]
        print(f"{name}: hidden {HIDDEN[name]}, fitted {value:.2f} ± {error:.2f}")
        assert value == pytest.approx(HIDDEN[name], abs=4.5 * error), name
    # A fit that missed the jet scale, or the top pairs' rate, would be off by more than that.
    assert fitted["jes"]["error"] < HIDDEN["jes"] / 4
    assert fitted["ttbar_rate"]["error"] < (HIDDEN["ttbar_rate"] - 1) / 4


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
    assert_recovered(blind["control_fit"]["pulls"], ["ttbar_rate", "ww_rate", "jes"])
    assert (output / "figures" / "data_mc_outside_met_share.pdf").exists()
    of_input = [x for x in blind.record.data_mc if x.observable == "jet0_pt"]
    assert len(of_input) == 2 and all(np.count_nonzero(x.data) > 10 for x in of_input)

    results = hwwbell.run(hwwbell.load_config(analysis, unblind=True), output, cluster=client)
    assert_recovered(results.test()["pulls"], HIDDEN)

    workspace, alpha = output / results.test()["workspace"], results.test()["observed"]["alpha"]
    stock = command("fit", workspace, program="cabinetry", cwd=tmp_path).stderr
    theirs = float(re.search(r"alpha += +(\S+)", stock)[1])
    assert theirs == pytest.approx(alpha, abs=0.01)  # a thirtieth of its error
    command("export", output, "--hepdata", "-o", tmp_path / "hepdata")
    assert (tmp_path / "hepdata" / "submission.yaml").exists()
