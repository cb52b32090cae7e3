"""Sums over a dataset's selected events, which some variations need and all are checked against."""

from dataclasses import dataclass, field, replace
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.physics.cuts import Preselection
from hwwbell.physics.features import JET_PT
from hwwbell.samples import record
from hwwbell.samples.corrections.read_events import ReadEvents

ENOUGH = 25
"""So many events or objects that all show a fault are no accident."""
NEAR = 1.1
"""An object is near a threshold if its pT lies between the threshold and this multiple of it."""
PLAUSIBLE = (0.4, 2.5)
"""No scale factor, and no variation at one standard deviation, changes a yield by more."""
MOST_ZEROS = 0.25
"""The largest share of a dataset's events to which a scale factor may give no weight."""

SumsByName = dict[str, list[float]]


def thresholds(preselection: Preselection) -> dict[str, float]:
    """Return the pT, in GeV, above which each kind of object is counted."""
    leptons = {"lepton": preselection.subleading_pt, "leading lepton": preselection.leading_pt}
    return leptons | {"jet": JET_PT}


def _added(first: SumsByName, second: SumsByName) -> SumsByName:
    both = first.keys() & second
    shared = {x: [a + b for a, b in zip(first[x], second[x], strict=True)] for x in both}
    return first | second | shared


@dataclass(frozen=True)
class Survey:
    """Counts and sums over some selected events. The surveys of several chunks add up."""

    events: int = 0
    without_true_met: int = 0
    without_true_pt: int = 0
    jets: int = 0
    jets_without_flavour: int = 0
    tags: SumsByName = field(default_factory=dict)
    """For `b` jets and `other` jets, the sums of |event weight| over tagged and untagged ones."""
    preselected: float = 0
    """The sum of the preselected events' weights."""
    reweighted: SumsByName = field(default_factory=dict)
    """By variation, that sum with each of the ratios that it stored."""
    factors: SumsByName = field(default_factory=dict)
    """By scale factor: the number of preselected events, the sum of their factors, and how many
    of those are 0."""
    near: SumsByName = field(default_factory=dict)
    """By kind of object, the number that lie just above its threshold."""
    softest: dict[str, float] = field(default_factory=dict)
    """By kind of object, the lowest pT that the files have, in GeV."""

    def __add__(self, other: "Survey") -> "Survey":
        both = self.softest | other.softest
        softest = {name: min(pt, self.softest.get(name, pt)) for name, pt in both.items()}
        sums: Any = {
            name: _added(own, vars(other)[name]) if type(own) is dict else own + vars(other)[name]
            for name, own in vars(replace(self, softest={})).items()
        }
        return Survey(**sums | {"softest": softest})

    @classmethod
    def of(cls, kept: ak.Array, has_jet_flavour: bool, uncut: ReadEvents) -> "Survey":
        """Count the `kept` events of a batch, and the objects near a threshold in all of it."""
        truth, weight = record.simulated(kept), np.abs(record.flat(kept["weight"]), dtype=float)
        tags = {}
        for name, b_jets in {"b": True, "other": False}.items():
            jets = truth.taggable_jets(b_jets=b_jets)
            tags[name] = np.bincount(jets.label == 0, weight[jets.event], 2).tolist()

        leptons = uncut.detector.leptons
        is_leading = np.diff(leptons.event, prepend=-1) != 0
        pts = {"lepton": leptons.pt, "leading lepton": leptons.pt[is_leading]}
        pts["jet"] = uncut.detector.jets.pt
        return cls(
            events=len(kept),
            without_true_met=int(np.isnan(truth.true_met[0]).sum()),
            without_true_pt=int(np.isnan(truth.true_pt).sum()),
            jets=len(truth.jets.pt),
            jets_without_flavour=0 if has_jet_flavour else len(truth.jets.pt),
            tags=tags,
            near={
                kind: [int(np.sum((pts[kind] >= low) & (pts[kind] < NEAR * low)))]
                for kind, low in thresholds(uncut.preselection).items()
            },
            softest={kind: float(pt.min()) for kind, pt in pts.items() if len(pt)},
        )

    def yield_ratios(self, variation: str) -> list[float]:
        """Return the change of the preselected yield under each ratio that a variation stored."""
        sums = self.reweighted.get(variation, [])
        return [each / self.preselected if self.preselected else 1.0 for each in sums]

    def true_pt_fault(self) -> str | None:
        """Say that the true pT is missing, if most of the events lack it."""
        if self.events < ENOUGH or self.without_true_pt <= self.events / 2:
            return None
        return (
            "has no true pT; store it, or write 'true_pt: measured' in the dataset if the pT of "
            "its leptons and MET together is that of the process"
        )

    def factor_fault(self) -> str | None:
        """Describe a scale factor that is plainly something else, such as a veto map."""
        for name, (events, total, zeros) in self.factors.items():
            if events >= ENOUGH and zeros > MOST_ZEROS * events:
                return f"{name} gives {zeros / events:.0%} of its events no weight"
            if events >= ENOUGH and not PLAUSIBLE[0] <= total / events <= PLAUSIBLE[1]:
                return f"{name} multiplies its weights by {total / events:.3g} on average"
        return None
