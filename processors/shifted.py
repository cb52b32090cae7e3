"""The events that each detector shift changes. All others need not be reconstructed again."""

from collections.abc import Iterator
from dataclasses import dataclass

import awkward as ak
import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.detector import Detector, Objects
from hwwbell.physics.simulated import Simulated
from hwwbell.processors.inputs import Input
from hwwbell.samples import record
from hwwbell.samples.variations import SIGNS

__all__ = ["Changed", "changed_events"]

BLOCK = 100_000
"""With so many events little of the networks' batches is padding, and they still fit the cache."""


@dataclass(frozen=True)
class Changed:
    """Shifted events. One event may be here several times, under different shifts."""

    detector: Detector
    entry: Array
    """Each one's position among the nominal events."""
    shift: Array
    """The number of each one's shift, counted from 1 in the dataset's `shift_labels`."""
    only_jets: Array
    """The mask of those whose leptons and missing momentum are as they were."""

    @classmethod
    def joined(cls, parts: "list[Changed]") -> "Changed":
        """Join the events of all `parts`, one after another."""
        return cls(
            Detector.joined([part.detector for part in parts]),
            np.concatenate([part.entry for part in parts]),
            np.concatenate([part.shift for part in parts]),
            np.concatenate([part.only_jets for part in parts]),
        )


def _differ(before: Objects, after: Objects, events: int) -> Array:
    """Return the mask of the events whose objects are not exactly the same."""
    differs = np.zeros(events, bool)
    if after is before:
        return differs
    if not np.array_equal(before.event, after.event):
        differs = before.count(events) != after.count(events)
        before, after = before[~differs[before.event]], after[~differs[after.event]]
    moved = (before.pt != after.pt) | (before.eta != after.eta) | (before.phi != after.phi)
    differs[before.event.compress(moved | (before.label != after.label))] = True
    return differs


def _changed(nominal: Detector, shifted: Detector, number: int) -> Changed:
    beyond_jets = _differ(nominal.leptons, shifted.leptons, len(nominal))
    beyond_jets |= (nominal.met_x != shifted.met_x) | (nominal.met_y != shifted.met_y)
    differs = beyond_jets | _differ(nominal.jets, shifted.jets, len(nominal))
    entry = np.flatnonzero(differs)
    detector = shifted[differs]
    return Changed(detector, entry, np.full(len(entry), number, np.int16), ~beyond_jets[entry])


def changed_events(
    events: ak.Array, nominal: Detector, truth: Simulated, dataset: Input
) -> Iterator[Changed]:
    """Yield, in blocks, the selected `events` that each of the dataset's shifts changes."""
    stored = events[record.SHIFTED].fields if record.SHIFTED in events.fields else []
    waiting: list[Changed] = []
    for name, variation in dataset.applied.items():
        for label, sign in zip(variation.shift_labels(name), SIGNS, strict=False):
            if label in stored:
                shifted = record.shifted(nominal, events[record.SHIFTED, label])
            else:
                shifted = variation.moved(nominal, truth, sign)
            waiting.append(_changed(nominal, shifted, 1 + dataset.shift_labels.index(label)))
            if sum(len(part.entry) for part in waiting) >= BLOCK:
                yield Changed.joined(waiting)
                waiting = []
    if any(len(part.entry) for part in waiting):
        yield Changed.joined(waiting)
