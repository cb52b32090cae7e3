"""Every key of a configuration, set to something else, changes a result or is refused.

A case gives a key's place in `base`, its other value, and where that shows. A new key fails
`test_every_key_has_a_case` until it has one.
"""

import copy
import json
import typing
from dataclasses import dataclass, field

import awkward as ak
import numpy as np
import pydantic
import pytest
import safetensors.numpy
from correction_files import write_corrections

import hwwbell
from hwwbell.analysis.stages import histograms
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select
from hwwbell.samples import record
from hwwbell.samples.patterns import BUNDLE_FOLDER


@dataclass(frozen=True)
class Case:
    place: str
    value: object
    shows_in: str = "histograms"
    """A method of `Outcomes`."""
    error: str | None = None
    given: dict = field(default_factory=dict)
    """What both sides of the comparison have, beyond `base`."""


NOWHERE = "has no column 'nowhere'"
MAP = "samples.table.datasets.0.reading.columns"
TRUTH = {name: {"pt": "pt0", "eta": "eta0", "phi": "nowhere"} for name in record.TRUTH_LEPTONS}
YIELDS = {"yields": {"region": "low", "luminosity": 139, "events": {"ww": 500}}}
SCORE = {"tests.0.observable": "score"}
I3 = {"tests.0.observable": "i3", "reconstruction": {"method": "cddpm"}}
SEPARABLE = {"tests.0.against": "separable"}
PAPER_FIT = {"fit_model": "paper"}
ANCESTRAL = {"training.cddpm.kind": "ancestral", "training.cddpm.encoding": "v2"}
DATA = {"samples.data": {"role": "data", "datasets": [{"files": "{folder}/other_ww.parquet"}]}}
CARTESIAN = {f"{MAP}.leptons.0": {"px": "pt0", "py": "phi0", "pz": "eta0", "pdg": "pdg0"}}
WITH_CHARGE = {f"{MAP}.leptons.0.pdg": None, f"{MAP}.leptons.0.charge": 1}
WITH_CHARGE[f"{MAP}.leptons.0.flavour"] = 11
DELPHES = {"samples.table.datasets.0": {"files": "{delphes}", "cross_section": 1, "reading": {}}}
DELPHES |= {"samples.table.datasets.0.reading.branches": {}, "variations": {}}
BRANCHES = "samples.table.datasets.0.reading.branches"
PILE_UP = {"detector": {"met": {}, "leptons": {}, "jets": {}, "tagging": {}}, "variations": {}}
PILE_UP |= {"samples.table.datasets.0": {"files": "{folder}/other_ww.parquet"}}
PILE_UP |= {"regions.low.cuts.n_btags": [0, 1], "regions.low.cuts.met": [30, 999]}
RESPONSE = {"pile_up": 60, "seed": 1, "met": {"noise": 1}, "leptons": {"efficiency": 0.5}}
RESPONSE |= {"jets": {"offset": 9}, "tagging": {"bottom": 0.2}}
RESPONSE |= {"met.jet_pt": 40, "met.soft_response": 0.1, "met.noise": 20}
RESPONSE |= {f"leptons.{x}": 0.5 for x in ("efficiency", "electron_trigger", "muon_trigger")}
RESPONSE |= {"leptons.loss_at_15_gev": 0.5, "leptons.trigger_pt": 40}
RESPONSE |= {f"jets.{x}": 9 for x in ("offset", "noise", "central_rate", "forward_rate")}
RESPONSE |= {"jets.pile_up_slope": 30, "jets.max_abs_eta": 1, "tagging.turn_on": 90}
RESPONSE |= {f"tagging.{x}": 0.6 for x in ("bottom", "charm", "light")}
OWN = {"features": {"own": "mll"}, "regions.high.feature": "own"}
PERIODS = {
    "periods": {"a": {"luminosity": 139}},
    "luminosity": 139,
    "variations.other.up.0.period": "a",
}
PERIODS |= {
    f"samples.{x}.datasets.0.period": "a" for x in ("hww", "ww", "ttbar", "ztautau", "table")
}
FACTOR = {"kind": "scale_factor", "file": "{folder}/factors.json", "name": "pt", "per": "jet"}
FACTOR |= {"inputs": {"side": "nominal", "x": "max(pt, 15)"}}
JES = {key: FACTOR[key] for key in ("file", "inputs")} | {"kind": "jet_uncertainty", "name": "jes"}
CORRECTED = {
    "corrections": {"sf": FACTOR, "second": FACTOR | {"per": "muon"}, "jes": JES},
    "variations.sf": {"kind": "scale_factor", "correction": "sf"}
    | {"up": {"side": "up"}, "down": {"side": "down"}},
    "variations.jes": {"kind": "jet_uncertainty", "correction": "jes"},
    "variations.stored": {"kind": "stored_shift", "samples": ["table"]}
    | {"up": {"met": "pt0"}, "down": {"met": "pt1"}},
    "variations.rate": {"kind": "rate", "size": 0.1},
}
PT_WEIGHTS = {"true_pt": [0, 100], "factor": [1, 2]}
WITHOUT_TRUTH = {"samples.table.datasets.0.files": "{folder}/few.parquet"}
WITHOUT_TRUTH["samples.table.datasets.0.pt_weights"] = PT_WEIGHTS
PRIOR = {"samples.other": {"datasets": [{"files": "{folder}/other_ww.parquet"}]}}
PT_SHAPE = {"variations.pt": {"kind": "pt_weights", "up": PT_WEIGHTS, "samples": ["ww"]}}
JEC = {"corrections": {"jec": JES | {"kind": "jet_energy", "name": "pt", "raw_pt": "pt"}}}
VETO = {"corrections": {"veto": FACTOR | {"kind": "veto", "where": "pt > 50"}}}
JER = {"corrections": {"jer": JES | {"kind": "jet_resolution", "scale_factor": "flat"}}}
FAKES = {
    "corrections": {"ff": FACTOR | {"kind": "fake_factor", "per": "lepton", "samples": ["table"]}},
    "samples.table.datasets.0.reading.muons": {"tag": [0, 0.5]},
    "samples.table.datasets.0.reading.loose_muons": {},
}
MET = {"variations.met": {"kind": "met_resolution", "size": 0.1, "samples": ["ww"]}}
MET["regions.low.cuts.met"] = [30, 999]
TREES = {"variations.trees": {"kind": "trees", "up": "shifted"}}
WEIGHT_SET = {
    "samples.table.datasets.0.reading.weight_columns": {"more": "ratio", "tag": "ratio"},
    "variations.set": {"kind": "weight_set", "members": ["more", "tag"], "combine": "hessian"}
    | {"samples": ["table"], "parameters": "one"},
}

