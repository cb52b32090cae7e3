"""Corrections of simulation from correctionlib files. A new kind is a module, and a name here."""

from typing import Annotated

import pydantic

from hwwbell.samples.corrections.jet_uncertainty import JetUncertainty
from hwwbell.samples.corrections.scale_factor import ScaleFactor

__all__ = ["AnyCorrection"]

AnyCorrection = Annotated[ScaleFactor | JetUncertainty, pydantic.Field(discriminator="kind")]
