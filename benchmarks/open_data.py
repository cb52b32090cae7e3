"""The bundle under the H -> WW selection of ATLAS's open data, beside ATLAS's full simulation.

python benchmarks/open_data.py [--pile-up 23 | --clean]

The reference figures are of ATLAS Open Data 2020 (13 TeV, 10.06/fb), from a public skim of it:
github.com/ruberivel/Advanced-Computational-Topics. Those of the Higgs boson and of llvv come from
a 7.7% subsample, and W + jets from about 80 simulated events. The errors of the means and widths
are 0.3 GeV for gluon fusion without jets, and 0.5 to 1.7 GeV elsewhere. The response was tuned to
the simulated figures, and never to the data.
"""

import argparse
from dataclasses import dataclass

import awkward as ak
import numpy as np

import hwwbell
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.physics.features import Dileptons, delta_phi
from hwwbell.physics.spin_weights import spin_components, template_weight
from hwwbell.samples import record
from hwwbell.samples.response import Response

LUMINOSITY = 10_060  # 1/pb
CUTS = {
    "mll": (10, 55),
    "ptll": (30, np.inf),
    "met": (20, np.inf),
    "dphi_ll": (0, 1.8),
    "n_btags": (0, 1),
}
FEATURES = ("mt", "met", "mll", "ptll")

PROCESSES = {
    "gluon fusion": ["hww+hww_more", "hww_tau"],
    "vector-boson fusion": ["hww_vbf"],
    "llvv": ["ww+ww_more", "ww_tau"],
    "top pairs": ["ttbar+ttbar_more", "ttbar_tau"],
    "single top": ["wt", "wt_tau"],
    "W + jets": ["wjets"],
    "other dibosons": ["wz", "zz", "wgamma_star"],
    "Z": ["ztautau+ztautau_more", "ztautau_boosted+ztautau_boosted_more"],
}
"""The datasets that add up to each. Those joined by + are of one process, and are pooled."""

ATLAS_YIELDS = {  # without jets, and with one
    "gluon fusion": (157, 58),
    "vector-boson fusion": (5, 6),
    "llvv": (716, 235),  # ATLAS scales these by 1.3 to match the data
    "top pairs": (217, 347),
    "single top": (92, 93),
    "W + jets": (122, 30),
    "other dibosons": (41, 24),
    "Z": (11, 12),
}
ATLAS_SHAPES = {  # by number of jets, the mean and the RMS of each of FEATURES, in GeV
    "gluon fusion": {
        0: [(111.6, 18.3), (50.9, 14.7), (31.1, 11.3), (55.0, 12.3)],
        1: [(111.4, 22.0), (49.3, 19.7), (31.9, 11.6), (69.6, 24.1)],
    },
    "vector-boson fusion": {1: [(114.2, 23.5), (50.2, 20.8), (31.8, 11.5), (77.5, 30.7)]},
    "llvv": {
        0: [(126.6, 30.1), (58.8, 25.3), (36.8, 11.8), (58.4, 15.2)],
        1: [(136.0, 36.1), (67.5, 30.6), (37.0, 11.3), (73.7, 26.7)],
    },
    "top pairs": {
        0: [(142.3, 36.2), (69.6, 27.4), (36.6, 11.9), (71.8, 21.9)],
        1: [(142.4, 35.3), (74.0, 31.5), (37.0, 11.6), (75.1, 24.3)],
    },
    "single top": {0: [(142.8, 33.8), (67.7, 23.3), (36.9, 12.0), (71.4, 20.8)]},
}
DATA_YIELDS = (1672, 791)


@dataclass(frozen=True)
class Selected:
    """A process's events in the selection."""

    weight: Array
    jets: Array
    features: Array
    """(events, FEATURES)"""


