"""Decay simulated Higgs bosons again, to give networks more examples than there are events.

The W masses, a scalar's decay axis and isotropic W decays can be drawn afresh while the Higgs
boson, the jets and the event's own measurement errors stay as they are. The copies are only ever
trained on. No template is made of them.
"""

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.detector import Detector, Objects
from hwwbell.physics.features import Dileptons
from hwwbell.physics.frames import Momentum, components, momentum
from hwwbell.physics.states import HIGGS_MASS, mass_spectrum

__all__ = ["redecay"]


def _two_body(
    parent: Momentum, first: Array | float, second: Array | float, random: np.random.Generator
) -> tuple[Momentum, Momentum]:
    """Return the daughters, of the masses `first` and `second`, of an isotropic decay."""
    mass, axis = parent.mass, random.normal(size=(len(parent), 3))
    energy = (mass**2 + first**2 - second**2) / (2 * mass)
    size = np.sqrt(np.maximum(energy**2 - first**2, 0)) / np.linalg.norm(axis, axis=1)
    daughter = momentum(np.column_stack([energy, axis * size[:, None]])).boost_p4(parent)
    return daughter, parent - daughter


def redecay(
    events: Dileptons, truth: Array, preselection: Preselection, random: np.random.Generator
) -> tuple[Array, Dileptons, Array]:
    """Decay each event's Higgs boson once more, and keep the copies that pass the `preselection`.

    `truth` is E, px, py and pz in GeV: (event, parent + or -, lepton or neutrino, 4). A new lepton
    keeps the old one's ratio of measured to true pT, and the MET moves with the neutrinos. The
    result is the index of each kept copy's event, the copies as measured, and their `truth`.
    """
    higgs, size = momentum(truth.sum(axis=(1, 2))), len(events)
    heavy, light, probability = mass_spectrum()
    drawn = random.choice(len(heavy), size, p=probability)
    masses = random.permuted([heavy[drawn], light[drawn]], axis=0) * higgs.mass / HIGGS_MASS
    bosons = _two_body(higgs, masses[0], masses[1], random)
    decays = [_two_body(boson, 0.0, 0.0, random) for boson in bosons]
    new = np.stack([np.stack([components(x) for x in pair], axis=1) for pair in decays], axis=1)

    measured = events.lepton_momenta()
    response = np.hypot(*measured.T[1:3]) / np.hypot(*truth[:, :, 0].T[1:3])
    pt = (np.stack([lepton.pt for lepton, _ in decays]) * response).T
    eta, phi = (np.stack([getattr(lepton, x) for lepton, _ in decays], 1) for x in ("eta", "phi"))
    pdg = np.sort(np.stack([events.leading.label, events.subleading.label], axis=1), axis=1)
    order = np.argsort(-pt, axis=1)
    columns = [*(x.astype(np.float32) for x in (pt, eta, phi)), pdg]
    pt, eta, phi, pdg = (np.take_along_axis(x, order, 1).ravel() for x in columns)
    leptons = Objects(np.repeat(np.arange(size), 2), pt, eta, phi, pdg)
    shift = (new[:, :, 1] - truth[:, :, 1]).sum(axis=1).astype(np.float32)
    met = events.met_x + shift[:, 1], events.met_y + shift[:, 2]
    selected = preselection.apply(Detector(leptons, events.all_jets, *met))
    return np.flatnonzero(selected.mask), selected.events, new[selected.mask]
