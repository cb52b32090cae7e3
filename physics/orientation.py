"""Rotate and reflect events to one standard orientation.

The collision is symmetric about the beam axis and under exchange of the beams. A model that is
shown only one orientation need not learn that.
"""

from dataclasses import dataclass

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import Objects
from hwwbell.physics.features import Dileptons

__all__ = ["Orientation", "standard_orientation"]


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
    x, y = events.pair_xy()
    angle, one = np.arctan2(y, x), np.ones_like(x)
    flip_y = np.copysign(one, np.sin(first.phi - angle))
    return Orientation(
        np.cos(angle), np.sin(angle), flip_y, np.copysign(one, first.eta - second.eta)
    )
