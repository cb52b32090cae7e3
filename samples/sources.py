"""Event files of any supported format: what they hold, and their events as the one record."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.errors import BadFilesError, HwwbellError, naming
from hwwbell.files import digest
from hwwbell.samples import record
from hwwbell.samples.checks import PROBE, check_events
from hwwbell.samples.formats.columns import Batch, Header, InputTable, Layout, Ranges, Skim
from hwwbell.samples.formats.opening import applied_keys, open_table, recognise
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.formats.weights import alternative_weight
from hwwbell.samples.locations import version


def even_ranges(events: int, size: int) -> list[tuple[int, int]]:
    """Cut so many `events` into runs of about equal length, none longer than `size`."""
    parts = math.ceil(events / size)
    return [(events * i // parts, events * (i + 1) // parts) for i in range(parts)]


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
        if cause := self.header.unusable or self.header.emptied:
            raise BadFilesError({self.path: cause})

    def unselected(self) -> "Source":
        """Return the file with every stored object and event, whatever its selection."""
        header = replace(self.header, emptied=None)
        return replace(self, reading=self.reading.unselected(), header=header)

    def ranges(self, size: int) -> list[tuple[int, int]]:
        """Cut the entries into runs of equal length, none longer than `size`."""
        return even_ranges(self.events, size)

    def stream(
        self, ranges: Ranges, weights: Sequence[str] = (), skim: Skim | None = None
    ) -> Iterator[ak.Array]:
        """Yield the checked record for each of the rising `ranges`.

        Each of the alternative `weights` becomes a field, which holds whole weights. Events that
        `skim` rejects may come without their jets and truth, which saves time.
        """
        if self.header.emptied:
            raise BadFilesError({self.path: self.header.emptied})
        with opened(self.path, self.reading) as file:
            yield from file.stream(ranges, weights, skim)

    def read(self, start: int, stop: int, weights: Sequence[str] = ()) -> ak.Array:
        """Return the record of the entries from `start` to `stop`, or to the end of the file."""
        (events,) = self.stream([(min(start, self.events), min(stop, self.events))], weights)
        return events


def has_truth(events: ak.Array | Batch) -> bool:
    """Say whether any of the first events has four decay leptons."""
    return bool(np.isfinite(record.flat(events["true_lepton_plus_pt"])[:PROBE]).any())


@dataclass(frozen=True)
class OpenFile:
    """A file while it is open. Opening a large tree costs as much as reading 50,000 events."""

    path: str
    reading: Reading
    table: InputTable
    layout: Layout
    applied: list[str]
    """The given keys of `reading` that apply to it."""

    @classmethod
    def of(cls, path: str, table: InputTable, reading: Reading) -> "OpenFile":
        """Recognise the format of an open `table`, which messages call by its `path`."""
        layout = recognise(table, reading)
        return cls(path, reading, table, layout, applied_keys(table, layout, reading))

    def source(self) -> Source:
        """Return what the file's header says of it. `has_truth` is left false."""
        header = replace(self.layout.header(), applied=self.applied)
        table = self.table
        return Source(self.path, self.reading, header, table.rows, False, table.is_sequential)

    def checked(self, batch: Batch, weights: Sequence[str] = ()) -> ak.Array:
        """Return the record of one batch, if its values can be right."""
        events = self.layout.convert(batch)
        if weights:  # all at once: adding one field to a record costs as much as building it
            nominal, fields = record.flat(events["weight"]), {x: events[x] for x in events.fields}
            for name in weights:
                fields[name] = alternative_weight(batch, name, nominal, self.layout, self.reading)
            events = ak.Array(fields)
        check_events(events, batch.start, has_met=self.layout.has_met)
        return events

    def batches(self, ranges: Ranges, skim: Skim | None = None) -> Iterator[Batch]:
        """Yield the batch of each of the rising `ranges`. No column is read until it is needed."""
        return (replace(batch, skim=skim) for batch in self.table.batches(ranges))

    def stream(
        self, ranges: Ranges, weights: Sequence[str] = (), skim: Skim | None = None
    ) -> Iterator[ak.Array]:
        """Yield the checked record of each range, as `Source.stream` does."""
        return (self.checked(batch, weights) for batch in self.batches(ranges, skim))


@contextmanager
def opened(path: str, reading: Reading) -> Iterator[OpenFile]:
    """Open and recognise a file. Any fault in the block is given its name."""
    with naming(path), open_table(path, reading) as table:
        yield OpenFile.of(path, table, reading)


def open_source(path: str, reading: Reading | None = None, *, selects: bool = True) -> Source:
    """Recognise a file, read its header, and try its first events.

    Without `selects`, no requirement is tried, as the user's code may yet add the columns for it.
    """
    with opened(path, reading or Reading()) as file:
        source, first = file.source(), file.table.probe
        file = file if selects else OpenFile.of(path, file.table, file.reading.unselected())
        # hwwbell's own tables are all alike, so one column of them is enough.
        events = first if source.header.format == "hwwbell" else file.checked(first)
        return replace(source, has_truth=has_truth(events))


def require_used(reading: Reading, sources: Sequence[Source], place: str = "reading") -> None:
    """Fail if a key of the `reading` that an analysis or a period shares applies to none."""
    for key in reading.given:
        takers = [source for source in sources if key in source.header.applied]
        if not any(getattr(source.reading, key) == getattr(reading, key) for source in takers):
            formats = ", ".join(sorted({source.header.format for source in sources}))
            raise HwwbellError(
                f"'{place}: {key}' applies to none of the files ({formats}); correct or remove it"
            )


def require_certified(sources: Sequence[Source]) -> None:
    """Fail if the luminosity mask leaves nothing of a dataset. One file of many may be all bad."""
    masked = [source for source in sources if source.header.certified is not None]
    if masked and not any(source.header.certified for source in masked):
        raise HwwbellError(
            f"{masked[0].path}: the luminosity mask {masked[0].reading.luminosity_mask} leaves "
            "none of these data; is it for another year?"
        )


def fingerprint(path: str, reading: Reading) -> str:
    """Return a hash that changes when the file or the way it is read does."""
    mask = reading.luminosity_mask
    with naming(path):
        versions = [path, version(path)]
    if isinstance(mask, Path):
        with naming(mask):
            versions.append(version(str(mask)))
    return digest(reading, reading.binding, versions)