CASES = [
    Case("luminosity", 100),
    Case("samples", {}, error="need one with 'role: signal'"),
    Case("models", "nowhere", error="no such file", given=SCORE),
    Case("fit_model", "nowhere.yaml", "results", error="nowhere.yaml"),
    Case("regions", {}, error="unknown name 'low'"),
    Case("tests", [], error="at least 1"),
    Case("features", {"mll": "mt"}, error="the name is taken"),
    Case("features", {"own": "mll / 2"}, given=OWN),
    Case("plots", {"features": ["met"]}),
    Case("plots.features", ["met"], given={"plots": {}}),
    Case("plots.score_inputs", True, given={"plots": {}}),
    Case("plots.regions", ["low"], given={"plots": {}}),
    Case("plots.bins", {"mt": [0, 100, 200]}, given={"plots": {}}),
    Case("plots.variations", ["nowhere"], error="unknown name 'nowhere'", given={"plots": {}}),
    Case("plots.experiment", "LHCb", error="ATLAS", given={"plots": {}}),
    Case("plots.label", "x" * 41, error="at most 40", given={"plots": {}}),
    Case("plots.colours", {"ww": "tael"}, error="is no colour", given={"plots": {}}),
    Case("plots.energy", -1, error="greater than 0", given={"plots": {}}),
    Case("templates", {"prune_shape": 0.2}, "results"),
    Case("templates.smooth", ["shift"], "results", given={"templates": {}}),
    Case("templates.noise", ["shift"], "results", given={"templates": {}}),
    Case("templates.noise_level", 0.5, error="without 'noise'", given={"templates": {}}),
    Case("templates.prune_shape", 0.2, "results", given={"templates": {}}),
    Case("templates.prune_rate", 0.2, "results", given={"templates": {}}),
    Case("observables", {}, error="unknown name 'mll'"),
    Case("variations", {}),
    Case("yields", YIELDS["yields"]),
    Case("equal_yields", True, "results"),
    Case("reading", {"scale_factors": ["more"]}),
    Case(
        "skip_bad_files", True, given={"samples.ww.datasets.0.files": ["{folder}/ww.parquet", "a"]}
    ),
    Case("detector", {}, error="has its own detector response"),
    *(Case(f"detector.{key}", value, given=PILE_UP) for key, value in RESPONSE.items()),
    Case("preselection", {"leading_pt": 30}),
    Case("reconstruction", {"method": "regression"}, given=I3),
    Case("score", {"max_bins": 2}, given=SCORE),
    Case("separable", {"mass_edges": [20, 30, 40]}, given=SEPARABLE),
    Case("bootstrap", {"max_modes": 1}, "results", given=PAPER_FIT),
    Case("state", ["low"]),
    Case("tomography", "nowhere.root", "results", error="nowhere.root: no such file"),
    Case("other_signal", "nowhere.root", "omnifold", error="nowhere.root: no such file"),
    Case("min_effective_events", 1e6, "results", error="effective events"),
    Case("validation_toys", 5, "results", given={"state": ["low", "high"]}),
    Case("unblind", True, given=DATA),
    Case("inject", {"alpha": 0.5}, "results"),
    Case("score.frozen", "nowhere", "results", error="no such file", given=SCORE | {"score": {}}),
    Case("wait_for_gpus", 0.01, "results", error="GPU"),
    Case("work_folder", "{folder}/ww.parquet/below", error="ww.parquet"),
    Case("training", {"cddpm": {"kind": "regression"}}, error="flow or ancestral"),
    # Samples
    Case("samples.ww.role", "signal", error="does not record its .decays."),
    Case("samples.hww.role", "background", error="need one with|apply only to"),
    Case("samples.ww.datasets", [{"files": "{folder}/other_ww.parquet"}]),
    Case("samples.hww.decays", "sm", error="was made with 'decays: isotropic'"),
    Case("samples.hww.nulls", {"dephased": [{"files": "a"}]}, error="has no 'product' in 'nulls'"),
    Case("samples.ww.label", "Marked", "report"),
    Case("samples.ww.datasets.0.files", "{folder}/other_ww.parquet"),
    Case("samples.ww.datasets.0.cross_section", 5),
    Case("samples.ww.datasets.0.sum_of_weights", 1000),
    Case("samples.ww.datasets.0.data", True),
    Case("samples.ww.datasets.0.scale", 2),
    Case("samples.ww.datasets.0.detector", {"pile_up": 60}),
    Case("samples.table.datasets.0.true_pt", "measured", given=WITHOUT_TRUTH),
    Case("samples.other.priors", {"other_normalisation": 0.1}, "results", given=PRIOR),
    Case("samples.ww.variations", {"own": {"kind": "rate", "size": 0.1}}),
    Case("samples.ww.defaults", {"score": {"max_bins": 2}}, error="apply only with 'role: signal'"),
    *(
        Case(f"samples.hww.defaults.{key}", value, error=error, given={"samples.hww.defaults": {}})
        for key, value, error in [
            ("models", 3, "models"),
            ("tomography", [], "at least 1"),
            ("other_signal", [], "at least 1"),
            ("score", {"max_bins": 1}, "greater than or equal to 2"),
            ("training", {"cddpm": {"kind": "regression"}}, "flow or ancestral"),
        ]
    ),
    Case("samples.ww.datasets.0.pt_weights", PT_WEIGHTS),
    Case("variations.pt.kind", "rate", error="unknown key", given=PT_SHAPE),
    Case("variations.pt.up", PT_WEIGHTS | {"factor": [2, 1]}, given=PT_SHAPE),
    Case("variations.pt.up.true_pt", [0, 50], given=PT_SHAPE),
    Case("variations.pt.up.factor", [1, 3], given=PT_SHAPE),
    Case("samples.ww.datasets.0.reading", {"tree": "a"}, error="does not apply to this file"),
    # The keys of `reading` itself are tried in every format by test_reading_keys.py.
    Case(f"{MAP}.units", "MeV", error="table.parquet"),
    Case(f"{MAP}.leptons", [{"pt": "pt0", "eta": "eta0", "phi": "phi0", "pdg": "pdg0"}]),
    Case(f"{MAP}.met", {"pt": "pt0", "phi": "phi0"}),
    Case(f"{MAP}.jets", None),
    Case(f"{MAP}.truth", TRUTH, error=NOWHERE),
    Case(f"{MAP}.true_met", {"pt": "nowhere", "phi": "phi0"}, error=NOWHERE),
    *(Case(f"{MAP}.{key}", "nowhere", error=NOWHERE) for key in ("weight", "event", "run")),
    *(
        Case(f"{MAP}.leptons.1.{key}", "nowhere", error=NOWHERE)
        for key in ("pt", "eta", "phi", "pdg")
    ),
    *(
        Case(f"{MAP}.leptons.0.{key}", "nowhere", error=NOWHERE, given=CARTESIAN)
        for key in ("px", "py", "pz")
    ),
    Case(f"{MAP}.leptons.0.charge", -1, given=WITH_CHARGE),
    Case(f"{MAP}.leptons.0.flavour", 13, given=WITH_CHARGE),
    Case(f"{MAP}.jets.0.flavour", "nowhere", error=NOWHERE),
    Case(f"{MAP}.jets.0.btag", None),
    Case(f"{MAP}.jets.0.btag.column", "nowhere", error=NOWHERE),
    Case(f"{MAP}.jets.0.btag.threshold", 0.9),
    Case(
        "samples.table.datasets.0.reading.weight_columns.more.replaces", "nowhere", error="nowhere"
    ),
    *(
        Case(f"{BRANCHES}.{key}", "Nowhere", error="has no branch", given=DELPHES)
        for key in ("electrons", "muons", "jets", "met")
    ),
    # Regions, tests and observables
    Case("regions.low.role", "control", error="has no signal region"),
    Case("regions.low.label", "Marked", "report"),
    Case("regions.low.cuts", {"mll": [0, 50]}),
    Case("regions.low.bdt", True),
    Case("regions.high.feature", "mt"),
    Case("regions.high.bins", [0, 70, 200]),
    Case("tests.0.observable", "i3"),
    Case("tests.0.against", "longitudinal", "results"),
    Case("tests.0.regions", ["low"], "results"),
    Case("tests.0.name", "other", "results"),
    Case("observables.mll.bins", [10, 30, 80]),
    Case("observables.mll.outside", "rescale", "results"),
    Case("yields.region", "high", given=YIELDS),
    Case("yields.luminosity", 100, given=YIELDS),
    Case("yields.events", {"ww": 600}, given=YIELDS),
    # Variations
    Case("variations.shift.label", "Marked", "report"),
    Case("variations.shift.group", "theory", "results", given={"state": ["low", "high"]}),
    Case("variations.shift.samples", ["ww"]),
    Case("variations.shift.kind", "met_scale"),
    Case("variations.shift.size", 0.02),
    Case("variations.shift.lever", 1),
    Case("variations.soft_leptons.kind", "jet_scale"),
    Case("variations.soft_leptons.size", 0.05),
    Case("variations.tags.kind", "mistagging"),
    Case("variations.tags.size", 0.1),
    Case("variations.tags.efficiency", 0.3),
    Case("variations.slope.kind", "pt_slope", error="has no true pT"),
    Case("variations.slope.size", 0.2),
    Case("variations.slope.pivot", 80),
    Case("variations.weights.kind", "rate", error="unknown key"),
    Case("variations.weights.up", "nowhere", error="nowhere"),
    Case("variations.weights.down", "more"),
    Case("variations.other.kind", "weights", error="unknown key"),
    Case("variations.other.sample", "ttbar"),
    Case("variations.other.up", [{"files": "{folder}/ww.parquet"}]),
    Case("variations.other.down", [{"files": "{folder}/ww.parquet"}]),
    Case("variations.other.shape_of", ["ww", "ttbar"], "results"),
    Case("variations.trees.kind", "rate", error="unknown key", given=TREES),
    Case("variations.trees.up", "nowhere", error="does not apply to this file", given=TREES),
    Case("variations.trees.down", "", error="at least 1 character", given=TREES),
    # Periods and corrections
    Case("periods", {"a": {"luminosity": 1}}, error="needs a 'period'"),
    Case("periods.a.luminosity", 100, error="add up to 100", given=PERIODS),
    Case("periods.a.reading", {"scale_factors": ["more"]}, given=PERIODS),
    Case("periods.a.corrections", {"sf": FACTOR}, given=PERIODS),
    Case("samples.ww.datasets.0.period", "a", error="period: unknown name .a.; there are none"),
    Case("variations.shift.correlated", False, error="is for an analysis with 'periods'"),
    Case("variations.shift.periods", ["b"], error="unknown name 'b'", given=PERIODS),
    Case("corrections", {"sf": FACTOR}),
    *(
        Case(place, value, error=error, given=CORRECTED)
        for place, value, error in [
            ("corrections.sf.kind", "jet_uncertainty", "unknown key"),
            ("corrections.sf.file", "nowhere.json", "no such file"),
            ("corrections.sf.name", "flat", None),
            ("corrections.sf.inputs", {"side": "up", "x": 20}, None),
            ("corrections.sf.samples", ["ww"], None),
            ("corrections.sf.per", "lepton", None),
            ("corrections.sf.where", "eta > 0", None),
            ("corrections.sf.efficiency", "0.5", None),
            ("corrections.sf.keeps_yield", True, None),
            ("variations.jes.up", {"side": "up"}, "go with 'up' and 'down'"),
            ("variations.jes.down", {"side": "up"}, "go with 'up' and 'down'"),
            ("corrections.jes.kind", "scale_factor", "per: Field required"),
            ("variations.sf.kind", "rate", "unknown key"),
            ("variations.sf.correction", "second", None),
            ("variations.sf.up", {"side": "down"}, None),
            ("variations.sf.down", {"side": "up"}, None),
            ("variations.jes.kind", "rate", "unknown key"),
            ("variations.jes.correction", "sf", "does nothing"),
            ("variations.stored.kind", "rate", "unknown key"),
            ("variations.stored.up", {"met": "pt1"}, None),
            ("variations.stored.down", {"met": "pt0"}, None),
            ("variations.rate.kind", "mll_slope", None),
            ("variations.rate.size", 0.2, None),
        ]
    ),
    Case("variations.met.kind", "met_scale", given=MET),
    Case("variations.met.n_jets", [1], given=MET),
    Case("variations.met.axes", ["across"], given=MET),
    Case("variations.met.axes", ["along", "along"], error="none twice", given=MET),
    Case("corrections.veto.kind", "jet_uncertainty", error="unknown key", given=VETO),
    Case("corrections.veto.per", "muon", given=VETO),
    Case("corrections.veto.where", "pt > 60", given=VETO),
    Case("corrections.jer.kind", "jet_energy", error="unknown key", given=JER),
    Case("corrections.jer.scale_factor", "nowhere", error="no correction 'nowhere'", given=JER),
    Case("calibrate", "own.py:calibrate", error="--allow-code"),
    Case("periods.a.calibrate", "own.py:calibrate", error="--allow-code", given=PERIODS),
    Case("samples.ww.datasets.0.calibrate", "own.py:calibrate", error="--allow-code"),
    *(
        Case(f"variations.own.{key}", value, error=error, given={"variations.own": own})
        for own in ({"kind": x, "name": "a"} for x in ("calibrated_shift", "calibrated_weights"))
        for key, value, error in [("kind", "rate", "unknown key"), ("name", "b", "gives a .* 'b'")]
    ),
    Case("corrections.jec.kind", "jet_uncertainty", error="unknown key", given=JEC),
    Case("corrections.jec.raw_pt", "0.5 * pt", given=JEC),
    Case("corrections.jec.events", "data", error="no sample has events", given=JEC),
    Case("corrections.jec.from_raw_met", "perhaps", error="valid boolean", given=JEC),
    Case("corrections.jec.where", "eta > 0", given=JEC),
    Case("corrections.ff.kind", "scale_factor", given=FAKES),
    Case("corrections.ff.per", "electron", error="has loose muons", given=FAKES),
    Case("corrections.ff.samples", ["ww"], error="without loose leptons", given=FAKES),
    Case("variations.set.kind", "weights", error="unknown key", given=WEIGHT_SET),
    Case("variations.set.members", ["more", "nowhere"], error="nowhere", given=WEIGHT_SET),
    Case("variations.set.combine", "replicas", "results", given=WEIGHT_SET),
    Case("variations.set.parameters", "each", given=WEIGHT_SET),
    Case("variations.set.central", "nowhere", error="nowhere", given=WEIGHT_SET),
    Case("variations.set.size", 0.6, given=WEIGHT_SET),
    Case("variations.set.shape_only", True, given=WEIGHT_SET),
    Case("variations.set.group", "rates", error="detector", given=WEIGHT_SET),
    # Selection, reconstruction and the fit
    Case("preselection.leading_pt", 30),
    Case("preselection.subleading_pt", 20),
    Case("preselection.max_abs_eta", 2),
    Case("preselection.channels", ["ee"], error="was skimmed"),
    Case("preselection.same_sign", True, error="each region must say"),
    Case("preselection.loose_leptons", True, error="each region must say"),
    Case("reconstruction.method", "regression", given=I3),
    Case("reconstruction.tag", "hww", given=I3),
    Case("reconstruction.samples", 2, given=I3),
    Case("reconstruction.precision", "bfloat16", given=I3),
    Case("reconstruction.warm_start", 0.3, given=I3),
    Case("reconstruction.stepwise", True, given=I3),
    Case(
        "reconstruction.allow_other_detector",
        False,
        error="was trained on samples with",
        given=I3 | {"models": "bundled_with_pile_up"},
    ),
    Case("score.max_bins", 2, given=SCORE),
    Case("score.min_events", 100, given=SCORE),
    Case("score.max_bin_events", 100, "results", given=SCORE),
    Case("separable.mass_edges", [20, 30, 40], given=SEPARABLE),
    Case("separable.heavy_mass_edges", [60, 80], given=SEPARABLE),
    Case("bootstrap.replicas", 20, "results", given=PAPER_FIT),
    Case("bootstrap.variance", 0.3, "results", given=PAPER_FIT),
    Case("bootstrap.max_modes", 1, "results", given=PAPER_FIT),
    # Training
    Case("training.max_events", 500, "cddpm"),
    Case("training.seed", 1, "cddpm"),
    Case("training.cddpm", {"kind": "regression"}, error="flow or ancestral"),
    Case("training.regression", {"kind": "flow"}, error="is regression"),
    Case("training.bdt", {"trees": 2}, "bdt"),
    Case("training.score", {"spin": {"depth": 0}}, error="greater than or equal to 1"),
    Case("training.cddpm.preset", "paper_v1", "cddpm"),
    Case("training.cddpm.kind", "ancestral", "cddpm"),
    Case("training.cddpm.encoding", "oriented", "cddpm"),
    Case("training.cddpm.width", 12, "cddpm"),
    Case("training.cddpm.depth", 2, "cddpm"),
    Case("training.cddpm.dropout", 0.5, "cddpm", given=ANCESTRAL),
    Case("training.cddpm.steps", 5, "cddpm", given=ANCESTRAL),
    Case("training.cddpm.schedule", "cosine", "cddpm", given=ANCESTRAL),
    Case("training.cddpm.signal_examples", 5000, "cddpm"),
    Case("training.cddpm.distil", False, "cddpm"),
    Case("training.cddpm.optimiser", {"rounds": 1, "steps_per_round": 1}, "cddpm"),
    Case("training.cddpm.optimiser.rounds", 3, "cddpm"),
    Case("training.cddpm.optimiser.steps_per_round", 3, "cddpm"),
    Case("training.cddpm.optimiser.batch_size", 16, "cddpm"),
    Case("training.cddpm.optimiser.learning_rate", 0.01, "cddpm"),
    Case("training.cddpm.optimiser.anneal", False, "cddpm"),
    Case("training.cddpm.optimiser.weight_decay", 1, "cddpm"),
    Case(
        "training.cddpm.optimiser.patience",
        1,
        "cddpm",
        given={
            "training.cddpm.optimiser.rounds": 10,
            "training.cddpm.optimiser.learning_rate": 0.5,
        },
    ),
    Case("training.bdt.features", {"ww": ["mll"]}, "bdt"),
    Case("training.bdt.yields", {"ww": 1, "ttbar": 1e6, "ztautau": 1, "table": 1}, "bdt"),
    Case("training.bdt.trees", 4, "bdt"),
    Case("training.bdt.max_depth", 1, "bdt"),
    Case("training.bdt.max_ks", 0.005, "bdt"),
    Case("training.score.signal_examples", 5000, "score"),
    Case("training.score.spin", {"optimiser": {"rounds": 1, "steps_per_round": 1}}, "score"),
    Case("training.score.process", {"optimiser": {"rounds": 1, "steps_per_round": 1}}, "score"),
    Case("training.score.spin.width", 12, "score"),
    Case("training.score.spin.depth", 2, "score"),
    Case("training.score.spin.optimiser", {"rounds": 1, "steps_per_round": 1}, "score"),
]


