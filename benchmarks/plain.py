"""The peers of benchmarks/scale.py: the same jobs, written as a first draft would be."""

import time

import awkward as ak
import hist
import numpy as np
import uproot
from coffea import processor
from coffea.nanoevents import DelphesSchema, NanoAODSchema


def read_branches(path, tree, names):
    with uproot.open(path) as file:
        return len(file[tree].arrays(filter_name=names))


class Selection(processor.ProcessorABC):
    """The paper's cuts. It reads no jets or truth and stores no events, so it does less."""

    def process(self, events):
        is_delphes = "MissingET" in events.fields
        charge = "Charge" if is_delphes else "charge"
        leptons = ak.concatenate(
            [
                ak.zip(
                    {"pt": x.pt, "eta": x.eta, "phi": x.phi, "mass": 0 * x.pt}
                    | {"charge": x[charge], "flavour": flavour},
                    with_name="PtEtaPhiMCandidate",
                    behavior=NanoAODSchema.behavior(),
                )
                for x, flavour in ((events.Electron, 11), (events.Muon, 13))
            ],
            axis=1,
        )
        leptons = leptons[(leptons.pt > 15) & (abs(leptons.eta) < 2.5)]
        leptons = leptons[ak.argsort(leptons.pt, ascending=False)]
        two = ak.num(leptons) == 2
        first, second = leptons[two][:, 0], leptons[two][:, 1]
        met = (
            events.MissingET
            if is_delphes
            else events["PFMET" if "PFMET" in events.fields else "MET"]
        )
        size, phi = (x[two] for x in ((met.MET, met.Phi) if is_delphes else (met.pt, met.phi)))
        pair = first + second
        total = (pair.px + size * np.cos(phi)) ** 2 + (pair.py + size * np.sin(phi)) ** 2
        mt = np.sqrt((np.hypot(pair.mass, pair.pt) + size) ** 2 - total)
        emu = (first.charge != second.charge) & (first.flavour != second.flavour) & (first.pt > 22)
        inside = emu & (size > 20) & (pair.mass < 55) & (abs(first.delta_phi(second)) < 1.8)
        inside = inside & (mt > 60) & (mt < 130)
        spectrum = hist.new.Reg(11, 0, 55).Double().fill(pair.mass[inside])
        return {"preselected": int(ak.sum(emu)), "selected": int(ak.sum(inside)), "mll": spectrum}

    def postprocess(self, accumulator):
        return accumulator


def run_coffea(client, paths, tree):
    runner = processor.Runner(
        processor.DaskExecutor(client=client, status=False),
        schema=DelphesSchema if tree == "Delphes" else NanoAODSchema,
        chunksize=50_000,
        metadata_cache={},
    )
    return runner({"events": {"files": dict.fromkeys(paths, tree)}}, Selection())


def papers_sampler_seconds(count=256):
    """Per event on one core, for the paper's network and 1000 steps in float32."""
    import torch

    from hwwbell.models.diffusion import AncestralDiffusion

    network, start = AncestralDiffusion(16, 6, 512, 4, 1000).eval(), time.perf_counter()
    with torch.inference_mode():
        network.predict(torch.randn(count, 16), lambda _: torch.randn(count, 6))
    return (time.perf_counter() - start) / count
