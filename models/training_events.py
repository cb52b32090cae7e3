"""The simulated events that models learn from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.physics.features import Dileptons
from hwwbell.physics.frames import Decay, decay_of
from hwwbell.physics.redecay import Redecayed, redecay
from hwwbell.physics.spin_weights import spin_components, template_weight

__all__ = ["TrainingEvents"]

MAX_ATTEMPTS = 100


@dataclass(frozen=True)
class TrainingEvents:
    """Preselected events of all processes."""

    processes: tuple[str, ...]
    """The names, the signal's first."""
    preselection: Preselection
    process: Array
    events: Dileptons
    event_id: Array
    generated_weight: Array
    """In expected events, with the signal's decays as generated."""
    spin: Array
    """The signal's `spin_weights.COMPONENTS`. A background's spin is `unknown`."""
    decay: Decay
    truth: Array
    """E, px, py and pz in GeV by parent (+, -) and particle (lepton, neutrino)."""

    @property
    def weight(self) -> Array:
        """In expected events, in the Standard Model."""
        return self.weight_if("entangled")

    @property
    def true_i3(self) -> Array:
        """NaN in events without four decay leptons."""
        return event_i3(self.decay.plus, self.decay.minus)

    def __len__(self) -> int:
        return len(self.process)

    def __getitem__(self, keep: Array) -> "TrainingEvents":
        shared = ("processes", "preselection")
        return replace(self, **{k: x[keep] for k, x in vars(self).items() if k not in shared})

    def has_truth(self, process: int = 0) -> Array:
        """The mask of one process's events with four decay leptons; by default the signal's."""
        return (self.process == process) & np.isfinite(self.true_i3)

    def weight_if(self, template: str) -> Array:
        """In expected events, with the signal in one of `spin_weights.TEMPLATES`."""
        return self.generated_weight * template_weight(self.spin, template)

    def at_most(self, counts: Array | int) -> "TrainingEvents":
        """About so many events of each process, drawn by event id, with the yields kept."""
        sizes = np.bincount(self.process, minlength=len(self.processes))
        share = np.minimum(counts / np.maximum(sizes, 1), 1)[self.process]
        drawn = uniform(self.event_id, Stream.SUBSAMPLE, 2)[:, 1] < share
        return replace(self, generated_weight=self.generated_weight / share)[drawn]

    def balanced(self, weight: Array) -> Array:
        """`weight` scaled to a sum of one in each process that has any."""
        totals = np.bincount(self.process, weight, len(self.processes))
        return weight / np.where(totals > 0, totals, np.inf)[self.process]

    def signal_copies(self, total: int, seed: int) -> Iterator["TrainingEvents"]:
        """About `total` signal events and new decays, which share their event's id and weight.

        The copies are isotropic whatever the sample is, so the weight that they share is the one
        that takes the event to isotropic decays.
        """
        chosen = (self.process == 0) & np.isfinite(self.truth).all(axis=(1, 2, 3))
        events, truth, random = self.events[chosen], self.truth[chosen], np.random.default_rng(seed)
        own = spin_components(self.decay[chosen], "isotropic")
        weight = self.weight[chosen] / template_weight(own, "entangled")
        copies = [Redecayed(np.arange(len(events)), events, truth)]
        while len(copies) <= MAX_ATTEMPTS and sum(len(copy.parent) for copy in copies) < total:
            copies.append(redecay(events, truth, self.preselection, random))
        shared = weight / np.bincount(np.concatenate([copy.parent for copy in copies]))
        for copy in copies:
            decay = decay_of(copy.truth[:, :, 0], copy.truth[:, :, 1])
            yield replace(
                self,
                process=np.zeros(len(copy.parent), int),
                events=copy.events,
                event_id=self.event_id[chosen][copy.parent],
                generated_weight=shared[copy.parent],
                spin=spin_components(decay, "isotropic"),
                decay=decay,
                truth=copy.truth,
            )

    def summary(self) -> dict[str, Any]:
        """What a model's card says about its training data."""
        counts = np.bincount(self.process, minlength=len(self.processes)).tolist()
        return dict(zip(self.processes, counts, strict=True))
