"""The events, leptons or jets of a batch that a correction is looked up for."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.physics.expressions import evaluate
from hwwbell.physics.features import BUILT_IN
from hwwbell.samples.corrections.read_events import ReadEvents
from hwwbell.samples.formats.values import RowView, event_values, split_index

__all__ = ["FLAVOURS", "Per", "Targets"]

Per = Literal["event", "electron", "muon", "lepton", "jet"]
FLAVOURS = {"electron": [11], "muon": [13], "lepton": [11, 13]}
OBJECT_PARTS = {
    "lepton": ("eta", "phi", "pdg", "charge", "loose"),
    "jet": ("eta", "phi", "btag", "flavour"),
}
"""The names by which a formula asks about an object, beside its `pt`."""


@dataclass(frozen=True)
class Targets:
    """Some events, leptons or jets of a batch, with a row for each, on which formulas work."""

    read: ReadEvents
    kind: str
    """`event`, `lepton` or `jet`."""
    event: Array
    """The event of each row, counted from the start of the batch."""
    position: Array
    """The place of each row in `read.dileptons`, `read.pair` or `read.detector.jets`."""
    pt: Array
    """The pT of each lepton or jet in GeV, with the corrections and shifts so far."""

    @classmethod
    def of(cls, read: ReadEvents, per: Per) -> "Targets":
        """Return the rows of one kind in the events that could pass the preselection."""
        if per == "event":
            event = np.flatnonzero(read.could_pass)
            return cls(read, per, event, np.arange(len(event)), np.zeros(len(event)))
        if per == "jet":
            objects, kind = read.detector.jets, "jet"
            position = np.flatnonzero(read.could_pass.take(objects.event))
        else:
            objects, kind = read.pair, "lepton"
            position = np.flatnonzero(np.isin(np.abs(objects.label), FLAVOURS[per], kind="sort"))
        return cls(read, kind, objects.event.take(position), position, objects.pt.take(position))

    def __len__(self) -> int:
        return len(self.event)

    def formula(self, text: str) -> Array:
        """Return the value of a formula for each row."""
        return evaluate(text, self._value, len(self))

    def where(self, text: str | None) -> "Targets":
        """Return the rows for which a formula is true, or all rows if there is no formula."""
        if text is None:
            return self
        return self[np.flatnonzero(np.abs(self.formula(text)) > 0)]

    def __getitem__(self, rows: Array) -> "Targets":
        return replace(self, event=self.event[rows], position=self.position[rows], pt=self.pt[rows])

    def product_by_event(self, factors: Array) -> Array:
        """Return, for each event of the batch, the product of the `factors` of its rows."""
        products = np.ones(len(self.read.detector))
        np.multiply.at(products, self.event, factors)
        return products

    def stored(self, part: str) -> Array:
        """Return a part of each lepton or jet, such as its `eta`, as the reader gave it."""
        objects = self.read.detector.jets if self.kind == "jet" else self.read.pair
        return self.read.stored[self.kind][part].take(objects.origins.take(self.position))

    def _value(self, name: str) -> Array:
        if self.kind == "event":
            if name in BUILT_IN:
                return self.read.dileptons.value(name)[self.position]
        elif name == "pt":
            return self.pt
        elif name in OBJECT_PARTS[self.kind]:
            if name == "flavour" and not self.read.file.layout.has_jet_flavour:
                raise HwwbellError("has no true jet flavour")
            return -np.sign(self.stored("pdg")) if name == "charge" else self.stored(name)

        batch = self.read.batch
        column, index = split_index(batch.table, name)
        if self.kind == "event" or index is not None or batch[column].ndim == 1:
            return event_values(batch, name)[self.event]
        return self._object_column(column)

    def _object_column(self, column: str) -> Array:
        """Return each object's own value in a column of its collection, such as `Jet_area`."""
        layout, collections = self.read.file.layout, np.unique(self.stored("collection"))
        references = layout.collections.get(self.kind, ())
        if not len(collections):
            return np.zeros(0)
        if not references or len(collections) > 1:
            raise HwwbellError(
                f"column '{column}' cannot be matched to each {self.kind}; use pt, eta and phi, or "
                "write a correction for each flavour"
            )
        rows = RowView.at(self.read.batch, references[collections[0]], self.stored("row"))
        if column.lower() in layout.momentum_columns:  # so that `Jet_pt` is `pt`, in its own units
            return rows.raw(column) * (self.pt / self.stored("pt"))
        return rows.raw(column)
