"""Helicity frames.

In the four-lepton rest frame, k is the W+ direction, p the beam axis, r = unit(p - (p.k) k) and
n = r x k. Each charged lepton is boosted from there into its parent's rest frame, and both are
measured along (x, y, z) = (n, r, k).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import vector

from hwwbell.physics.arrays import Array

__all__ = [
    "Decay",
    "Momentum",
    "components",
    "decay_of",
    "direction",
    "helicity_decay",
    "momentum",
    "polar_angles",
]

Momentum = Any
"""A `vector` array of four-momenta, whose own types do not survive arithmetic."""


@dataclass(frozen=True)
class Decay:
    """A decay to two Ws (or two taus), ordered by charge. Masses are in GeV."""

    plus: Array
    """The direction of the positive lepton in its parent's rest frame: (events, 3)."""
    minus: Array
    mass_plus: Array
    mass_minus: Array
    mass: Array
    """The mass of all four leptons."""

    def __getitem__(self, index: Array) -> "Decay":
        return Decay(*(values[index] for values in vars(self).values()))


def momentum(parts: Array) -> Momentum:
    """Four-vectors from rows of E, px, py and pz."""
    return vector.MomentumNumpy4D(
        dict(zip(("E", "px", "py", "pz"), parts.astype(float).T, strict=True))
    )


def components(vectors: Momentum) -> Array:
    """The inverse of `momentum`."""
    return np.stack([vectors.E, vectors.px, vectors.py, vectors.pz], axis=-1)


def direction(cos_theta: Array, phi: Array) -> Array:
    """Unit vectors, with the components on the last axis."""
    sin_theta = np.sqrt(np.maximum(1 - cos_theta**2, 0))
    return np.stack([sin_theta * np.cos(phi), sin_theta * np.sin(phi), cos_theta], axis=-1)


def polar_angles(unit: Array) -> tuple[Array, Array]:
    """cos(theta) and phi of unit vectors."""
    return unit[..., 2], np.arctan2(unit[..., 1], unit[..., 0])


def _unit(vectors: Momentum) -> Array:
    spatial = components(vectors)[:, 1:]
    return spatial / np.linalg.norm(spatial, axis=-1, keepdims=True)


def helicity_decay(
    lepton_plus: Momentum, neutrino_plus: Momentum, lepton_minus: Momentum, neutrino_minus: Momentum
) -> Decay:
    """The decay angles and masses, from the four momenta in the laboratory in float64."""
    leptons = lepton_plus.to_xyzt(), lepton_minus.to_xyzt()
    parents = leptons[0] + neutrino_plus.to_xyzt(), leptons[1] + neutrino_minus.to_xyzt()
    total = parents[0] + parents[1]
    boosted = [parent.boostCM_of_p4(total) for parent in parents]
    k = _unit(boosted[0])
    r = np.array([0.0, 0.0, 1.0]) - k[:, 2:] * k
    r /= np.linalg.norm(r, axis=-1, keepdims=True)
    axes = np.stack([np.cross(r, k), r, k], axis=1)
    plus, minus = (
        np.einsum("eij,ej->ei", axes, _unit(lepton.boostCM_of_p4(total).boostCM_of_p4(parent)))
        for lepton, parent in zip(leptons, boosted, strict=True)
    )
    return Decay(plus, minus, *(np.asarray(system.mass) for system in (*parents, total)))


def decay_of(leptons: Array, neutrinos: Array) -> Decay:
    """The same from (events, 2, 4) arrays of E, px, py and pz, the positive parent's first.

    An estimated neutrino can have less energy than momentum, and is then made massless.
    """
    neutrinos = neutrinos.astype(float)
    neutrinos[..., 0] = np.maximum(neutrinos[..., 0], np.linalg.norm(neutrinos[..., 1:], axis=-1))
    return helicity_decay(*(momentum(x[:, i]) for i in (0, 1) for x in (leptons, neutrinos)))
