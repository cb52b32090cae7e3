"""hwwbell's own Parquet tables, which hold the record as it is."""

import awkward as ak

from hwwbell.samples import record
from hwwbell.samples.formats.layout import Header, Layout
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.formats.tables import Parquet, Table

__all__ = ["recognise"]


def recognise(table: Table, reading: Reading) -> Layout | None:
    """A Parquet file with hwwbell's metadata."""
    if not isinstance(table, Parquet) or b"hwwbell" not in (table.file.metadata.metadata or {}):
        return None
    metadata = record.stored_metadata(table.file.metadata) | {"sum_is": "file"}
    unusable = (
        "holds truth only, with no detector simulation" if metadata.get("skim") == "truth" else None
    )
    header = Header("hwwbell", unusable=unusable, metadata=metadata)
    return Layout(
        lambda: header, lambda batch: ak.Array({name: batch[name] for name in record.FIELDS})
    )
