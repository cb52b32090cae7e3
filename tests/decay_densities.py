"""Decay densities and four-vectors by general means, which the closed forms are tested against."""

import numpy as np
import vector

from hwwbell.physics.frames import polar_angles


def momentum(parts):
    """Return `vector` four-momenta from rows of E, px, py and pz: (event, 4)."""
    names = "E", "px", "py", "pz"
    return vector.MomentumNumpy4D(dict(zip(names, parts.astype(float).T, strict=True)))


def components(vectors):
    """Return E, px, py and pz of `vector` four-momenta: (event, 4)."""
    return np.stack([vectors.E, vectors.px, vectors.py, vectors.pz], axis=-1)


def spin_up_along(unit):
    """Return the spin-1 state with the projection +1 along each `unit` vector: (..., 3)."""
    cos_theta, phi = polar_angles(unit)
    zero = np.sqrt(np.maximum(1 - cos_theta**2, 0) / 2)
    up, down = (1 + cos_theta) / 2 * np.exp(-1j * phi), (1 - cos_theta) / 2 * np.exp(1j * phi)
    return np.stack([up, zero, down], axis=-1)


def decay_density(rho, decay):
    """Return 9 <a,-b| rho |a,-b>, the weight that takes isotropic decays to the state `rho`.

    a and b are the leptons' helicity directions. `rho` is (9, 9) or (event, 9, 9).
    """
    # A W+ emits its lepton along its spin, and a W- against it.
    ket = spin_up_along(decay.plus)[:, :, None] * spin_up_along(-decay.minus)[:, None, :]
    ket = ket.reshape(-1, 9)
    return 9 * np.einsum("...a,...ab,...b->...", ket.conj(), rho, ket).real
