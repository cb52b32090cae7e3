"""Every interface gives the same events, weights and blinding, for configurations drawn at random.

`make test-lazy` adds the interfaces that need dask-awkward.
"""

import importlib.util

import awkward as ak
import dask
import nano_analysis as nano
import numpy as np
import pytest
from coffea import nanoevents, processor
from correction_files import write_corrections

import hwwbell
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.analysis.stages.training_events import training_events

pytestmark = pytest.mark.filterwarnings("ignore:Missing cross-reference index")
HAS_LAZY = importlib.util.find_spec("dask_awkward") is not None
BLIND_FROM = 1.5  # radians between the leptons
REGIONS = {
    "high": {"cuts": {"dphi_ll": [BLIND_FROM, np.inf], "n_jets": [0, 2]}},
    "low": {
        "role": "control",
        "cuts": {"dphi_ll": [0, BLIND_FROM]},
        "feature": "met",
        "bins": nano.EDGES,
    },
}
LOOSE = {"loose_electrons": {"Electron_cutBased": [1, 5]}}
READINGS = [
    {},
    {"met": {"pt": "PuppiMET_pt", "phi": "MET_phi"}},
    {"triggers": ["HLT_Other"]},
    {"jets": {"Jet_pt": [28, np.inf]}, "muons": {"Muon_pt": [27, np.inf]}},
]
VARIATIONS = {
    "jets": {"kind": "jet_scale", "size": 0.03},
    "leptons": {"kind": "lepton_scale", "size": 0.02},
    "slope": {"kind": "mll_slope", "size": 0.1},
    "stored": {"kind": "stored_shift", "samples": ["ww"]}
    | {"up": {"Jet_pt": "Jet_pt_up"}, "down": {"Jet_pt": "Jet_pt_down"}},
    "pdf": {"kind": "weight_set", "samples": ["ww"], "members": "LHEPdfWeight[1:4]"}
    | {"central": "LHEPdfWeight[0]", "combine": "hessian", "parameters": "one"},
    "trees": {"kind": "trees", "up": "shifted", "samples": ["ww"]},
}
MEASURING = {
    "tags": {"kind": "b_tagging", "size": 0.05, "samples": ["ww"]},
    "shape": VARIATIONS["pdf"] | {"shape_only": True},
}
"""These take a number from the whole dataset, so Coffea's processors need a finished run."""


def some(random, choices):
    return {name: value for name, value in choices.items() if random.random() < 0.6}


def events_of(seed, simulated):
    events, random = nano.nano_events(seed, simulated), np.random.default_rng(seed)
    events["PuppiMET_pt"] = events["MET_pt"] * random.uniform(0.7, 1.3, nano.EVENTS).astype("f4")
    events["Electron"]["cutBased"] = ak.singletons(random.choice([1, 4, 4], nano.EVENTS))
    if simulated:
        events["Jet"]["hadronFlavour"] = ak.from_regular(random.choice([0, 5], (nano.EVENTS, 2)))
    return events


