"""Columns by name from ROOT trees and RNTuples, Parquet and CSV, local or remote."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import awkward as ak
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.detector import Objects
from hwwbell.samples import record
from hwwbell.settings import suggestion

__all__ = ["Batch", "Csv", "Parquet", "Ranges", "Root", "Skim", "Table"]

Ranges = Sequence[tuple[int, int]]
Skim = Callable[[Objects, int], Array]
"""From the leptons, in no order, and the number of events to a mask of events."""
KNOWN_TREES = ("Delphes", "Events", "mini", "analysis")


@dataclass(frozen=True)
class Batch:
    """Entries `start` to `stop` of a table. A column is read when it is first asked for."""

    table: "Table"
    start: int
    stop: int
    read: Callable[[str], ak.Array]
    skim: Skim | None = None
    """The events that need their jets and truth."""

    def wanted(self, leptons: Columns) -> Array:
        """The mask of the events that `skim` keeps."""
        if self.skim is None:
            return np.ones(len(self), bool)
        parts = (leptons[name] for name in ("event", "pt", "eta", "phi", "pdg"))
        return self.skim(Objects(*parts), len(self))

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, name: str) -> ak.Array:
        return self.read(self.table.column(name))


class Table:
    """Named columns of one length."""

    names: list[str]

    @property
    def rows(self) -> int:
        """The number of entries."""
        raise NotImplementedError

    def batches(self, ranges: Ranges) -> Iterator[Batch]:
        """The batches for rising `ranges`."""
        raise NotImplementedError

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {name.strip().lower(): name for name in self.names} | {
            name: name for name in self.names
        }

    def __contains__(self, name: str) -> bool:
        return name in self._spellings or name.lower() in self._spellings

    def column(self, name: str) -> str:
        """`name` as the table spells it, which may differ in letter case."""
        if name not in self:
            close = suggestion(name, [x.lower() for x in self.names])
            raise HwwbellError(
                f"has no column '{name}'" + (f"; {close}" if close.endswith("?") else "")
            )
        return self._spellings.get(name) or self._spellings[name.lower()]

    def whole(self, name: str) -> Any:
        """All of one flat column."""
        return ak.to_numpy(next(self.batches([(0, self.rows)]))[name])


class Root(Table):
    """A TTree or an RNTuple."""

    def __init__(self, file: Any, tree: str | None) -> None:
        kinds = file.classnames(cycle=False)
        trees = [
            name
            for name, kind in kinds.items()
            if "Tree" in kind or "Tuple" in kind or "tuple" in kind
        ]
        wanted = (
            [tree]
            if tree in trees
            else [name for name in KNOWN_TREES if name in trees][:1] or trees
        )
        if len(wanted) != 1:
            found = (
                f"the trees {', '.join(trees)}; name one as 'reading: tree'" if trees else "no tree"
            )
            raise HwwbellError(f"a ROOT file with {found}")
        self.file, self.name, self.tree = file, wanted[0], file[wanted[0]]
        self._paths = {path.rpartition("/")[2]: path for path in self.tree.keys()}  # noqa: SIM118
        self.names = list(self._paths)

    @property
    def rows(self) -> int:
        """The number of entries."""
        return self.tree.num_entries

    def batches(self, ranges: Ranges) -> Iterator[Batch]:
        """Leaves are read one by one: whole branches fail on the files of some Delphes cards."""
        for start, stop in ranges:

            def read(name: str, start: int = start, stop: int = stop) -> ak.Array:
                return self.tree[self._paths[name]].array(entry_start=start, entry_stop=stop)

            yield Batch(self, start, stop, cache(read))


class Parquet(Table):
    """A Parquet file, read by row groups."""

    def __init__(self, stream: Any) -> None:
        self.file = pq.ParquetFile(stream)
        self.names = self.file.schema_arrow.names

    @property
    def rows(self) -> int:
        """The number of entries."""
        return self.file.metadata.num_rows

    def batches(self, ranges: Ranges) -> Iterator[Batch]:
        """A null becomes NaN, which the checks of the events then name."""
        sizes = [self.file.metadata.row_group(i).num_rows for i in range(self.file.num_row_groups)]
        edges = np.cumsum([0, *sizes])
        for start, stop in ranges:

            def read(name: str, start: int = start, stop: int = stop) -> ak.Array:
                first, last = (
                    np.searchsorted(edges, start, "right") - 1,
                    np.searchsorted(edges, stop),
                )
                column = self.file.read_row_groups(range(first, last), [name], use_threads=False)[
                    name
                ]
                return _without_nulls(
                    column.slice(start - edges[first], stop - start).combine_chunks()
                )

            yield Batch(self, start, stop, cache(read))


def _without_nulls(column: pa.Array) -> ak.Array:
    if isinstance(column, pa.ExtensionArray):
        return _without_nulls(column.storage)
    if hasattr(column, "value_lengths"):
        counts = column.value_lengths().fill_null(0).to_numpy()
        return record.lists(_without_nulls(column.flatten()).layout, counts)
    return ak.Array(column.to_numpy(zero_copy_only=False))


class Csv(Table):
    """Text with a header line. It streams, and rows with no content are skipped."""

    def __init__(self, stream: Any, delimiter: str) -> None:
        self.stream, self.delimiter = stream, delimiter
        text = io.StringIO(stream.read(2**16).decode("utf-8-sig", "replace"), newline=None)
        lines = enumerate(csv.reader(text, delimiter=delimiter), start=1)
        self.skipped, self.names = next(((i, row) for i, row in lines if any(row)), (0, []))
        if len(self.names) < 2:
            raise HwwbellError(
                f"is not ROOT, Parquet or LHE, and its first line is no UTF-8 header split by "
                f"'{delimiter}'; for another separator, set 'reading: delimiter'"
            )
        cleaned = [name.strip().lower() for name in self.names if name.strip()]
        for name in cleaned:
            if cleaned.count(name) > 1:
                raise HwwbellError(f"has two columns named '{name}'")

    def _blocks(self) -> Iterator[pa.RecordBatch]:
        self.stream.seek(0)
        numbers = [str(i) for i in range(len(self.names))]
        reader = pyarrow.csv.open_csv(
            self.stream,
            pyarrow.csv.ReadOptions(
                column_names=numbers, skip_rows=self.skipped, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, invalid_row_handler=self._skip_if_blank
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(numbers, pa.string()),
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        for block in reader:
            filled = np.any([column.is_valid() for column in block.columns], axis=0)
            yield block if filled.all() else block.filter(filled)

    def _skip_if_blank(self, row: Any) -> str:
        return "error" if row.text.replace(self.delimiter, "").strip() else "skip"

    @cached_property
    def rows(self) -> int:
        """The number of entries, which takes a pass over the file."""
        return sum(len(block) for block in self._blocks())

    def batches(self, ranges: Ranges) -> Iterator[Batch]:
        """One pass over the file serves all of `ranges`."""
        blocks, first, held = self._blocks(), 0, list[pa.RecordBatch]()
        for start, stop in ranges:
            while first + sum(block.num_rows for block in held) < stop:
                held.append(next(blocks))
                while held and first + len(held[0]) <= start:
                    first += len(held.pop(0))
            part = pa.Table.from_batches(held).slice(start - first, stop - start) if held else None

            def read(name: str, part: Any = part) -> ak.Array:
                text = pa.array([], pa.string()) if part is None else part[self.names.index(name)]
                try:
                    return ak.Array(
                        pc.utf8_trim_whitespace(text).cast(pa.float64()).to_numpy(False)
                    )
                except pa.ArrowInvalid as error:
                    raise HwwbellError(f"column '{name}': {error}") from error

            yield Batch(self, start, stop, cache(read))
