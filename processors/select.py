"""The first stage: count the cutflow, and keep the events that any variation could select."""

from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np

from hwwbell.errors import naming
from hwwbell.physics.arrays import Array
from hwwbell.physics.cglmp import event_i3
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
        with naming(context["origin"]):
            check_events(events, context["first"], context["weights"])
        entry = np.setdiff1d(np.arange(len(events)), context["repeated"], assume_unique=True)
        events = events[entry] if context["repeated"] else events
        detector, weight = record.detector(events), record.flat(events["weight"]).astype(float)
        keep = self.preselection.could_pass(detector)
        table = events[[*record.FIELDS, *context["weights"]]][keep]

        # The signal's dropped events count in the cutflow too, so they need their spin weights.
        decay = record.true_decay(events if context["decays"] else table)
        spin, physical = np.zeros((len(table), 0)), weight
        if context["decays"]:
            spin = spin_components(decay, context["decays"])
            physical = weight * template_weight(spin, "entangled")
            spin, decay = spin[keep], decay[keep]
        table["entry"] = entry[keep]
        table["spin"] = record.as_lists(spin.astype(np.float32))
        table["true_i3"] = event_i3(decay.plus, decay.minus).astype(np.float32)
        table["true_star_mass"] = np.minimum(decay.mass_plus, decay.mass_minus).astype(np.float32)

        unknown = spin[:, COMPONENTS.index("unknown")].sum() if context["decays"] else 0
        sums = {
            "sum_of_weights": float(record.generator_weight(events).sum()),
            "without_truth": int(unknown),
            "cutflow": self._cutflow(detector, physical, context["blind"]),
        }
        record.write_table(context["output"], table, sums)
        return {}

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
