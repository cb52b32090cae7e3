"""Corrections from correctionlib files. A new kind is a class in a module, and a name here."""

from typing import Annotated

import pydantic

from hwwbell.samples.corrections.fake_factor import FakeFactor
from hwwbell.samples.corrections.jet_energy import JetEnergy, JetResolution, JetUncertainty
from hwwbell.samples.corrections.scale_factor import ScaleFactor, Veto

__all__ = ["AnyCorrection"]

AnyCorrection = Annotated[
    ScaleFactor | Veto | JetEnergy | JetResolution | JetUncertainty | FakeFactor,
    pydantic.Field(discriminator="kind"),
]
