"""What the reconstruction makes of a chunk: the stored table, and its rows with their weights.

A *row* is one version of an event: the nominal one, or the event under a detector shift that
changes it. With 60 shifts an event has dozens of rows, so a `RowsTable` stores once what they
share. The table's parts then differ in length, which Parquet does not allow. The file is therefore
a zip archive of packed arrays, each with a checksum. NumPy's own archive takes twice as long to
write.
"""

import json
import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from hwwbell.errors import naming
from hwwbell.models.score import BLOCK
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.event_random import quarter
from hwwbell.physics.separable_states import POLARISATIONS, MassGrid
from hwwbell.physics.states import COMPONENTS, COUPLING_TEMPLATES, TEMPLATES, template_weight
from hwwbell.processors.inputs import Input
from hwwbell.processors.regions import in_any
from hwwbell.samples import record
from hwwbell.samples.variations import NOMINAL
from hwwbell.urls import reading, written

ALL = "all"
"""The name of the only template of a background or of the data."""
QUARTERS = ("quarter_0", "quarter_1", "quarter_2", "quarter_3")
"""The labels on the axis `variation` of four independent quarters of the events. Each quarter is
scaled up to the whole sample."""
IN_TEMPLATE = np.column_stack([template_weight(np.eye(len(COMPONENTS)), x) for x in TEMPLATES])
"""The coefficient of each spin component in each signal template: (component, template)."""


def _blocks(start: int, stop: int) -> list[slice]:
    """Cut the rows from `start` to `stop` into slices of at most `BLOCK` rows."""
    return [slice(first, min(first + BLOCK, stop)) for first in range(start, stop, BLOCK)]


def population_names(grid: MassGrid) -> list[str]:
    """Name the template of each population in each cell of the W masses.

    The order is that of the separable state's rates.
    """
    return [f"{name}_{cell}" for name in POLARISATIONS for cell in range(grid.cells)]


