"""Read a batch of a dataset: its checked record, with the corrections and further columns."""

from collections.abc import Mapping
from dataclasses import replace

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.features import Formulas, columns_in
from hwwbell.processors.inputs import Input
from hwwbell.samples import record
from hwwbell.samples.corrections.applying import Corrected, in_setting
from hwwbell.samples.corrections.read_events import ReadEvents
from hwwbell.samples.formats.columns import Batch
from hwwbell.samples.formats.values import columns_of
from hwwbell.samples.further_columns import measured_column
from hwwbell.samples.sources import OpenFile
from hwwbell.samples.variations.kinds import FromFile

__all__ = ["calibrate", "variations_from_file"]


def _refuse_cuts_on_moved_columns(file: OpenFile) -> None:
    """Fail if `reading: events` cuts on a momentum, which nothing could then be shifted over."""
    for column in (x for text in file.reading.events or () for x in columns_of(file.table, text)):
        if column.lower() in file.layout.momentum_columns and "events" in file.applied:
            raise HwwbellError(
                f"'reading: events' cuts on '{column}' before that momentum is corrected or "
                "shifted; put the cut in the regions"
            )


def calibrate(
    file: OpenFile, batch: Batch, dataset: Input, preselection: Preselection, features: Formulas
) -> Corrected:
    """Convert and check a `batch`, and attach the dataset's corrections to it.

    Every event of an analysis is read here, so this is where observed data get their weight of 1.
    """
    if dataset.momenta_move:
        _refuse_cuts_on_moved_columns(file)
    is_traced = bool(dataset.corrections or dataset.shifts)
    batch = replace(batch, with_places=is_traced)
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
    return Corrected(events, ReadEvents.of(file, batch, events, preselection), dataset.corrections)


def variations_from_file(corrected: Corrected, dataset: Input) -> Mapping[str, FromFile]:
    """Work out, by variation, what has to be stored because it needs the open file."""
    stored = {}
    for name, variation in dataset.applied.items():
        with in_setting(f"variations.{name}"):
            stored[name] = variation.from_file(corrected)
    return stored
