"""The events, leptons or jets of a batch that a correction is looked up for."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.expressions import evaluate
from hwwbell.physics.features import Dileptons
from hwwbell.physics.own_features import BUILT_IN, built_in
from hwwbell.samples import record
from hwwbell.samples.corrections.measured import Measured, as_objects
from hwwbell.samples.formats.columns import Batch
from hwwbell.samples.formats.layout import Layout
from hwwbell.samples.formats.values import Rows, event_values, split_index

__all__ = ["Per", "Read", "Targets"]

Per = Literal["event", "electron", "muon", "lepton", "jet"]
FLAVOURS = {"electron": [11], "muon": [13], "lepton": [11, 13]}
OBJECT_PARTS = ("pt", "eta", "phi", "pdg", "charge", "loose", "btag", "flavour")


@dataclass(frozen=True)
class Read:
    """A batch of a file, with what was measured in it."""

    path: str
    batch: Batch
    layout: Layout
    measured: Measured
    preselection: Preselection
    known: dict[str, Columns] = field(default_factory=dict, init=False, compare=False)
    """The rows of those `targets` that have been asked for."""

    def with_measured(self, measured: Measured, batch: Batch | None = None) -> "Read":
        """The same with other momenta, and the `batch` that they are from, if it is another.

        If the leptons stay, so does what follows from them.
        """
        other = replace(self, measured=measured, batch=self.batch if batch is None else batch)
        if measured.leptons is self.measured.leptons:
            vars(other).update(could_pass=self.could_pass, pair=self.pair)
        return other

    @cached_property
    def could_pass(self) -> Array:
        """The mask of the events that the selection keeps. Only they are corrected."""
        return self.preselection.could_pass(as_objects(self.measured.leptons), len(self.measured))

    @cached_property
    def pair(self) -> Columns:
        """The two hardest counted leptons of each event that could pass.

        One just below the threshold is selected only when shifted over it, so it is put there.
        """
        leptons, cuts = self.measured.leptons, self.preselection
        is_inside = np.abs(leptons["eta"]) < cuts.max_abs_eta
        leptons = record.rows(leptons, is_inside & self.could_pass[leptons["event"]])
        is_of_first_two = np.ones(len(leptons["event"]), bool)
        is_of_first_two[2:] = leptons["event"][2:] != leptons["event"][:-2]
        pair = record.rows(leptons, is_of_first_two)
        none_loose = {"loose": np.zeros(len(pair["pt"]), bool)}
        return none_loose | pair | {"pt": np.maximum(pair["pt"], cuts.subleading_pt)}

    @cached_property
    def dileptons(self) -> Dileptons:
        """The events that could pass, with those pairs."""
        both, kept = as_objects(self.pair), self.measured.detector()[self.could_pass]
        is_leading = np.arange(len(both.pt)) % 2 == 0
        return Dileptons(both[is_leading], both[~is_leading], kept.jets, kept.met_x, kept.met_y)

    def targets(self, per: Per) -> "Targets":
        """The rows of one kind in the events that could pass."""
        if per not in self.known:
            self.known[per] = self._rows(per)
        return Targets(self, "lepton" if per in FLAVOURS else per, self.known[per])

    def _rows(self, per: Per) -> Columns:
        if per == "event":
            event = np.flatnonzero(self.could_pass)
            return {"event": event, "position": np.arange(len(event))}
        if per == "jet":
            jets = self.measured.jets | {"position": np.arange(len(self.measured.jets["pt"]))}
            return record.rows(jets, self.could_pass.take(jets["event"]))
        leptons = record.rows(
            self.pair, np.isin(np.abs(self.pair["pdg"]), FLAVOURS[per], kind="sort")
        )
        return leptons | {"charge": -np.sign(leptons["pdg"])}


@dataclass(frozen=True)
class Targets:
    """Some events, leptons or jets, and what a formula can ask about them."""

    read: Read
    kind: str
    rows: Columns
    """An event has its `position` among `Read.dileptons`, and a jet among all of the batch."""

    def __len__(self) -> int:
        return len(self.rows["event"])

    def formula(self, text: str) -> Array:
        """Its value for each row."""
        return evaluate(text, self._value, len(self))

    def where(self, text: str | None) -> "Targets":
        """The rows for which a formula is true."""
        if text is None:
            return self
        return replace(self, rows=record.rows(self.rows, np.abs(self.formula(text)) > 0))

    def product_by_event(self, factors: Array) -> Array:
        """For each event of the batch, the product of its rows' `factors`."""
        products = np.ones(len(self.read.measured))
        np.multiply.at(products, self.rows["event"], factors)
        return products

    def _value(self, name: str) -> Array:
        if self.kind == "event" and name in BUILT_IN:
            return built_in(self.read.dileptons, name)[self.rows["position"]]
        if name in OBJECT_PARTS and name in self.rows:
            if name == "flavour" and not self.read.layout.has_jet_flavour:
                raise HwwbellError("has no true jet flavour")
            return self.rows[name]
        batch = self.read.batch
        column, index = split_index(batch.table, name)
        if self.kind == "event" or index is not None or batch[column].ndim == 1:
            return event_values(batch, name)[self.rows["event"]]
        return self._object_column(column)

    def _object_column(self, column: str) -> Array:
        layout, collections = self.read.layout, np.unique(self.rows["collection"])
        references = layout.collections.get(self.kind, ())
        if not len(collections):
            return np.zeros(0)
        if not references or len(collections) > 1:
            raise HwwbellError(
                f"column '{column}' cannot be matched to each {self.kind}; use pt, eta and phi, or "
                "write a correction for each flavour"
            )
        batch, reference = self.read.batch, references[collections[0]]
        values = Rows.at(batch, reference, self.rows["row"]).raw(column)
        if column.lower() in layout.momentum_columns:  # so that `Jet_pt` is `pt`, in its own units
            return values * (self.rows["pt"] / self.rows["stored_pt"])
        return values
