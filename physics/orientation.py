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
    """Per event, a rotation about the beam and then reflections of y and z."""

    cos: Array
    sin: Array
    flip_y: Array
    flip_z: Array

    def transverse(self, x: Array, y: Array) -> tuple[Array, Array]:
        """A transverse vector in the standard orientation."""
        return self.cos * x + self.sin * y, self.flip_y * (self.cos * y - self.sin * x)

    def momentum(self, objects: Objects) -> tuple[Array, Array, Array, Array]:
        """E, px, py and pz of one massless object per event, in the standard orientation."""
        pt, eta = objects.pt, objects.eta
        x, y = self.transverse(pt * np.cos(objects.phi), pt * np.sin(objects.phi))
        return pt * np.cosh(eta), x, y, self.flip_z * pt * np.sinh(eta)

    def helicity(self, unit: Array) -> Array:
        """Helicity-frame directions to or from the standard orientation: it is its own inverse."""
        return unit * np.stack([self.flip_y, self.flip_z, np.ones_like(self.flip_y)], axis=-1)


def standard_orientation(events: Dileptons) -> Orientation:
    """The lepton pair along x, the harder lepton at positive y and the larger pseudorapidity."""
    first, second = events.leading, events.subleading
    x, y = events.pair_xy()
    angle, one = np.arctan2(y, x), np.ones_like(x)
    flip_y = np.copysign(one, np.sin(first.phi - angle))
    return Orientation(
        np.cos(angle), np.sin(angle), flip_y, np.copysign(one, first.eta - second.eta)
    )