def base():
    """A small analysis that uses every kind of setting."""

    def sample(name):
        return {"datasets": [{"files": f"{{folder}}/{name}.parquet"}]}

    def network():
        optimiser = {"rounds": 2, "steps_per_round": 2, "batch_size": 32}
        return {"width": 8, "depth": 1, "optimiser": optimiser}

    columns = {
        "units": "GeV",
        "leptons": [{x: f"{x}{i}" for x in ("pt", "eta", "phi", "pdg")} for i in (0, 1)],
        "met": {"pt": "met", "phi": "met_phi"},
        "jets": [
            {"pt": "pt0", "eta": "eta1", "phi": "met_phi"}
            | {"btag": {"column": "tag", "threshold": 0.5}}
        ],
        "weight": "one",
        "event": "number",
    }
    reading = {"columns": columns, "weight_columns": {"more": {"replaces": "one"}}}
    table = {"files": "{folder}/table.parquet", "cross_section": 1, "sum_of_weights": 1e5}
    return {
        "samples": {
            "hww": sample("hww") | {"role": "signal"},
            **{name: sample(name) for name in ("ww", "ttbar", "ztautau")},
            "table": {"datasets": [table | {"reading": reading}]},
        },
        "regions": {
            "low": {"cuts": {"mll": [0, 80], "n_btags": [0, 1]}},
            "high": {"role": "control", "cuts": {"mll": [80, 500]}}
            | {"feature": "met", "bins": [0, 50, 200]},
        },
        "observables": {"mll": {"bins": [15, 30, 45, 70]}, "i3": {"bins": [-20, -3, 3, 10, 30]}},
        "tests": [{"observable": "mll", "against": "product", "regions": ["low", "high"]}],
        "variations": {
            "shift": {"kind": "lepton_scale", "size": 0.01},
            "soft_leptons": {"kind": "lepton_efficiency", "size": 0.02},
            "tags": {"kind": "b_tagging", "size": 0.05, "samples": ["ttbar"]},
            "slope": {"kind": "mll_slope", "size": 0.1},
            "weights": {"kind": "weights", "up": "more", "samples": ["table"]},
            "other": {"kind": "files", "sample": "ww", "up": sample("other_ww")["datasets"]},
        },
        "reconstruction": {"method": "analytic"},
        "preselection": {},
        "separable": {},
        "bootstrap": {},
        "score": {"min_events": 10},
        "state": None,
        "validation_toys": 0,
        "min_effective_events": 1,
        "training": {
            "cddpm": network() | {"signal_examples": 0},
            "score": {"spin": network(), "process": network(), "signal_examples": 0},
            "bdt": {"trees": 30, "max_ks": 0.5},
        },
    }


