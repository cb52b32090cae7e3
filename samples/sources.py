"""Event files of any supported format: what they hold, and their events as the one record."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import awkward as ak
import fsspec
import numpy as np

from hwwbell.errors import BadFilesError, HwwbellError, naming
from hwwbell.files import digest
from hwwbell.samples import record
from hwwbell.samples.formats.columns import Batch, Csv, Ranges, Skim, Table
from hwwbell.samples.formats.layout import Header, Layout
from hwwbell.samples.formats.lhe import Lhe
from hwwbell.samples.formats.opening import open_table, recognise
from hwwbell.samples.formats.settings import Reading

__all__ = ["PROBE", "Source", "fingerprint", "has_truth", "open_source", "opened"]

INDEXED = re.compile(r"(.+)\[(\d+)\]")
PROBE = 200
"""The events that are read at once, to learn what a file holds and that it can be read."""


def _alternative_weight(batch: Batch, name: str, events: ak.Array) -> Any:
    """The whole weight under a column `name`, or under `name[i]` of a column of lists.

    NanoAOD's LHE weights are ratios to the nominal weight; all others replace the generator's.
    """
    match = INDEXED.fullmatch(name) if name not in batch.table else None
    column = match[1] if match else name
    values = batch[
        "Weight.Weight" if column == "Weight" and "Weight.Weight" in batch.table else column
    ]
    if (values.ndim > 1) != bool(match) or (match and not ak.all(ak.num(values) > int(match[2]))):
        raise HwwbellError(f"has no weight '{name}'; one of a list is written '{column}[0]'")
    values, weight = (
        record.flat(values[:, int(match[2])] if match else values),
        record.flat(events["weight"]),
    )
    if column in ("LHEScaleWeight", "LHEPdfWeight", "PSWeight"):
        return values * weight
    generated = record.generator_weight(events)
    return values * np.divide(weight, generated, out=np.ones(len(batch)), where=generated != 0)


@dataclass(frozen=True)
class Source:
    """One event file, by its absolute path or URL."""

    path: str
    reading: Reading
    header: Header
    events: int
    has_truth: bool
    """Whether any of its first events has four decay leptons."""
    is_sequential: bool
    """Whether reading any entry means reading all before it."""

    @property
    def metadata(self) -> dict[str, Any]:
        """What the file says of its normalisation and, from `hwwbell simulate`, of its making."""
        return self.header.metadata

    def require_detector(self) -> None:
        """Fail unless an analysis can select from the file."""
        if self.header.unusable:
            raise BadFilesError({self.path: self.header.unusable})

    def ranges(self, size: int) -> list[tuple[int, int]]:
        """The entries in runs of equal length, none longer than `size`."""
        parts = -(-self.events // size)
        return [(self.events * i // parts, self.events * (i + 1) // parts) for i in range(parts)]

    def stream(
        self, ranges: Ranges, weights: Sequence[str] = (), skim: Skim | None = None
    ) -> Iterator[ak.Array]:
        """The record for each of the rising `ranges`, with alternative `weights` as more fields.

        Events that `skim` rejects may come without their jets and truth, which saves time.
        """
        with opened(self.path, self.reading) as file:
            yield from file.stream(ranges, weights, skim)

    def read(self, start: int, stop: int, weights: Sequence[str] = ()) -> ak.Array:
        """The record of entries `start` to `stop`."""
        (events,) = self.stream([(start, stop)], weights)
        return events

    def as_json(self) -> dict[str, Any]:
        """What was learned by opening the file."""
        return vars(self) | {"header": vars(self.header), "reading": None}

    @classmethod
    def from_json(cls, content: dict[str, Any], reading: Reading) -> "Source":
        """The inverse of `as_json`."""
        known: dict[str, Any] = {"header": Header(**content["header"]), "reading": reading}
        return cls(**content | known)


def has_truth(events: ak.Array | Batch) -> bool:
    """Whether any of the first events has four decay leptons."""
    return bool(np.isfinite(record.flat(events["true_lepton_plus_pt"])[:PROBE]).any())


@dataclass(frozen=True)
class OpenFile:
    """A file while it is open. Opening a large tree costs as much as reading 50,000 events."""

    path: str
    reading: Reading
    table: Table
    layout: Layout

    def source(self) -> Source:
        """What the header says. `has_truth` is left false."""
        is_sequential = isinstance(self.table, Csv | Lhe)
        header, rows = self.layout.header(), self.table.rows
        return Source(self.path, self.reading, header, rows, False, is_sequential)

    def stream(
        self, ranges: Ranges, weights: Sequence[str] = (), skim: Skim | None = None
    ) -> Iterator[ak.Array]:
        """As `Source.stream`."""
        for batch in self.table.batches(ranges):
            events = self.layout.convert(replace(batch, skim=skim))
            for name in weights:
                events[name] = _alternative_weight(batch, name, events)
            yield events


@contextmanager
def opened(path: str, reading: Reading) -> Iterator[OpenFile]:
    """Open and recognise a file. Any fault in the block is given its name."""
    with naming(path), open_table(path, reading) as table:
        yield OpenFile(path, reading, table, recognise(table, reading))


def open_source(path: str, reading: Reading | None = None) -> Source:
    """Recognise a file, read its header, and try its first events."""
    with opened(path, reading or Reading()) as file:
        source = file.source()
        first = next(file.table.batches([(0, min(source.events, PROBE))]))
        # The record's own tables are all alike, so one column of them is enough.
        events = first if source.header.format == "hwwbell" else file.layout.convert(first)
        return replace(source, has_truth=has_truth(events))


def fingerprint(path: str, reading: Reading) -> str:
    """Changes when the file or the way it is read does."""
    paths = [path, *({str(reading.luminosity_mask)} - {"None", "none"})]
    with naming(path):
        return digest(
            reading, paths, [system.ukey(x) for system, x in map(fsspec.url_to_fs, paths)]
        )
