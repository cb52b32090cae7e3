"""Checked numbers from the columns of a table. A fault names its column and its entry."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.expressions import evaluate, names_in
from hwwbell.physics.frames import polar
from hwwbell.samples import record
from hwwbell.samples.checks import ETA, FINITE, IMPOSSIBLE_PT, PHI, PT, Rule, is_placeholder
from hwwbell.samples.formats.columns import Batch, InputTable
from hwwbell.samples.formats.settings import Momentum, Requirements

NO_STRETCH: Mapping[str, float] = {}
DISTINCT_OBJECTS = (
    {"electron", "el", "muon", "mu", "jet", "tau", "photon"},
    {"lep", "lepton", "jet"},
)
"""Prefixes of columns. Two of one set are different objects, even where their numbers agree."""
INDEXED = re.compile(r"(?P<column>.+)\[(?P<index>\d+)\]")
COMPONENT = Rule(lambda part: ~is_placeholder(part), "that is a placeholder")
SOFTEST_PT = 0.5  # GeV: about 2 in 1,000 events have less missing momentum
ROUNDING = 1e-4  # GeV: a missing momentum of zero comes out as less than this
TOO_HARD, TOO_SOFT = 3, 5
"""The successive events that show a wrong unit. At 2 in 1,000, five are one chance in 3e13."""
REACH = 200
"""The most entries that the successive events may span. Events without the object are skipped."""


def _hardest(pt: ak.Array) -> Array:
    """Return each event's largest value in a column of numbers or of lists; 0 for an empty list."""
    values = record.flat(pt)
    if pt.ndim == 1:
        return values
    largest = np.zeros(len(pt), values.dtype)
    np.fmax.at(largest, np.repeat(np.arange(len(pt)), record.counts(pt)), values)
    return largest


def _first_stretch(pt: Array, is_odd: Array, length: int) -> int | None:
    """Return the first of `length` successive events with a momentum that are all odd, if any."""
    if np.count_nonzero(is_odd) < length:
        return None
    entries = np.flatnonzero(pt > ROUNDING)
    ranks = np.lib.stride_tricks.sliding_window_view(np.flatnonzero(is_odd[entries]), length)
    first, last = ranks[:, 0], ranks[:, -1]
    is_row = (last - first < length) & (entries[last] - entries[first] < REACH)
    return next(iter(entries[first[is_row]]), None)


def check_units(
    batch: Batch, label: str, pt_of: Callable[[Batch], ak.Array], *, may_be_soft: bool = False
) -> None:
    """Fail if the momentum `label` is above 7 TeV, or below 0.5 GeV, in several events in a row.

    `pt_of` gives each event's momenta in GeV: a list, or one number that is 0 or NaN for none.

    One value proves nothing: a wrong track may have any pT, and the missing momentum may be tiny.
    A stretch of odd events that reaches the end of the batch is followed into the next entries,
    which makes the verdict the same for every size of the batches.
    """
    pt, softest = _hardest(pt_of(batch)), 0 if may_be_soft else SOFTEST_PT
    last = pt[pt > ROUNDING][-1:]
    if ((last > IMPOSSIBLE_PT) | (last < softest)).any() and batch.stop < batch.table.rows:
        following = [(batch.stop, min(batch.stop + REACH, batch.table.rows))]
        pt = np.concatenate([pt, _hardest(pt_of(next(batch.table.batches(following))))])
    too_hard = TOO_HARD if batch.start else np.clip(len(pt), 1, TOO_HARD)  # a file may be shorter
    for is_odd, length, question in (
        (pt > IMPOSSIBLE_PT, too_hard, "is it in MeV?"),
        ((pt > ROUNDING) & (pt < softest), TOO_SOFT, "is it in TeV, or in GeV but read as MeV?"),
    ):
        if (first := _first_stretch(pt, is_odd, length)) is not None:
            raise HwwbellError(
                f"{label} is {pt[first]:.3g} GeV in entry {batch.start + first}, and alike in the "
                f"next events: {question}"
            )


