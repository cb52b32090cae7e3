"""The training jobs and the card of a reconstruction network."""

from dataclasses import replace
from functools import partial

import numpy as np

from hwwbell.models.cards import new_card
from hwwbell.models.distillation import DistillingJob
from hwwbell.models.encodings import ENCODINGS, Encoding
from hwwbell.models.optimisation import Examples, TrainingJob
from hwwbell.models.reconstruction import build_network, network_inputs, student_builder
from hwwbell.models.settings import PAPER_SIGNAL_REGION, NetworkSettings
from hwwbell.models.store import Card
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.cuts import passes

__all__ = ["reconstruction_jobs"]

MOMENTS = 6
SIGNAL_EMPHASIS = 2.0
"""The tagged signal's weight over that of all other examples. New decays prevent overfitting."""


def _tags(data: TrainingEvents, kind: str) -> Array:
    """Return the input vector that names each process to the network: (process, component)."""
    count = len(data.processes)
    if kind != "moments":
        return np.eye(count)[:, : count if kind == "one_hot" else 0]
    # The paper's soft tag: the first six moments of the process's pT, here each as a root in GeV.
    orders, weight = np.arange(1, MOMENTS + 1), data.balanced(np.abs(data.weight))
    pt = data.events.leading_pt.astype(float)
    return np.stack([np.bincount(data.process, weight * pt**n) ** (1 / n) for n in orders], axis=1)


def _by_effective_size(examples: Examples, cell: Array) -> Examples:
    """Scale the weights so that each `cell` is drawn in proportion to its effective events.

    That keeps the network from overfitting a cell of few events. A cell is a function of the
    network's inputs, so the posterior stays as it is.
    """
    weight = examples.weight
    first, second = np.bincount(cell, np.abs(weight)), np.bincount(cell, weight**2)
    return replace(examples, weight=weight * (first / np.where(second > 0, second, np.inf))[cell])


def _examples(data: TrainingEvents, encoding: Encoding, tags: Array) -> Examples:
    """Return the events as examples with their Standard Model weights, or zero without truth."""
    targets = encoding.encode(data.events, data.decay, data.truth[:, :, 1])
    inputs = network_inputs(encoding.features(data.events), tags[data.process])
    used = np.isfinite(targets).all(axis=1) & ((data.process == 0) | (not encoding.signal_only))
    return Examples(data.event_id, inputs, targets, data.weight * used)


def _default_examples(
    data: TrainingEvents, encoding: Encoding, tags: Array, copies: int, seed: int
) -> Examples:
    """Return tagged new decays of the signal, the tagged backgrounds, and all events untagged.

    The untagged events are in the proportions of the data, so that without a tag the network gives
    the posterior summed over the processes.
    """
    inside = passes(data.events, PAPER_SIGNAL_REGION)
    tagged = _by_effective_size(_examples(data, encoding, tags), 2 * data.process + inside)
    untagged = _by_effective_size(_examples(data, encoding, 0 * tags), inside.astype(int))
    others = Examples.joined([tagged[data.process != 0], untagged])
    signal = Examples.joined(
        [_examples(x, encoding, tags) for x in data.signal_copies(copies, seed)]
    )
    share = SIGNAL_EMPHASIS * np.abs(others.weight).sum() / np.abs(signal.weight).sum()
    return Examples.joined([replace(signal, weight=share * signal.weight), others])


def reconstruction_jobs(
    data: TrainingEvents, settings: NetworkSettings, seed: int
) -> tuple[list[TrainingJob], Card]:
    """Return the job that trains a reconstruction network on each fold, and the model's card."""
    encoding = ENCODINGS[settings.encoding]
    tags = _tags(data, encoding.tag)
    examples = _examples(data, encoding, tags)
    learned = np.unique(data.process[examples.weight != 0]) if encoding.tag != "none" else ()
    named = {data.processes[i]: tags[i].tolist() for i in learned}
    if settings.decays_anew:
        examples = _default_examples(data, encoding, tags, settings.signal_examples, seed)
        named[""] = [0.0] * len(tags)
    else:
        examples = replace(examples, weight=data.balanced(examples.weight))
    if encoding.signal_only:
        named[""] = tags[0].tolist()

    shape = [examples.inputs.shape[1], examples.targets.shape[1]]
    features = list(encoding.features(data.events))
    card = new_card(data, settings, seed) | {"shape": shape, "features": features, "tags": named}
    build = partial(build_network, settings, *shape)
    job = "reconstruction", build, examples, settings.optimiser, seed
    if not settings.has_student:
        return TrainingJob.pair(*job), card
    # The student has one more layer than the teacher, which also has layers for the event alone.
    card["student"] = {"width": settings.width, "depth": settings.depth + 1}
    known = np.array(list(named.values()))
    return [*DistillingJob.pair(*job, student_builder(card), encoding, known)], card
