"""Tell events apart by what they hold. Ids alone cannot: independent files may share them."""

from collections.abc import Iterable

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import Objects
from hwwbell.samples import record
from hwwbell.samples.formats.columns import Header
from hwwbell.samples.sources import Source

MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
"""A large odd multiplier, which spreads a change of one bit over all higher bits."""


def has_stored_ids(header: Header) -> bool:
    """Return whether a file stores its events' ids.

    In any other file an id comes from the event's position, and so changes when the file is
    skimmed, merged or saved again.
    """
    return header.has_event_numbers and header.format != "delphes"


def _row_hashes(columns: Iterable[Array]) -> Array:
    """Return a 64-bit hash of each row of some flat columns. Floats count to single precision."""
    hashes = np.zeros(1, np.uint64)
    for column in columns:
        is_float = column.dtype.kind == "f"
        bits = column.astype(np.float32).view(np.uint32) if is_float else column
        hashes = (hashes + bits.astype(np.uint64)) * MULTIPLIER
        hashes ^= hashes >> np.uint64(32)  # brings the well-mixed high bits down
    return hashes


def hardest_lepton(events: ak.Array, pdg: int) -> Objects:
    """Return each event's hardest electron (11) or muon (13); all zeros where there is none."""
    leptons = record.leptons(events)
    return leptons[np.abs(leptons.label) == pdg].nth(0, len(events))


def pair_hashes(events: ak.Array) -> Array:
    """Return a hash of the directions and charges of each event's hardest electron and muon.

    Corrections of the leptons' energies leave the hash unchanged.
    """
    pair = hardest_lepton(events, 11), hardest_lepton(events, 13)
    return _row_hashes(part for x in pair for part in (x.eta, x.phi, x.label.astype(np.int64)))


def content_hashes(events: ak.Array, entry: Array, source: Source) -> Array:
    """Return a hash of what the file holds of the events at `entry`, the same in any exact copy.

    The hash is 0 for an event without a weight, whose copies do no harm.
    """
    weight, leptons = record.generator_weight(events)[entry], record.leptons(events)
    hardest = leptons.nth(0, len(events))[entry]
    columns = [hardest.pt, hardest.eta, hardest.phi, leptons.total(leptons.pt, len(events))[entry]]
    columns += [record.flat(events[name])[entry] for name in ("met_pt", "met_phi")]
    if has_stored_ids(source.header):
        dataset = np.full(len(entry), source.metadata.get("dataset", 0))
        columns += [record.flat(events["event_id"])[entry], dataset]
    return _row_hashes([*columns, weight]) * (weight != 0)
