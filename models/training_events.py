"""The simulated events that models learn from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.cglmp import event_i3
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.event_random import Stream, uniform
from hwwbell.physics.features import Dileptons
from hwwbell.physics.frames import Decay, decay_of
from hwwbell.physics.redecay import redecay
from hwwbell.physics.spin_weights import spin_components, template_weight

__all__ = ["TrainingEvents"]

MAX_ATTEMPTS = 100


@dataclass(frozen=True)
class TrainingEvents:
    """The preselected simulated events of all processes, with their generator-level truth."""

    processes: tuple[str, ...]
    """The names of the processes, with the signal first."""
    preselection: Preselection
    process: Array
    """Each event's index in `processes`."""
    events: Dileptons
    event_id: Array
    generated_weight: Array
    """Each event's weight in expected events, with the signal's decays as generated."""
    spin: Array
    """The weights of `spin_weights.COMPONENTS`: (event, component). A background is `unknown`."""
    decay: Decay
    truth: Array
    """The true E, px, py and pz in GeV: (event, parent + or -, lepton or neutrino, 4)."""

    @property
    def weight(self) -> Array:
        """Each event's weight in expected events, with the signal in the Standard Model's state."""
        return self.weight_if("entangled")

    @property
    def true_i3(self) -> Array:
        """Each event's true I3, which is NaN in events without four decay leptons."""
        return event_i3(self.decay.plus, self.decay.minus)

    def __len__(self) -> int:
        return len(self.process)

    def __getitem__(self, keep: Array) -> "TrainingEvents":
        shared = ("processes", "preselection")
        return replace(self, **{k: x[keep] for k, x in vars(self).items() if k not in shared})

    def has_truth(self, process: int = 0) -> Array:
        """Return the mask of one process's events with four decay leptons; 0 is the signal."""
        return (self.process == process) & np.isfinite(self.true_i3)

    def weight_if(self, template: str) -> Array:
        """Return the weights in expected events, with the signal in a `spin_weights` template."""
        return self.generated_weight * template_weight(self.spin, template)

    def at_most(self, counts: Array | int) -> "TrainingEvents":
        """Return about `counts` events of each process, drawn by event id, with the same yields."""
        sizes = np.bincount(self.process, minlength=len(self.processes))
        share = np.minimum(counts / np.maximum(sizes, 1), 1)[self.process]
        drawn = uniform(self.event_id, Stream.SUBSAMPLE, 2)[:, 1] < share
        return replace(self, generated_weight=self.generated_weight / share)[drawn]

    def balanced(self, weight: Array) -> Array:
        """Return `weight` scaled to a sum of one in each process that has any."""
        totals = np.bincount(self.process, weight, len(self.processes))
        return weight / np.where(totals > 0, totals, np.inf)[self.process]

    def signal_copies(self, total: int, seed: int) -> Iterator["TrainingEvents"]:
        """Yield the signal's events and then new decays of them, until there are about `total`.

        The copies of an event have its id, and share its weight equally. They are isotropic
        whatever the sample is, so the weight that they share is the one that takes the event to
        isotropic decays.
        """
        chosen = (self.process == 0) & np.isfinite(self.truth).all(axis=(1, 2, 3))
        events, truth, random = self.events[chosen], self.truth[chosen], np.random.default_rng(seed)
        own = spin_components(self.decay[chosen], "isotropic")
        weight = self.weight[chosen] / template_weight(own, "entangled")
        copies = [(np.arange(len(events)), events, truth)]
        while len(copies) <= MAX_ATTEMPTS and sum(len(parent) for parent, *_ in copies) < total:
            copies.append(redecay(events, truth, self.preselection, random))
        shared = weight / np.bincount(np.concatenate([parent for parent, *_ in copies]))
        for parent, measured, momenta in copies:
            decay = decay_of(momenta[:, :, 0], momenta[:, :, 1])
            yield replace(
                self,
                process=np.zeros(len(parent), int),
                events=measured,
                event_id=self.event_id[chosen][parent],
                generated_weight=shared[parent],
                spin=spin_components(decay, "isotropic"),
                decay=decay,
                truth=momenta,
            )

    def summary(self) -> dict[str, int]:
        """Return the number of simulated events of each process, for a model's card."""
        counts = np.bincount(self.process, minlength=len(self.processes)).tolist()
        return dict(zip(self.processes, counts, strict=True))
