"""OmniFold: unfolding by reweighting, with the paper's classifiers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from torch import nn

from hwwbell.models.networks import Classifier, cross_predict
from hwwbell.models.optimisation import Examples, trained_pair
from hwwbell.models.settings import Optimiser
from hwwbell.physics.arrays import Array

HIDDEN = (64, 128, 64)
MAX_LOG_RATIO = 4.0


@dataclass(frozen=True)
class Weighted:
    """A sample of weighted events, whose `features` have the shape (event, feature)."""

    event_id: Array
    features: Array
    weight: Array


def _reweighter(inputs: int) -> Classifier:
    """Return an untrained classifier of two samples, with three hidden layers and GELU."""
    network = Classifier(inputs, 2, 1, 1)
    hidden = [x for ends in pairwise((inputs, *HIDDEN)) for x in (nn.Linear(*ends), nn.GELU())]
    network.layers = nn.Sequential(*hidden, nn.Linear(HIDDEN[-1], 2))
    return network


def _labelled(sample: Weighted, label: int) -> Examples:
    """Return a sample as the examples of one of two classes, with a total weight of one."""
    one_hot = np.eye(2, dtype=np.float32)[np.full(len(sample.weight), label)]
    features = sample.features.astype(np.float32)
    return Examples(sample.event_id, features, one_hot, sample.weight / sample.weight.sum())


def _towards(start: Weighted, goal: Weighted, optimiser: Optimiser, seed: int) -> list[Array]:
    """Return two sets of weights that give `start` the shape of `goal`.

    An event's weight is multiplied by p / (1 - p), where p is a classifier's probability that the
    event is from `goal`. The first set uses the classifier of the event's own fold, and the second
    that of the other fold.
    """
    both = Examples.joined([_labelled(start, 0), _labelled(goal, 1)])
    build = partial(_reweighter, start.features.shape[1])
    pair = trained_pair(build, both, optimiser, seed)
    inputs = both.inputs[: len(start.weight)]
    logits = [cross_predict(x, inputs, start.event_id) for x in (pair[::-1], pair)]
    ratios = [np.exp(np.diff(x)[:, 0].clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)) for x in logits]
    return [start.weight * x / np.average(x, weights=start.weight) for x in ratios]


def omnifold(
    simulation: Weighted,
    truth: Array,
    data: Weighted,
    optimiser: Optimiser,
    iterations: int,
    seed: int = 0,
) -> Iterator[Array]:
    """Yield the simulation's weights, (event,), after each iteration. Only shapes are unfolded.

    Each iteration reweights the simulation to `data` at detector level, and then turns those
    weights into a function of the simulation's `truth`, (event, feature). Each fold iterates on its
    own, because two folds that corrected each other would diverge. An event's result comes from the
    other fold's function.
    """
    generated, pushed = replace(simulation, features=truth), simulation.weight
    for first in range(1000 * seed, 1000 * seed + 4 * iterations, 4):
        pulled, _ = _towards(replace(simulation, weight=pushed), data, optimiser, first)
        pushed, unseen = _towards(
            generated, replace(generated, weight=pulled), optimiser, first + 2
        )
        yield unseen
