"""The second stage: put every variation of every event through the regions and the models."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, out_of_range, refuse_if_many
from hwwbell.models.settings import Reconstruction
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.detector import Detector
from hwwbell.physics.features import FEATURES, Dileptons
from hwwbell.physics.variations import Shift, Simulated
from hwwbell.processors.regions import Region
from hwwbell.processors.runner import Processor
from hwwbell.samples import record

__all__ = ["Reconstruct", "labels"]

SIDES = {"up": 1, "down": -1}


def labels(variations: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The names of a table's `shift` numbers, and of the columns of its `factors`."""
    shifts, factors = ["nominal"], list[str]()
    for name, variation in variations.items():
        (shifts if isinstance(variation, Shift) else factors).extend(f"{name}_{x}" for x in SIDES)
    return shifts, factors


def _simulated(events: ak.Array, detector: Detector, weights: tuple[str, ...]) -> Simulated:
    met, phi = record.flat(events["true_met_pt"]), record.flat(events["true_met_phi"])
    nominal = record.flat(events["weight"])
    return Simulated(
        true_met=(met * np.cos(phi), met * np.sin(phi)),
        true_pt=record.flat(events["true_pt"]),
        jets=detector.jets,
        jet_flavour=record.flat(events["jet_flavour"]),
        weights={x: record.flat(events[x]) / np.where(nominal, nominal, np.inf) for x in weights},
    )


@dataclass(frozen=True)
class Reconstruct(Processor):
    """Writes a row for each event and detector shift that is in any region.

    A chunk's context gives its sample's `variations`, which change it only if it is `simulated`,
    the regions that are `blind` for it, a `true_tag` for the closure plot, and whether to keep the
    weights of anomalous `couplings`. `observe` is given only the blinding.
    """

    preselection: Preselection
    regions: dict[str, Region]
    needs: dict[str, tuple[str, ...]]
    """For each observable that is histogrammed, the regions that need it."""
    reconstruction: Reconstruction
    models: str
    """Their folder, as a path or a URL."""

    def handle(self, events: ak.Array, context: dict[str, Any]) -> dict[str, Any]:
        """Reconstruct one chunk."""
        nominal, event_id = record.detector(events), record.flat(events["event_id"])
        simulated = _simulated(events, nominal, context["weights"])
        variations = [(x, sign) for x in context["variations"].values() for sign in SIDES.values()]
        detectors = [nominal] + [
            variation.apply(nominal, simulated, sign) if context["simulated"] else nominal
            for variation, sign in variations
            if isinstance(variation, Shift)
        ]
        # All shifts go through together, which fills the networks' batches.
        table: dict[str, Any] = self.observe(
            Detector.joined(detectors), np.tile(event_id, len(detectors)), context["blind"]
        )
        table["shift"], entry = np.divmod(table.pop("entry").astype(np.int32), len(events))
        is_nominal = table["shift"] == 0
        table["ratios"] = record.as_lists(
            table["ratios"], self._needing(["score"], table["regions"])
        )
        copied = ["event_id", "weight", "true_i3", "true_star_mass", "true_heavy_mass", "spin"]
        for name in copied + ["couplings"] * context["couplings"]:
            table[name] = events[name][entry]

        kept = np.isin(np.arange(len(events)), entry[is_nominal])
        dileptons, truth = self.preselection.apply(nominal[kept]).events, simulated[kept]
        reweighting = [(x, sign) for x, sign in variations if not isinstance(x, Shift)]
        factors = np.ones((len(dileptons), len(reweighting)), np.float32)
        for column, (variation, sign) in enumerate(reweighting if context["simulated"] else ()):
            factors[:, column] = variation.factor(dileptons, truth, sign)
        table["factors"] = record.as_lists(factors, is_nominal)

        table["tagged_i3"] = np.full(len(entry), np.nan, np.float32)
        if context["true_tag"]:
            wanted = self._needing(["i3"], table["regions"][is_nominal])
            tagged = self.reconstruction.model_copy(update={"tag": context["true_tag"]})
            angles = self._angles(dileptons[wanted], event_id[kept][wanted], tagged)
            table["tagged_i3"][np.flatnonzero(wanted)] = angles.i3.mean(axis=0)
        record.write_table(context["output"], ak.Array(table), {})
        return {}

    def observe(self, detector: Detector, event_id: Array, blind: list[str]) -> Columns:
        """The regions and observables of the events in any region: the function applied to data."""
        selected = self.preselection.apply(detector)
        events, entry = selected.events, np.flatnonzero(selected.mask)
        event_id, folder = event_id[entry], store.local_folder(self.models)
        regions = np.zeros(len(events), np.int64)
        for bit, (name, region) in enumerate(self.regions.items()):
            if name not in blind:
                regions |= region.contains(events, event_id, folder).astype(np.int64) << bit

        columns = {x: getattr(events, x) for x in self.needs if x in FEATURES}
        if angular := [name for name in self.needs if name in ANGULAR]:
            wanted = self._needing(angular, regions)
            angles = self._angles(events[wanted], event_id[wanted], self.reconstruction)
            for name in angular:
                columns[name] = np.full(len(events), np.nan, np.float32)
                columns[name][wanted] = ANGULAR[name](angles.plus, angles.minus).mean(axis=0)
        scored = self._needing(["score"], regions)
        columns = record.rows(columns | {"entry": entry, "regions": regions}, regions != 0)
        return columns | {"ratios": self._ratios(events[scored], event_id[scored])}

    def _needing(self, observables: list[str], regions: Array) -> Array:
        needed = {region for name in observables for region in self.needs.get(name, ())}
        return regions & sum(1 << bit for bit, x in enumerate(self.regions) if x in needed) != 0

    def _angles(self, events: Dileptons, event_id: Array, settings: Reconstruction) -> Any:
        from hwwbell.models.reconstruction import reconstruct_angles

        if settings.method != "analytic":
            self._checked(events, settings.method)
        return reconstruct_angles(events, event_id, settings, store.local_folder(self.models))

    def _ratios(self, events: Dileptons, event_id: Array) -> Array:
        if "score" not in self.needs:
            return np.zeros((0, 0), np.int16)
        from hwwbell.models.densities import density_ratios

        return density_ratios(events, event_id, self._checked(events, "score"))

    def _checked(self, events: Dileptons, model: str) -> Path:
        """The file of a model whose training range the events are in."""
        path = store.local_folder(self.models) / MODEL_FILES[model]
        refuse_if_many(out_of_range(events, store.read_card(path)), model)
        return path