@dataclass(frozen=True)
class RowView:
    """The events of a batch, or some objects of one collection in them, such as the hard jets."""

    batch: Batch
    reference: str | None
    """The column that says how many objects each event has; None for one row per event."""
    counts: Array
    chosen: Array | slice
    """The rows, as an index into all objects of the batch."""

    @classmethod
    def of_events(cls, batch: Batch) -> "RowView":
        """Return one row for each event of a batch."""
        return cls(batch, None, np.ones(len(batch), int), slice(None))

    @classmethod
    def of_objects(cls, batch: Batch, columns: Momentum, wanted: Array | None = None) -> "RowView":
        """Return a row for each object in the `wanted` events, without the table's padding."""
        rows = cls.at(batch, columns.first_column)
        if wanted is not None and not wanted.all():
            rows = rows.where(np.repeat(wanted, rows.counts))
        return rows.where(~rows.is_padding(columns))

    @classmethod
    def at(cls, batch: Batch, reference: str, places: Array | slice = slice(None)) -> "RowView":
        """Return the objects at these `places` among all that the column `reference` has."""
        return cls(batch, reference, _counts(batch, reference), places)

    @property
    def places(self) -> Array:
        """The index of each row among all objects of the batch."""
        return np.arange(self.counts.sum())[self.chosen]

    def where(self, keep: Array) -> "RowView":
        """Return the rows in the mask `keep`."""
        if keep.all():
            return self
        index = np.flatnonzero(keep)
        return replace(self, chosen=index if isinstance(self.chosen, slice) else self.chosen[index])

    def __len__(self) -> int:
        return int(self.counts.sum()) if isinstance(self.chosen, slice) else len(self.chosen)

    @property
    def event(self) -> Array:
        """The event of each row, counted from the start of the batch."""
        return np.repeat(np.arange(len(self.batch)), self.counts)[self.chosen]

    def raw(self, name: str) -> Array:
        """Return each row's value of a column or a formula, with no check of the values."""
        if columns_of(self.batch.table, name) != [name]:
            return self.formula(name)
        kinds = {x.lower().partition("_")[0] for x in (name, self.reference or name)}
        if len(kinds) == 2 and any(kinds <= distinct for distinct in DISTINCT_OBJECTS):
            raise HwwbellError(
                f"column '{name}' is not of the objects that '{self.reference}' is of"
            )
        if not np.array_equal(_counts(self.batch, name), self.counts):
            each = f"each value of '{self.reference}'" if self.reference else "each event"
            raise HwwbellError(f"column '{name}' does not have one value for {each}")
        values = record.flat(self.batch[name])
        if values.dtype.kind not in "biuf":
            raise HwwbellError(f"column '{name}' does not hold numbers")
        return values[self.chosen]

    def variable(self, name: str) -> Array:
        """Return what a name in a formula means for each row: its own value, or its event's."""
        column, index = split_index(self.batch.table, name)
        if self.reference and index is None and self.batch[column].ndim > 1:
            return self.raw(column)
        return event_values(self.batch, name)[self.event]

    def formula(self, text: str, stretch: Mapping[str, Array | float] = NO_STRETCH) -> Array:
        """Return a column or a formula. `stretch` has factors on columns, by lower-case name."""

        def stretched(values: Array, name: str) -> Array:
            return values * stretch[name.lower()] if name.lower() in stretch else values

        if columns_of(self.batch.table, text) == [text]:
            read = self.raw if text in self.batch.table else self.variable
            return stretched(read(text), text)
        return evaluate(text, lambda name: stretched(self.variable(name), name), len(self))

    def check(self, name: str, values: Array, rule: Rule) -> Array:
        """Return the `values` of the column `name`, or fail if one breaks the `rule`."""
        rule.check(f"column '{name}'", values, lambda: self.batch.start + self.event)
        return values

    def values(self, name: str, rule: Rule = FINITE) -> Array:
        """Return a column's values, or fail if one breaks the `rule`."""
        return self.check(name, self.raw(name), rule)

    def meets(
        self, requirements: Requirements | None, stretch: Mapping[str, Array | float] = NO_STRETCH
    ) -> Array:
        """Return the mask of the rows that lie in all windows, with a `stretch` as for `formula`.

        A NaN that would decide is an error.
        """
        columns = {name: self.formula(name, stretch) for name in requirements or {}}
        passed = np.ones(len(self), bool)
        for name, (low, high) in (requirements or {}).items():
            passed &= ~((columns[name] < low) | (columns[name] >= high))
        for name, values in columns.items():
            if values.dtype.kind == "f":
                self.check(name, np.where(passed & np.isnan(values), np.nan, 0), FINITE)
        return passed

    def is_padding(self, columns: Momentum) -> Array:
        """Return the mask of the rows that stand for no object.

        Tables with a fixed number of objects fill the spare ones with zeros, with nothing (NaN),
        or with a placeholder such as -1 or -999. A gap in one part of a real momentum is a fault.
        """
        if not columns.pt:
            px, py = self.raw(columns.px or ""), self.raw(columns.py or "")
            is_filler = (px == 0) | (px == -99) | (np.abs(px) == 999) | is_placeholder(px)
            return ((px == py) & is_filler) | (np.isnan(px) & np.isnan(py))
        pt = self.raw(columns.pt)
        if ((pt > 0) & (pt != self.raw(columns.phi or ""))).all():
            return np.zeros(len(pt), bool)
        angles = [self.raw(name) for name in (columns.eta, columns.phi) if name]
        is_filler = [np.isnan(x) | (x == pt) | (x == np.trunc(1.0 * x)) for x in angles]
        is_empty = np.all([np.isnan(x) for x in (pt, *angles)], axis=0)
        is_repeated = (pt >= 99) & np.all([x == pt for x in angles], axis=0)
        return (pt == 0) | is_empty | is_repeated | ((pt < 0) & np.all(is_filler, axis=0))

    def momenta(self, columns: Momentum, scale: float, *, may_be_soft: bool = False) -> Columns:
        """Return each row's `event`, `pt`, `eta` and `phi`.

        `scale` turns the file's units into GeV.
        """

        def in_gev(name: str, rule: Rule) -> Array:
            return self.check(name, scale * self.raw(name).astype(np.float64), rule)

        if columns.pt and columns.phi:
            pt, phi = in_gev(columns.pt, PT), self.values(columns.phi, PHI)
            eta = self.values(columns.eta, ETA) if columns.eta else np.zeros(len(pt))
        else:
            parts = (columns.px, columns.py, columns.pz)
            px, py, pz = (in_gev(name, COMPONENT) if name else np.zeros(1) for name in parts)
            pt, eta, phi = polar(px, py, pz)
        label = f"the momentum in column '{columns.first_column}'"
        check_units(self.batch, label, partial(_all_pt, columns, scale), may_be_soft=may_be_soft)
        momenta = {"pt": pt, "eta": eta, "phi": phi}
        return {"event": self.event} | {name: x.astype(np.float32) for name, x in momenta.items()}

    def optional_momenta(
        self, columns: Momentum, scale: float, *, may_be_soft: bool = False
    ) -> Columns:
        """Return the `pt`, `eta` and `phi` of each event's one object; NaN if it has none."""
        rows = self.of_objects(self.batch, columns)
        if rows.counts.max(initial=0) > 1:
            raise HwwbellError(f"column '{columns.first_column}' has several values in one event")
        found = rows.momenta(columns, scale, may_be_soft=may_be_soft)
        spread = {part: np.full(len(self), np.nan, np.float32) for part in ("pt", "eta", "phi")}
        for part, values in spread.items():
            values[found["event"]] = found[part]
        return spread

    def whole_numbers(self, name: str) -> Array:
        """Return a column of event, run or block numbers in int64, if it holds each one exactly."""
        exact = self.batch.read_whole_numbers
        values = record.flat(exact(self.batch.table.column(name))) if exact else self.raw(name)
        if values.dtype.kind == "f":
            largest = 2.0 ** (np.finfo(values.dtype).nmant + 1)
            is_exact = Rule(
                lambda number: (number == np.trunc(number)) & (np.abs(number) < largest),
                f"must be a whole number, which this column holds only below {largest:.0f}",
            )
            self.check(name, values, is_exact)
        return values.astype(np.int64)


