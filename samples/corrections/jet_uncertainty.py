"""The uncertainty of the jet energy scale, as CMS's `jet_jerc.json.gz` has it for each source."""

from typing import Literal

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.samples.corrections.lookup import Correction
from hwwbell.samples.corrections.targets import Read

__all__ = ["JetUncertainty"]


class JetUncertainty(Correction):
    """The relative uncertainty of each jet's pT. It acts only through a variation that names it."""

    kind: Literal["jet_uncertainty"]

    def of_jets(self, read: Read) -> Array:
        """That of each jet of the batch; 0 in the events that the selection does not keep."""
        jets, uncertainty = read.targets("jet"), np.zeros(len(read.measured.jets["pt"]), np.float32)
        uncertainty[jets.rows["position"]] = self.looked_up(jets)
        if (np.abs(uncertainty) >= 1).any():
            raise self._fault("is 1 or more for a jet, so it is no relative uncertainty")
        return uncertainty