def drawn_settings(random, folder, *, with_run):
    """Periods, corrections, variations, data and fakes, each there or not."""

    def correction(kind, name, x, **keys):
        inputs = {"side": "nominal", "x": x}
        return {"kind": kind, "file": factors, "name": name, "inputs": inputs} | keys

    factors, of_ww = write_corrections(folder / "factors.json", 1), {"samples": ["ww"]}
    corrections = some(
        random,
        {
            "pileup": correction("scale_factor", "pileup", "PV_npvs", per="event"),
            "muon": correction("scale_factor", "pt", "pt", per="muon", **of_ww),
            "jec": correction("jet_energy", "eta", "eta", raw_pt="pt", **of_ww),
            "jes": correction("jet_uncertainty", "jes", "pt", **of_ww),
        },
    )
    variations = some(random, VARIATIONS) | (MEASURING if with_run else {})
    if "jes" in corrections:
        variations["jes"] = {"kind": "jet_uncertainty", "correction": "jes"}
    if "muon" in corrections:
        variations["muon"] = {"kind": "scale_factor", "correction": "muon"}
        variations["muon"] |= {"up": {"side": "up"}, "down": {"side": "down"}}

    periods = [{"period": "a"}, {"period": "b"}] if random.random() < 0.5 else [{}]
    signals, simulation, data, fakes = [], [], [], []
    fake_recipe = random.choice(["none", "correction", "inverted"])
    for number, period in enumerate(periods):
        own = {"reading": READINGS[random.integers(len(READINGS))]}
        if random.random() < 0.5:
            own |= {"pt_weights": {"true_pt": [0, 100], "factor": [1, 2]}, "true_pt": "measured"}
        events = events_of(number, simulated=True)
        shifted = {name: values[:350] for name, values in events.items()}
        path = nano.saved(folder / f"ww{number}.root", events, shifted=shifted)
        simulation.append(
            {"files": path, "cross_section": 2, "sum_of_weights": "events"} | own | period
        )
        signals.append(nano.signal(folder / f"hww{number}.parquet", 300 * number, **period))

        path = nano.saved(folder / f"data{number}.root", events_of(10 + number, simulated=False))
        reading = READINGS[random.integers(len(READINGS))]
        data.append({"files": path, "reading": reading} | period)
        inverted = {"electrons": {"Electron_cutBased": [1, 3]}}
        of_fakes = {"correction": LOOSE, "inverted": inverted}
        fakes.append({"files": path, "data": True, "reading": of_fakes.get(fake_recipe)} | period)
    if fake_recipe == "correction":
        corrections["fake"] = correction(
            "fake_factor", "pt", "pt", per="electron", samples=["fakes"]
        )

    return {
        "signals": signals,
        "backgrounds": simulation,
        "data": data,
        "more_samples": {} if fake_recipe == "none" else {"fakes": {"datasets": fakes}},
        "reading": {"luminosity_mask": "none"},
        "regions": REGIONS,
        "tests": [{"observable": "met", "against": "product", "regions": list(REGIONS)}],
        "corrections": corrections,
        "variations": variations,
        "plots": {"features": []},
        "validation_toys": 0,
        "min_effective_events": 1,
    } | ({"periods": {"a": {"luminosity": 1}, "b": {"luminosity": 3}}} if periods[0] else {})


def with_runner(ours, sample, dataset, tree="Events"):
    runner = processor.Runner(
        processor.IterativeExecutor(status=False),
        schema=nanoevents.BaseSchema,
        chunksize=250,
        metadata_cache={},
    )
    return runner({sample: {"files": {dataset.files[0]: tree}}}, ours)[sample]


def lazily(ours, sample, dataset):
    from coffea.dataset_tools import apply_to_fileset

    files = {dataset.files[0]: {"object_path": "Events", "steps": [[0, 150], [150, nano.EVENTS]]}}
    metadata = {"period": dataset.period} if dataset.period else {}
    fileset = {sample: {"files": files, "metadata": metadata}}
    with dask.config.set(scheduler="synchronous"):
        return dask.compute(apply_to_fileset(ours, fileset, nanoevents.BaseSchema))[0][sample]


