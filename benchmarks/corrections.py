"""CPU time of each feature of a measurement, on a small and a large NanoAOD file.

Every event of the files passes the selection. Each time is also given over that of the same
analysis without the feature.
"""

import contextlib
import gc
import io
import sys
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np
from distributed import Client

import hwwbell
from hwwbell.analysis.fit.comparisons import compare
from hwwbell.analysis.fit.fit_model import read_fit_model
from hwwbell.analysis.fit.likelihood import Fit
from hwwbell.analysis.fit.templates import Templates
from hwwbell.analysis.fit.workspaces import standard_model

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import nano_analysis as nano
from correction_files import write_corrections

SIZES = (2000, 100_000)
MEMBERS = 100
SIDES = {side: {"side": side} for side in ("up", "down")}


def events_of(count):
    events, random = nano.nano_events(0, count=count), np.random.default_rng(1)
    ratios = random.normal(1, 0.02, (count, MEMBERS)).astype(np.float16).astype(np.float32)
    events["LHEPdfWeight"] = ak.from_regular(ratios)
    return events


def cases(file):
    def correction(name, formula="pt", **keys):
        entry = {"file": file, "name": name, "inputs": {"side": "nominal", "x": formula}}
        return entry | {"samples": ["ww"]} | keys

    factors = {
        "event": correction("pileup", "Pileup_nTrueInt", kind="scale_factor", per="event"),
        **{per: correction("pt", kind="scale_factor", per=per) for per in ("lepton", "jet")},
    }
    of_factors = {x: {"kind": "scale_factor", "correction": x} | SIDES for x in factors}
    jes = {"jes": correction("jes", kind="jet_uncertainty")}
    of_jes = {"jes": {"kind": "jet_uncertainty", "correction": "jes"}}
    stored = {side: {"Jet_pt": f"Jet_pt_{side}"} for side in SIDES} | {"samples": ["ww"]}
    pdf = {"kind": "weight_set", "members": f"LHEPdfWeight[0:{MEMBERS}]", "samples": ["ww"]}
    pdf |= {"combine": "hessian"}
    loose = {"muons": {"Muon_eta": [0, 9]}, "loose_muons": {}}
    return {
        "none of these": {},
        "two features": {"features": {"a": "met / ht + PV_npvs", "b": "leading_jet_pt"}},
        "a region of loose leptons": {
            "reading": loose,
            "preselection": {"loose_leptons": True},
            "regions": {
                "all": {"cuts": {"n_loose": [0, 1]}},
                "loose": {"role": "validation", "cuts": {"n_loose": [1, 3]}},
            },
        },
        "a `fake_factor`": {
            "reading": loose,
            "corrections": {"fakes": correction("pt", kind="fake_factor", per="muon")},
        },
        "a `jet_energy`": {
            "corrections": {"jec": correction("pt", kind="jet_energy", raw_pt="pt")}
        },
        "three scale factors, each varied": {"corrections": factors, "variations": of_factors},
        "a `jet_uncertainty`": {"corrections": jes, "variations": of_jes},
        "the last two together": {"corrections": factors | jes, "variations": of_factors | of_jes},
        "a `jet_uncertainty` under `templates.noise`": {"corrections": jes, "variations": of_jes}
        | {"templates": {"noise": "all"}},
        "a `stored_shift`": {"variations": {"jets": {"kind": "stored_shift"} | stored}},
        "100 PDF members, one parameter": {"variations": {"pdf": pdf | {"parameters": "one"}}},
        "100 PDF members, 100 parameters": {"variations": {"pdf": pdf}},
        "the score's inputs": {"plots": {"score_inputs": True}},
    }


def timed(function, *arguments):
    gc.collect()
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):  # the progress bars
        value = function(*arguments)
    return time.process_time() - start, value


def fit_and_compare(config, histograms):
    """The test's significance, and one distribution with its band."""
    channel, fit_model = Templates.of(config, "all-met", histograms), read_fit_model(config)
    Fit.against("product", [channel], fit_model).significance()
    model = standard_model([channel], fit_model)
    compare(channel, model)


def measure(client, folder, signal, datasets, settings):
    """The seconds from each file to its histograms, of the fit, and of `check` on the larger."""
    seconds = []
    for dataset in datasets:
        config = nano.config([signal], [dataset], min_effective_events=1, **settings)
        with tempfile.TemporaryDirectory(dir=folder) as cache:
            took, histograms = timed(nano.filled, client, config, Path(cache))
        seconds.append(took)
    return [
        *seconds,
        timed(fit_and_compare, config, histograms)[0],
        timed(hwwbell.check, config)[0],
    ]


def main(client, folder):
    signal, file = nano.signal(folder / "hww.parquet"), write_corrections(folder / "sf.json", 1)
    datasets = [nano.dataset(folder / f"{count}.root", events_of(count)) for count in SIZES]
    all_cases = cases(file)
    imports = all_cases["the score's inputs"] | all_cases["the last two together"]
    measure(client, folder, signal, datasets[:1], imports)
    gc.freeze()  # or each collection would walk through all those modules

    headings = [*(f"{count:,} events" for count in SIZES), "fit and plot", "`check`"]
    print("| CPU seconds (ratio) | " + " | ".join(headings) + " |\n" + "|---" * 5 + "|")
    plain = None
    for name, settings in all_cases.items():
        seconds = measure(client, folder, signal, datasets, settings)
        plain = plain or seconds
        cells = [f"{own:.2f} ({own / base:.1f})" for own, base in zip(seconds, plain, strict=True)]
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    in_this_process = {"processes": False, "threads_per_worker": 1, "n_workers": 1}
    with (
        tempfile.TemporaryDirectory() as temporary,
        Client(
            **in_this_process, host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0"
        ) as running,
    ):
        main(running, Path(temporary))
