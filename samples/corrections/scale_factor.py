"""Corrections that are looked up for events, leptons or jets: factors on the weight, and vetoes."""

import math
from typing import Literal, Self

import numpy as np
import pydantic

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import Detector
from hwwbell.physics.expressions import Expression, names_in
from hwwbell.physics.features import BUILT_IN, JET_ETA, JET_PT
from hwwbell.physics.simulated import tag_factor
from hwwbell.samples.corrections.lookup import Correction, CorrectionInputs, Lookup
from hwwbell.samples.corrections.read_events import Per, ReadEvents, Targets

OF_A_WORKING_POINT = {"working_point", "flavor"}
"""The inputs that CMS's factors for a b-tagging working point have, and its shape factors lack."""
MEASURED = "measured"
PT_EDGES, ETA_EDGES = (30, 50, 70, 100, 140, 200, 300), (0.8, 1.6)
"""The inner edges of a measured map of efficiencies, in pT (GeV) and in |eta|."""
MAP_SHAPE = (3, len(PT_EDGES) + 1, len(ETA_EDGES) + 1)
"""A measured map has the axes flavour (light, charm, bottom), pT and |eta|."""
MOST_JETS = 4
"""Events with more jets than this are counted with those that have so many."""


def _cells(jets: Targets) -> Array:
    """Return each jet's cell in a measured map, as an index into its flattened values."""
    flavour = jets.formula("(flavour == 4) + 2 * (flavour == 5)").astype(int)
    eta = np.digitize(np.abs(jets.stored("eta")), ETA_EDGES)
    return np.ravel_multi_index((flavour, np.digitize(jets.pt, PT_EDGES), eta), MAP_SHAPE)


def _efficiency_map(tally: Array) -> Array:
    """Return the efficiency by flavour and cell, from the numbers of tagged jets and of all jets.

    A cell with k tagged jets of n gets (k + e) / (n + 1), where e = (K + 1/2) / (N + 1) is the
    efficiency of its whole flavour. So no cell is empty, and none has an efficiency of 0 or 1.
    """
    tagged, jets = tally.reshape(2, MAP_SHAPE[0], -1)
    of_flavour = (tagged.sum(axis=1) + 0.5) / (jets.sum(axis=1) + 1)
    return (tagged + of_flavour[:, None]) / (jets + 1)


def _jet_counts(targets: Targets) -> Array:
    """Return the number of jets above 30 GeV in each event of the batch, up to `MOST_JETS`."""
    jets = targets.read.detector.jets
    is_counted = (jets.pt > JET_PT) & (np.abs(jets.eta) < JET_ETA)
    return jets[is_counted].count(len(targets.read.detector)).clip(max=MOST_JETS)


