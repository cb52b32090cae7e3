"""Compare the worked configurations of 2018 and 2022 with a plain Coffea processor, and time both.

    python benchmarks/calibration.py PUBLIC_FILES [--events 2000 200000]

PUBLIC_FILES has the folders `nanoaod` and `cms_corrections`. The input repeats the real jets and
MET of a NanoAOD file at random azimuths, and gives a share of the events an electron and a muon.
Both programs read it, and give each selected event's jets, MET and weight in every variation.
"""

import argparse
import json
import re
import shutil
import tempfile
import time
import warnings
from pathlib import Path

import awkward as ak
import numpy as np
import uproot
from coffea.nanoevents import NanoEventsFactory
from plain_calibration import Calibration

import hwwbell
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.stages.selection import select_step
from hwwbell.processors.calibrate import with_tallies
from hwwbell.samples import record
from hwwbell.samples.sources import opened

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
REAL = {2018: "opendata2015_ttbar.root", 2022: "nano_tt_v15.root"}
BASKET = 10_000  # events
COLLECTIONS = {
    "Jet": r"pt|eta|phi|mass|area|rawFactor|muonSubtr.*|..(Em|H)EF|..Multiplicity|jetId|puId"
    r"|genJetIdx|hadronFlavour|btagPNetB",
    "CorrT1METJet": ".*",
    "GenJet": "pt|eta|phi|mass",
    "GenPart": "pt|eta|phi|mass|pdgId|genPartIdxMother",
}
NUMBERS = (
    r"(Raw)?(Puppi)?MET_(pt|phi|MetUn.*)|(Rho_)?fixedGridRhoFastjetAll|PV_(npvs|.)|Pileup_nTrueInt"
)


def write_events(path, source, count, share, is_data=False, seed=0):
    random, tree = np.random.default_rng(seed), uproot.open(source)["Events"]
    rows, turn = random.integers(0, tree.num_entries, count), random.uniform(0, 6, count)

    def column(name):
        values = tree[name].array()[rows]
        turned = (values + turn + np.pi) % (2 * np.pi) - np.pi
        return ak.values_astype(turned, np.float32) if name.endswith("_phi") else values

    def lepton(**parts):
        ranges = {"pt": (25, 80), "eta": (-2.3, 2.3), "phi": (-3.1, 3.1), "mass": (0, 0)}
        parts |= {x: random.uniform(*own, count).astype("f4") for x, own in ranges.items()}
        return ak.unflatten(ak.zip(parts), np.ones(count, int))

    events = {name: column(name) for name in tree.keys() if re.fullmatch(NUMBERS, name)}  # noqa: SIM118
    for name, pattern in COLLECTIONS.items():
        parts = [
            x for x in tree.keys(filter_name=f"{name}_*") if re.fullmatch(f"{name}_({pattern})", x)
        ]
        events[name] = ak.zip({part.partition("_")[2]: column(part) for part in parts})
    jets = events["Jet"]
    tags = random.random(ak.count(jets.pt)) ** np.where(ak.flatten(jets.hadronFlavour) == 5, 1, 20)
    jets["btagDeepFlavB"] = ak.unflatten(ak.values_astype(tags, "f4"), ak.num(jets))
    identification = np.where(random.random(count) < share, 4, 0)
    events["Electron"] = lepton(
        charge=1, cutBased=identification, deltaEtaSC=0.01, r9=0.95, seedGain=12
    )
    events["Muon"] = lepton(charge=-1, tightId=True, pfRelIso04_all=0.0)
    run = (315300 if "MET_pt" in events else 356400) if is_data else 1
    events |= {"run": np.full(count, run), "luminosityBlock": np.ones(count, int)}
    events |= {"event": np.arange(count), "HLT_IsoMu24": np.ones(count, bool)}
    if not is_data:
        events["genWeight"] = random.choice([1.0, 1, 1, -1], count).astype("f4")
    with uproot.recreate(path) as file:
        types = {key: ak.Array(values).type.content for key, values in events.items()}
        tree = file.mktree("Events", types, field_name="{}_{}".format)
        for start in range(0, count, BASKET):
            tree.extend({name: values[start : start + BASKET] for name, values in events.items()})


