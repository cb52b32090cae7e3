"""The second stage: put every variation of every event through the regions and the models."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np

from hwwbell.errors import HwwbellError
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, out_of_range, refuse_if_many
from hwwbell.models.settings import Reconstruction
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.detector import Detector
from hwwbell.physics.features import FEATURES, Dileptons
from hwwbell.physics.own_features import Formulas
from hwwbell.physics.variations import Simulated
from hwwbell.processors.labels import SIDES
from hwwbell.processors.reconstruct_context import ReconstructContext
from hwwbell.processors.regions import Region, in_any, pack_regions
from hwwbell.processors.runner import Processor, Writing
from hwwbell.samples import record

if TYPE_CHECKING:
    from hwwbell.models.reconstruction import Angles

__all__ = ["Reconstruct"]

COPIED = ("event_id", "weight", "true_i3", "true_star_mass", "true_heavy_mass", "spin")
"""The columns that each row takes over from its event."""


def _shifted(nominal: Detector, truth: Simulated, context: ReconstructContext) -> list[Detector]:
    """The events as they are, and then shifted up and down in each variation."""
    return [nominal] + [
        shift.apply(nominal, truth, sign) if shift else nominal
        for shift in context.shifts.values()
        for sign in SIDES.values()
    ]


def _factors(events: Dileptons, truth: Simulated, context: ReconstructContext) -> Array:
    """The change of each event's weight, up and down in each variation: (event, label)."""
    sides = [(each, sign) for each in context.reweightings.values() for sign in SIDES.values()]
    factors = np.ones((len(events), len(sides)), np.float32)
    for column, (variation, sign) in enumerate(sides):
        if variation:
            factors[:, column] = variation.factor(events, truth, sign)
    return factors


@dataclass(frozen=True)
class Reconstruct(Processor[Writing[ReconstructContext]]):
    """Writes a row for each event and detector shift that is in any region."""

    preselection: Preselection
    regions: dict[str, Region]
    needs: dict[str, tuple[str, ...]]
    """For each observable that is histogrammed, the regions that need it."""
    reconstruction: Reconstruction
    models: str
    """Their folder, as a path or a URL."""
    features: Formulas = field(default_factory=dict)
    """The user's own."""

    def process(self, events: ak.Array) -> dict[str, Any]:
        """Reconstruct one chunk, and write its table."""
        events, job = self.unpack(events)
        context, event_id = job.context, record.flat(events["event_id"])
        nominal = record.detector(events)
        ratios = record.as_matrix(events["weight_ratios"], len(context.weights))
        weights = dict(zip(context.weights, ratios.T, strict=True))
        truth = replace(record.simulated(events), weights=weights)

        # Observe all shifts together, which fills the networks' batches.
        shifted = _shifted(nominal, truth, context)
        table: dict[str, Any] = self.observe(
            Detector.joined(shifted), np.tile(event_id, len(shifted))
        )
        self._require_numbers(table)
        table["shift"], entry = np.divmod(table.pop("entry").astype(np.int32), len(events))
        has_ratios = self._needing(["score"], table["regions"])
        table["ratios"] = record.as_lists(table["ratios"], has_ratios)
        for name in (*COPIED, "couplings") if context.couplings else COPIED:
            table[name] = events[name][entry]

        # Variations of the weight apply to the unshifted rows, which come first.
        is_nominal = table["shift"] == 0
        has_row = np.isin(np.arange(len(events)), entry[is_nominal])
        dileptons = self.preselection.apply(nominal[has_row]).events
        table["factors"] = record.as_lists(_factors(dileptons, truth[has_row], context), is_nominal)

        # For the closure plot, reconstruct those rows again with the true process.
        table["tagged_i3"] = np.full(len(entry), np.nan, np.float32)
        if context.true_tag:
            wanted = self._needing(["i3"], table["regions"][is_nominal])
            settings = self.reconstruction.model_copy(update={"tag": context.true_tag})
            angles = self._angles(dileptons[wanted], event_id[has_row][wanted], settings)
            table["tagged_i3"][np.flatnonzero(wanted)] = angles.i3.mean(axis=0)

        record.write_table(job.url, ak.Array(table), {})
        return {}

    def observe(self, detector: Detector, event_id: Array) -> Columns:
        """The function that is applied to data: from what is measured to regions and observables.

        There is a row for each event that is in any region, with its `entry`, its packed `regions`
        and each observable. `ratios`, the score's inputs, has only the rows that need a score.
        """
        selected = self.preselection.apply(detector, self.features)
        events, entry = selected.events, np.flatnonzero(selected.mask)
        event_id, folder = event_id[entry], store.local_folder(self.models)
        regions = pack_regions(
            [region.contains(events, event_id, folder) for region in self.regions.values()]
        )
        known = FEATURES.keys() | self.features.keys()
        columns = {name: events.value(name) for name in self.needs if name in known}
        columns |= self._angular_observables(events, event_id, regions)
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

    def _angular_observables(self, events: Dileptons, event_id: Array, regions: Array) -> Columns:
        """I3 and its like, as means over the posterior samples; NaN where they are not needed."""
        names = [name for name in self.needs if name in ANGULAR]
        columns = {name: np.full(len(events), np.nan, np.float32) for name in names}
        if names:
            wanted = self._needing(names, regions)
            angles = self._angles(events[wanted], event_id[wanted], self.reconstruction)
            for name in names:
                columns[name][wanted] = ANGULAR[name](angles.plus, angles.minus).mean(axis=0)
        return columns

    def _angles(self, events: Dileptons, event_id: Array, settings: Reconstruction) -> "Angles":
        from hwwbell.models.reconstruction import reconstruct_angles  # a driver needs no torch

        if settings.method != "analytic":
            self._checked(events, settings.method)
        return reconstruct_angles(events, event_id, settings, store.local_folder(self.models))

    def _ratios(self, events: Dileptons, event_id: Array) -> Array:
        if "score" not in self.needs:
            return np.zeros((0, 0), np.int16)
        from hwwbell.models.densities import density_ratios

        return density_ratios(events, event_id, self._checked(events, "score"))

    def _checked(self, events: Dileptons, model: str) -> Path:
        """The file of a model, unless many of the events are outside its training range."""
        path = store.local_folder(self.models) / MODEL_FILES[model]
        refuse_if_many(out_of_range(events, store.read_card(path)), model)
        return path