def _counts(batch: Batch, name: str) -> Array:
    """Return the number of values in each event of a column, or of a formula's first column."""
    column = batch[next(iter(columns_of(batch.table, name)), name)]
    return np.ones(len(batch), int) if column.ndim == 1 else record.counts(column)


def _all_pt(columns: Momentum, scale: float, batch: Batch) -> ak.Array:
    """Return each event's list of stored pT in GeV, before any requirement. Padding is 0."""
    rows = RowView.at(batch, columns.first_column)
    pt = np.hypot(rows.raw(columns.first_column), rows.raw(columns.py) if columns.py else 0.0)
    return record.lists(np.where(rows.is_padding(columns), 0, scale * pt), rows.counts)


def columns_of(table: InputTable, text: str) -> list[str]:
    """Return the columns in a formula, or the `text` itself if it is a column."""
    try:
        return [text] if text in table else names_in(text)
    except ValueError as error:
        raise HwwbellError(f"has no column '{text}', and {error}") from error


def split_index(table: InputTable, name: str) -> tuple[str, int | None]:
    """Split `column[i]` into the column and the index, which is None for a plain name."""
    match = None if name in table else INDEXED.fullmatch(name)
    return (match["column"], int(match["index"])) if match else (name, None)


def event_values(batch: Batch, name: str) -> Array:
    """Return each event's number in a column or at `column[i]`; NaN if its list is too short."""
    column, index = split_index(batch.table, name)
    is_jagged = batch[column].ndim > 1
    if is_jagged and index is None:
        raise HwwbellError(f"column '{column}' holds lists; write '{column}[0]' for the first")
    if index is None:
        return RowView.of_events(batch).raw(column)
    if not is_jagged:
        raise HwwbellError(f"column '{column}' holds no lists, so it has no '{name}'")
    rows = RowView.at(batch, column).where(record.flat(ak.local_index(batch[column])) == index)
    values = np.full(len(batch), np.nan)
    values[rows.event] = rows.raw(column)
    return values