def prepared(folder, public_files, year, count, share=1.0):
    """Return a worked configuration, with a background of so many events and with a few data."""
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
    shutil.copytree(public_files / "cms_corrections", folder / "corrections", dirs_exist_ok=True)
    source = public_files / "nanoaod" / REAL[year]
    write_events(folder / "top.root", source, count, share)
    write_events(folder / "hww.root", source, 50, 1, seed=1)
    write_events(folder / "data.root", source, 200, 1, is_data=True, seed=2)

    def simulated(name):
        return [{"files": f"{name}.root", "cross_section": 1, "sum_of_weights": "events"}]

    data = [{"files": "data.root", "reading": {"luminosity_mask": "none"}}]
    samples = {
        "hww": {"role": "signal", "decays": "sm", "datasets": simulated("hww")},
        "ttbar": {"datasets": simulated("top")},
        "data": {"role": "data", "datasets": data},
    }
    content = {"extends": f"cms_{year}.yaml", "models": "bundled", "samples": samples}
    (folder / "analysis.yaml").write_text(json.dumps(content))
    return hwwbell.load_config(folder / "analysis.yaml", allow_code=True)


def selected(config, sample="ttbar", size=50_000):
    """Return hwwbell's tables of the selected events of a sample, and its dataset."""
    (dataset,) = (each for each in list_inputs(config) if each.sample == sample)
    dataset, step = with_tallies(dataset, config.preselection), select_step(config)
    with opened(next(iter(dataset.files)), dataset.reading) as file:
        source = file.source()
        batches = file.batches(source.ranges(size), step.skim(dataset))
        made = [step.selected(file, source, batch, dataset) for batch in batches]
    return [table for table, _ in made], dataset.surveyed(made[0][1].survey)


def by_variation(config, table, dataset):
    """Return a table's events as the plain processor gives them."""
    nominal, weight = record.detector(table), record.flat(table.weight)
    labels = [x for name in dataset.stored_ratios for x in dataset.applied[name].labels(name)]
    ratios = dict(zip(labels, record.unpacked(table.weight_ratios, len(labels)).T, strict=True))
    shifts, output = table[record.SHIFTED].fields if labels else [], {}
    for label in ["nominal", *labels]:
        own = record.shifted(nominal, table[record.SHIFTED, label]) if label in shifts else nominal
        keep = config.preselection.apply(own).mask
        jets, met = record.lists(own.jets.pt, own.jets.count(len(own))), own.met_x + 1j * own.met_y
        number = record.flat(table.event_id) % 2**42
        output[label] = number[keep], jets[keep], met[keep], (weight * ratios.get(label, 1))[keep]
    return output


def plain(processor, folder, start=None, stop=None):
    with warnings.catch_warnings(action="ignore"):
        options = {"entry_start": start, "entry_stop": stop, "metadata": {"is_data": False}}
        events = NanoEventsFactory.from_root({folder / "top.root": "Events"}, **options).events()
        return processor.process(events)


def differences(ours, theirs):
    """Return the largest differences of a jet's pT in GeV, of a weight, and of the MET in GeV."""
    assert ours.keys() == theirs.keys()
    largest = np.zeros(3)
    for label, (number, jets, met, weight) in ours.items():
        other = theirs[label]
        assert np.array_equal(number, other[0]), f"other events are selected in {label}"
        found = ak.max(abs(jets - other[1])), ak.max(abs(weight - other[3]))
        largest = np.maximum(largest, [*found, abs(met - other[2]).max()])
    return largest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("public_files", type=Path)
    parser.add_argument("--events", type=int, nargs="+", default=[2000, 200_000])
    parser.add_argument("--share", type=float, default=0.1, help="of events with both leptons")
    options = parser.parse_args()
    print("| year | events | hwwbell [s] | plain Coffea [s] | ratio |\n|---|---|---|---|---|")
    for year in REAL:
        for count in options.events:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                config = prepared(folder, options.public_files, year, count, options.share)
                processor = Calibration(year, folder)
                selected(config, "data")  # both have now loaded their files
                plain(processor, folder, 0, 200)
                start = time.process_time()
                selected(config)
                middle = time.process_time()
                for first in range(0, count, 50_000):
                    plain(processor, folder, first, first + 50_000)
                ours, theirs = middle - start, time.process_time() - middle
                print(f"| {year} | {count:,} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
