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
"""The positions of |+,->, |0,0> and |-,+>."""


def kappa(mass_plus: Array, mass_minus: Array, mass: Array | float = HIGGS_MASS) -> Array:
    """The longitudinal over the transverse amplitude in the Standard Model: 1 at threshold."""
    return (mass**2 - mass_plus**2 - mass_minus**2) / (2 * mass_plus * mass_minus)


def sm_state(ratio: Array | float) -> Array:
    """The pure state (|+,-> - kappa |0,0> + |-,+>) / sqrt(2 + kappa^2), for each `kappa`."""
    psi = np.zeros((*np.shape(ratio), 9))
    psi[..., JZ_ZERO] = 1
    psi[..., 4] = -ratio
    psi /= np.linalg.norm(psi, axis=-1, keepdims=True)
    return psi[..., :, None] * psi[..., None, :]


@functools.cache
def mass_spectrum(nodes: int = 120) -> tuple[Array, Array, Array]:
    """The heavier and the lighter W mass on a grid, and each point's leading-order probability."""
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
    """The Standard Model state averaged over the two W masses, with no cuts."""
    heavy, light, probability = mass_spectrum()
    return np.tensordot(probability, sm_state(kappa(heavy, light)), axes=1)


def _spin_up_along(unit: Array) -> Array:
    cos_theta, phi = polar_angles(unit)
    zero = np.sqrt(np.maximum(1 - cos_theta**2, 0) / 2)
    up, down = (1 + cos_theta) / 2 * np.exp(-1j * phi), (1 - cos_theta) / 2 * np.exp(1j * phi)
    return np.stack([up, zero, down], axis=-1)


def decay_kets(decay: Decay) -> Array:
    """|a,-b> of each event: a W+ sends its lepton along its spin, and a W- against it."""
    ket = _spin_up_along(decay.plus)[:, :, None] * _spin_up_along(-decay.minus)[:, None, :]
    return ket.reshape(-1, 9)


def decay_density(rho: Array, decay: Decay) -> Array:
    """9 <a,-b| rho |a,-b>: the weight that takes isotropic decays to the state `rho`.

    `rho` is one matrix, or one per event.
    """
    ket = decay_kets(decay)
    return 9 * np.einsum("...a,...ab,...b->...", ket.conj(), rho, ket).real
