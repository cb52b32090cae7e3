"""The training jobs and the card of a reconstruction network."""

from functools import partial
from typing import Any

import numpy as np

from hwwbell.models.cards import feature_ranges
from hwwbell.models.encodings import ENCODINGS
from hwwbell.models.optimisation import Examples, Job
from hwwbell.models.reconstruction import build_network, network_inputs
from hwwbell.models.settings import PAPER_SIGNAL_REGION, NetworkSettings
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import passes

__all__ = ["reconstruction_jobs"]

MOMENTS = 6
SIGNAL_EMPHASIS = 2.0


def _tags(data: TrainingEvents, kind: str) -> Array:
    """The vector that names each process."""
    count = len(data.processes)
    if kind != "moments":
        return np.eye(count)[:, : count if kind == "one_hot" else 0]
    # The paper's soft tag: the first six moments of the process's pT, here each as a root in GeV.
    orders, weight = np.arange(1, MOMENTS + 1), data.balanced(np.abs(data.weight))
    pt = data.events.leading_pt.astype(float)
    return np.stack([np.bincount(data.process, weight * pt**n) ** (1 / n) for n in orders], axis=1)


def _focused(weight: Array, group: Array, inside: Array) -> Array:
    """`weight` with equal sums inside and outside the signal region, in each group.

    The region is a function of the network's inputs, so this leaves the posterior as it is.
    """
    cell = 2 * group + inside
    totals = np.bincount(cell, weight)
    return weight / np.where(totals > 0, totals, np.inf)[cell] / 2


def reconstruction_jobs(
    data: TrainingEvents, settings: NetworkSettings, seed: int
) -> tuple[list[Job], dict[str, Any]]:
    """One job per fold, and the card of the model that they make."""
    encoding = ENCODINGS[settings.encoding]
    columns, tags = encoding.features(data.events), _tags(data, encoding.tag)
    targets = encoding.encode(data.events, data.decay, data.neutrinos)
    inputs = network_inputs(columns, tags[data.process])
    known = np.where(np.isfinite(targets).all(axis=1), data.weight, 0)
    if encoding.signal_only:
        known = known * (data.process == 0)
    weight, event_id = data.balanced(known), data.event_id
    named = {
        name: tags[i].tolist()
        for i, name in enumerate(data.processes)
        if known[data.process == i].any()
    }
    if encoding.signal_only:
        named = {"": tags[0].tolist()} | (named if encoding.tag != "none" else {})
    if settings.encoding == "oriented":
        # Each event is shown a second time without its tag, in the proportions of the data, so
        # that the untagged network is the posterior summed over the processes.
        inside = passes(data.events, PAPER_SIGNAL_REGION)
        tagged = _focused(known, data.process, inside) * np.where(data.process, 1, SIGNAL_EMPHASIS)
        weight = np.concatenate([tagged, _focused(known, np.zeros_like(data.process), inside)])
        inputs = np.concatenate([inputs, network_inputs(columns, 0 * tags[0])])
        targets, event_id = np.tile(targets, (2, 1)), np.tile(event_id, 2)
        named[""] = [0.0] * len(tags)

    shape = inputs.shape[1], targets.shape[1]
    examples, build = (
        Examples(event_id, inputs, targets, weight),
        partial(build_network, settings, *shape),
    )
    jobs = [
        Job(f"reconstruction.{fold}", build, examples.usable(fold), settings.optimiser, seed + fold)
        for fold in (0, 1)
    ]
    return jobs, {
        "settings": settings.model_dump(),
        "shape": shape,
        "features": list(columns),
        "tags": named,
        "ranges": feature_ranges(data.events),
        "training_events": data.summary(),
        "seed": seed,
    }
