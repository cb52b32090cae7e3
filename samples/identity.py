"""Tell events apart by what they hold. Ids alone cannot: independent files may share them."""

from collections.abc import Iterable

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import Objects
from hwwbell.samples import record
from hwwbell.samples.formats.layout import Header

__all__ = ["hardest_lepton", "has_stored_ids", "row_hashes"]

MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
"""Any large odd number spreads a change of one bit over the higher ones."""


def has_stored_ids(header: Header) -> bool:
    """Whether a file's events carry their ids. Others get them from their place in the file, so
    they change when the events are cut, merged or saved anew."""
    return header.has_event_numbers and header.format != "delphes"


def row_hashes(columns: Iterable[Array]) -> Array:
    """A 64-bit hash of each row of some flat columns. Floats count to single precision."""
    hashes = np.zeros(1, np.uint64)
    for column in columns:
        is_float = column.dtype.kind == "f"
        bits = column.astype(np.float32).view(np.uint32) if is_float else column
        hashes = (hashes + bits.astype(np.uint64)) * MULTIPLIER
        hashes ^= hashes >> np.uint64(32)  # brings the well-mixed high bits down
    return hashes


def hardest_lepton(events: ak.Array, pdg: int) -> Objects:
    """Each event's hardest electron (11) or muon (13); all zeros where there is none."""
    leptons = record.leptons(events)
    return leptons[np.abs(leptons.label) == pdg].nth(0, len(events))
