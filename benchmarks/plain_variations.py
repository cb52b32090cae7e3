"""The peer of benchmarks/variations.py: a Coffea processor in the usual style of an analysis.

It loops over the shifts, and over the weights for the nominal events. It calls hwwbell's networks,
only for the events in the regions that need them, and is handed the score that hwwbell has tuned.
"""

import awkward as ak
import correctionlib
import hist
import numpy as np
from coffea import processor
from coffea.analysis_tools import Weights
from coffea.nanoevents import NanoAODSchema

from hwwbell.models.densities import density_ratios
from hwwbell.models.reconstruction import reconstruct_angles
from hwwbell.physics.detector import Objects
from hwwbell.physics.features import Dileptons
from hwwbell.physics.frames import from_collider, helicity_decay
from hwwbell.physics.states import TEMPLATES, spin_components, template_weight
from hwwbell.samples.formats.flat import CLEANING_PT, IDS_PER_RUN

SIDES = {"up": 1, "down": -1}


def momenta(objects, **fields):
    parts = {"pt": objects.pt, "eta": objects.eta, "phi": objects.phi, "mass": 0 * objects.pt}
    return ak.zip(parts | fields, with_name="PtEtaPhiMLorentzVector", behavior=objects.behavior)


def for_networks(pair, jets, x, y):
    def objects(own, event, label):
        return Objects(event, *(ak.to_numpy(own[name]) for name in ("pt", "eta", "phi", label)))

    event = np.arange(len(pair))
    leptons = (objects(pair[:, rank], event, "pdg") for rank in (0, 1))
    flat = objects(ak.flatten(jets), np.repeat(event, ak.to_numpy(ak.num(jets))), "btag")
    return Dileptons(*leptons, flat, ak.to_numpy(x), ak.to_numpy(y))


def template_weights(events):
    """Of the signal, whose generator record is the Higgs boson and then its four leptons."""
    particles = ak.pad_none(events.GenPart, 5)
    parts = {x: ak.fill_none(particles[x], np.nan).to_numpy() for x in ("pt", "eta", "phi")}
    parts["mass"] = 0 * parts["pt"]
    leptons = [{x: own[:, i].astype(float) for x, own in parts.items()} for i in range(1, 5)]
    with np.errstate(invalid="ignore"):
        decay = helicity_decay(*(from_collider(**lepton) for lepton in leptons))
    spin = spin_components(decay, "isotropic")
    return np.column_stack([template_weight(spin, name) for name in TEMPLATES])


