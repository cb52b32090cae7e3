"""Columns by name from ROOT trees and RNTuples and from Parquet files, local or remote."""

import bisect
import fnmatch
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Objects
from hwwbell.samples import record
from hwwbell.samples.checks import PROBE
from hwwbell.samples.formats.settings import Reading
from hwwbell.settings import suggestion

__all__ = ["Batch", "Parquet", "Ranges", "Root", "Skim", "Table", "choose_tree"]

Ranges = Sequence[tuple[int, int]]
"""Runs of entries, each as its start and its stop."""
Skim = Callable[[Objects, int], Array]
"""A function from the unsorted leptons and the number of events to a mask of events."""
KNOWN_TREES = ("Delphes", "Events", "mini", "analysis")
SCAN = 100_000
BATCHES_AT_ONCE = 4
"""The most batches that one reading of a column serves. This bounds the memory."""


@dataclass(frozen=True)
class Batch:
    """Entries `start` to `stop` of a table. A column is read when it is first asked for."""

    table: "Table"
    start: int
    stop: int
    read: Callable[[str], ak.Array]
    skim: Skim | None = None
    """Selects the events that need their jets and truth. Without it, all do."""
    read_whole_numbers: Callable[[str], ak.Array] | None = None
    """Reads a column of a text file as exact integers, which `read` would round."""
    with_places: bool = False
    """Whether the objects will be corrected or shifted. The record then has the `collection` and
    `row` of each, and its requirement on pT as `min_pt` and `max_pt`, still to be applied."""
    with_truth: bool = True
    """Whether the true leptons are needed. If not, a reader may leave them out."""

    @property
    def entries(self) -> Array:
        """The place of each event in the file."""
        return np.arange(self.start, self.stop)

    def wanted(self, leptons: Columns) -> Array:
        """Return the mask of the events that `skim` keeps, and of the file's first events."""
        if self.skim is None:
            return np.ones(len(self), bool)
        objects = Objects(*(leptons[name] for name in ("event", "pt", "eta", "phi", "pdg")))
        return self.skim(objects, len(self)) | (self.entries < PROBE)

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, name: str) -> ak.Array:
        return self.read(self.table.column(name))


class Table:
    """A file's named columns, which all have the same number of entries."""

    names: list[str]
    is_sequential = False
    """Whether reading any entry means reading all before it."""
    tree_name: str | None = None
    file_id = 0
    """The first 32 bits of a ROOT file's UUID, which survives copying and renaming."""

    @property
    def rows(self) -> int:
        """The number of entries."""
        raise NotImplementedError

    def batches(self, ranges: Ranges) -> Iterator[Batch]:
        """Yield a batch for each of the rising `ranges`.

        A file packs each column in blocks, which may hold many batches. So that they are not
        unpacked again for each, what the next few batches need of a block is kept.
        """
        kept: dict[str, tuple[int, ak.Array]] = {}

        def column(start: int, stop: int, farthest: int, name: str) -> ak.Array:
            first, values = kept.pop(name, (start, ()))
            if not first <= start < stop <= first + len(values):
                end = min(self._block_end(name, stop), farthest)
                first, values = start, self._read(start, end, name)
            if stop < first + len(values):
                kept[name] = first, values
            return values if len(values) == stop - start else values[start - first : stop - first]

        for number, (start, stop) in enumerate(ranges):
            _, last_stop = ranges[number : number + BATCHES_AT_ONCE][-1]
            farthest = min(last_stop, start + BATCHES_AT_ONCE * (stop - start + 1))
            yield Batch(self, start, stop, cache(partial(column, start, stop, farthest)))

    def _read(self, start: int, stop: int, name: str) -> ak.Array:
        raise NotImplementedError

    def title(self, name: str) -> str:
        """Return the description that the file stores with a column, if any."""
        return ""

    def _block_end(self, name: str, stop: int) -> int:
        """Return the end of the column's block that holds the entry before `stop`."""
        return stop

    @cached_property
    def probe(self) -> Batch:
        """The first events, which show what the file holds."""
        return next(self.batches([(0, min(PROBE, self.rows))]))

    def search(self) -> Iterator[Batch]:
        """Yield all entries in batches. The first is small, as a search usually ends there."""
        yield self.probe
        starts = range(len(self.probe), self.rows, SCAN)
        yield from self.batches([(start, min(start + SCAN, self.rows)) for start in starts])

    @cached_property
    def _spellings(self) -> dict[str, str]:
        exact = {name: name for name in self.names}
        return {name.strip().lower(): name for name in self.names} | exact

    def __contains__(self, name: str) -> bool:
        return name in self._spellings or name.lower() in self._spellings

    def column(self, name: str) -> str:
        """Return `name` as the table spells it, which may differ in letter case."""
        if name not in self:
            hint = suggestion(name, [known.lower() for known in self.names])
            is_close = hint.endswith("?")  # or else it lists all columns, which may be thousands
            raise HwwbellError(f"has no column '{name}'" + (f"; {hint}" if is_close else ""))
        return self._spellings.get(name) or self._spellings[name.lower()]

    def matching(self, pattern: str) -> list[str]:
        """Return the columns that match a pattern such as 'HLT_Mu*', in any letter case."""
        spellings = fnmatch.filter(self._spellings, pattern.lower())
        return sorted({self._spellings[spelling] for spelling in spellings})

    def whole(self, name: str) -> Array:
        """Return all entries of a column that has one number per entry."""
        return ak.to_numpy(next(self.batches([(0, self.rows)]))[name])


