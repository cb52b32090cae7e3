"""The cDDPM's I3 with and without each event's true process, and how well it matches the truth.

The paper's network is told which process an event comes from: that is its *tag*. Data have no true
process, so an analysis has to give all events one tag.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hwwbell.analysis.studies.recipe import NINE_BINS
from hwwbell.analysis.studies.sampling import angles_here, angles_on_workers
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES
from hwwbell.models.settings import Reconstruction
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import ClosureRow, closure

__all__ = ["TaggedI3", "closures", "tagged_i3"]


@dataclass(frozen=True)
class TaggedI3:
    """Each event's reconstructed I3, averaged over its posterior samples."""

    one_tag: Array
    """I3 when every event is given the signal's tag."""
    true_tags: Array
    """I3 when each event is given its own process's tag, if the network knows that process."""


def tagged_i3(
    data: TrainingEvents, settings: Reconstruction, models: Path, subject: Subject | None = None
) -> TaggedI3:
    """Reconstruct `data` with one tag and with true tags, by the cDDPM in the folder `models`.

    If the models are those of a `subject`, its workers do the work.
    """
    angles = partial(angles_on_workers, subject) if subject else partial(angles_here, models)
    known_tags = store.read_card(models / MODEL_FILES["cddpm"])["tags"]

    def reconstruct(chosen: TrainingEvents, tag: str) -> Array:
        told = settings.model_copy(update={"tag": tag if tag in known_tags else None})
        return angles(chosen, told).i3.mean(axis=0)

    signal, *backgrounds = data.processes
    one_tag = reconstruct(data, signal)
    true_tags = one_tag.copy()
    for index, name in enumerate(backgrounds, start=1):
        own = data.process == index
        if name in known_tags and own.any():
            true_tags[own] = reconstruct(data[own], name)
    return TaggedI3(one_tag, true_tags)


def closures(data: TrainingEvents, i3: Array) -> dict[str, ClosureRow]:
    """Compare `i3` with the true I3 in the paper's nine bins, for each process with truth."""
    found, truth, weight = {}, data.true_i3, data.weight
    for index, name in enumerate(data.processes):
        own = data.has_truth(index) & np.isfinite(i3)
        if own.any():
            found[name] = closure(truth[own], i3[None, own], weight[own], NINE_BINS)
    return found
