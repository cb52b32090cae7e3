"""What only simulation knows about events, which variations may use and selections may not."""

from dataclasses import dataclass, field

import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Objects
from hwwbell.physics.features import B_JET_ETA

__all__ = ["Simulated", "tag_factor"]

B_QUARK = 5


@dataclass(frozen=True)
class Simulated:
    """The truth of a batch of events that variations need. Momenta are in GeV."""

    true_met: tuple[Array, Array]
    """The x and y components of the true missing momentum."""
    true_pt: Array
    """The true pT of the Higgs boson, W pair, Z or top quarks; NaN where it is unknown."""
    jets: Objects
    jet_flavour: Array
    jet_uncertainties: Columns = field(default_factory=dict)
    """The relative uncertainty of each jet's pT, by the name of its correction."""

    def __getitem__(self, keep: Array) -> "Simulated":
        of_jets = keep[self.jets.event]
        return Simulated(
            (self.true_met[0][keep], self.true_met[1][keep]),
            self.true_pt[keep],
            self.jets.of_events(keep),
            self.jet_flavour[of_jets],
            {name: values[of_jets] for name, values in self.jet_uncertainties.items()},
        )

    def taggable_jets(self, *, b_jets: bool) -> Objects:
        """Return the true b jets within the tracker, or else all other jets there."""
        is_b = np.abs(self.jet_flavour) == B_QUARK
        return self.jets[(is_b == b_jets) & (np.abs(self.jets.eta) < B_JET_ETA)]


def tag_factor(is_tagged: Array, simulated: Array | float, wanted: Array | float) -> Array:
    """Return the factor that each jet puts on its event's weight to change its chance of a tag.

    If the chance goes from e, the `simulated` one, to the `wanted` e', a tagged jet gives e' / e
    and an untagged jet gives (1 - e') / (1 - e). The average of these is 1, so events only move
    between the categories of tags.
    """
    wanted = np.minimum(wanted, 1)
    return np.where(is_tagged, wanted / simulated, (1 - wanted) / (1 - simulated))
