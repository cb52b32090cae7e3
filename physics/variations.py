"""Systematic variations of simulated events: shifts of what is measured, and changes of weight.

A variation alters the simulation, so it may use truth. What is then applied to it may not.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import pydantic

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import Detector, Objects
from hwwbell.physics.features import B_JET_ETA, Dileptons
from hwwbell.settings import Name, Positive, Settings

__all__ = [
    "BTagging",
    "Described",
    "LeptonEfficiency",
    "Shift",
    "Simulated",
    "Slope",
    "Variation",
    "Weights",
]

Fraction = Annotated[float, pydantic.Field(gt=0, lt=1)]
MAX_LEPTON_SHIFT = 0.1
SLOPE_SPAN = 100.0
SLOPE_END = 300.0


@dataclass(frozen=True)
class Simulated:
    """What only simulation knows about a batch of events."""

    true_met: tuple[Array, Array]
    true_pt: Array
    jets: Objects
    jet_flavour: Array
    weights: dict[str, Array]
    """Alternative event weights over the nominal one, by column."""

    def __getitem__(self, keep: Array) -> "Simulated":
        return Simulated(
            (self.true_met[0][keep], self.true_met[1][keep]),
            self.true_pt[keep],
            self.jets.of_events(keep),
            self.jet_flavour[keep[self.jets.event]],
            {name: values[keep] for name, values in self.weights.items()},
        )


class Described(Settings):
    """How a variation appears in the report."""

    label: str | None = None
    """What figures and tables call it; its name by default."""
    group: Literal["detector", "theory"] | None = None
    """Where its impact is counted. By default slopes, weights and files are `theory`."""


class Variation(Described):
    """What all variations of the nominal events have in common."""

    samples: tuple[Name, ...] | None = None
    """The samples that it applies to; all simulated ones by default."""


def _known(values: Array, what: str) -> Array:
    if not np.isfinite(values).all():
        raise HwwbellError(f"a variation needs the {what}, which these events lack")
    return values


def _scaled(objects: Objects, change: float, detector: Detector) -> tuple[Objects, Array, Array]:
    """The objects at another momentum scale, and the missing momentum that balances them."""
    gain, size = change * objects.pt, len(detector)
    return (
        replace(objects, pt=objects.pt + gain),
        detector.met_x - objects.total(gain * np.cos(objects.phi), size),
        detector.met_y - objects.total(gain * np.sin(objects.phi), size),
    )


class Shift(Variation):
    """A change of the detector's response. Events go through the selection and models again."""

    kind: Literal["lepton_scale", "jet_scale", "met_scale", "met_resolution"]
    size: Fraction
    """The relative change at one standard deviation."""
    lever: Annotated[float, pydantic.Field(ge=1, le=10)] = 3.0
    """Events are shifted by this many standard deviations, and the effect is scaled back.

    Few events change bins under a small shift, and a fit reads their noise as a constraint.
    """

    @pydantic.model_validator(mode="after")
    def _within_stored_range(self) -> "Shift":
        limit = MAX_LEPTON_SHIFT if self.kind == "lepton_scale" else 1
        if self.size * self.lever > limit:
            raise ValueError(f"'size' times 'lever' must not exceed {limit}")
        return self

    def apply(self, detector: Detector, simulated: Simulated, sign: int) -> Detector:
        """The events shifted up (+1) or down (-1)."""
        change = sign * self.size * self.lever
        if self.kind == "lepton_scale":
            leptons, x, y = _scaled(detector.leptons, change, detector)
            return Detector(leptons, detector.jets, x, y)
        if self.kind == "jet_scale":
            return Detector(detector.leptons, *_scaled(detector.jets, change, detector))
        x, y = detector.met_x, detector.met_y
        centre_x = centre_y = np.zeros_like(x)
        if self.kind == "met_resolution":
            centre_x, centre_y = (_known(part, "true MET") for part in simulated.true_met)
        return replace(
            detector, met_x=x + change * (x - centre_x), met_y=y + change * (y - centre_y)
        )


class LeptonEfficiency(Variation):
    """The part of the lepton efficiency that depends on pT: it falls as 1 / pT."""

    kind: Literal["lepton_efficiency"]
    size: Fraction
    """The relative change per lepton at 15 GeV."""

    def factor(self, events: Dileptons, simulated: Simulated, sign: int) -> Array:
        """The change of each event's weight."""
        change = sign * self.size * 15.0
        return (1 + change / events.leading_pt) * (1 + change / events.subleading_pt)


class BTagging(Variation):
    """The probability to tag b jets, or other jets."""

    kind: Literal["b_tagging", "mistagging"]
    size: Fraction
    """The relative change of the probability."""
    efficiency: Fraction
    """The nominal probability, which sets how the weight of untagged jets compensates."""

    def factor(self, events: Dileptons, simulated: Simulated, sign: int) -> Array:
        """The change of each event's weight."""
        jets, change = simulated.jets, sign * self.size
        chosen = (np.abs(simulated.jet_flavour) == 5) == (self.kind == "b_tagging")
        jets = jets[chosen & (np.abs(jets.eta) < B_JET_ETA)]
        untagged = max(1 - change * self.efficiency / (1 - self.efficiency), 1e-6)
        factors = np.where(jets.label != 0, 1 + change, untagged)
        return np.exp(jets.total(np.log(factors), len(events)))


class Slope(Variation):
    """A tilt of a spectrum, exp(size (x - pivot) / 100 GeV), that levels off at 300 GeV."""

    kind: Literal["pt_slope", "mll_slope"]
    """In the true pT of the Higgs boson, W pair, Z or top quarks; or in the dilepton mass."""
    size: Positive
    """The relative change per 100 GeV."""
    pivot: Positive = 50.0
    """Where the weight does not change, in GeV."""

    def factor(self, events: Dileptons, simulated: Simulated, sign: int) -> Array:
        """The change of each event's weight."""
        value = events.mll
        if self.kind == "pt_slope":
            # Without four decay leptons there is no true pT, and the measured one stands in.
            value = np.where(np.isnan(simulated.true_pt), events.pt_total, simulated.true_pt)
        return np.exp(sign * self.size * (np.minimum(value, SLOPE_END) - self.pivot) / SLOPE_SPAN)


class Weights(Variation):
    """Alternative event weights stored in the files, such as scale or PDF variations."""

    kind: Literal["weights"]
    up: str
    """A column of an event table, or `Weight[i]` in a Delphes file. It replaces the weight."""
    down: str | None = None
    """The same downwards; the mirror image of `up` by default."""

    def factor(self, events: Dileptons, simulated: Simulated, sign: int) -> Array:
        """The change of each event's weight."""
        if sign > 0:
            return simulated.weights[self.up]
        return simulated.weights[self.down] if self.down else 2 - simulated.weights[self.up]
