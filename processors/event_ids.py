"""Give events that Coffea has read the ids that a run gives them.

An event's id fixes its fold, and so keeps the event from the model that was trained on it. In
Delphes files and in tables without event numbers, the id comes from the event's position in its
file. Coffea's events do not know that position, least of all after a cut. Each event is therefore
looked up in its file by its leptons' directions, which no correction of their energy changes.
"""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import Preselection
from hwwbell.samples import record
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.identity import has_stored_ids, pair_hashes
from hwwbell.samples.sources import opened

__all__ = ["KnownIds", "ids_in_file"]

BATCH = 100_000


@dataclass(frozen=True)
class KnownIds:
    """The ids of the events with an electron and a muon in some files."""

    hashes: Array
    """The hashes of the leptons' directions, in rising order."""
    ids: Array

    @classmethod
    def joined(cls, parts: "list[KnownIds]") -> "KnownIds":
        """Return the ids of all `parts`, whose hashes may be in any order."""
        hashes = np.concatenate([np.zeros(0, np.uint64), *(part.hashes for part in parts)])
        ids = np.concatenate([np.zeros(0, np.int64), *(part.ids for part in parts)])
        order = np.argsort(hashes, kind="stable")
        return cls(hashes[order], ids[order])

    def of(self, events: ak.Array) -> Array:
        """Return the events' ids. An event that no file holds gets its hash as its id."""
        hashes = pair_hashes(events)
        first, end = (np.searchsorted(self.hashes, hashes, side) for side in ("left", "right"))
        ids, is_known = (hashes // 2).astype(np.int64), end > first
        ids[is_known] = self.ids[first[is_known]]
        return ids


def ids_in_file(
    path: str, reading: Reading, preselection: Preselection, entries: tuple[int, int] | None = None
) -> KnownIds:
    """Return the ids of a file's `entries`, or of all. A file that stores its own gives none."""
    parts = []
    with opened(path, reading) as file:
        source = file.source()
        if has_stored_ids(source.header):
            return KnownIds.joined([])
        ranges = [entries] if entries else source.ranges(BATCH)
        for events in file.stream(ranges, skim=lambda leptons, count: np.zeros(count, bool)):
            kept = preselection.could_pass(record.leptons(events), len(events))
            parts.append(KnownIds(pair_hashes(events)[kept], record.flat(events["event_id"])[kept]))
    return KnownIds.joined(parts)