def changed(changes):
    content = base()
    for place, value in changes.items():
        *parents, key = (int(part) if part.isdigit() else part for part in place.split("."))
        parent = content
        for name in parents:
            parent = parent[name]
        parent[key] = copy.deepcopy(value)
    return content


def declared(model, key):
    """The key as 'Class.key', by the class that declares it."""
    owner = next(x for x in model.__mro__ if key in vars(x).get("__annotations__", {}))
    return f"{owner.__name__}.{key}"


def all_keys(annotation):
    keys = set().union(*map(all_keys, typing.get_args(annotation)))
    if isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel):
        for key, info in annotation.model_fields.items():
            keys |= {declared(annotation, key)} | all_keys(info.annotation)
    return keys


def test_every_key_has_a_case():
    tried = {f"Reading.{key}" for key in hwwbell.Reading.model_fields}
    for case in CASES:
        *parents, key = case.place.split(".")
        settings = hwwbell.Config.model_validate(
            {"luminosity": 1, "models": "", "fit_model": ""} | changed(case.given)
        )
        for name in parents:
            if isinstance(settings, pydantic.BaseModel):
                settings = getattr(settings, name)
            else:
                settings = settings[int(name) if name.isdigit() else name]
        tried.add(declared(type(settings), key))
    assert all_keys(hwwbell.Config) == tried


