"""The same batch, read with shifted momenta from further columns."""

from dataclasses import replace

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.expressions import evaluate, names_in
from hwwbell.samples import record
from hwwbell.samples.checks import check_events
from hwwbell.samples.corrections.measured import Measured
from hwwbell.samples.corrections.targets import Read
from hwwbell.samples.formats.columns import Batch
from hwwbell.samples.formats.values import Rows

__all__ = ["from_columns"]


def _replacement(batch: Batch, column: str, given: str) -> ak.Array:
    """What stands for `column`: the column `given`, or that formula of columns of its shape."""
    if given in batch.table:
        return batch[given]
    try:
        names_in(given)
    except ValueError as error:
        raise HwwbellError(f"has no column '{given}', and {error}") from error
    rows = Rows.at(batch, column, slice(None))
    values = evaluate(given, rows.raw, len(rows))
    return ak.Array(values) if batch[column].ndim == 1 else record.lists(values, rows.counts)


def from_columns(read: Read, replacements: dict[str, str]) -> Read:
    """The uncorrected batch of `read`, with some columns or formulas in the place of others."""
    batch, layout, table = read.batch, read.layout, read.batch.table
    if not layout.collections:
        raise HwwbellError("its format has no shifted columns; use a variation of the kind 'files'")
    swapped = {table.column(old): new for old, new in replacements.items()}
    for old in swapped:
        if old.lower() not in layout.momentum_columns:
            choices = ", ".join(map(table.column, layout.momentum_columns))
            raise HwwbellError(
                f"column '{old}' is not a momentum that is used; those are {choices}"
            )
    columns = {old: _replacement(batch, old, new) for old, new in swapped.items()}
    other = replace(
        batch,
        read=lambda name: columns[name] if name in columns else batch.read(name),
        with_truth=False,
    )
    events = layout.convert(other)
    check_events(events, batch.start, units=batch.holds_probe)

    measured = Measured.of(events).sharing(read.measured)
    if measured.leptons is not read.measured.leptons:
        lost = read.preselection.apply(measured.detector()).mask & ~read.could_pass
        if lost.any():
            entry = batch.start + np.argmax(lost)
            raise HwwbellError(
                f"a lepton of entry {entry} is shifted by more than the limit of 10%"
            )
    if not any(old.lower() in layout.met_columns for old in swapped):
        measured = measured.balanced(read.measured)
    return read.with_measured(measured, other)
