"""Systematic variations of simulated events: shifts of what is measured, and changes of weight.

A variation alters the simulation, so it may use truth. What is then applied to it may not.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Protocol

import numpy as np
import pydantic

from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import Detector, Objects
from hwwbell.physics.expressions import NUMBER_AS_TEXT
from hwwbell.physics.features import B_JET_ETA, Dileptons
from hwwbell.physics.pt_weights import PtWeights
from hwwbell.settings import Name, Settings

__all__ = [
    "BTagging",
    "Described",
    "LeptonEfficiency",
    "PeriodName",
    "PtShape",
    "Rate",
    "Reweighting",
    "Shift",
    "Simulated",
    "Slope",
    "Survey",
    "Variation",
    "Weights",
    "rescaled",
]

PeriodName = Annotated[Name, NUMBER_AS_TEXT]
Fraction = Annotated[float, pydantic.Field(gt=0, lt=1)]
MAX_LEPTON_SHIFT = 0.1
REFERENCE_LEPTON_PT = 15.0  # GeV
SLOPE_SPAN = 100.0  # GeV
SLOPE_END = 300.0  # GeV
B_QUARK = 5
TINY = 1e-6
"""Stands for a probability of zero, whose logarithm and inverse do not exist."""


@dataclass(frozen=True)
class Simulated:
    """What only simulation knows about a batch of events."""

    true_met: tuple[Array, Array]
    true_pt: Array
    jets: Objects
    jet_flavour: Array
    weights: dict[str, Array]
    """Alternative event weights over the nominal one, by column."""
    shifted: dict[str, Detector] = field(default_factory=dict)
    """The same events under the shifts that were worked out while their file was read."""
    jet_uncertainties: dict[str, Array] = field(default_factory=dict)
    """The relative uncertainty of each jet's pT, by the name of its correction."""

    def __getitem__(self, keep: Array) -> "Simulated":
        index, of_jets = np.flatnonzero(keep), keep[self.jets.event]
        return Simulated(
            (self.true_met[0][keep], self.true_met[1][keep]),
            self.true_pt[keep],
            self.jets.of_events(keep),
            self.jet_flavour[of_jets],
            {name: values.take(index) for name, values in self.weights.items()},
            {name: events[keep] for name, events in self.shifted.items()},
            {name: values[of_jets] for name, values in self.jet_uncertainties.items()},
        )

    def pt_of_process(self, events: Dileptons) -> Array:
        """The true pT. Without four decay leptons there is none, and the measured one stands in."""
        return np.where(np.isnan(self.true_pt), events.pt_total, self.true_pt)

    def taggable_jets(self, *, b_jets: bool) -> Objects:
        """The true b jets, or all others, within the tracker."""
        is_b = np.abs(self.jet_flavour) == B_QUARK
        return self.jets[(is_b == b_jets) & (np.abs(self.jets.eta) < B_JET_ETA)]


class Described(Settings):
    """What variations of every kind have."""

    label: str | None = None
    """What figures and tables call it; its name by default."""
    group: Literal["detector", "theory"] | None = None
    """Where its impact is counted. By default slopes, weights and files are `theory`."""
    correlated: bool = True
    """Whether it is the same in all periods. If not, it becomes one NAME_PERIOD for each."""


class Variation(Described):
    """What all variations of the nominal events have in common."""

    samples: Annotated[tuple[Name, ...], pydantic.Field(min_length=1)] | None = None
    """The samples that it applies to; all simulated events by default. Slopes, rates and weights
    also change the data in a data-driven background that is named here."""
    periods: Annotated[tuple[PeriodName, ...], pydantic.Field(min_length=1)] | None = None
    """The periods that it applies to; all by default."""

    def applies_to(self, sample: str) -> bool:
        """Whether the variation is meant for that signal or background."""
        return self.samples is None or sample in self.samples

    @property
    def changes_data(self) -> bool:
        """Whether it changes the recorded events of the data-driven backgrounds that it names."""
        return self.samples is not None and isinstance(self, Slope | PtShape | Weights | Rate)


def rescaled(
    objects: Objects, change: float | Array, detector: Detector
) -> tuple[Objects, Array, Array]:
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
            leptons, met_x, met_y = rescaled(detector.leptons, change, detector)
            return replace(detector, leptons=leptons, met_x=met_x, met_y=met_y)
        if self.kind == "jet_scale":
            jets, met_x, met_y = rescaled(detector.jets, change, detector)
            return replace(detector, jets=jets, met_x=met_x, met_y=met_y)
        # A scale stretches the missing momentum, and a resolution its distance from the truth.
        centre_x, centre_y = simulated.true_met if self.kind == "met_resolution" else (0, 0)
        met_x = detector.met_x + change * (detector.met_x - centre_x)
        met_y = detector.met_y + change * (detector.met_y - centre_y)
        return replace(detector, met_x=met_x, met_y=met_y)


class LeptonEfficiency(Variation):
    """The part of the lepton efficiency that depends on pT: it falls as 1 / pT."""

    kind: Literal["lepton_efficiency"]
    size: Fraction
    """The relative change per lepton at 15 GeV."""

    def factor(self, events: Dileptons, simulated: Simulated, sign: int) -> Array:
        """The change of each event's weight."""
        change = sign * self.size * REFERENCE_LEPTON_PT
        return (1 + change / events.leading_pt) * (1 + change / events.subleading_pt)