class Analysis(processor.ProcessorABC):
    def __init__(self, config, channels):
        self.config, self.channels = config, channels

    def process(self, events):
        file = next(iter(self.config.corrections.values())).file
        corrections = correctionlib.CorrectionSet.from_file(str(file))
        is_signal = events.metadata["sample"] == "hww"
        templates = template_weights(events) if is_signal else np.ones((len(events), 1))
        output = {
            name: hist.new.Int(0, templates.shape[1], flow=False)
            .StrCat([], growth=True)
            .Var(channel.edges)
            .Weight()
            for name, channel in self.channels.items()
        }
        self.process_shift(events, corrections, templates, output, "nominal", None, 0)
        for name, variation in self.config.variations.items():
            if variation.kind not in ("weight_set", "scale_factor"):
                for side, sign in SIDES.items():
                    label = f"{name}_{side}"
                    self.process_shift(events, corrections, templates, output, label, name, sign)
        return {events.metadata["sample"]: output}

    def objects(self, events, corrections, name, sign):
        """Leptons, jets and the missing momentum's x and y, under one side of a shift."""
        shift = self.config.variations.get(name)
        kind, stored = shift and shift.kind, "pt_up" if sign > 0 else "pt_down"
        change = sign * shift.size * shift.lever if hasattr(shift, "lever") else 0

        def shifted_pt(objects, collection):
            if name == f"{collection}_pt":
                return objects[stored]
            if collection == "Jet" and kind == "jet_uncertainty":
                key = self.config.corrections[name].inputs["key"]
                size = corrections["jes"].evaluate(key, abs(objects.eta))
                return ak.values_astype(objects.pt * (1 + sign * size), np.float32)
            is_scaled = collection != "Jet" and kind == "lepton_scale"
            return objects.pt * (1 + change) if is_scaled else objects.pt

        electrons = events.Electron[events.Electron.cutBased >= 3]
        muons = events.Muon[(events.Muon.tightId > 0) & (events.Muon.pfRelIso04_all < 0.15)]
        leptons = ak.concatenate(
            [
                momenta(own, pt=shifted_pt(own, collection), before=own.pt, pdg=-pdg * own.charge)
                for own, collection, pdg in ((electrons, "Electron", 11), (muons, "Muon", 13))
            ],
            axis=1,
        )
        jets, tag = events.Jet, events.Jet.btagDeepFlavB >= 0.05
        jets = momenta(jets, pt=shifted_pt(jets, "Jet"), before=jets.pt, btag=tag)
        in_met = jets[jets.before > 15] if kind == "jet_uncertainty" else None  # as in Type 1
        jets = jets[ak.all(jets.metric_table(leptons[leptons.pt > CLEANING_PT]) >= 0.4, axis=2)]

        met = shifted_pt(events.MET, "MET") if name == "MET_pt" else events.MET.pt
        x, y = met * np.cos(events.MET.phi), met * np.sin(events.MET.phi)
        for own in (leptons, jets if in_met is None else in_met):
            x = x - ak.sum((own.pt - own.before) * np.cos(own.phi), axis=1)
            y = y - ak.sum((own.pt - own.before) * np.sin(own.phi), axis=1)
        if kind == "met_scale":
            x, y = x * (1 + change), y * (1 + change)
        if kind == "met_resolution":
            true = events.GenMET
            x = x + change * (x - true.pt * np.cos(true.phi))
            y = y + change * (y - true.pt * np.sin(true.phi))
        leptons = leptons[(leptons.pt > 15) & (abs(leptons.eta) < 2.5)]
        leptons, jets = (own[ak.argsort(own.pt, ascending=False)] for own in (leptons, jets))
        return leptons, jets, x, y

    def weights(self, events, keep, pair, jets, corrections, with_variations):
        """By label; the nominal one is under None."""
        weights = Weights(len(pair))
        weights.add("generator", events.genWeight[keep] * events.metadata["scale"])
        targets = {"electron": pair[abs(pair.pdg) == 11], "muon": pair[abs(pair.pdg) == 13]}
        variations = self.config.variations if with_variations else {}
        for per, objects in (targets | {"jet": jets}).items():

            def factor(key, objects=objects):
                return ak.prod(corrections["factor"].evaluate(key, objects.pt), axis=1)

            own = {k: x for k, x in variations.items() if getattr(x, "correction", 0) == (per,)}
            sides = ([factor(getattr(x, side)["key"]) for x in own.values()] for side in SIDES)
            weights.add_multivariation(per, factor("nominal"), list(own), *sides)
        found = {None: weights.weight()} | {x: weights.weight(x) for x in weights.variations}
        for name, variation in variations.items():
            if variation.kind == "weight_set":
                members = events[name][keep].to_numpy()
                found |= {f"{name}{i}": found[None] * x for i, x in enumerate(members.T)}
        return found

    def process_shift(self, events, corrections, templates, output, label, shift, sign):
        leptons, jets, x, y = self.objects(events, corrections, shift, sign)
        padded = ak.pad_none(leptons, 2)
        is_emu = (abs(padded[:, 0].pdg + padded[:, 1].pdg) == 2) & (padded[:, 0].pt > 22)
        keep = ak.to_numpy(ak.fill_none(is_emu, False) & (ak.num(leptons) == 2))
        pair, jets, x, y, templates = leptons[keep], jets[keep], x[keep], y[keep], templates[keep]
        event_id = (events.run * IDS_PER_RUN + events.event)[keep].to_numpy()

        both, met = pair[:, 0] + pair[:, 1], np.hypot(x, y)
        energy = np.hypot(both.mass, both.pt) + met
        features = {
            "met": met,
            "mll": both.mass,
            "ptll": both.pt,
            "dphi_ll": abs(pair[:, 0].delta_phi(pair[:, 1])),
            "mt": np.sqrt(np.maximum(energy**2 - (both.x + x) ** 2 - (both.y + y) ** 2, 0)),
            "n_jets": ak.sum((jets.pt > 30) & (abs(jets.eta) < 4.5), axis=1),
            "n_btags": ak.sum((jets.pt > 20) & (abs(jets.eta) < 2.5) & jets.btag, axis=1),
        }
        features = {name: ak.to_numpy(values) for name, values in features.items()}
        weights = self.weights(events, keep, pair, jets, corrections, shift is None)

        for name, channel in self.channels.items():
            inside = np.ones(len(pair), bool)
            for feature, (low, high) in self.config.regions[channel.region].cuts.items():
                inside &= (features[feature] >= low) & (features[feature] < high)
            if channel.score or channel.column == "i3":
                given = for_networks(pair[inside], jets[inside], x[inside], y[inside])
                values = self.network(channel, given, event_id[inside])
            else:
                values = features[channel.column][inside] if channel.column else 0 * met[inside]
            count, own = templates.shape[1], templates[inside]
            template, values = np.tile(np.arange(count), len(own)), np.repeat(values, count)
            for variation, weight in weights.items():
                weight = (own * weight[inside, None]).ravel()
                output[name].fill(template, variation or label, values, weight=weight)

    def network(self, channel, events, event_id):
        models = self.config.models
        if channel.score:
            ratios = density_ratios(events, event_id, models / "score.safetensors")
            return channel.score.bin_of(ratios, event_id)
        return reconstruct_angles(events, event_id, self.config.reconstruction, models).i3[0]

    def postprocess(self, accumulator):
        return accumulator


class Schema(NanoAODSchema):
    """The files have no masses, and none of NanoAOD's links between collections."""

    warn_missing_crossrefs = False
    mixins = {}


def run_coffea(client, config, channels, scales):
    """The histograms by sample and channel. `scales` has each file's sample and normalisation."""
    fileset = {
        path: {"files": {path: "Events"}, "metadata": {"sample": sample, "scale": scale}}
        for path, (sample, scale) in scales.items()
    }
    executor = processor.DaskExecutor(client=client, status=False, retries=0)
    runner = processor.Runner(executor, schema=Schema, chunksize=100_000, metadata_cache={})
    return runner(fileset, Analysis(config, channels))
