"""Refuse momenta that are not in GeV, wherever in a file they are.

One value proves nothing: a wrong track may have any pT, and the missing momentum may be tiny. So
it takes several successive events. A stretch of them that reaches the end of a batch is followed
into the next entries, which makes the verdict the same for every size of the batches.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.arrays import Array
from hwwbell.samples import record
from hwwbell.samples.checks import IMPOSSIBLE_PT
from hwwbell.samples.formats.columns import Batch

__all__ = ["check_units", "checked_units", "hardest"]

SOFTEST_PT = 0.5  # GeV: about 2 in 1,000 events have less missing momentum
ROUNDING = 1e-4  # GeV: a missing momentum of zero comes out as less than this
TOO_HARD, TOO_SOFT = 3, 5
"""The successive events that show a wrong unit. At 2 in 1,000, five are one chance in 3e13."""
REACH = 200
"""The most entries that the successive events may span. Events without the object are skipped."""


def hardest(pt: ak.Array) -> Array:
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
    batch: Batch, label: str, pt_of: Callable[[Batch], Array], *, may_be_soft: bool = False
) -> None:
    """Fail if the momentum `label` is above 7 TeV, or below 0.5 GeV, in several events in a row.

    `pt_of` gives each event's hardest such momentum in GeV, and 0 or NaN if the event has none.
    """
    pt, softest = pt_of(batch), 0 if may_be_soft else SOFTEST_PT
    last = pt[pt > ROUNDING][-1:]
    if ((last > IMPOSSIBLE_PT) | (last < softest)).any() and batch.stop < batch.table.rows:
        following = [(batch.stop, min(batch.stop + REACH, batch.table.rows))]
        pt = np.concatenate([pt, pt_of(next(batch.table.batches(following)))])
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


def checked_units(convert: Callable[[Batch], ak.Array], batch: Batch) -> ak.Array:
    """Return the record that `convert` makes of a batch, if each of its momenta is in GeV."""

    def pt_of(name: str, part: Batch) -> Array:
        return hardest((events if part is batch else convert(replace(part, skim=batch.skim)))[name])

    events = convert(batch)
    for name in filter(lambda name: name.endswith("_pt"), record.FIELDS):
        may_be_soft = name in ("true_met_pt", "true_pt")
        check_units(batch, f"'{name}'", partial(pt_of, name), may_be_soft=may_be_soft)
    return events
