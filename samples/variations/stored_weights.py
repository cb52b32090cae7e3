"""Variations of the weight that come from a column of the event files, or from a correction."""

from typing import Annotated, Literal

import pydantic

from hwwbell.physics.cuts import Preselection
from hwwbell.samples.corrections.applying import Corrected
from hwwbell.samples.corrections.lookup import Correction, CorrectionInputs
from hwwbell.samples.datasets import ONE_OR_MORE
from hwwbell.samples.variations.kinds import FromFile, OtherWeights
from hwwbell.samples.variations.survey import ENOUGH, PLAUSIBLE, Survey
from hwwbell.settings import Name

__all__ = ["ScaleFactorShift", "StoredWeights", "Weights"]


class StoredWeights(OtherWeights):
    """A variation whose weights are worked out while the file is open."""

    reads_file = True

    def fault(self, name: str, survey: Survey, preselection: Preselection) -> str | None:
        """Say so if a weight zeroes or triples the yield, as one of another meaning would."""
        for change in survey.yield_ratios(name) if survey.events >= ENOUGH else ():
            if not PLAUSIBLE[0] <= change <= PLAUSIBLE[1]:
                return (
                    f"has its yield multiplied by {change:.3g}, which no uncertainty does; check "
                    "that the weights are filled and mean what 'reading: weight_columns' says"
                )
        return None


class Weights(StoredWeights):
    """Alternative event weights stored in the files, such as scale or PDF variations."""

    kind: Literal["weights"]
    up: str
    """A column, or `NAME[i]` in a column of lists. Where the format does not define what it means,
    `reading: weight_columns` says."""
    down: str | None = None
    """The column of the weight downwards; the mirror image of `up` by default."""

    default_group, suits_data = "theory", True

    def from_file(self, corrected: Corrected) -> FromFile:
        """Read both weights, as ratios to the nominal one."""
        up = corrected.weight_ratio(self.up)
        return FromFile([up, corrected.weight_ratio(self.down) if self.down else 2 - up])


class ScaleFactorShift(OtherWeights):
    """The uncertainty of a scale or fake factor: the same correction with other inputs."""

    kind: Literal["scale_factor"]
    correction: Annotated[tuple[Name, ...], ONE_OR_MORE, pydantic.Field(min_length=1)]
    """A name under `corrections`, or several that vary together."""
    up: Annotated[CorrectionInputs, pydantic.Field(min_length=1)]
    """The inputs that differ from the correction's own, such as `{ValType: sfup}`."""
    down: Annotated[CorrectionInputs, pydantic.Field(min_length=1)]
    """The inputs that differ downwards."""

    reads_file = True

    @property
    def changes_data(self) -> bool:
        """True, because the variation follows its correction, and a fake factor acts on data."""
        return True

    @property
    def corrections(self) -> dict[str, str]:
        """The corrections that are varied, all of which are scale factors."""
        return dict.fromkeys(self.correction, "scale_factor")

    def check_correction(self, correction: Correction) -> None:
        """Fail unless the correction's file takes the inputs of both sides."""
        correction.formulas(self.up)
        correction.formulas(self.down)

    def from_file(self, corrected: Corrected) -> FromFile:
        """Look up the corrections with the inputs of each side."""
        sides = (dict.fromkeys(self.correction, side) for side in (self.up, self.down))
        return FromFile([corrected.ratio_under(corrected.nominal, side) for side in sides])
