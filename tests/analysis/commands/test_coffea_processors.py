"""The processors under Coffea's own drivers. `make test-lazy` adds those for dask-awkward."""

import awkward as ak
import dask
import nano_analysis as nano
import numpy as np
import pytest
import uproot
from coffea import nanoevents, processor
from conftest import LEARNED
from correction_files import write_corrections

import hwwbell
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.processors.nano_events import EventColumns
from hwwbell.samples import record
from hwwbell.samples.formats.flat import IDS_PER_RUN
from hwwbell.samples.patterns import BUNDLE_FOLDER
from hwwbell.samples.sources import OpenFile

NANOAOD = nanoevents.NanoAODSchema
pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference index")


class Cutting(processor.ProcessorABC):
    """A user's processor, which cuts the events and hands them on."""

    def __init__(self, inner, cut):
        self.inner, self.cut = inner, cut

    def process(self, events):
        return self.inner.process(events[self.cut(events)])

    def postprocess(self, accumulator):
        return self.inner.postprocess(accumulator)


def with_runner(ours, fileset, schema, chunk_size, executor=None):
    executor = executor or processor.IterativeExecutor(status=False)
    return processor.Runner(executor, schema=schema, chunksize=chunk_size, metadata_cache={})(
        fileset, ours
    )


def with_dask_awkward(ours, fileset, schema, chunk_size, executor=None):
    pytest.importorskip("dask_awkward")
    from coffea import dataset_tools

    with dask.config.set(scheduler="synchronous"):
        fileset, _ = dataset_tools.preprocess(fileset, step_size=chunk_size, save_form=False)
        return dask.compute(dataset_tools.apply_to_fileset(ours, fileset, schema))[0]


DRIVERS = pytest.mark.parametrize("drive", [with_runner, with_dask_awkward])


@pytest.fixture(scope="module")
def nanoaod(bundled, tmp_path_factory):
    """The WW events of the run `learned` as NanoAOD, with the same ids."""
    events, path = bundled("ww", 1), tmp_path_factory.mktemp("nanoaod") / "ww.root"

    def collection(name, keep, **fixed):
        parts = {part: events[f"{name}_{part}"][keep] for part in ("pt", "eta", "phi")}
        return ak.zip(parts | {"mass": 0 * parts["pt"]} | fixed)

    charge, flavour = ak.values_astype(-np.sign(events.lepton_pdg), "i4"), abs(events.lepton_pdg)
    electrons, muons = flavour == 11, flavour == 13
    ones = np.ones(len(events), int)
    branches = {
        "Electron": collection("lepton", electrons, charge=charge[electrons], cutBased=4),
        "Muon": collection("lepton", muons, charge=charge[muons], tightId=1, pfRelIso04_all=0.0),
        "Jet": collection("jet", events.jet_pt > 0, btagDeepFlavB=1.0 * events.jet_btag),
        "MET_pt": events.met_pt.to_numpy(),
        "MET_phi": events.met_phi.to_numpy(),
        "genWeight": events.weight.to_numpy(),
        "event": events.event_id.to_numpy() % IDS_PER_RUN,
        "run": events.event_id.to_numpy() // IDS_PER_RUN,
        "luminosityBlock": ones,
        "HLT_IsoMu24": ones > 0,
    }
    types = {
        name: values.type.content if isinstance(values, ak.Array) else values.dtype
        for name, values in branches.items()
    }
    with uproot.recreate(path) as file:
        file.mktree("Events", types).extend(branches)
    return {"files": {str(path): "Events"}}


@pytest.fixture(scope="module")
def histogramming(small, learned):
    config = small(**LEARNED, reading={"jet_lepton_distance": 0})
    return hwwbell.HistogramProcessor(config, learned.folder)


@DRIVERS
def test_histograms_are_those_of_a_run(drive, histogramming, nanoaod, learned, client, bundled):
    executor = processor.DaskExecutor(client=client, status=False)
    fileset = {"ww": nanoaod, "recorded": nanoaod | {"metadata": {"is_data": True}}}
    output = drive(histogramming, fileset, NANOAOD, 12_000, executor)
    generated = record.read_metadata(BUNDLE_FOLDER / "ww" / "0000.parquet")["sum_of_weights"]
    for key, test in (("i3", "i3_product"), ("score_score_product", "score_product")):
        found = output["ww"][key]["entangled", "wide", :].values() * 2800 * 139 / generated
        assert found == pytest.approx(learned.tests[test]["channels"][0]["backgrounds"]["ww"])
    score, data = output["ww"]["score_score_product"], output["recorded"]["i3"]
    assert score.axes.name == ("hypothesis", "region", "score")
    assert score.axes.label == ("Spin state", "Region", "Bin of the learned score")

    assert output["recorded"]["score_score_product"].sum().value == 0
    events = Preselection().apply(record.detector(bundled("ww", 1))).events
    for name, region in hwwbell.load_config().regions.items():
        expected = passes(events, region.cuts).sum() * name.endswith("control")
        assert data["entangled", name, :].sum().value == expected


def test_scores_that_were_tuned_for_other_regions_are_refused(small, learned):
    regions = hwwbell.load_config().regions | {"wide": {"cuts": {"mll": [10, 60]}}}
    tests = [{"observable": "score", "against": "product", "regions": ["wide"]}]
    with pytest.raises(hwwbell.HwwbellError, match="tuned with other 'regions'"):
        hwwbell.HistogramProcessor(small(regions=regions, tests=tests), learned.folder)


