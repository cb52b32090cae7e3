"""Recognise a file by its content. A new format is a module with `recognise`, and a line here."""

import gzip
import io
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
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
from hwwbell.samples.formats.units import checked_units
from hwwbell.samples.formats.weights import defined_meaning, weight_column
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
    """Return how to read `table`, or fail if it is of no known format."""
    for recognise_format in FORMATS:
        if layout := recognise_format(table, reading):
            return replace(layout, convert=partial(checked_units, layout.convert))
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
    """Return the given keys of `reading` that apply to a file. Fail if a binding one does not."""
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
    if "weight_columns" in usable or any(defined_meaning(name, layout) for name in table.names):
        usable.append("empty_weight_lists")
    for key in reading.binding:
        if key not in usable:
            header = layout.header()
            kind = {True: " data", False: " simulation", None: ""}[header.is_data]
            raise HwwbellError(
                f"'reading: {key}' does not apply to this file ({header.format}{kind}); remove it"
            )
    return [key for key in reading.given if key in usable]


def _open_root(path: str, stream: Any) -> Any:
    """Open a ROOT file, by name if possible: uproot then maps it, or batches remote requests."""
    if isinstance(stream, gzip.GzipFile) or "::" in path:
        return uproot.open(stream, array_cache=None)
    handler = None if "://" in path else uproot.MemmapSource
    return uproot.open({path: None}, handler=handler, array_cache=None)


@contextmanager
def open_table(path: str, reading: Reading) -> Iterator[Table]:
    """Open a file as what its content shows it to be."""
    with ExitStack() as stack:

        def from_start() -> Any:
            """Open the file once more, so that several passes over a text can go on at once."""
            stream = stack.enter_context(open_bytes(path))
            is_zipped = stream.read(len(GZIP_START)) == GZIP_START
            stream.seek(0)
            return stack.enter_context(gzip.open(stream)) if is_zipped else stream

        stream = from_start()
        head = stream.read(HEAD_BYTES)
        size = stream.seek(0, io.SEEK_END) if head.startswith(ROOT_STARTS) else None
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
            yield Csv(from_start, reading.delimiter)
