"""Variations that are worked out while a file is read, from its columns or from a correction."""

import json
from dataclasses import replace
from typing import Annotated, Any, Literal

import pydantic

from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import Detector
from hwwbell.physics.expressions import NUMBER_AS_TEXT
from hwwbell.physics.features import Dileptons
from hwwbell.physics.variations import Simulated, Variation, rescaled
from hwwbell.settings import Name

__all__ = [
    "CorrectionInputs",
    "JetShift",
    "ObjectShift",
    "ScaleFactorShift",
    "StoredShift",
    "weight_under_shift",
]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


CorrectionInputs = dict[str, Annotated[str, NUMBER_AS_TEXT]]
"""By the name that a correction's file gives each input: its text, or a formula for a number."""


def weight_under_shift(name: str, sign: int) -> str:
    """The name of the weight whose scale factors are looked up under one side of a shift."""
    return json.dumps(["weight under", name, sign])


class FromFile(Variation):
    """A variation for which something is stored beside each selected event."""

    def field(self, sign: int) -> str:
        """The name under which a side is stored: all that defines it."""
        return json.dumps([self.model_dump(exclude=set(Variation.model_fields)), sign])


class ScaleFactorShift(FromFile):
    """The uncertainty of a scale or fake factor: the same correction with other inputs."""

    kind: Literal["scale_factor"]
    correction: Annotated[
        tuple[Name, ...], pydantic.BeforeValidator(_as_list), pydantic.Field(min_length=1)
    ]
    """A name under `corrections`, or several that vary together."""
    up: Annotated[CorrectionInputs, pydantic.Field(min_length=1)]
    """The inputs that differ from the correction's own, such as `{ValType: sfup}`."""
    down: Annotated[CorrectionInputs, pydantic.Field(min_length=1)]
    """The same downwards."""

    @property
    def changes_data(self) -> bool:
        """It does wherever its correction applies to data, as a fake factor does."""
        return True

    def factor(self, events: Dileptons, simulated: Simulated, sign: int) -> Array:
        """The change of each event's weight."""
        return simulated.weights[self.field(sign)]


class ObjectShift(FromFile):
    """Other leptons, jets and missing momentum, which go through the selection and models again."""

    def apply(self, detector: Detector, simulated: Simulated, sign: int) -> Detector:
        """The events shifted up (+1) or down (-1)."""
        raise NotImplementedError


class StoredShift(ObjectShift):
    """Shifted momenta that the files hold in further columns."""

    kind: Literal["stored_shift"]
    up: Annotated[dict[str, str], pydantic.Field(min_length=1)]
    """For each column of a momentum, the column or formula that replaces it, such as
    `{Jet_pt: Jet_pt_jesTotalUp}` or `{jet_pt: jet_pt + jet_pt_syst}`.
    Unless a column of the missing momentum is among them, that is shifted to keep the balance."""
    down: Annotated[dict[str, str], pydantic.Field(min_length=1)]
    """The same downwards."""

    def apply(self, detector: Detector, simulated: Simulated, sign: int) -> Detector:
        """The events shifted up (+1) or down (-1)."""
        return replace(simulated.shifted[self.field(sign)], columns=detector.columns)


class JetShift(ObjectShift):
    """Each jet's pT moved by its uncertainty, and the missing momentum with it."""

    kind: Literal["jet_uncertainty"]
    correction: Name
    """A name under `corrections`, of the kind `jet_uncertainty`."""

    def apply(self, detector: Detector, simulated: Simulated, sign: int) -> Detector:
        """The events with pT x (1 + uncertainty) for each jet (+1), or with the minus sign (-1)."""
        change = sign * simulated.jet_uncertainties[self.correction]
        jets, met_x, met_y = rescaled(detector.jets, change, detector)
        return replace(detector, jets=jets.hardest_first(), met_x=met_x, met_y=met_y)
