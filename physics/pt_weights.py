"""Weights that change the pT spectrum of a simulated process, to that of a better calculation."""

from typing import Annotated, Self

import numpy as np
import pydantic

from hwwbell.physics.arrays import Array
from hwwbell.settings import Settings

__all__ = ["PtWeights"]

Momentum = Annotated[float, pydantic.Field(ge=0, le=10_000)]
Factor = Annotated[float, pydantic.Field(gt=0, le=100)]
LOWEST_LAST_POINT, HIGHEST_FIRST_POINT = 5.0, 2000.0
"""In GeV. Points outside these would leave nearly all events with one and the same factor."""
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
    def _is_a_function(self) -> Self:
        if len(self.factor) != len(self.true_pt):
            raise ValueError("needs one 'factor' for each 'true_pt'")
        if np.any(np.diff(self.true_pt) <= 0):
            raise ValueError("'true_pt' must rise")
        return self

    @pydantic.model_validator(mode="after")
    def _has_plausible_units(self) -> Self:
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
