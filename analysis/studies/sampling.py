"""Draw a study's helicity angles on the cluster's workers, preferring any with a GPU."""

import math
from pathlib import Path

import numpy as np

from hwwbell.analysis.storage.cache import shared_models
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models import store
from hwwbell.models.cards import check_reconstruction
from hwwbell.models.reconstruction import Angles, reconstruct_angles
from hwwbell.models.settings import Reconstruction
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.features import Dileptons
from hwwbell.processors.scheduling.gpus import preferring_gpus

__all__ = ["angles_here", "angles_on_workers"]

DRAWS_PER_TASK = 100_000


def angles_here(models: Path, data: TrainingEvents, settings: Reconstruction) -> Angles:
    """The angles of `data` from the networks in the folder `models`, in this process."""
    return reconstruct_angles(data.events, data.event_id, settings, models)


def _angles(events: Dileptons, event_id: Array, settings: Reconstruction, models: str) -> Angles:
    return reconstruct_angles(events, event_id, settings, store.local_folder(models))


def angles_on_workers(subject: Subject, data: TrainingEvents, settings: Reconstruction) -> Angles:
    """The same with the configuration's networks, a part of the events to each task."""
    if settings.method == "analytic":
        return angles_here(subject.config.models, data, settings)
    path = check_reconstruction(settings, subject.config.models)
    models = shared_models(subject.config, subject.cache, {path.name: store.file_hash(path)})
    tasks = max(math.ceil(len(data) * settings.samples / DRAWS_PER_TASK), 1)
    task_of = np.arange(len(data)) * tasks // max(len(data), 1)
    jobs = [
        (subject.share(data.events[own]), data.event_id[own], settings, models)
        for own in (task_of == task for task in range(tasks))
    ]
    with preferring_gpus(subject.client, tasks):
        parts = subject.map(_angles, jobs)
    plus, minus = [part.plus for part in parts], [part.minus for part in parts]
    return Angles(np.concatenate(plus, axis=1), np.concatenate(minus, axis=1))
