"""The dilepton preselection, and cuts on named features."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pydantic

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Detector, Objects
from hwwbell.physics.features import FEATURES, SIGNED, Dileptons
from hwwbell.settings import Positive, Settings, suggestion

__all__ = [
    "Cuts",
    "Feature",
    "Preselected",
    "Preselection",
    "Window",
    "cut_steps",
    "overlap",
    "passes",
]

MARGIN = 0.9


def _ordered(window: tuple[float, float]) -> tuple[float, float]:
    if not window[0] < window[1]:
        raise ValueError("the lower edge must be below the upper edge")
    return window


def _known(name: str) -> str:
    if name not in FEATURES:
        raise ValueError(f"unknown feature; {suggestion(name, FEATURES)}")
    return name


Window = Annotated[tuple[float, float], pydantic.AfterValidator(_ordered)]
Feature = Annotated[str, pydantic.AfterValidator(_known)]
Cuts = dict[Feature, Window]
"""Features and the windows, low <= value < high, that they must all lie in."""


def cut_steps(events: Dileptons, cuts: Cuts) -> Columns:
    """The events left after each cut in turn, by a description of the cut."""
    steps, left = {}, np.ones(len(events), bool)
    for name, (low, high) in cuts.items():
        values = getattr(events, name)
        left = left & (values >= low) & (values < high)
        lower = f"{low:g} ≤ " if np.isfinite(low) and (low != 0 or name in SIGNED) else ""
        steps[lower + name + (f" < {high:g}" if np.isfinite(high) else "")] = left
    return steps


def passes(events: Dileptons, cuts: Cuts) -> Array:
    """The mask of the events that pass all `cuts`."""
    return [np.ones(len(events), bool), *cut_steps(events, cuts).values()][-1]


def overlap(first: Cuts, second: Cuts) -> bool:
    """Whether an event might pass both sets of cuts: no feature has windows that lie apart."""
    for name in first.keys() & second.keys():
        lows, highs = zip(first[name], second[name], strict=True)
        if max(lows) >= min(highs):
            return False
    return True


@dataclass(frozen=True)
class Preselected:
    """The outcome of the preselection."""

    steps: Columns
    """The mask of the events left after each requirement."""
    mask: Array
    events: Dileptons


class Preselection(Settings):
    """Exactly two leptons, an electron and a muon of opposite charge."""

    leading_pt: Positive = 22.0
    """Threshold of the harder lepton, in GeV."""
    subleading_pt: Positive = 15.0
    """Threshold above which leptons are counted, in GeV."""
    max_abs_eta: Positive = 2.5
    """Pseudorapidity within which leptons are counted."""

    def apply(self, detector: Detector) -> Preselected:
        """Select events and their lepton pairs."""
        size, leptons = len(detector), self._counted(detector.leptons)
        first, second = leptons.nth(0, size), leptons.nth(1, size)
        two = leptons.count(size) == 2
        opposite = two & ((first.label > 0) != (second.label > 0))
        hard = opposite & (first.pt > self.leading_pt)
        mask = hard & (first.label != -second.label)
        steps = {
            "two leptons": two,
            "opposite charge": opposite,
            "leading lepton pT": hard,
            "electron and muon": mask,
        }
        events = Dileptons(first, second, detector.jets, detector.met_x, detector.met_y)
        return Preselected(steps, mask, events[mask])

    def loosened(self) -> "Preselection":
        """The same with thresholds 10% lower, which leaves room to vary the momentum scale."""
        return Preselection(
            leading_pt=MARGIN * self.leading_pt,
            subleading_pt=MARGIN * self.subleading_pt,
            max_abs_eta=self.max_abs_eta,
        )

    def could_pass(self, leptons: Objects, events: int) -> Array:
        """The mask of the events that might pass with any momentum scale within 10%.

        Further leptons are no veto here, because they too can move across the threshold.
        """
        loose = self.loosened()
        leptons = loose._counted(leptons)

        def any_of(chosen: Array) -> Array:
            return np.bincount(leptons.event[chosen], minlength=events) > 0

        has = {pdg: any_of(leptons.label == pdg) for pdg in (11, -11, 13, -13)}
        pair = (has[11] & has[-13]) | (has[-11] & has[13])
        return pair & any_of(leptons.pt > loose.leading_pt)

    def has_two(self, leptons: Objects, events: int) -> Array:
        """A looser mask, of the events that might enter the cutflow."""
        return self.loosened()._counted(leptons).count(events) >= 2

    def _counted(self, leptons: Objects) -> Objects:
        inside = (leptons.pt > self.subleading_pt) & (np.abs(leptons.eta) < self.max_abs_eta)
        return leptons[np.flatnonzero(inside)]
