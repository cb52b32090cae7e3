"""The peer of benchmarks/calibration.py: the two worked configurations as a plain Coffea processor.

It follows Coffea's documented recipe, and shares no code with hwwbell but the random numbers of the
smearing: Coffea's own depend on the chunk, so no two programs could be compared with them.
"""

import importlib
import runpy
from unittest import mock

import awkward as ak
import correctionlib
import numpy as np
from coffea import processor
from coffea.jetmet_tools import (
    CorrectedJetsFactory,
    CorrectedMETFactory,
    CorrectionLibJEC,
    CorrectionLibJECStack,
)
from scipy.special import ndtri

from hwwbell.physics.event_random import Stream, uniform

YEARS = {
    2018: {
        "jets": ("JME_2018_UL_jet_jerc", "Summer19UL18_V5", "AK4PFchs", "Summer19UL18_JRV2"),
        "sources": {"jes_scale": "AbsoluteScale", "jes_flavour": "FlavorQCD"},
        "veto": ("JME_2018_UL_jetvetomaps", "Summer19UL18_V1"),
        "files": ("BTV_2018_UL_btagging", "EGM_2018_UL_electron", "MUO_2018_UL_muon_Z"),
        "met": "MET",
        "own": "met_xy_2018",
        "weights": ("btag_heavy", "btag_light", "pileup", "electron_id", "muon_id"),
    },
    2022: {
        "jets": (
            "jet_jerc_Summer22_V3",
            "Summer22_22Sep2023_V3",
            "AK4PFPuppi",
            "Summer22_22Sep2023_JRV1",
        ),
        "sources": {"jes": "Total"},
        "veto": ("JME_2022_Summer22EE_jetvetomaps", "Summer22EE_23Sep2023_RunEFG_V1"),
        "files": (
            "BTV_2022_Summer22_btagging",
            "EGM_2022_Summer22_electron",
            "MUO_2022_Summer22_muon_Z",
        ),
        "met": "PuppiMET",
        "own": "lepton_scales_2022",
        "weights": ("btag_hf", "btag_cferr1", "electron_id", "muon_id"),
    },
}
NAMES = {
    **{"JetPt": "pt", "JetMass": "mass", "JetEta": "eta", "JetPhi": "phi", "JetA": "area"},
    **{"ptRaw": "pt_raw", "massRaw": "mass_raw", "Rho": "density", "ptGenJet": "pt_gen"},
    **{"METpt": "pt", "METphi": "phi", "RawMETpt": "pt", "RawMETphi": "phi"},
    **{"UnClusteredEnergyDeltaX": "zero", "UnClusteredEnergyDeltaY": "zero"},
    **{"JetMuonSubtrFactor": "muonSubtrFactor", "JetMuonSubtrDeltaPhi": "muonSubtrDeltaPhi"},
    **{"JetChEmEF": "chEmEF", "JetNeEmEF": "neEmEF", "CorrT1JetEmEF": "EmEF"},
    **{
        "CorrT1JetPt": "rawPt",
        "CorrT1JetPhi": "phi",
        "CorrT1JetEta": "eta",
        "CorrT1JetArea": "area",
    },
    "CorrT1JetMuonSubtrFactor": "muonSubtrFactor",
    "CorrT1JetMuonSubtrDeltaPhi": "muonSubtrDeltaPhi",
}
SIDES = ("up", "down")


def as_complex(met):
    return met.pt.to_numpy() * np.exp(1j * met.phi.to_numpy().astype(float))


def with_zeros(objects, *names):
    for name in set(names) - set(objects.fields):
        objects[name] = 0 * objects.phi
    return objects


