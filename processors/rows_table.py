"""What the reconstruction stores of a chunk, and the file that holds it.

With 60 shifts an event has dozens of rows, so what they share is stored once. The parts then differ
in length, which Parquet does not allow. The file is a zip archive of bare arrays, which is also
several times as quick to read, and has a checksum for each.
"""

import json
import zipfile
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from hwwbell.errors import naming
from hwwbell.physics.arrays import Array, Columns
from hwwbell.processors.inputs import Input
from hwwbell.processors.rows import Rows
from hwwbell.samples import record
from hwwbell.samples.variations import NOMINAL
from hwwbell.urls import reading, written

__all__ = ["RowsTable", "stored_versions"]

INDEX = "index.json"
"""The member of an archive that has each array's part, name, type and shape."""


@dataclass(frozen=True)
class RowsTable:
    """A row for each event that is in any region, and then for each shift that changes one."""

    events: Columns
    """For each selected event: its `event_id`, `weight`, truth, and the signal's `spin` weights."""
    rows: Columns
    """For each row: its event's `entry`, the number of its `shift`, its packed `regions`, its
    observables, whether it `is_scored`, and what the shift does to its `scale_factors`."""
    unshifted: Columns
    """For the rows without a shift, which come first: whether each shift leaves the event
    `unchanged`, (row, shift); the `factors` on its weight, (row, variation); and `tagged_i3`."""
    scored: Columns
    """For the rows that are scored, the `ratios` that a score is made of: (row, ratio)."""

    @property
    def versions(self) -> int:
        """The number of events, counted again for each shift under which they are in a region."""
        return len(self.rows["entry"]) + int(np.count_nonzero(self.unshifted["unchanged"]))

    def chosen(self, keep: Array, dataset: Input, *, with_ratios: bool = True) -> Rows:
        """The rows in the mask `keep`, each with all of its columns, and in expected events."""
        columns = record.rows(self.rows, keep)
        entry, is_scored = columns.pop("entry").astype(np.intp), columns.pop("is_scored")
        columns["shift"] = columns["shift"].astype(np.intp)
        columns |= {name: values.take(entry, axis=0) for name, values in self.events.items()}
        columns["weight"] = columns["weight"] * columns.pop("scale_factors") * dataset.scale

        unshifted = record.rows(self.unshifted, keep[: len(self.unshifted["factors"])])
        columns["factors"] = np.hstack([unshifted["unchanged"], unshifted["factors"]])
        columns["tagged_i3"] = np.full(len(entry), np.nan, np.float32)
        columns["tagged_i3"][: len(unshifted["tagged_i3"])] = unshifted["tagged_i3"]
        if with_ratios:
            columns["ratios"] = self._ratios(keep, is_scored)
        return Rows(columns, [NOMINAL, *dataset.shift_labels], dataset.weight_labels)

    def _ratios(self, keep: Array, is_scored: Array) -> Array:
        """Return the ratios of the rows in the mask `keep`, with zeros where one is not scored."""
        stored = record.rows(self.scored, keep.compress(self.rows["is_scored"]))["ratios"]
        if is_scored.all():
            return stored
        ratios = np.zeros((len(is_scored), stored.shape[1]), stored.dtype)
        ratios[is_scored] = stored
        return ratios

    def write(self, url: str) -> None:
        """Store the table, whole or not at all."""
        index: list[object] = []
        with written(url) as file:
            # A remote file cannot seek. `zipfile` does not try if it is given no such method.
            stream: Any = SimpleNamespace(write=file.write, flush=lambda: None)
            with zipfile.ZipFile(stream, "w") as archive:
                for part, columns in vars(self).items():
                    for name, values in columns.items():
                        member = zipfile.ZipInfo(str(len(index)))  # this has no time in it
                        archive.writestr(member, values.ravel().view(np.uint8).data)
                        index.append([part, name, values.dtype.str, values.shape])
                archive.writestr(zipfile.ZipInfo(INDEX), json.dumps(index))

    @classmethod
    def read(cls, url: str) -> "RowsTable":
        """A table that `write` stored. Any damage to it is an error."""
        parts: dict[str, Columns] = {}
        with naming(url), reading(url) as file, zipfile.ZipFile(file) as archive:
            for number, (part, name, dtype, shape) in enumerate(json.loads(archive.read(INDEX))):
                values = np.frombuffer(archive.read(str(number)), dtype).reshape(shape)
                parts.setdefault(part, {})[name] = values
        return cls(**parts)


def stored_versions(url: str) -> int:
    """Check a stored table as a whole, and return its `versions`."""
    return RowsTable.read(url).versions
