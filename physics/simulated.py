"""What only simulation knows about events, and the weights that depend on it.

Variations and corrections may use this truth, and selections may not.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import pydantic

from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import Objects
from hwwbell.physics.features import B_JET_ETA
from hwwbell.settings import Settings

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

    def __getitem__(self, keep: Array) -> "Simulated":
        return Simulated(
            (self.true_met[0][keep], self.true_met[1][keep]),
            self.true_pt[keep],
            self.jets.of_events(keep),
            self.jet_flavour[keep[self.jets.event]],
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


Momentum = Annotated[float, pydantic.Field(ge=0, le=10_000)]
Factor = Annotated[float, pydantic.Field(gt=0, le=100)]
LOWEST_LAST_POINT, HIGHEST_FIRST_POINT = 5.0, 2000.0
"""The limits on the points, in GeV. Beyond them nearly all events would get the same factor."""
HIGHEST_LEAST_FACTOR = 5.0


class PtWeights(Settings):
    """A factor on each event's weight, by the true pT of its Higgs boson, W pair, Z or top quarks.

    It is linear between the points that are given, and constant beyond them.
    """

    true_pt: Annotated[tuple[Momentum, ...], pydantic.Field(min_length=2, max_length=200)]
    """The points, in GeV and in rising order."""
    factor: tuple[Factor, ...]
    """The factor at each."""

    @pydantic.model_validator(mode="after")
    def _is_a_plausible_function(self) -> Self:
        if len(self.factor) != len(self.true_pt):
            raise ValueError("needs one 'factor' for each 'true_pt'")
        if np.any(np.diff(self.true_pt) <= 0):
            raise ValueError("'true_pt' must rise")

        first_above_zero, last = min(pt for pt in self.true_pt if pt > 0), self.true_pt[-1]
        if last < LOWEST_LAST_POINT:
            raise ValueError(f"'true_pt' ends at {last:g} GeV: is it in TeV?")
        if first_above_zero >= HIGHEST_FIRST_POINT:
            raise ValueError(
                f"'true_pt' has no point before {first_above_zero:g} GeV: is it in MeV?"
            )
        if min(self.factor) > HIGHEST_LEAST_FACTOR:
            raise ValueError(
                f"every 'factor' is above {HIGHEST_LEAST_FACTOR:g}: are they in percent? "
                "A change of the rate alone belongs in the dataset's 'scale'"
            )
        return self

    @property
    def depends_on_pt(self) -> bool:
        """Whether the factors differ, so that an event's true pT is needed."""
        return len(set(self.factor)) > 1

    def at(self, pt: Array) -> Array:
        """Return the factor at each true pT, in GeV. It is 1 where that is needed and is NaN."""
        is_unknown = np.isnan(pt) & self.depends_on_pt
        return np.where(is_unknown, 1, np.interp(np.nan_to_num(pt), self.true_pt, self.factor))