@pytest.fixture(scope="module")
def delphes(client, small, delphes_file, tmp_path_factory):
    """A configuration whose signal is a Delphes file, and what `hwwbell.events` gives for it."""
    dataset = {"files": str(delphes_file), "cross_section": 1e-3}
    signal = {"role": "signal", "decays": "isotropic", "datasets": [dataset]}
    config = hwwbell.load_config(samples={"hww": signal}, variations={})
    return config, hwwbell.events(config, tmp_path_factory.mktemp("rows"), cluster=client)["hww"]


def missing_momentum(events):
    if "MissingET" in events.fields and "MET" in events["MissingET"].fields:
        return events.MissingET.MET
    return events[
        next(name for name in events.fields if name.endswith(".MET") and "Gen" not in name)
    ][:, 0]


@DRIVERS
@pytest.mark.parametrize("schema", [nanoevents.BaseSchema, nanoevents.DelphesSchema])
def test_cut_delphes_events_give_the_rows_of_a_run(drive, schema, delphes, delphes_file):
    config, expected = delphes
    fileset = {
        "hww": {"files": {str(delphes_file): "Delphes"}, "metadata": {"decays": "isotropic"}}
    }
    cutting = Cutting(hwwbell.EventProcessor(config), lambda events: missing_momentum(events) > 40)
    output = drive(cutting, fileset, schema, 80)["hww"]
    found, expected = output["events"], expected[expected.met > 40]

    raw = uproot.open(delphes_file)["Delphes"].arrays(["Event.Weight", "MissingET.MET"])
    assert output["sum_of_weights"] == ak.sum(raw["Event.Weight"][raw["MissingET.MET"] > 40])
    assert len(found) > 15 and found.fields == expected.fields
    assert np.array_equal(found.event_id, expected.event_id)
    for name in ("leptons", "jets", "met_vector"):
        assert ak.array_equal(found[name].pt, expected[name].pt)
    for name in set(found.fields) - {"leptons", "jets", "met_vector"}:
        scale = 139 / ak.sum(raw["Event.Weight"]) if name.startswith("weight") else 1
        # DelphesSchema drops the true energies, which are then right to single precision only.
        np.testing.assert_allclose(found[name] * scale, expected[name], rtol=1e-3, atol=1e-6)


@DRIVERS
def test_a_flat_tree_is_read_through_its_column_map(drive, bundled, tmp_path):
    events = bundled("ww", 1)[:300]
    events = events[ak.num(events.lepton_pt) == 2]
    branches = {"met": events.met_pt.to_numpy(), "met_phi": events.met_phi.to_numpy()}
    leptons = [{part: f"{part}{i}" for part in ("pt", "eta", "phi", "pdg")} for i in (0, 1)]
    for i, lepton in enumerate(leptons):
        branches |= {
            name: events[f"lepton_{part}"][:, i].to_numpy() for part, name in lepton.items()
        }
    with uproot.recreate(tmp_path / "flat.root") as file:
        file.mktree("mine", {name: x.dtype for name, x in branches.items()}).extend(branches)
    columns = {"units": "GeV", "leptons": leptons, "met": {"pt": "met", "phi": "met_phi"}}
    config = hwwbell.load_config(
        reading={"columns": columns}, reconstruction={"method": "analytic"}
    )

    fileset = {"flat": {"files": {str(tmp_path / "flat.root"): "mine"}}}
    found = drive(hwwbell.EventProcessor(config), fileset, nanoevents.BaseSchema, 200)["flat"]
    expected = config.preselection.apply(record.detector(events)).events
    assert found["events"].mt.to_numpy() == pytest.approx(expected.mt)
    assert len(set(found["events"].event_id.tolist())) == len(expected)


@pytest.mark.parametrize(
    ("name", "tree"),
    [("nanoaod/nano_tt_v15.root", "Events"), ("atlas2020/mc_410000.ttbar_lep.4lep.root", "mini")],
)
def test_the_columns_found_without_events_give_the_whole_record(public_files, name, tree):
    events = uproot.open(public_files / name)[tree].arrays(entry_stop=200)
    reading = hwwbell.Reading(triggers=[])
    file = OpenFile.of(name, empty := EventColumns(events[:0]), reading)
    file.source(), file.checked(empty.probe)
    needed = empty.needed()
    assert len(needed) < 50
    (found,) = OpenFile.of(name, EventColumns(events[list(needed)]), reading).stream([(0, 200)])
    expected = hwwbell.open_files(public_files / name, reading)[0].read(0, 200)
    for field in set(record.FIELDS) - {"jet_flavour", "true_met_pt", "true_met_phi"}:  # unused here
        assert ak.array_equal(found[field], expected[field], equal_nan=True), field


@DRIVERS
def test_features_and_scale_factors_get_their_columns(drive, tmp_path):
    events = nano.nano_events(0)
    factor = {"kind": "scale_factor", "per": "event", "name": "pileup"}
    factor["file"] = write_corrections(tmp_path / "factors.json", 1)
    factor["inputs"] = {"side": "nominal", "x": "Pileup_nTrueInt"}
    settings = {"features": {"tag": "Jet_btagDeepFlavB[1]"}, "corrections": {"pileup": factor}}
    config = hwwbell.load_config("clean", reconstruction={"method": "analytic"}, **settings)
    fileset = {"ww": {"files": {nano.saved(tmp_path / "ww.root", events): "Events"}}}
    found = drive(hwwbell.EventProcessor(config), fileset, nanoevents.NanoAODSchema, 400)["ww"][
        "events"
    ]
    pileup = np.array([0.8, 1.0, 1.3])[np.digitize(events["Pileup_nTrueInt"], [20, 40])]
    assert found.weight.to_numpy() == pytest.approx(events["genWeight"] * pileup)
    assert ak.all(found.tag == events["Jet"].btagDeepFlavB[:, 1])
