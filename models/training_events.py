"""The simulated events that models learn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hwwbell.physics.arrays import Array
from hwwbell.physics.features import Dileptons
from hwwbell.physics.frames import Decay
from hwwbell.physics.spin_weights import template_weight

__all__ = ["TrainingEvents"]


@dataclass(frozen=True)
class TrainingEvents:
    """Preselected events of all processes."""

    processes: tuple[str, ...]
    """The names, the signal's first."""
    process: Array
    events: Dileptons
    event_id: Array
    generated_weight: Array
    """In expected events, with the signal's decays as generated."""
    spin: Array
    """The signal's `spin_weights.COMPONENTS`. A background's spin is `unknown`."""
    decay: Decay
    neutrinos: Array
    """E, px, py and pz in GeV of the neutrinos from the positive and negative parent."""

    @property
    def weight(self) -> Array:
        """In expected events, in the Standard Model."""
        return self.generated_weight * template_weight(self.spin, "entangled")

    def balanced(self, weight: Array) -> Array:
        """`weight` scaled to a sum of one in each process that has any."""
        totals = np.bincount(self.process, weight, len(self.processes))
        return weight / np.where(totals > 0, totals, np.inf)[self.process]

    def summary(self) -> dict[str, Any]:
        """What a model's card says about its training data."""
        counts = np.bincount(self.process, minlength=len(self.processes)).tolist()
        return dict(zip(self.processes, counts, strict=True))
