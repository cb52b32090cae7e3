"""hwwbell's own Parquet tables, which hold the record as it is."""

from typing import Any

import awkward as ak

from hwwbell.samples import record
from hwwbell.samples.formats.columns import Parquet, Table
from hwwbell.samples.formats.layout import Header, Layout
from hwwbell.samples.formats.settings import Reading

__all__ = ["recognise"]


def recognise(table: Table, reading: Reading) -> Layout | None:
    """A Parquet file with hwwbell's metadata."""
    if not isinstance(table, Parquet) or b"hwwbell" not in (table.file.metadata.metadata or {}):
        return None
    metadata: dict[str, Any] = record.stored_metadata(table.file.metadata) | {"sum_is": "file"}
    if metadata.get("recipe", {}).get("pythia"):  # tables that do not say were all made at 13 TeV
        metadata.setdefault("collision_energy", 13_000.0)
    unusable = (
        "holds truth only, with no detector simulation" if metadata.get("skim") == "truth" else None
    )
    header = Header("hwwbell", unusable=unusable, metadata=metadata)
    return Layout(
        lambda: header, lambda batch: ak.Array({name: batch[name] for name in record.FIELDS})
    )
