"""A small analysis whose background is random NanoAOD events, for comparisons with NumPy."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

import hwwbell
from hwwbell.analysis.config import FIT_MODELS
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER
from hwwbell.yaml_files import read_yaml

EVENTS = 400
EDGES = [0, 40, 55, 70, 1000]


def nano_events(seed, simulated=True, count=EVENTS):
    """Each has an electron, a muon, and two jets away from them. All are preselected."""
    random = np.random.default_rng(seed)

    def uniform(low, high, *shape):
        return random.uniform(low, high, (count, *shape)).astype(np.float32)

    def objects(**fields):
        shape = fields["pt"].shape
        whole = {name: np.broadcast_to(x, shape).copy() for name, x in fields.items()}
        return ak.zip({name: ak.from_regular(values) for name, values in whole.items()})

    def lepton(**fields):
        return objects(
            pt=uniform(25, 60, 1), eta=uniform(-1, 1, 1), phi=uniform(-3, 3, 1), **fields
        )

    jet_pt = uniform(22, 45, 2)
    events = {
        "run": np.full(count, seed + 1),
        "luminosityBlock": np.arange(count) // 100 + 1,
        "event": np.arange(count),
        "Electron": lepton(charge=1, cutBased=4, deltaEtaSC=uniform(-0.2, 0.2, 1)),
        "Muon": lepton(charge=-1, tightId=1, pfRelIso04_all=0.0),
        "Jet": objects(
            pt=jet_pt,
            eta=uniform(1.6, 2.4, 2),
            phi=uniform(-3, 3, 2),
            btagDeepFlavB=uniform(0, 1, 2),
            pt_up=jet_pt * uniform(1, 1.3, 2),
            pt_down=jet_pt * uniform(0.7, 1, 2),
        ),
        "MET_pt": uniform(25, 90),
        "MET_phi": uniform(-3, 3),
        "PV_npvs": random.integers(1, 50, count),
        "HLT_IsoMu24": np.ones(count, bool),
        "HLT_Other": random.random(count) < 0.5,
    }
    if simulated:
        events["genWeight"], events["Pileup_nTrueInt"] = uniform(0.5, 1.5), uniform(0, 60)
        events["LHEPdfWeight"] = ak.from_regular(uniform(0.7, 1.5, 5))
    return events


def shard(sample, number):
    path = BUNDLE_FOLDER / sample / f"{number:04}.parquet"
    return record.read_table(str(path), list(record.FIELDS)), record.read_metadata(path)


def measured_branches(events, run=1):
    """Events of the record as NanoAOD has them."""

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
    branches["LHEPdfWeight"] = ak.from_regular(random.normal(1, 0.05, (len(events), 3)))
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


def saved(path, events, **other_trees):
    with uproot.recreate(path) as file:
        for name, tree in ({"Events": events} | other_trees).items():
            types = {key: ak.Array(values).type.content for key, values in tree.items()}
            file.mktree(name, types, field_name="{}_{}".format).extend(tree)
    return str(path)


def dataset(path, events, **keys):
    """At 1 per fb, each event counts as its weight."""
    return {"files": saved(path, events), "cross_section": 1, "sum_of_weights": 1000} | keys


def signal(path, first=0, **keys):
    """300 bundled events, with a column that NanoAOD has too."""
    shard = BUNDLE_FOLDER / "hww" / "0000.parquet"
    events = record.read_table(str(shard))[first : first + 300]
    events["PV_npvs"] = np.full(300, 20)
    record.write_table(path, events, record.read_metadata(shard))
    return {"files": str(path)} | keys


def fit_model(signals):
    """The default one, without the samples that are not here."""
    model = read_yaml(FIT_MODELS / "default.yaml")
    model["NormFactors"] = [x for x in model["NormFactors"] if x["Samples"] in ("hww", "ww")]
    path = Path(signals[0]["files"]).with_name("fit_model.yaml")
    path.write_text(json.dumps(model))
    return path


def config(signals, backgrounds, data=(), observable="met", **settings):
    samples = {"hww": {"role": "signal", "datasets": signals}, "ww": {"datasets": backgrounds}}
    samples["hww"]["decays"] = settings.pop("decays", None)
    samples |= settings.pop("more_samples", {})
    if data:
        samples["data"] = {"role": "data", "datasets": data}
    base = {
        "samples": samples,
        "regions": {"all": {}},
        "observables": {observable: {"bins": EDGES}},
        "tests": [{"observable": observable, "against": "product", "regions": ["all"]}],
        "reconstruction": {"method": "analytic"},
        "variations": {},
        "fit_model": settings.pop("fit_model", None) or fit_model(signals),
        "state": None,
    }
    return hwwbell.load_config(
        **base | ({} if "periods" in settings else {"luminosity": 1}) | settings
    )


def filled(client, config, cache, **options):
    """The histograms of a run."""
    selection = select(client, config, list_inputs(config), cache, **options)
    tables = histograms.reconstruct(client, config, selection, cache)
    return hwwbell.read_histograms(histograms.fill(client, config, tables, None).histograms)


def counts(histogram, variation="nominal"):
    return histogram["all", variation, :].values()[1:-1]


def expected(values, weight):
    return np.histogram(np.asarray(values), EDGES, weights=np.asarray(weight, float))[0]
