"""The leptons, jets and missing momentum of a batch, in the form in which corrections move them.

A transverse momentum is the complex number px + i py here.
"""

from dataclasses import dataclass, replace

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Detector, Objects
from hwwbell.samples import record

__all__ = ["Measured", "as_objects"]

MAX_ROWS = 2**40
"""More objects than a batch has, so that collection x MAX_ROWS + row tells them all apart."""
SEEN_PARTS = ("pt", "eta", "phi", "pdg", "loose", "btag")
"""Those of an object that the selection sees."""


def _transverse(pt: Array, phi: Array) -> Array:
    return pt * np.exp(1j * phi.astype(float))


def _traced(events: ak.Array, kind: str) -> Columns:
    objects = record.object_columns(events, kind)
    count = len(objects["pt"])  # in hwwbell's own tables, the record is the file
    places = {"collection": np.zeros(count, int), "row": np.arange(count)}
    return places | objects | {"stored_pt": objects["pt"]}


def _sum_by_event(event: Array, pt: Array, phi: Array, events: int) -> Array:
    x, y = (np.bincount(event, pt * part(phi), events) for part in (np.cos, np.sin))
    return x + 1j * y


def _ids(objects: Columns) -> Array:
    return objects["collection"].astype(np.int64) * MAX_ROWS + objects["row"]


def _changed_parts(nominal: Columns, shifted: Columns) -> Columns:
    """What must be stored of `shifted`. If it has the same objects, that is only the parts that
    differ, in the nominal order, and nothing if none does."""
    parts = [part for part in SEEN_PARTS if part in shifted]
    if shifted is nominal:
        return {}
    if np.array_equal(shifted["event"], nominal["event"]):
        moved = np.flatnonzero(_ids(shifted) != _ids(nominal))
        places, sources = (moved[np.argsort(_ids(each)[moved])] for each in (nominal, shifted))
        order = np.arange(len(nominal["event"]))
        order[places] = sources
        if np.array_equal(_ids(shifted)[order], _ids(nominal)):
            shifted = {part: shifted[part][order] for part in ("event", *parts)}
            parts = [part for part in parts if not np.array_equal(shifted[part], nominal[part])]
    return {part: shifted[part] for part in ("event", "pt", *parts)} if parts else {}


def _gain(nominal: Columns, shifted: Columns, events: int) -> Array:
    """The momentum that each event's objects gain. Only those count that both sets have, as an
    object that crosses a threshold of the identification does not change the balance."""
    if shifted is nominal:
        return np.zeros(events)

    def total(objects: Columns, rows: Array) -> Array:
        event, pt, phi = (objects[part].take(rows) for part in ("event", "pt", "phi"))
        return _sum_by_event(event, pt, phi, events)

    old_ids, new_ids = _ids(nominal), _ids(shifted)
    _, before, after = np.intersect1d(old_ids, new_ids, assume_unique=True, return_indices=True)
    return total(shifted, after) - total(nominal, before)


def as_objects(columns: Columns) -> Objects:
    """Leptons or jets as the selection takes them."""
    label = columns["pdg" if "pdg" in columns else "btag"]
    event, pt, eta, phi = (columns[part] for part in ("event", "pt", "eta", "phi"))
    return Objects(event, pt, eta, phi, label, columns.get("loose"))


@dataclass(frozen=True)
class Measured:
    """Objects are in flat columns, by event and falling pT. Each has its `collection` and `row` in
    the file's columns, and its `stored_pt` before any correction or shift, in GeV."""

    leptons: Columns
    jets: Columns
    met: Array

    @classmethod
    def of(cls, events: ak.Array) -> "Measured":
        """From the record."""
        met = _transverse(record.flat(events["met_pt"]), record.flat(events["met_phi"]))
        return cls(_traced(events, "lepton"), _traced(events, "jet"), met)

    def __len__(self) -> int:
        return len(self.met)

    def _met_fields(self) -> Columns:
        met = {"met_pt": np.abs(self.met), "met_phi": np.angle(self.met)}
        return {name: values.astype(np.float32) for name, values in met.items()}

    def changes_from(self, nominal: "Measured") -> ak.Array:
        """As a shift is stored under `record.SHIFTED`."""
        fields: dict[str, ak.Array | Array] = dict(self._met_fields())
        kinds = {"lepton": (nominal.leptons, self.leptons), "jet": (nominal.jets, self.jets)}
        for kind, both in kinds.items():
            if changed := _changed_parts(*both):
                fields |= record.object_fields(kind, changed, len(self))
        return ak.Array(fields)

    def fields(self) -> dict[str, ak.Array | Array]:
        """As the fields of the record."""
        return {
            **record.object_fields("lepton", self.leptons, len(self)),
            **record.object_fields("jet", self.jets, len(self)),
            **self._met_fields(),
        }

    def detector(self) -> Detector:
        """As the selection takes them."""
        met = self.met.astype(np.complex64)
        return Detector(as_objects(self.leptons), as_objects(self.jets), met.real, met.imag)

    def with_jet_pt(self, chosen: Array, pt: Array) -> "Measured":
        """With another `pt` for the `chosen` jets. The missing momentum loses what they gain."""
        jets = self.jets | {"pt": self.jets["pt"].copy()}
        gain, event, phi = pt - jets["pt"][chosen], jets["event"][chosen], jets["phi"][chosen]
        jets["pt"][chosen] = pt
        met = self.met - _sum_by_event(event, gain, phi, len(self))
        return Measured(self.leptons, record.by_event_and_falling_pt(jets), met)

    def balanced(self, nominal: "Measured") -> "Measured":
        """With the missing momentum less what these objects have gained over the `nominal`."""
        gain = _gain(nominal.leptons, self.leptons, len(self))
        return replace(self, met=self.met - gain - _gain(nominal.jets, self.jets, len(self)))

    def sharing(self, other: "Measured") -> "Measured":
        """The same with the `other`'s very leptons or jets where they are equal.

        Whatever was worked out for those is then not worked out again.
        """

        def either(own: Columns, theirs: Columns) -> Columns:
            return theirs if all(np.array_equal(own[x], theirs[x]) for x in own) else own

        return Measured(
            either(self.leptons, other.leptons), either(self.jets, other.jets), self.met
        )

    def with_momenta_of(self, shifted: Detector) -> "Measured":
        """With the momenta that a shift gave to `detector()`. What it left alone is not copied."""

        def moved(columns: Columns, objects: Objects) -> Columns:
            return columns if objects.pt is columns["pt"] else columns | {"pt": objects.pt}

        met = shifted.met_x + 1j * shifted.met_y
        return Measured(moved(self.leptons, shifted.leptons), moved(self.jets, shifted.jets), met)
