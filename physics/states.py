"""Spin states of the W pair, and the decay densities that reweight one sample to any of them.

Spins are along the W+ direction. States are 9 x 9 matrices in the basis (+, 0, -) (x) (+, 0, -).
"""

import functools

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.frames import Decay, polar_angles

__all__ = [
    "HIGGS_MASS",
    "JZ_ZERO",
    "decay_density",
    "decay_kets",
    "kappa",
    "mass_spectrum",
    "mean_sm_state",
    "sm_state",
]

HIGGS_MASS, W_MASS, W_WIDTH = 125.0, 80.385, 2.085
JZ_ZERO = [2, 4, 6]
"""The indices of |+,->, |0,0> and |-,+> among the nine states."""


def kappa(mass_plus: Array, mass_minus: Array, mass: Array | float = HIGGS_MASS) -> Array:
    """Return the Standard Model's longitudinal over its transverse amplitude: 1 at threshold.

    kappa = (m^2 - m+^2 - m-^2) / (2 m+ m-), with the masses of the parent and of the Ws in GeV.
    """
    return (mass**2 - mass_plus**2 - mass_minus**2) / (2 * mass_plus * mass_minus)


def sm_state(ratio: Array | float) -> Array:
    """Return the density matrix, (..., 9, 9), of the Standard Model's state at kappa = `ratio`.

    The state is (|+,-> - kappa |0,0> + |-,+>) / sqrt(2 + kappa^2).
    """
    psi = np.zeros((*np.shape(ratio), 9))
    psi[..., JZ_ZERO] = 1
    psi[..., 4] = -ratio
    psi /= np.linalg.norm(psi, axis=-1, keepdims=True)
    return psi[..., :, None] * psi[..., None, :]


@functools.cache
def mass_spectrum(nodes: int = 120) -> tuple[Array, Array, Array]:
    """Return a grid of the heavier and the lighter W mass in GeV, and each point's probability.

    At leading order, the rate per dm1^2 dm2^2 goes as p m1^2 m2^2 (2 + kappa^2) times each W's
    Breit-Wigner factor, where p is a W's momentum. Each array has the shape (nodes^2,).
    """
    points, weights = np.polynomial.legendre.leggauss(nodes)
    points = (points + 1) / 2
    # The heavier mass is mapped so that its Breit-Wigner peak is flat.
    pole = W_MASS * W_WIDTH
    low, high = np.arctan((np.array([0, HIGGS_MASS**2]) - W_MASS**2) / pole)
    phase = low + (high - low) * np.sin(np.pi / 2 * points) ** 2
    heavy = np.sqrt(W_MASS**2 + pole * np.tan(phase))[:, None]
    room = np.minimum(heavy, HIGGS_MASS - heavy)
    light = room * points
    ratio = kappa(heavy, light)
    momentum = heavy * light * np.sqrt(ratio**2 - 1)
    propagator = 1 / ((light**2 - W_MASS**2) ** 2 + pole**2)
    rate = momentum * (heavy * light) ** 2 * (2 + ratio**2) * propagator * light * room
    rate *= np.outer(weights * np.sin(np.pi * points), weights)
    return np.repeat(heavy, nodes), light.ravel(), rate.ravel() / rate.sum()


def mean_sm_state() -> Array:
    """Return the Standard Model's density matrix averaged over the W masses, without cuts."""
    heavy, light, probability = mass_spectrum()
    return np.tensordot(probability, sm_state(kappa(heavy, light)), axes=1)


def _spin_up_along(unit: Array) -> Array:
    """Return the spin-1 state with the projection +1 along each `unit` vector: (..., 3)."""
    cos_theta, phi = polar_angles(unit)
    zero = np.sqrt(np.maximum(1 - cos_theta**2, 0) / 2)
    up, down = (1 + cos_theta) / 2 * np.exp(-1j * phi), (1 - cos_theta) / 2 * np.exp(1j * phi)
    return np.stack([up, zero, down], axis=-1)


def decay_kets(decay: Decay) -> Array:
    """Return the state |a,-b> for each event's lepton directions a and b: (event, 9).

    A W+ emits its lepton along its spin, and a W- against it.
    """
    ket = _spin_up_along(decay.plus)[:, :, None] * _spin_up_along(-decay.minus)[:, None, :]
    return ket.reshape(-1, 9)


def decay_density(rho: Array, decay: Decay) -> Array:
    """Return 9 <a,-b| rho |a,-b>, the weight that takes isotropic decays to the state `rho`.

    a and b are the leptons' helicity directions. `rho` is (9, 9) or (event, 9, 9).
    """
    ket = decay_kets(decay)
    return 9 * np.einsum("...a,...ab,...b->...", ket.conj(), rho, ket).real