def read(pooled: str) -> ak.Array:
    """A bundled dataset, with the Standard Model's spin state and weights in expected events."""
    sources = hwwbell.open_files([f"bundled:{name}" for name in pooled.split("+")])
    events = ak.concatenate([source.read(0, source.events) for source in sources])
    stored = sources[0].metadata
    generated = sum(source.metadata["sum_of_weights"] for source in sources)
    weight = record.flat(events["weight"]) * LUMINOSITY * stored["cross_section"] / generated
    if stored["decays"]:
        spin = spin_components(record.true_decay(events), stored["decays"])
        weight = weight * template_weight(spin, "entangled")
    return ak.with_field(events, weight, "weight")


def met_is_opposite(pairs: Dileptons) -> Array:
    """Whether the missing momentum points more than 90 degrees away from the lepton pair."""
    pair_x, pair_y = pairs.pair_xy()
    turn = delta_phi(np.arctan2(pair_y, pair_x), np.arctan2(pairs.met_y, pairs.met_x))
    return abs(turn) > np.pi / 2


def select(events: ak.Array) -> Selected:
    """Apply the selection, but for the number of jets."""
    preselected = Preselection(leading_pt=25).apply(record.detector(events))
    pairs = preselected.events
    inside = passes(pairs, CUTS) & met_is_opposite(pairs)
    weight = record.flat(events["weight"])[preselected.mask]
    jets = pairs.jets_above(30, 2.5).count(len(pairs))
    return Selected(weight[inside], jets[inside], pairs.table(FEATURES)[inside])


def print_yields(processes: dict[str, Selected]) -> None:
    """Each process's events and their MC error, beside ATLAS's."""
    print(f"{'events':<20}" + "".join(f"{f'{jets} jets':>14}  ATLAS  ratio" for jets in (0, 1)))
    totals = np.zeros(2)
    for name, selected in processes.items():
        cells = []
        for jets, theirs in enumerate(ATLAS_YIELDS[name]):
            weight = selected.weight[selected.jets == jets]
            ours, error = weight.sum(), np.linalg.norm(weight)
            cells.append(f"{ours:7.1f} ± {error:4.1f} {theirs:6} {ours / theirs:6.2f}")
            totals[jets] += ours
        print(f"{name:<20}" + "".join(cells))
    for name, reference in {
        "all": np.sum([*ATLAS_YIELDS.values()], 0),
        "data": DATA_YIELDS,
    }.items():
        pairs = zip(totals, reference, strict=True)
        cells = [f"{ours:7.0f} {theirs:13} {ours / theirs:6.2f}" for ours, theirs in pairs]
        print(f"{'against ' + name:<20}" + "".join(cells))


def print_shapes(processes: dict[str, Selected]) -> None:
    """The mean and the RMS of each feature, with ATLAS's in brackets."""
    print(f"\n{'mean, RMS (ATLAS)':<23}" + "".join(f"{name:>27}" for name in FEATURES))
    for name, by_jets in ATLAS_SHAPES.items():
        for jets, theirs in by_jets.items():
            chosen = processes[name].jets == jets
            weight, values = processes[name].weight[chosen], processes[name].features[chosen]
            mean = np.average(values, axis=0, weights=weight)
            width = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weight))
            cells = (
                f"{mean[place]:.1f}, {width[place]:.1f} {reference}"
                for place, reference in enumerate(theirs)
            )
            print(f"{name:<20}{jets} j" + "".join(f"{cell:>28}" for cell in cells))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    detector = parser.add_mutually_exclusive_group()
    detector.add_argument("--pile-up", type=float, default=Response().pile_up)
    detector.add_argument("--clean", action="store_true", help="Delphes alone, with no response")
    options = parser.parse_args()

    processes = {}
    for process, datasets in PROCESSES.items():
        events = ak.concatenate([read(pooled) for pooled in datasets])
        if not options.clean:
            events = Response(pile_up=options.pile_up).apply(events)
        processes[process] = select(events)
    print_yields(processes)
    print_shapes(processes)
