"""A batch of events that is still tied to its file, so that formulas can ask for any column.

`ReadEvents` is the batch. `Targets` are its events, leptons or jets that a correction is looked up
for.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.detector import Detector, Objects
from hwwbell.physics.expressions import evaluate
from hwwbell.physics.features import BUILT_IN, Dileptons
from hwwbell.samples import record
from hwwbell.samples.formats.columns import Batch
from hwwbell.samples.formats.values import RowView, event_values, split_index
from hwwbell.samples.sources import OpenFile

KINDS = {"lepton": "leptons", "jet": "jets"}
"""The record's word for each kind of object, with the `Detector`'s."""
MAX_ROWS = 2**40
"""More objects than a batch has, so that collection x MAX_ROWS + row tells them all apart."""


def _stored_columns(events: ak.Array, kind: str) -> Columns:
    """Return the record's leptons or jets as flat columns, with each one's place in the file."""
    objects = record.object_columns(events, kind)
    count = len(objects["pt"])  # in hwwbell's own tables, the record is the file
    places = {"collection": np.zeros(count, int), "row": np.arange(count)}
    return places | {"loose": np.zeros(count, bool)} | objects


def _replacement(batch: Batch, column: str, given: str) -> ak.Array:
    """Return what stands for `column`: the column `given`, or that formula of like columns."""
    if given in batch.table:
        return batch[given]
    rows = RowView.at(batch, column)
    values = rows.formula(given)
    return ak.Array(values) if batch[column].ndim == 1 else record.lists(values, rows.counts)


@dataclass(frozen=True)
class ReadEvents:
    """The events of one batch of an open file, with the momenta that they have at some step."""

    file: OpenFile
    batch: Batch
    preselection: Preselection
    stored: dict[str, Columns]
    """The leptons and the jets as the reader gave them, under `lepton` and `jet`."""
    detector: Detector
    """The objects as they are now. The `origin` of each is its row in `stored`."""

    @classmethod
    def of(
        cls, file: OpenFile, batch: Batch, events: ak.Array, preselection: Preselection
    ) -> "ReadEvents":
        """Tie the record `events` to the `batch` that it was converted from."""
        detector = record.detector(events)
        traced = {name: getattr(detector, name).traced() for name in KINDS.values()}
        stored = {kind: _stored_columns(events, kind) for kind in KINDS}
        return cls(file, batch, preselection, stored, replace(detector, **traced))

    def moved_to(self, detector: Detector) -> "ReadEvents":
        """Return the batch with other momenta. What follows from unmoved leptons is kept."""
        other = replace(self, detector=detector)
        if detector.leptons is self.detector.leptons:
            vars(other).update(could_pass=self.could_pass, pair=self.pair)
        return other

    @cached_property
    def could_pass(self) -> Array:
        """The mask of the events that the selection keeps. Only they are corrected."""
        return self.preselection.could_pass(self.detector.leptons, len(self.detector))

    @cached_property
    def pair(self) -> Objects:
        """The two hardest leptons within the acceptance, of each event that could pass.

        A lepton just below the threshold is selected only when shifted over it, so it is put there.
        """
        leptons, cuts = self.detector.leptons, self.preselection
        leptons = leptons[(np.abs(leptons.eta) < cuts.max_abs_eta) & self.could_pass[leptons.event]]
        is_of_first_two = np.ones(len(leptons.event), bool)
        is_of_first_two[2:] = leptons.event[2:] != leptons.event[:-2]
        pair = leptons[is_of_first_two]
        return replace(pair, pt=np.maximum(pair.pt, cuts.subleading_pt))

    @cached_property
    def dileptons(self) -> Dileptons:
        """The events that could pass, each with its `pair`."""
        kept, is_leading = self.detector[self.could_pass], np.arange(len(self.pair.pt)) % 2 == 0
        leading, subleading = self.pair[is_leading], self.pair[~is_leading]
        return Dileptons(leading, subleading, kept.jets, kept.met_x, kept.met_y)

    @property
    def has_moving_requirements(self) -> bool:
        """Whether `reading` has requirements on momenta, which are still to be applied."""
        return self.batch.with_places and any(self.file.layout.identifications.values())

    def identified(self) -> "ReadEvents":
        """Return the batch without the objects whose present pT fails the requirements on it."""
        kept = {}
        for kind, required in self.file.layout.identifications.items():
            if required and self.batch.with_places:
                objects = getattr(self.detector, KINDS[kind])
                stored = {
                    part: own.take(objects.origins) for part, own in self.stored[kind].items()
                }
                rejected = np.any([x.rejects(self.batch, stored, objects.pt) for x in required], 0)
                kept[KINDS[kind]] = objects[~rejected] if rejected.any() else objects
        return self.moved_to(replace(self.detector, **kept)) if kept else self

    def columns(self, kind: str) -> Columns:
        """Return the present leptons or jets as flat columns, with all parts that are stored."""
        objects = getattr(self.detector, KINDS[kind])
        columns = {part: values[objects.origins] for part, values in self.stored[kind].items()}
        del columns["loose"]
        loose = {} if objects.loose is None else {"loose": objects.loose}
        return columns | loose | {"pt": objects.pt}

    def places(self, kind: str) -> Array:
        """Return a number for each present lepton or jet that names its place in the file."""
        origins = getattr(self.detector, KINDS[kind]).origins
        collection, row = (self.stored[kind][part][origins] for part in ("collection", "row"))
        return collection.astype(np.int64) * MAX_ROWS + row

    def matched(self, other: "ReadEvents", kind: str) -> tuple[Array, Array]:
        """Return the positions, here and in `other`, of the leptons or jets that both have."""
        own, theirs = self.places(kind), other.places(kind)
        return np.intersect1d(own, theirs, assume_unique=True, return_indices=True)[1:]

    def sharing(self, other: "ReadEvents") -> "ReadEvents":
        """Return the batch with the very leptons or jets of `other` wherever they are equal.

        Whatever was worked out for those objects is then not worked out again.
        """
        equal = {
            name: getattr(other.detector, name)
            for name in KINDS.values()
            if getattr(self.detector, name).equals(getattr(other.detector, name))
        }
        detector = replace(self.detector, **equal)
        shared = other.moved_to(detector)
        vars(shared).update(batch=self.batch, stored=self.stored)
        return shared

    def with_columns(self, replacements: dict[str, str]) -> "ReadEvents":
        """Read the batch again, with other columns or formulas in the place of some momenta.

        Unless a column of the missing momentum is replaced too, the missing momentum loses what
        the leptons and jets gain.
        """
        batch, layout, table = self.batch, self.file.layout, self.batch.table
        if not layout.collections:
            raise HwwbellError(
                "its format has no shifted columns; use a variation of the kind 'files'"
            )
        swapped = {table.column(old): new for old, new in replacements.items()}
        for old in swapped:
            if old.lower() not in layout.momentum_columns:
                choices = ", ".join(map(table.column, layout.momentum_columns))
                raise HwwbellError(
                    f"column '{old}' is not a momentum that is used; those are {choices}"
                )

        columns = {old: _replacement(batch, old, new) for old, new in swapped.items()}
        other = replace(batch, read=lambda x: columns[x] if x in columns else batch.read(x))
        shifted = self.read_from(other)
        has_own_met = any(old.lower() in layout.met_columns for old in swapped)
        return shifted if has_own_met else shifted._balanced(self)

    def read_from(self, other: Batch) -> "ReadEvents":
        """Return the same events as another batch has them, in which some columns are shifted."""
        other = replace(other, with_truth=False, with_places=True)
        shifted = self.of(self.file, other, self.file.checked(other), self.preselection)
        shifted = shifted.sharing(self)
        if shifted.detector.leptons is not self.detector.leptons:
            lost = self.preselection.apply(shifted.identified().detector).mask & ~self.could_pass
            if lost.any():
                raise HwwbellError(
                    f"a lepton of entry {other.start + np.argmax(lost)} is shifted by more than "
                    "the limit of 10%"
                )
        return shifted

    def _balanced(self, nominal: "ReadEvents") -> "ReadEvents":
        """Take what the objects have gained over the `nominal` ones off the missing momentum.

        Only objects that both batches have count, because an object that crosses a threshold of
        the identification does not change the balance.
        """
        met, events = np.array([self.detector.met_x, self.detector.met_y]), len(self.detector)
        for kind, name in KINDS.items():
            before, after = getattr(nominal.detector, name), getattr(self.detector, name)
            if after is not before:
                own, theirs = self.matched(nominal, kind)
                met -= after[own].vector_sum(events) - before[theirs].vector_sum(events)
        return self.moved_to(replace(self.detector, met_x=met[0], met_y=met[1]))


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