@dataclass(frozen=True)
class Rows:
    """Some rows of a `RowsTable`: first the nominal events, then the events under each shift."""

    columns: Columns
    """The flat columns, and three matrices: `spin`, (row, component); `ratios`, (row, ratio), which
    is zero where a row is not scored; and `factors`, (unshifted row, variation), which is the
    factor on the row's weight under each shift and then under each change of the weight."""
    shifts: list[str]
    """The label of each value of the column `shift`, `NOMINAL` first."""
    factors: list[str]
    """The label of each change of the weight."""

    def __len__(self) -> int:
        return len(self.columns["shift"])

    def __getitem__(self, keep: Array) -> "Rows":
        columns = dict(self.columns)
        factors = columns.pop("factors").compress(keep[: self.unshifted], axis=0)
        return replace(self, columns=record.rows(columns, keep) | {"factors": factors})

    def unvaried(self) -> "Rows":
        """Return the nominal rows, without any variation but the `QUARTERS`."""
        columns = {name: values[: self.unshifted] for name, values in self.columns.items()}
        return Rows(columns | {"factors": columns["factors"][:, :0]}, self.shifts[:1], [])

    @classmethod
    def joined(cls, parts: "list[Rows]") -> "Rows":
        """Join the rows of some `parts` of one sample."""

        def in_order(name: str) -> Array:
            own = [part.columns[name] for part in parts]
            if name == "ratios":  # a table in which no row needs a score has no columns of them
                width = max(each.shape[1] for each in own)
                own = [x if x.shape[1] else np.zeros((len(x), width), x.dtype) for x in own]
            halves = [(x[: p.unshifted], x[p.unshifted :]) for x, p in zip(own, parts, strict=True)]
            unshifted, shifted = zip(*halves, strict=True)
            return np.concatenate([*unshifted, *shifted])

        return replace(parts[0], columns={name: in_order(name) for name in parts[0].columns})

    @property
    def unshifted(self) -> int:
        """The number of rows without a detector shift."""
        return len(self.columns["factors"])

    @property
    def is_nominal(self) -> Array:
        """The mask of the rows without a detector shift."""
        return self.columns["shift"] == 0

    @property
    def is_signal(self) -> bool:
        """Whether the rows have spin weights."""
        return self.columns["spin"].shape[1] > 0

    def is_in(self, region: int) -> Array:
        """Return the mask of the rows in the region with that position in the configuration."""
        return in_any(self.columns["regions"], [region])

    @property
    def variations(self) -> list[str]:
        """The labels of all variations, in the order of the sums."""
        return [*self.shifts, *self.factors, *QUARTERS]

    @property
    def template_names(self) -> list[str]:
        """The names of the columns of `templates`."""
        if not self.is_signal:
            return [ALL]
        return [*TEMPLATES, *(COUPLING_TEMPLATES if "couplings" in self.columns else ())]

    def templates(self) -> Array:
        """Return the rows' expected events, (row, template). Template 0 is the Standard Model."""
        weight = self.columns["weight"][:, None]
        if not self.is_signal:
            return weight
        shares = self.columns["spin"] @ IN_TEMPLATE
        if "couplings" in self.columns:
            shares = np.hstack([shares, self.columns["couplings"]])
        return weight * shares

    def populations(self, grid: MassGrid) -> tuple[Array, Array]:
        """Return each row's cell of the true W masses, and its weight in each polarisation."""
        cell = grid.cell_of(self.columns["true_star_mass"], self.columns["true_heavy_mass"])
        parts = [template_weight(self.columns["spin"], f"{name}_part") for name in POLARISATIONS]
        return cell, self.columns["weight"][:, None] * np.column_stack(parts)

    @cached_property
    def _multipliers(self) -> Array:
        """The factor on each unshifted row's weight in each variation: (row, variation).

        The factor is 1 for the nominal, `factors` for the shifts and the changes of the weight,
        and 4 for the one of the `QUARTERS` that the event is in.
        """
        multipliers = np.empty((self.unshifted, len(self.variations)))
        in_quarter = np.eye(len(QUARTERS))[quarter(self.columns["event_id"][: self.unshifted])]
        multipliers[:, 0] = 1
        multipliers[:, 1 : -len(QUARTERS)] = self.columns["factors"]
        multipliers[:, -len(QUARTERS) :] = len(QUARTERS) * in_quarter
        return multipliers

    @cached_property
    def _squared_multipliers(self) -> Array:
        return self._multipliers**2

    def sums(self, bin_of_row: Array, bins: int, weights: Array) -> Array:
        """Histogram all variations at once, for each column of `weights`, (row, template).

        The result is (variation, bin, template, moment). The two moments are the sum of weights and
        the sum of their squares.
        """
        first, variations, templates = self.unshifted, len(self.variations), weights.shape[1]
        sums = np.empty((variations, bins, templates, 2))
        bin_and_template = bin_of_row[:first, None] * templates + np.arange(templates)
        shift_and_bin = self.columns["shift"][first:] * bins + bin_of_row[first:]
        in_own_shift = _placed(shift_and_bin[:, None], 1.0, len(self.shifts) * bins)
        for moment, own in enumerate((weights, weights**2)):
            binned = _placed(bin_and_template, own[:first], bins * templates)
            of_unshifted = binned @ (self._squared_multipliers if moment else self._multipliers)
            sums[..., moment] = of_unshifted.T.reshape(variations, bins, templates)
            of_shifted = (in_own_shift @ own[first:]).reshape(len(self.shifts), bins, templates)
            sums[: len(self.shifts), ..., moment] += of_shifted
        return sums

    def totals(self, values_in: Callable[[slice], Array]) -> Array:
        """Return the sums of some values over the rows of each variation: (variation, value).

        `values_in` gives the values of a block of rows, (row, value), which bounds the memory.
        """
        totals = np.zeros((len(self.variations), values_in(slice(1)).shape[1]))
        for block in _blocks(0, self.unshifted):
            totals += self._multipliers[block].T @ values_in(block)
        for block in _blocks(self.unshifted, len(self)):
            shift = self.columns["shift"][block]
            present = np.flatnonzero(np.bincount(shift))
            totals[present] += (present[:, None] == shift).astype(float) @ values_in(block)
        return totals

    def spread(self, bin_of_row: Array, bins: int) -> sparse.csc_array:
        """Return the matrix that histograms all variations at once: (variation and bin, row).

        The matrix times the rows' weights gives one histogram of `bins` bins for each variation.
        """
        first, size = self.unshifted, len(self.variations) * bins
        in_all = np.arange(0, size, bins) + bin_of_row[:first, None]
        in_own = self.columns["shift"][first:] * bins + bin_of_row[first:]
        parts = _placed(in_all, self._multipliers, size), _placed(in_own[:, None], 1.0, size)
        return sparse.hstack(parts, format="csc")


