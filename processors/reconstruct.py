"""The second processor: put every variation of every event through the regions and the models.

Under a detector shift, only the events that it changes are reconstructed again.
"""

import functools
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.files import digest
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, out_of_range, refuse_if_many
from hwwbell.models.inputs import inputs_to_plot
from hwwbell.models.settings import Reconstruction
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.arrays import Array, Columns, concatenated
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.detector import Detector, Objects
from hwwbell.physics.features import FEATURES, Dileptons, Formulas
from hwwbell.physics.simulated import Simulated
from hwwbell.processors.inputs import Chunk, Input
from hwwbell.processors.regions import Region, in_any, pack_regions
from hwwbell.processors.rows import RowsTable
from hwwbell.processors.scheduling.runner import Processor
from hwwbell.samples import record
from hwwbell.samples.variations import NOMINAL, SIGNS

if TYPE_CHECKING:
    from hwwbell.models.reconstruction import Angles


COPIED = ("event_id", "weight", "true_i3", "true_star_mass", "true_heavy_mass")
MAX_ROWS = 600_000
"""The most rows that one reconstructed table can have. This bounds the memory of later steps."""
BLOCK = 100_000
"""The number of shifted events that are observed at once. With so many, little of the networks'
batches is padding, and the events still fit the cache."""


