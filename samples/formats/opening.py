"""Recognise a file by its content. A new format is a module with `recognise`, and a name here."""

import gzip
import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import fsspec
import uproot

from hwwbell.errors import HwwbellError
from hwwbell.samples.formats import (
    atlas_open_data,
    delphes,
    event_table,
    flat,
    lhe,
    nanoaod,
    paper_csv,
)
from hwwbell.samples.formats.columns import Csv, Parquet, Root, Table
from hwwbell.samples.formats.layout import Layout
from hwwbell.samples.formats.settings import Reading

__all__ = ["open_table", "recognise"]

FORMATS = (event_table, lhe, delphes, flat, nanoaod, atlas_open_data, paper_csv)


def recognise(table: Table, reading: Reading) -> Layout:
    """How to read `table`."""
    for module in FORMATS:
        if layout := module.recognise(table, reading):
            return layout
    if any(name.startswith("AnalysisElectrons") for name in table.names):
        raise HwwbellError(
            "is ATLAS PHYSLITE, which stores no final missing momentum: it has to be rebuilt with "
            "ATLAS's software, so write a flat ntuple first"
        )
    raise HwwbellError(
        f"is of no known format (its columns begin {', '.join(map(ascii, table.names[:4]))}); "
        "describe it under 'reading: columns'"
    )


@contextmanager
def open_table(path: str, reading: Reading) -> Iterator[Table]:
    """Open a file as what its content shows it to be."""
    with ExitStack() as stack:
        system, name = fsspec.url_to_fs(path)
        stream = stack.enter_context(system.open(name))
        head, size = stream.read(2**12), stream.seek(0, io.SEEK_END)
        stream.seek(0)
        if head.startswith(b"\x1f\x8b"):
            stream = stack.enter_context(gzip.open(stream))
            head = stream.read(2**12)
            stream.seek(0)
        if not head:
            raise HwwbellError("the file is empty")
        if head.startswith(b"root\0"):
            handler = uproot.MemmapSource if "://" not in path else None
            file = stack.enter_context(uproot.open({path: None}, handler=handler, array_cache=None))
            if size < file.file.fEND:
                raise HwwbellError("the file is truncated")
            yield Root(file, reading.tree)
        elif head.startswith(b"PAR1"):
            yield Parquet(stream)
        elif b"<LesHouchesEvents" in head:
            yield lhe.Lhe(stream)
        else:
            yield Csv(stream, reading.delimiter)
