"""Factors on the weight: of pile-up or the trigger per event, and of efficiencies per object."""

from typing import Literal, Self

import pydantic

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import Detector
from hwwbell.physics.expressions import Expression, names_in
from hwwbell.physics.features import BUILT_IN
from hwwbell.physics.simulated import tag_factor
from hwwbell.samples.corrections.lookup import Correction, CorrectionInputs
from hwwbell.samples.corrections.read_events import ReadEvents
from hwwbell.samples.corrections.targets import Per, Targets

__all__ = ["ScaleFactor"]

OF_A_WORKING_POINT = {"working_point", "flavor"}
"""The inputs that CMS's factors for a b-tagging working point have, and its shape factors lack."""


class ScaleFactor(Correction):
    """A factor on the weight of each simulated event. The sum of weights stays as it is."""

    kind: Literal["scale_factor"]
    per: Per
    """What it is looked up for. The factors of an event's selected leptons, or jets, multiply."""
    where: Expression | None = None
    """A formula that says which events, leptons or jets get a factor; all by default."""
    efficiency: Expression | None = None
    """For b-tagging at a working point: a formula for the jet's chance of a tag in simulation."""

    changes_weight = True

    @pydantic.model_validator(mode="after")
    def _efficiency_is_of_tags(self) -> Self:
        if self.efficiency and self.per != "jet":
            raise ValueError("'efficiency' is for 'per: jet'")
        asks_for_tags = self.efficiency or (self.where and "btag" in names_in(self.where))
        if self.inputs.keys() >= OF_A_WORKING_POINT and not asks_for_tags:
            raise ValueError(
                "the factor of a b-tagging working point is for tagged jets; give 'efficiency', "
                "from which that of the untagged jets follows"
            )
        return self

    def may_differ(self, nominal: Detector, shifted: Detector) -> bool:
        """Say whether the factors have to be looked up again under a shift."""
        if self.per == "jet" and shifted.jets is not nominal.jets:
            return True
        uses_features = self.per == "event" and not set(self.variables()).isdisjoint(BUILT_IN)
        return uses_features or super().may_differ(nominal, shifted)

    def factors(self, read: ReadEvents, changes: CorrectionInputs | None = None) -> Array:
        """Return each event's factor, with some `changes` to the inputs."""
        targets = Targets.of(read, self.per).where(self.where)
        each = self.looked_up(targets, changes)
        if self.efficiency:
            simulated = targets.formula(self.efficiency)
            if not ((simulated > 0) & (simulated < 1)).all():
                raise HwwbellError("the 'efficiency' of a jet is not between 0 and 1")
            each = tag_factor(targets.stored("btag") != 0, simulated, each * simulated)
        return targets.product_by_event(each)
