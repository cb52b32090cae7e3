"""Bundled events, written with the names and in the layouts of CMS's and ATLAS's open data."""

import awkward as ak
import nano_analysis as nano
import numpy as np
import uproot

from hwwbell.samples.response import Response

TUNE = "_TuneCP5_13TeV-powheg-pythia8"
SIGNAL = "GluGluHToWWTo2L2N_M-125_TuneCP5_minloHJJ_13TeV-powheg-jhugen727-pythia8"
CMS = {
    SIGNAL: ("hww_sm", 1.102),
    f"WWTo2L2Nu{TUNE}": ("ww", 12.178),
    f"TTTo2L2Nu{TUNE}": ("ttbar", 87.31),
    "ST_tW_top_5f_inclusiveDecays" + TUNE: ("wt", 35.85),
    "DYJetsToLL_M-50_TuneCP5_13TeV-madgraphMLM-pythia8": ("ztautau_boosted", 6077.22),
}
"""By public name, the bundled events that stand in, and the cross section of the real dataset."""
ATLAS = {
    2020: {"hww_sm": "345324.ggH125_WW2lep", "ww": "363492.llvv", "ttbar": "410000.ttbar_lep"},
    2025: {
        "hww_sm": "345324.PowhegPythia8EvtGen_NNLOPS_NN30_ggH125_WWlvlv_EF_15_5",
        "ww": "700602.Sh_2212_llvv_os",
        "ttbar": "410470.PhPy8EG_A14_ttbar_hdamp258p75_nonallhad",
    },
}
PERIODS_2025 = [f"15_period{x}" for x in "DEFGHJ"] + [f"16_period{x}" for x in "ABCDEFGKL"]
PERIODS_2025.append("16_PeriodI")  # ATLAS spells it so


def cms_simulation(name, number=0):
    campaign = "106X_mcRun2_asymptotic_v17-v1/270000"
    return (
        f"eos/opendata/cms/mc/RunIISummer20UL16NanoAODv9/{name}/NANOAODSIM/{campaign}/{number}.root"
    )


def cms_data(period, stream="MuonEG"):
    return (
        f"eos/opendata/cms/Run2016{period}/{stream}/NANOAOD/UL2016_MiniAODv2_NanoAODv9-v1/1/0.root"
    )


def cms_branches(events, run=1):
    """Some objects fail each identification, and one event in ten fails the triggers."""
    branches, random = nano.measured_branches(events, run), np.random.default_rng(run)

    def drawn(collection, choices):
        counts = ak.num(branches[collection])
        return ak.unflatten(random.choice(choices, ak.sum(counts)), counts)

    branches["Electron"]["mvaFall17V2Iso_WP90"] = drawn("Electron", [False] + [True] * 9)
    branches["Muon"]["pfRelIso04_all"] = drawn("Muon", [0.2] + [0.1] * 9)
    branches["Jet"]["jetId"] = drawn("Jet", [0, 2, 6, 6, 6, 6])
    branches["Jet"]["puId"] = drawn("Jet", [0, 4, 6, 7, 7, 7])
    branches["Jet"]["btagDeepFlavB"] = 0.1 * branches["Jet"].btagDeepFlavB + 0.2
    for first, second in ((23, 12), (12, 23)):
        trigger = f"HLT_Mu{first}_TrkIsoVVL_Ele{second}_CaloIdL_TrackIdL_IsoVL_DZ"
        branches[trigger] = random.random(len(events)) < 0.7
    return branches | {"PuppiMET_pt": 0.9 * events.met_pt, "PuppiMET_phi": events.met_phi}


