"""What the networks of the score are given: detector-level features, scaled to order one."""

import numpy as np

from hwwbell.models.encodings import SOFT_SCALE, oriented_features
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Objects
from hwwbell.physics.features import B_JET_ETA, Dileptons
from hwwbell.physics.orientation import standard_orientation

__all__ = ["score_features"]

JET_PT = 20.0
SMALLEST_SINE = 1e-3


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
    x, y = frame.transverse(*(jets.total(jets.pt * f(jets.phi), size) for f in (np.cos, np.sin)))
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
