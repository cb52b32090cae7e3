"""The requirements that `reading` puts on the leptons or jets of one collection of a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hwwbell.physics.arrays import Array, Columns
from hwwbell.samples.formats.columns import Batch, InputTable
from hwwbell.samples.formats.settings import ColumnMap, Momentum, Reading, Requirements
from hwwbell.samples.formats.values import RowView, columns_of

__all__ = ["FLAVOURS", "Identification", "identifications"]

FLAVOURS = {"electrons": 11, "muons": 13}
LEPTON_STRETCHES = (0.9, 1.1)
"""No variation multiplies a lepton's pT by a factor outside these."""


@dataclass(frozen=True)
class Identification:
    """What the electrons, muons or jets of one collection must meet, to be identified or loose."""

    number: int
    """The collection's place among the column map's collections of leptons, or of jets."""
    collection: Momentum
    flavour: int
    """11 for electrons, 13 for muons and 0 for jets."""
    is_loose: bool
    fixed: Requirements
    """The requirements that do not depend on the object's momentum."""
    moving: Requirements
    """The requirements that name the object's momentum, and follow its corrections and shifts."""

    def meets_moving(self, rows: RowView, stretch: Array | float = 1.0) -> Array:
        """Return the mask of the `rows` that meet `moving` with their momentum times `stretch`."""
        return rows.meets(self.moving, dict.fromkeys(self.collection.magnitudes, stretch))

    def passes(self, rows: RowView) -> tuple[Array, Array]:
        """Return the mask of the rows that pass as stored, and of those that might once moved."""
        possible = rows.meets(self.fixed)
        passed, left = possible.copy(), rows.where(possible)
        passed[possible] = self.meets_moving(left)
        if not (self.moving and rows.batch.with_places):
            return passed, passed
        if self.flavour:
            possible[possible] = np.any([self.meets_moving(left, x) for x in LEPTON_STRETCHES], 0)
        return passed, passed | possible

    def rejects(self, batch: Batch, stored: Columns, pt: Array) -> Array:
        """Return the mask of the `stored` objects that are of this kind, and fail at a new `pt`."""
        own = (stored["collection"] == self.number) & (stored["loose"] == self.is_loose)
        own &= np.abs(stored.get("pdg", 0)) == self.flavour
        rows = RowView.at(batch, self.collection.first_column, stored["row"][own])
        own[own] = ~self.meets_moving(rows, pt[own].astype(float) / stored["pt"][own])
        return own


def _of_collections(
    table: InputTable, reading: Reading, key: str, collections: Sequence[Momentum | None]
) -> Iterator[Identification]:
    """Yield what a `key` of the `reading` asks of each of the `collections` that is not None.

    A requirement on another collection's columns, such as `jet2_jvt`, does not hold for `jet1_*`.
    """
    flavour, is_loose = FLAVOURS.get(key.removeprefix("loose_"), 0), key.startswith("loose_")
    for number, own in enumerate(collections):
        if own is None or (is_loose and getattr(reading, key) is None):
            continue
        found = Identification(number, own, flavour, is_loose, {}, {})
        for text, window in (getattr(reading, key) or {}).items():
            names = [name.lower() for name in columns_of(table, text)]
            owners = [each for each in collections if each and any(map(each.owns, names))]
            if own in owners or not owners:
                (found.fixed if own.magnitudes.isdisjoint(names) else found.moving)[text] = window
        yield found


def identifications(
    table: InputTable, columns: ColumnMap, reading: Reading
) -> dict[str, list[Identification]]:
    """Return the identifications of all collections, under `lepton` and `jet`."""
    leptons: list[Identification] = []
    for key, flavour in FLAVOURS.items():
        able = [each if each.may_hold(flavour) else None for each in columns.leptons]
        for level in (key, f"loose_{key}"):
            leptons += _of_collections(table, reading, level, able)
    return {"lepton": leptons, "jet": list(_of_collections(table, reading, "jets", columns.jets))}
