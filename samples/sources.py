"""Event files of any supported format: what they hold, and their events as the one record."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import uproot

from hwwbell.errors import HwwbellError
from hwwbell.files import digest
from hwwbell.samples import delphes, record

__all__ = ["Source", "open_source", "reading"]

WEIGHT_VECTOR = re.compile(r"Weight\[(\d+)\]")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever a damaged file makes the readers raise."""
    try:
        yield
    except HwwbellError:
        raise
    except Exception as error:
        detail = (str(error).strip() or repr(error)).splitlines()[0].rstrip(",")
        cause = getattr(error, "strerror", None) or f"truncated or damaged ({detail})"
        raise HwwbellError(f"{path}: {cause}") from error


def _open_root(path: Path) -> Any:
    return uproot.open({str(path): None}, handler=uproot.MemmapSource, array_cache=None)


@dataclass(frozen=True)
class Source:
    """One event file."""

    path: Path
    format: Literal["hwwbell", "delphes"]
    events: int
    missing: tuple[str, ...] = ()
    """The detector-level branches or columns that an analysis needs and the file lacks."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """What `hwwbell simulate` recorded: cross section, sum of weights, decays, skim."""

    def fingerprint(self) -> str:
        """Changes when the file does."""
        status = self.path.stat()
        return digest(self.path, status.st_size, status.st_mtime_ns)

    def require_detector(self) -> None:
        """Fail unless the file has everything that a detector measures."""
        if self.missing:
            raise HwwbellError(f"{self.path}: lacks {', '.join(self.missing)}")
        if self.metadata.get("skim") == "truth":
            raise HwwbellError(f"{self.path}: holds truth only, with no detector simulation")

    def has_truth(self) -> bool:
        """Whether any of the first events has its four decay leptons."""
        events = self.read(0, min(self.events, 1000))
        return bool(np.isfinite(record.flat(events["true_lepton_plus_pt"])).any())

    def ranges(self, size: int) -> list[tuple[int, int]]:
        """The entries in runs of equal length, none longer than `size`."""
        parts = -(-self.events // size)
        return [(self.events * i // parts, self.events * (i + 1) // parts) for i in range(parts)]

    def read(self, start: int, stop: int, weights: Sequence[str] = ()) -> ak.Array:
        """Entries `start` to `stop`, with the alternative `weights` as further fields."""
        with reading(self.path):
            if self.format == "hwwbell":
                return self._read_table(start, stop, weights)
            with _open_root(self.path) as file:
                events = delphes.read_delphes(file[delphes.TREE], start, stop)
                for name in weights:
                    events[name] = self._delphes_weight(file[delphes.TREE], name, start, stop)
                return events

    def _read_table(self, start: int, stop: int, weights: Sequence[str]) -> ak.Array:
        file = pq.ParquetFile(self.path)
        for name in weights:
            if name not in file.schema_arrow.names:
                raise HwwbellError(f"{self.path}: has no weight column '{name}'")
        sizes = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]
        edges = np.cumsum([0, *sizes])
        first, last = np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop)
        table = file.read_row_groups(range(first, last), columns=[*record.FIELDS, *weights])
        return ak.from_arrow(table.slice(start - edges[first], stop - start))

    def _delphes_weight(self, tree: Any, name: str, start: int, stop: int) -> ak.Array:
        index, leaf = WEIGHT_VECTOR.fullmatch(name), delphes.leaf(tree, "Weight.Weight")
        if index and leaf is not None:
            values = leaf.array(entry_start=start, entry_stop=stop)
            if ak.all(ak.num(values) > int(index[1])):
                return values[:, int(index[1])]
        raise HwwbellError(f"{self.path}: has no weight '{name}' (the first is 'Weight[0]')")


def open_source(path: Path) -> Source:
    """Recognise a file by its content and read its header."""
    with reading(path):
        with path.open("rb") as stream:
            magic = stream.read(4)
        if magic == b"PAR1":
            metadata, names = record.read_metadata(path), pq.read_schema(path).names
            missing = tuple(name for name in record.FIELDS if name not in names)
            return Source(path, "hwwbell", metadata["rows"], missing, metadata)
        if magic != b"root":
            cause = "neither a Delphes ROOT file nor an hwwbell event table" if magic else "empty"
            raise HwwbellError(f"{path}: the file is {cause}")
        with _open_root(path) as file:
            if file.file.fEND > path.stat().st_size:
                raise HwwbellError(f"{path}: the file is truncated")
            if delphes.TREE not in file:
                raise HwwbellError(f"{path}: a ROOT file without a '{delphes.TREE}' tree")
            tree = file[delphes.TREE]
            missing = tuple(x for x in delphes.DETECTOR_LEAVES if delphes.leaf(tree, x) is None)
            return Source(path, "delphes", tree.num_entries, missing)
