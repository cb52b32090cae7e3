"""What the networks are given: detector-level features, scaled to order one.

The collision is symmetric about the beam axis and under exchange of the beams. Events are therefore
rotated and reflected to one standard orientation, so that a network need not learn that symmetry.
"""

import functools
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Objects
from hwwbell.physics.features import B_JET_ETA, Dileptons
from hwwbell.yaml_files import read_yaml

SOFT_SCALE = 30.0  # GeV: momenta are linear below this and logarithmic above
JET_PT = 20.0
SMALLEST_SINE = 1e-3
RENAMED = {"n_central_jets": "n_central_jets_20"}
"""The plotted name of an input that differs from the built-in feature of the same name."""


@dataclass(frozen=True)
class Orientation:
    """For each event, a rotation about the beam and then reflections of y and z, by +1 or -1."""

    cos: Array
    sin: Array
    flip_y: Array
    flip_z: Array

    def transverse(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Return the x and y of a transverse vector in the standard orientation."""
        return self.cos * x + self.sin * y, self.flip_y * (self.cos * y - self.sin * x)

    def momentum(self, objects: Objects) -> tuple[Array, Array, Array, Array]:
        """Return E, px, py and pz in GeV of one massless object per event, in this orientation."""
        pt, eta = objects.pt, objects.eta
        x, y = self.transverse(pt * np.cos(objects.phi), pt * np.sin(objects.phi))
        return pt * np.cosh(eta), x, y, self.flip_z * pt * np.sinh(eta)

    def helicity(self, unit: Array) -> Array:
        """Convert helicity directions, (..., event, 3), to or from the standard orientation."""
        return unit * np.stack([self.flip_y, self.flip_z, np.ones_like(self.flip_y)], axis=-1)


def standard_orientation(events: Dileptons) -> Orientation:
    """Return the rotation and the reflections that put each event in the standard orientation.

    There the lepton pair's pT points along x, and the harder lepton has positive py and the larger
    pseudorapidity.
    """
    first, second = events.leading, events.subleading
    x, y = events.pair_xy
    angle, one = np.arctan2(y, x), np.ones_like(x)
    flip_y = np.copysign(one, np.sin(first.phi - angle))
    return Orientation(
        np.cos(angle), np.sin(angle), flip_y, np.copysign(one, first.eta - second.eta)
    )


def laboratory_features(events: Dileptons) -> Columns:
    """Return the paper's inputs in GeV: both lepton four-momenta, and MET as (pT, px, py, 0)."""
    momenta = events.lepton_momenta()
    columns = {
        f"{charge}_{part}": momenta[:, i, j]
        for i, charge in enumerate(("plus", "minus"))
        for j, part in enumerate(("e", "px", "py", "pz"))
    }
    met = {"met": events.met, "met_x": events.met_x, "met_y": events.met_y}
    return columns | met | {"met_z": np.zeros(len(events))}


def oriented_features(events: Dileptons) -> Columns:
    """Return features of the leptons and MET in the standard orientation, without the charges.

    A momentum or mass x enters as arsinh(x / 30 GeV), and angles are in radians.
    """
    frame, first, second = standard_orientation(events), events.leading, events.subleading
    met_x, met_y = frame.transverse(events.met_x, events.met_y)
    momenta = {
        "leading_pt": first.pt,
        "subleading_pt": second.pt,
        "leading_py": frame.momentum(first)[2],
        "met_x": met_x,
        "met_y": met_y,
        "met": events.met,
        "mll": events.mll,
        "ptll": events.ptll,
        "mt": events.mt,
        "pt_total": events.pt_total,
        "leading_mt": events.leading_mt,
        "subleading_mt": events.subleading_mt,
    }
    return {name: np.arcsinh(values / SOFT_SCALE) for name, values in momenta.items()} | {
        "dphi_ll": events.dphi_ll,
        "deta_ll": events.deta_ll,
        "mean_eta": frame.flip_z * (first.eta + second.eta) / 2,
        "leading_is_electron": np.abs(first.label) == 11,
    }


def _as_taus(events: Dileptons) -> Columns:
    """Return features that suppose each lepton to come from a tau, with the neutrinos along it.

    The missing momentum is then the sum of each lepton's pT times its `neutrino_share` n, and the
    squared mass of the taus is mll^2 (1 + n1) (1 + n2), which peaks at the Z's.
    """
    first, second = events.leading, events.subleading
    sine = np.sin(second.phi - first.phi)
    sine = np.where(np.abs(sine) < SMALLEST_SINE, SMALLEST_SINE, sine)
    across_second = events.met_x * np.sin(second.phi) - events.met_y * np.cos(second.phi)
    across_first = events.met_y * np.cos(first.phi) - events.met_x * np.sin(first.phi)
    leading, subleading = across_second / (sine * first.pt), across_first / (sine * second.pt)
    stretch = (1 + leading) * (1 + subleading)
    signed_mass = np.sign(stretch) * np.sqrt(np.abs(stretch)) * events.mll
    return {
        "leading_neutrino_share": np.arcsinh(leading),
        "subleading_neutrino_share": np.arcsinh(subleading),
        "tau_pair_mass": np.arcsinh(signed_mass / SOFT_SCALE),
    }


def _squared_mass(first: Objects, second: Objects) -> Array:
    """Return the squared mass of each pair of massless objects, in GeV^2.

    m^2 = 2 pT1 pT2 (cosh(eta1 - eta2) - cos(phi1 - phi2))
    """
    opening = np.cosh(first.eta - second.eta) - np.cos(first.phi - second.phi)
    return np.maximum(2 * first.pt * second.pt * opening, 0)


def score_features(events: Dileptons) -> Columns:
    """Return the inputs of the score's networks by name, from the leptons, MET and jets.

    A momentum or mass x enters as arsinh(x / 30 GeV). The charges are left out, because the
    Standard Model's state has CP symmetry.
    """
    frame, size, jets = standard_orientation(events), len(events), events.jets_above(JET_PT)
    columns = oriented_features(events)
    centre = (events.leading.eta + events.subleading.eta) / 2
    x, y = frame.transverse(*jets.vector_sum(size))
    met_x, met_y = frame.transverse(events.met_x, events.met_y)
    # The recoil is a second measurement of the neutrinos' momentum.
    momenta = {
        "unbalanced_x": x + events.ptll + met_x,
        "unbalanced_y": y + met_y,
        "jet_ht": jets.total(jets.pt, size),
    }
    hardest = [jets.nth(rank, size) for rank in (0, 1)]
    momenta["dijet_mass"] = np.sqrt(_squared_mass(*hardest))
    for rank, jet in enumerate(hardest):
        present = jet.pt > 0
        momenta[f"jet{rank}_pt"] = jet.pt
        columns[f"jet{rank}_abs_eta"] = np.abs(jet.eta)
        columns[f"jet{rank}_deta"] = present * np.abs(jet.eta - centre)
        masses = [_squared_mass(jet, lepton) for lepton in (events.leading, events.subleading)]
        momenta[f"jet{rank}_lepton_mass"] = np.sqrt(np.minimum(*masses))
        momenta[f"jet{rank}_x"], momenta[f"jet{rank}_y"] = frame.transverse(
            jet.pt * np.cos(jet.phi), jet.pt * np.sin(jet.phi)
        )
    columns |= {name: np.arcsinh(values / SOFT_SCALE) for name, values in momenta.items()}
    columns["n_jets"] = np.minimum(events.n_jets, 4)
    columns["n_central_jets"] = np.minimum(events.count_jets(JET_PT, B_JET_ETA), 4)
    columns["n_btags"] = np.minimum(events.n_btags, 2)
    # How far the transverse mass is from its edge at the Higgs mass, and from the Z's.
    columns["mt_edge"] = np.tanh((events.mt - 125) / 20)
    columns["mt_low"] = np.tanh((events.mt - 80) / 20)
    return columns | _as_taus(events)


def inputs_to_plot(events: Dileptons, names: Collection[str] | None = None) -> Columns:
    """Return the score's inputs as its networks get them: those in `names`, or else all."""
    inputs = {RENAMED.get(name, name): values for name, values in score_features(events).items()}
    return {name: inputs[name].astype(np.float32) for name in names or inputs}


@functools.cache
def score_input_bins() -> dict[str, tuple[float, ...]]:
    """Return the bin edges in which each input of the score is plotted, by the input's name.

    An input that is named like a built-in feature is that feature, rescaled.
    """
    ranges = read_yaml(Path(__file__).with_name("inputs.yaml"))
    return {name: tuple(np.linspace(low, high, n + 1)) for name, (low, high, n) in ranges.items()}
