"""Named columns from ROOT and Parquet files, and the `Layout` that says what they mean."""

import fnmatch
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Objects
from hwwbell.samples import record
from hwwbell.samples.checks import PROBE
from hwwbell.settings import suggestion

if TYPE_CHECKING:
    from hwwbell.samples.formats.flat import Identification


Ranges = Sequence[tuple[int, int]]
"""Runs of entries, each as its start and its stop."""
Skim = Callable[[Objects, int], Array]
"""A function from the unsorted leptons and the number of events to a mask of events."""
Truth = Callable[["Batch", Array], Columns]
"""A function from a batch and the mask of its wanted events to the record's truth fields."""
SCAN = 100_000
BATCHES_AT_ONCE = 4
"""The most batches that one reading of a column serves. This bounds the memory."""


@dataclass(frozen=True)
class Batch:
    """Entries `start` to `stop` of a table. A column is read when it is first asked for."""

    table: "InputTable"
    start: int
    stop: int
    read: Callable[[str], ak.Array]
    skim: Skim | None = None
    """Selects the events that need their jets and truth. Without it, all do."""
    read_whole_numbers: Callable[[str], ak.Array] | None = None
    """Reads a column of a text file as exact integers, which `read` would round."""
    with_places: bool = False
    """Whether the objects will be corrected or shifted. The record then has the `collection` and
    `row` of each, and the requirements that depend on the momentum are still to be applied."""
    with_truth: bool = True
    """Whether the true leptons are needed. If not, a reader may leave them out."""
    uncalibrated: "Batch | None" = None
    """For a batch from the user's own code, its entries as the file has them."""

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


class InputTable:
    """A file's named columns, which all have the same number of entries."""

    names: list[str]
    is_sequential = False
    """Whether reading any entry means reading all before it."""
    tree_name: str | None = None
    file_id = 0
    """The first 32 bits of a ROOT file's UUID, which survives copying and renaming."""

    @cached_property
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
                end = min(next((x for x in self._block_ends(name) if x >= stop), stop), farthest)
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

    def _block_ends(self, name: str) -> Sequence[int]:
        """Return the entries at which the column's blocks end, in rising order."""
        return ()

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

    def optional(self, name: str) -> str | None:
        """Return `name` if the table has such a column, and else None."""
        return name if name in self else None

    def matching(self, pattern: str) -> list[str]:
        """Return the columns that match a pattern such as 'HLT_Mu*', in any letter case."""
        spellings = fnmatch.filter(self._spellings, pattern.lower())
        return sorted({self._spellings[spelling] for spelling in spellings})

    def whole(self, name: str) -> Array:
        """Return all entries of a column that has one number per entry."""
        return ak.to_numpy(next(self.batches([(0, self.rows)]))[name])