def choose_tree(file: Any, reading: Reading) -> str:
    """Return the tree that `reading` names, or else a known format's, or else the only one."""
    kinds = file.classnames(cycle=False)
    trees = [name for name, kind in kinds.items() if "Tree" in kind or "tuple" in kind.lower()]
    known = [name for name in KNOWN_TREES if name in trees]
    if not trees:
        raise HwwbellError("a ROOT file with no tree")
    if reading.tree and reading.tree in trees:
        return reading.tree
    if reading.tree and ("tree" in reading.binding or not known):
        raise HwwbellError(f"has no tree '{reading.tree}'; its trees are {', '.join(trees)}")
    if not known and len(trees) > 1:
        raise HwwbellError(
            f"a ROOT file with the trees {', '.join(trees)}; name one as 'reading: tree'"
        )
    return (known or trees)[0]


class Root(Table):
    """A TTree or an RNTuple."""

    def __init__(self, file: Any, name: str) -> None:
        self.file, self.tree, self.tree_name = file, file[name], name
        self.file_id = file.file.uuid.time_low
        self._paths = {path.rpartition("/")[2]: path for path in self.tree.keys()}  # noqa: SIM118
        self.names = list(self._paths)

    @property
    def rows(self) -> int:
        """The number of entries."""
        return self.tree.num_entries

    def _read(self, start: int, stop: int, name: str) -> ak.Array:
        # Leaves are read one by one: whole branches fail on the files of some Delphes cards.
        return self.tree[self._paths[name]].array(entry_start=start, entry_stop=stop)

    def title(self, name: str) -> str:
        """Return the title of a column's branch."""
        return getattr(self.tree[self._paths[self.column(name)]], "title", "")

    def _block_end(self, name: str, stop: int) -> int:
        """Return where the entry's basket ends. An RNTuple's pages are too small to matter."""
        return _next_of(getattr(self.tree[self._paths[name]], "entry_offsets", []), stop)


class Parquet(Table):
    """A Parquet file, read by row groups. A null becomes NaN."""

    def __init__(self, stream: Any) -> None:
        self.file = pq.ParquetFile(stream, page_checksum_verification=True)
        self.names = self.file.schema_arrow.names
        groups = map(self.file.metadata.row_group, range(self.file.num_row_groups))
        self._group_starts = np.cumsum([0, *(group.num_rows for group in groups)])

    @property
    def rows(self) -> int:
        """The number of entries."""
        return self.file.metadata.num_rows

    def _read(self, start: int, stop: int, name: str) -> ak.Array:
        first = np.searchsorted(self._group_starts, start, "right") - 1
        groups = range(first, np.searchsorted(self._group_starts, stop))
        column = self.file.read_row_groups(groups, [name], use_threads=False)[name]
        offset = start - self._group_starts[first]
        return _without_nulls(column.slice(offset, stop - start).combine_chunks())

    def _block_end(self, name: str, stop: int) -> int:
        return _next_of(self._group_starts.tolist(), stop)


def _next_of(boundaries: list[int], entry: int) -> int:
    """Return the first of some rising `boundaries` that is not below `entry`, or else `entry`."""
    place = bisect.bisect_left(boundaries, entry)
    return boundaries[place] if place < len(boundaries) else entry


def _without_nulls(column: pa.Array) -> ak.Array:
    if isinstance(column, pa.ExtensionArray):
        return _without_nulls(column.storage)
    if hasattr(column, "value_lengths"):
        counts = column.value_lengths().fill_null(0).to_numpy()
        return record.lists(_without_nulls(column.flatten()).layout, counts)
    return ak.Array(column.to_numpy(zero_copy_only=False))