class ScaleFactor(Correction):
    """A factor on the weight of each simulated event. The sum of weights stays as it is."""

    kind: Literal["scale_factor"]
    per: Per
    """What it is looked up for. The factors of an event's selected leptons, or jets, multiply."""
    where: Expression | None = None
    """A formula that says which events, leptons or jets get a factor; all by default."""
    efficiency: Expression | Lookup | None = None
    """For b-tagging at a working point, the jet's chance of a tag in simulation: a formula, a map
    with its own `file`, `name` and `inputs`, or `measured`. The last is the default for CMS's
    working points, and measures a map in pT, |eta| and flavour in each dataset."""
    keeps_yield: bool = False
    """Scale the factor so that it leaves each dataset's yield as it is, for each number of jets.
    CMS's shape factors for b-tagging need that."""

    @pydantic.model_validator(mode="after")
    def _keys_suit_each_other(self) -> Self:
        if self._efficiency and (self.per != "jet" or self.keeps_yield):
            raise ValueError("'efficiency' is for 'per: jet', and keeps the yield by itself")
        return self

    @property
    def _efficiency(self) -> str | Lookup | None:
        """The stated efficiency. A working point's factor needs one, unless it is for tags only."""
        is_for_tags = self.where and "btag" in names_in(self.where)
        needs_one = self.inputs.keys() >= OF_A_WORKING_POINT and not is_for_tags
        return self.efficiency or (MEASURED if needs_one else None)

    @property
    def lookups(self) -> list[Lookup]:
        """The factor's entry, and the map of the efficiency if one is given."""
        return [self, self.efficiency] if isinstance(self.efficiency, Lookup) else [self]

    @property
    def is_tallied(self) -> bool:
        """Whether the efficiency, or the change of the yield, is measured in each dataset."""
        return self.keeps_yield or self._efficiency == MEASURED

    def variables(self) -> list[str]:
        """Return the names in all formulas, some of which are columns of the event files."""
        formulas = [text for text in (self.where, self.efficiency) if isinstance(text, str)]
        return super().variables() + [name for text in formulas for name in names_in(text)]

    def may_differ(self, nominal: Detector, shifted: Detector) -> bool:
        """Say whether the factors have to be looked up again under a shift."""
        if self.per == "jet" and shifted.jets is not nominal.jets:
            return True
        uses_features = self.per == "event" and not set(self.variables()).isdisjoint(BUILT_IN)
        return uses_features or super().may_differ(nominal, shifted)

    def tally(self, read: ReadEvents, weight: Array) -> Array:
        """Return two rows of sums, whose ratio is the measured quantity.

        With `keeps_yield` these are the sums of |weight| without and with the factor, by the number
        of jets. Otherwise they are the numbers of tagged jets and of all jets, by cell of the map.
        """
        targets = Targets.of(read, self.per).where(self.where)
        if self.keeps_yield:
            cells, size = _jet_counts(targets), MOST_JETS + 1
            plain = np.abs(weight) * read.could_pass
            rows = [plain, plain * targets.product_by_event(self.looked_up(targets))]
        else:
            cells, size = _cells(targets), math.prod(MAP_SHAPE)
            rows = [targets.stored("btag") != 0, np.ones(len(targets))]
        return np.array([np.bincount(cells, row, size) for row in rows], float)

    def factors(
        self, read: ReadEvents, tally: Array, changes: CorrectionInputs | None = None
    ) -> Array:
        """Return each event's factor, with some `changes` to the inputs."""
        targets = Targets.of(read, self.per).where(self.where)
        each, efficiency = self.looked_up(targets, changes), self._efficiency
        if isinstance(efficiency, Lookup):
            simulated = efficiency.looked_up(targets)
        elif efficiency == MEASURED:
            simulated = _efficiency_map(tally).take(_cells(targets))
        elif efficiency:
            simulated = targets.formula(efficiency)
        if efficiency:
            if not ((simulated > 0) & (simulated < 1)).all():
                raise HwwbellError("the 'efficiency' of a jet is not between 0 and 1")
            each = tag_factor(targets.stored("btag") != 0, simulated, each * simulated)
        if not self.keeps_yield:
            return targets.product_by_event(each)
        undone = np.divide(tally[0], tally[1], out=np.ones(MOST_JETS + 1), where=tally[1] > 0)
        return targets.product_by_event(each) * undone[_jet_counts(targets)]


class Veto(Correction):
    """A map of the detector's bad parts. An event is dropped if the map is not 0, in data too."""

    kind: Literal["veto"]
    per: Per
    """What the map is looked up for. One lepton or jet in a bad part drops its event."""
    where: Expression | None = None
    """A formula that says which events, leptons or jets are looked up; all by default."""

    def corrects(self, is_data: bool) -> bool:
        """Say that a veto applies to recorded and simulated events alike."""
        return True

    def vetoed(self, read: ReadEvents) -> Array:
        """Return the mask of the events for which any value is not 0."""
        targets = Targets.of(read, self.per).where(self.where)
        return targets.product_by_event(self.looked_up(targets) == 0) == 0
