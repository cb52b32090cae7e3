"""The first stage: count the cutflow, and keep the events that any variation could select."""

from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.errors import naming
from hwwbell.physics.arrays import Array
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.couplings import coupling_weights
from hwwbell.physics.cuts import Preselection, cut_steps
from hwwbell.physics.detector import Detector
from hwwbell.physics.spin_weights import COMPONENTS, spin_components, template_weight
from hwwbell.processors.regions import Region
from hwwbell.processors.runner import Processor
from hwwbell.samples import record
from hwwbell.samples.checks import check_events

__all__ = ["Select"]


@dataclass(frozen=True)
class Select(Processor):
    """Writes the record of the kept events, with their spin weights, true I3 and true W* mass.

    A chunk's context gives its `decays` (None but for the signal), its alternative `weights`, the
    regions that are `blind` for it, and its entries that are `repeated` from another data stream.
    """

    preselection: Preselection
    regions: dict[str, Region]

    def handle(self, events: ak.Array, context: dict[str, Any]) -> dict[str, Any]:
        """Select one chunk."""
        table, sums = self.selected(events, context)
        record.write_table(context["output"], table, sums | {"source": context["source"]})
        return {}

    def selected(
        self, events: ak.Array, context: dict[str, Any]
    ) -> tuple[ak.Array, dict[str, Any]]:
        """The kept events, and the sums over all."""
        with naming(context["origin"]):
            check_events(events, context["first"], context["weights"])
        counted = np.ones(len(events), bool)
        counted[context["repeated"]] = False
        total = float(record.generator_weight(events)[counted].sum())
        counted &= self.preselection.has_two(record.leptons(events), len(events))
        events = record.take(events, [*record.FIELDS, *context["weights"]], counted)
        detector, weight = record.detector(events), record.flat(events["weight"]).astype(float)
        keep = self.preselection.could_pass(detector.leptons, len(detector))
        table = record.take(events, events.fields, keep)

        # The signal's dropped events count in the cutflow too, so they need their spin weights.
        decay = record.true_decay(events if context["decays"] else table)
        spin, couplings = np.zeros((2, len(table), 0))
        if context["decays"]:
            spin = spin_components(decay, context["decays"])
            weight = weight * template_weight(spin, "entangled")
            spin, decay = spin[keep], decay[keep]
            couplings = coupling_weights(decay, template_weight(spin, "entangled"))
        columns = {
            "entry": np.flatnonzero(counted)[keep],
            "spin": record.as_lists(spin.astype(np.float32)),
            "couplings": record.as_lists(couplings.astype(np.float32)),
            "true_i3": event_i3(decay.plus, decay.minus).astype(np.float32),
            "true_star_mass": np.minimum(decay.mass_plus, decay.mass_minus).astype(np.float32),
            "true_heavy_mass": np.maximum(decay.mass_plus, decay.mass_minus).astype(np.float32),
        }
        unknown = spin[:, COMPONENTS.index("unknown")].sum() if context["decays"] else 0
        return ak.Array({name: table[name] for name in table.fields} | columns), {
            "sum_of_weights": total,
            "without_truth": int(unknown),
            "cutflow": self._cutflow(detector, weight, context["blind"]),
        }

    def _cutflow(self, detector: Detector, weight: Array, blind: list[str]) -> dict[str, Any]:
        """The sum of weights and of their squares after each step, by region."""

        def sums(weights: Array, steps: dict[str, Array]) -> dict[str, Any]:
            return {name: [weights @ mask, weights**2 @ mask] for name, mask in steps.items()}

        selected = self.preselection.apply(detector)
        cutflow = {"": sums(weight, selected.steps)}
        for name, region in self.regions.items():
            if name not in blind:
                cutflow[name] = sums(weight[selected.mask], cut_steps(selected.events, region.cuts))
        return cutflow