def scale_of(config, dataset, sum_of_weights):
    if dataset.cross_section is None:
        return 1
    return dataset.cross_section * 1000 * config.luminosity_of(dataset.period) / sum_of_weights


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 9))]
)
def test_all_interfaces_agree(seed, client, tmp_path):
    with_run, out = seed > 6, tmp_path / "out"
    config = nano.config(**drawn_settings(np.random.default_rng(seed), tmp_path, with_run=with_run))
    if with_run:
        histograms = hwwbell.run(config, out, cluster=client).histograms()
    else:
        histograms = nano.filled(client, config, out / "cache", chunk_size=150)
    rows = hwwbell.events(config, out, cluster=client)
    row_maker = hwwbell.EventProcessor(config)
    histogrammer = hwwbell.HistogramProcessor(config, out if with_run else None, variations=True)

    # No interface has a blind event, and data count once each.
    assert not ak.any(rows["data"].in_high) and ak.all(rows["data"].weight == 1)
    assert len(rows["data"]) > 20 and "high-met/data/nominal" not in histograms
    assert [x["data"] for x in hwwbell.check(config)["regions"]] == ["blind", "shown"]
    for dataset in config.samples["data"].datasets if "fakes" in rows else ():
        stored = hwwbell.open_files(dataset.files, dataset.reading.over(config.reading))[0]
        identified = stored.read(0, nano.EVENTS)
        identified = identified.event_id[ak.num(identified.lepton_pt) == 2]
        assert not np.isin(rows["fakes"].event_id.to_numpy(), identified.to_numpy()).any()

    for sample in rows.keys() - {"hww"}:
        datasets = config.samples[sample].datasets
        of_run = {x: histograms.get(f"{x}-met/{sample}/nominal") for x in REGIONS}
        for region, histogram in of_run.items():
            inside = rows[sample][rows[sample][f"in_{region}"]]
            expected = nano.counts(histogram) if histogram else 0
            assert nano.expected(inside.met, inside.weight) == pytest.approx(expected, rel=1e-5)

        for drive in [with_runner, lazily] if HAS_LAZY else [with_runner]:
            outputs = [drive(row_maker, sample, dataset) for dataset in datasets]
            scales = [
                scale_of(config, x, y["sum_of_weights"])
                for x, y in zip(datasets, outputs, strict=True)
            ]
            found = ak.concatenate([output["events"] for output in outputs])
            weight = np.concatenate(
                [x["events"].weight * y for x, y in zip(outputs, scales, strict=True)]
            )
            for field in ("event_id", "met", "n_jets", "i3", "in_high", "in_low"):
                np.testing.assert_array_equal(found[field], rows[sample][field])
            np.testing.assert_allclose(weight, rows[sample].weight, rtol=1e-6)

            parts = [drive(histogrammer, sample, dataset)["met"] for dataset in datasets]
            filled = sum(part * scale for part, scale in zip(parts, scales, strict=True))
            for region, histogram in of_run.items():
                labels = (
                    [x for x in histogram.axes[1] if "quarter" not in x]
                    if histogram
                    else ["nominal"]
                )
                assert list(filled.axes["variation"]) == labels
                for label in labels:
                    expected = nano.counts(histogram, label) if histogram else 0
                    assert filled["entangled", region, label, :].values() == pytest.approx(
                        expected, rel=1e-5
                    )

        if sample == "ww" and "trees" in config.variations:
            parts = [with_runner(histogrammer, "ww", x, "shifted")["met"] for x in datasets]
            filled = sum(part * scale for part, scale in zip(parts, scales, strict=True))
            expected = nano.counts(histograms["high-met/ww/trees_up"])
            assert filled["entangled", "high", "trees_up", :].values() == pytest.approx(expected)

    # The studies and the training draw from the same selection.
    studied = training_events(
        client, config, select(client, config, list_inputs(config), out / "cache")
    )
    own = studied.process == studied.processes.index("ww")
    np.testing.assert_array_equal(studied.event_id[own], rows["ww"].event_id)
    np.testing.assert_allclose(studied.generated_weight[own], rows["ww"].weight, rtol=1e-6)
    if HAS_LAZY:
        lazy = hwwbell.events(config, out, cluster=client, lazy=True)["data"]
        assert ak.array_equal(lazy.event_id.compute(scheduler="synchronous"), rows["data"].event_id)


def test_reconstruct_gives_the_angles_of_an_analysis(client, tmp_path):
    dataset = nano.dataset(tmp_path / "ww.root", nano.nano_events(0))
    config = nano.config([nano.signal(tmp_path / "hww.parquet")], [dataset], reconstruction={})
    rows = hwwbell.events(config, tmp_path / "out", cluster=client)["ww"]
    angles = hwwbell.reconstruct(dataset["files"], "bundled")
    for field in ("event_id", "weight", "i3"):
        np.testing.assert_allclose(angles[field], rows[field], rtol=1e-6, atol=1e-5)


def test_a_variation_that_measures_its_dataset_needs_a_run(tmp_path):
    dataset = nano.dataset(tmp_path / "ww.root", events_of(0, simulated=True))
    config = nano.config([nano.signal(tmp_path / "hww.parquet")], [dataset], variations=MEASURING)
    ours = hwwbell.HistogramProcessor(config, variations=True)
    with pytest.raises(Exception, match="Failed processing") as caught:
        with_runner(ours, "ww", config.samples["ww"].datasets[0])
    assert "the variation 'tags' needs a sum over all of its dataset" in str(caught.value.__cause__)


def test_the_detector_response_under_coffea_is_that_of_a_run(client, delphes_file, tmp_path):
    dataset = {"files": str(delphes_file), "cross_section": 1, "detector": {"pile_up": 40}}
    config = nano.config(
        [dataset],
        [nano.dataset(tmp_path / "ww.root", nano.nano_events(0))],
        decays="isotropic",
        fit_model="default",
    )
    expected = hwwbell.events(config, tmp_path / "out", cluster=client)["hww"]
    ours = hwwbell.EventProcessor(config)
    found = with_runner(ours, "hww", config.samples["hww"].datasets[0], "Delphes")["events"]
    assert len(found) > 10 and ak.array_equal(found.met, expected.met)
