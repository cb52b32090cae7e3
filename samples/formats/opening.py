"""Recognise a file by its content. A new format is a module with `recognise`, and a line here."""

import gzip
import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import pyarrow as pa
import uproot

from hwwbell.errors import HwwbellError
from hwwbell.samples.formats import (
    atlas_open_data,
    delphes,
    event_table,
    lhe,
    mapped,
    nanoaod,
    paper_csv,
)
from hwwbell.samples.formats.columns import Parquet, Root, Table, choose_tree
from hwwbell.samples.formats.csv_columns import Csv
from hwwbell.samples.formats.layout import Layout
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.formats.weights import weight_column
from hwwbell.samples.locations import open_bytes

__all__ = ["applied_keys", "open_table", "recognise"]

FORMATS = (
    event_table.recognise,
    lhe.recognise,
    delphes.recognise,
    mapped.recognise,
    event_table.recognise_users,
    nanoaod.recognise,
    atlas_open_data.recognise,
    paper_csv.recognise,
)
HEAD_BYTES = 2**12
GZIP_START, PARQUET_START = b"\x1f\x8b", b"PAR1"
HEPMC_START = re.compile(rb"HepMC::((?P<third>Asciiv3)|IO_\w+)-START_EVENT_LISTING")
ROOT_STARTS = (b"root\0", b"root\xff")  # older releases of uproot.update left a negative version


def recognise(table: Table, reading: Reading) -> Layout:
    """How to read `table`."""
    for recognise_format in FORMATS:
        if layout := recognise_format(table, reading):
            return layout
    if reading.columns:
        table.column(reading.columns.leptons[0].first_column)  # names what the map lacks
    if any(name.startswith("AnalysisElectrons") for name in table.names):
        raise HwwbellError(
            "is ATLAS PHYSLITE, which stores no final missing momentum: it has to be rebuilt with "
            "ATLAS's software, so write a flat ntuple first"
        )
    raise HwwbellError(
        f"is of no known format (its columns begin {', '.join(map(ascii, table.names[:4]))}); "
        "describe it under 'reading: columns'"
    )


def applied_keys(table: Table, layout: Layout, reading: Reading) -> list[str]:
    """The given keys of `reading` that apply to a file. Fails if a binding one does not."""
    usable = list(layout.keys)
    if table.tree_name == reading.tree:
        usable.append("tree")
    if isinstance(table, Csv):
        usable.append("delimiter")
    for name in reading.weight_columns or ():
        column, _ = weight_column(table, name)
        if column in table or "weight_columns" in reading.binding:
            table.column(column)
            usable.append("weight_columns")
    for key in reading.binding:
        if key not in usable:
            header = layout.header()
            kind = {True: " data", False: " simulation", None: ""}[header.is_data]
            raise HwwbellError(
                f"'reading: {key}' does not apply to this file ({header.format}{kind}); remove it"
            )
    return [key for key in reading.given if key in usable]


def _open_root(path: str, stream: Any) -> Any:
    """By its name where that is quicker: uproot maps a local file, and batches remote requests."""
    if isinstance(stream, gzip.GzipFile) or "::" in path:
        return uproot.open(stream, array_cache=None)
    handler = None if "://" in path else uproot.MemmapSource
    return uproot.open({path: None}, handler=handler, array_cache=None)


@contextmanager
def open_table(path: str, reading: Reading) -> Iterator[Table]:
    """Open a file as what its content shows it to be."""
    with ExitStack() as stack:
        stream = stack.enter_context(open_bytes(path))
        head, size = stream.read(HEAD_BYTES), stream.seek(0, io.SEEK_END)
        stream.seek(0)
        if head.startswith(GZIP_START):
            stream = stack.enter_context(gzip.open(stream))
            head = stream.read(HEAD_BYTES)
            stream.seek(0)
        if not head:
            raise HwwbellError("the file is empty")
        if head.startswith(ROOT_STARTS):
            file = stack.enter_context(_open_root(path, stream))
            if size < file.file.fEND:
                raise HwwbellError("the file is truncated")
            yield Root(file, choose_tree(file, reading))
        elif head.startswith(PARQUET_START):
            if "://" not in path and not isinstance(stream, gzip.GzipFile):
                stream = stack.enter_context(pa.OSFile(path))  # quicker than through Python
            yield Parquet(stream)
        elif lhe.OPENING_TAG in head:
            yield lhe.Lhe(stream)
        elif hepmc := HEPMC_START.search(head):
            raise HwwbellError(
                f"is a HepMC {3 if hepmc['third'] else 2} file, which has no detector simulation; "
                "give it as `hepmc` in a recipe for `hwwbell simulate`, and read what that writes"
            )
        else:
            yield Csv(stream, reading.delimiter)
