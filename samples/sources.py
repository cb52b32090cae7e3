"""Event files of any supported format: what they hold, and their events as the one record."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import awkward as ak
import fsspec
import numpy as np

from hwwbell.errors import BadFilesError, HwwbellError, naming
from hwwbell.files import digest
from hwwbell.samples import record
from hwwbell.samples.formats.layout import Header
from hwwbell.samples.formats.lhe import Lhe
from hwwbell.samples.formats.opening import open_table, recognise
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.formats.tables import Batch, Csv, Ranges

__all__ = ["Source", "open_source"]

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

    def fingerprint(self) -> str:
        """Changes when the file or the way it is read does."""
        paths = [self.path, *({str(self.reading.luminosity_mask)} - {"None", "none"})]
        with naming(self.path):
            return digest(
                self.reading, paths, [system.ukey(x) for system, x in map(fsspec.url_to_fs, paths)]
            )

    def require_detector(self) -> None:
        """Fail unless an analysis can select from the file."""
        if self.header.unusable:
            raise BadFilesError({self.path: self.header.unusable})

    def ranges(self, size: int) -> list[tuple[int, int]]:
        """The entries in runs of equal length, none longer than `size`."""
        parts = -(-self.events // size)
        return [(self.events * i // parts, self.events * (i + 1) // parts) for i in range(parts)]

    def stream(self, ranges: Ranges, weights: Sequence[str] = ()) -> Iterator[ak.Array]:
        """The record for each of the rising `ranges`, with alternative `weights` as more fields."""
        with naming(self.path), open_table(self.path, self.reading) as table:
            convert = recognise(table, self.reading).convert
            for batch in table.batches(ranges):
                events = convert(batch)
                for name in weights:
                    events[name] = _alternative_weight(batch, name, events)
                yield events

    def read(self, start: int, stop: int, weights: Sequence[str] = ()) -> ak.Array:
        """The record of entries `start` to `stop`."""
        (events,) = self.stream([(start, stop)], weights)
        return events


def open_source(path: str, reading: Reading | None = None) -> Source:
    """Recognise a file, read its header, and try its first events."""
    reading = reading or Reading()
    with naming(path), open_table(path, reading) as table:
        layout = recognise(table, reading)
        header, rows = layout.header(), table.rows
        first = next(table.batches([(0, min(rows, PROBE))]))
        # The record's own tables are all alike, and an analysis opens many.
        first_events = first if header.format == "hwwbell" else layout.convert(first)
        has_truth = bool(np.isfinite(record.flat(first_events["true_lepton_plus_pt"])).any())
        return Source(path, reading, header, rows, has_truth, isinstance(table, Csv | Lhe))