class BTagging(Variation):
    """The probability to tag b jets, or other jets."""

    kind: Literal["b_tagging", "mistagging"]
    size: Fraction
    """The relative change of the probability."""
    efficiency: Fraction | None = None
    """The nominal probability, which sets how the weight of untagged jets compensates. By default
    it is measured in each dataset's events; state it if they were skimmed by their tags."""

    def measured_in(self, survey: "Survey") -> "BTagging":
        """The same with the `efficiency` of the surveyed events, unless one is stated."""
        jets = survey.b_jets if self.kind == "b_tagging" else survey.other_jets
        return self if self.efficiency else self.model_copy(update={"efficiency": jets.rate()})

    def factor(self, events: Dileptons, simulated: Simulated, sign: int) -> Array:
        """The change of each event's weight: a product over its jets of this flavour.

        If the probability goes from e to e', a tagged jet gives e' / e and an untagged one
        (1 - e') / (1 - e). On average that is 1, so events only move between categories.
        """
        assert self.efficiency is not None, "call measured_in first"
        jets = simulated.taggable_jets(b_jets=self.kind == "b_tagging")
        varied = min(self.efficiency * (1 + sign * self.size), 1)
        tagged = varied / self.efficiency
        untagged = max((1 - varied) / (1 - self.efficiency), TINY)
        factors = np.where(jets.label != 0, tagged, untagged)
        return np.exp(jets.total(np.log(factors), len(events)))


class Slope(Variation):
    """A tilt of a spectrum, exp(size (x - pivot) / 100 GeV), that levels off at 300 GeV."""

    kind: Literal["pt_slope", "mll_slope"]
    """In the true pT of the Higgs boson, W pair, Z or top quarks; or in the dilepton mass."""
    size: Annotated[float, pydantic.Field(gt=0, le=5)]
    """The relative change per 100 GeV."""
    pivot: Annotated[float, pydantic.Field(gt=0, le=1000)] = 50.0
    """Where the weight does not change, in GeV."""

    def factor(self, events: Dileptons, simulated: Simulated, sign: int) -> Array:
        """The change of each event's weight."""
        value = simulated.pt_of_process(events) if self.kind == "pt_slope" else events.mll
        return np.exp(sign * self.size * (np.minimum(value, SLOPE_END) - self.pivot) / SLOPE_SPAN)


class PtShape(Variation):
    """Another spectrum of the true pT, such as that of a second generator or shower."""

    kind: Literal["pt_weights"]
    up: PtWeights
    """The other spectrum over the nominal one. Downwards, the weights are divided by it."""

    def factor(self, events: Dileptons, simulated: Simulated, sign: int) -> Array:
        """The change of each event's weight."""
        return self.up.at(simulated.pt_of_process(events)) ** sign


class Rate(Variation):
    """The same change of every event's weight, such as that of one period's luminosity."""

    kind: Literal["rate"]
    size: Fraction
    """The relative change."""

    def factor(self, events: Dileptons, simulated: Simulated, sign: int) -> Array:
        """The change of each event's weight."""
        return np.full(len(events), 1 + sign * self.size)


class Weights(Variation):
    """Alternative event weights stored in the files, such as scale or PDF variations."""

    kind: Literal["weights"]
    up: str
    """A column, or `NAME[i]` in a column of lists. Where the format does not define what it means,
    `reading: weight_columns` says."""
    down: str | None = None
    """The same downwards; the mirror image of `up` by default."""

    def factor(self, events: Dileptons, simulated: Simulated, sign: int) -> Array:
        """The change of each event's weight."""
        if sign > 0:
            return simulated.weights[self.up]
        return simulated.weights[self.down] if self.down else 2 - simulated.weights[self.up]


class Reweighting(Protocol):
    """A variation that changes only the weight of an event."""

    def factor(self, events: Dileptons, simulated: Simulated, sign: int) -> Array:
        """The change of each event's weight, up (+1) or down (-1)."""


@dataclass(frozen=True)
class TagCounts:
    """Sums of event weights over jets."""

    tagged: float = 0
    untagged: float = 0

    def __add__(self, other: "TagCounts") -> "TagCounts":
        return TagCounts(self.tagged + other.tagged, self.untagged + other.untagged)

    def rate(self) -> float:
        """The share of the jets that is tagged, strictly between 0 and 1.

        The odds are rounded to three digits, so that the order of the sums does not matter.
        """
        odds = self.tagged / self.untagged if self.untagged else np.inf
        odds = float(f"{np.clip(odds, TINY, 1 / TINY):.3g}")
        return odds / (1 + odds)


@dataclass(frozen=True)
class Survey:
    """What some events offer to the variations. Those of several chunks add up."""

    without_true_met: int = 0
    """The number of such events."""
    jets: int = 0
    """Their number."""
    b_jets: TagCounts = TagCounts()
    other_jets: TagCounts = TagCounts()
    preselected: float = 0
    """The sum of the preselected events' weights."""
    reweighted: dict[str, float] = field(default_factory=dict)
    """The same for each alternative weight."""

    @classmethod
    def of(cls, simulated: Simulated, weight: Array) -> "Survey":
        """That of events with these weights, whose signs have no bearing on the tagging."""

        def counts(jets: Objects) -> TagCounts:
            size, is_tagged = np.abs(weight[jets.event], dtype=float), jets.label != 0
            return TagCounts(float(size[is_tagged].sum()), float(size[~is_tagged].sum()))

        return cls(
            without_true_met=int(np.sum(~np.isfinite(simulated.true_met[0]))),
            jets=len(simulated.jets.pt),
            b_jets=counts(simulated.taggable_jets(b_jets=True)),
            other_jets=counts(simulated.taggable_jets(b_jets=False)),
        )

    def __add__(self, other: "Survey") -> "Survey":
        names = vars(self).keys() - {"reweighted"}
        both = self.reweighted, other.reweighted
        reweighted = {name: sum(own.get(name, 0.0) for own in both) for name in both[0] | both[1]}
        sums = {name: getattr(self, name) + getattr(other, name) for name in names}
        return Survey(**sums, reweighted=reweighted)
