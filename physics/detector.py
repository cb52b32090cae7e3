"""Everything that a detector measures in a batch of events, and nothing else.

Selections and models see only these records, so that they can be applied to data as they are.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from hwwbell.physics.arrays import Array, Columns, concatenated


def delta_phi(first: Array, second: Array) -> Array:
    """Return the signed difference of two azimuths, in [-pi, pi]."""
    difference = first - second
    return difference - 2 * np.pi * np.rint(difference / (2 * np.pi))


def falling_pt_order(event: Array, pt: Array) -> Array:
    """Return the positions that sort some objects by event, and then by falling pT.

    One integer key is much faster than `np.lexsort`, above all for runs that are sorted already.
    """
    pt_rank = np.asarray(pt, np.float32).view(np.int32)  # rises with a positive float
    return np.argsort(event.astype(np.int64) * 2**32 - pt_rank, kind="stable")


@dataclass(frozen=True)
class Objects:
    """The leptons or jets of all events in flat arrays, by event and then by falling pT (GeV)."""

    event: Array
    pt: Array
    eta: Array
    phi: Array
    label: Array
    """The PDG id of a lepton; the b-tag of a jet."""
    loose: Array | None = None
    """Whether a lepton passes only the loose identification; None if no such leptons are read."""
    origin: Array | None = None
    """Each object's row before any correction, shift or cut; None unless it is `traced`."""

    def _columns(self) -> Columns:
        return {name: values for name, values in vars(self).items() if values is not None}

    def __getitem__(self, index: Array) -> "Objects":
        if index.dtype == bool:  # positions are several times as quick as a mask
            index = np.flatnonzero(index)
        return Objects(**{name: values.take(index) for name, values in self._columns().items()})

    def traced(self) -> "Objects":
        """Return the objects, each with its present row as its `origin`."""
        return replace(self, origin=np.arange(len(self.pt)))

    @property
    def origins(self) -> Array:
        """The `origin` of each object. The objects must have been `traced`."""
        assert self.origin is not None
        return self.origin

    def equals(self, other: "Objects") -> bool:
        """Return whether these objects and the `other` have exactly the same values."""
        own, theirs = self._columns(), other._columns()
        return own.keys() == theirs.keys() and all(np.array_equal(own[x], theirs[x]) for x in own)

    def is_loose(self) -> Array:
        """Return the mask of the leptons that pass only the loose identification."""
        return np.zeros(len(self.pt), bool) if self.loose is None else self.loose

    def count(self, events: int) -> Array:
        """Return the number of objects in each event."""
        return np.bincount(self.event, minlength=events)

    def total(self, values: Array, events: int) -> Array:
        """Return the sum of per-object `values` in each event."""
        return np.bincount(self.event, values, events).astype(np.float32)

    def vector_sum(self, events: int) -> Array:
        """Return the sum of the objects' px and of their py in each event: (2, event)."""
        return np.array([self.total(self.pt * part(self.phi), events) for part in (np.cos, np.sin)])

    def of_events(self, keep: Array) -> "Objects":
        """Return the objects of the events in the mask `keep`, with the events renumbered."""
        kept = self[keep.take(self.event)]
        return replace(kept, event=(np.cumsum(keep) - 1).take(kept.event))

    def hardest_first(self) -> "Objects":
        """Return the objects in their proper order, after a change of their pT."""
        return self[falling_pt_order(self.event, self.pt)]

    def nth(self, rank: int, events: int) -> "Objects":
        """Return each event's object of this `rank`, 0 for the hardest, or zeros if it has none."""
        starts_event = np.diff(self.event, prepend=-1) != 0
        has_same_event = self.event[rank:] == self.event[: max(len(self.event) - rank, 0)]
        found = self[rank + np.flatnonzero(starts_event[: len(has_same_event)] & has_same_event)]
        parts = {name: np.zeros(events, x.dtype) for name, x in found._columns().items()}
        for name, values in parts.items():
            values[found.event] = getattr(found, name)
        return Objects(**parts | {"event": np.arange(events)})


@dataclass(frozen=True)
class Detector:
    """Leptons, jets and missing transverse momentum (GeV)."""

    leptons: Objects
    jets: Objects
    met_x: Array
    met_y: Array
    columns: Columns = field(default_factory=dict)
    """Further measured numbers of each event, for the user's own features."""

    def __len__(self) -> int:
        return len(self.met_x)

    def __getitem__(self, keep: Array) -> "Detector":
        if keep.all():
            return self
        leptons, jets = self.leptons.of_events(keep), self.jets.of_events(keep)
        columns = {name: values.compress(keep) for name, values in self.columns.items()}
        met = self.met_x.compress(keep), self.met_y.compress(keep)
        return Detector(leptons, jets, *met, columns)

    def with_pt(self, name: Literal["leptons", "jets"], pt: Array) -> "Detector":
        """Return the events with another `pt` for each lepton or jet, in the same direction.

        The missing momentum loses what the objects gain, so that each event stays balanced.
        """
        objects: Objects = getattr(self, name)
        gained = replace(objects, pt=pt - objects.pt)[pt != objects.pt]
        met_x, met_y = [self.met_x, self.met_y] - gained.vector_sum(len(self))
        moved = replace(objects, pt=pt)
        if ((pt[1:] > pt[:-1]) & (objects.event[1:] == objects.event[:-1])).any():
            moved = moved.hardest_first()
        leptons, jets = (moved, self.jets) if name == "leptons" else (self.leptons, moved)
        return Detector(leptons, jets, met_x, met_y, self.columns)

    @classmethod
    def joined(cls, parts: "list[Detector]") -> "Detector":
        """Return the events of all `parts`, one after another."""
        starts = np.cumsum([0, *map(len, parts[:-1])])

        def objects(name: str) -> Objects:
            each = [getattr(part, name)._columns() for part in parts]
            joined = concatenated(each)
            offsets = np.repeat(starts, [len(columns["event"]) for columns in each])
            return Objects(**joined | {"event": joined["event"] + offsets})

        met_x = np.concatenate([part.met_x for part in parts])
        met_y = np.concatenate([part.met_y for part in parts])
        columns = concatenated([part.columns for part in parts])
        return cls(objects("leptons"), objects("jets"), met_x, met_y, columns)