def recorded(count, part):
    """So many events of three processes, as a stand-in for data. Each `part` has other events."""
    shards = [nano.shard(name, 1)[0] for name in ("ww", "ttbar", "ztautau_boosted")]
    return ak.concatenate([x[part * count // 3 : (part + 1) * count // 3] for x in shards])


def with_tau_like(events):
    """Every fifth event gets leptons and MET of CMS's tau regions, which few bundled events reach.

    Its dilepton mass is then 45 GeV, and its transverse mass 55 GeV. It keeps its jets.
    """
    chosen, is_first = np.arange(len(events)) % 5 == 0, ak.local_index(events.lepton_pt) == 0
    values = {"lepton_pt": 20.0 + 40 * is_first, "lepton_phi": 1.4 * ~is_first}
    values |= {"lepton_eta": 0.0 * is_first, "met_pt": 35.0, "met_phi": 0.0}
    for name, value in values.items():
        events = ak.with_field(events, ak.where(chosen, value, events[name]), name)
    return events


def write_cms(folder, size=300):
    """Write each dataset with at most `size` events, and return the relative paths."""
    trees = {}
    for name, (bundled, cross_section) in CMS.items():
        events, stored = nano.shard(bundled, 0)
        share = ak.sum(events.weight[:size]) / ak.sum(events.weight)
        events, total = events[:size], stored["sum_of_weights"] * share
        total *= cross_section / stored["cross_section"]
        runs = {"genEventSumw": np.array([total]), "genEventCount": np.array([len(events)])}
        branches = cms_branches(events) | nano.generator_branches(events, name == SIGNAL)
        trees[cms_simulation(name)] = branches, {"Runs": runs}
    for part, (period, run) in enumerate({"G": 278820, "H": 281613}.items()):
        branches = cms_branches(with_tau_like(recorded(min(size, 6000), part)), run)
        branches["Jet"] = ak.without_field(branches["Jet"], "hadronFlavour")
        trees[cms_data(period)] = branches, {}
    for path, (branches, others) in trees.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        nano.saved(folder / path, branches, **others)
    return list(trees)


def atlas_branches(events, year, number, stored=None):
    """`number` is that of a dataset, with its `stored` normalisation, or else that of a run."""
    events, ones = Response(jets={"max_abs_eta": 2.5}).apply(events), np.ones(len(events))
    unit, is_stored = 1000 if year == 2020 else 1, events.jet_pt > 20
    leptons = {"pt": unit * events.lepton_pt, "eta": events.lepton_eta, "phi": events.lepton_phi}
    leptons |= {"charge": -np.sign(events.lepton_pdg), "type": abs(events.lepton_pdg)}
    jets = {"pt": unit * events.jet_pt, "eta": events.jet_eta, "phi": events.jet_phi, "jvt": 1}
    flat = {"channelNumber": number, "runNumber": 284500 if stored else number}
    flat |= {"trigE": True, "trigM": True}
    factors = ["ELE", "MUON", "LepTRIGGER", "PILEUP", "BTAG"]
    cross_section, total = (stored["cross_section"], stored["sum_of_weights"]) if stored else (1, 1)
    if year == 2020:
        leptons |= {"isTightID": True, "ptcone30": 0.0, "etcone20": 0.0}
        jets |= {"MV2c10": 1.0 * events.jet_btag, "trueflav": events.jet_flavour}
        flat |= {"XSection": cross_section, "SumWeights": total}
        flat |= {f"scaleFactor_{name}": 1.0 for name in factors}
        met = {"met_et": unit * events.met_pt}
    else:
        leptons |= {"isMediumID": True, "isLooseIso": True}
        jets |= {"btag_quantile": 1 + 3 * events.jet_btag}
        flat |= {"xsec": cross_section / 2, "kfac": 4.0, "filteff": 0.5, "sum_of_weights": total}
        flat |= {f"ScaleFactor_{name}": 1.0 for name in (*factors, "FTAG", "JVT")}
        met = {"met": events.met_pt, "truth_met": events.true_met_pt}
        met["truth_met_phi"] = events.true_met_phi
    branches = {name: np.full(len(events), value) for name, value in flat.items()} | met
    branches |= {"lep": ak.zip(leptons), "jet": ak.zip(jets)[is_stored], "met_phi": events.met_phi}
    weight = events.weight if stored else 0 * ones
    return branches | {"mcWeight": weight, "eventNumber": np.arange(len(events))}


def write_atlas(folder, year, size=300):
    """Write each dataset with at most `size` events, and return the relative paths."""
    start, end = ("", "2lep") if year == 2020 else ("ODEO_FEB2025_v0_2to4lep_", "2to4lep")
    trees = {}
    for bundled, name in ATLAS[year].items():
        events, stored = nano.shard(bundled, 0)
        stored["sum_of_weights"] *= ak.sum(events.weight[:size]) / ak.sum(events.weight)
        path = f"MC/{start}mc_{name}.{end}.root"
        trees[path] = atlas_branches(events[:size], year, int(name[:6]), stored)
    periods = [f"_{x}" for x in "ABCD"] if year == 2020 else PERIODS_2025
    for part, period in enumerate(periods):
        events = recorded(min(size, 4000) // len(periods), part)
        trees[f"Data/{start}data{period}.{end}.root"] = atlas_branches(events, year, 300000 + part)
    for path, branches in trees.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with uproot.recreate(folder / path) as file:
            types = {key: ak.Array(values).type.content for key, values in branches.items()}
            tree = "mini" if year == 2020 else "analysis"
            file.mktree(tree, types, field_name="{}_{}".format).extend(branches)
    return list(trees)
