"""CPU time to read and select a NanoAOD file with features, corrections and their variations."""

import sys
import tempfile
import time
from pathlib import Path

from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.processors.select import Select, SelectContext
from hwwbell.samples.sources import opened

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import nano_analysis as nano
from correction_files import write_corrections


def cases(file):
    def correction(name, formula, **keys):
        return {"file": file, "name": name, "inputs": {"side": "nominal", "x": formula}} | keys

    factors = {
        "event": correction("pileup", "Pileup_nTrueInt", kind="scale_factor", per="event"),
        **{per: correction("pt", "pt", kind="scale_factor", per=per) for per in ("lepton", "jet")},
    }
    sides = {side: {"side": side} for side in ("up", "down")}
    stored = {side: {"Jet_pt": f"Jet_pt_{side}"} for side in sides}
    members = {"members": "LHEScaleWeight[0:5]", "combine": "envelope"}
    return {
        "none": {},
        "features": {"features": {"a": "met / ht + PV_npvs", "b": "leading_jet_pt"}},
        "scale factors": {
            "corrections": factors,
            "variations": {x: {"kind": "scale_factor", "correction": x} | sides for x in factors},
        },
        "jet_uncertainty": {
            "corrections": {"jes": correction("jes", "pt", kind="jet_uncertainty")},
            "variations": {"jes": {"kind": "jet_uncertainty", "correction": "jes"}},
        },
        "stored_shift": {"variations": {"jets": {"kind": "stored_shift"} | stored}},
        "weight_set": {"variations": {"scales": {"kind": "weight_set"} | members}},
    }


def cpu_seconds(config):
    listed, start = list_inputs(config)[1], time.process_time()
    context = SelectContext(weights=listed.varied.weight_columns, extras=listed.extras)
    select = Select(config.preselection, config.regions, config.features)
    with opened(*listed.files, listed.reading) as file:
        ranges, skim = file.source().ranges(50_000), config.preselection.could_pass
        for events in file.stream(ranges, context.weights, skim, context.extras):
            select.selected(events, context)
    return time.process_time() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        signal, file = nano.signal(folder / "hww.parquet"), write_corrections(folder / "sf.json", 1)
        for count in (2000, 200_000):
            dataset = nano.dataset(folder / f"{count}.root", nano.nano_events(0, count=count))
            for name, settings in cases(file).items():
                config = nano.config([signal], [dataset], **settings)
                seconds = min(cpu_seconds(config) for _ in range(2))
                print(f"{count:>7} events  {name:<16} {seconds:.2f} s")