def _placed(places: Array, values: Array | float, size: int) -> sparse.csc_array:
    """Return the matrix (`size`, row) that has each row's `values` at its `places`: (row, any)."""
    rows, per_row = places.shape
    entries = np.broadcast_to(values, places.shape).ravel(), places.ravel()
    return sparse.csc_array((*entries, np.arange(rows + 1) * per_row), (size, rows))


INDEX = "index.json"
"""The name of the archive's member that lists each array's part, name, type and shape."""
BYTE_CENTRE = 128


def _compressed(values: Array) -> bytes:
    """Compress an array column by column, with the first bytes of all its numbers first."""
    planes = values.T.ravel().view(np.uint8).reshape(values.size, values.itemsize).T
    return pa.Codec("zstd", 1).compress(planes.copy(), asbytes=True)


def _expanded(content: bytes, dtype: np.dtype, shape: list[int]) -> Array:
    """Return the array that was `_compressed`."""
    size = math.prod(shape)
    planes = np.frombuffer(pa.decompress(content, size * dtype.itemsize, "zstd"), np.uint8)
    numbers = np.stack(list(planes.reshape(dtype.itemsize, size)), axis=1).view(dtype)
    return numbers.reshape(shape[::-1]).T.copy()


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
        """Return the rows in the mask `keep` with all their columns, in expected events."""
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

    def _with_differences(self, sign: int) -> "RowsTable":
        """Subtract (-1) or add back (+1) the ratios of each event's first row in its other rows.

        A shift changes the ratios little, so the differences compress to under half the size. Plus
        `BYTE_CENTRE`, most of them have a high byte of zero. Overflow wraps, so nothing is lost.
        """
        entry, ratios = self.rows["entry"].compress(self.rows["is_scored"]), self.scored["ratios"]
        _, first, event = np.unique(entry, return_index=True, return_inverse=True)
        reference = (ratios[first] - BYTE_CENTRE).take(event, axis=0)
        reference[first] = 0
        return replace(self, scored={"ratios": ratios + sign * reference})

    def write(self, url: str) -> None:
        """Store the table, whole or not at all."""
        index: list[object] = []
        with written(url) as file:
            # A remote file cannot seek. `zipfile` does not try if it is given no such method.
            stream: Any = SimpleNamespace(write=file.write, flush=lambda: None)
            with zipfile.ZipFile(stream, "w") as archive:
                for part, columns in vars(self._with_differences(-1)).items():
                    for name, values in columns.items():
                        member = zipfile.ZipInfo(str(len(index)))  # this has no time in it
                        archive.writestr(member, _compressed(values))
                        index.append([part, name, values.dtype.str, values.shape])
                archive.writestr(zipfile.ZipInfo(INDEX), json.dumps(index))

    @classmethod
    def read(cls, url: str) -> "RowsTable":
        """Read a table that `write` stored. Any damage to it is an error."""
        parts: dict[str, Columns] = {}
        with naming(url), reading(url) as file, zipfile.ZipFile(file) as archive:
            for number, (part, name, dtype, shape) in enumerate(json.loads(archive.read(INDEX))):
                values = _expanded(archive.read(str(number)), np.dtype(dtype), shape)
                parts.setdefault(part, {})[name] = values
        return cls(**parts)._with_differences(+1)


def stored_versions(url: str) -> int:
    """Check a stored table as a whole, and return its `versions`."""
    return RowsTable.read(url).versions