@dataclass(frozen=True)
class Header:
    """What a file is, and what it says of its own normalisation."""

    format: str
    units: str = "GeV"
    is_data: bool | None = None
    """Whether the events were recorded; None if the file does not say."""
    unusable: str | None = None
    """The reason why an analysis cannot select from the file, if there is one."""
    emptied: str | None = None
    """How the format's defaults leave no objects, events or b-tags, if they do."""
    numbered: bool = True
    """Whether its event ids identify events among all files of a sample."""
    has_event_numbers: bool = True
    """Whether its event ids are more than row numbers. Without a run, they may still repeat."""
    has_jet_flavour: bool = True
    """Whether the file has the jets' true flavour. If not, the record holds 0 for every jet."""
    certified: bool | None = None
    """Whether the luminosity mask keeps any of its events; None without a mask or events."""
    applied: Sequence[str] = ()
    """The given keys of `reading` that apply to the file."""
    selection: dict[str, str] = field(default_factory=dict)
    """In words, the MET, tagger, triggers, identifications and filters with which it is read."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """The JSON in the footer of a table from any release of hwwbell, or the like of another file:
    `cross_section` in pb and `sum_of_weights`, if stored. `sum_is` says what that sum is of:
    the 'file' before its skim, the whole 'dataset', or 'unknown' if the file may be a slice."""


@dataclass(frozen=True)
class Layout:
    """How a recognised file is read, and what its columns mean."""

    header: Callable[[], Header]
    """Reads the header, which may take a look at the events."""
    convert: Callable[[Batch], ak.Array]
    """Turns a batch into the event record."""
    keys: Sequence[str] = ()
    """The keys of `reading` that `convert` applies."""
    has_met: bool = True
    weight_factors: Sequence[str] = ()
    """The columns whose product is the weight."""
    is_whole_weight: Callable[[str], bool] = lambda column: False
    """Whether the format defines a column as an alternative to the whole weight."""
    momentum_columns: Sequence[str] = ()
    """In lower case, the columns of the leptons, jets and MET that a detector shift outdates."""
    truth_columns: Sequence[str] = ()
    """In lower case, the columns that a column map gives as truth."""
    met_columns: Sequence[str] = ()
    """The `momentum_columns` that belong to the missing momentum."""
    collections: dict[str, Sequence[str]] = field(default_factory=dict)
    """For `lepton` and `jet`, the column that counts the objects of each of the file's collections.
    Empty if the record's objects cannot be traced to the file's."""
    identifications: dict[str, list["Identification"]] = field(default_factory=dict)
    """For `lepton` and `jet`, the identifications that depend on the object's momentum."""
    has_jet_flavour: bool = True
    has_type1_met: bool = False
    """Whether the MET holds the corrections of all jets, identified or not, as NanoAOD's does."""


class Root(InputTable):
    """A TTree or an RNTuple."""

    def __init__(self, file: Any, name: str) -> None:
        self.file, self.tree, self.tree_name = file, file[name], name
        self.file_id = file.file.uuid.time_low
        self._paths = {path.rpartition("/")[2]: path for path in self.tree.keys()}  # noqa: SIM118
        self.names, self.rows = list(self._paths), self.tree.num_entries

    def _read(self, start: int, stop: int, name: str) -> ak.Array:
        # Leaves are read one by one: whole branches fail on the files of some Delphes cards.
        return self.tree[self._paths[name]].array(entry_start=start, entry_stop=stop)

    def title(self, name: str) -> str:
        """Return the title of a column's branch."""
        return getattr(self.tree[self._paths[self.column(name)]], "title", "")

    def _block_ends(self, name: str) -> Sequence[int]:
        """Return where the column's baskets end. An RNTuple's pages are too small to matter."""
        return getattr(self.tree[self._paths[name]], "entry_offsets", ())


class Parquet(InputTable):
    """A Parquet file, read by row groups. A null becomes NaN."""

    def __init__(self, stream: Any) -> None:
        self.file = pq.ParquetFile(stream, page_checksum_verification=True)
        self.names, self.rows = self.file.schema_arrow.names, self.file.metadata.num_rows
        groups = map(self.file.metadata.row_group, range(self.file.num_row_groups))
        self._group_starts = np.cumsum([0, *(group.num_rows for group in groups)])

    def _read(self, start: int, stop: int, name: str) -> ak.Array:
        first = np.searchsorted(self._group_starts, start, "right") - 1
        groups = range(first, np.searchsorted(self._group_starts, stop))
        column = self.file.read_row_groups(groups, [name], use_threads=False)[name]
        offset = start - self._group_starts[first]
        return _without_nulls(column.slice(offset, stop - start).combine_chunks())

    def _block_ends(self, name: str) -> Sequence[int]:
        return self._group_starts.tolist()


def _without_nulls(column: pa.Array) -> ak.Array:
    if isinstance(column, pa.ExtensionArray):
        return _without_nulls(column.storage)
    if hasattr(column, "value_lengths"):
        counts = column.value_lengths().fill_null(0).to_numpy()
        return record.lists(_without_nulls(column.flatten()).layout, counts)
    return ak.Array(column.to_numpy(zero_copy_only=False))
