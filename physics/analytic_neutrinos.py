"""Neutrino momenta from mass constraints (section IV.A and appendix B of arXiv:2605.19754).

1. The neutrino pair has the missing pT and a fixed mass, and the Higgs mass then gives a quadratic
   equation for its pz. Without a real root, the pair is made massless; without one even then, the
   pz that comes closest to the Higgs mass is used.
2. Each W flies along its lepton plus half of the pair. It has the mass of that sum if this is
   within three widths of the W mass, and the W mass otherwise.
3. The pair is split by p(nu1) = (p(pair) + p(l2) - p(l1) - p(W2) + p(W1)) / 2.

Of two roots, the one with the smaller sum of W masses before step 2's replacement is taken.
"""

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.features import Dileptons
from hwwbell.physics.states import HIGGS_MASS, W_MASS, W_WIDTH

PAIR_MASS = 30.0
"""The neutrino pair's assumed mass in GeV, near its mean in Higgs decays. The paper has none."""


def _mass(momentum: Array) -> Array:
    return np.sqrt(np.maximum(momentum[..., 0] ** 2 - (momentum[..., 1:] ** 2).sum(axis=-1), 0))


def solve_neutrinos(events: Dileptons) -> tuple[Array, Array]:
    """Return each event's two neutrinos, and whether the Higgs mass constraint has a real root.

    With the leptons' total momentum (E, p), the neutrino pair's mass m and its transverse momentum
    q = MET, the constraint gives the pair the longitudinal momentum

        pz = (A p_z +- E sqrt(A^2 - (E^2 - p_z^2) (q^2 + m^2))) / (E^2 - p_z^2),

    where A = (mH^2 - mll^2 - m^2) / 2 + pT.q. The neutrinos are E, px, py and pz in GeV, with the
    positive parent's first: (event, 2, 4).
    """
    leptons = events.lepton_momenta()
    visible = leptons.sum(axis=1)
    energy, x, y, z = visible.T
    met_x, met_y = events.met_x.astype(float), events.met_y.astype(float)
    met_squared, transverse = met_x**2 + met_y**2, energy**2 - z**2
    massless = (HIGGS_MASS**2 - _mass(visible) ** 2) / 2 + x * met_x + y * met_y

    fits = massless - PAIR_MASS**2 / 2 >= np.sqrt(transverse * (met_squared + PAIR_MASS**2))
    mass_squared = np.where(fits, PAIR_MASS**2, 0.0)
    product, pair_transverse = massless - mass_squared / 2, met_squared + mass_squared
    closest = np.sqrt(transverse * pair_transverse)
    # Without a root, the four-lepton mass is smallest when the pair has the leptons' rapidity.
    solved, product = product >= closest, np.maximum(product, closest)
    spread = energy * np.sqrt(product**2 - closest**2)
    pz = (product * z + np.array([[1], [-1]]) * spread) / transverse
    roots = np.stack(np.broadcast_arrays(np.sqrt(pair_transverse + pz**2), met_x, met_y, pz), -1)

    mass_sums = _mass(leptons + roots[:, :, None] / 2).sum(axis=-1)
    pair = np.where((mass_sums[0] <= mass_sums[1])[:, None], roots[0], roots[1])
    bosons = leptons + pair[:, None] / 2
    masses = _mass(bosons)
    masses = np.where(np.abs(masses - W_MASS) < 3 * W_WIDTH, masses, W_MASS)
    bosons[..., 0] = np.sqrt(masses**2 + (bosons[..., 1:] ** 2).sum(axis=-1))
    first = (pair + leptons[:, 1] - leptons[:, 0] - bosons[:, 1] + bosons[:, 0]) / 2
    return np.stack([first, pair - first], axis=1), solved
