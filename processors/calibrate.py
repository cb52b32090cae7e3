"""Read a batch of a dataset: its checked record, with the corrections and further columns."""

from dataclasses import replace

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError, in_setting
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import CHANNELS, Preselection
from hwwbell.physics.features import Formulas, columns_in
from hwwbell.processors.inputs import Input
from hwwbell.processors.user_code import run_code
from hwwbell.samples import record
from hwwbell.samples.corrections.applying import Corrected
from hwwbell.samples.corrections.read_events import ReadEvents
from hwwbell.samples.formats.columns import Batch
from hwwbell.samples.formats.values import columns_of
from hwwbell.samples.further_columns import measured_column
from hwwbell.samples.sources import OpenFile, even_ranges, opened
from hwwbell.samples.user_code import FromCode

TALLIED, TALLIED_AT_ONCE = 1_000_000, 100_000
"""The events of a dataset in which a correction measures an efficiency, and those of one batch."""


def _refuse_cuts_on_moved_columns(file: OpenFile) -> None:
    """Fail if `reading: events` cuts on a momentum, which nothing could then be shifted over."""
    cuts = file.reading.events if "events" in file.applied else None
    for column in (name for text in cuts or () for name in columns_of(file.table, text)):
        if column.lower() in file.layout.momentum_columns:
            raise HwwbellError(
                f"'reading: events' cuts on '{column}' before that momentum is corrected or "
                "shifted; put the cut in the regions"
            )


def _with_users_code(file: OpenFile, batch: Batch, dataset: Input) -> tuple[Batch, FromCode]:
    """Return a batch as the dataset's `calibrate` leaves it, with its weights and shifts."""
    if (code := dataset.settings.calibrate) is None:
        return batch, FromCode()
    batch, given = run_code(code, file, batch, dataset.sample, dataset.settings, dataset.is_data)
    if dataset.role == "data" and given.weight is not None and (given.weight != 1).any():
        raise code.fault(f"weights the observed data of {file.path}, which have weight 1")
    if not dataset.is_data and (unknown := {*given.ratios, *given.shifts} - code.variations):
        raise code.fault(
            f"gives the variation '{min(unknown)}' for only some events of {file.path}"
        )
    return batch, given


def calibrate(
    file: OpenFile, batch: Batch, dataset: Input, preselection: Preselection, features: Formulas
) -> Corrected:
    """Convert and check a `batch`, and attach the dataset's corrections to it.

    Every event of an analysis is read here, so this is where observed data get their weight of 1.
    """
    if dataset.momenta_move:
        _refuse_cuts_on_moved_columns(file)
    batch, from_code = _with_users_code(file, batch.uncalibrated or batch, dataset)
    batch = replace(batch, with_places=bool(dataset.corrections or dataset.shifts))
    events = file.checked(batch)
    if dataset.role == "data":
        events["weight"] = events["generator_weight"] = np.ones(len(events))

    measured = {}
    for name, feature in columns_in(features).items():
        with in_setting(f"features.{feature}"):
            measured[name] = measured_column(
                name, batch, file.layout, momenta_move=dataset.momenta_move
            )
    copied = {name: ak.to_packed(batch[name]) for name in dataset.copied}
    for field, columns in {record.MEASURED: measured, record.COPIED: copied}.items():
        if columns:
            events[field] = ak.without_parameters(ak.Array(columns))
    read = ReadEvents.of(file, batch, events, preselection)
    return Corrected(events, read, dataset.corrections, dataset.tallies, from_code)


def with_tallies(dataset: Input, preselection: Preselection, events: int = TALLIED) -> Input:
    """Return the dataset with the sums that its corrections measure in its first `events`.

    Lepton pairs of any flavour and charge count, so that a background with few selected events has
    enough.
    """
    tallied = {name: each for name, each in dataset.corrections.items() if each.is_tallied}
    any_pair = preselection.model_copy(update={"channels": tuple(CHANNELS), "same_sign": True})
    sums: dict[str, Array] = {}
    for path in dataset.files if tallied else ():
        with opened(path, dataset.reading) as file:
            ranges = even_ranges(min(file.table.rows, events), TALLIED_AT_ONCE) or [(0, 0)]
            for batch in file.batches(ranges, any_pair.could_pass):
                corrected = calibrate(file, replace(batch, with_truth=False), dataset, any_pair, {})
                weight = record.flat(corrected.as_stored["weight"])
                for name, correction in tallied.items():
                    with in_setting(f"corrections.{name}"):
                        sums[name] = sums.get(name, 0) + correction.tally(corrected.nominal, weight)
        if (events := events - file.table.rows) <= 0:
            break
    return replace(dataset, tallies={name: own.tolist() for name, own in sums.items()})
