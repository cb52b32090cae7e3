"""The second stage: put every variation of every event through the regions and the models."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, out_of_range, refuse_if_many
from hwwbell.models.score_inputs import inputs_to_plot
from hwwbell.models.settings import Reconstruction
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.detector import Detector
from hwwbell.physics.features import FEATURES, Dileptons
from hwwbell.physics.file_variations import weight_under_shift
from hwwbell.physics.own_features import Formulas
from hwwbell.physics.variations import Simulated
from hwwbell.processors.labels import SIDES
from hwwbell.processors.packed_rows import unpack
from hwwbell.processors.reconstruct_context import ReconstructContext
from hwwbell.processors.regions import Region, in_any, pack_regions
from hwwbell.processors.rows_table import RowsTable
from hwwbell.processors.scheduling.runner import Processor, Writing, announced
from hwwbell.processors.shifted import Changed, changed_events
from hwwbell.samples import record

if TYPE_CHECKING:
    from hwwbell.models.reconstruction import Angles

__all__ = ["Reconstruct"]

COPIED = ("event_id", "weight", "true_i3", "true_star_mass", "true_heavy_mass")


def _of_events(events: ak.Array, context: ReconstructContext) -> Columns:
    """What all rows of an event share."""
    columns = {name: record.flat(events[name]) for name in COPIED}
    columns["weight"] = columns["weight"].astype(float)
    for name in ("spin", "couplings") if context.couplings else ("spin",):
        columns[name] = record.as_matrix(events[name], record.counts(events[name]).max())
    return columns


def _factors(events: Dileptons, truth: Simulated, context: ReconstructContext) -> Array:
    """The change of each event's weight, up and down in each variation: (label, event)."""
    sides = [(each, sign) for each in context.reweightings.values() for sign in SIDES.values()]
    factors = np.ones((len(sides), len(events)), np.float32)
    for label, (variation, sign) in enumerate(sides):
        if variation:
            factors[label] = variation.factor(events, truth, sign)
    return factors


def _under_shifts(
    weights: Columns, context: ReconstructContext, shift: Array, entry: Array
) -> Array:
    """What each row's scale factors change by under its `shift`, given the events' `weights`.

    The rows are in the order of their shifts.
    """
    factors = np.ones(len(entry), np.float32)
    sides = [(name, sign) for name in context.shifts for sign in SIDES.values()]
    ends = np.searchsorted(shift, np.arange(1 + len(sides), dtype=shift.dtype), "right")
    for number, side in enumerate(sides, start=1):
        if (ratios := weights.get(weight_under_shift(*side))) is not None:
            rows = slice(ends[number - 1], ends[number])
            factors[rows] = ratios[entry[rows]]
    return factors


def _known_angles(unshifted: Columns, changed: Changed, events: int) -> Columns:
    """I3 and its like where a shift cannot have changed them, as they need no jets; else NaN."""
    known = {}
    for name in unshifted.keys() & ANGULAR.keys():
        by_event = np.full(events, np.nan, np.float32)
        by_event[unshifted["entry"]] = unshifted[name]
        known[name] = np.where(changed.only_jets, by_event[changed.entry], np.nan)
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
    """Their folder, as a path or a URL."""
    features: Formulas = field(default_factory=dict)
    """The user's own."""

    def process(self, batch: tuple[ak.Array, Writing[ReconstructContext]]) -> dict[str, Any]:
        """Reconstruct one chunk, and write its table."""
        events, job = batch
        table = self.table(events, job.context)
        table.write(job.url)
        return announced(job.url, table.metadata)

    def table(self, events: ak.Array, context: ReconstructContext) -> RowsTable:
        """The rows of some selected events."""
        event_id = record.flat(events["event_id"])
        nominal, truth = record.detector(events), record.simulated(events)
        ratios = np.ascontiguousarray(unpack(events["weight_ratios"], np.float32).T)
        weights = dict(zip(context.weights, ratios, strict=True))

        # Observe the events as they are, and again wherever a shift changes them.
        unshifted = self.observe(nominal, event_id)
        blocks = [unshifted | {"shift": np.zeros(len(unshifted["entry"]), np.int16)}]
        is_unchanged = np.ones((len(SIDES) * len(context.shifts), len(events)), bool)
        for changed in changed_events(nominal, truth, context.shifts.values()):
            is_unchanged[changed.shift - 1, changed.entry] = False
            known = _known_angles(unshifted, changed, len(events))
            seen = self.observe(changed.detector, event_id[changed.entry], known)
            row = seen["entry"]
            blocks.append(seen | {"entry": changed.entry[row], "shift": changed.shift[row]})
        rows = {x: np.concatenate([block.pop(x) for block in blocks]) for x in list(blocks[0])}
        self._require_numbers(rows)
        scored = {"ratios": rows.pop("ratios")}
        rows["is_scored"] = self._needing(["score"], rows["regions"])
        rows["scale_factors"] = _under_shifts(weights, context, rows["shift"], rows["entry"])
        rows["entry"] = rows["entry"].astype(np.int32)

        # Variations of the weight apply to the unshifted rows.
        has_row = np.isin(np.arange(len(events)), unshifted["entry"])
        dileptons = self.preselection.apply(nominal[has_row]).events
        truth = replace(truth, shifted={}, jet_uncertainties={}, weights=weights)[has_row]
        of_unshifted = {
            "unchanged": is_unchanged.compress(has_row, axis=1).T,
            "factors": _factors(dileptons, truth, context).T,
            "tagged_i3": self._tagged_i3(dileptons, event_id[has_row], unshifted, context.true_tag),
        }
        return RowsTable(_of_events(events, context), rows, of_unshifted, scored)

    def observe(self, detector: Detector, event_id: Array, known: Columns | None = None) -> Columns:
        """The function that is applied to data: from what is measured to regions and observables.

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
        """The mask of the rows whose packed `regions` need any of the `observables`."""
        needed = {region for name in observables for region in self.needs.get(name, ())}
        return in_any(regions, [list(self.regions).index(name) for name in needed])

    def _angular_observables(
        self, events: Dileptons, event_id: Array, regions: Array, known: Columns
    ) -> Columns:
        """I3 and its like, as means over the posterior samples, wherever they are needed."""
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
        """For the closure plot: I3 of the rows `seen`, with the cDDPM told the true process."""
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