class Outcomes:
    """What a configuration gives. None of it holds a copy of the configuration."""

    def __init__(self, client, folder, delphes):
        self.client, self.folder, self.delphes, self.known = client, folder, delphes, {}

    def of(self, changes, kind):
        text = json.dumps(changed(changes)).replace("{folder}", self.folder.as_posix())
        text = text.replace("{delphes}", self.delphes.as_posix())
        if (text, kind) not in self.known:
            self.known[text, kind] = getattr(self, kind)(hwwbell.load_config(**json.loads(text)))
        return self.known[text, kind]

    def histograms(self, config):
        cache = self.folder / "cache"
        selection = select(self.client, config, list_inputs(config), cache)
        tables = histograms.reconstruct(self.client, config, selection, cache)
        stored = histograms.fill(self.client, config, tables, None).histograms
        return {key: x.values().tolist() for key, x in hwwbell.read_histograms(stored).items()}

    def results(self, config):
        results = hwwbell.run(config, self.folder / "out", cluster=self.client)
        return {key: results[key] for key in results if key != "provenance"}

    def report(self, config):
        self.results(config)
        page, pulls = self.folder / "out" / "report.html", self.folder / "out/figures/pulls.pdf"
        return "Marked" in page.read_text(), pulls.read_bytes()

    def omnifold(self, config):
        return hwwbell.study("omnifold", config, self.folder / "out", cluster=self.client)

    def trained(self, config, model):
        folder = self.folder / f"models_{len(self.known)}"
        return hwwbell.train(config, folder, only=[model], cluster=self.client)[0]

    def cddpm(self, config):
        return safetensors.numpy.save(safetensors.numpy.load_file(self.trained(config, "cddpm")))

    def score(self, config):
        return safetensors.numpy.save(safetensors.numpy.load_file(self.trained(config, "score")))

    def bdt(self, config):
        return json.loads(self.trained(config, "bdt").read_bytes())["folds"]