class Calibration(processor.ProcessorABC):
    """Gives, for each variation, the selected events' numbers, jets, MET and weights.

    The b-tagging efficiencies, and the factors that keep the yield, are measured in the chunk.
    """

    def __init__(self, year, folder):
        self.year, self.settings = year, YEARS[year]

        def path(name):
            return str(folder / "corrections" / f"{name}.json.gz")

        def load(name):
            return correctionlib.CorrectionSet.from_file(path(name))

        file, tag, algorithm, resolution = self.settings["jets"]
        sources = list(self.settings["sources"].values())
        self.stack = CorrectionLibJECStack.from_file(
            path(file), tag, "MC", algorithm, unc_sources=sources, jer_tag=resolution
        )
        jets = load(file)
        self.offset = CorrectionLibJEC(jets[f"{tag}_MC_L1FastJet_{algorithm}"])
        self.sources = {
            f"JES_{x}": CorrectionLibJEC(jets[f"{tag}_MC_{x}_{algorithm}"]) for x in sources
        }
        self.veto = load(self.settings["veto"][0])[self.settings["veto"][1]]
        self.btag, self.electron, self.muon = map(load, self.settings["files"])
        self.pileup = load("LUM_2018_UL_puWeights")["Collisions18_UltraLegacy_goldenJSON"]
        self.own = runpy.run_path(str(folder / "cms_calibrations.py"))[self.settings["own"]]

    def jets_and_met(self, events):
        jets, soft = with_zeros(events.Jet, "muonSubtrDeltaPhi"), events.CorrT1METJet
        soft = with_zeros(soft, "muonSubtrDeltaPhi", "EmEF")
        rho = (
            events.fixedGridRhoFastjetAll
            if self.year == 2018
            else events.Rho.fixedGridRhoFastjetAll
        )
        jets["density"], soft["density"] = rho, rho
        jets["pt_raw"], jets["mass_raw"] = jets.pt * (1 - jets.rawFactor), jets.mass
        jets["pt_gen"] = ak.values_astype(ak.fill_none(events.Jet.matched_gen.pt, 0), np.float32)

        event_id = events.run.to_numpy().astype(np.int64) * 2**42 + events.event.to_numpy().astype(
            int
        )
        numbers = ndtri(uniform(event_id, Stream.JET_SMEARING, int(ak.max(ak.num(jets)))))
        normal = ak.flatten(ak.from_regular(numbers)[ak.local_index(jets)])
        module = importlib.import_module("coffea.jetmet_tools.CorrectedJetsFactory")
        with mock.patch.object(module, "rand_gauss", lambda _: normal):
            jets = CorrectedJetsFactory(NAMES, self.stack).build(jets)
        factory = CorrectedMETFactory(NAMES, self.stack.jec, self.offset, self.sources, True)
        name = self.settings["met"]
        return jets, factory.build(
            with_zeros(events[name], "zero"), jets, events[f"Raw{name}"], soft
        )

    def is_identified(self, jets):
        if self.year == 2018:
            return (jets.jetId >= 2) & ((jets.pt > 50) | (jets.puId >= 4))
        eta, charged, neutral = abs(jets.eta), 1 * jets.chMultiplicity, 1 * jets.neMultiplicity
        has_tracks = (charged + neutral > 1) & (jets.chHEF > 0.01) & (charged > 0)
        return (
            ((eta <= 2.6) & (jets.neHEF < 0.99) & (jets.neEmEF < 0.9) & has_tracks)
            | ((eta > 2.6) & (eta <= 2.7) & (jets.neHEF < 0.9) & (jets.neEmEF < 0.99))
            | ((eta > 2.7) & (eta <= 3) & (jets.neHEF < 0.99))
            | ((eta > 3) & (neutral >= 2) & (jets.neEmEF < 0.4))
        )

    def tagging_2018(self, jets, label):
        weight = 1
        for name, entry, is_heavy in (
            ("btag_heavy", "deepJet_comb", 1),
            ("btag_light", "deepJet_incl", 0),
        ):
            own = jets[(jets.hadronFlavour > 0) == is_heavy]
            flat, tagged = ak.flatten(own), ak.flatten(own.btagDeepFlavB >= 0.049).to_numpy()
            cell = (
                np.digitize(flat.hadronFlavour, [4, 5]),
                np.digitize(flat.pt, [30, 50, 70, 100, 140, 200, 300]),
                np.digitize(abs(flat.eta), [0.8, 1.6]),
            )
            if label == "nominal":
                passed, total = np.zeros((2, 3, 8, 3))
                np.add.at(passed, cell, tagged)
                np.add.at(total, cell, 1)
                mean = (passed.sum((1, 2)) + 0.5) / (total.sum((1, 2)) + 1)
                self.measured[name] = (passed + mean[:, None, None]) / (total + 1)
            side = label.removeprefix(f"{name}_") if label.startswith(name) else "central"
            factor = self.btag[entry].evaluate(
                side, "L", flat.hadronFlavour, abs(flat.eta), flat.pt
            )
            efficiency = self.measured[name][cell]
            wanted = np.minimum(factor * efficiency, 1)
            each = np.where(tagged, wanted / efficiency, (1 - wanted) / (1 - efficiency))
            weight = weight * ak.prod(ak.unflatten(each, ak.num(own)), axis=1)
        return weight

    def tagging_2022(self, jets, counts, generated, label):
        weight, (name, _, side) = 1, label.rpartition("_")
        for is_charm, sources in (
            (0, {"btag_hf": "hf", "jes": "jes"}),
            (1, {"btag_cferr1": "cferr1"}),
        ):
            own = jets[(jets.hadronFlavour == 4) == is_charm]
            systematic = f"{side}_{sources[name]}" if name in sources else "central"
            inputs = (
                ak.values_astype(own.hadronFlavour, int),
                abs(own.eta),
                own.pt,
                np.maximum(own.btagPNetB, 0),
            )
            factor = ak.prod(self.btag["particleNet_shape"].evaluate(systematic, *inputs), axis=1)
            if label == "nominal":
                sums = [np.bincount(counts, abs(generated) * x, 5) for x in (1, factor)]
                self.measured[is_charm] = sums[0] / sums[1]
            weight = weight * factor * self.measured[is_charm][counts]
        return weight

    def weight(self, events, jets, label):
        def side(name, nominal, up, down):
            return {f"{name}_up": up, f"{name}_down": down}.get(label, nominal)

        electron, muon = events.Electron[:, 0], events.Muon[:, 0]
        kind, eta = side("electron_id", "sf", "sfup", "sfdown"), electron.eta + electron.deltaEtaSC
        central = jets[(jets.pt > 20) & (abs(jets.eta) < 2.5)]
        muon_id = self.muon["NUM_TightID_DEN_TrackerMuons"]
        if self.year == 2018:
            factors = [
                self.tagging_2018(central, label),
                self.pileup.evaluate(events.Pileup.nTrueInt, side("pileup", "nominal", *SIDES)),
                self.electron["UL-Electron-ID-SF"].evaluate(
                    "2018", kind, "Medium", eta, electron.pt
                ),
                muon_id.evaluate(
                    "2018_UL", abs(muon.eta), muon.pt, side("muon_id", "sf", "systup", "systdown")
                ),
            ]
        else:
            counts = np.minimum(
                ak.sum((jets.pt > 30) & (abs(jets.eta) < 4.5), axis=1), 4
            ).to_numpy()
            factors = [
                self.tagging_2022(central, counts, events.genWeight, label),
                self.electron["Electron-ID-SF"].evaluate(
                    "2022Re-recoBCD", kind, "Medium", eta, electron.pt
                ),
                muon_id.evaluate(
                    muon.eta, muon.pt, side("muon_id", "nominal", "systup", "systdown")
                ),
            ]
        return events.genWeight * np.prod([ak.to_numpy(x) for x in factors], axis=0)

    def process(self, events):
        jets, met = self.jets_and_met(events)
        own, name = self.own(events), self.settings["met"]
        versions = {"nominal": (own.events, jets, met)}
        sources = {"jer": "JER"} | {x: f"JES_{y}" for x, y in self.settings["sources"].items()}
        for number, side in enumerate(SIDES):
            for key, field in sources.items():
                versions[f"{key}_{side}"] = own.events, jets[field][side], met[field][side]
            for key, shifted in own.shifts.items():
                versions[f"{key}_{side}"] = shifted[number], jets, met

        output, self.measured = {}, {}
        for label, (version, jets, met) in versions.items():
            met = as_complex(met) + as_complex(version[name]) - as_complex(events[name])
            electrons, muons = version.Electron, version.Muon
            keep = (ak.sum(electrons.cutBased >= 3, axis=1) == 1) & (
                ak.sum(muons.tightId, axis=1) == 1
            )
            version, jets, met = version[keep], jets[keep], met[keep.to_numpy()]
            jets = jets[self.is_identified(jets)]
            for lepton in (version.Electron[:, 0], version.Muon[:, 0]):
                turn = (jets.phi - lepton.phi + np.pi) % (2 * np.pi) - np.pi
                jets = jets[np.hypot(jets.eta - lepton.eta, turn) >= 0.4]
            seen = jets[(jets.pt > 15) & (abs(jets.eta) < 5) & (jets.chEmEF + jets.neEmEF < 0.9)]
            phi = np.maximum(np.minimum(seen.phi, 3.14), -3.14)
            good = ak.all(self.veto.evaluate("jetvetomap", seen.eta, phi) == 0, axis=1).to_numpy()
            common = (
                version.event.to_numpy()[good],
                ak.sort(jets.pt[good], ascending=False),
                met[good],
            )
            weights = [f"{x}_{side}" for x in self.settings["weights"] for side in SIDES]
            for each in [label, *weights] if label == "nominal" else [label]:
                output[each] = *common, self.weight(version, jets, each)[good]
        return output

    def postprocess(self, accumulator):
        return accumulator