def pieces_of(selected: Chunk, folder: str, version: str) -> list[Chunk]:
    """Cut a table of `selected` events into the chunks that are reconstructed into `folder`.

    `version` is a hash of all else that goes into the new tables.
    """
    versions = selected.rows * (1 + selected.dataset.shifts)
    count, stem = math.ceil(versions / MAX_ROWS), f"{folder}/{digest(selected.key, version)}"
    ends = itertools.pairwise(selected.rows * piece // count for piece in range(count + 1))
    whole = replace(selected, stem=stem, rows=versions // count)
    return [
        replace(whole, number=i, selected=(selected.url, slice(*x))) for i, x in enumerate(ends)
    ]


def _stored_ratios(events: ak.Array, dataset: Input) -> dict[str, Array]:
    """Return, by variation, the ratios of weights that the selection stored: (ratio, event)."""
    counts = [dataset.stored_ratios.get(name, 0) for name in dataset.applied]
    ratios = np.ascontiguousarray(record.unpacked(events["weight_ratios"], sum(counts)).T)
    return dict(zip(dataset.applied, np.split(ratios, np.cumsum(counts)), strict=False))


def _weight_factors(
    events: Dileptons, truth: Simulated, stored: dict[str, Array], dataset: Input
) -> Array:
    """Return the change of each event's weight for each of the `weight_labels`: (label, event)."""
    factors = np.ones((len(dataset.weight_labels), len(events)), np.float32)
    row_of = {label: row for row, label in enumerate(dataset.weight_labels)}
    for name, variation in dataset.applied.items():
        sides = variation.factors(events, truth, list(stored[name]), dataset.measured[name])
        for label, side in zip(variation.weight_labels(name), sides, strict=True):
            factors[row_of[label]] = side
    return factors


def _under_shifts(stored: dict[str, Array], dataset: Input, shift: Array, entry: Array) -> Array:
    """Return the change of each row's scale factors under its `shift`. Rows are in that order."""
    factors = np.ones(len(entry), np.float32)
    for name, variation in dataset.applied.items():
        for label, ratios in zip(variation.shift_labels(name), stored[name], strict=False):
            number = shift.dtype.type(1 + dataset.shift_labels.index(label))
            rows = slice(np.searchsorted(shift, number), np.searchsorted(shift, number, "right"))
            factors[rows] = ratios[entry[rows]]
    return factors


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


def _changed(nominal: Detector, shifted: Detector, number: int) -> tuple[Detector, Columns]:
    """Return the `shifted` events that differ from the `nominal` ones, and a table about them.

    The table has each one's `entry` among the nominal events, the `number` of its `shift`, and
    whether it has `only_jets` changed.
    """
    beyond_jets = _differ(nominal.leptons, shifted.leptons, len(nominal))
    beyond_jets |= (nominal.met_x != shifted.met_x) | (nominal.met_y != shifted.met_y)
    differs = beyond_jets | _differ(nominal.jets, shifted.jets, len(nominal))
    entry = np.flatnonzero(differs)
    shift = np.full(len(entry), number, np.int16)
    return shifted[differs], {"entry": entry, "shift": shift, "only_jets": ~beyond_jets[entry]}


def _changed_events(
    events: ak.Array, nominal: Detector, truth: Simulated, dataset: Input
) -> Iterator[tuple[Detector, Columns]]:
    """Yield, in blocks, the selected `events` that each of the dataset's shifts changes.

    Each block has the form that `_changed` gives, with the shifts numbered from 1 in the dataset's
    `shift_labels`. One event may be in a block several times, under different shifts.
    """
    stored = events[record.SHIFTED].fields if record.SHIFTED in events.fields else []
    detectors, columns = [], []
    for name, variation in dataset.applied.items():
        for label, sign in zip(variation.shift_labels(name), SIGNS, strict=False):
            if label in stored:
                shifted = record.shifted(nominal, events[record.SHIFTED, label])
            else:
                shifted = variation.moved(nominal, truth, sign)
            detector, changed = _changed(nominal, shifted, 1 + dataset.shift_labels.index(label))
            detectors.append(detector)
            columns.append(changed)
            if sum(map(len, detectors)) >= BLOCK:
                yield Detector.joined(detectors), concatenated(columns)
                detectors, columns = [], []
    if any(map(len, detectors)):
        yield Detector.joined(detectors), concatenated(columns)


def _known_angles(unshifted: Columns, changed: Columns, events: int) -> Columns:
    """Return the angular observables of the events that a shift left alone but for their jets.

    The angles need no jets. Other events get NaN.
    """
    known = {}
    for name in unshifted.keys() & ANGULAR.keys():
        by_event = np.full(events, np.nan, np.float32)
        by_event[unshifted["entry"]] = unshifted[name]
        known[name] = np.where(changed["only_jets"], by_event[changed["entry"]], np.nan)
    return known


@dataclass(frozen=True)
class Reconstruct(Processor):
    """Makes the `RowsTable` of each chunk of selected events."""

    preselection: Preselection
    regions: dict[str, Region]
    needs: dict[str, tuple[str, ...]]
    """For each observable that is histogrammed, the regions that need it."""
    reconstruction: Reconstruction
    models: str
    """The folder of the models, as a path or a URL."""
    features: Formulas
    """The formulas of the user's own features."""
    tags: Collection[str] = ()
    """The samples whose process the cDDPM can be told. Only the closure plot uses that."""
    couplings: bool = False
    """Whether to keep the signal's weights for anomalous couplings."""

    runs_networks = True

    def process(self, chunks: Sequence[Chunk]) -> dict[str, int]:
        """Reconstruct pieces of one table, and return each new table's `versions` by its URL."""
        versions, read_table = {}, functools.cache(record.read_table)
        for chunk in chunks:
            assert chunk.selected
            url, entries = chunk.selected
            table = self.table(read_table(url)[entries], chunk.dataset)
            table.write(chunk.url)
            versions[chunk.url] = table.versions
        return versions

    def table(self, events: ak.Array, dataset: Input) -> RowsTable:
        """Return the rows of some selected events, as they are and under each variation."""
        event_id, stored = record.flat(events["event_id"]), _stored_ratios(events, dataset)
        nominal, truth = record.detector(events), record.simulated(events)

        # Observe the events as they are, and again wherever a shift changes them.
        unshifted = self.observe(nominal, event_id)
        blocks = [unshifted | {"shift": np.zeros(len(unshifted["entry"]), np.int16)}]
        is_unchanged = np.ones((len(dataset.shift_labels), len(events)), bool)
        for detector, changed in _changed_events(events, nominal, truth, dataset):
            is_unchanged[changed["shift"] - 1, changed["entry"]] = False
            known = _known_angles(unshifted, changed, len(events))
            seen = self.observe(detector, event_id[changed["entry"]], known)
            row = seen["entry"]
            blocks.append(seen | {"entry": changed["entry"][row], "shift": changed["shift"][row]})
        rows = {x: np.concatenate([block.pop(x) for block in blocks]) for x in list(blocks[0])}
        self._require_numbers(rows)
        scored = {"ratios": rows.pop("ratios")}
        rows["is_scored"] = self._needing(["score"], rows["regions"])
        rows["scale_factors"] = _under_shifts(stored, dataset, rows["shift"], rows["entry"])
        rows["entry"] = rows["entry"].astype(np.int32)

        # Variations of the weight apply to the unshifted rows.
        has_row = np.isin(np.arange(len(events)), unshifted["entry"])
        dileptons = self.preselection.apply(nominal[has_row]).events
        stored = {name: ratios.compress(has_row, axis=1) for name, ratios in stored.items()}
        truth = truth[has_row]
        tag = dataset.sample if dataset.sample in self.tags and dataset.label == NOMINAL else None
        of_unshifted = {
            "unchanged": is_unchanged.compress(has_row, axis=1).T,
            "factors": _weight_factors(dileptons, truth, stored, dataset).T,
            "tagged_i3": self._tagged_i3(dileptons, event_id[has_row], unshifted, tag),
        }
        return RowsTable(self._of_events(events, dataset), rows, of_unshifted, scored)

    def _of_events(self, events: ak.Array, dataset: Input) -> Columns:
        """Return the columns that all rows of an event share."""
        columns = {name: record.flat(events[name]) for name in COPIED}
        columns["weight"] = columns["weight"].astype(float)
        has_couplings = self.couplings and dataset.role == "signal"
        for name in ("spin", "couplings") if has_couplings else ("spin",):
            columns[name] = record.as_matrix(
                events[name], record.counts(events[name]).max(initial=0)
            )
        return columns

    def observe(self, detector: Detector, event_id: Array, known: Columns | None = None) -> Columns:
        """Work out regions and observables from what is measured.

        Data go through this function too.

        There is a row for each event that is in any region, with its `entry`, its packed `regions`
        and each observable. `ratios`, the score's inputs, has only the rows that need a score.

        For shifted events, `known` has those angular observables that are not NaN. Only events
        that come without it are checked against the range that the models were trained on.
        """
        selected = self.preselection.apply(detector, self.features)
        events, entry = selected.events, np.flatnonzero(selected.mask)
        event_id, folder = event_id[entry], store.local_folder(self.models)
        regions = pack_regions(
            [region.contains(events, event_id, folder) for region in self.regions.values()]
        )
        if known is None:
            self._check_ranges(events, regions)
        features = FEATURES.keys() | self.features.keys()
        columns = {name: events.value(name) for name in self.needs if name in features}
        if inputs := [name for name in self.needs if name not in (*features, *ANGULAR, "score")]:
            columns |= inputs_to_plot(events, inputs)
        known = record.rows(known or {}, selected.mask)
        columns |= self._angular_observables(events, event_id, regions, known)
        columns = record.rows(columns | {"entry": entry, "regions": regions}, regions != 0)
        scored = self._needing(["score"], regions)
        return columns | {"ratios": self._ratios(events[scored], event_id[scored])}

    def _require_numbers(self, table: Columns) -> None:
        """Fail if a user's feature is NaN where it is histogrammed: no bin is right for that."""
        for name in self.features.keys() & self.needs.keys():
            if np.isnan(table[name][self._needing([name], table["regions"])]).any():
                raise HwwbellError(
                    f"features.{name}: is not a number in some events of a region that histograms "
                    "it; give those a value with where(...), or cut them away"
                )

    def _needing(self, observables: list[str], regions: Array) -> Array:
        """Return the mask of the rows whose packed `regions` need any of the `observables`."""
        needed = {region for name in observables for region in self.needs.get(name, ())}
        return in_any(regions, [list(self.regions).index(name) for name in needed])

    def _angular_observables(
        self, events: Dileptons, event_id: Array, regions: Array, known: Columns
    ) -> Columns:
        """Return I3 and the other angular observables, as means over the posterior samples.

        They are NaN in rows whose regions do not need them.
        """
        names = [name for name in self.needs if name in ANGULAR]
        columns = known or {name: np.full(len(events), np.nan, np.float32) for name in names}
        if names:
            wanted = self._needing(names, regions) & np.isnan(columns[names[0]])
            angles = self._angles(events[wanted], event_id[wanted], self.reconstruction)
            for name in names:
                columns[name][wanted] = ANGULAR[name](angles.plus, angles.minus).mean(axis=0)
        return columns

    def _tagged_i3(
        self, events: Dileptons, event_id: Array, seen: Columns, tag: str | None
    ) -> Array:
        """Return I3 of the rows `seen`, with the cDDPM told the process, for the closure plot."""
        if tag is None:
            return np.full(len(events), np.nan, np.float32)
        wanted, i3 = self._needing(["i3"], seen["regions"]), seen["i3"].copy()
        if tag != self.reconstruction.tag:
            settings = self.reconstruction.model_copy(update={"tag": tag})
            i3[wanted] = self._angles(events[wanted], event_id[wanted], settings).i3.mean(axis=0)
        return np.where(wanted, i3, np.nan)

    def _angles(self, events: Dileptons, event_id: Array, settings: Reconstruction) -> "Angles":
        from hwwbell.models.reconstruction import reconstruct_angles  # a driver needs no torch

        folder = store.local_folder(self.models)
        return reconstruct_angles(events, event_id, settings, folder)

    def _ratios(self, events: Dileptons, event_id: Array) -> Array:
        if "score" not in self.needs:
            return np.zeros((0, 0), np.int16)
        from hwwbell.models.densities import density_ratios

        return density_ratios(events, event_id, self._file("score"))

    def _file(self, model: str) -> Path:
        return store.local_folder(self.models) / MODEL_FILES[model]

    def _check_ranges(self, events: Dileptons, regions: Array) -> None:
        """Fail if many of the events that a model is given are outside its training range."""
        for model, gives in ((self.reconstruction.method, ANGULAR), ("score", ["score"])):
            names = [name for name in gives if name in self.needs]
            if names and model != "analytic":
                beyond = out_of_range(events, store.card_of(self._file(model)))
                refuse_if_many(beyond[self._needing(names, regions)], model)
