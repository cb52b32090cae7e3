"""The variations that the user's `calibrate` function returns, which `load_config` adds."""

from typing import Literal

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.samples.corrections.applying import Corrected
from hwwbell.samples.corrections.read_events import ReadEvents
from hwwbell.samples.variations.kinds import FromFile, MovedObjects
from hwwbell.samples.variations.stored_weights import StoredWeights
from hwwbell.settings import Name

__all__ = ["CodeShift", "CodeWeights"]


class CodeWeights(StoredWeights):
    """A variation in the `weights` of a `calibrate` function. State it to set its other keys."""

    kind: Literal["calibrated_weights"]
    name: Name
    """The name that the function gives it, without `Up` or `Down`."""

    suits_data = True

    def from_file(self, corrected: Corrected) -> FromFile:
        """Return the function's ratios of weights, which are 1 in a dataset that lacks them."""
        unchanged = [np.ones(len(corrected.as_stored), np.float32)] * 2
        return FromFile(corrected.from_code.ratios.get(self.name, unchanged))


class CodeShift(MovedObjects):
    """A variation in the `shifts` of a `calibrate` function. State it to set its other keys."""

    kind: Literal["calibrated_shift"]
    name: Name
    """The name that the function gives it, without `Up` or `Down`."""

    reads_file = True

    def in_file(self, corrected: Corrected, sign: int) -> ReadEvents:
        """Return the events that the function gave for one side, or else the nominal ones."""
        if self.name not in corrected.from_code.shifts:
            return corrected.read
        batch = corrected.from_code.shifts[self.name][sign < 0]
        return corrected.corrected(corrected.uncorrected.read_from(batch))

    def weight_ratio(self, corrected: Corrected, shifted: ReadEvents, sign: int) -> Array:
        """Return the change of all scale factors, and of the function's weight of this name."""
        own = corrected.from_code.ratios.get(self.name, (1, 1))[sign < 0]
        return own * corrected.ratio_under(shifted, dict.fromkeys(corrected.corrections))
