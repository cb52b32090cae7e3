"""Vetoes, formulas, ROOT histograms and the user's own code, against plain arithmetic."""

import json
import sys
from pathlib import Path

import awkward as ak
import hist
import nano_analysis as nano
import numpy as np
import pytest
import uproot
from correction_files import write_corrections
from typer.testing import CliRunner

import hwwbell
from hwwbell.analysis.cli import app
from hwwbell.analysis.fit.templates import Templates

sys.path.append(str(Path(__file__).parents[3] / "benchmarks"))

SIMULATED, RECORDED = nano.nano_events(0), nano.nano_events(1, simulated=False)
for events in (SIMULATED, RECORDED):
    events["Jet"] = ak.with_field(events["Jet"], 7 * (events["Jet"].btagDeepFlavB > 0.3), "puId")
    events["Muon"] = ak.with_field(events["Muon"], 0.1, "mass")
JETS, WEIGHT = SIMULATED["Jet"], SIMULATED["genWeight"]
CODE = """\
import awkward as ak
from coffea.analysis_tools import Weights

import hwwbell


def scaled(events, factor):
    return ak.with_field(events, factor * events.MET.pt, ("MET", "pt"))


def calibrate(events):
    events["Muon", "isGood"] = events.Muon.pt > 30
    if events.metadata["is_data"]:
        return hwwbell.Calibrated(scaled(events, 0.9))
    weights, ones = Weights(len(events)), 1.0 + 0 * events.MET.pt
    weights.add("vertices", 0.5 + events.PV.npvs / 50, 1 + 0.2 * ones, 0.8 * ones)
    weights.add("met", ones, 1.05 * ones, 0.95 * ones)
    shifts = {"metUp": scaled(events, 1.3), "metDown": scaled(events, 1.1)}
    return hwwbell.Calibrated(scaled(events, 1.2), weights, shifts)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    write_corrections(folder / "factors.json", 1)
    veto = hist.new.Var([-4, -1.6, -0.9, 4]).Double()
    veto.values()[1] = 100
    factor = hist.new.Var([-3, 0, 3]).Var([10, 40, 100]).Weight()
    factor.values()[:], factor.variances()[:] = [[0.9, 1.0], [1.1, 1.2]], 0.05**2
    with uproot.recreate(folder / "maps.root") as file:
        file["veto"], file["muons/factor"] = veto, factor
    return folder


@pytest.fixture(scope="module")
def base(folder):
    return {
        "signals": [nano.signal(folder / "hww.parquet", calibrate=None)],
        "backgrounds": [nano.dataset(folder / "ww.root", SIMULATED)],
        "data": [{"files": nano.saved(folder / "data.root", RECORDED)}],
        "reading": {"luminosity_mask": "none"},
        "unblind": True,
    }


def sums(client, config, cache):
    templates = Templates.of(config, "all-met", nano.filled(client, config, cache, chunk_size=150))
    return lambda sample, label="nominal": templates.sums(sample, "all", label).values


def test_requirements_vetoes_and_factors_follow_the_jet_scale(client, base, folder, tmp_path):
    def of_maps(name, **inputs):
        return {
            "file": folder / "maps.root",
            "name": name,
            "inputs": inputs | {"variation": "nominal"},
        }

    entry = {"file": folder / "factors.json", "inputs": {"side": "nominal", "x": "pt"}}
    entry |= {"samples": ["ww"]}
    corrections = {
        "veto": {"kind": "veto", "per": "jet", "where": "pt > 25", "samples": ["ww", "data"]}
        | of_maps("veto", x="phi"),
        "muons": {"kind": "scale_factor", "per": "muon", "samples": ["ww"]}
        | of_maps("muons/factor", x="eta", y="pt"),
        "jes": entry | {"kind": "jet_uncertainty", "name": "jes"},
        "tags": entry | {"kind": "scale_factor", "name": "flat", "per": "jet"},
    }
    variations = {
        "jes": {"kind": "jet_uncertainty", "correction": ["jes", "tags"]}
        | {side: {"side": side} for side in ("up", "down")},
        "muons": {"kind": "scale_factor", "correction": "muons"}
        | {side: {"variation": side} for side in ("up", "down")},
    }
    reading = base["reading"] | {"jets": "Jet_pt > 35 or Jet_puId >= 4"}
    settings = base | {"reading": reading, "corrections": corrections, "variations": variations}
    found = sums(client, nano.config(**settings), tmp_path)

    def expected(events, pt, weight, per_jet=1.0):
        jets = events["Jet"]
        is_jet = (pt > 35) | (jets.puId >= 4)
        is_good = ~ak.any(is_jet & (pt > 25) & (jets.phi >= -1.6) & (jets.phi < -0.9), axis=1)
        gain = ak.sum((pt - jets.pt) * np.exp(1j * jets.phi), axis=1)  # of all jets, as in Type 1
        met = abs(events["MET_pt"] * np.exp(1j * events["MET_phi"]) - gain)
        return nano.expected(met, weight * is_good * per_jet ** ak.sum(is_jet, axis=1))

    assert found("data") == pytest.approx(expected(RECORDED, RECORDED["Jet"].pt, 1))
    assert found("data").sum() < 0.9 * nano.EVENTS
    muon = SIMULATED["Muon"][:, 0]
    factor, change = 0.9 + 0.2 * (muon.eta > 0) + 0.1 * (muon.pt > 40), 0.05 + 0.05 * (JETS.pt < 30)
    for label, arguments in {
        "nominal": (JETS.pt, WEIGHT * factor, 1.05),
        "muons_up": (JETS.pt, WEIGHT * (factor + 0.05), 1.05),
        "jes_up": (JETS.pt * (1 + change), WEIGHT * factor, 1.05 * 1.1),
        "jes_down": (JETS.pt * (1 - change), WEIGHT * factor, 1.05 * 0.8),
    }.items():
        assert found("ww", label) == pytest.approx(expected(SIMULATED, *arguments), rel=1e-5), label


def with_code(base, path, source=CODE, **settings):
    path.write_text(source)
    reading = base["reading"] | {"muons": "Muon_isGood"}
    own = {"calibrate": f"{path}:calibrate", "allow_code": True, "reading": reading}
    return nano.config(**base | own | settings)


def test_own_code_corrects_and_varies_on_workers_that_lack_its_file(client, base, tmp_path):
    config = with_code(base, tmp_path / "own.py")
    (tmp_path / "own.py").unlink()
    assert {name: (each.kind, each.samples) for name, each in config.variations.items()} == {
        "met": ("calibrated_shift", ("ww",)),
        "vertices": ("calibrated_weights", ("ww",)),
    }
    found = sums(client, config, tmp_path)
    is_good, nominal = SIMULATED["Muon"].pt[:, 0] > 30, 0.5 + SIMULATED["PV_npvs"] / 50
    for label, (scale, factor) in {
        "nominal": (1.2, nominal),
        "vertices_up": (1.2, 1.2),
        "met_up": (1.3, 1.05 * nominal),
        "met_down": (1.1, 0.95 * nominal),
    }.items():
        wanted = nano.expected(scale * SIMULATED["MET_pt"], WEIGHT * factor * is_good)
        assert found("ww", label) == pytest.approx(wanted, rel=1e-5), label

    def data(scale):
        return nano.expected(scale * RECORDED["MET_pt"], RECORDED["Muon"].pt[:, 0] > 30)

    assert found("data") == pytest.approx(data(0.9))
    edited = with_code(base, tmp_path / "own.py", CODE.replace("events, 0.9", "events, 0.7"))
    assert sums(client, edited, tmp_path)("data") == pytest.approx(data(0.7))


def test_own_code_runs_under_coffeas_runner(base, tmp_path):
    from coffea.nanoevents import NanoEventsFactory

    processor = hwwbell.EventProcessor(with_code(base, tmp_path / "own.py"))
    with pytest.warns(RuntimeWarning, match="cross-reference"):
        file = {base["data"][0]["files"]: "Events"}
        events = NanoEventsFactory.from_root(file, metadata={"dataset": "data"}).events()
    (rows,) = processor.process(events)["data"]["events"]
    wanted = 0.9 * RECORDED["MET_pt"][RECORDED["Muon"].pt[:, 0] > 30]
    assert rows.met.to_numpy() == pytest.approx(np.asarray(wanted), rel=1e-5)
    assert "isGood" not in events.Muon.fields


def test_code_runs_only_if_the_call_allows_it(base, tmp_path):
    source = f"open({str(tmp_path / 'ran')!r}, 'w')\n{CODE}"
    with pytest.raises(hwwbell.HwwbellError, match=r"calibrate: .* --allow-code"):
        with_code(base, tmp_path / "own.py", source, allow_code=False)
    content = {"extends": "clean", "calibrate": "own.py:calibrate"}
    for extra, message in (({}, "--allow-code"), ({"allow_code": True}, "unknown key")):
        (tmp_path / "a.yaml").write_text(json.dumps(content | extra))
        assert message in str(
            CliRunner().invoke(app, ["check", str(tmp_path / "a.yaml")]).exception
        )
    assert not (tmp_path / "ran").exists()
    (tmp_path / "a.yaml").write_text(json.dumps(content))
    CliRunner().invoke(app, ["check", str(tmp_path / "a.yaml"), "--allow-code"])
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("PV.npvs", "PV.nowhere", r"own\.py: line 16: AttributeError: .*nowhere.*ww\.root"),
        ("def calibrate(events):", "def calibrate(events)", r"own\.py: SyntaxError: .*line 11"),
        ("def calibrate", "def other", "has no attribute 'calibrate'"),
        ("scaled(events, 1.2)", "events[1:]", "must return all the events"),
        ('"metDown"', '"metDwn"', "two sides"),
        ('"vertices"', '"genWeight"', "would count twice"),
        ('events.metadata["is_data"]', "False", "weights the observed data"),
    ],
)
def test_a_fault_in_own_code_is_named(base, tmp_path, old, new, message):
    with pytest.raises(hwwbell.HwwbellError, match=message):
        hwwbell.check(with_code(base, tmp_path / "own.py", CODE.replace(old, new)))


def test_check_prints_how_each_dataset_is_read(base, capsys):
    from hwwbell.analysis.commands.check import print_check

    found = hwwbell.check(nano.config(**base))
    reading = found["datasets"][1]["reading"]
    assert (reading["met"], reading["triggers"]) == ("MET_pt", "HLT_IsoMu24")
    assert reading["btag"] == "Jet_btagDeepFlavB ≥ 0.05" and "Muon_tightId" in reading["muons"]
    print_check(found, as_json=False)
    assert "HLT_IsoMu24" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("year", [2018, 2022])
def test_a_worked_configuration_agrees_with_plain_coffea(public_files, tmp_path, year):
    """Both compute in single precision, which rounds each step by 1e-7 of a few hundred GeV."""
    import calibration

    config = calibration.prepared(tmp_path, public_files, year, 30_000)
    theirs = calibration.plain(calibration.Calibration(year, tmp_path), tmp_path)
    (table,), dataset = calibration.selected(config)
    jets, weights, met = calibration.differences(
        calibration.by_variation(config, table, dataset), theirs
    )
    assert jets < 2e-3 and weights < 1e-4 and met < 2e-3
    # The veto follows the shifts, which move a few dozen of these events across it.
    assert len({len(each[0]) for each in theirs.values()}) > 1

    in_chunks = ak.concatenate(calibration.selected(config, size=7000)[0])
    for name in ("jet_pt", "met_pt", "weight"):
        assert ak.array_equal(in_chunks[name], table[name])


def test_a_tagging_efficiency_is_measured_unless_a_map_is_given(client, base, folder, tmp_path):
    events = nano.nano_events(2, count=4000)
    events["Jet"] = ak.with_field(events["Jet"], 5, "hadronFlavour")
    content = json.loads((folder / "factors.json").read_text())
    for entry in content["corrections"]:
        entry["inputs"] += [{"name": x, "type": "string"} for x in ("working_point", "flavor")]
    (tmp_path / "tags.json").write_text(json.dumps(content))
    inputs = {"side": "nominal", "x": "pt", "working_point": "L", "flavor": "b"}
    tags = {"kind": "scale_factor", "per": "jet", "samples": ["ww"], "name": "flat"}
    tags |= {"file": tmp_path / "tags.json", "inputs": inputs}
    btag = {"btag": {"column": "Jet_btagDeepFlavB", "threshold": 0.3}}
    settings = base | {"backgrounds": [nano.dataset(tmp_path / "b.root", events, reading=btag)]}
    tagged = ak.to_numpy(events["Jet"].btagDeepFlavB >= 0.3)

    def found(**keys):
        config = nano.config(**settings, corrections={"tags": tags | keys})
        return sums(client, config, tmp_path)("ww")

    def expected(efficiency):
        each = np.where(tagged, 1.05, (1 - 1.05 * efficiency) / (1 - efficiency))
        return nano.expected(events["MET_pt"], events["genWeight"] * each.prod(axis=1))

    pt = ak.to_numpy(events["Jet"].pt)
    measured = np.where(pt < 30, tagged[pt < 30].mean(), tagged[pt >= 30].mean())
    assert found() == pytest.approx(expected(measured), rel=1e-5)
    given = {"file": folder / "factors.json", "name": "pt", "inputs": {"side": "down", "x": "pt"}}
    assert found(efficiency=given) == pytest.approx(
        expected(np.where(pt < 30, 0.68, 0.72)), rel=1e-5
    )
