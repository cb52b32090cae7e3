"""The second stage: put every variation of every event through the regions and the models."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, out_of_range, refuse_if_many
from hwwbell.models.settings import Reconstruction
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.cuts import Preselection, passes
from hwwbell.physics.detector import Detector
from hwwbell.physics.features import Dileptons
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
    the regions that are `blind` for it, and a `true_tag` for the closure plot. `observe` is given
    only the blinding.
    """

    preselection: Preselection
    regions: dict[str, Region]
    needs: dict[str, tuple[str, ...]]
    """For `i3`, `score` and each feature that is histogrammed, the regions that need it."""
    reconstruction: Reconstruction
    models: Path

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
        table["ratios"] = record.as_lists(table["ratios"], self._needing("score", table["regions"]))
        for name in ("event_id", "weight", "true_i3", "true_star_mass", "spin"):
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
            wanted = self._needing("i3", table["regions"][is_nominal])
            tagged = replace(
                self,
                reconstruction=self.reconstruction.model_copy(update={"tag": context["true_tag"]}),
            )
            table["tagged_i3"][np.flatnonzero(wanted)] = tagged._i3(
                dileptons[wanted], event_id[kept][wanted]
            )
        record.write_table(context["output"], ak.Array(table), {})
        return {}

    def observe(self, detector: Detector, event_id: Array, blind: list[str]) -> Columns:
        """The regions and observables of the events in any region: the function applied to data."""
        selected = self.preselection.apply(detector)
        events, entry = selected.events, np.flatnonzero(selected.mask)
        regions = np.zeros(len(events), np.int64)
        for bit, (name, region) in enumerate(self.regions.items()):
            inside = passes(events, region.cuts) & (name not in blind)
            if region.bdt:
                from hwwbell.models.boosted_trees import passes_bdt

                path = self.models / MODEL_FILES["bdt"]
                inside[inside] = passes_bdt(events[inside], event_id[entry[inside]], path)
            regions |= inside.astype(np.int64) << bit

        columns = {"entry": entry, "regions": regions}
        for name in self.needs.keys() - {"score"}:
            wanted = self._needing(name, regions)
            columns[name] = np.full(len(events), np.nan, np.float32)
            columns[name][wanted] = (
                self._i3(events[wanted], event_id[entry[wanted]])
                if name == "i3"
                else getattr(events, name)[wanted]
            )
        scored = self._needing("score", regions)
        columns = {name: values[regions != 0] for name, values in sorted(columns.items())}
        return columns | {"ratios": self._ratios(events[scored], event_id[entry[scored]])}

    def _needing(self, observable: str, regions: Array) -> Array:
        bits = sum(1 << list(self.regions).index(name) for name in self.needs.get(observable, ()))
        return regions & bits != 0

    def _i3(self, events: Dileptons, event_id: Array) -> Array:
        from hwwbell.models.reconstruction import reconstruct_angles

        if self.reconstruction.method != "analytic":
            self._check_range(events, self.reconstruction.method)
        return reconstruct_angles(events, event_id, self.reconstruction, self.models).i3.mean(
            axis=0
        )

    def _ratios(self, events: Dileptons, event_id: Array) -> Array:
        if "score" not in self.needs:
            return np.zeros((0, 0), np.int16)
        from hwwbell.models.densities import density_ratios

        self._check_range(events, "score")
        return density_ratios(events, event_id, self.models / MODEL_FILES["score"])

    def _check_range(self, events: Dileptons, model: str) -> None:
        refuse_if_many(
            out_of_range(events, store.read_card(self.models / MODEL_FILES[model])), model
        )