@pytest.fixture(scope="module")
def outcomes(client, delphes_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    shards = {"hww": "hww/0000", "ww": "ww/0000", "other_ww": "ww/0001", "ttbar": "ttbar/0000"}
    for name, shard in (shards | {"ztautau": "ztautau_boosted/0000", "table": "ww/0002"}).items():
        path = BUNDLE_FOLDER / f"{shard}.parquet"
        events = record.read_table(str(path))[:2000]
        record.write_table(folder / f"{name}.parquet", events, record.read_metadata(path))
    events = events[ak.num(events.lepton_pt) == 2]
    parts, count = ("pt", "eta", "phi", "pdg"), len(events)
    columns = {f"{part}{i}": events[f"lepton_{part}"][:, i] for part in parts for i in (0, 1)}
    columns |= {"met": events.met_pt, "met_phi": events.met_phi, "number": np.arange(count)}
    columns |= {"one": np.ones(count), "more": np.full(count, 1.1), "tag": np.linspace(0, 1, count)}
    ak.to_parquet(ak.Array(columns), folder / "table.parquet")
    ak.to_parquet(ak.Array(columns)[:20], folder / "few.parquet")
    write_corrections(folder / "factors.json", 1)
    return Outcomes(client, folder, delphes_file)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.place)
def test_a_key_changes_the_result_or_is_refused(outcomes, case):
    wrong = case.given | {case.place: case.value}
    if case.error:
        with pytest.raises((hwwbell.HwwbellError, OSError), match=case.error):
            outcomes.of(wrong, case.shows_in)
    elif case.place == "skip_bad_files":  # here it is the default that is refused
        assert outcomes.of(wrong, case.shows_in) == outcomes.of({}, case.shows_in)
        with pytest.raises(hwwbell.HwwbellError, match="no such file"):
            outcomes.of(case.given, case.shows_in)
    else:
        assert outcomes.of(wrong, case.shows_in) != outcomes.of(case.given, case.shows_in)


@pytest.mark.slow
def test_no_name_changes_a_histogram(outcomes):
    """Each new name means something elsewhere: a label, a template, a key that holds a path."""
    names = {"ww": "nominal", "ttbar": "files", "ztautau": "models", "table": "errors"}
    names |= {"low": "count", "high": "state", "shift": "truth", "slope": "truth_up"}
    names |= {"soft_leptons": "quarter_0", "tags": "work_folder", "other": "all"}
    settings = SCORE | {"training": {}}
    text = json.dumps(changed(settings)).replace("{folder}", outcomes.folder.as_posix())
    for old, new in names.items():
        text = text.replace(f'"{old}"', f'"{new}"')
    renamed = outcomes.histograms(hwwbell.load_config(**json.loads(text)))
    expected = outcomes.of(settings, "histograms")
    assert sorted(renamed.values()) == sorted(expected.values())
