"""Four-momenta, boosts, and the helicity frames in which the leptons' angles are measured.

In the four-lepton rest frame, k is the W+ direction, p the beam axis, r = unit(p - (p.k) k) and
n = r x k. Each charged lepton is boosted from there into its parent's rest frame, and both are
measured along (x, y, z) = (n, r, k).
"""

from dataclasses import dataclass

import numpy as np

from hwwbell.physics.arrays import Array

BEAM = np.array([[0.0], [0.0], [1.0]])
FAR_FORWARD = 20.0
"""The pseudorapidity that is given to a particle along the beam."""


@dataclass(frozen=True)
class Decay:
    """A decay to two Ws (or two taus), ordered by charge. Masses are in GeV."""

    plus: Array
    """The direction of the positive lepton in its parent's rest frame: (events, 3)."""
    minus: Array
    """The direction of the negative lepton in its parent's rest frame: (events, 3)."""
    mass_plus: Array
    mass_minus: Array
    mass: Array
    """The mass of all four leptons."""

    def __getitem__(self, index: Array) -> "Decay":
        return Decay(*(values[index] for values in vars(self).values()))


def direction(cos_theta: Array, phi: Array) -> Array:
    """Return the unit vectors (sin theta cos phi, sin theta sin phi, cos theta): (..., 3)."""
    sin_theta = np.sqrt(np.maximum(1 - cos_theta**2, 0))
    return np.stack([sin_theta * np.cos(phi), sin_theta * np.sin(phi), cos_theta], axis=-1)


def polar_angles(unit: Array) -> tuple[Array, Array]:
    """Return cos(theta) and the azimuth phi, in radians, of unit vectors, (..., 3)."""
    return unit[..., 2], np.arctan2(unit[..., 1], unit[..., 0])


def from_collider(pt: Array, eta: Array, phi: Array, mass: Array | float) -> Array:
    """Return E, px, py and pz in GeV, (4, event), from pT, pseudorapidity, azimuth and mass."""
    pz = pt * np.sinh(eta)
    energy = np.sqrt(np.maximum(pt**2 + pz**2 + mass * np.abs(mass), 0))
    return np.stack([energy, pt * np.cos(phi), pt * np.sin(phi), pz])


def polar(px: Array, py: Array, pz: Array | float) -> tuple[Array, Array, Array]:
    """Return the pT, the pseudorapidity and the azimuth of a momentum in Cartesian components."""
    pt = np.hypot(px, py)
    eta = np.arcsinh(pz / np.maximum(pt, 1e-12)).clip(-FAR_FORWARD, FAR_FORWARD)
    return pt, eta, np.arctan2(py, px)


def _dot(first: Array, second: Array) -> Array:
    return np.einsum("i...,i...->...", first, second)


def _unit(spatial: Array) -> Array:
    return spatial / np.sqrt(_dot(spatial, spatial))


def invariant_mass(system: Array) -> Array:
    """Return sqrt(E^2 - p^2) in GeV, or 0 if p exceeds E, from E, px, py and pz: (4, ...)."""
    system = np.asarray(system, float)
    return np.sqrt(np.maximum(system[0] ** 2 - _dot(system[1:], system[1:]), 0))


def seen_from(frame: Array, particle: Array) -> Array:
    """Boost a `particle` (e, q) into the rest frame of a system (E, p) of the mass m.

        e' = (E e - p.q) / m,    q' = q - p (e + e') / (E + m)

    Each four-momentum has the shape (4, ...). This is several times as fast as `vector`'s boost.
    """
    mass = invariant_mass(frame)
    energy = (frame[0] * particle[0] - _dot(frame[1:], particle[1:])) / mass
    boosted = particle - frame * ((particle[0] + energy) / (frame[0] + mass))
    boosted[0] = energy
    return boosted


def helicity_axes(w_plus: Array) -> tuple[Array, Array, Array]:
    """Return the unit vectors n, r and k for the W+ momentum `w_plus`. Each is (3, event)."""
    k = _unit(w_plus)
    r = _unit(BEAM - k[2] * k)
    return np.cross(r, k, axis=0), r, k


def helicity_decay(
    lepton_plus: Array, neutrino_plus: Array, lepton_minus: Array, neutrino_minus: Array
) -> Decay:
    """Return the helicity angles and the masses of a decay, from its four leptons.

    Each lepton is E, px, py and pz in the laboratory, in GeV and float64: (4, event).
    """
    parents = lepton_plus + neutrino_plus, lepton_minus + neutrino_minus
    total = parents[0] + parents[1]
    boosted = [seen_from(total, parent) for parent in parents]
    axes = helicity_axes(boosted[0][1:])

    def along_axes(lepton: Array, parent: Array) -> Array:
        unit = _unit(seen_from(parent, seen_from(total, lepton))[1:])
        return np.column_stack([_dot(axis, unit) for axis in axes])

    plus, minus = along_axes(lepton_plus, boosted[0]), along_axes(lepton_minus, boosted[1])
    return Decay(plus, minus, *map(invariant_mass, (*parents, total)))


def decay_of(leptons: Array, neutrinos: Array) -> Decay:
    """Return the helicity angles and the masses of a decay, from its `leptons` and `neutrinos`.

    Each argument is E, px, py and pz in GeV, with the positive parent's first: (event, 2, 4). An
    estimated neutrino can have less energy than momentum, and is then made massless.
    """
    neutrinos = neutrinos.astype(float)
    neutrinos[..., 0] = np.maximum(neutrinos[..., 0], np.linalg.norm(neutrinos[..., 1:], axis=-1))
    four = (each[:, parent].T for parent in (0, 1) for each in (leptons, neutrinos))
    return helicity_decay(*(np.ascontiguousarray(each, float) for each in four))
