"""Reconstruct a study's events, with and without each event's true process.

The paper's network is told which process an event comes from: that is its *tag*. Data have no true
process, so an analysis has to give all events one tag.
"""

import math
from pathlib import Path

import numpy as np

from hwwbell.analysis.storage.cache import shared_models
from hwwbell.analysis.studies.recipe import NINE_BINS
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models import store
from hwwbell.models.cards import MODEL_FILES, check_reconstruction
from hwwbell.models.reconstruction import Angles, reconstruct_angles
from hwwbell.models.settings import Reconstruction
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import ClosureRow, closure
from hwwbell.processors.scheduling.gpus import preferring_gpus

DRAWS_PER_TASK = 100_000


def angles_here(data: TrainingEvents, settings: Reconstruction, models: Path | str) -> Angles:
    """Reconstruct the helicity angles in this process, with the networks in the folder `models`."""
    return reconstruct_angles(data.events, data.event_id, settings, store.local_folder(str(models)))


def angles_on_workers(subject: Subject, data: TrainingEvents, settings: Reconstruction) -> Angles:
    """Reconstruct the helicity angles on the cluster, with the configuration's networks.

    Workers with a GPU are preferred. The analytic method is quick, and runs in this process.
    """
    if settings.method == "analytic":
        return angles_here(data, settings, subject.config.models)
    path = check_reconstruction(settings, subject.config.models)
    models = shared_models(subject.config, subject.cache, {path.name: store.file_hash(path)})
    tasks = max(math.ceil(len(data) * settings.samples / DRAWS_PER_TASK), 1)
    task_of = np.arange(len(data)) * tasks // max(len(data), 1)
    shares = [subject.share(data[task_of == task]) for task in range(tasks)]
    with preferring_gpus(subject.client, tasks):
        parts = subject.map(angles_here, shares, settings, models)
    plus, minus = [part.plus for part in parts], [part.minus for part in parts]
    return Angles(np.concatenate(plus, axis=1), np.concatenate(minus, axis=1))


def tagged_i3(
    data: TrainingEvents, settings: Reconstruction, models: Path, subject: Subject | None = None
) -> tuple[Array, Array]:
    """Return each event's reconstructed I3 twice: with the signal's tag, and with its true tag.

    Both arrays have the shape (event,), and hold the mean over the draws of the cDDPM in the folder
    `models`. Events of a process that the network does not know keep the signal's tag. If `models`
    is the folder of a `subject`, that subject's cluster does the work.
    """
    known_tags = store.read_card(models / MODEL_FILES["cddpm"])["tags"]

    def reconstruct(chosen: TrainingEvents, tag: str) -> Array:
        told = settings.model_copy(update={"tag": tag if tag in known_tags else None})
        if subject:
            return angles_on_workers(subject, chosen, told).i3.mean(axis=0)
        return angles_here(chosen, told, models).i3.mean(axis=0)

    one_tag = reconstruct(data, data.processes[0])
    true_tags = one_tag.copy()
    for index, name in enumerate(data.processes[1:], start=1):
        if name in known_tags and (own := data.process == index).any():
            true_tags[own] = reconstruct(data[own], name)
    return one_tag, true_tags


def closures(data: TrainingEvents, i3: Array) -> dict[str, ClosureRow]:
    """Compare the reconstructed `i3` with the true I3 in the paper's nine bins.

    The result has the bias, KS distance and rms of each process whose events have a true I3.
    """
    found, truth, weight = {}, data.true_i3, data.weight
    for index, name in enumerate(data.processes):
        if (own := data.has_truth(index) & np.isfinite(i3)).any():
            found[name] = closure(truth[own], i3[None, own], weight[own], NINE_BINS)
    return found
