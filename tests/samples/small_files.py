"""The same few events, written in each format."""

import awkward as ak
import numpy as np
import pandas as pd
import uproot

import hwwbell

EVENTS = 30
COLUMN_MAP = {
    "units": "GeV",
    "leptons": [
        {part: f"l{n}_{part}" for part in ("pt", "eta", "phi", "charge", "flavour")} for n in (1, 2)
    ],
    "jets": {part: f"j_{part}" for part in ("pt", "eta", "phi")}
    | {"btag": {"column": "j_tag", "threshold": 0.5}},
    "met": {"pt": "met", "phi": "met_phi"},
    "weight": "w",
    "event": "event",
    "run": "run",
}


def read(path, weights=(), size=1000, **reading):
    (source,) = hwwbell.open_files([path], hwwbell.Reading(**reading))
    return ak.concatenate(list(source.stream(source.ranges(size), weights)))


def same(first, second):
    return ak.array_equal(first, second, equal_nan=True, dtype_exact=False)


def each(value, events=EVENTS):
    return np.full(events, value)


def objects(events=EVENTS, **fields):
    """The same objects in every event."""
    lists = {name: np.tile(np.atleast_1d(x), (events, 1)) for name, x in fields.items()}
    return ak.zip({name: ak.from_regular(values) for name, values in lists.items()})


def root_file(path, field_name="{}_{}".format, **trees):
    with uproot.recreate(path) as file:
        for name, columns in trees.items():
            types = {key: ak.Array(values).type.content for key, values in columns.items()}
            file.mktree(name, types, field_name=field_name).extend(columns)
    return path


def flat_table(events=EVENTS, **changes):
    row = {"run": 1, "event": np.arange(events), "w": 2.0, "met": 40.5, "met_phi": -2.5}
    row |= {"l1_pt": 40.5, "l1_eta": 0.1, "l1_phi": 0.2, "l1_charge": 1, "l1_flavour": 11}
    row |= {"l2_pt": 25.5, "l2_eta": 0.3, "l2_phi": 1.1, "l2_charge": -1, "l2_flavour": 13}
    row |= {"j_pt": 35.5, "j_eta": 1.2, "j_phi": 1.5, "j_tag": 0.7}
    return pd.DataFrame(row | changes)


def csv_file(path, events=EVENTS, **changes):
    flat_table(events, **changes).to_csv(path, index=False)
    return path


def nanoaod(events=EVENTS, simulated=True, **changes):
    columns = {
        "run": each(1, events),
        "luminosityBlock": np.arange(events) + 1,
        "event": np.arange(events),
        "Electron": objects(events, pt=40.0, eta=0.1, phi=0.2, charge=1, cutBased=4),
        "Muon": objects(
            events, pt=25.0, eta=0.3, phi=1.1, charge=-1, tightId=1, pfRelIso04_all=0.0
        ),
        "Jet": objects(events, pt=35.0, eta=1.2, phi=1.5, btagDeepFlavB=0.7),
        "MET_pt": each(40.0, events),
        "MET_phi": each(-2.5, events),
        "HLT_IsoMu24": each(True, events),
    }
    return columns | ({"genWeight": each(2.0, events)} if simulated else {}) | changes


def atlas(**changes):
    leptons = {"pt": [4e4, 2.5e4], "eta": [0.1, 0.3], "phi": [0.2, 1.1], "charge": [1, -1]}
    leptons |= {"type": [11, 13], "isTightID": [1, 1], "ptcone30": [0, 0], "etcone20": [0, 0]}
    numbers = {"met_et": 4e4, "met_phi": -2.5, "mcWeight": 2.0, "XSection": 1.0, "SumWeights": 9.0}
    numbers |= {"channelNumber": 9, "runNumber": 1, "trigE": 1, "trigM": 1}
    numbers |= {f"scaleFactor_{kind}": 0.5 for kind in ("ELE", "MUON", "LepTRIGGER", "PILEUP")}
    numbers["scaleFactor_BTAG"] = 1.0
    return {name: each(value) for name, value in numbers.items()} | {
        "eventNumber": np.arange(EVENTS),
        "lep": objects(**leptons),
        "jet": objects(pt=3.5e4, eta=1.2, phi=1.5, MV2c10=0.7, jvt=0.9),
        **changes,
    }


def delphes_tree(path, **changes):
    branches = {
        "Event": objects(Weight=2.0),
        "Electron": objects(PT=40.0, Eta=0.1, Phi=0.2, Charge=1),
        "Muon": objects(PT=25.0, Eta=0.3, Phi=1.1, Charge=-1),
        "Jet": objects(PT=35.0, Eta=1.2, Phi=1.5, BTag=1),
        "MissingET": objects(MET=40.0, Phi=-2.5),
    } | changes
    kept = {name: branch for name, branch in branches.items() if branch is not None}
    return root_file(path, "{}.{}".format, Delphes=kept)


def lhe_text(events, header=""):
    """`events` are lists of (PDG id, status, mother from 1, (E, px, py, pz))."""
    lines = ["<LesHouchesEvents>", header, "<init>", "2212 2212 6500. 6500. 0 0 0 0 3 1", "</init>"]
    for particles in events:
        lines += ["<event>", f"{len(particles)} 1 1.5 125. 0.0078 0.11"]
        for pdg, status, mother, (energy, px, py, pz) in particles:
            lines.append(f"{pdg} {status} {mother} {mother} 0 0 {px} {py} {pz} {energy} 0. 0. 9.")
        lines.append("</event>")
    return "\n".join([*lines, "</LesHouchesEvents>\n"])


DRELL_YAN = [(11, 1, 0, (30.0, 30.0, 0.0, 0.0)), (-11, 1, 0, (30.0, -30.0, 0.0, 0.0))]
