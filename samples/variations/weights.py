"""Variations of the weight that are formulas of each event."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import pydantic

from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.features import Dileptons
from hwwbell.physics.simulated import PtWeights, Simulated, tag_factor
from hwwbell.samples.variations.kinds import SIGNS, Fraction, OtherWeights
from hwwbell.samples.variations.survey import Survey

REFERENCE_LEPTON_PT = 15.0  # GeV
SLOPE_SPAN = 100.0  # GeV
SLOPE_END = 300.0  # GeV
TINY = 1e-6
"""This stands for a probability of zero, whose logarithm and inverse do not exist."""


class LeptonEfficiency(OtherWeights):
    """The part of the lepton efficiency that depends on pT: it falls as 1 / pT."""

    kind: Literal["lepton_efficiency"]
    size: Fraction
    """The relative change per lepton at 15 GeV."""

    def factor(self, events: Dileptons, truth: Simulated, sign: int) -> Array:
        """Return the product over both leptons of 1 + sign x size x 15 GeV / pT."""
        change = sign * self.size * REFERENCE_LEPTON_PT
        return (1 + change / events.leading_pt) * (1 + change / events.subleading_pt)


class BTagging(OtherWeights):
    """The probability to tag b jets, or other jets."""

    kind: Literal["b_tagging", "mistagging"]
    size: Fraction
    """The relative change of the probability."""
    efficiency: Fraction | None = None
    """The nominal probability, which sets how the weight of untagged jets compensates. By default
    it is measured in each dataset's events; state it if they were skimmed by their tags."""

    def measured(self, name: str, survey: Survey) -> list[float]:
        """Return the share of the jets of this flavour that is tagged, unless that is stated.

        The odds are rounded to three digits, so that the order of the sums does not matter.
        """
        if self.efficiency:
            return []
        tagged, untagged = survey.tags.get("b" if self.kind == "b_tagging" else "other", (0, 0))
        odds = float(f"{np.clip(tagged / untagged if untagged else np.inf, TINY, 1 / TINY):.3g}")
        return [odds / (1 + odds)]

    def factors(
        self, events: Dileptons, truth: Simulated, stored: Sequence[Array], measured: list[float]
    ) -> Sequence[Array]:
        """Return the product of `tag_factor` over each event's jets of this flavour, per side."""
        jets = truth.taggable_jets(b_jets=self.kind == "b_tagging")
        efficiency = self.efficiency or measured[0]
        sides = (
            tag_factor(jets.label != 0, efficiency, efficiency * (1 + x * self.size)) for x in SIGNS
        )
        return [np.exp(jets.total(np.log(side.clip(TINY)), len(events))) for side in sides]

    def fault(self, name: str, survey: Survey, preselection: Preselection) -> str | None:
        """Say so if the variation would change the weight of jets of unknown flavour."""
        if survey.jets_without_flavour and (self.efficiency or not self.lacks(survey)):
            return "has no true jet flavour; store it (a column map calls it 'jets: flavour')"
        return None

    def lacks(self, survey: Survey) -> str | None:
        """Say so if no jet is tagged."""
        return None if any(tagged for tagged, _ in survey.tags.values()) else "tags"


class Slope(OtherWeights):
    """A tilt of a spectrum, exp(size (x - pivot) / 100 GeV), that levels off at 300 GeV."""

    kind: Literal["pt_slope", "mll_slope"]
    """In the true pT of the Higgs boson, W pair, Z or top quarks; or in the dilepton mass."""
    size: Annotated[float, pydantic.Field(gt=0, le=5)]
    """The relative change per 100 GeV."""
    pivot: Annotated[float, pydantic.Field(gt=0, le=1000)] = 50.0
    """Where the weight does not change, in GeV."""

    default_group, suits_data, tilts_a_spectrum = "theory", True, True

    def factor(self, events: Dileptons, truth: Simulated, sign: int) -> Array:
        """Return the tilt of each event's weight. An event without a true pT keeps its weight."""
        value = truth.true_pt if self.kind == "pt_slope" else events.mll
        distance = np.nan_to_num(np.minimum(value, SLOPE_END) - self.pivot)
        return np.exp(sign * self.size * distance / SLOPE_SPAN)

    def fault(self, name: str, survey: Survey, preselection: Preselection) -> str | None:
        """Say so if the tilt is in a true pT that the events lack."""
        return survey.true_pt_fault() if self.kind == "pt_slope" else None


class PtShape(OtherWeights):
    """Another spectrum of the true pT, such as that of a second generator or shower."""

    kind: Literal["pt_weights"]
    up: PtWeights
    """The other spectrum over the nominal one. Downwards, the weights are divided by it."""

    default_group, suits_data, tilts_a_spectrum = "theory", True, True

    def factor(self, events: Dileptons, truth: Simulated, sign: int) -> Array:
        """Return the ratio of the spectra at each event's true pT, or its inverse."""
        return self.up.at(truth.true_pt) ** sign

    def fault(self, name: str, survey: Survey, preselection: Preselection) -> str | None:
        """Say so if the events lack a true pT."""
        return survey.true_pt_fault() if self.up.depends_on_pt else None


class Rate(OtherWeights):
    """One change for the weight of every event, such as that of one period's luminosity."""

    kind: Literal["rate"]
    size: Fraction
    """The relative change."""

    suits_data = True

    def factor(self, events: Dileptons, truth: Simulated, sign: int) -> Array:
        """Return 1 + sign x size for each event."""
        return np.full(len(events), 1 + sign * self.size)
