"""Hand a batch to the user's `calibrate` function as NanoEvents, and take its result back."""

import copy
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import awkward as ak
import numpy as np

from hwwbell.processors.nano_events import EventColumns, nano_events
from hwwbell.samples import record
from hwwbell.samples.corrections.applying import ratio
from hwwbell.samples.datasets import Dataset
from hwwbell.samples.formats.columns import Batch
from hwwbell.samples.sources import OpenFile
from hwwbell.samples.user_code import Calibrated, Code, FromCode

SIDE = re.compile(r"(?P<name>.+?)(?P<side>Up|Down|_up|_down)")


def _as_batch(code: Code, events: object, batch: Batch) -> Batch:
    """Return the `batch` with the columns of the `events` that the user's function gave for it."""
    if not isinstance(events, ak.Array) or len(events) != len(batch) or not events.fields:
        raise code.fault("must return all the events that it was given, also in each shift")
    own, table = EventColumns(events), copy.copy(batch.table)
    table.names = [*table.names, *own.names]
    (whole,) = own.batches([(0, len(events))])
    vars(table).pop("_spellings", None)

    def column(name: str) -> ak.Array:
        return whole[name] if name in own.branches else batch.read(name)

    return replace(batch, table=table, read=cache(column), uncalibrated=batch)


def _pairs(code: Code, shifts: Mapping[str, object]) -> dict[str, list[object]]:
    """Return the sides of each shift, up and then down, whichever way the user has named them."""
    pairs: dict[str, list[object]] = {}
    for key, given in shifts.items():
        if isinstance(given, tuple | list):
            pairs[key] = list(given)
        elif match := SIDE.fullmatch(key):
            is_down = match["side"] in ("Down", "_down")
            pairs.setdefault(match["name"], [None, None])[is_down] = given
        else:
            pairs[key] = []
    for name, sides in pairs.items():
        if len(sides) != 2 or any(side is None for side in sides):
            raise code.fault(f"must give the shift '{name}' two sides, as in '{name}': (up, down)")
    return pairs


def _weights(code: Code, given: Calibrated, file: OpenFile, batch: Batch) -> FromCode:
    """Return the user's factor on each event's weight, and its changes under each variation."""
    if given.weights is None:
        return FromCode()
    if not hasattr(given.weights, "variations") or len(given.weights.weight()) != len(batch):
        raise code.fault("must return 'weights' as a Coffea Weights, with one for each event")
    weight = np.asarray(given.weights.weight(), float)
    stored = [record.flat(batch[name]) for name in file.layout.weight_factors[:1]]
    has_its_signs = any((x < 0).any() and np.array_equal(x < 0, weight < 0) for x in stored)
    if has_its_signs or any(x.lower().startswith("gen") for x in given.weights.weightStatistics):
        raise code.fault("has the generator's weight in its 'weights', which would count twice")
    ratios = {
        name: [ratio(np.asarray(given.weights.weight(name + x)), weight) for x in ("Up", "Down")]
        for name in sorted(x[:-2] for x in given.weights.variations if x.endswith("Up"))
    }
    if not all(np.isfinite(each).all() for each in [[weight], *ratios.values()]):
        raise code.fault(f"gives an event of {file.path} a weight that is not finite")
    return FromCode(weight, ratios)


def run_code(
    code: Code, file: OpenFile, batch: Batch, sample: str, dataset: Dataset, is_data: bool
) -> tuple[Batch, FromCode]:
    """Return the calibrated `batch`, and its weights and shifts."""
    metadata = {"dataset": sample, "period": dataset.period, "is_data": is_data}
    events = nano_events(file, batch, metadata | {"filename": file.path})
    with code.running(file.path) as function:
        given = function(events)
    if not isinstance(given, Calibrated):
        raise code.fault("must return hwwbell.Calibrated(events, weights, shifts)")
    shifts = {
        name: [_as_batch(code, side, batch) for side in sides]
        for name, sides in _pairs(code, given.shifts).items()
    }
    from_code = replace(_weights(code, given, file, batch), shifts=shifts)
    return _as_batch(code, given.events, batch), from_code
